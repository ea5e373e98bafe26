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


class Score(NamedTuple):
    """One pass at one case. ``shown`` is for the records; ``vote`` is the answer that it gave."""

    value: float
    outcome: str
    fault: str | None
    shown: Mapping[str, Any] = {}
    vote: str | None = None


class ScoredCase(NamedTuple):
    """``labels`` go into each record of the case, and ``posed`` into the headline's alone."""

    id: str
    scores: Sequence[Score]
    labels: Mapping[str, Any]
    posed: Mapping[str, Any] = {}
    chance: Callable[[], float] | None = None

    @property
    def shown_pass(self) -> int:
        """The first pass that failed, or else the first."""
        return next((n for n, score in enumerate(self.scores) if score.value < 1), 0)

    def item(self, value: float | None = None, *, in_full: bool = False) -> Item:
        score = self.scores[self.shown_pass]
        evidence = {"outcome": score.outcome, "fault": score.fault, **self.labels}
        if in_full:
            evidence |= {**self.posed, **score.shown}
        if in_full and len(self.scores) > 1:
            evidence["pass"] = self.shown_pass + 1
            evidence["passes"] = [
                {"value": one.value, "outcome": one.outcome, "fault": one.fault, **one.shown}
                for one in self.scores
            ]
        if value is None:
            value = statistics.fmean(one.value for one in self.scores)
        return Item(self.id, value, None, evidence, self.chance)


def pass_views(task: Task) -> Sequence[str]:
    return PASS_VIEWS if task.passes > 1 else ()


def rate(cases: Sequence[ScoredCase], items: Sequence[Item], unit: str = "cases") -> Result:
    """Wilson's interval over cases. Credit between 0 and 1 varies no more than 0 or 1 does."""
    result = from_items(items, unit)
    scores = [score for case in cases for score in case.scores]
    details = {
        "outcomes": dict(Counter(score.outcome for score in scores)),
        "faults": dict(Counter(score.fault.partition(":")[0] for score in scores if score.fault)),
    }
    estimate = wilson(result.estimate.value or 0, len(items))
    return dataclasses.replace(
        result, estimate=estimate, scale="rate", reason=None, details=details
    )


def mean_score(cases: Sequence[ScoredCase], unit: str = "cases") -> Result:
    return rate(cases, [case.item() for case in cases], unit)


def headline(task: Task, cases: Sequence[ScoredCase], unit: str = "cases") -> Result:
    result = rate(cases, [case.item(in_full=True) for case in cases], unit)
    value, passes = result.estimate.value or 0, len(cases[0].scores)
    details = {**result.details, "passed": sum(item.value == 1 for item in result.items)}
    notes, flag = [], None
    if task.pass_mark is not None:
        meets = value >= task.pass_mark - 1e-12
        details |= {"pass_mark": task.pass_mark, "verdict": "meets" if meets else "does not meet"}
    checks = [
        one for case in cases for score in case.scores for one in score.shown.get("checks", ())
    ]
    if checks:
        details["score"] = 100 * value
        details["failed_checks"] = dict(Counter(one["name"] for one in checks if not one["passed"]))
    if passes > 1:
        details["passes"] = passes
        if all(score.shown == case.scores[0].shown for case in cases for score in case.scores):
            flag = f"all {passes} passes gave the very same replies, so they may not be independent"
    elif task.passes > 1:
        notes.append(f"asked once, not {task.passes} times: {ONE_REQUEST}")
    return dataclasses.replace(result, details=details, notes=notes, flag=flag)


def over_passes(
    view: str, cases: Sequence[ScoredCase], unit: str = "cases", *, by_vote: bool = False
) -> Result:
    """Without ``by_vote`` there are no answers to count, and most passes must be right."""
    if len(cases[0].scores) == 1:
        raise NotApplicable(ONE_REQUEST)
    items = []
    for case in cases:
        right = [score.value == 1 for score in case.scores]
        if view == "majority":
            value = _voted(case.scores) if by_vote else float(2 * sum(right) > len(right))
        else:
            value = float(any(right) if view == "any" else all(right))
        items.append(case.item(value))
    result = rate(cases, items, unit)
    return dataclasses.replace(result, details={**result.details, "passes": len(cases[0].scores)})


def _voted(scores: Sequence[Score]) -> float:
    """The credit of the commonest answer. Ties share it, and an unread reply has no vote."""
    votes = Counter(score.vote for score in scores if score.vote is not None)
    most = max(votes.values(), default=0)
    leaders = {vote for vote, count in votes.items() if count == most}
    winners = [score.value for score in scores if score.vote in leaders]
    return statistics.fmean(winners) if winners else 0.0


def flagged(result: Result, *flags: str | None) -> Result:
    return dataclasses.replace(result, flag="; ".join(filter(None, (result.flag, *flags))) or None)
