"""``wording``: a case's prompt, written from its columns."""

import re
from collections.abc import Sequence
from typing import Any

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.tables import column_key
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.prompts.conversation import as_shown

# Other braces, such as those of JSON, stay as they are.
_FIELD = re.compile(r"\{(\{[^{}]*\})\}|\{([^{}\"'\n]*[^\W\d][^{}\"'\n]*)\}")


def _cells(case: TextCase) -> dict[str, Any]:
    """What a wording may show of a case, which is never its answer."""
    own = {"prompt": case.last_question, "category": case.category}
    return {key: text for key, text in own.items() if text is not None} | case.cells | case.columns


def check_wording(wording: str, cases: Sequence[TextCase], place: str) -> None:
    known = {column_key(name): name for case in cases for name in _cells(case)}
    if not (names := [name for _, name in _FIELD.findall(wording) if name]):
        advice = f"put in braces one of {', '.join(known.values())}"
        raise InputError(f"{place} names no column, so all cases would be asked alike; {advice}")
    for name in names:
        if column_key(name) not in known:
            cause = f"no column {name!r}, or it holds the answer; {suggest(name, known.values())}"
            raise InputError(f"{place}: there is {cause}. {{{{{name}}}}} gives plain braces")


def columns_read(wording: str, cases: Sequence[TextCase]) -> dict[str, str]:
    """A hash of each column that it shows. No edition holds those that only a model asks for."""
    keys = {column_key(name) for _, name in _FIELD.findall(wording) if name}
    return {
        key: digest([worded(case, f"{{{key}}}").last_question for case in cases])[:12]
        for key in sorted(keys)
    }


def worded(case: TextCase, wording: str | None) -> TextCase:
    """The case with the wording in place of its prompt, or of a chat's last message."""
    if wording is None:
        return case
    cells = {column_key(name): cell for name, cell in _cells(case).items() if cell is not None}

    def fill(field: re.Match[str]) -> str:
        return field[1] or as_shown(cells.get(column_key(field[2]), ""))

    last = case.prompt[-1].model_copy(update={"content": _FIELD.sub(fill, wording)})
    return case.model_copy(update={"prompt": [*case.prompt[:-1], last]})
