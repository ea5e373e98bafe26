"""An export against its source on a task: the replies that are the same, the verdicts that flip."""

import functools

from pytest_rukh._core.errors import NotApplicable, NotApplicableByNature
from pytest_rukh._core.results import about as tables
from pytest_rukh._core.results.difference import shared_items
from pytest_rukh._core.results.result import Item, Result, from_items
from pytest_rukh._evals.declarations import Metric, Part
from pytest_rukh._evals.export_verdict import source_of
from pytest_rukh._models.context import RunContext
from pytest_rukh._render.items.caption import Telling
from pytest_rukh._render.items.compared_answer import answer_of
from pytest_rukh._run.public_model import Model
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._tasks.base import Asking
from pytest_rukh._tasks.suite_tasks import TaskMetric, score

_PREFIX = "parity.task."
_VIEWS = "", ".lost", ".gained"


def parts(context: RunContext, _model: str, _sampling: str) -> list[Part]:
    names = [f"{_PREFIX}{task}{view}" for task in context.suite.tasks for view in _VIEWS]
    return [Part(name, name) for name in names]


def _same_replies(pairs: list[tuple[Item, Item]]) -> list[Item]:
    items = []
    for old, new in pairs:
        ours, theirs = (answer_of(one, Telling("")) for one in (old, new))
        if ours or theirs:
            both = {"source": old.evidence, "export": new.evidence}
            evidence = {"question": new.evidence.get("question"), **both}
            items.append(Item(new.id, float(ours == theirs), new.group, evidence))
    if not items:
        raise NotApplicableByNature("the task has no replies to compare")
    return items


def _measure(export: Model, sampling: Sampling, metric: str) -> Result:
    """Compares greedy replies, since two draws would differ even from one model."""
    task, _, view = metric.removeprefix(_PREFIX).partition(".")
    model = export.as_language_model()
    source, greedy = source_of(model), sampling.greedy()
    before, after = (score(one, TaskMetric(task), greedy) for one in (source, model))
    if not (pairs := shared_items(before.items, after.items)):
        raise NotApplicable("the task has no cases to compare")
    if not view:
        items = _same_replies(pairs)
    elif after.scale == "rate":
        flip = (True, False) if view == "lost" else (False, True)
        items = [
            Item(new.id, float((old.value == 1, new.value == 1) == flip), new.group)
            for old, new in pairs
        ]
    else:
        raise NotApplicableByNature("its cases are neither right nor wrong")
    notes = []
    if not view and Asking.of(source, greedy).template != Asking.of(model, greedy).template:
        notes.append("it and its source have different templates, so they were asked differently")
    return from_items(
        items,
        "cases",
        higher_is_better={"": True, "lost": False, "gained": None}[view],
        details={"source": source.name},
        notes=notes,
        repeatable=source.facts["repeatable"],
        version=after.version,
    )


_metric = functools.partial(
    Metric, table=tables.EXPORTS_ON_TASKS, line="{}", is_rate=True, measure=_measure
)
_part = functools.partial(_metric, role="part", of=_PREFIX + "{}")
METRICS = [  # the widest pattern last
    _part(
        f"{_PREFIX}*.lost",
        "What share of the cases does its source get right, and the export wrong?",
        title="{}, lost",
        column="lost",
        order=1411,
    ),
    _part(
        f"{_PREFIX}*.gained",
        "What share of the cases does its source get wrong, and the export right?",
        title="{}, gained",
        column="gained",
        order=1412,
    ),
    _metric(
        f"{_PREFIX}*",
        "In what share of the cases does the export give its source's very reply?",
        title="{}, same reply",
        column="same reply",
        order=1410,
    ),
]
