"""Generations that were made elsewhere, looked up by their task, their pass and their case's id."""

# ruff: noqa: ARG002 - a model need not use all that its interface is given

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pytest_rukh._core.errors import InputError, MeasurementError, NotApplicable, suggest
from pytest_rukh._core.files import read_json_lines
from pytest_rukh._models.language.base import Completion, LanguageModel, Limits, Request
from pytest_rukh._models.language.servers.openai_api import ended_by
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.yaml_file import spelt_float


def case_of(request_name: str) -> str:
    return re.sub(r"(#\d+)?(@retry\d+)?$", "", request_name)


class Label(NamedTuple):
    """What a line answers. One without a ``task`` answers whichever task has its case."""

    task: str | None
    pass_number: int
    name: str

    @property
    def case_ids(self) -> set[str]:
        """The cases that it may answer. ``7#2`` is a step of case 7, unless it is an id."""
        return {self.name, case_of(self.name)}


class AnsweredTask(Protocol):
    name: str

    @property
    def questions(self) -> Mapping[str, str]: ...

    @property
    def ids_in_file(self) -> set[str]: ...


class RecordedModel(LanguageModel):
    def __init__(self, path: Path) -> None:
        self.path, self.completions = path, dict[Label, Completion]()
        self._by_task: dict[str | None, dict[int, dict[str, Completion]]] = defaultdict(dict)
        samples = Counter[object]()
        for place, line in read_json_lines(path, parse_float=spelt_float):
            if "task_id" in line and "id" not in line:  # HumanEval's samples repeat for each pass
                name, text = str(line["task_id"]), line.get("completion", line.get("solution"))
                samples[line.get("task"), name] += 1
                line = {"pass": samples[line.get("task"), name], **line, "id": name, "text": text}
            label, completion = _read_line(line, place)
            if label in self.completions:
                advice = "give each line its `task`, or its `pass`"
                raise InputError(f"{place}: the id {label.name!r} is used twice; {advice}")
            self.completions[label] = completion
            self._by_task[label.task].setdefault(label.pass_number, {})[label.name] = completion
        if not self.completions:
            raise InputError(f"{path}: no generations found")

    @property
    def sees_images(self) -> bool:
        return True

    def samples(self, task: str, case_ids: Collection[str]) -> list[int]:
        """How many passes it holds for each case that it answers."""
        lines = self._lines_for(task)
        counts = Counter(name for one_pass in lines.values() for name in one_pass)
        return [counts[name] for name in case_ids if name in counts]

    def answering(self, task: str, case_ids: Collection[str], pass_number: int) -> LanguageModel:
        """Its lines for one pass at one task."""
        lines = self._lines_for(task)
        if all(one_pass.keys().isdisjoint(case_ids) for one_pass in lines.values()):
            raise NotApplicable("the file of generations has no line for this task")
        of_pass = f" in pass {pass_number}" if pass_number > 1 else ""
        return _OnePass(lines.get(pass_number, {}), f"{self.path.name} has no generation{of_pass}")

    def _lines_for(self, task: str) -> dict[int, dict[str, Completion]]:
        """A task's lines by pass and id: those that name it, or else those that name none."""
        return self._by_task.get(task) or self._by_task.get(None, {})

    def complete(
        self, requests: Sequence[Request], sampling: Sampling, limits: Limits
    ) -> list[Completion]:
        raise NotApplicable("recorded generations answer only the cases of a task")


class _OnePass(LanguageModel):
    def __init__(self, completions: dict[str, Completion], complaint: str) -> None:
        self._completions, self._complaint = completions, complaint

    def complete(
        self, requests: Sequence[Request], sampling: Sampling, limits: Limits
    ) -> list[Completion]:
        for request in requests:
            if request.name not in self._completions:
                raise MeasurementError(f"{self._complaint} for {request.name!r}")
        return [self._completions[request.name] for request in requests]


def _read_line(line: dict[str, Any], place: str) -> tuple[Label, Completion]:
    reason, number, task = line.get("finish_reason"), line.get("pass", 1), line.get("task")
    if "id" not in line or not isinstance(line.get("text"), str):
        raise InputError(f"{place}: expected `id` and `text`")
    if not re.fullmatch(r"[1-9]\d{0,5}(\.0)?", str(number)):
        raise InputError(f"{place}: `pass` counts from 1, and cannot be {number!r}")
    label = Label(None if task is None else str(task), int(float(number)), str(line["id"]))
    reasoning = str(line.get("reasoning") or "")
    completion = ended_by(Completion(line["text"], True, reasoning=reasoning), reason)
    if completion.fault:
        raise InputError(f"{place}: finish_reason is `stop` or `length`, not {reason!r}")
    return label, completion.within_the_limit()


def check_generations(model: RecordedModel, tasks: Mapping[str, AnsweredTask]) -> None:
    """Raises, before any work, unless the file answers the suite's cases and no others."""
    by_task: dict[str | None, list[Label]] = defaultdict(list)
    for label in model.completions:
        by_task[label.task].append(label)
    for name in tasks.keys() & by_task.keys():
        _check_match(model, by_task[name], [tasks[name]])
    unnamed = [task for name, task in tasks.items() if name not in by_task]
    names = {label.name for label in by_task[None]}
    answered = [task for task in unnamed if not names.isdisjoint(task.questions)]
    _check_one_reading(model, names, answered)
    if answered:
        _check_match(model, by_task[None], answered)
    unanswered = [task.name for task in unnamed if task not in answered]
    if not unanswered:
        return
    # Lines that answer nothing, beside a task that nothing answers, were meant for it.
    known = {name for task in tasks.values() for name in task.ids_in_file}
    if stray := next((label for label in by_task[None] if known.isdisjoint(label.case_ids)), None):
        raise _no_match(model, stray, tasks[unanswered[0]])
    for name in sorted(filter(None, by_task.keys() - tasks.keys())):
        advice = suggest(name, unanswered)
        if len(unanswered) == len(tasks) or advice.startswith("did you mean"):
            raise InputError(f"{model.path}: the suite has no task {name!r}; {advice}")


def _no_match(model: RecordedModel, label: Label, task: AnsweredTask) -> InputError:
    ids = ", ".join(map(repr, list(task.questions)[:3]))
    cause = f"the id {label.name!r} matches no case; those of {task.name} begin {ids}"
    return InputError(f"{model.path}: {cause}")


def _check_match(
    model: RecordedModel, labels: Sequence[Label], tasks: Sequence[AnsweredTask]
) -> None:
    known = {name for task in tasks for name in task.questions}
    if any(known.isdisjoint(label.case_ids) for label in labels):
        known = {name for task in tasks for name in task.ids_in_file}
    stray = [label for label in labels if known.isdisjoint(label.case_ids)]
    if len(stray) == len(labels):
        raise _no_match(model, stray[0], tasks[0])
    # Counted from 0 against cases counted from 1, every reply would meet its neighbour's answer.
    for label in stray:
        if label.name == "0" and "1" in known:
            raise _no_match(model, label, tasks[0])


def _check_one_reading(
    model: RecordedModel, names: set[str], tasks: Sequence[AnsweredTask]
) -> None:
    """Raises if two tasks would share a line for different questions."""
    first_asked: dict[str, tuple[str, str]] = {}
    for task in tasks:
        for name, question in task.questions.items():
            other, asked = first_asked.setdefault(name, (task.name, question))
            if name in names and asked != question:
                raise InputError(
                    f"{model.path}: the id {name!r} is a case of both {other} and {task.name}; "
                    "give each line its `task`"
                )
