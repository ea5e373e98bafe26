"""From the score of each pass at each case to a task's results."""

import dataclasses
import functools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.result import Item, Result, from_items
from pytest_rukh._core.stats.intervals import wilson
from pytest_rukh._suite.tasks import Task
from pytest_rukh._tasks.parsing import parse

ONE_REQUEST = "every pass would get the same reply; use a temperature above 0 and no fixed seed"


class Score(NamedTuple):
    """What one pass at one case earned. ``shown`` goes into the records; ``vote`` is its answer."""

    value: float
    outcome: str
    fault: str | None
    shown: Mapping[str, Any] = {}
    vote: str | None = None


class ScoredCase(NamedTuple):
    """A case's score in each pass.

    ``labels`` go into each of its records, and ``posed`` into the headline's alone.
    """

    id: str
    scores: Sequence[Score]
    labels: Mapping[str, Any]
    posed: Mapping[str, Any] = {}
    chance: Callable[[], float] | None = None

    def item(self, value: float | None = None, *, in_full: bool = False) -> Item:
        """Its record, with the evidence of the first pass that failed, or else of the first."""
        shown_pass = next((n for n, one in enumerate(self.scores) if one.value < 1), 0)
        score = self.scores[shown_pass]
        evidence = {"outcome": score.outcome, "fault": score.fault, **self.labels}
        if in_full:
            evidence |= {**self.posed, **score.shown}
        if in_full and len(self.scores) > 1:
            evidence["pass"] = shown_pass + 1
            evidence["passes"] = [
                {"value": one.value, "outcome": one.outcome, "fault": one.fault, **one.shown}
                for one in self.scores
            ]
        if value is None:
            value = statistics.fmean(one.value for one in self.scores)
        return Item(self.id, value, None, evidence, self.chance)


def pass_at(passes: int, gated: Collection[str] = ()) -> list[str]:
    """pass@j for each j up to 20, for round numbers above that, and for any that a gate names."""
    views = {j: f"pass@{j}" for j in range(1, passes + 1)} if passes > 1 else {}
    return [
        view
        for j, view in views.items()
        if j <= 20 or j == passes or j % 50 == 0 or j.bit_count() == 1 or view in gated
    ]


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


class TaskScores:
    """One model's scored cases, from which each of the task's results is made."""

    unit = "cases"

    def __init__(self, settings: Task, cases: Sequence[ScoredCase]) -> None:
        self.settings, self.cases = settings, cases

    def result(self, view: str = "") -> Result:
        if not view:
            return self.headline()
        if view in self.by_category:
            return mean_score(self.by_category[view])
        return self._over_passes(view)

    def control(self, shuffle_seed: int | None) -> Result:  # noqa: ARG002
        """The bare score, against shuffled answers if there is a seed."""
        raise NotApplicable("it has no answers to shuffle")

    def has_votes(self) -> bool:
        """Whether its passes give answers that can be counted."""
        return False

    def headline(self) -> Result:
        settings, cases = self.settings, self.cases
        result = rate(cases, [case.item(in_full=True) for case in cases], self.unit)
        value, passes = result.value or 0, len(cases[0].scores)
        details: dict[str, Any] = {"passed": sum(item.value == 1 for item in result.items)}
        note = flag = None
        if settings.pass_mark is not None:
            verdict = "meets" if value >= settings.pass_mark - 1e-12 else "does not meet"
            details |= {"pass_mark": settings.pass_mark, "verdict": verdict}
        shown = [score.shown for case in cases for score in case.scores]
        if checks := [check for one in shown for check in one.get("checks", ())]:
            details["score"] = 100 * value
            details["failed_checks"] = dict(Counter(c["name"] for c in checks if not c["passed"]))
        if passes > 1:
            details["passes"] = passes
            if all(one.shown == case.scores[0].shown for case in cases for one in case.scores):
                same = f"all {passes} passes gave the very same replies"
                flag = f"{same}, so they may not be independent"
        elif settings.passes > 1:
            note = f"asked once, not {settings.passes} times: {ONE_REQUEST}"
        return with_remarks(result, details, [note], [flag])

    @functools.cached_property
    def by_category(self) -> Mapping[str, list[ScoredCase]]:
        groups = defaultdict(list)
        for case in self.cases:
            groups[case.labels.get("category", "")].append(case)
        return groups

    def _over_passes(self, view: str) -> Result:
        if (passes := len(self.cases[0].scores)) == 1:
            raise NotApplicable(ONE_REQUEST)
        items, by_vote = [], self.has_votes()
        for case in self.cases:
            right = sum(score.value == 1 for score in case.scores)
            if view.startswith("pass@"):
                # Chen and others, 2021: the chance that so many passes hold a right one.
                drawn = int(view.removeprefix("pass@"))
                value = 1 - math.comb(passes - right, drawn) / math.comb(passes, drawn)
            elif view == "majority":
                value = _voted(case.scores) if by_vote else float(2 * right > passes)
            else:
                value = float(right > 0 if view == "any" else right == passes)
            items.append(case.item(value))
        return with_remarks(rate(self.cases, items, self.unit), {"passes": passes})


def _voted(scores: Sequence[Score]) -> float:
    """The credit of the commonest answer. Ties share it, and an unread reply has no vote."""
    votes = Counter(score.vote for score in scores if score.vote is not None)
    most = max(votes.values(), default=0)
    leaders = {vote for vote, count in votes.items() if count == most}
    winners = [score.value for score in scores if score.vote in leaders]
    return statistics.fmean(winners) if winners else 0.0


def with_remarks(
    result: Result,
    details: Mapping[str, Any] = {},
    notes: Iterable[str | None] = (),
    flags: Iterable[str | None] = (),
) -> Result:
    """The result with further details, notes and flags. None stands for nothing to say."""
    return dataclasses.replace(
        result,
        details={**result.details, **details},
        notes=[*result.notes, *filter(None, notes)],
        flag="; ".join(filter(None, (result.flag, *flags))) or None,
    )


def template_flag(outcomes: Mapping[str, int], *, expects_calls: bool) -> str | None:
    unread = outcomes.get(parse.UNREADABLE, 0) + outcomes.get(parse.TRUNCATED, 0)
    if 2 * unread > sum(outcomes.values()):
        cause = "most replies are unreadable or truncated"
    elif expects_calls and parse.CALL not in outcomes:
        cause = "the model never made a readable call"
    else:
        return None
    return f"{cause}, so the `template` or `max_tokens` may not suit this model"
