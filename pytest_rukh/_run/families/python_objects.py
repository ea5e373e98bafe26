"""Models that are the user's own Python objects: built by ``python:`` or a family, or live."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pytest_rukh._chess.players.base import Player
from pytest_rukh._chess.players.python_model import as_player
from pytest_rukh._core.errors import InputError, users_code
from pytest_rukh._core.hub import local_path
from pytest_rukh._core.store.hashing import digest, file_sha256
from pytest_rukh._models.facts import FamilyFacts
from pytest_rukh._models.language.base import LanguageModel
from pytest_rukh._models.language.custom import CustomModel
from pytest_rukh._models.loader import LoadedModel, ModelLoader
from pytest_rukh._models.torch_modes import in_eval_mode, layers_of, torch_modules
from pytest_rukh._run.families.checkpoints import file_facts
from pytest_rukh._run.families.served import check_prompt, text_player
from pytest_rukh._suite.model_entries import LiveSpec, PythonSpec, RegisteredSpec
from pytest_rukh._suite.model_spec import ModelFamily
from pytest_rukh._user_code import source_files
from pytest_rukh._user_code.loading import CodeLocation, time_limit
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

    def in_eval_mode(self) -> Any:
        """The model itself, for a test that calls it as it likes."""
        for layer in self._layers:
            layer.training = False
        return self._model

    def _call(self, function: Callable[..., Any], /, *arguments: object, **options: object) -> Any:
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)
        with self._siblings.first(), in_eval_mode(self._layers), time_limit(self._timeout_s):
            result = function(*arguments, **options)
            return list(result) if isinstance(result, Iterator) else result


def _weights(spec: PythonSpec) -> list[Path]:
    return [local_path(spec.path)] if spec.path else []


def _load_python(spec: PythonSpec, loader: ModelLoader) -> LoadedModel:
    address, paths = CodeLocation(spec.python, loader.folder), _weights(spec)
    if not (files := address.sources()):
        raise InputError(f"python: {spec.python}: there is no module {address.module!r}")
    model = _Supervised(
        lambda: address.load()(*paths, **spec.options), address.siblings, spec.timeout_s
    )
    return _loaded(model, spec, "python", address.name, files, own=address.file)


def _load_registered(spec: RegisteredSpec, _loader: ModelLoader) -> LoadedModel:
    load, path = spec.declared.load, local_path(spec.path) if spec.path else None
    own = source_files.sources_of(getattr(load, "__module__", "").partition(".")[0])
    own = own or [Path(inspect.getfile(load))]
    siblings = SiblingImports(own[0].parent)
    model = _Supervised(lambda: load(path, spec.own_settings), siblings, spec.timeout_s)
    with siblings.first():
        return _loaded(model, spec, spec.family, spec.family, source_files.reachable_from(own))


def _loaded(
    model: _Supervised,
    spec: PythonSpec | RegisteredSpec,
    family: str,
    entry: str,
    files: set[Path],
    own: Path | None = None,
) -> LoadedModel:
    """A user's model, as it is loaded. Its ``own`` file is run anew, whoever imported it before.

    Nobody can tell all that its code reads, so only a ``revision`` vouches for it.
    """
    player, probe = as_player(model, entry)
    source_sha256 = digest([entry, *sorted(map(file_sha256, files))])

    def facts() -> FamilyFacts:
        return {
            "source_sha256": source_sha256,
            "probe_sha256": probe,
            "libraries": source_files.installed_libraries()[:12],
            **(_checkpoint_facts(local_path(spec.path)) if spec.path else {}),
        }

    return LoadedModel(
        player,
        family,
        facts,
        volatile=not spec.revision or source_files.were_imported_by_the_caller(files - {own}),
        language=CustomModel(model) if hasattr(model, "generate") else None,
        itself=model.in_eval_mode,
    )


def _checkpoint_facts(path: Path) -> FamilyFacts:
    facts = file_facts(path)
    if path.suffix == ".safetensors":
        from pytest_rukh._chess.players.decoder import tensors

        facts["weights_sha256"] = tensors.weights_sha256(tensors.read_checkpoint(path))
    return facts


def _weights_and_code(spec: PythonSpec, loader: ModelLoader) -> list[Path]:
    """The model's files, of which workers must not load two versions."""
    return [*_weights(spec), *sorted(CodeLocation(spec.python, loader.folder).sources())]


PYTHON = ModelFamily("python", _load_python, PythonSpec, files=_weights_and_code)
REGISTERED = ModelFamily(
    "family",
    _load_registered,
    RegisteredSpec,
    check=lambda spec: spec.declared.check(spec.own_settings),
)


def _with_tokenizer(live: Any) -> tuple[Any, Any] | None:
    """A ``transformers`` model and its tokenizer: as a pair, or in a pipeline."""
    if isinstance(live, tuple | list) and len(live) == 2:
        return live[0], live[1]
    if type(live).__module__.startswith("transformers.pipelines"):
        return live.model, live.tokenizer
    return None


def _check_live(spec: LiveSpec) -> None:
    check_prompt(spec)
    if _with_tokenizer(spec.live):
        return
    if hasattr(spec.live, "generation_config"):
        raise InputError("give a `transformers` model with its tokenizer: (model, tokenizer)")
    if not any(hasattr(spec.live, method) for method in ("logits", "moves", "generate", "value")):
        kind = type(spec.live).__name__
        raise InputError(f"a {kind} has no `vocabulary` and `logits`, `moves` or `generate`")


def _weights_facts(live: object) -> FamilyFacts:
    networks = list(dict.fromkeys(torch_modules(live)))
    if len(networks) != 1:
        return {}
    from pytest_rukh._chess.players.decoder import tensors

    state = networks[0].state_dict().items()
    weights = {name: tensor for name, tensor in state if hasattr(tensor, "detach")}
    return {"weights_sha256": tensors.weights_sha256(weights)}


def _load_live(spec: LiveSpec, _loader: ModelLoader) -> LoadedModel:
    player: Player | None
    language: LanguageModel | None
    if pair := _with_tokenizer(spec.live):
        from pytest_rukh._chess.players.whole_words import with_shortcuts
        from pytest_rukh._models.language.transformers.model import TransformersModel

        family, live, language = "transformers", pair[0], TransformersModel(*pair)
        player, facts = text_player(with_shortcuts(language), spec, "pgn")
    else:
        family, live = "python", spec.live
        player, probe = as_player(live, type(live).__name__)
        language = CustomModel(live) if hasattr(live, "generate") else None
        facts = {"probe_sha256": probe}
    facts |= _weights_facts(live)
    return LoadedModel(
        player, family, lambda: facts, volatile=True, language=language, itself=lambda: live
    )


LIVE = ModelFamily("live", _load_live, LiveSpec, check=_check_live)
