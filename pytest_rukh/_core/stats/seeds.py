"""Means and differences of recipes, whose error comes from both the seeds and the items."""

import math
import statistics
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from pytest_rukh._core.stats.intervals import (
    Estimate,
    Floats,
    clustered_variance,
    group_totals,
    student,
)
from pytest_rukh._core.stats.paired import ALPHA, Difference, change_of

OVER_SEEDS = "t test over seeds and items"


class Error(NamedTuple):
    """One source of error in a mean, with the degrees of freedom of its variance."""

    variance: float
    freedom: float = 1e9


def mean_over_seeds(estimates: Sequence[Estimate]) -> Estimate:
    """The mean. Each side of its interval joins the seeds' own to that of a typical training.

    They are added in squares, each with its own quantile. That covers at least 95 % whichever
    is the larger (Banerjee, 1961), where Welch's degrees of freedom fall short for two seeds.
    """
    values = [one.value for one in estimates if one.value is not None]
    mean = statistics.fmean(values)
    of_seeds = student(len(values)) * statistics.stdev(values) / math.sqrt(len(values))
    if not of_seeds and all(one.low is None for one in estimates):
        return Estimate(mean)
    below = statistics.fmean(_reach(one.value, one.low) for one in estimates)
    above = statistics.fmean(_reach(one.value, one.high) for one in estimates)
    return Estimate(mean, mean - math.hypot(of_seeds, below), mean + math.hypot(of_seeds, above))


def _reach(value: float | None, end: float | None) -> float:
    return 0.0 if value is None or end is None else abs(end - value)


def error_of_seeds(recipes: Sequence[Sequence[float]], trainings: Sequence[int]) -> Error:
    """The error of a difference of two means of so many ``trainings``, from one or two recipes.

    Welch's, but never under the pooled one: two seeds may agree by luck where five do not.
    """
    variances = np.array([statistics.variance(values) for values in recipes])
    freedoms = np.array([len(values) - 1 for values in recipes])
    pooled = float(np.average(variances, weights=freedoms)) * sum(1 / n for n in trainings)
    if len(recipes) == 1 or not pooled:
        return Error(pooled, float(freedoms.sum()))
    parts = variances / trainings
    return Error(max(parts.sum(), pooled), parts.sum() ** 2 / (parts**2 / freedoms).sum())


def error_of_items(before: Floats, after: Floats, groups: Sequence[Hashable]) -> Error:
    """The items' error in a difference of two (seeds, items) arrays, less the seeds' own luck."""

    def variance(values: Floats) -> float:
        return clustered_variance(*group_totals(values.tolist(), groups))

    if (freedom := len(set(groups)) - 1) < 1:
        return Error(0)
    total = variance(after.mean(axis=0) - before.mean(axis=0))
    for side in before, after:
        if (seeds := len(side)) > 1:
            total -= sum(map(variance, side - side.mean(axis=0))) / (seeds * (seeds - 1))
    return Error(max(total, 0), freedom)


def difference_over_seeds(before: float, after: float, errors: Sequence[Error]) -> Difference:
    """The difference, with the level at which Banerjee's interval just reaches 0 as its p."""

    def reach(level: float) -> float:
        quantiles = scipy.special.stdtrit([error.freedom for error in errors], level / 2)
        return math.sqrt(np.dot(quantiles**2, [error.variance for error in errors]))

    change, least = change_of(before, after), 1e-15
    if not change:
        p = 1.0
    elif reach(least) <= abs(change):
        p = least
    else:
        p = scipy.optimize.brentq(lambda level: reach(level) - abs(change), least, 1, xtol=least)
    return Difference(Estimate(change, change - reach(ALPHA), change + reach(ALPHA)), p, OVER_SEEDS)
