"""From ladder units to Elo.

Games between rungs put every rung of every Stockfish on one line, in *ladder units*: the ratings
of the rungs of 15.1 among themselves. Rungs are versions of one engine, so a gap in those
units need not be the gap that two other players show in a match. The scale is the map that makes
it so. It is fitted to matches within a varied pool of players, and its level is that of Rukh's
clock ladder.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from pytest_rukh._chess.elo.joint_calibration import (
    Calibration,
    Encounter,
    by_player,
    fixed_fit,
    games_of,
)
from pytest_rukh._core.stats.intervals import Floats
from pytest_rukh._core.stats.rating import ladder
from pytest_rukh._core.stats.rating.even_point import even_point

SCALE_FILE = Path(__file__).with_name("calibrations") / "scale.json"
# Above this rung the pool has no network, and its other evidence conflicts: a unit is worth 1.5 Elo
# between two engines of fixed depth, and about 1 or less against the clock ladder. So there a unit
# stays one Elo, with a standard error that spans both.
_BEND, _UPPER_SLOPE, _UPPER_SLOPE_ERROR = "d1", 1.0, 0.25


class _Fit(NamedTuple):
    """The Elo of the bend, then the Elo that a ladder unit is worth below it and above it."""

    terms: Floats
    covariance: Floats


class Scale(BaseModel):
    """The pool's games: against 15.1's rungs, against each other, and against the clock ladder."""

    clock_engine: str
    clock_nodes_a_move: int
    ladder: list[Encounter]
    matches: list[Encounter]
    clock: list[Encounter]

    @classmethod
    @functools.cache
    def shipped(cls) -> "Scale":
        return cls.model_validate_json(SCALE_FILE.read_bytes())

    def elo(self, units: float) -> float:
        return float(self._design([units])[0] @ self._fit.terms)

    def slope(self, units: float) -> float:
        return self.elo(units + 0.5) - self.elo(units - 0.5)

    def variance(self, units: Sequence[float], weights: Sequence[float]) -> float:
        """The variance of a weighted sum of ratings."""
        vector = np.asarray(weights) @ self._design(units)
        return float(vector @ self._fit.covariance @ vector)

    @functools.cached_property
    def pool(self) -> dict[str, float]:
        """Each player's even point, in ladder units."""
        reference, units = Calibration.shipped(), {}
        for name, encounters in by_player(self.ladder).items():
            rated = [
                met.model_copy(update={"b_rating": reference.rating(met.b)}) for met in encounters
            ]
            value = even_point(*games_of(rated)).value
            assert value is not None, f"{name} needs games against rungs of its own strength"
            units[name] = value
        return units

    def _design(self, units: ArrayLike) -> Floats:
        """For each rating: 1, then its distance below the bend and above it."""
        distance = np.asarray(units, dtype=float) - Calibration.shipped().rating(_BEND)
        return np.column_stack([np.ones(len(distance)), distance.clip(max=0), distance.clip(min=0)])

    @functools.cached_property
    def _fit(self) -> _Fit:
        lower_slope, lower_variance = self._lower_slope()
        slopes = np.array([lower_slope, _UPPER_SLOPE])
        players = by_player(self.clock)
        distances = self._design([self.pool[name] for name in players])[:, 1:]
        on_clock, variances = np.array([fixed_fit(games) for games in players.values()]).T
        levels = on_clock - distances @ slopes
        # Each player counts alike: the ladders part by style as well as by the games' luck.
        level_variance = max(levels.var(ddof=1), variances.mean()) / len(levels)
        # An error in a slope turns the scale about the players who set its level.
        turn = np.vstack([-distances.mean(0), np.eye(2)])
        covariance = turn @ np.diag([lower_variance, _UPPER_SLOPE_ERROR**2]) @ turn.T
        covariance[0, 0] += level_variance
        # A whole number, so that the level has no part in how the gaps between rungs are rounded.
        return _Fit(np.append(round(levels.mean()), slopes), covariance)

    def _lower_slope(self) -> tuple[float, float]:
        """The slope that best predicts the matches, by logistic regression, and its variance."""
        first = self._design([self.pool[met.a] for met in self.matches])
        second = self._design([self.pool[met.b] for met in self.matches])
        _, below, above = (first - second).T
        counts = np.array([met.counts for met in self.matches], dtype=float)
        games, points = counts.sum(1), counts @ [0, 0.5, 1]
        slope = 0.0
        for _ in range(20):
            due = ladder.expected_score(slope * below + _UPPER_SLOPE * above)
            curvature = ladder.SLOPE * (games * due * (1 - due)) @ below**2
            pulls = below * (points - games * due)
            slope += pulls.sum() / curvature
        # Each match is one draw, because two styles may clash however many games they play.
        return slope, float(pulls @ pulls / curvature**2)
