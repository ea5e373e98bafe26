"""The even point: the strength of the opponent against which a player scores half.

A player scores half where its wins equal its losses, so draws say almost nothing about where that
is. The curve fitted here is therefore the odds of a win against a loss, which a player that fails
to mate shifts but does not bend. Its slope is left free, and opponents count for less the farther
they are from the even point, so the answer does not depend on which other rungs were played.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from pytest_rukh._core.stats.intervals import Estimate, Floats
from pytest_rukh._core.stats.rating.ladder import SLOPE, information, rating_estimate

_REACH = 800  # in Elo: opponents farther from the even point count for nothing
# A draw counts as this much of a win and of a loss, so that a player with no wins has a curve.
_DRAW_WEIGHT = 0.02
# Slopes as multiples of Elo's, and a prior that holds them near 1 while there are few games.
_SLOPES = np.geomspace(0.3, 3, 15)
_SLOPE_PRIOR = -0.5 * (np.log(_SLOPES) / 0.35) ** 2
_PAST_THE_ENDS, _CLOSER_PASSES = 1500, 3
_GRID = np.linspace(0, 1, 82)  # the edges of its cells
# What a rung's own rating, or a clash of styles, may be off by without the results being odd.
_RUNG_TOLERANCE, _UPSET_CHANCE = 40, 0.05
_SCOUTING_GAMES, _MIN_ROUND_GAMES, _MAX_ROUND_GAMES = 2, 16, 288
_GAMES_FOR_A_BOUND = 300  # a model that sweeps so many is out of the ladder's reach
# In Elo, either side of the model. Closer games would say more, but not show the curve's slope.
_ROUND_REACH = 320
# A round goes only part of the way that seems left, because that is itself an estimate.
_SHARE_OF_THE_WAY = 0.6


def _distances(ratings: Floats, rating: float) -> Floats:
    """From a rating, which is first brought within their range."""
    return abs(ratings - min(max(rating, ratings.min()), ratings.max()))


class _Results(NamedTuple):
    """The wins and the losses against each opponent, weakest first."""

    ratings: Floats
    wins: Floats
    losses: Floats

    @classmethod
    def of(cls, opponents: Sequence[float], scores: Sequence[float], draw: float) -> "_Results":
        ratings, rung = np.unique(np.asarray(opponents, dtype=float), return_inverse=True)
        points = np.asarray(scores, dtype=float)
        drawn = draw * np.bincount(rung, points == 0.5)
        wins, losses = np.bincount(rung, points == 1), np.bincount(rung, points == 0)
        return cls(ratings, wins + drawn, losses + drawn)

    def near(self, rating: float) -> "_Results":
        """Weighted by how close each opponent is to this rating."""
        distance = _distances(self.ratings, rating)
        weights = np.maximum(1 - (distance / max(_REACH, 2 * distance.min())) ** 3, 0) ** 3
        # Scaled so that the likelihood is as narrow as the weighted games' scatter warrants.
        telling = weights * (self.wins + self.losses) * information(distance, 0)
        if telling.any():
            weights *= telling.sum() / (weights @ telling)
        kept = weights > 0
        return _Results(
            self.ratings[kept], (weights * self.wins)[kept], (weights * self.losses)[kept]
        )

    def log_likelihood(self, even_points: Floats, slopes: Floats) -> Floats:
        """(slopes, even points). The chance of a win is ``exp(own) / (exp(own) + exp(theirs))``."""
        steepness, weakest = SLOPE * slopes[:, None], self.ratings[0]
        own, theirs = steepness * (even_points - weakest), steepness * (self.ratings - weakest)
        log_totals = np.log(np.exp(own)[:, None, :] + np.exp(theirs)[:, :, None])
        of_winners = own * self.wins.sum() + (theirs @ self.losses)[:, None]
        return np.asarray(of_winners - (self.wins + self.losses) @ log_totals)

    def quantiles(self, start: float, stop: float, slopes: Floats, prior: Floats) -> list[float]:
        """The posterior's 2.5, 50 and 97.5 % points, on a grid from ``start`` to ``stop``."""
        edges = start + (stop - start) * _GRID
        fit = self.log_likelihood((edges[1:] + edges[:-1]) / 2, slopes) + prior[:, None]
        mass = np.concatenate([[0], np.exp(fit - fit.max()).sum(0).cumsum()])
        return [*map(float, np.interp([0.025, 0.5, 0.975], mass / mass[-1], edges))]


def even_point(opponents: Sequence[float], scores: Sequence[float]) -> Estimate:
    """The even point and its interval. Past the last opponent it is extrapolated, or a bound."""
    results = _Results.of(opponents, scores, _DRAW_WEIGHT)
    value, low, high = _locate(results, _SLOPES, _SLOPE_PRIOR)
    if results.ratings[0] <= value <= results.ratings[-1]:
        return Estimate(value, low, high)
    results = _Results.of(opponents, scores, 0.5)
    last = results.near(value)
    if not (last.wins.any() and last.losses.any()):
        swept = [game for game, rating in enumerate(opponents) if rating in last.ratings]
        return rating_estimate([opponents[i] for i in swept], [scores[i] for i in swept])
    return Estimate(*_locate(results, np.ones(1), np.zeros(1)))


def _locate(results: _Results, slopes: Floats, prior: Floats) -> tuple[float, float, float]:
    """The posterior's median and 95 % interval, on a grid that closes in on them."""
    floor, ceiling = results.ratings[0] - _PAST_THE_ENDS, results.ratings[-1] + _PAST_THE_ENDS
    low, value, high = results.quantiles(floor, ceiling, slopes, prior)
    # That pass counted every game, so far results may have drawn it well aside.
    room = max(1.5 * (high - low), _REACH / 2)
    for _ in range(_CLOSER_PASSES):
        start, stop = max(value - room, floor), min(value + room, ceiling)
        low, value, high = results.near(value).quantiles(start, stop, slopes, prior)
        room = 1.5 * (high - low)
    return round(value, 1), round(low, 1), round(high, 1)


def misfit_p(opponents: Sequence[float], scores: Sequence[float], even: float) -> float:
    """The chance of wins and losses this far from any one curve through the even point.

    Draws are no misfit, nor are a few upsets by a much weaker or stronger side.
    """
    ratings, wins, losses = _Results.of(opponents, scores, 0)
    decided = wins + losses
    won = wins / np.maximum(decided, 1)
    deviance = math.inf
    for slope in _SLOPES[_SLOPES > 0.45]:
        least = scipy.special.expit(SLOPE * slope * (even - ratings - _RUNG_TOLERANCE))
        most = scipy.special.expit(SLOPE * slope * (even - ratings + _RUNG_TOLERANCE))
        due = np.clip(won, np.minimum(least, 1 - _UPSET_CHANCE), np.maximum(most, _UPSET_CHANCE))
        surprise = scipy.special.rel_entr(won, due) + scipy.special.rel_entr(1 - won, 1 - due)
        deviance = min(deviance, 2 * float(decided @ surprise))
    return float(scipy.special.chdtrc(max(len(ratings) - 2, 1), max(deviance, 0)))


def reach(found: Estimate) -> float:
    """The longer arm of an interval."""
    if found.value is None or found.low is None or found.high is None:
        return math.inf
    return max(found.value - found.low, found.high - found.value)


def next_round(
    ratings: Sequence[float], played: int, found: Estimate, *, precision: float, max_games: int
) -> dict[int, int]:
    """Games to add on each rung, by its index; none once the precision or the cap is reached."""
    if not played:
        return dict.fromkeys(range(len(ratings)), _SCOUTING_GAMES)
    if reach(found) <= precision:
        return {}
    if found.value is None and played >= _GAMES_FOR_A_BOUND:
        return {}
    lacking = _SHARE_OF_THE_WAY * played * ((reach(found) / precision) ** 2 - 1)
    wanted = min(max(lacking, _MIN_ROUND_GAMES), _MAX_ROUND_GAMES, played)
    pairs = min(math.ceil(wanted / 2), (max_games - played) // 2)
    centre = next(figure for figure in found if figure is not None)
    distance = _distances(np.asarray(ratings), centre)
    # Shares fall off with distance, so that the games centre on the model, not on a rung.
    weights = np.maximum(max(_ROUND_REACH, 2 * distance.min()) - distance, 0)
    shares = np.diff(np.round(pairs * weights.cumsum() / weights.sum()), prepend=0)
    return {rung: 2 * int(share) for rung, share in enumerate(shares) if share}
