"""Recognising the format of a model given by ``path``."""

import copy
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_rukh._core.errors import InputError, require_extra
from pytest_rukh._core.files import read_json_object
from pytest_rukh._core.hub import STANDS_FOR_ITS_FOLDER, local_path
from pytest_rukh._core.store.hashing import digest, file_sha256, path_sha256, stamp
from pytest_rukh._models.facts import FamilyFacts
from pytest_rukh._models.loader import LoadedModel, ModelLoader
from pytest_rukh._run.families.served import check_prompt, text_player
from pytest_rukh._suite.model_entries import FileSpec
from pytest_rukh._suite.model_spec import ModelFamily

if TYPE_CHECKING:
    from pytest_rukh._chess.players.decoder.network import Network

_KEYS_BY_FAMILY = {
    "onnx": {"batch_size", "vocabulary", "header", "context", "input", "output"},
    "lc0": set(),
    "rukh-encoder": set(),
    "rukh": {"dtype"},
    "rukh-lora": {"base"},
    "nanogpt": {"prompt", "max_plies"},
    "transformers": {"base", "prompt", "dtype", "max_plies", "reasoning"},
}
_RUNTIMES = {"onnx": ["onnxruntime"], "transformers": ["torch", "transformers", "tokenizers"]}
_WEIGHTS_AND_PROSE = (".safetensors", ".bin", ".pt", ".pth", ".onnx", ".gguf", ".h5", ".md")


def _home(spec: FileSpec) -> Path:
    """The model's path. A weights file with its configuration beside it stands for its folder."""
    path = local_path(spec.path)
    return path.parent if path.name in STANDS_FOR_ITS_FOLDER else path


def _files(spec: FileSpec, loader: ModelLoader) -> list[Path]:
    path = _home(spec)
    if path.suffix.lower() != ".onnx":
        return [path]

    def read_graph() -> list[str]:
        from pytest_rukh._chess.players.onnx.graph import external_files

        return external_files(path)

    beside = (path.parent / name for name in loader.keep(read_graph, external_data=stamp(path)))
    vocabulary = [local_path(spec.vocabulary)] if spec.vocabulary else []
    return [path, *filter(Path.exists, beside), *vocabulary]


def _check(spec: FileSpec) -> None:
    check_prompt(spec)
    config, adapter = _home(spec) / "config.json", _home(spec) / "adapter_config.json"
    if config.is_file() and not _is_rukhs(read_json_object(config)):
        require_extra("transformers", "transformers")
    if adapter.is_file() and "peft_type" in read_json_object(adapter):
        require_extra("peft", "transformers")


def _is_rukhs(config: FamilyFacts) -> bool:
    return str(config.get("model_type", "rukh")).startswith("rukh")


def _load(spec: FileSpec, loader: ModelLoader) -> LoadedModel:
    path = _home(spec)
    if path.suffix.lower() == ".onnx":
        opened = _onnx(path, spec)
    elif path.suffix.lower() in (".gz", ".pb"):
        opened = _lc0(path, loader)
    else:
        opened = _folder(path, spec, loader) if path.is_dir() else _checkpoint(path, spec, loader)
    optional = set().union(*_KEYS_BY_FAMILY.values())
    if idle := spec.model_fields_set & (optional - _KEYS_BY_FAMILY[opened.family]):
        family = f"a model of the {opened.family} family"
        raise InputError(f"{path}: `{min(idle)}` has no effect on {family}")
    return dataclasses.replace(opened, runtimes=_RUNTIMES.get(opened.family, ["torch"]))


def file_facts(path: Path) -> FamilyFacts:
    return {"file": path.name, "file_sha256": path_sha256(path)}


def _onnx(path: Path, spec: FileSpec) -> LoadedModel:
    from pytest_rukh._chess.players.onnx.graph import graph_facts
    from pytest_rukh._chess.players.onnx.player import OnnxPlayer

    player = OnnxPlayer(path, spec)
    own = {"vocabulary_sha256": digest(player.vocabulary)} if spec.vocabulary else {}
    return LoadedModel(
        player,
        "onnx",
        lambda: file_facts(path) | graph_facts(path) | own,
        itself=lambda: player.session,
    )


def _lc0(path: Path, loader: ModelLoader) -> LoadedModel:
    from pytest_rukh._chess.players.lc0.policy_network import Lc0Player

    player = Lc0Player(path, loader.device)
    return LoadedModel(player, "lc0", lambda: file_facts(path) | player.facts())


def _folder(folder: Path, spec: FileSpec, loader: ModelLoader) -> LoadedModel:
    from pytest_rukh._chess.players.decoder import tensors

    if (folder / "adapter_config.json").exists():
        config = read_json_object(folder / "adapter_config.json")
        if not (base := loader.base_of(spec)):
            named = config.get("base_model") or config.get("base_model_name_or_path")
            trained_on = f" (it was trained on {named})" if named else ""
            raise InputError(f"{folder}: an adapter needs `base`, a model of the suite{trained_on}")
        if "peft_type" not in config:
            return _lora(folder, loader.open(base))
        if not isinstance(base, FileSpec) or base.base:
            raise InputError(f"{folder}: the base of a PEFT adapter is a transformers folder")
        return _transformers(local_path(base.path), folder, spec, loader)
    if not (folder / "config.json").exists():
        raise InputError(f"{folder}: holds neither config.json nor adapter_config.json")
    config = read_json_object(folder / "config.json")
    if not _is_rukhs(config):
        if spec.base:
            raise InputError(f"{folder}: is no adapter, so it takes no `base`")
        return _transformers(folder, None, spec, loader)
    file = folder / "model.safetensors"
    if not file.exists() and (folder / "pytorch_model.bin").exists():
        file = folder / "pytorch_model.bin"
    return _rukhs(file, config, tensors.read_checkpoint(file), spec, loader)


def _checkpoint(file: Path, spec: FileSpec, loader: ModelLoader) -> LoadedModel:
    from pytest_rukh._chess.players.decoder import nanogpt, tensors

    content = tensors.read_checkpoint(file)
    if "model_state" in content:
        run, config = content.get("cfg") or {}, content.get("model_cfg") or {}
        config = config | {"vocab_hash": content.get("vocab_hash"), "pooling": run.get("pooling")}
        return _rukhs(file, config, content["model_state"], spec, loader)
    if {"encoder_config", "model"} <= content.keys():  # a reward model
        config = content["encoder_config"] | {"pooling": content.get("pooling")}
        config["point_of_view"] = (content.get("config") or {}).get("point_of_view")
        return _rukhs(file, config, content["model"], spec, loader)
    if not {"model_args", "model"} <= content.keys():
        raise InputError(f"{file}: neither Rukh's checkpoint nor nanoGPT's; load it with `python:`")
    shape, weights = nanogpt.checked_nanogpt(file, content)
    network = tensors.build_network(shape, weights, loader.device)
    player, facts = text_player(nanogpt.NanoGpt(network), spec, "karvonen")
    facts |= {
        "weights_sha256": tensors.weights_sha256(weights),
        "config": dataclasses.asdict(shape),
    }
    itself = _as_a_module(network, is_rukhs=False)
    return LoadedModel(player, "nanogpt", lambda: file_facts(file) | facts, itself=itself)


def _as_a_module(network: "Network", *, is_rukhs: bool = True) -> Callable[[], Any]:
    """Makes a torch module of the network: a copy, since the one that plays is packed."""
    from pytest_rukh._chess.players.decoder import modules, tensors

    kind = modules.MoveDecoder if is_rukhs else modules.Transformer
    return lambda: kind(network.shape, tensors.plain_copies(network)).to(network.device)


def _rukhs(
    file: Path, config: FamilyFacts, state: FamilyFacts, spec: FileSpec, loader: ModelLoader
) -> LoadedModel:
    from pytest_rukh._chess.players import encoders, python_model
    from pytest_rukh._chess.players.decoder import tensors
    from pytest_rukh._models.devices import use_device

    if not encoders.is_encoder(config, state):
        return _decoder(file, config, state, spec, loader)
    use_device(loader.device)
    encoder = encoders.build_encoder(file, config, state).to(loader.device)
    reading = {"pooling": encoder.pooling, "value_for": getattr(encoder, "value_for", None)}
    facts = {
        "weights_sha256": tensors.weights_sha256(encoders.without_tied_head(state)),
        "config": dataclasses.asdict(encoder.shape) | reading,
    }
    player = python_model.as_player(encoder, file.name)[0] if hasattr(encoder, "value") else None
    return LoadedModel(
        player,
        "rukh-encoder",
        lambda: file_facts(file) | facts,
        itself=lambda: copy.deepcopy(encoder),
    )


def _decoder(
    file: Path, config: FamilyFacts, state: FamilyFacts, spec: FileSpec, loader: ModelLoader
) -> LoadedModel:
    import torch

    from pytest_rukh._chess.players.decoder import rukh, tensors

    vocab_hash = config.get("vocab_hash")
    shape, weights = rukh.checked_decoder(file, config, state, vocab_hash)
    dtype = getattr(torch, spec.dtype)
    player = rukh.Decoder(tensors.build_network(shape, weights, loader.device, dtype))
    # In a lower precision it is another model, which is known by its rounded weights.
    stored_as = {name: t.dtype for name, t in weights.items()} if dtype == torch.float32 else {}

    def facts() -> FamilyFacts:  # from the copy that plays, so that the file's own need not be held
        playing = tensors.without_tied_head(player.network.weights)
        return file_facts(file) | {
            "weights_sha256": tensors.weights_sha256(playing, stored_as),
            "config": dataclasses.asdict(shape),
            "vocab_hash": vocab_hash,
        }

    return LoadedModel(player, "rukh", facts, itself=_as_a_module(player.network))


def _lora(folder: Path, base: LoadedModel) -> LoadedModel:
    from pytest_rukh._chess.players.decoder import rukh, tensors

    if not isinstance(base.player, rukh.Decoder):
        raise InputError(f"{folder}: the base of a Rukh adapter is a Rukh decoder")
    player = rukh.Decoder(rukh.merge_adapter(folder, base.player.network))
    file, base_facts = folder / "adapter.safetensors", base.facts()

    def facts() -> FamilyFacts:
        return file_facts(file) | {
            "weights_sha256": tensors.weights_sha256(tensors.read_checkpoint(file)),
            "config": read_json_object(folder / "adapter_config.json"),
            "base": base_facts,
        }

    return LoadedModel(player, "rukh-lora", facts, itself=_as_a_module(player.network))


def _transformers(
    folder: Path, adapter: Path | None, spec: FileSpec, loader: ModelLoader
) -> LoadedModel:
    from pytest_rukh._chess.players.decoder import tensors
    from pytest_rukh._chess.players.whole_words import with_shortcuts
    from pytest_rukh._models import devices
    from pytest_rukh._models.language.transformers.model import TransformersModel

    devices.use_device(loader.device)
    model = TransformersModel.load(folder, adapter, spec.dtype, loader.device, spec.reasoning)
    player, prompt = text_player(with_shortcuts(model), spec, "pgn")

    def facts() -> FamilyFacts:
        own = adapter or folder
        files = sorted(own.glob("*.safetensors")) or sorted(own.glob("*model*.bin"))
        hashes = [*map(path_sha256, files)]
        beside = [f for home in {folder, own} for f in _configuration_files(home)]
        return prompt | {
            "file": ", ".join(file.name for file in files),
            "file_sha256": hashes[0] if len(files) == 1 else digest(hashes),
            "weights_sha256": tensors.weights_sha256(dict(model.model.named_parameters())),
            "config_sha256": digest(sorted(map(file_sha256, beside))),
        }

    return LoadedModel(player, "transformers", facts, language=model, itself=lambda: model.model)


def _configuration_files(folder: Path) -> list[Path]:
    files = [*folder.glob("[!.]*"), *folder.glob("additional_chat_templates/*")]
    return [file for file in files if file.is_file() and file.suffix not in _WEIGHTS_AND_PROSE]


FILES = ModelFamily("path", _load, FileSpec, check=_check, files=_files, files_tell_all=True)
