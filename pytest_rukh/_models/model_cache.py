"""The suite's models, loaded on demand and at most two at a time."""

import contextlib
import functools
from importlib import metadata
from pathlib import Path

from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._core.machine.cpu import processor_id
from pytest_rukh._core.machine.memory import cards_id, may_use_gpu
from pytest_rukh._models.facts import ModelFacts
from pytest_rukh._models.file_stamps import HOST, SteadyFiles
from pytest_rukh._models.loader import LoadedModel, ModelLoader, describe

_MODELS_IN_MEMORY = 2  # the two sides of a match


class ModelCache:
    def __init__(self, loader: ModelLoader, files: SteadyFiles) -> None:
        self._loader, self._files = loader, files
        self._loaded: dict[str, LoadedModel] = {}
        self._facts: dict[str, ModelFacts] = {}

    @property
    def known_facts(self) -> dict[str, ModelFacts]:
        """The facts of the models that this process has looked at."""
        return dict(self._facts)

    def facts_in_use(self) -> ModelFacts | None:
        """The facts of the model that was used last, once it is loaded. Any thread may ask."""
        return next(map(self._facts.get, list(self._loaded)[-1:]), None)

    def check(self, name: str) -> None:
        """Raises if its files, or a program or library that it needs, are missing."""
        spec = self._loader.models[name]
        spec.loaded_by.check(spec)
        self._files.stamps(self.files(name))

    def files(self, name: str) -> list[Path]:
        return self._loader.files(self._loader.models[name])

    def facts(self, name: str) -> ModelFacts:
        if name not in self._facts:
            self._facts[name] = self._identify(name)
        return self._facts[name]

    def loaded(self, name: str) -> LoadedModel:
        if name not in self._loaded:
            self._make_room_for(name)
            self._loaded[name] = self._load(name)
        self._loaded[name] = self._loaded.pop(name)  # the most recently used goes last
        return self._loaded[name]

    def load_ahead(self, name: str) -> None:
        """Loads a checkpoint into an empty cache. Whoever needs it will meet any error."""
        if self._loader.models[name].loaded_by.files_tell_all and not self._loaded:
            with contextlib.suppress(Exception):
                self.loaded(name)

    def unload(self, name: str) -> None:
        if loaded := self._loaded.pop(name, None):
            loaded.close()

    def stop_servers(self) -> None:
        for name in list(self._loaded):
            if self._loader.models[name].starts_a_server:
                self.unload(name)

    def close(self) -> None:
        for name in list(self._loaded):
            self.unload(name)

    def _make_room_for(self, name: str) -> None:
        if self._loader.models[name].starts_a_server:
            self.stop_servers()
        while len(self._loaded) >= _MODELS_IN_MEMORY:
            self.unload(next(iter(self._loaded)))

    def _load(self, name: str) -> LoadedModel:
        load = functools.partial(self._loader.open, self._loader.models[name])
        try:
            return self._files.reading(self.files(name), load)
        except InputError as error:
            raise MeasurementError(str(error)) from None

    def _identify(self, name: str) -> ModelFacts:
        loader, paths = self._loader, self.files(name)
        spec = loader.models[name]

        def look() -> ModelFacts:
            return describe(self.loaded(name), spec, loader)

        key: dict[str, object] = {
            "files": self._files.stamps(paths),
            "specs": [one.identity() for one in loader.lineage(spec)],
        }
        if spec.loaded_by.files_tell_all:
            cards = cards_id() if may_use_gpu(loader.wanted_device) else []
            device = loader.wanted_device if cards else "cpu"
            key["runtime"] = [device, _runtime_versions(), processor_id(), *cards]
        else:  # each machine looks anew in every run
            key |= {"name": name, "host": HOST, "this_run_only": True}
        facts: ModelFacts = loader.keep(lambda: self._files.reading(paths, look), **key)
        return facts


@functools.cache
def _runtime_versions() -> list[str]:
    wanted = ("torch", "onnxruntime", "transformers", "tokenizers", "peft")
    return [found.version for name in wanted for found in metadata.distributions(name=name)]
