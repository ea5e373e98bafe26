"""Reading, checking and hashing the tensors of a checkpoint, without running any of its code."""

import hashlib
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from pytest_rukh._chess.players.decoder.network import (
    Network,
    PackedNetwork,
    Shape,
    Weights,
    can_pack,
    is_block_matrix,
    pack,
)
from pytest_rukh._core.errors import InputError
from pytest_rukh._models.devices import use_device


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise nearly anything
        code = isinstance(error, pickle.UnpicklingError) and re.search(r"GLOBAL (\S+)", str(error))
        if code:
            raise InputError(f"{path}: carries code ({code[1]}), which is never run") from None
        cause = "missing" if not path.exists() else "truncated, damaged or not a checkpoint"
        raise InputError(f"{path}: {cause} ({type(error).__name__})") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: holds a {type(content).__name__}, not a checkpoint")
    return content


def without_tied_head(
    weights: Weights, head: str = "lm_head.weight", table: str = "tokens.weight"
) -> Weights:
    """The weights without their head, if that only repeats the table of tokens."""
    is_tied = head in weights and table in weights and torch.equal(weights[head], weights[table])
    return {name: tensor for name, tensor in weights.items() if not (is_tied and name == head)}


def weights_sha256(
    weights: Mapping[str, torch.Tensor], dtypes: Mapping[str, torch.dtype] = {}
) -> str:
    """Rukh's ``weights_sha``, which survives saving again and changing format."""
    running = hashlib.sha256()
    for name in sorted(weights):
        tensor = weights[name].detach().to_dense().contiguous().cpu()
        tensor = tensor.to(dtypes.get(name, tensor.dtype))
        running.update(f"{name}|{tensor.dtype}|{tuple(tensor.shape)}|".encode())
        running.update(tensor.flatten().view(torch.uint8).numpy().data)
    return running.hexdigest()


def check_sizes(path: Path, weights: Weights, expected: Mapping[str, tuple[int, ...]]) -> None:
    """Requires exactly these tensors: ignoring one would make this another model."""
    for name in sorted(expected.keys() | weights.keys()):
        if name not in weights:
            raise InputError(f"{path}: tensor {name} is missing")
        if name not in expected:
            raise InputError(f"{path}: tensor {name} has no place in its configuration")
        if (size := tuple(weights[name].shape)) != expected[name]:
            raise InputError(
                f"{path}: {name} is {size}, and its configuration says {expected[name]}"
            )


def build_network(
    shape: Shape, weights: Weights, device: str, dtype: torch.dtype = torch.float32
) -> Network:
    """A network of copies, since the next save may overwrite a file that safetensors mapped."""
    use_device(device)
    copies, packs = {}, can_pack(shape, device, dtype)
    for name, tensor in weights.items():
        is_matrix = is_block_matrix(name, tensor)
        if is_matrix and packs:
            copies[name] = pack(tensor.detach().to(dtype))
        elif is_matrix:  # column by column, which small batches multiply faster on some processors
            copies[name] = _copy(tensor.T, device, dtype).T
        else:
            copies[name] = _copy(tensor, device, dtype)
    return PackedNetwork(shape, copies) if packs else Network(shape, copies)


def plain_copies(network: Network) -> Weights:
    """Its weights as ordinary float32 tensors on the CPU."""
    return {name: _copy(t.to_dense(), "cpu", torch.float32) for name, t in network.weights.items()}


def _copy(tensor: torch.Tensor, device: str, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(tensor.shape, dtype=dtype, device=device).copy_(tensor.detach().to(device))
