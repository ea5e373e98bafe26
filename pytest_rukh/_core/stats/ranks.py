"""How well two orderings agree."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from pytest_rukh._core.stats.intervals import Estimate, Floats, group_numbers, student

_BLOCKS, _FEWEST_GROUPS = 50, 10
Levels = NDArray[np.intp]


def _differences(values: Sequence[float]) -> Floats:
    """Each value minus each other one, so that every pair comes twice."""
    column = np.asarray(values, dtype=float)
    return np.asarray(column[:, None] - column, dtype=float)


def kendall_tau(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Tau-b. None where one side has only equal values, and so no order."""
    ours, theirs = np.sign(_differences(first)), np.sign(_differences(second))
    untied = np.count_nonzero(ours) * np.count_nonzero(theirs)
    return float((ours * theirs).sum() / math.sqrt(untied)) if untied else None


def pair_accuracy(given: Sequence[float], true: Sequence[float], min_gap: float) -> float | None:
    """The share of the pairs at least ``min_gap`` apart that are put in order. A tie is half."""
    clear = _differences(true) >= min_gap
    if not clear.any():
        return None
    return float((np.sign(_differences(given))[clear].mean() + 1) / 2)


def _levels(values: Sequence[float]) -> Levels:
    """Each value's place among the distinct ones, from 0."""
    return np.unique(np.asarray(values, dtype=float), return_inverse=True)[1]


def _ranks(levels: Levels) -> Floats:
    """From 1. Equal values share the mean of their ranks."""
    counts = np.bincount(levels)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[levels], dtype=float)


def rank_contributions(first: Sequence[float], second: Sequence[float]) -> list[float]:
    """Spearman's correlation plus each pair's influence on it.

    Their mean is the correlation and their spread gives its error, so they can be tested as items.
    """
    ranks = _ranks(_levels(first)), _ranks(_levels(second))
    ours, theirs = ((one - one.mean()) / one.std() for one in ranks)
    rho = float((ours * theirs).mean())
    influence = ours * theirs - rho * (ours**2 + theirs**2) / 2
    influence += _through_other_ranks(ranks[0], theirs - rho * ours)
    influence += _through_other_ranks(ranks[1], ours - rho * theirs)
    return [float(rho + one) for one in influence]


def _through_other_ranks(ranks: Floats, slopes: Floats) -> Floats:
    """Each value's influence by raising the higher ones' ranks by 1, and its equals' by half."""
    _, place = np.unique(ranks, return_inverse=True)
    totals = np.bincount(place, slopes)
    raised = totals.sum() - totals.cumsum() + totals / 2
    return np.asarray(raised[place] / ranks.std(), dtype=float)


def _spearman(first: Levels, second: Levels) -> float | None:
    """None where one side has only equal values."""
    middle = (len(first) + 1) / 2
    ours, theirs = _ranks(first) - middle, _ranks(second) - middle
    spread = math.sqrt((ours @ ours) * (theirs @ theirs))
    return float(ours @ theirs / spread) if spread else None


def rank_correlation(
    first: Sequence[float], second: Sequence[float], groups: Sequence[Hashable]
) -> Estimate:
    """Spearman's correlation, with a jackknife over blocks of whole groups, on Fisher's scale."""
    ours, theirs = _levels(first), _levels(second)
    value, count = _spearman(ours, theirs), min(len(set(groups)), _BLOCKS)
    if value is None or count < _FEWEST_GROUPS:
        return Estimate(value)
    blocks = group_numbers(groups) % count
    without = [_spearman(ours[blocks != block], theirs[blocks != block]) for block in range(count)]
    usable = [math.atanh(one) for one in without if one is not None and abs(one) < 1 - 1e-12]
    if len(usable) < count:
        return Estimate(value)
    spread = student(count) * math.sqrt((count - 1) * np.var(usable))
    centre = math.atanh(value)
    return Estimate(value, math.tanh(centre - spread), math.tanh(centre + spread))
