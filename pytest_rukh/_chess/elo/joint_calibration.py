"""Rungs rated by games against each other: format 1 of a calibration.

The one shipped for Stockfish 15.1 defines the ladder units (see ``scale``), so its fit is fixed.
"""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from pytest_rukh._chess.elo.rungs import SEEDED_BY_NAME
from pytest_rukh._core.stats.intervals import Floats, Z
from pytest_rukh._core.stats.rating import ladder
from pytest_rukh._core.stats.rating.joint import joint_fit

SHIPPED = Path(__file__).with_name("stockfish-15.1.json")
CARRIER = "forager"


class Encounter(BaseModel):
    """``counts`` are a's losses, draws and wins. ``b_rating`` is set when b's is known."""

    a: str
    b: str
    counts: list[int]
    b_rating: float | None = None


class Calibration(BaseModel):
    """Tied to the clock ladder by ``clock`` games or, without any, through the carrier."""

    format: Literal[1] = 1
    engine: dict[str, object]
    encounters: list[Encounter]
    clock: list[Encounter] = []
    clock_nodes_a_move: int | None = None

    @classmethod
    @functools.cache
    def shipped(cls) -> "Calibration":
        return cls.model_validate_json(SHIPPED.read_bytes())

    @functools.cached_property
    def players(self) -> list[str]:
        return [*SEEDED_BY_NAME, CARRIER]

    def rating(self, player: str) -> float:
        return round(float(self._fit[0][self.players.index(player)]))  # as an Elo tag holds it

    def margin(self, weights: dict[str, float]) -> float:
        """The 95 % margin of a weighted sum of ratings: {b: 1, a: -1} gives that of a gap."""
        vector = np.array([weights.get(player, 0) for player in self.players])
        return Z * math.sqrt(vector @ self._fit[1] @ vector)

    def gap_covariance(self, players: Sequence[str], base: str) -> Floats:
        """Of these players' distances from ``base``."""
        identity = np.eye(len(self.players))
        gaps = identity[[*map(self.players.index, players)]] - identity[self.players.index(base)]
        return np.asarray(gaps @ self._fit[1] @ gaps.T)

    @functools.cached_property
    def _fit(self) -> tuple[Floats, Floats]:
        index = self.players.index
        pairs = [(index(met.a), index(met.b)) for met in self.encounters]
        counts = [met.counts for met in self.encounters]
        ratings, covariance = joint_fit(len(self.players), pairs, counts)
        offset, weights, variance = self._tie(ratings) if self.clock else self._carry(ratings)
        # Tying moves every rating by the error of the tied players, and adds its own.
        shift = np.eye(len(ratings)) - weights
        return ratings + offset, shift @ covariance @ shift.T + variance

    def _tie(self, ratings: Floats) -> tuple[float, Floats, float]:
        games = [
            (self.players.index(met.a), met.b_rating or 0, outcome / 2)
            for met in self.clock
            for outcome, count in enumerate(met.counts)
            for _ in range(count)
        ]
        players, clock_ratings, scores = (np.array(column) for column in zip(*games, strict=True))
        handicaps = clock_ratings - ratings[players]
        offset = ladder.fit(list(handicaps), list(scores))
        information = ladder.information(handicaps, offset)
        scatter = ((scores - ladder.expected_score(offset - handicaps)) ** 2).sum()
        weights = np.bincount(players, information, len(ratings)) / information.sum()
        return offset, weights, float(scatter / (ladder.SLOPE * information.sum()) ** 2)

    def _carry(self, ratings: Floats) -> tuple[float, Floats, float]:
        shipped, carrier = self.shipped(), self.players.index(CARRIER)
        variance = (shipped.margin({CARRIER: 1}) / Z) ** 2
        return shipped.rating(CARRIER) - ratings[carrier], np.eye(len(ratings))[carrier], variance
