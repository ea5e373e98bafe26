"""The sentence that tells a model how to answer, in the language of its question."""

import functools
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pytest_rukh._suite.tasks import TaskSettings
from pytest_rukh._suite.yaml_file import YamlFile
from pytest_rukh._tasks.formats.text_case import TextCase

_DECIMAL_COMMA = {"es", "pt", "fr", "de", "it"}
_OTHER, _CASES_READ, _CHARS_READ = "other", 200, 400
_OTHER_SCRIPT = re.compile(r"[\u0400-\u1cff\uac00-\ud7af]{2,}|\w*[ąčďęěłřśšůżžğışőű]\w*")
_ROOM_FOR_WORKING = 256  # tokens
_IN_ITS_LANGUAGE = "Use the language of the question."


@functools.cache
def _sentences() -> dict[str, dict[str, str]]:
    return dict(YamlFile.read(Path(__file__).with_suffix(".yaml")).data)


def _votes(case: TextCase) -> Counter[str]:
    text = case.last_question[:_CHARS_READ]
    votes = {
        key: len(re.findall(f"(?i){one['told_by']}", text)) for key, one in _sentences().items()
    }
    # An English question often quotes another language.
    return +Counter(votes | {"en": 2 * votes["en"], _OTHER: len(_OTHER_SCRIPT.findall(text))})


class Instructions:
    """Gives each question its instruction. With few telling words, it has the task's language."""

    def __init__(self, task: TaskSettings, cases: Sequence[TextCase]) -> None:
        self._task = task
        leaders = Counter(
            name for case in cases[:_CASES_READ] for name, _ in _votes(case).most_common(1)
        )
        language, count = (leaders.most_common(1) or [("en", 0)])[0]
        self._language = language if 4 * count >= len(cases[:_CASES_READ]) else "en"
        self.may_write_decimal_commas = self._language in _DECIMAL_COMMA

    def after(self, case: TextCase, max_tokens: int | None, *, lists_options: bool) -> str:
        task = self._task
        if task.instruction is not None:
            return task.instruction
        votes = Counter({self._language: 2}) + _votes(case)
        [(language, _)] = votes.most_common(1)
        sentences = _sentences().get(language) or _sentences()["en"]
        if case.options:
            return sentences["letter"] if lists_options else ""
        if case.fields:
            keys = ", ".join(json.dumps(key, ensure_ascii=False) for key in case.fields)
            return sentences["fields"].replace("{}", keys)
        if task.labels:
            return sentences["labels"].replace("{}", ", ".join(task.labels))
        has_room = max_tokens is None or max_tokens >= _ROOM_FOR_WORKING
        if task.match in ("number", "math") and case.accept and has_room:
            return sentences[task.match]
        if language == _OTHER and case.accept:
            return f"{sentences['alone']} {_IN_ITS_LANGUAGE}"
        return sentences["alone"] if case.accept else ""
