"""The evals that a suite's ``tasks`` give: their scores, their cost, and changes of protocol."""

import dataclasses
import re
from collections.abc import Sequence

from pytest_rukh._core.results.about import About, about_control
from pytest_rukh._evals.declarations import Eval, Part, Preparation, bundled_tests
from pytest_rukh._models.context import RunContext
from pytest_rukh._tasks import about, suite_tasks
from pytest_rukh._tasks.suite_tasks import TaskMetric


def _scores(context: RunContext, _model: str, _sampling: str) -> list[Part]:
    views = suite_tasks.score_views(context)
    return [Part(view.metric.removeprefix("task."), view, whole=not view.name) for view in views]


def _costs(context: RunContext, _model: str, _sampling: str) -> list[Part]:
    return [
        Part(view.metric.removeprefix("cost."), view) for view in suite_tasks.cost_views(context)
    ]


def _code_tasks(context: RunContext, _model: str, _sampling: str) -> list[Part]:
    return [Part(name, name) for name, task in context.suite.tasks.items() if task.has_references]


def _protocols(context: RunContext, model: str, _sampling: str) -> list[Part]:
    protocols = context.suite.evals.protocols
    own = [one for one in protocols if model in (*(one.models or [model]), one.control)]
    return [Part(one.task, one) for one in own]


def _baselines(context: RunContext, view: TaskMetric) -> Sequence[str] | None:
    return suite_tasks.task_named(context, view.task).baselines()


def _prepare(preparation: Preparation) -> None:
    suite_tasks.prepare(preparation.context, preparation.instrument, preparation.data)


def _about_a_score(context: RunContext, metric: str) -> About | None:
    tasks = context.suite.tasks
    if found := re.fullmatch(r"control\.(reference|empty)\.(.+)", metric):
        return about_control(*found.groups())
    task, _, view = metric.removeprefix("task.").partition(".")
    return about.about_score(task, view, tasks[task]) if task in tasks else None


def _about_a_cost(context: RunContext, metric: str) -> About | None:
    task, _, quantity = metric.removeprefix("cost.").partition(".")
    if quantity not in about.COSTS:
        return None
    found = about.about_cost(task, quantity)
    return found if task in context.suite.tasks else dataclasses.replace(found, of="")


def _about_a_protocol(_context: RunContext, metric: str) -> About:
    task, _, net = metric.removeprefix("protocol.").partition(".")
    return about.about_protocol(task, net)


_TESTS = bundled_tests("test_tasks.py")
EVALS = [
    Eval(
        "tasks",
        _TESTS,
        version=1,
        in_suite=lambda suite: bool(suite.tasks),
        parts={"rukh_task": _scores, "rukh_code_task": _code_tasks},
        baselines=_baselines,
        prepare=_prepare,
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
