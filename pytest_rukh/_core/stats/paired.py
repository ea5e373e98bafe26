"""Whether two sets of results differ by more than noise."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from pytest_rukh._core.stats.intervals import (
    Estimate,
    Floats,
    Z,
    clustered_variance,
    group_totals,
    is_binary,
    student,
)

FEWEST_GROUPS = 6  # with fewer, a sign test could not reach 5 % even if all went one way
EXACT = "exact values"
ALPHA = 0.05
_Z_POWER_80 = 0.841621
_MOST_GROUPS_COUNTED = 200  # that changed; above it, Student's t is as good as exact
_GRID = 128  # the steps to which changes are rounded for an exact test


@dataclass(frozen=True)
class Difference:
    """A tested difference. Without a p-value, ``direction`` says if one side is plainly higher."""

    estimate: Estimate
    p: float | None
    method: str
    direction: int = 0

    def is_real(self, alpha: float = ALPHA) -> bool:
        return bool(self.direction) if self.p is None else self.p < alpha

    def evidence(self) -> str:
        return self.method if self.p is None else f"p = {self.p:.2g}"

    def sample_to_settle(self, n: int) -> int | None:
        """The sample with an 80 % chance of showing this difference, if it is the true one."""
        value, error = self.estimate.value, self.estimate.standard_error
        return math.ceil(n * ((Z + _Z_POWER_80) * error / value) ** 2) if value and error else None


def binomial_tails(hits: int, n: int, chance: float) -> tuple[float, float]:
    """The chance of at most, and of at least, this many hits."""
    at_least = float(scipy.special.bdtrc(hits - 1, n, chance)) if hits else 1.0
    return float(scipy.special.bdtr(hits, n, chance)), at_least


def mcnemar_p(gained: int, lost: int) -> float:
    return min(1.0, 2 * min(binomial_tails(gained, gained + lost, 0.5))) if gained != lost else 1.0


def _sign_flip_p(sums: Floats) -> float:
    """The exact test that each group's change, a whole number, could have gone either way."""
    sizes = np.abs(sums[sums != 0]).astype(int)
    chances = np.zeros(sizes.sum() + 1)
    chances[0] = 1
    for size in sizes:
        chances[size:] += chances[:-size]
        chances /= 2
    gained = int(min(sums[sums > 0].sum(), -sums[sums < 0].sum()))
    return min(1.0, 2 * float(chances[: gained + 1].sum()))


def change_of(before: float, after: float) -> float:
    """The change, or 0 where two processors' rounding explains it."""
    is_rounding = math.isclose(before, after, rel_tol=1e-4, abs_tol=1e-6)
    return 0.0 if is_rounding else float(after) - float(before)


def paired_difference(
    before: Sequence[float], after: Sequence[float], groups: Sequence[Hashable]
) -> Difference:
    """The difference on the same items. Its interval reaches 0 unless the test excludes 0."""
    difference = _paired(before, after, groups)
    mean, low, high = difference.estimate
    if low is None or high is None or difference.is_real():
        return difference
    return replace(difference, estimate=Estimate(mean, min(low, 0.0), max(high, 0.0)))


def _paired(
    before: Sequence[float], after: Sequence[float], groups: Sequence[Hashable]
) -> Difference:
    changes = [change_of(old, new) for old, new in zip(before, after, strict=True)]
    sums, sizes = group_totals(changes, groups)
    n, mean = len(changes), math.fsum(changes) / len(changes)
    if not is_binary([*before, *after]):
        return _of_scores(mean, sums, sizes)
    if len(sums) == n:
        gained, lost = changes.count(1), changes.count(-1)
        # Agresti and Min's half counts give an interval a width even with no flips.
        centre = (gained - lost) / (n + 2)
        spread = Z * math.sqrt(gained + lost + 1 - (gained - lost) ** 2 / (n + 2)) / (n + 2)
        estimate = _among_rates(mean, min(centre - spread, mean), max(centre + spread, mean))
        return Difference(estimate, mcnemar_p(gained, lost), "exact McNemar")
    estimate = Estimate(mean)
    if len(sums) > 1:
        spread = student(len(sums)) * math.sqrt(clustered_variance(sums, sizes) + n**-2)
        estimate = _among_rates(mean, mean - spread, mean + spread)
    return Difference(estimate, _sign_flip_p(sums), "exact McNemar, clustered")


def _among_rates(difference: float, low: float, high: float) -> Estimate:
    return Estimate(difference, max(low, -1.0), min(high, 1.0))


def _of_scores(mean: float, sums: Floats, sizes: Floats) -> Difference:
    if len(sums) < FEWEST_GROUPS:
        return Difference(Estimate(mean), None, "too few groups to test")
    error = math.sqrt(clustered_variance(sums, sizes))
    spread = student(len(sums)) * error
    estimate = Estimate(mean, mean - spread, mean + spread) if error > 1e-12 else Estimate(mean)
    if np.count_nonzero(sums) > _MOST_GROUPS_COUNTED:
        p = 2 * float(scipy.special.stdtr(len(sums) - 1, -abs(mean) / max(error, 1e-12)))
        return Difference(estimate, p, "paired t test")
    # Rounding treats a gain and a loss alike, so the test stays exact.
    steps = np.rint(sums * _GRID / (float(np.abs(sums).max()) or 1.0))
    return Difference(estimate, _sign_flip_p(steps), "exact sign flips")


def independent_difference(before: Estimate, after: Estimate) -> Difference:
    """The difference of results that share no items, from their two intervals alone."""
    errors = before.standard_error, after.standard_error
    value = None if before.value is None or after.value is None else after.value - before.value
    if value is None or errors[0] is None or errors[1] is None or not any(errors):
        apart = direction_if_apart(before, after)
        method = "the intervals do not overlap" if apart else "the intervals overlap"
        return Difference(Estimate(value), None, method, apart)
    return normal_difference(value, math.hypot(errors[0], errors[1]), "two bootstraps")


def normal_difference(value: float, error: float, method: str) -> Difference:
    p = 2 * float(scipy.special.ndtr(-abs(value) / error))
    return Difference(Estimate(value, value - Z * error, value + Z * error), p, method)


def exact_difference(before: float, after: float) -> Difference:
    """The difference of two values that have no sampling error, only the processor's rounding."""
    direction = int(np.sign(change_of(before, after)))
    return Difference(Estimate(after - before), None, EXACT, direction)


def direction_if_apart(before: Estimate, after: Estimate) -> int:
    if before.high is not None and after.low is not None and after.low > before.high:
        return 1
    return -(before.low is not None and after.high is not None and after.high < before.low)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, adjusted by Holm's method for being tested together."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, highest)
    return adjusted
