"""The difference between two results of one metric, by the method that suits its items."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.result import Item, Result
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._core.stats.paired import (
    FEWEST_GROUPS,
    Difference,
    change_of,
    exact_difference,
    independent_difference,
    paired_difference,
)
from pytest_rukh._core.stats.seeds import (
    Error,
    difference_over_seeds,
    error_of_items,
    error_of_seeds,
)


@dataclass(frozen=True)
class Contrast:
    """How two results differ. ``blind`` says why the test could not have found any change."""

    difference: Difference
    n: int
    rose: list[str] = field(default_factory=list)
    fell: list[str] = field(default_factory=list)
    blind: str | None = None
    lost_most_items: bool = False


@dataclass(frozen=True)
class Trainings:
    """The results of a recipe's trainings, or the one result of a model.

    ``recipe`` holds the value of each training of the recipe that they belong to, if any.
    """

    results: Sequence[Result]
    recipe: tuple[float, ...] = ()


def _posed(item: Item) -> object:
    return item.evidence.get("fen") or item.evidence.get("question")


def shared_items(before: Sequence[Item], after: Sequence[Item]) -> list[tuple[Item, Item]]:
    """The pairs of items with one id and one question: game 12 of another file is another game."""
    earlier = {(item.id, _posed(item)): item for item in before}
    pairs = ((earlier.get((item.id, _posed(item))), item) for item in after)
    return [(old, new) for old, new in pairs if old]


def _of_single_values(before: Result, after: Result) -> Difference:
    """The difference of exact values, whose intervals have no width. None at all says nothing."""
    if before.value is not None and after.value is not None:
        difference = exact_difference(before.value, after.value)
        if (before.low is not None and after.low is not None) or before.value == after.value:
            return difference
    raise NotApplicable("single values, with no items or interval to test")


def exponentiated(found: Contrast, before: float) -> Contrast:
    """From a contrast of two means to that of their exponentials, of which the first is given."""
    ends = (None if end is None else before * math.expm1(end) for end in found.difference.estimate)
    return replace(found, difference=replace(found.difference, estimate=Estimate(*ends)))


def contrast(before: Result, after: Result) -> Contrast:
    """How two results differ. Ratings are not paired, as two games share few moves."""
    if after.scale in ("ladder", "match") or not (before.items and after.items):
        if before.low == before.high and after.low == after.high:
            return Contrast(_of_single_values(before, after), after.n or 0)
        difference = independent_difference(before.estimate, after.estimate)
        has_no_ends = any(one.low is None and one.high is None for one in (before, after))
        blind = "one of the two has no interval to test" if has_no_ends else None
        return Contrast(difference, after.n or 0, blind=blind)
    if not (pairs := shared_items(before.items, after.items)):
        raise NotApplicable("the two have no item in common")
    return _of_pairs(pairs, len(before.items))


def _of_pairs(pairs: Sequence[tuple[Item, Item]], earlier: int) -> Contrast:
    difference = paired_difference(
        [old.value for old, _ in pairs],
        [new.value for _, new in pairs],
        [new.cluster for _, new in pairs],
    )
    rose = [new.id for old, new in pairs if change_of(old.value, new.value) > 0]
    fell = [new.id for old, new in pairs if change_of(old.value, new.value) < 0]
    found = Contrast(difference, len(pairs), rose, fell)
    if 2 * len(pairs) < earlier:
        blind = f"it has only {len(pairs)} of the earlier {earlier} items"
        return replace(found, blind=blind, lost_most_items=True)
    if (groups := len({new.cluster for _, new in pairs})) < FEWEST_GROUPS:
        blind = f"a test needs {FEWEST_GROUPS} independent items or groups, and it has {groups}"
        return replace(found, blind=blind)
    return found


def contrast_trainings(before: Trainings, after: Trainings) -> Contrast:
    """How two recipes or models differ. A recipe's change must be more than another seed's."""
    sides = before.results, after.results
    if not (recipes := list(dict.fromkeys(filter(None, (before.recipe, after.recipe))))):
        return contrast(sides[0][0], sides[1][0])
    of_seeds = error_of_seeds(recipes, [len(side) for side in sides])
    if all(_has_items_to_pair(result) for side in sides for result in side):
        return _paired_over_seeds(*sides, of_seeds)
    values = [[one.value for one in side if one.value is not None] for side in sides]
    if not all(values):
        raise NotApplicable("one of the two is only a bound")
    errors = [of_seeds, *map(_unpaired_error, sides)]
    difference = difference_over_seeds(fmean(values[0]), fmean(values[1]), errors)
    return Contrast(difference, sides[1][0].n or 0)


def _has_items_to_pair(result: Result) -> bool:
    return bool(result.items) and result.scale not in ("ladder", "match")


def _unpaired_error(results: Sequence[Result]) -> Error:
    """The error of trainings' mean. Each plays its own games, but all answer the same positions."""
    variance = fmean((one.estimate.standard_error or 0) ** 2 for one in results)
    return Error(variance / len(results) if results[0].unit == "games" else variance)


def _paired_over_seeds(
    before: Sequence[Result], after: Sequence[Result], of_seeds: Error
) -> Contrast:
    by_key = [{(item.id, _posed(item)): item for item in one.items} for one in (*before, *after)]
    if not (keys := [key for key in by_key[-1] if all(key in own for own in by_key)]):
        raise NotApplicable("the two have no item in common")
    table = np.array([[own[key].value for key in keys] for own in by_key])
    old, new, items = table[: len(before)], table[len(before) :], [by_key[-1][key] for key in keys]
    means = [
        [replace(item, value=value) for item, value in zip(items, side.mean(axis=0), strict=True)]
        for side in (old, new)
    ]
    by_items = _of_pairs(list(zip(*means, strict=True)), len(before[0].items))
    errors = [of_seeds, error_of_items(old, new, [item.cluster for item in items])]
    difference = difference_over_seeds(float(old.mean()), float(new.mean()), errors)
    # A t test is too bold where few items change, so it is never surer than the exact test.
    exact = by_items.difference
    if exact.p is None or exact.p > (difference.p or 0):
        ends = [end for end in (*difference.estimate, *exact.estimate) if end is not None]
        ends += [] if exact.is_real() else [0.0]
        estimate = Estimate(difference.estimate.value, min(ends), max(ends))
        difference = replace(difference, estimate=estimate, p=exact.p)
    return replace(by_items, difference=difference)
