"""Reading the policy network out of an lc0 weights file.

Field numbers and enumerations are those of ``net.proto`` in LeelaChessZero/lczero-common.
"""

import gzip
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from torch import Tensor

from pytest_rukh._chess.players.lc0.encoding import CLASSICAL_MOVES, INPUT_PLANES, POLICY_PLANES
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.stats.intervals import Floats

_MAGIC = 0x1C0
_MAX_BYTES = 2**30
_BATCH_NORM_EPSILON = 1e-5
_LINEAR16 = 1


class _Net:
    MAGIC, FORMAT, WEIGHTS, ONNX_MODEL = 1, 4, 10, 11


class _Format:
    NETWORK = 2


class _NetworkFormat:
    INPUT, STRUCTURE, POLICY, ACTIVATION = 1, 3, 4, 7


class _Weights:
    INPUT, RESIDUAL, POLICY, POLICY_WEIGHT, POLICY_BIAS, POLICY_HIDDEN = 1, 2, 3, 4, 5, 11


class _Residual:
    FIRST, SECOND, EXCITATION = 1, 2, 3


class _Excitation:
    SQUEEZE_WEIGHT, SQUEEZE_BIAS, EXCITE_WEIGHT, EXCITE_BIAS = 1, 2, 3, 4


class _ConvBlock:
    WEIGHTS, BIASES, MEANS, VARIANCES, GAMMAS, BETAS = 1, 2, 3, 4, 5, 6


class _Layer:
    MINIMUM, MAXIMUM, VALUES, ENCODING = 1, 2, 3, 4


class _Choice(NamedTuple):
    """One choice of architecture. A value of 0 was left unset, which means the oldest kind."""

    field: int
    what: str
    highest_supported: int
    names: dict[int, str]


_CONVOLUTIONAL_POLICY, _MISH = 2, 1
_CHOICES = (
    _Choice(
        _NetworkFormat.STRUCTURE,
        "body",
        4,
        {5: "ONNX", **dict.fromkeys((6, 7, 134), "attention (transformer)")},
    ),
    _Choice(_NetworkFormat.POLICY, "policy head", _CONVOLUTIONAL_POLICY, {3: "attention"}),
    _Choice(
        _NetworkFormat.INPUT,
        "input",
        1,
        {2: "castling-plane", **dict.fromkeys((3, 4, 5, 132, 133), "canonicalised")},
    ),
    _Choice(_NetworkFormat.ACTIVATION, "activation", _MISH, {}),
)


class Affine(NamedTuple):
    """A convolution with its batch norm folded in, or a dense layer."""

    weight: Tensor
    bias: Tensor


class Block(NamedTuple):
    first: Affine
    second: Affine
    excitation: tuple[Affine, Affine] | None


@dataclass(frozen=True)
class Lc0Weights:
    """``policy`` is a convolution and then either a second one or a dense layer."""

    input: Affine
    blocks: list[Block]
    policy: tuple[Affine, Affine]
    convolutional_policy: bool
    mish: bool

    def layers(self) -> list[Affine]:
        tower = [
            layer
            for block in self.blocks
            for layer in (block.first, block.second, *(block.excitation or ()))
        ]
        return [self.input, *tower, *self.policy]


class _Message:
    """A protocol buffer's fields by number, which needs no compiled schema."""

    def __init__(self, content: bytes) -> None:
        self._fields: dict[int, list[Any]] = {}
        self._parsed = Empty.FromString(content)
        for field in UnknownFieldSet(self._parsed):
            self._fields.setdefault(field.field_number, []).append(field.data)

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def value(self, number: int, default: Any = 0) -> Any:
        return self._fields.get(number, [default])[-1]

    def real(self, number: int) -> float:
        return float(struct.unpack("<f", struct.pack("<I", self.value(number)))[0])

    def child(self, number: int) -> "_Message":
        return _Message(self.value(number, b""))

    def children(self, number: int) -> list["_Message"]:
        return [_Message(content) for content in self._fields.get(number, [])]


class _UnsupportedError(Exception):
    """Names the part of the architecture that is not supported."""


def read_lc0(path: Path, device: str) -> Lc0Weights:
    try:
        return _weights(_Message(_unpacked(path)), device)
    except _UnsupportedError as error:
        advice = f'run it in lc0 itself: {{uci: [lc0, "--weights={path.name}"], nodes: 1}}'
        raise InputError(
            f"{path}: an lc0 network with {error} is not supported; {advice}"
        ) from None
    except FileNotFoundError:
        raise InputError(f"{path}: missing") from None
    except (OSError, EOFError, zlib.error, DecodeError, ValueError, TypeError, struct.error):
        raise InputError(f"{path}: truncated, damaged or not an lc0 weights file") from None


def _unpacked(path: Path) -> bytes:
    """lc0 reads a file whether or not it is compressed, and browsers do unpack downloads."""
    with path.open("rb") as file:
        compressed = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        content = (gzip.GzipFile(fileobj=file) if compressed else file).read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise _UnsupportedError("over 1 GiB of weights")
    if content.startswith((b"1\n", b"2\n")):
        raise _UnsupportedError("the old text format")
    return content


def _weights(net: _Message, device: str) -> Lc0Weights:
    if net.value(_Net.MAGIC) != _MAGIC:
        raise ValueError("no magic number")
    if _Net.ONNX_MODEL in net:
        raise _UnsupportedError("an ONNX body")
    architecture = net.child(_Net.FORMAT).child(_Format.NETWORK)
    for choice in _CHOICES:
        if (value := architecture.value(choice.field)) > choice.highest_supported:
            name = choice.names.get(value, f"unknown (number {value})")
            raise _UnsupportedError(f"the {name} {choice.what}")

    weights, reader = net.child(_Net.WEIGHTS), _LayerReader(device)
    first = reader.convolution(weights.child(_Weights.INPUT), INPUT_PLANES, 3)
    width = len(first.bias)
    convolutional = architecture.value(_NetworkFormat.POLICY) == _CONVOLUTIONAL_POLICY
    if convolutional:
        hidden = reader.convolution(weights.child(_Weights.POLICY_HIDDEN), width, 3)
        last = reader.convolution(weights.child(_Weights.POLICY), len(hidden.bias), 3)
    else:
        hidden = reader.convolution(weights.child(_Weights.POLICY), width, 1)
        inputs = 64 * len(hidden.bias)
        last = reader.dense(weights, _Weights.POLICY_WEIGHT, _Weights.POLICY_BIAS, inputs)
    _require_outputs(last, POLICY_PLANES if convolutional else len(CLASSICAL_MOVES))
    return Lc0Weights(
        input=first,
        blocks=[reader.block(block, width) for block in weights.children(_Weights.RESIDUAL)],
        policy=(hidden, last),
        convolutional_policy=convolutional,
        mish=architecture.value(_NetworkFormat.ACTIVATION) == _MISH,
    )


def _require_outputs(layer: Affine, outputs: int) -> Affine:
    if len(layer.weight) != outputs or len(layer.bias) != outputs:
        raise ValueError("a layer of the wrong size")
    return layer


def _values(layer: _Message) -> Floats:
    """Stored as 16-bit steps from the layer's least value to its greatest."""
    if layer.value(_Layer.ENCODING) > _LINEAR16:
        raise _UnsupportedError("floating-point weights")
    share: Floats = np.frombuffer(layer.value(_Layer.VALUES, b""), "<u2") / 0xFFFF
    return layer.real(_Layer.MINIMUM) * (1 - share) + layer.real(_Layer.MAXIMUM) * share


@dataclass(frozen=True)
class _LayerReader:
    device: str

    def block(self, block: _Message, width: int) -> Block:
        first, second = (
            _require_outputs(self.convolution(block.child(number), width, 3), width)
            for number in (_Residual.FIRST, _Residual.SECOND)
        )
        if _Residual.EXCITATION not in block:
            return Block(first, second, None)
        unit = block.child(_Residual.EXCITATION)
        squeeze = self.dense(unit, _Excitation.SQUEEZE_WEIGHT, _Excitation.SQUEEZE_BIAS, width)
        narrow = len(squeeze.bias)
        excite = self.dense(unit, _Excitation.EXCITE_WEIGHT, _Excitation.EXCITE_BIAS, narrow)
        return Block(first, second, (squeeze, _require_outputs(excite, 2 * width)))

    def convolution(self, block: _Message, inputs: int, size: int) -> Affine:
        weight = _values(block.child(_ConvBlock.WEIGHTS)).reshape(-1, inputs, size, size)

        def by_channel(number: int, default: float) -> Floats:
            values = _values(block.child(number))
            return values.reshape(len(weight)) if values.size else np.full(len(weight), default)

        # Without a batch norm, these defaults leave the convolution as it is.
        variance = by_channel(_ConvBlock.VARIANCES, 1 - _BATCH_NORM_EPSILON)
        scale = by_channel(_ConvBlock.GAMMAS, 1) / np.sqrt(variance + _BATCH_NORM_EPSILON)
        centred = by_channel(_ConvBlock.BIASES, 0) - by_channel(_ConvBlock.MEANS, 0)
        bias = scale * centred + by_channel(_ConvBlock.BETAS, 0)
        return self._affine(weight * scale[:, None, None, None], bias)

    def dense(self, parent: _Message, weight_field: int, bias_field: int, inputs: int) -> Affine:
        bias = _values(parent.child(bias_field))
        return self._affine(_values(parent.child(weight_field)).reshape(len(bias), inputs), bias)

    def _affine(self, *arrays: Floats) -> Affine:
        if not arrays[0].size:
            raise ValueError("an empty layer")
        return Affine(*(torch.tensor(a, dtype=torch.float32, device=self.device) for a in arrays))
