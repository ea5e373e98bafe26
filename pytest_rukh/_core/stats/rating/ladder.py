"""A rating from games against opponents of known rating, or from puzzles."""

import math
from collections.abc import Sequence

import numpy as np
import scipy
from numpy.typing import ArrayLike

from pytest_rukh._core.stats.intervals import Estimate, Floats, Z

SLOPE = math.log(10) / 400
_CLAMP, _RESAMPLES_AT_ONCE = 1000, 50
_REACH = 4000


def expected_score(advantage: ArrayLike) -> Floats:
    return np.asarray(scipy.special.expit(SLOPE * np.asarray(advantage, dtype=float)), dtype=float)


def _solve(ratings: Floats, games: Floats, points: Floats) -> Floats:
    """For each row of (rows, opponents) game counts, the rating that expects its points."""
    odds = np.exp(SLOPE * (ratings - ratings.min()))[:, None]
    step = float(np.ptp(ratings)) / 2 + _CLAMP
    rating, counts = np.full(len(games), step - _CLAMP), np.ascontiguousarray(games.T)
    for _ in range(26):  # bisection, to a ten-thousandth of a point
        step, own = step / 2, np.exp(SLOPE * rating)
        rating += np.copysign(step, points - own * (counts / (own + odds)).sum(0))
    return np.asarray(rating + ratings.min())


def fit(opponents: Sequence[float], scores: Sequence[float]) -> float:
    ratings, games = np.unique(np.asarray(opponents, dtype=float), return_counts=True)
    return float(_solve(ratings, games[None].astype(float), np.array([sum(scores)]))[0])


def resampled_fits(
    opponents: Sequence[float], scores: Sequence[float], resamples: int, seed: int
) -> Floats:
    """Rukh's bootstrap: all games with replacement, ignoring rungs, from the same generator."""
    ratings, rung = np.unique(np.asarray(opponents, dtype=float), return_inverse=True)
    outcome, rng = 3 * rung + (2 * np.asarray(scores)).astype(int), np.random.default_rng(seed)
    tables = []
    for at in range(0, resamples, _RESAMPLES_AT_ONCE):
        rows = min(_RESAMPLES_AT_ONCE, resamples - at)
        cells = outcome.take(rng.integers(len(scores), size=(rows, len(scores))))
        cells += 3 * len(ratings) * np.arange(rows)[:, None]
        tables.append(np.bincount(cells.ravel(), minlength=rows * 3 * len(ratings)))
    losses, draws, wins = np.concatenate(tables).reshape(resamples, -1, 3).transpose(2, 0, 1)
    return _solve(ratings, (losses + draws + wins).astype(float), (wins + draws / 2).sum(1))


def information(opponents: ArrayLike, rating: float) -> Floats:
    """How much each game says about the rating."""
    p = expected_score(rating - np.asarray(opponents, dtype=float))
    return p * (1 - p)


def _bound(opponents: Sequence[float], sign: int) -> float:
    """The rating at which winning every game (+1), or losing every game (-1), has chance 5 %."""

    def surprise(rating: float) -> float:
        advantage = sign * SLOPE * (rating - np.asarray(opponents, dtype=float))
        return float(scipy.special.log_expit(advantage).sum() - math.log(0.05))

    return float(scipy.optimize.brentq(surprise, min(opponents) - _REACH, max(opponents) + _REACH))


def rating_estimate(
    opponents: Sequence[float], scores: Sequence[float], resamples: int = 500, seed: int = 42
) -> Estimate:
    """Rukh's rating. A sweep gives only a bound, and an end at the clamp is left open."""
    if max(scores) == 0:
        return Estimate(None, None, _bound(opponents, -1))
    if min(scores) == 1:
        return Estimate(None, _bound(opponents, 1), None)
    rating = fit(opponents, scores)
    if min(scores) == max(scores):  # all drawn, so resampling would show no spread
        spread = Z / (SLOPE * math.sqrt(information(opponents, rating).sum()))
        return Estimate(rating, rating - spread, rating + spread)
    low, high = np.percentile(resampled_fits(opponents, scores, resamples, seed), [2.5, 97.5])
    return Estimate(
        rating,
        float(low) if low > min(opponents) - _CLAMP + 0.01 else None,
        float(high) if high < max(opponents) + _CLAMP - 0.01 else None,
    )


def misfit_p(opponents: Sequence[float], scores: Sequence[float], rating: float) -> float:
    """Chance of results by rung this far from one rating (deviance test; draws make it shy)."""
    ratings, rung, games = np.unique(opponents, return_inverse=True, return_counts=True)
    points, due = np.bincount(rung, weights=scores), games * expected_score(rating - ratings)
    deviance = scipy.special.rel_entr([points, games - points], [due, games - due]).sum(0)
    return float(scipy.special.chdtrc(max(len(ratings) - 1, 1), 2 * max(deviance.sum(), 0)))


def puzzle_rating(ratings: Sequence[float], solved: Sequence[float]) -> Estimate:
    """The ladder's fit. The interval holds each rating that a score test accepts, as Wilson's does.

    It is widened for a model whose results stray from Elo's curve more than chance would have it.
    """
    if min(solved) == max(solved):
        return rating_estimate(ratings, solved)  # only a bound
    opponents, scores = np.asarray(ratings, dtype=float), np.asarray(solved, dtype=float)
    rating = fit(ratings, solved)
    misses = scores - expected_score(rating - opponents)
    dispersion = max(float(misses @ misses / information(opponents, rating).sum()), 1)

    def beyond_chance(candidate: float) -> float:
        surplus = float((scores - expected_score(candidate - opponents)).sum())
        return abs(surplus) - Z * math.sqrt(dispersion * information(opponents, candidate).sum())

    low = scipy.optimize.brentq(beyond_chance, rating - _REACH, rating)
    high = scipy.optimize.brentq(beyond_chance, rating, rating + _REACH)
    return Estimate(rating, float(low), float(high))
