"""From what a format's reader gives to checked cases."""

import base64
import json
import logging
import mimetypes
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from pytest_rukh._core.errors import InputError, MeasurementError, first_line, import_extra, suggest
from pytest_rukh._core.files import read_text
from pytest_rukh._core.hub import beside
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._suite.tasks import (
    BfclSettings,
    CasesSettings,
    TaskFormat,
    TaskSettings,
    TruthfulQaSettings,
)
from pytest_rukh._tasks.formats.bfcl import read_bfcl, read_truthfulqa
from pytest_rukh._tasks.formats.case_tables import TABLES, Row
from pytest_rukh._tasks.formats.columns import (
    CASE_KEYS,
    TARGETS,
    CaseEntry,
    found_columns,
    read_own,
)
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing.quantities import the_number
from pytest_rukh._tasks.prompts.options import as_text, meant_option, way_of_answering
from pytest_rukh._tasks.scorers.matching import check_usable, checks_of
from pytest_rukh._user_code.loading import explained, guarded, load

TEXT_FORMATS = {
    "cases": TaskFormat("cases", CasesSettings, read_own),
    "bfcl": TaskFormat("bfcl", BfclSettings, read_bfcl),
    "truthfulqa": TaskFormat("truthfulqa", TruthfulQaSettings, read_truthfulqa),
}
MAX_IMAGE_BYTES = 20_000_000
MAX_PDF_BYTES = 50_000_000


class CaseFile(NamedTuple):
    """The cases within the task's ``limit``, and the ids of those beyond it."""

    cases: list[TextCase]
    later_ids: list[str]
    answer_is: str | None


def read_case_file(task: TaskSettings, path: Path, limit: int | None) -> CaseFile:
    entries = entries_of(task.declared or TEXT_FORMATS[task.format], path, task)
    reader = _Reader(task, path, entries)
    cases: dict[str, TextCase] = {}
    for number, entry in enumerate(entries[:limit], 1):
        case = reader.case(entry, number)
        if case.id in cases:
            raise InputError(f"{entry.source.place}: the id {case.id!r} is used twice")
        if cases and case.kind != (kind := next(iter(cases.values())).kind):
            mixed = f"a {case.kind} case among {kind} cases"
            raise InputError(f"{entry.source.place}: {mixed}; put each kind in a task of its own")
        cases[case.id] = case
    if task.match == "number" and "decimal_comma" not in task.model_fields_set:
        _refuse_doubtful_numbers(path, list(cases.values()))
    later = list(enumerate(entries, 1))[len(cases) :]
    later_ids = [str(entry.get("id", number)) for number, entry in later]
    return CaseFile(list(cases.values()), later_ids, reader.answer_is)


def _refuse_doubtful_numbers(path: Path, cases: list[TextCase]) -> None:
    """Our rule for 1,200 and 48.000 is the wrong one in a file that also writes 3,5."""
    answers = [(case.id, answer) for case in cases for answer in case.accept]
    if not any(re.search(r"\d,(\d\d?|\d{4,})\D*$", answer) for _, answer in answers):
        return
    for name, answer in answers:
        if the_number(answer) != the_number(answer, decimal_comma=True):
            advice = "since others have a decimal comma; set `decimal_comma` to true or false"
            raise InputError(f"{path}: case {name}'s answer {answer!r} is ambiguous, {advice}")


def entries_of(declared: TaskFormat, path: Path, task: Any) -> list[CaseEntry]:
    try:
        given = list(declared.read(path, task))
    except InputError:
        raise
    except Exception as error:
        cause = f"the reader of format {declared.name} raised {explained(error)}"
        raise InputError(f"{path}: {cause}") from error
    if not given:
        raise InputError(f"{path}: no cases found")
    return [_as_entry(one, f"{path}: case {number}") for number, one in enumerate(given, 1)]


def _as_entry(given: object, place: str) -> CaseEntry:
    if isinstance(given, CaseEntry):
        return given
    if not isinstance(given, Mapping):
        raise InputError(f"{place}: a reader must give each case as a dict")
    row = Row(place, json.loads(json.dumps(dict(given), default=str)))
    return CaseEntry(row.values, row)


def complaint(error: ValidationError) -> str:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "string_type" and isinstance(problem["input"], bool):
        message += f"; quote {problem['input']} if it is meant as text"
    return "".join(f"{key}: " for key in problem["loc"][:1]) + message


def as_json(value: Any) -> Any:
    """With ordinary numbers, and null for what JSON cannot hold."""
    return json.loads(json.dumps(value, default=str), parse_constant=lambda _: None)


def shortlisted(
    choose: Callable[..., Any], row: object, tools: Sequence[Mapping[str, Any]], timeout_s: float
) -> list[str]:
    """The names of the tools that ``choose(case, tools)`` gives, as names or as tools."""

    def names() -> list[str]:
        return [one if isinstance(one, str) else one["name"] for one in choose(row, list(tools))]

    try:
        chosen, known = guarded(names, "the shortlist", timeout_s), [tool["name"] for tool in tools]
    except MeasurementError as error:
        raise InputError(str(error)) from error
    if unknown := [name for name in chosen if name not in known]:
        advice = suggest(unknown[0], known)
        raise InputError(f"the shortlist gave {unknown[0]!r}, which is not a tool; {advice}")
    return list(dict.fromkeys(chosen))


class Identities:
    """Names each question by its content, and tells apart the repeats of one."""

    def __init__(self) -> None:
        self._seen = Counter[str]()

    def of(self, question: object) -> str:
        name = digest(question)[:16]
        self._seen[name] += 1
        return f"{name}/{self._seen[name]}"


class _Reader:
    def __init__(self, task: TaskSettings, path: Path, entries: list[CaseEntry]) -> None:
        self._task, self._typed = task, path.suffix.lower() not in TABLES
        self._folder = path if path.is_dir() else path.parent
        self._attachments, self._identities = _Attachments(self._folder / path.name), Identities()
        self._shortlist = load(task.shortlist) if task.shortlist else None
        choices = [entry for entry in entries if isinstance(entry.get("options"), list)]
        self.answer_is = task.answer_is or way_of_answering(choices)

    def case(self, entry: CaseEntry, number: int) -> TextCase:
        try:
            case = self._validated(entry, number)
            check_usable(case, self._task)
            return self._completed(case, entry)
        except ValidationError as error:
            cause = complaint(error)
        except InputError as error:
            cause = str(error)
        except ValueError as error:
            cause = f"{error}; {found_columns(entry.source)}"
        raise InputError(f"{entry.source.place}: {cause}")

    def _validated(self, entry: CaseEntry, number: int) -> TextCase:
        given = {key: entry[key] for key in (*CASE_KEYS, "bfcl_truth") if key in entry}
        if "prompt" not in given:
            advice = "fill it in, or name its column with `columns: {prompt: NAME}`"
            raise ValueError(f"it has no prompt; {advice}")
        if "calls" in given and "steps" not in given:
            given["steps"] = [{"calls": given.pop("calls")}]
        if isinstance(given.get("options"), list):
            given["answer"] = meant_option(given, self.answer_is, typed=self._typed)
            given["options"] = [as_text(option) for option in given["options"]]
        if "accept" in given:
            listed = given["accept"] if isinstance(given["accept"], list) else [given["accept"]]
            given["accept"] = [json.dumps(a) if isinstance(a, dict) else as_text(a) for a in listed]
        given = {"id": str(number), **given, **self._attachments.of(given)}
        return TextCase.model_validate(given, context={"folder": self._folder})

    def _completed(self, case: TextCase, entry: CaseEntry) -> TextCase:
        more: dict[str, Any] = {"worked": entry.worked}
        unknown = entry.keys() - {*CASE_KEYS, *TARGETS, "bfcl_truth"}
        if others := entry.others | {key: entry[key] for key in sorted(unknown)}:
            more["columns"] = as_json(others)
        if any(check.scorer for check in checks_of(case, self._task)):
            more["row"] = as_json(entry.source.values)
        if self._shortlist and case.tools:
            tools = [tool.model_dump() for tool in case.tools]
            row = as_json(entry.source.values)
            more["shortlist"] = shortlisted(self._shortlist, row, tools, self._task.timeout_s)
        if "id" not in entry:
            more["identity"] = self._identities.of(case.question())
        return case.model_copy(update=more)


class _Attachments:
    """Reads each document once, however many cases ask about it."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._documents: dict[str, str] = {}

    def of(self, entry: Mapping[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if entry.get("document") is not None:
            if (name := str(entry["document"])) not in self._documents:
                self._documents[name] = _document(beside(self._file, name))
            found["document"] = self._documents[name]
        if images := entry.get("images"):
            found["images"] = [
                self._image(one if isinstance(one, dict) else {"file": one})
                for one in (images if isinstance(images, list) else [images])
            ]
        return found

    def _image(self, given: dict[str, Any]) -> dict[str, Any]:
        path = beside(self._file, str(given.get("file")))
        kind = mimetypes.guess_type(path)[0] or ""
        is_image = path.is_file() and kind.startswith("image/")
        if not is_image or path.stat().st_size > MAX_IMAGE_BYTES:
            raise InputError(f"{path}: expected an image file of up to {MAX_IMAGE_BYTES:,} bytes")
        content = base64.b64encode(path.read_bytes()).decode()
        return given | {"url": f"data:{kind};base64,{content}"}


def _document(path: Path) -> str:
    if path.suffix.lower() != ".pdf":
        return read_text(path)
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
