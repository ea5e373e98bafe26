"""What any entry under ``models`` may say, whatever its family."""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, PrivateAttr, ValidationInfo, field_validator, model_validator

from pytest_rukh._core.results.rounding import Precision
from pytest_rukh._suite.fields import DataFile, Gates, Names, Section
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.secrets import possible_secrets
from pytest_rukh._suite.tasks import Template


class ChessPrompt(Section):
    """How a language model is asked for a move.

    ``text`` may hold {moves}, {fen}, {side}, {white_elo}, {black_elo} and {legal_moves}.
    """

    text: str
    first_move: str | None = None
    notation: Literal["pgn", "compact", "uci"] = "pgn"
    answer_after: str | None = None
    max_tokens: int = Field(default=10, ge=1)


class OnIllegal(Section):
    """What follows an illegal move in a game: some more tries, and then a rescue or a loss."""

    retries: int = Field(default=0, ge=0, le=20)
    then: Literal["rescue", "forfeit"] = "rescue"

    def describe(self) -> str:
        outcome = "forfeits the game" if self.then == "forfeit" else "is given a legal move"
        if not self.retries:
            return f"{outcome} after an illegal move"
        return f"{outcome} after {self.retries + 1} illegal tries at one move"


class TrainingData(Section):
    origin: str
    licence: str
    restriction: str | None = None


class Card(Section):
    """What a model card says that cannot be measured."""

    repo: str | None = Field(default=None, pattern=r"^[\w.-]+/[\w.-]+$")
    licence: str | None = None
    run: DataFile | None = None
    trained_on: list[TrainingData] = []


class ModelSpec(Section):
    """A model's entry. Each family that has a key of its own has a subclass.

    ``plumbing`` lists the keys that say where a model is, and not how it answers.
    """

    plumbing: ClassVar[set[str]] = set()

    template: str | Template | None = None
    wording: str | dict[str, str] | None = None  # for all tasks, or by a task's name
    sampling: Sampling | None = None
    samplings: Names | None = Field(default=None, min_length=1)
    on_illegal: OnIllegal = OnIllegal()
    export_of: str | None = None
    precision: Precision | None = None
    twin_of: str | None = None
    series: str | None = None
    step: int | None = None
    card: Card = Card()
    gates: Gates = {}
    expect_fail: Names = []
    _family: "ModelFamily" = PrivateAttr()

    @field_validator("on_illegal", mode="before")
    @classmethod
    def _a_bare_outcome(cls, value: Any) -> Any:
        return {"then": value} if isinstance(value, str) else value

    @field_validator("precision", mode="before")
    @classmethod
    def _a_short_name(cls, value: Any) -> Any:
        return value and re.sub(r"^(b?)fp?(?=\d)", r"\1float", str(value).lower())  # fp16, bf16

    @model_validator(mode="after")
    def _one_source_of_samplings(self) -> Self:
        if self.sampling and self.samplings:
            raise ValueError("give `sampling` (its own) or `samplings` (of the suite's), not both")
        return self

    @property
    def loaded_by(self) -> "ModelFamily":
        return self._family

    @property
    def weights(self) -> str | None:
        """The file, folder or Hub address that holds the model, if there is one."""
        return None

    @property
    def base_model(self) -> str | None:
        return None

    @property
    def starts_a_server(self) -> bool:
        return False

    def wording_for(self, task: str) -> str | None:
        return self.wording.get(task) if isinstance(self.wording, dict) else self.wording

    def identity(self) -> dict[str, JsonValue]:
        """Where the model is and how it answers, without what a report merely says of it."""
        return self.model_dump(mode="json", exclude=_BOOKKEEPING)

    def secrets(self) -> set[str]:
        """What a message must not quote."""
        return possible_secrets(getattr(self, "options", None))

    def sampled(self, sampling: Sampling) -> Sampling:
        """What it really samples when it is asked for this."""
        return sampling

    def settings(self) -> dict[str, JsonValue]:
        """What decides how the model answers, apart from its files and its sampling."""
        return self.model_dump(
            mode="json", exclude=self.plumbing | _BOOKKEEPING, exclude_defaults=True
        )


_BOOKKEEPING = ModelSpec.model_fields.keys() - {"template", "wording", "on_illegal"}


class PromptedSpec(ModelSpec):
    """A model that may be a language model, and then plays chess through a prompt."""

    prompt: str | ChessPrompt | None = None
    max_plies: int = Field(default=196, ge=20)


@dataclass(frozen=True)
class ModelFamily:
    """A kind of model that a suite names as ``{family: NAME, path: FILE, ...}``.

    ``load(path, settings)`` returns what a ``python:`` function would. The entry's other keys are
    validated by ``settings``. A ``path`` that ends in one of ``suffixes`` needs no ``family``.

    If ``settings`` is a `ModelSpec`, the family has the whole entry, which chooses it by holding
    the key ``name``. Then ``load(spec, loader)`` returns a `LoadedModel`.
    """

    name: str
    load: Callable[[Any, Any], Any]
    settings: type[Section] = Section
    suffixes: Sequence[str] = ()
    _: KW_ONLY
    # Raises before any work if a program or a library is missing.
    check: Callable[[Any], object] = lambda _spec: None
    # What must not change during a run, of a spec and its loader. Default: its `weights`.
    files: Callable[[Any, Any], list[Path]] | None = None
    # A model whose `files` are untouched need not be loaded to be identified.
    files_tell_all: bool = False

    def entry(self, keys: dict[str, Any], info: ValidationInfo | None = None) -> ModelSpec:
        spec = self.settings.model_validate(keys, context=info and info.context)
        assert isinstance(spec, ModelSpec)
        spec._family = self
        return spec
