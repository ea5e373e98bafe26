"""Scoring a case that has further user turns, and the earlier work that those broke."""

import dataclasses
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.result import Result
from pytest_rukh._tasks.aggregate import Score, ScoredCase, mean_score, with_remarks

FOLLOWUP, BROKEN = "followup", "broken"


class EarlierCheck(NamedTuple):
    """A check of an earlier turn, as it stands after a later turn that should keep it."""

    turn: int  # its own, from 0
    number: int
    name: str
    had_passed: bool
    holds: bool


def over_turns(
    reached: Sequence[Score], kept: Sequence[Sequence[EarlierCheck]], turns: int
) -> Score:
    """The mean of the turns. One scores 0 if it is not reached, or a check that it keeps fails.

    That holds even for a check that had failed before, or a worse first turn could score more.
    """
    if turns == 1:
        return reached[0]
    values, faults, checks = [0.0] * turns, [], []
    broken: dict[tuple[int, int], str] = {}
    for at, (score, earlier) in enumerate(zip(reached, kept, strict=True)):
        failing = {one: f"turn {one.turn + 1}: {one.name}" for one in earlier if not one.holds}
        lost = {one[:2]: name for one, name in failing.items() if one.had_passed}
        broken |= lost
        values[at] = 0.0 if failing else score.value
        cause = "broke earlier work" if lost else "left earlier work undone"
        names = ", ".join((lost or failing).values())
        if fault := f"{cause}: {names}" if failing else score.fault:
            faults.append(f"{fault} (in turn {at + 1})" if ":" in fault else fault)
        own = score.shown.get("checks", ())
        checks += [check | {"name": f"turn {at + 1}: {check['name']}"} for check in own]
    if len(reached) < turns:
        faults.append("no delivery")
    shown: Mapping[str, object] = {
        "turn_scores": values,
        "by_their_own_checks": [score.value for score in reached],
        "to_keep": len({one[:2] for earlier in kept for one in earlier if one.had_passed}),
        BROKEN: list(broken.values()),
        **({"checks": checks} if checks else {}),
    }
    return Score(statistics.fmean(values), reached[-1].outcome, next(iter(faults), None), shown)


def followup_result(view: str, cases: Sequence[ScoredCase]) -> Result:
    if view == FOLLOWUP:
        return mean_score(_narrowed(cases, "turn_scores", view))
    if not (at_risk := _narrowed(cases, "to_keep", view)):
        raise NotApplicable("no later turn had earlier work to keep")
    shown = [score.shown for case in at_risk for score in case.scores]
    broken = Counter(name for one in shown for name in one[BROKEN])
    to_keep = sum(one["to_keep"] for one in shown)
    note = f"later turns broke {broken.total()} of the {to_keep} checks that they should have kept"
    result = with_remarks(mean_score(at_risk), {"broken_checks": dict(broken)}, [note])
    return dataclasses.replace(result, higher_is_better=False)


def _narrowed(cases: Sequence[ScoredCase], having: str, view: str) -> list[ScoredCase]:
    def rescored(score: Score) -> Score:
        if view == FOLLOWUP:
            return score._replace(value=statistics.fmean(score.shown["turn_scores"][1:]))
        return score._replace(value=len(score.shown[BROKEN]) / score.shown["to_keep"])

    narrowed = (
        case._replace(scores=[rescored(s) for s in case.scores if s.shown.get(having)], chance=None)
        for case in cases
    )
    return [case for case in narrowed if case.scores]
