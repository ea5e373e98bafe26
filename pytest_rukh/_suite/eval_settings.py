"""The ``evals`` section of a suite. An eval that is left out is not collected."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, Self, TypeVar

from pydantic import ConfigDict, Field, ValidationInfo, create_model, model_validator

from pytest_rukh._suite.fields import DataFile, EvenGames, Names, Section, UnknownKeyError
from pytest_rukh._suite.tasks import Protocol as ProtocolChange

S = TypeVar("S", bound=Section)
Baseline = Literal["random", "frequent", "longest", "first"]


class Sprt(Section):
    elo0: float = Field(default=0, ge=-400, le=400)
    elo1: float = Field(default=10, ge=-400, le=400)
    alpha: float = Field(default=0.05, gt=0, lt=0.5)
    beta: float = Field(default=0.05, gt=0, lt=0.5)
    model: Literal["logistic", "normalized"] = "logistic"

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.elo0 >= self.elo1:
            raise ValueError("elo0 must be below elo1")
        return self


class Match(Section):
    """A match between two sides, each ``model`` or ``model@sampling``."""

    a: str
    b: str
    games: EvenGames = 200
    openings: DataFile | None = None
    sprt: Sprt | None = None

    @property
    def metric(self) -> str:
        return f"match.{self.b}"


class Repeats(Section):
    """Which tests are run again: all that can be, unless evals or models are named."""

    evals: Names | None = None
    models: Names | None = None

    def covers(self, eval_name: str, model: str, series: str | None = None) -> bool:
        return (self.evals is None or eval_name in self.evals) and self.covers_model(model, series)

    def covers_model(self, model: str, series: str | None = None) -> bool:
        return self.models is None or model in self.models or series in self.models


class Controls(Repeats):
    baselines: list[Baseline] = ["random", "frequent", "longest", "first"]


class Twins(Repeats):
    reseed: bool = True


class Sweep(Section):
    model: str
    samplings: list[str] = Field(min_length=2)
    metric: str = "elo"


class Needs(Protocol):
    """What validating a suite must know of a registered eval."""

    @property
    def settings(self) -> type[Section]: ...

    @property
    def needs(self) -> Sequence[str]: ...

    @property
    def instead(self) -> Sequence[str]: ...


class Evals(Section):
    """The ``evals`` section. Its fields are those that a suite checks against other sections.

    Any other key is a registered eval's, and is validated by that eval's own settings.
    """

    model_config = ConfigDict(extra="allow")

    matches: list[Match] = []
    controls: Controls | None = None
    twins: Twins | None = None
    sweeps: list[Sweep] = []
    cost: Section | None = None
    protocols: list[ProtocolChange] = []

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        given: dict[str, Any] = {name: {} if one is None else one for name, one in data.items()}
        registered: Mapping[str, Needs] = (info.context or {}).get("evals", {})
        others = [name for name in given if name not in cls.model_fields]
        if unknown := [name for name in others if name not in registered]:
            raise UnknownKeyError(unknown[0], [*cls.model_fields, *registered])
        for name in others:  # pydantic dumps an extra key's value only if its class is built
            registered[name].settings.model_rebuild()
        fields: dict[str, Any] = {name: (registered[name].settings, ...) for name in others}
        validated = create_model("Registered", **fields).model_validate(given, context=info.context)
        return given | dict(validated)

    def named(self) -> list[str]:
        return sorted(name for name, value in self if value not in (None, []))

    def settings_of(self, name: str) -> Any:
        """An eval's settings, or None if the suite does not name it."""
        return dict(self).get(name)

    def settings(self, name: str, kind: type[S]) -> S:
        """An eval's settings, or its defaults if the suite does not name it."""
        found = self.settings_of(name)
        return found if isinstance(found, kind) else kind()
