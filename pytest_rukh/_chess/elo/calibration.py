"""The ratings of one engine's rungs: placed in ladder units by play, then put on the scale."""

import math
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from pytest_rukh._chess.elo.joint_calibration import (
    CARRIER,
    Calibration,
    Encounter,
    by_player,
    fixed_fit,
)
from pytest_rukh._chess.elo.rungs import RANDOM_RUNG, RUNG_NAMES, Rung
from pytest_rukh._chess.elo.scale import Scale
from pytest_rukh._core.stats.intervals import Floats, Z
from pytest_rukh._core.store.hashing import digest


class _Placement(NamedTuple):
    """Every rung's strength in ladder units, and the covariance of their errors."""

    units: Floats
    covariance: Floats


class ScaledCalibration(BaseModel):
    """One engine's calibration. It stores counts of games, which depend on ``method``.

    - ``reference``: none. This is Stockfish 15.1, whose rungs define the ladder units.
    - ``direct``: each rung against those of a known engine, themselves known to ``known_margin``.
    - ``carried``: the rungs against each other, and against a player that uses no engine.
    """

    format: Literal[2] = 2
    engine: dict[str, object]
    answers: str
    method: Literal["reference", "direct", "carried"]
    known_engine: str | None = None
    known_margin: float = 0
    encounters: list[Encounter] = []

    def digest(self) -> str:
        """A hash of all that the ratings rest on. Builds that answer alike share it."""
        content = [self.model_dump(exclude={"engine"}), Scale.shipped().model_dump()]
        return f"{self.format}-{digest(content)[:16]}"

    def units(self, rung: str) -> float:
        return float(self._placement.units[RUNG_NAMES.index(rung)])

    def units_margin(self, rung: str) -> float:
        index = RUNG_NAMES.index(rung)
        return Z * math.sqrt(self._placement.covariance[index, index])

    def rating(self, rung: str) -> float:
        return round(Scale.shipped().elo(self.units(rung)))  # as an Elo tag holds it

    def rungs(self) -> list[Rung]:
        """The rungs, weakest first, which for some engines is not the order of 15.1."""
        return sorted(
            (Rung(name, self.rating(name)) for name in RUNG_NAMES), key=lambda r: r.rating
        )

    def own_margin(self, weights: dict[str, float]) -> float:
        """The 95 % margin of a weighted sum of ratings, taking the scale as given."""
        slopes = [Scale.shipped().slope(units) for units in self._placement.units]
        vector = np.array([weights.get(name, 0) for name in RUNG_NAMES]) * slopes
        return Z * math.sqrt(max(vector @ self._placement.covariance @ vector, 0))

    def margin(self, weights: dict[str, float]) -> float:
        """`own_margin`, with the error of the scale itself, which all engines share."""
        variance = Scale.shipped().variance([*map(self.units, weights)], [*weights.values()])
        return math.hypot(self.own_margin(weights), Z * math.sqrt(max(variance, 0)))

    @cached_property
    def _placement(self) -> _Placement:
        if self.method == "carried":
            return self._carried()
        reference = Calibration.shipped()
        units = np.array([reference.rating(name) for name in RUNG_NAMES], dtype=float)
        variances = np.zeros(len(units))
        if self.method == "direct":
            games = by_player(self.encounters)
            for index, name in enumerate(RUNG_NAMES):
                if name != RANDOM_RUNG:  # the one rung that asks no engine
                    units[index], variances[index] = fixed_fit(games[name])
                    variances[index] += (self.known_margin / Z) ** 2
        return _Placement(units, np.diag(variances))

    def _carried(self) -> _Placement:
        """The placement by the carrier. Errors add up away from it, on both engines' rungs."""
        own = Calibration(engine=self.engine, encounters=self.encounters)
        reference = Calibration.shipped()
        units = np.array([own.rating(name) for name in RUNG_NAMES], dtype=float)
        nearest = [min(RUNG_NAMES, key=lambda name: abs(reference.rating(name) - u)) for u in units]
        of_reference = reference.gap_covariance(nearest, CARRIER)
        return _Placement(units, own.gap_covariance(RUNG_NAMES, CARRIER) + of_reference)
