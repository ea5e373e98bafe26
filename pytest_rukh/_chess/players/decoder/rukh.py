"""Rukh's move decoders, from a Hub-layout folder or a training checkpoint, and their adapters."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, PositiveInt, TypeAdapter, ValidationError

from pytest_rukh._chess.players.base import Traits, Turn
from pytest_rukh._chess.players.decoder import tensors
from pytest_rukh._chess.players.decoder.batching import KeyValueCache, next_logits, slots_for
from pytest_rukh._chess.players.decoder.network import Network, Shape, Weights
from pytest_rukh._chess.players.logits import LogitPlayer, Logits, prompt_of
from pytest_rukh._chess.players.vocabulary import TOKENS, VOCAB_HASH, max_plies
from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._core.files import read_json_object

_LORA_MODULES = {
    **dict.fromkeys("qkv", "attn.qkv"),
    "attn_out": "attn.proj",
    "mlp_in": "mlp.fc",
    "mlp_out": "mlp.proj",
}


class Decoder(LogitPlayer):
    def __init__(self, network: Network, cache: KeyValueCache | None = None) -> None:
        self.network, self._cache, self.block = network, cache, network.shape.block
        self.traits = Traits(
            needs_history=True,
            distribution=True,
            ranks_all_moves=True,
            max_plies=max_plies(network.shape.block),
            games_at_once=slots_for(network),
            parameters=sum(tensor.numel() for tensor in network.weights.values()),
        )

    def logits(self, turns: Sequence[Turn]) -> Logits:
        prompts = [prompt_of(turn.position, self.block) for turn in turns]
        if self._cache:
            return self._cache.next_logits([turn.game for turn in turns], prompts).cpu().numpy()
        return next_logits(self.network, prompts).cpu().numpy()

    def for_games(self, count: int) -> "Decoder":
        return Decoder(self.network, KeyValueCache(self.network, count))


def checked_decoder(
    path: Path, config: dict[str, Any], weights: Weights, vocab_hash: str | None
) -> tuple[Shape, Weights]:
    if vocab_hash not in (None, VOCAB_HASH) or config.get("tokenizer", "uci") != "uci":
        raise InputError(f"{path}: vocab_hash {str(vocab_hash)[:12]} is not Rukh's 2,030 tokens")
    shape = checked_shape(path, config)
    if shape.vocab_size != len(TOKENS):
        raise InputError(f"{path}: a vocabulary of {shape.vocab_size} is not Rukh's 2,030 tokens")
    if shape.tie_embeddings:
        weights = tensors.without_tied_head(weights)
    tensors.check_sizes(path, weights, shape.tensors())
    return shape, weights


def checked_shape(path: Path, config: dict[str, Any]) -> Shape:
    try:
        shape = TypeAdapter(Shape).validate_python(config)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{path}: configuration {problem['loc']}: {problem['msg']}") from None
    split = shape.n_head * (2 if shape.pos == "rope" else 1)
    sound = 0 < shape.n_layer <= 1000 and split > 0 and shape.d_model % split == 0
    if not sound or shape.block < 8 or shape.pos not in ("learned", "rope"):
        raise InputError(
            f"{path}: not a configuration that can be built: {dataclasses.asdict(shape)}"
        )
    return shape


class _Lora(BaseModel):
    r: PositiveInt = 8
    alpha: float = 16
    targets: list[str] = ["q", "v"]


def merge_adapter(folder: Path, base: Network) -> Network:
    config = read_json_object(folder / "adapter_config.json")
    try:
        lora = _Lora.model_validate(config.get("lora", config))
    except ValidationError as error:
        raise InputError(f"{folder}: adapter_config.json: {error.errors()[0]['msg']}") from None
    if unknown := set(lora.targets) - _LORA_MODULES.keys():
        target = min(unknown)
        raise InputError(f"{folder}: unknown target {target!r}; {suggest(target, _LORA_MODULES)}")
    width, merged = base.shape.d_model, tensors.plain_copies(base)
    patches: list[tuple[str, slice, str, str]] = []
    sizes: dict[str, tuple[int, ...]] = {}
    for layer in range(base.shape.n_layer):
        # The number in a tensor's name counts a module's adapted rows in row order.
        thirds = [target for target in "qkv" if target in lora.targets]
        for target in lora.targets:
            module, rows, number = f"blocks.{layer}.{_LORA_MODULES[target]}", slice(None), 0
            if target in thirds:
                start, number = "qkv".index(target) * width, thirds.index(target)
                rows = slice(start, start + width)
            a, b = f"{module}.lora_A.{number}", f"{module}.lora_B.{number}"
            if a not in sizes:
                outputs, inputs = merged[f"{module}.weight"][rows].shape
                sizes |= {a: (lora.r, inputs), b: (outputs, lora.r)}
                patches.append((f"{module}.weight", rows, a, b))
    adapter = tensors.read_checkpoint(folder / "adapter.safetensors")
    tensors.check_sizes(folder, adapter, sizes)
    for name, rows, a, b in patches:
        change = adapter[b].to(torch.float32) @ adapter[a].to(torch.float32)
        merged[name][rows] += lora.alpha / lora.r * change
    return tensors.build_network(base.shape, merged, str(base.device), base.dtype)
