"""Means and rates with 95 % intervals, where items of one group are not independent."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

Z = 1.959964
Floats = NDArray[np.float64]


class Estimate(NamedTuple):
    """A value and its 95 % interval. What cannot be estimated is None."""

    value: float | None
    low: float | None = None
    high: float | None = None

    @property
    def standard_error(self) -> float | None:
        return None if self.low is None or self.high is None else (self.high - self.low) / (2 * Z)


def is_binary(values: Sequence[float]) -> bool:
    return set(values) <= {0, 1}


def group_numbers(groups: Sequence[Hashable]) -> NDArray[np.intp]:
    """The number of each item's group, in order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(group, len(numbers)) for group in groups], dtype=np.intp)


def group_totals(values: Sequence[float], groups: Sequence[Hashable]) -> tuple[Floats, Floats]:
    """The sum and the size of each group, in order of first appearance."""
    numbers = group_numbers(groups)
    sums = np.bincount(numbers, weights=np.asarray(values, dtype=float))
    return sums.astype(float), np.bincount(numbers).astype(float)


def clustered_variance(sums: Floats, sizes: Floats) -> float:
    """The variance of the overall mean, with two or more groups as the independent draws."""
    residuals = sums - sizes * sums.sum() / sizes.sum()
    return float((residuals**2).sum() / sizes.sum() ** 2 * len(sums) / (len(sums) - 1))


def student(groups: int) -> float:
    """Student's t quantile for a 95 % interval of a mean of so many groups."""
    return float(scipy.special.stdtrit(groups - 1, 0.975))


def wilson(rate: float, n: float, z: float = Z) -> Estimate:
    centre = (rate + z * z / (2 * n)) / (1 + z * z / n)
    spread = z * math.sqrt(rate * (1 - rate) / n + z * z / (4 * n * n)) / (1 + z * z / n)
    low, high = centre - spread, centre + spread
    return Estimate(rate, low if rate > 0 else 0.0, high if rate < 1 else 1.0)


def rate_estimate(values: Sequence[float], groups: Sequence[Hashable]) -> Estimate:
    """Wilson's interval, on the effective sample size when groups hold several items."""
    sums, sizes = group_totals(values, groups)
    n, rate = len(values), float(sums.sum() / sizes.sum())
    if len(sums) == n:
        return wilson(rate, n)
    if len(sums) < 2 or (variance := clustered_variance(sums, sizes)) == 0:
        return wilson(rate, len(sums))  # no spread to learn from: a group counts once
    return wilson(rate, min(n, rate * (1 - rate) / variance), student(len(sums)))


def mean_estimate(values: Sequence[float], groups: Sequence[Hashable]) -> Estimate:
    sums, sizes = group_totals(values, groups)
    mean = math.fsum(values) / len(values)
    if len(sums) < 2 or min(values) == max(values):
        return Estimate(mean)
    spread = student(len(sums)) * math.sqrt(clustered_variance(sums, sizes))
    return Estimate(mean, mean - spread, mean + spread)


def loss_estimate(values: Sequence[float], groups: Sequence[Hashable], most: float) -> Estimate:
    """The mean of losses from 0 to ``most``, with Hall's (1992) correction for their skew.

    A few large losses carry the mean, so a symmetric interval would too often lie below the truth.
    """
    plain = mean_estimate(values, groups)
    if plain.value is None or plain.low is None or plain.low == plain.high:
        return plain
    mean, (sums, sizes) = plain.value, group_totals(values, groups)
    residuals = sums - sizes * mean
    skew = float((residuals**3).sum() / (residuals**2).sum() ** 1.5)  # that of the mean
    error = math.sqrt(clustered_variance(sums, sizes))

    def end(quantile: float) -> float:
        if abs(skew) > 1e-6:
            quantile = 3 * (math.cbrt(1 + skew * (quantile - skew / 6)) - 1) / skew
        return min(max(mean - error * quantile, 0.0), most)

    return Estimate(mean, end(student(len(sums))), end(-student(len(sums))))
