"""Models that the user's own code builds: by ``python:``, or through a registered family."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pytest_rukh._chess.players.custom import as_player
from pytest_rukh._core.errors import InputError, users_code
from pytest_rukh._core.hub import local_path
from pytest_rukh._core.store.hashing import digest, file_sha256, path_sha256
from pytest_rukh._models.facts import FamilyFacts
from pytest_rukh._models.language.custom import CustomModel
from pytest_rukh._models.loading import LoadedModel, ModelLoader
from pytest_rukh._models.torch_modes import (
    in_eval_mode,
    layers_of,
)
from pytest_rukh._suite.model import ModelFamily
from pytest_rukh._suite.models import PythonSpec, RegisteredSpec
from pytest_rukh._user_code import sources
from pytest_rukh._user_code.loading import Address, time_limit
from pytest_rukh._user_code.sibling_imports import SiblingImports


class _Supervised:
    """A user's model, whose methods run in eval mode, on one thread and under a time limit."""

    def __init__(
        self, build: Callable[[], Any], siblings: SiblingImports, timeout_s: float
    ) -> None:
        self._siblings, self._timeout_s = siblings, timeout_s
        self._layers: list[Any] = []
        self._model = users_code(self._call, build)
        self._layers = layers_of(self._model)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._model, name)
        return functools.partial(self._call, value) if callable(value) else value

    def _call(self, function: Callable[..., Any], /, *arguments: object, **options: object) -> Any:
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)
        with self._siblings.first(), in_eval_mode(self._layers), time_limit(self._timeout_s):
            result = function(*arguments, **options)
            return list(result) if isinstance(result, Iterator) else result


def _load_python(spec: PythonSpec, loader: ModelLoader) -> LoadedModel:
    address, paths = (
        Address(spec.python, loader.folder),
        [local_path(spec.path)] if spec.path else [],
    )
    if not (files := address.sources()):
        raise InputError(f"python: {spec.python}: there is no module {address.module!r}")
    model = _Supervised(
        lambda: address.load()(*paths, **spec.options), address.siblings, spec.timeout_s
    )
    return _loaded(model, spec, "python", address.name, files, own=address.file)


def _load_registered(spec: RegisteredSpec, _loader: ModelLoader) -> LoadedModel:
    load, path = spec.declared.load, local_path(spec.path) if spec.path else None
    own = sources.sources_of(getattr(load, "__module__", "").partition(".")[0])
    own = own or [Path(inspect.getfile(load))]
    siblings = SiblingImports(own[0].parent)
    model = _Supervised(lambda: load(path, spec.own_settings), siblings, spec.timeout_s)
    with siblings.first():
        return _loaded(model, spec, spec.family, spec.family, sources.reachable_from(own))


def _loaded(
    model: _Supervised,
    spec: PythonSpec | RegisteredSpec,
    family: str,
    entry: str,
    files: set[Path],
    own: Path | None = None,
) -> LoadedModel:
    """Nobody can tell all that its code reads, so only a ``revision`` vouches for it.

    Its ``own`` file is always run anew, whoever imported it before.
    """
    player, probe = as_player(model, entry)
    source_sha256 = digest([entry, *sorted(map(file_sha256, files))])

    def facts() -> FamilyFacts:
        return {
            "source_sha256": source_sha256,
            "probe_sha256": probe,
            "libraries": sources.installed_libraries()[:12],
            **(_file_facts(local_path(spec.path)) if spec.path else {}),
        }

    return LoadedModel(
        player,
        family,
        facts,
        volatile=not spec.revision or sources.were_imported_by_the_caller(files - {own}),
        language=CustomModel(model) if hasattr(model, "generate") else None,
    )


def _file_facts(path: Path) -> FamilyFacts:
    facts = {"file": path.name, "file_sha256": path_sha256(path)}
    if path.suffix == ".safetensors":
        from pytest_rukh._chess.players import tensors

        facts["weights_sha256"] = tensors.weights_sha256(tensors.read_checkpoint(path))
    return facts


def _weights_and_code(spec: PythonSpec, loader: ModelLoader) -> list[Path]:
    """Workers must not load two versions of either."""
    weights = [local_path(spec.path)] if spec.path else []
    return [*weights, *sorted(Address(spec.python, loader.folder).sources())]


PYTHON = ModelFamily("python", _load_python, PythonSpec, files=_weights_and_code)
REGISTERED = ModelFamily(
    "family",
    _load_registered,
    RegisteredSpec,
    check=lambda spec: spec.declared.check(spec.own_settings),
)
