"""Calibration: stated probabilities against what happened, and the expected calibration error."""

from collections.abc import Hashable, Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from pytest_rukh._core.stats.intervals import Estimate, Floats, group_numbers

BINS = 10
_DRAWS, _CANDIDATES = 1000, 150
_FEWEST_GROUPS = 20
# In variances of a bin's gap. They were chosen by simulation, for coverage near 95 %.
_CLEAR_OF_NOISE, _HIDDEN_BY_NOISE = 2, 4


class Bin(TypedDict):
    predicted: float
    observed: float
    n: int


def _bin_of(predicted: Floats) -> NDArray[np.int64]:
    return np.minimum((predicted * BINS).astype(np.int64), BINS - 1)


def reliability(predicted: Sequence[float], happened: Sequence[bool]) -> list[Bin]:
    """The bins that hold anything. They are of equal width."""
    stated, outcomes = np.asarray(predicted, dtype=float), np.asarray(happened, dtype=float)
    bins, found = _bin_of(stated), []
    for number in np.unique(bins):
        inside = bins == number
        means = float(stated[inside].mean()), float(outcomes[inside].mean())
        found.append(Bin(predicted=means[0], observed=means[1], n=int(inside.sum())))
    return found


def calibration_error(
    predicted: Sequence[float], happened: Sequence[bool], groups: Sequence[Hashable]
) -> Estimate:
    """The sample's error, and an interval for the error that endless data would show.

    Noise alone opens a gap in every bin, so the sample's error is too high and resampling it
    would not cover the truth. The interval holds each true error that could have given it.
    """
    stated = np.asarray(predicted, dtype=float)
    misses, bins = np.asarray(happened, dtype=float) - stated, _bin_of(stated)
    numbers = group_numbers(groups)
    columns = [np.bincount(numbers, misses * (bins == one)) for one in np.unique(bins)]
    sums, sizes = np.stack(columns, axis=1), np.bincount(numbers)  # (groups, bins) and (groups,)
    gaps = sums.sum(0) / len(stated)
    error = float(np.abs(gaps).sum())
    residuals = (sums - np.outer(sizes, gaps)) / len(stated)
    if len(sizes) < _FEWEST_GROUPS or np.abs(residuals).max() < 1e-12:
        return Estimate(error)
    covariance = residuals.T @ residuals * len(sizes) / (len(sizes) - 1)
    # A bin of a few items may show less spread than its own probabilities promise.
    promised = np.bincount(bins, stated * (1 - stated))[np.unique(bins)] / len(stated) ** 2
    np.fill_diagonal(covariance, np.maximum(np.diag(covariance), promised))
    low, high = _plausible_errors(gaps, covariance)
    return Estimate(error, min(low, error), min(max(high, error), 1.0))


def _plausible_errors(gaps: Floats, covariance: Floats) -> tuple[float, float]:
    """The least and the greatest true error that could have given these gaps.

    Noise adds most where the true error lies in few bins, and least where it lies in all.
    The sample cannot tell which it is, so each end takes the case that is nearer to it.
    """
    rng, variances = np.random.default_rng(0), np.diag(covariance)
    noise = rng.multivariate_normal(np.zeros(len(gaps)), covariance, _DRAWS // 2, method="eigh")
    noise = np.concatenate([noise, -noise])  # (draws, bins)
    clear = np.sqrt(np.maximum(gaps**2 - _CLEAR_OF_NOISE * variances, 0))
    in_few = clear if clear.any() else np.abs(gaps) + np.sqrt(variances)
    in_all = np.sqrt(gaps**2 + _HIDDEN_BY_NOISE * variances)
    return float(_accepted(gaps, in_few, noise).min()), float(_accepted(gaps, in_all, noise).max())


def _accepted(gaps: Floats, weights: Floats, noise: Floats) -> Floats:
    """The true errors that Neyman's construction accepts, one-sided near 0 as Feldman-Cousins."""
    error, reach = float(np.abs(gaps).sum()), 3 * float(noise.std(0).sum())
    candidates = np.linspace(max(error - reach, 0), error + reach, _CANDIDATES)
    shares = np.where(gaps < 0, -1, 1) * weights / weights.sum()
    seen = np.zeros((len(candidates), len(noise)))
    for share, own_noise in zip(shares, noise.T, strict=True):
        seen += np.abs(share * candidates[:, None] + own_noise)
    # Each sample's error stands for the true error that gives it on average.
    expected = seen.mean(1)
    strays = np.abs(np.interp(seen, expected, candidates) - candidates[:, None])
    own_stray = np.abs(np.interp(error, expected, candidates) - candidates)
    return np.asarray(candidates[own_stray <= np.quantile(strays, 0.95, axis=1)])
