"""From a suite's entry to a loaded model, by way of the entry's family."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol, cast

from pytest_rukh._core.hub import local_path
from pytest_rukh._core.machine.memory import may_use_gpu
from pytest_rukh._models.facts import FamilyFacts, ModelFacts, Remarks, Traits
from pytest_rukh._models.language.base import LanguageModel
from pytest_rukh._suite.model_spec import ModelSpec
from pytest_rukh._suite.secrets import public
from pytest_rukh._suite.served_spec import Memory


class HasRemarks(Protocol):
    @property
    def notes(self) -> Sequence[str]: ...

    @property
    def flag(self) -> str | None: ...


class AnyPlayer(HasRemarks, Protocol):
    """As much of a chess player as can be said without knowing chess."""

    traits: Traits

    def close(self) -> None: ...


@dataclass(frozen=True)
class LoadedModel:
    """An open model. ``facts`` is called only if it is new to the store, as hashing is slow."""

    player: AnyPlayer | None
    family: str
    facts: Callable[[], FamilyFacts] = dict
    volatile: bool = False
    language: LanguageModel | None = None
    runtimes: Sequence[str] = ()
    # Gives what a test gets as `rukh_model.loaded`. An engine or a server has nothing to give.
    itself: Callable[[], Any] | None = None

    def close(self) -> None:
        if either := self.player or self.language:
            either.close()


@dataclass(frozen=True)
class ModelLoader:
    """Opens a suite's entries, whose bases are among ``models``. ``keep`` computes a thing once."""

    models: Mapping[str, ModelSpec] = field(default_factory=dict)
    wanted_device: str = "cpu"
    folder: Path = field(default_factory=Path.cwd)
    memory: Memory = field(default_factory=Memory)
    keep: Callable[..., Any] = lambda compute, **_key: compute()

    @property
    def device(self) -> str:
        """The device, with ``auto`` settled. It imports torch, so only torch's families ask."""
        if self.wanted_device != "auto":
            return self.wanted_device
        import torch

        return "cuda" if may_use_gpu("auto") and torch.cuda.is_available() else "cpu"

    def open(self, spec: ModelSpec) -> LoadedModel:
        loaded: LoadedModel = spec.loaded_by.load(spec, self)
        return loaded

    def base_of(self, spec: ModelSpec) -> ModelSpec | None:
        return self.models[spec.base_model] if spec.base_model else None

    def lineage(self, spec: ModelSpec) -> list[ModelSpec]:
        base = self.base_of(spec)
        return [spec, *self.lineage(base)] if base else [spec]

    def files(self, spec: ModelSpec) -> list[Path]:
        return [path for one in self.lineage(spec) for path in self._own_files(one)]

    def _own_files(self, spec: ModelSpec) -> list[Path]:
        if spec.loaded_by.files:
            return spec.loaded_by.files(spec, self)
        return [local_path(spec.weights)] if spec.weights else []


def describe(loaded: LoadedModel, spec: ModelSpec, loader: ModelLoader) -> ModelFacts:
    traits = loaded.player.traits if loaded.player else None
    runtime = {name: version(name) for name in loaded.runtimes}
    if "torch" in runtime:
        runtime["device"] = loader.device
    elif getattr(loaded.language, "device", "cpu").startswith("cuda"):  # a live one stays there
        runtime["device"] = "cuda"
    named = {"family": loaded.family, "file_sha256": None, "weights_sha256": None}
    facts = cast(ModelFacts, named | loaded.facts())
    facts["settings"] = public(spec.settings())
    facts["runtime"] = runtime
    facts["traits"] = dataclasses.asdict(traits) if traits else None
    facts["reads_text"] = loaded.language is not None
    facts["sees_images"] = bool(loaded.language and loaded.language.sees_images)
    facts["repeatable"] = all(part.repeatable for part in (traits, loaded.language) if part)
    facts["volatile"] = loaded.volatile
    if loaded.language and loaded.language.version > 1:
        facts["version"] = loaded.language.version
    if remarks := _remarks(loaded.player):
        facts["chess_remarks"] = remarks
    if remarks := _remarks(loaded.language):
        facts["text_remarks"] = remarks
    return facts


def _remarks(part: HasRemarks | None) -> Remarks | None:
    if part and (part.notes or part.flag):
        return Remarks(notes=list(part.notes), flag=part.flag)
    return None
