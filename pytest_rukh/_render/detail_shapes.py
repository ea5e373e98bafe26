"""The shapes in a row's ``details`` that are drawn.

A user's metric may put anything under any key, so what has another shape is passed over.
"""

import functools
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, TypeAdapter, ValidationError

T = TypeVar("T")


@functools.cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def shaped(shape: type[T], value: object) -> T | None:
    adapter: Any = _adapter
    try:
        found: T = adapter(shape).validate_python(value)
    except ValidationError:
        return None
    return found


class DetailShape(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class TallyShape(DetailShape):
    wins: NonNegativeInt
    draws: NonNegativeInt
    losses: NonNegativeInt

    @property
    def games(self) -> int:
        return self.wins + self.draws + self.losses

    @property
    def score(self) -> float:
        return (self.wins + self.draws / 2) / self.games

    def __str__(self) -> str:
        return f"+{self.wins} ={self.draws} -{self.losses}"


class RungTally(TallyShape):
    opponent_elo: float


class Proposals(DetailShape):
    """One side's moves in a set of games."""

    moves: int
    rescued: int
    illegal: int | None = None
    forfeits: int = 0

    @property
    def illegal_attempts(self) -> int:
        """How many attempts were illegal. Version 0.1 rescued every one."""
        return self.rescued if self.illegal is None else self.illegal


class MatchFacts(TallyShape):
    los: float | None
    a: Proposals
    b: Proposals
    distinct_games: int


class Ladder(DetailShape):
    ladder: str
    engine: str


class Hardware(DetailShape):
    cores: int
    cpu: str
    gpus: list[str]


class PassMark(DetailShape):
    pass_mark: float
    verdict: str


class Seeds(DetailShape):
    seeds: dict[str, float]
    spread: float


class Repair(DetailShape):
    rescued: int
    regressions: int


class ReliabilityBin(DetailShape):
    predicted: float
    observed: float = Field(ge=0, le=1)
    n: NonNegativeInt
