"""A suite's tasks, whatever their format, and the rows that they give."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

from pytest_rukh._core.errors import InputError, MeasurementError, NotApplicable
from pytest_rukh._core.hub import local_path
from pytest_rukh._core.results.result import Result
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._models.language.base import Usage
from pytest_rukh._models.language.recorded import RecordedModel
from pytest_rukh._models.usage import USAGE_COSTS, bill_of, price_of, usage_cost, usages_in
from pytest_rukh._suite.model_entries import RecordedSpec
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import AgentSettings, CodeSettings, Task, Template
from pytest_rukh._tasks import aggregate
from pytest_rukh._tasks.agent.agent_task import AgentTask
from pytest_rukh._tasks.base import LoadedTask
from pytest_rukh._tasks.code.code_task import CodeTask
from pytest_rukh._tasks.cost import COSTS, TO_SOLVE, cost, seconds_to_solve
from pytest_rukh._tasks.generate import Spent, is_recorded
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.prompts.templates import check_shows_tools, find_template
from pytest_rukh._tasks.recorded import check_generations
from pytest_rukh._tasks.text.text_task import TextTask

# The evals that are no tasks have their cost together, under this name.
CHESS = "chess"
NOT_CHESS = {"tasks", "cost", "protocols", "controls", "twins", "sweeps"}
_IDS_NAMED = 5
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


def _class_for(task: Task) -> Any:
    if isinstance(task, CodeSettings):
        return CodeTask
    return AgentTask if isinstance(task, AgentSettings) else TextTask


def task_named(context: RunContext, name: str) -> LoadedTask:
    """Read once a run, so that every worker has the cases that the edition names."""

    def load() -> LoadedTask:
        task = context.suite.tasks[name]
        kind = _class_for(task)
        read = context.kept(lambda: kind.read(name, task), cases=name, this_run_only=True)
        loaded: LoadedTask = kind(name, task, read)
        loaded.all_tasks = lambda: [task_named(context, one) for one in context.suite.tasks]
        return loaded

    return context.remember(("task", name), load)


def score_views(context: RunContext) -> list[TaskMetric]:
    return [
        TaskMetric(name, v)
        for name in context.suite.tasks
        for v in task_named(context, name).views()
    ]


def cost_views(context: RunContext) -> list[TaskMetric]:
    suite = context.suite
    if suite.evals.cost is None:
        return []
    views = [
        TaskMetric(name, quantity, "cost")
        for name, task in suite.tasks.items()
        for quantity in ((*COSTS, TO_SOLVE) if task.is_code else COSTS)
    ]
    if CHESS not in suite.tasks and set(suite.evals.named()) - NOT_CHESS:
        views += [TaskMetric(CHESS, quantity, "cost") for quantity in USAGE_COSTS]
    return views


def describe(
    context: RunContext, name: str, instrument: dict[str, Any], data: dict[str, Any]
) -> None:
    """Adds a task's part of the instrument, and an account of its data."""
    loaded, task = task_named(context, name), context.suite.tasks[name]
    instrument.setdefault("tasks", {})[name] = {"cases": loaded.fingerprint, **loaded.instrument()}
    account = task.model_dump(include={"origin", "licence"}, exclude_none=True)
    account |= {"file": Path(task.path).name, "fingerprint": loaded.fingerprint}
    account |= {"synthetic": False, "unusable": 0, "more_in_file": bool(loaded.later_ids)}
    data[f"cases of {name}"] = account | {"read": len(loaded.cases), "used": len(loaded.cases)}


def prepare(context: RunContext, instrument: dict[str, Any], data: dict[str, Any]) -> None:
    suite = context.suite
    for name in suite.tasks:
        describe(context, name, instrument, data)
    tasks = {name: task_named(context, name) for name in suite.tasks}
    calls_tools = any(task.calls_tools for task in tasks.values())
    asked_in = [(spec.template, calls_tools) for spec in suite.models.values()]
    for protocol in suite.evals.protocols:
        asked_in += [
            (t, tasks[protocol.task].calls_tools) for t in (protocol.before, protocol.after)
        ]
    for given, shows_tools in asked_in:
        template = find_template(given, suite.folder)
        if shows_tools:
            check_shows_tools(template)
    for name, spec in suite.models.items():
        if isinstance(spec, RecordedSpec):
            check_generations(RecordedModel(local_path(spec.generations)), tasks)
            if len(suite.sides(name)) > 1:
                raise InputError("recorded generations have one sampling; the suite names several")


def own_template(model: ModelUnderTest) -> Template:
    suite = model.context.suite
    return find_template(suite.models[model.name].template, suite.folder)


def as_asked(result: Result, template: Template, flags: list[str]) -> Result:
    """The headline row says how the model was asked and what went wrong, for ``rescore`` too."""
    details = {**result.details, "template": template.model_dump(exclude_defaults=True)}
    if flags:
        details["asking_flags"] = flags
    return aggregate.flagged(dataclasses.replace(result, details=details), *flags)


def score(model: ModelUnderTest, view: TaskMetric, sampling: Sampling) -> Result:
    task, template = task_named(model.context, view.task), own_template(model)
    result = task.score(model, view.name, sampling, template)
    if view.name or model.blind or model.shuffled:
        return result
    requests = task.generations(model, sampling, template).spent.requests
    unread = sum(request.unknown_tokens > 0 for request in requests)
    may_be_cut = any(request.may_be_cut for request in requests)
    flags = (
        f"its tokenizer turns parts of {unread} prompts into <unk>" if unread else None,
        _FIXED_COUNT if may_be_cut else None,
        _refusals(result, named=not model.context.suite.private),
    )
    result = dataclasses.replace(result, notes=[*result.notes, *_notes(model, task, result)])
    return as_asked(result, template, [flag for flag in flags if flag])


def _notes(model: ModelUnderTest, task: LoadedTask, result: Result) -> list[str]:
    notes, facts = [], model.context.facts(model.name)
    if task.calls_tools and not model.context.suite.models[model.name].template:
        notes.append("no template was set, so `json` was used")
    template = own_template(model)
    if task.calls_tools and is_recorded(model) and template.tools == "native":
        advice = "for another syntax, set the template's `parser`"
        notes.append(f"recorded calls were read as `{template.parser}`; {advice}")
    if (context := facts.get("context")) != (full := facts.get("full_context")):
        notes.append(f"run with a context of {context}, since {full} does not fit in memory")
    outcomes = result.details["outcomes"]
    if left_out := outcomes.get(parse.DOES_NOT_FIT):
        asked = sum(outcomes.values())
        notes.append(f"{left_out} of {asked} do not fit the model's context, and count as failed")
    if task.passed_over:
        notes.append(f"files passed over, as they cannot be judged: {', '.join(task.passed_over)}")
    return notes


def _refusals(result: Result, *, named: bool) -> str | None:
    if not (count := result.details["outcomes"].get(parse.REFUSED)):
        return None
    ids = [
        item.id
        for item in result.items
        if any(
            one["outcome"] == parse.REFUSED for one in item.evidence.get("passes", [item.evidence])
        )
    ]
    listed = ", ".join(ids[:_IDS_NAMED]) + (", ..." if ids[_IDS_NAMED:] else "")
    return f"requests that a content filter refused count as failed ({count})" + (
        f": {listed}" if named else ""
    )


def cost_of(model: ModelUnderTest, view: TaskMetric, sampling: Sampling) -> Result:
    if is_recorded(model):
        raise NotApplicable("the cost of recorded generations is unknown")
    context, template = model.context, own_template(model)
    task = task_named(context, view.task)
    spent = task.generations(model, sampling, template).spent
    if view.name == TO_SOLVE:
        return seconds_to_solve(task.score(model, "", sampling, template), spent)
    price = price_of(context.suite.models[model.name])
    result = cost(view.name, spent, context.facts(model.name), price)
    if view.name in USAGE_COSTS and (shared := _billed_earlier(model, task, sampling, spent)):
        amount = usage_cost(view.name, shared, price).estimate.value
        return dataclasses.replace(result, details={**result.details, "in_earlier_tasks": amount})
    return result


def _billed_earlier(
    model: ModelUnderTest, task: LoadedTask, sampling: Sampling, spent: Spent
) -> list[Usage]:
    """Two tasks that check one file in two ways share their requests, which are paid for once."""
    names, earlier = list(model.context.suite.tasks), set[str]()
    before = names[: names.index(task.name)] if model.facts["family"] == "served" else []
    for name in before:
        other = task_named(model.context, name)
        if not set(other.questions.values()).isdisjoint(task.questions.values()):
            with contextlib.suppress(NotApplicable, MeasurementError):
                asked = other.generations(model, sampling, own_template(model))
                earlier.update(bill_of(asked.spent.requests))
    return usages_in(bill_of(one for one in spent.requests if one.key in earlier))
