"""A suite's tasks: what is settled before any work, and each model's score on them."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

from pytest_rukh._core.errors import InputError, MeasurementError, suggest
from pytest_rukh._core.hub import local_path
from pytest_rukh._core.results.result import Result
from pytest_rukh._evals.declarations import Preparation
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._models.language.recorded import RecordedModel, check_generations
from pytest_rukh._suite.model_entries import RecordedSpec
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite
from pytest_rukh._suite.tasks import ProtocolSide, Template
from pytest_rukh._tasks.aggregate import TaskScores, with_remarks
from pytest_rukh._tasks.base import Asking, LoadedTask, task_named
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.generate import generations, passes_of, recorded_samples
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.prompts.templates import check_shows_tools, find_template
from pytest_rukh._tasks.prompts.wording import columns_read

_IDS_NAMED = 5
_UNANSWERED = {parse.REFUSED: "a content filter refused", parse.TIMED_OUT: "timed out"}
_FIXED_COUNT = (
    "the server reports the same token count for every prompt, so it may have cut long ones unseen"
)


class TaskMetric(NamedTuple):
    """A task's headline score, or another by its name, or one of its costs."""

    task: str
    name: str = ""
    family: str = "task"

    @property
    def metric(self) -> str:
        return ".".join(filter(None, (self.family, self.task, self.name)))


def score(model: ModelUnderTest, metric: TaskMetric, sampling: Sampling) -> Result:
    task, asking = task_named(model.context, metric.task), Asking.of(model, sampling)
    scores = task.blind(asking) if model.blind else scores_of(task, asking)
    if model.blind or model.shuffled:
        result = scores.control(model.seed if model.shuffled else None)
    elif metric.name:
        result = scores.result(metric.name)
    else:
        result = _with_how_it_was_asked(scores.result(), task, asking)
    return dataclasses.replace(result, version=task.version)


def scores_of(task: LoadedTask, asking: Asking) -> TaskScores:
    """The way of any task from its cases to their scores, made once for all of a row's tests."""
    model = asking.model

    def make() -> TaskScores:
        task.check_references(model.context)
        answers = generations(task, asking).answers  # `task.ask`, through the reply cache
        scores = task.judge(model.context, answers, asking.template, model.replica)
        if all(one.outcome == parse.TIMED_OUT for case in scores.cases for one in case.scores):
            raise MeasurementError("every request timed out; a slow server needs more `timeout_s`")
        return scores

    return task.once("scores", asking, make)


def views_of(task: LoadedTask, context: RunContext, passes: int) -> list[TaskMetric]:
    gated = {name.rpartition(".")[2] for _, name, _ in context.suite.named_gates()}
    return [TaskMetric(task.name, view) for view in task.views(passes, gated)]


def describe(task: LoadedTask, instrument: dict[str, Any], data: dict[str, Any]) -> None:
    """Adds a task's part of the instrument, and an account of its data."""
    instrument.setdefault("tasks", {})[task.name] = {"cases": task.fingerprint, **task.instrument()}
    account = task.settings.model_dump(include={"origin", "licence"}, exclude_none=True)
    account |= {"file": Path(task.settings.path).name, "fingerprint": task.fingerprint}
    account |= {"synthetic": False, "unusable": 0, "more_in_file": task.has_more}
    count = len(task.cases)
    data[f"cases of {task.name}"] = account | {"read": count, "used": count} | task.account


def prepare(preparation: Preparation) -> None:
    """Reads every task, and checks before any work that the suite's models can be asked it."""
    suite = preparation.context.suite
    tasks = {name: task_named(preparation.context, name) for name in suite.tasks}
    for task in tasks.values():
        describe(task, preparation.instrument, preparation.data)
        task.check_models(suite.models)
    for protocol in suite.evals.protocols:
        for side in protocol.before, protocol.after:
            _check_names(side, suite)
            _check_template(side.template, suite, [tasks[protocol.task]])
    for name, spec in suite.models.items():
        _check_template(spec.template, suite, tasks.values())
        if spec.wording:
            _check_worded_tasks(name, spec.wording, tasks)
        if isinstance(spec, RecordedSpec):
            check_generations(RecordedModel(local_path(spec.generations)), tasks)
            if len(suite.sides(name)) > 1:
                raise InputError("recorded generations have one sampling; the suite names several")


def _check_names(side: ProtocolSide, suite: Suite) -> None:
    names = [(name, [*suite.models]) for pair in side.models.items() for name in pair]
    if isinstance(side.sampling, str):
        names.append((side.sampling, [*suite.samplings]))
    for name, known in names:
        if name not in known:
            raise InputError(f"evals.protocols: there is no {name!r}; {suggest(name, known)}")


def _check_template(
    given: str | Template | None, suite: Suite, tasks: Iterable[LoadedTask]
) -> None:
    template = find_template(given, suite.folder)
    if any(task.calls_tools for task in tasks):
        check_shows_tools(template)


def _check_worded_tasks(
    model: str, wording: str | Mapping[str, str], tasks: Mapping[str, LoadedTask]
) -> None:
    worded = [name for name, task in tasks.items() if task.takes_a_wording]
    named = (worded or tasks) if isinstance(wording, str) else wording
    if stray := min(set(named) - set(worded), default=None):
        cause = f"{stray!r} is no task of questions or tool calls; {suggest(stray, worded)}"
        raise InputError(f"models.{model}.wording: {cause}")


def as_asked(
    result: Result, template: Template, flags: list[str], columns: Mapping[str, str]
) -> Result:
    """A headline result with what ``rescore`` keeps of how it was asked.

    That is its template, its faults in asking, and the hashes of the columns that a wording shows.
    """
    details: dict[str, Any] = {"template": template.model_dump(exclude_defaults=True)}
    if flags:
        details["asking_flags"] = flags
    if columns:
        details["columns_read"] = columns
    return with_remarks(result, details, flags=flags)


def _with_how_it_was_asked(result: Result, task: LoadedTask, asking: Asking) -> Result:
    requests = generations(task, asking).requests
    is_private = asking.model.context.suite.private
    unread = sum(request.unknown_tokens > 0 for request in requests)
    flags = (
        *task.file_flags,
        f"its tokenizer turns parts of {unread} prompts into <unk>" if unread else None,
        _FIXED_COUNT if any(request.may_be_cut for request in requests) else None,
        *(_unanswered(result, outcome, named=not is_private) for outcome in _UNANSWERED),
    )
    result = with_remarks(result, notes=_notes(task, asking, result.details["outcomes"]))
    wording = asking.spec.wording_for(task.name) if task.takes_a_wording else None
    columns = columns_read(wording, cast(list[TextCase], task.cases)) if wording else {}
    return as_asked(result, asking.template, [flag for flag in flags if flag], columns)


def _notes(task: LoadedTask, asking: Asking, outcomes: dict[str, int]) -> list[str]:
    model, template, notes = asking.model, asking.template, []
    if task.calls_tools and not asking.spec.template:
        notes.append("no template was set, so `json` was used")
    if asking.spec.wording_for(task.name) and not task.takes_a_wording:
        notes.append("its `wording` does not apply to this kind of task")
    if task.calls_tools and asking.is_recorded and template.tools == "native":
        advice = "for another syntax, set the template's `parser`"
        notes.append(f"recorded calls were read as `{template.parser}`; {advice}")
    context, full = model.facts.get("context"), model.facts.get("full_context")
    if context != full:
        notes.append(f"run with a context of {context}, since {full} does not fit in memory")
    if left_out := outcomes.get(parse.DOES_NOT_FIT):
        asked = sum(outcomes.values())
        notes.append(f"{left_out} of {asked} do not fit the model's context, and count as failed")
    samples = recorded_samples(task, model.context, model.name)
    if unused := sum(samples) - len(samples) * passes_of(task, model.context, model.name):
        cause = "`passes` is lower" if len(set(samples)) == 1 else "other cases have fewer"
        notes.append(f"{unused:,} further recorded samples are left out, because {cause}")
    return [*notes, *task.file_notes]


def _unanswered(result: Result, outcome: str, *, named: bool) -> str | None:
    if not (count := result.details["outcomes"].get(outcome)):
        return None
    ids = [
        item.id
        for item in result.items
        if any(one["outcome"] == outcome for one in item.evidence.get("passes", [item.evidence]))
    ]
    listed = ", ".join(ids[:_IDS_NAMED]) + (", ..." if ids[_IDS_NAMED:] else "")
    flag = f"requests that {_UNANSWERED[outcome]} count as failed ({count})"
    return f"{flag}: {listed}" if named else flag
