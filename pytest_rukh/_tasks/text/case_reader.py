"""From a format's entries to checked text cases, with their attachments and few-shot examples."""

import base64
import itertools
import json
import logging
import mimetypes
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pytest_rukh._core.errors import InputError, first_line, import_extra, suggest
from pytest_rukh._core.files import read_text
from pytest_rukh._core.hub import beside
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._suite.tasks import TaskSettings
from pytest_rukh._tasks.formats.case_file import (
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
from pytest_rukh._tasks.prompts.options import (
    as_text,
    meant_option,
    way_of_answering,
    without_labels,
)
from pytest_rukh._tasks.prompts.wording import worded
from pytest_rukh._tasks.scorers.matching import check_usable, checks_of
from pytest_rukh._user_code.loading import load

MAX_IMAGE_BYTES = 20_000_000
MAX_PDF_BYTES = 50_000_000
NO_PROMPT = "it has no prompt; fill it in, name its column with `columns: {prompt: NAME}`, "
NO_PROMPT += "or give a `wording`"
_KEYS = (*CASE_KEYS, "bfcl_truth")


class CaseReader:
    """Makes a case of each entry. ``path`` is the task's."""

    def __init__(self, task: TaskSettings, path: Path) -> None:
        self._task, self._path = task, path
        self._identities, self._documents = Identities(), dict[Path, str]()
        self._shortlist = load(task.shortlist) if task.shortlist else None
        self._kind: str | None = None

    def case(self, entry: CaseEntry) -> TextCase:
        try:
            case = self._validated(entry)
            check_usable(case, self._task)
        except ValidationError:
            raise
        except ValueError as error:
            raise ValueError(f"{error}; {found_columns(entry.source)}") from None
        self._kind = self._kind or case.kind
        if case.kind != self._kind:
            mixed = f"a {case.kind} case among {self._kind} cases"
            raise InputError(f"{mixed}; put each kind in a task of its own")
        case = self._completed(case, entry)
        for given in _listed(entry.get("followups", [])):
            turns = [*case.followups, self._followup(case, given, entry)]
            case = case.model_copy(update={"followups": turns})
        return case

    def _followup(self, case: TextCase, given: Any, entry: CaseEntry) -> TextCase:
        if case.kind != "answer" or self._task.labels:
            raise InputError("`followups` are for short answers and checks, and for agent tasks")
        if not isinstance(given, dict) or given.keys() - {"prompt", "accept", "checks", "keeps"}:
            raise InputError("a followup has a `prompt`, `accept` or `checks`, and perhaps `keeps`")
        turn = self._validated(CaseEntry(given | {"id": case.id}, entry.source))
        check_usable(turn, self._task)
        more: dict[str, Any] = {"keeps": [*map(str, _listed(given.get("keeps", [])))]}
        known = {"all", *(check.name for one in case.turns for check in one.checks if check.name)}
        if stray := min(set(more["keeps"]) - known, default=None):
            raise InputError(f"`keeps`: no earlier check is {stray!r}; {suggest(stray, known)}")
        if any(check.scorer for check in checks_of(turn, self._task)):
            more["source"] = as_json(entry.source.values | given)
        return turn.model_copy(update=more)

    def _validated(self, entry: CaseEntry) -> TextCase:
        given = {key: entry[key] for key in _KEYS if key in entry and key != "followups"}
        given |= {"id": entry.id, "as_written": entry.as_written}
        if entry.fault:
            raise ValueError(entry.fault)
        if "prompt" not in given:
            raise ValueError(NO_PROMPT)
        if "calls" in given and "steps" not in given:
            given["steps"] = [{"calls": given.pop("calls")}]
        if isinstance(given.get("options"), list):
            given |= self._choice(entry)
        if "accept" in given:
            answers = _listed(given["accept"])
            given["typed_number"] = any(isinstance(answer, float) for answer in answers)
            given["accept"] = [
                json.dumps(one) if isinstance(one, dict) else as_text(one) for one in answers
            ]
        file = entry.file or (self._path / self._path.name if self._path.is_dir() else self._path)
        if given.get("document") is not None:
            given["document"] = self._document(beside(file, str(given["document"])))
        if given.get("images"):
            given["images"] = [_image(file, image) for image in _listed(given["images"])]
        return TextCase.model_validate(given, context={"folder": file.parent})

    def _choice(self, entry: CaseEntry) -> dict[str, Any]:
        written = [as_text(option) for option in entry["options"]]
        texts = list(map(str, written))
        options, position = without_labels(texts), entry.position
        if position is None:
            is_unlabelled = options != texts and str(entry.get("answer")) not in texts
            among = options if is_unlabelled else texts
            given = {"options": among, "answer": entry.get("answer")}
            position = among.index(meant_option(given, self._task.answer_is, typed=entry.is_typed))
        if options == texts:
            return {"options": written, "answer": texts[position]}
        as_written = entry.as_written | {"options": texts, "answer": texts[position]}
        return {"options": options, "answer": options[position], "as_written": as_written}

    def _completed(self, case: TextCase, entry: CaseEntry) -> TextCase:
        more: dict[str, Any] = {"worked": entry.worked, "cells": as_json(entry.cells)}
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

    def _document(self, path: Path) -> str:
        if path not in self._documents:
            is_pdf, encoding = path.suffix.lower() == ".pdf", self._task.encoding
            self._documents[path] = _pdf_text(path) if is_pdf else read_text(path, encoding)
        return self._documents[path]


def stand_in_prompts(entries: Sequence[CaseEntry]) -> str | None:
    """In a file without prompts, makes one of each case's columns.

    Returns the fault to report if no `wording` replaces them.
    """
    if any("prompt" in entry for entry in entries):
        return None
    for entry in entries:
        if cells := {name: str(one) for name, one in entry.others.items() if one not in (None, "")}:
            entry["prompt"] = json.dumps(cells, ensure_ascii=False, sort_keys=True)
    first = entries[0].source
    how = "with `run`, write --set 'tasks.TASK.columns={prompt: NAME, accept: NAME}'"
    return f"{first.place}: {NO_PROMPT}; {found_columns(first)}; {how}"


def _image(cases_file: Path, given: Any) -> dict[str, Any]:
    image = given if isinstance(given, dict) else {"file": given}
    path = beside(cases_file, str(image.get("file")))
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


class Examples:
    """``few_shot``: the solved cases that are shown before each question."""

    def __init__(self, task: TaskSettings, solved: Sequence[TextCase]) -> None:
        self._few_shot, self.solved = task.few_shot, solved
        self._pools: dict[str | None, list[TextCase]] = defaultdict(list)
        for example in solved:
            self._pools[self._pool_of(example)].append(example)

    def before(self, case: TextCase) -> list[TextCase]:
        """The examples for a case. It is never one itself, which would give its answer away."""
        if not self._few_shot:
            return []
        asked = case.prompt, case.document, sorted(case.options)
        pool = self._pools[self._pool_of(case)]
        others = (one for one in pool if (one.prompt, one.document, sorted(one.options)) != asked)
        return list(itertools.islice(others, self._few_shot.count))

    def described(self) -> dict[str, Any]:
        assert self._few_shot
        shown = []
        for example in self.solved:
            written = dict(example.as_written)
            expected = written.pop("answer", written.pop("accept", example.expected))
            shown.append([example.question() | written, expected, example.worked])
        settings = self._few_shot.model_dump(include={"count", "by_category"})
        return settings | {"examples": digest(shown)[:16]}

    def _pool_of(self, case: TextCase) -> str | None:
        return case.category if self._few_shot and self._few_shot.by_category else None


def read_examples(
    task: TaskSettings, cases: Sequence[TextCase], *, has_prompts: bool
) -> list[TextCase]:
    """The few-shot examples that some case is shown."""
    if not task.few_shot:
        return []
    path, kind = cases_path(task.few_shot.path), cases[0].kind
    if kind == "tools":
        raise InputError("worked examples of tool calls go in the model's template, as `examples`")
    entries = list(entries_of(task, path))
    if not has_prompts:
        stand_in_prompts(entries)
    solved = as_cases(entries, CaseReader(with_answer_is(task, entries), path).case)
    solved = [worded(example, task.wording) for example in solved]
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


def with_answer_is(task: TaskSettings, entries: Sequence[Mapping[str, Any]]) -> TaskSettings:
    choices = [entry for entry in entries if isinstance(entry.get("options"), list)]
    return task.model_copy(update={"answer_is": task.answer_is or way_of_answering(choices)})
