"""What the passes at a task's cases earned, and the scores that any format makes of that."""

import dataclasses
import statistics
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.result import Item, Result, from_items
from pytest_rukh._core.stats.intervals import wilson
from pytest_rukh._suite.tasks import Task

PASS_VIEWS = ("any", "all", "majority")
ONE_REQUEST = "every pass would get the same reply; use a temperature above 0 and no fixed seed"


class Mark(NamedTuple):
    """One pass at one case. ``shown`` is for the records; ``vote`` is the answer that it gave."""

    value: float
    outcome: str
    fault: str | None
    shown: Mapping[str, Any] = {}
    vote: str | None = None


class MarkedCase(NamedTuple):
    """``labels`` go into each record of the case, and ``posed`` into the headline's alone."""

    id: str
    marks: Sequence[Mark]
    labels: Mapping[str, Any]
    posed: Mapping[str, Any] = {}
    chance: Callable[[], float] | None = None

    @property
    def telling(self) -> int:
        """The first pass that failed, or else the first."""
        return next((n for n, mark in enumerate(self.marks) if mark.value < 1), 0)

    def item(self, value: float | None = None, *, in_full: bool = False) -> Item:
        mark = self.marks[self.telling]
        evidence = {"outcome": mark.outcome, "fault": mark.fault, **self.labels}
        if in_full:
            evidence |= {**self.posed, **mark.shown}
        if in_full and len(self.marks) > 1:
            evidence["pass"] = self.telling + 1
            evidence["passes"] = [
                {"value": one.value, "outcome": one.outcome, "fault": one.fault, **one.shown}
                for one in self.marks
            ]
        if value is None:
            value = statistics.fmean(one.value for one in self.marks)
        return Item(self.id, value, None, evidence, self.chance)


def pass_views(task: Task) -> Sequence[str]:
    return PASS_VIEWS if task.passes > 1 else ()


def rate(cases: Sequence[MarkedCase], items: Sequence[Item], unit: str = "cases") -> Result:
    """Wilson's interval over cases. Credit between 0 and 1 varies no more than 0 or 1 does."""
    result = from_items(items, unit)
    marks = [mark for case in cases for mark in case.marks]
    details = {
        "outcomes": dict(Counter(mark.outcome for mark in marks)),
        "faults": dict(Counter(mark.fault.partition(":")[0] for mark in marks if mark.fault)),
    }
    estimate = wilson(result.estimate.value or 0, len(items))
    return dataclasses.replace(
        result, estimate=estimate, scale="rate", reason=None, details=details
    )


def mean_score(cases: Sequence[MarkedCase], unit: str = "cases") -> Result:
    return rate(cases, [case.item() for case in cases], unit)


def headline(task: Task, cases: Sequence[MarkedCase], unit: str = "cases") -> Result:
    result = rate(cases, [case.item(in_full=True) for case in cases], unit)
    value, passes = result.estimate.value or 0, len(cases[0].marks)
    details = {**result.details, "passed": sum(item.value == 1 for item in result.items)}
    notes, flag = [], None
    if task.pass_mark is not None:
        meets = value >= task.pass_mark - 1e-12
        details |= {"pass_mark": task.pass_mark, "verdict": "meets" if meets else "does not meet"}
    checks = [one for case in cases for mark in case.marks for one in mark.shown.get("checks", ())]
    if checks:
        details["score"] = 100 * value
        details["failed_checks"] = dict(Counter(one["name"] for one in checks if not one["passed"]))
    if passes > 1:
        details["passes"] = passes
        if all(mark.shown == case.marks[0].shown for case in cases for mark in case.marks):
            flag = f"all {passes} passes gave the very same replies, so they may not be independent"
    elif task.passes > 1:
        notes.append(f"asked once, not {task.passes} times: {ONE_REQUEST}")
    return dataclasses.replace(result, details=details, notes=notes, flag=flag)


def over_passes(
    view: str, cases: Sequence[MarkedCase], unit: str = "cases", *, by_vote: bool = False
) -> Result:
    """Without ``by_vote`` there are no answers to count, and most passes must be right."""
    if len(cases[0].marks) == 1:
        raise NotApplicable(ONE_REQUEST)
    items = []
    for case in cases:
        right = [mark.value == 1 for mark in case.marks]
        if view == "majority":
            value = _voted(case.marks) if by_vote else float(2 * sum(right) > len(right))
        else:
            value = float(any(right) if view == "any" else all(right))
        items.append(case.item(value))
    result = rate(cases, items, unit)
    return dataclasses.replace(result, details={**result.details, "passes": len(cases[0].marks)})


def _voted(marks: Sequence[Mark]) -> float:
    """The credit of the commonest answer. Ties share it, and an unread reply has no vote."""
    votes = Counter(mark.vote for mark in marks if mark.vote is not None)
    most = max(votes.values(), default=0)
    leaders = {vote for vote, count in votes.items() if count == most}
    winners = [mark.value for mark in marks if mark.vote in leaders]
    return statistics.fmean(winners) if winners else 0.0


def flagged(result: Result, *flags: str | None) -> Result:
    return dataclasses.replace(result, flag="; ".join(filter(None, (result.flag, *flags))) or None)
