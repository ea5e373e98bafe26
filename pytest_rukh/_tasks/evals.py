"""What tasks declare: the built-in formats, three evals, and the meaning of their metrics."""

import dataclasses
import functools
import re

from pytest_rukh._core.results import about as tables
from pytest_rukh._core.results.about import About, Chart, about_control
from pytest_rukh._evals.declarations import Eval, Part, bundled_tests
from pytest_rukh._models.context import RunContext
from pytest_rukh._models.usage import USAGE_COSTS
from pytest_rukh._suite import tasks as settings
from pytest_rukh._suite.tasks import TaskFormat
from pytest_rukh._tasks.agent.agent_cases import read_agent_file
from pytest_rukh._tasks.agent.agent_task import AgentTask
from pytest_rukh._tasks.base import LoadedTask, task_named
from pytest_rukh._tasks.code.code_task import CodeTask
from pytest_rukh._tasks.code.problems import read_folders, read_humaneval
from pytest_rukh._tasks.cost import CHESS, NOT_CHESS, TO_SOLVE
from pytest_rukh._tasks.formats.bfcl import read_bfcl
from pytest_rukh._tasks.formats.columns import outline_own, read_own, read_truthfulqa
from pytest_rukh._tasks.generate import passes_of
from pytest_rukh._tasks.harness.harness_task import HarnessTask
from pytest_rukh._tasks.suite_tasks import TaskMetric, prepare, views_of
from pytest_rukh._tasks.text.text_task import TextTask

FORMATS = [
    TaskFormat("cases", settings.CasesSettings, read_own, outline=outline_own, kind=TextTask),
    TaskFormat("bfcl", settings.BfclSettings, read_bfcl),
    TaskFormat("truthfulqa", settings.TruthfulQaSettings, read_truthfulqa),
    TaskFormat("code", settings.CodeSettings, read_folders, kind=CodeTask),
    TaskFormat("humaneval", settings.HumanEvalSettings, read_humaneval, kind=CodeTask),
    TaskFormat("agent", settings.AgentSettings, read_agent_file, kind=AgentTask),
    TaskFormat("lm_eval", settings.HarnessSettings, lambda _path, _settings: (), kind=HarnessTask),
]
_VIEWS = {
    "extended": "Does it also pass the added hidden cases?",
    "followup": "Does it complete a second request, and break nothing?",
    "broken": "What share of its earlier work do its later turns break?",
    "macro_f1": "What is the mean F1 of its labels, each of which weighs the same?",
    "repaired": "Is it right once small slips of syntax are repaired?",
    "readable": "Can its reply be read as written?",
    "judgement": "Of the replies that can be read, how many are right?",
}
_OVER_PASSES = {
    "any": "Is at least one of its passes right?",
    "all": "Are all of its passes right?",
    "majority": "Is the commonest answer of its passes right?",
}
_BY_NAME = {
    "field": ("field", "How often is this field right, once slips of syntax are repaired?"),
    "precision": ("label", "Of the replies that give this label, how many are right?"),
    "recall": ("label", "Of the cases that have this label, how many are given it?"),
}
_PASS_AT = "Tasks over several passes"
COSTS = {
    "seconds": About("seconds", "How long does the task take, in seconds?", total="time"),
    "latency_median": About("median s", "Within how many seconds is half of the cases answered?"),
    "latency_p95": About("p95 s", "Within how many seconds are 95 % of the cases answered?"),
    "input_tokens": About("input tokens", "How many tokens does it read?", total="tokens"),
    "output_tokens": About(
        "output tokens", "How many tokens does it write, reasoning included?", total="tokens"
    ),
    "reasoning_tokens": About("reasoning tokens", "How many of those tokens are reasoning?"),
    "money": About("money", "What do its requests cost at its `price`?", total="money"),
    "seconds_to_solve": About(
        "seconds to solve", "How many seconds does it take to reach a right solution, if it does?"
    ),
    "prompt_speed": About("prompt tok/s", "How many tokens a second does it read?"),
    "generation_speed": About("generation tok/s", "How many tokens a second does it write?"),
    "memory_mb": About("peak MB", "What is its server's peak memory, in MB?"),
    "draft_acceptance": About("draft accepted", "What share of the drafted tokens is accepted?"),
}


def about_task(task: str) -> About:
    return About(
        task,
        "What share of the task's cases does it get right?",
        eval="tasks",
        order=1200,
        table=tables.TASKS,
        line=task,
        column="score",
        chart=Chart("outcomes", "outcome", f"Outcomes of {task}", "cases", within="category"),
    )


def about_view(task: str, view: str, *, is_category: bool = False) -> About:
    is_category = is_category or view not in _VIEWS
    return About(
        f"{task}, {view}",
        "What share of this category's cases does it get right?" if is_category else _VIEWS[view],
        eval="tasks",
        order=1201 + (len(_VIEWS) if is_category else list(_VIEWS).index(view)),
        role="part",
        of=f"task.{task}",
        split="category" if is_category else "",
        table=f"Task {task} by category" if is_category else tables.TASKS,
        line="" if is_category else task,
        column=view,
    )


def about_cost(task: str, quantity: str) -> About:
    return dataclasses.replace(
        COSTS[quantity],
        title=f"{task}, {COSTS[quantity].title}",
        eval="cost",
        order=1300 + list(COSTS).index(quantity),
        role="cost",
        of=f"task.{task}",
        table=tables.COSTS,
        line=task,
        column=COSTS[quantity].title,
    )


def about_protocol(task: str, net: str | None) -> About:
    return About(
        f"Change of protocol on {task}" + (", net of the control" if net else ""),
        "How much more did it gain from the new template than the control model did?"
        if net
        else "How much did its score change from the old template to the new one?",
        eval="protocols",
        order=1351 if net else 1350,
        role="check",
        of=f"task.{task}",
        table=tables.PROTOCOLS,
        line=task,
        column="net of the control" if net else "change",
        signed=True,
    )


def about_score(loaded: LoadedTask, view: str) -> About:
    task, passes = loaded.name, loaded.settings.passes
    if isinstance(loaded, HarnessTask):
        return _about_a_benchmark(loaded, view)
    if not view:
        about = about_task(task)
        return _with_its_confusion(about) if "macro_f1" in loaded.own_views() else about
    if view in loaded.categories or view in _VIEWS:
        return about_view(task, view, is_category=view in loaded.categories)
    part = functools.partial(About, eval="tasks", role="part", of=f"task.{task}")
    if view in _OVER_PASSES:
        column = f"{view} of {passes if passes > 1 else 'its passes'}"
        order = 1200.1 + list(_OVER_PASSES).index(view) / 10
        name, question = f"{task}, {column}", _OVER_PASSES[view]
        return part(name, question, order=order, table=tables.TASKS, line=task, column=column)
    if found := re.fullmatch(r"(?:(\w+)\.)?(pass@(\d+))", view):
        line, column = ", ".join(filter(None, (task, found[1]))), found[2]
        question = f"How likely is it that {found[3]} of its passes hold a right one?"
        order = 1210 + int(found[3]) / 1000
        return part(
            f"{line}, {column}", question, order=order, table=_PASS_AT, line=line, column=column
        )
    kind, _, name = view.partition(".")
    if kind not in _BY_NAME:
        return about_view(task, view)
    split, question = _BY_NAME[kind]
    column = name if kind == "field" else f"{kind} of {name}"
    order = 1220 + loaded.own_views().index(view) / 1000
    return part(
        f"{task}, {column}",
        question,
        order=order,
        split=split,
        table=f"Task {task} by {split}",
        column=column,
    )


def _about_a_benchmark(loaded: HarnessTask, view: str) -> About:
    score = loaded.scores[view]
    subject = "this part of the group" if score.part else loaded.settings.lm_eval
    question = f"What is lm-evaluation-harness's {score.title} on {subject}?"
    if not view:
        return dataclasses.replace(about_task(loaded.name), question=question, chart=None)
    about = about_view(loaded.name, view, is_category=True)
    if not score.part:
        place = {"table": tables.TASKS, "line": loaded.name, "column": score.title, "split": ""}
        about = dataclasses.replace(about, **place)  # type: ignore[arg-type]
    order = about.order + list(loaded.scores).index(view) / 10_000
    return dataclasses.replace(about, question=question, order=order)


def _with_its_confusion(about: About) -> About:
    title = f"What each label of {about.name} was taken for"
    return dataclasses.replace(
        about, chart=Chart("outcomes", "predicted", title, "cases", within="label")
    )


def _tasks_of(context: RunContext) -> list[LoadedTask]:
    return [task_named(context, name) for name in context.suite.tasks]


def _scores(context: RunContext, model: str, _sampling: str) -> list[Part]:
    metrics = [
        metric
        for task in _tasks_of(context)
        for metric in views_of(task, context, passes_of(task, context, model))
    ]
    return [Part(one.metric.removeprefix("task."), one, whole=not one.name) for one in metrics]


def _costs(context: RunContext, _model: str, _sampling: str) -> list[Part]:
    suite, usual = context.suite, [quantity for quantity in COSTS if quantity != TO_SOLVE]
    if suite.evals.cost is None:
        return []
    costs = {task.name: [*usual, *task.own_costs] for task in _tasks_of(context)}
    on_text = set() if suite.data.games else {"likelihood", "parity"}
    if set(suite.evals.named()) - NOT_CHESS - on_text:
        costs.setdefault(CHESS, list(USAGE_COSTS))
    return [Part(f"{t}.{one}", TaskMetric(t, one, "cost")) for t in costs for one in costs[t]]


def _with_references(context: RunContext, _model: str, _sampling: str) -> list[Part]:
    return [Part(task.name, task.name) for task in _tasks_of(context) if task.has_references]


def _protocols(context: RunContext, model: str, _sampling: str) -> list[Part]:
    protocols = context.suite.evals.protocols
    own = [one for one in protocols if model in (*(one.models or [model]), one.control)]
    return [Part(one.task, one) for one in own]


def _about_a_score(context: RunContext, metric: str) -> About | None:
    if found := re.fullmatch(r"control\.(reference|empty)\.(.+)", metric):
        return about_control(*found.groups())
    task, _, view = metric.removeprefix("task.").partition(".")
    return about_score(task_named(context, task), view) if task in context.suite.tasks else None


def _about_a_cost(context: RunContext, metric: str) -> About | None:
    task, _, quantity = metric.removeprefix("cost.").partition(".")
    if quantity not in COSTS:
        return None
    found = about_cost(task, quantity)
    return found if task in context.suite.tasks else dataclasses.replace(found, of="")


def _about_a_protocol(_context: RunContext, metric: str) -> About:
    task, _, net = metric.removeprefix("protocol.").partition(".")
    return about_protocol(task, net)


_TESTS = bundled_tests("test_tasks.py")
EVALS = [
    Eval(
        "tasks",
        _TESTS,
        version=1,
        in_suite=lambda suite: bool(suite.tasks),
        parts={"rukh_task": _scores, "rukh_code_task": _with_references},
        baselines=lambda context, metric: task_named(context, metric.task).baselines(),
        prepare=prepare,
        describe=_about_a_score,
        on_request=True,
    ),
    Eval(
        "cost",
        _TESTS,
        controls=False,
        twins=False,
        version=1,
        parts={"rukh_cost": _costs},
        describe=_about_a_cost,
        on_request=True,
    ),
    Eval(
        "protocols",
        _TESTS,
        controls=False,
        twins=False,
        version=1,
        parts={"rukh_protocol": _protocols},
        describe=_about_a_protocol,
        settings_in_edition=False,
        on_request=True,
    ),
]
