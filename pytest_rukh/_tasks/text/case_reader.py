"""From a format's entries to checked text cases, with their attachments and few-shot examples."""

import base64
import itertools
import json
import logging
import mimetypes
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pytest_rukh._core.errors import InputError, first_line, import_extra
from pytest_rukh._core.files import format_of, read_text
from pytest_rukh._core.hub import beside
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._suite.tasks import TaskSettings
from pytest_rukh._tasks.formats.case_file import (
    TABLES,
    CaseEntry,
    Identities,
    as_cases,
    as_json,
    cases_path,
    entries_of,
    shortlisted,
)
from pytest_rukh._tasks.formats.columns import CASE_KEYS, found_columns
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing.quantities import the_number
from pytest_rukh._tasks.prompts.options import as_text, meant_option, way_of_answering
from pytest_rukh._tasks.scorers.matching import check_usable, checks_of
from pytest_rukh._user_code.loading import load

MAX_IMAGE_BYTES = 20_000_000
MAX_PDF_BYTES = 50_000_000
_KEYS = (*CASE_KEYS, "bfcl_truth")


class CaseReader:
    """Makes the cases of one file."""

    def __init__(self, task: TaskSettings, path: Path) -> None:
        self._task, self._path = task, path
        self._folder = path if path.is_dir() else path.parent
        self._identities, self._documents = Identities(), dict[str, str]()
        self._shortlist = load(task.shortlist) if task.shortlist else None
        self._kind: str | None = None

    def cases(self, entries: Sequence[CaseEntry]) -> list[TextCase]:
        cases = as_cases(entries, self._case)
        if self._task.match == "number" and "decimal_comma" not in self._task.model_fields_set:
            _refuse_doubtful_numbers(self._path, cases)
        return cases

    def _case(self, entry: CaseEntry, name: str) -> TextCase:
        try:
            case = self._validated(entry, name)
            check_usable(case, self._task)
        except ValidationError:
            raise
        except ValueError as error:
            raise InputError(f"{error}; {found_columns(entry.source)}") from None
        self._kind = self._kind or case.kind
        if case.kind != self._kind:
            mixed = f"a {case.kind} case among {self._kind} cases"
            raise InputError(f"{mixed}; put each kind in a task of its own")
        return self._completed(case, entry)

    def _validated(self, entry: CaseEntry, name: str) -> TextCase:
        given: dict[str, Any] = {"id": name} | {key: entry[key] for key in _KEYS if key in entry}
        if "prompt" not in given:
            advice = "fill it in, or name its column with `columns: {prompt: NAME}`"
            raise ValueError(f"it has no prompt; {advice}")
        if "calls" in given and "steps" not in given:
            given["steps"] = [{"calls": given.pop("calls")}]
        if isinstance(given.get("options"), list):
            typed = format_of(self._path) not in TABLES
            given["answer"] = meant_option(given, self._task.answer_is, typed=typed)
            given["options"] = [as_text(option) for option in given["options"]]
        if "accept" in given:
            answers = _listed(given["accept"])
            given["accept"] = [
                json.dumps(a) if isinstance(a, dict) else as_text(a) for a in answers
            ]
        if given.get("document") is not None:
            given["document"] = self._document(str(given["document"]))
        if given.get("images"):
            given["images"] = [self._image(image) for image in _listed(given["images"])]
        return TextCase.model_validate(given, context={"folder": self._folder})

    def _completed(self, case: TextCase, entry: CaseEntry) -> TextCase:
        more: dict[str, Any] = {"worked": entry.worked}
        if others := entry.others | {key: entry[key] for key in sorted(entry.keys() - {*_KEYS})}:
            more["columns"] = as_json(others)
        if any(check.scorer for check in checks_of(case, self._task)):
            more["source"] = as_json(entry.source.values)
        if self._shortlist and case.tools:
            tools, source = [tool.model_dump() for tool in case.tools], as_json(entry.source.values)
            more["shortlist"] = shortlisted(self._shortlist, source, tools, self._task.timeout_s)
        if "id" not in entry:
            more["identity"] = self._identities.of(case.question())
        return case.model_copy(update=more)

    def _document(self, name: str) -> str:
        if name not in self._documents:
            path = beside(self._folder / self._path.name, name)
            is_pdf = path.suffix.lower() == ".pdf"
            self._documents[name] = _pdf_text(path) if is_pdf else read_text(path)
        return self._documents[name]

    def _image(self, given: Any) -> dict[str, Any]:
        image = given if isinstance(given, dict) else {"file": given}
        path = beside(self._folder / self._path.name, str(image.get("file")))
        kind = mimetypes.guess_type(path)[0] or ""
        is_image = path.is_file() and kind.startswith("image/")
        if not is_image or path.stat().st_size > MAX_IMAGE_BYTES:
            raise InputError(f"{path}: expected an image file of up to {MAX_IMAGE_BYTES:,} bytes")
        content = base64.b64encode(path.read_bytes()).decode()
        return image | {"url": f"data:{kind};base64,{content}"}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _pdf_text(path: Path) -> str:
    pypdf = import_extra("pypdf", "pdf")
    logging.getLogger("pypdf").addHandler(logging.NullHandler())
    try:
        if path.stat().st_size > MAX_PDF_BYTES:
            raise ValueError(f"it is over {MAX_PDF_BYTES:,} bytes")
        text = "\n\n".join(page.extract_text() for page in pypdf.PdfReader(path).pages)
    except Exception as error:  # pypdf lets many kinds through on a damaged file
        raise InputError(f"{path}: not readable as a PDF: {first_line(error)}") from None
    if not text.strip():
        raise InputError(f"{path}: holds no text; if it is a scan, give its pages as `images`")
    return text


def _refuse_doubtful_numbers(path: Path, cases: list[TextCase]) -> None:
    """Our rule for 1,200 and 48.000 is the wrong one in a file that also writes 3,5."""
    answers = [(case.id, answer) for case in cases for answer in case.accept]
    if not any(re.search(r"\d,(\d\d?|\d{4,})\D*$", answer) for _, answer in answers):
        return
    for name, answer in answers:
        if the_number(answer) != the_number(answer, decimal_comma=True):
            advice = "since others have a decimal comma; set `decimal_comma` to true or false"
            raise InputError(f"{path}: case {name}'s answer {answer!r} is ambiguous, {advice}")


class Examples:
    """``few_shot``: the solved cases that are shown before each question."""

    def __init__(self, task: TaskSettings, solved: Sequence[TextCase]) -> None:
        self._few_shot, self._solved = task.few_shot, solved
        self._pools: dict[str | None, list[TextCase]] = defaultdict(list)
        for example in solved:
            self._pools[self._pool_of(example)].append(example)

    def before(self, case: TextCase) -> list[TextCase]:
        """Never the case itself, which would give its answer away."""
        if not self._few_shot:
            return []
        asked = case.prompt, case.document, sorted(case.options)
        pool = self._pools[self._pool_of(case)]
        others = (one for one in pool if (one.prompt, one.document, sorted(one.options)) != asked)
        return list(itertools.islice(others, self._few_shot.count))

    def described(self) -> dict[str, Any]:
        assert self._few_shot
        shown = [[one.question(), one.expected, one.worked] for one in self._solved]
        settings = self._few_shot.model_dump(include={"count", "by_category"})
        return settings | {"examples": digest(shown)[:16]}

    def _pool_of(self, case: TextCase) -> str | None:
        return case.category if self._few_shot and self._few_shot.by_category else None


def read_examples(task: TaskSettings, cases: Sequence[TextCase]) -> list[TextCase]:
    """Those of the file that some case is shown."""
    if not task.few_shot:
        return []
    path, kind = cases_path(task.few_shot.path), cases[0].kind
    if kind == "tools":
        raise InputError("worked examples of tool calls go in the model's template, as `examples`")
    entries = list(entries_of(task, path))
    solved = CaseReader(with_answer_is(task, entries), path).cases(entries)
    examples, used = Examples(task, solved), set[str]()
    for case in cases:
        shown = examples.before(case)
        if len(shown) < task.few_shot.count:
            wanted = f"{task.few_shot.count} examples for case {case.id}"
            raise InputError(f"{path}: few_shot needs {wanted}, but the file has {len(shown)}")
        used.update(example.id for example in shown)
    for example in solved:
        if example.id in used and (example.kind != kind or not example.expected):
            raise InputError(f"{path}: example {example.id} must be a {kind} case with an answer")
    return [example for example in solved if example.id in used]


def with_answer_is(task: TaskSettings, entries: Sequence[CaseEntry]) -> TaskSettings:
    choices = [entry for entry in entries if isinstance(entry.get("options"), list)]
    return task.model_copy(update={"answer_is": task.answer_is or way_of_answering(choices)})
