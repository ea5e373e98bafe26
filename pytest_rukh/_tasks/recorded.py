"""Checking, before any work, that a file of generations answers the suite's cases and no others."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._models.language.recorded import Label, RecordedModel
from pytest_rukh._tasks.base import LoadedTask


def check_generations(model: RecordedModel, tasks: Mapping[str, LoadedTask]) -> None:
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
    known = {name for task in tasks.values() for name in (*task.questions, *task.later_ids)}
    if stray := next((label for label in by_task[None] if known.isdisjoint(label.case_ids)), None):
        raise _no_match(model, stray, tasks[unanswered[0]])
    for name in sorted(filter(None, by_task.keys() - tasks.keys())):
        advice = suggest(name, unanswered)
        if len(unanswered) == len(tasks) or advice.startswith("did you mean"):
            raise InputError(f"{model.path}: the suite has no task {name!r}; {advice}")


def _no_match(model: RecordedModel, label: Label, task: LoadedTask) -> InputError:
    ids = ", ".join(map(repr, list(task.questions)[:3]))
    cause = f"the id {label.name!r} matches no case; those of {task.name} begin {ids}"
    return InputError(f"{model.path}: {cause}")


def _check_match(
    model: RecordedModel, labels: Sequence[Label], tasks: Sequence[LoadedTask]
) -> None:
    known = {name for task in tasks for name in (*task.questions, *task.later_ids)}
    stray = [label for label in labels if known.isdisjoint(label.case_ids)]
    if len(stray) == len(labels):
        raise _no_match(model, stray[0], tasks[0])
    # Counted from 0 against cases counted from 1, every reply would meet its neighbour's answer.
    for label in stray:
        if label.name == "0" and "1" in known:
            raise _no_match(model, label, tasks[0])


def _check_one_reading(model: RecordedModel, names: set[str], tasks: Sequence[LoadedTask]) -> None:
    """Two tasks may share a line only where they ask the same question."""
    first_asked: dict[str, tuple[str, str]] = {}
    for task in tasks:
        for name, question in task.questions.items():
            other, asked = first_asked.setdefault(name, (task.name, question))
            if name in names and asked != question:
                raise InputError(
                    f"{model.path}: the id {name!r} is a case of both {other} and {task.name}; "
                    "give each line its `task`"
                )
