"""Rungs rated by games against each other: format 1 of a calibration.

The one shipped for Stockfish 15.1 defines the ladder units (see ``scale``), so its fit is fixed.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from pytest_rukh._chess.elo.rungs import RUNG_NAMES
from pytest_rukh._core.stats.intervals import Floats, Z
from pytest_rukh._core.stats.rating import ladder

_SHIPPED = Path(__file__).with_name("stockfish-15.1.json")
CARRIER = "forager"
_PLAYERS = [*RUNG_NAMES, CARRIER]


class Encounter(BaseModel):
    """The losses, draws and wins of ``a`` against ``b``, and b's rating if that is known."""

    a: str
    b: str
    counts: list[int]
    b_rating: float | None = None


def by_player(encounters: Sequence[Encounter]) -> dict[str, list[Encounter]]:
    players = defaultdict(list)
    for met in encounters:
        players[met.a].append(met)
    return players


def games_of(encounters: Sequence[Encounter]) -> tuple[list[float], list[float]]:
    """The opponent's rating and the score of each game."""
    opponents, scores = [], []
    for met in encounters:
        assert met.b_rating is not None
        for score, count in zip((0, 0.5, 1), met.counts, strict=True):
            opponents += [met.b_rating] * count
            scores += [score] * count
    return opponents, scores


def fixed_fit(encounters: Sequence[Encounter]) -> tuple[float, float]:
    """One player's rating against rated opponents, and its variance."""
    opponents, scores = games_of(encounters)
    if len(set(scores)) == 1:  # one draw more keeps a clean sweep finite
        opponents, scores = [*opponents, opponents[-1]], [*scores, 0.5]
    rating = ladder.fit(opponents, scores)
    return rating, float(1 / (ladder.SLOPE**2 * ladder.information(opponents, rating).sum()))


class Calibration(BaseModel):
    """Rungs' ratings, tied to the clock ladder by ``clock`` games or else by the carrier."""

    format: Literal[1] = 1
    engine: dict[str, object]
    encounters: list[Encounter]
    clock: list[Encounter] = []
    clock_nodes_a_move: int | None = None

    @classmethod
    @functools.cache
    def shipped(cls) -> "Calibration":
        return cls.model_validate_json(_SHIPPED.read_bytes())

    def rating(self, player: str) -> float:
        return round(float(self._fit[0][_PLAYERS.index(player)]))  # as an Elo tag holds it

    def margin(self, weights: dict[str, float]) -> float:
        """The 95 % margin of a weighted sum of ratings: {b: 1, a: -1} gives that of a gap."""
        vector = np.array([weights.get(player, 0) for player in _PLAYERS])
        return Z * math.sqrt(vector @ self._fit[1] @ vector)

    def gap_covariance(self, players: Sequence[str], base: str) -> Floats:
        """The covariance of these players' distances from ``base``."""
        identity = np.eye(len(_PLAYERS))
        gaps = identity[[*map(_PLAYERS.index, players)]] - identity[_PLAYERS.index(base)]
        return np.asarray(gaps @ self._fit[1] @ gaps.T)

    @functools.cached_property
    def _fit(self) -> tuple[Floats, Floats]:
        index = _PLAYERS.index
        pairs = [(index(met.a), index(met.b)) for met in self.encounters]
        counts = [met.counts for met in self.encounters]
        ratings, covariance = joint_fit(len(_PLAYERS), pairs, counts)
        offset, weights, variance = self._tie(ratings) if self.clock else self._carry(ratings)
        # Tying moves every rating by the error of the tied players, and adds its own.
        shift = np.eye(len(ratings)) - weights
        return ratings + offset, shift @ covariance @ shift.T + variance

    def _tie(self, ratings: Floats) -> tuple[float, Floats, float]:
        clock_ratings, scores = map(np.array, games_of(self.clock))
        players = [_PLAYERS.index(met.a) for met in self.clock for _ in range(sum(met.counts))]
        handicaps = clock_ratings - ratings[players]
        offset = ladder.fit(list(handicaps), list(scores))
        information = ladder.information(handicaps, offset)
        scatter = ((scores - ladder.expected_score(offset - handicaps)) ** 2).sum()
        weights = np.bincount(players, information, len(ratings)) / information.sum()
        return offset, weights, float(scatter / (ladder.SLOPE * information.sum()) ** 2)

    def _carry(self, ratings: Floats) -> tuple[float, Floats, float]:
        shipped, carrier = self.shipped(), _PLAYERS.index(CARRIER)
        variance = (shipped.margin({CARRIER: 1}) / Z) ** 2
        return shipped.rating(CARRIER) - ratings[carrier], np.eye(len(ratings))[carrier], variance


def joint_fit(
    players: int, pairs: Sequence[tuple[int, int]], counts: Sequence[Sequence[int]]
) -> tuple[Floats, Floats]:
    """Bradley-Terry ratings that average zero, and their covariance. Counts are [L, D, W]."""
    design = np.zeros((len(pairs), players))
    for row, (first, second) in zip(design, pairs, strict=True):
        row[first], row[second] = 1, -1
    # A quarter of a win and of a loss in each pair keeps a clean sweep finite.
    table = np.asarray(counts, dtype=float) + np.array([0.25, 0, 0.25])
    games, scores = table.sum(1), np.array([0, 0.5, 1])
    ratings = np.zeros(players)
    for _ in range(100):
        p = ladder.expected_score(design @ ratings)
        curvature = design.T * (ladder.SLOPE * games * p * (1 - p)) @ design
        inverse = np.linalg.pinv(curvature, rcond=1e-10)
        step = inverse @ design.T @ (table @ scores - games * p)
        ratings += step
        if abs(step).max() < 1e-9:
            break
    # The sandwich form, because draws make the scores vary less than coin flips.
    scatter = (table * (scores - p[:, None]) ** 2).sum(1)
    return ratings, inverse @ (design.T * scatter @ design) @ inverse
