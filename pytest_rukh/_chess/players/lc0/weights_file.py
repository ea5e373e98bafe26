"""Reading the policy network out of an lc0 weights file.

Field numbers and enumerations are those of ``net.proto`` in LeelaChessZero/lczero-common.
"""

import gzip
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessages
from torch import Tensor

from pytest_rukh._chess.players.lc0.encoding import CLASSICAL_MOVES, INPUT_PLANES, POLICY_PLANES
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.stats.intervals import Floats

_MAGIC = 0x1C0
_MAX_BYTES = 2**30
_BATCH_NORM_EPSILON = 1e-5
_LINEAR16 = 1
_CONVOLUTIONAL_POLICY, _MISH = 2, 1
# The fields that are read, of each message. Their names are ours.
_SCHEMA = {
    "Net": "fixed32 magic = 1; Format format = 4; Weights weights = 10; bytes onnx_model = 11",
    "Format": "NetworkFormat network_format = 2",
    "NetworkFormat": "int32 input = 1; int32 body = 3; int32 policy = 4; int32 activation = 7",
    "Weights": """ConvBlock input = 1; repeated Residual residual = 2; ConvBlock policy = 3;
        Layer policy_weight = 4; Layer policy_bias = 5; ConvBlock policy_hidden = 11""",
    "Residual": "ConvBlock first = 1; ConvBlock second = 2; Excitation excitation = 3",
    "Excitation": "Layer w1 = 1; Layer b1 = 2; Layer w2 = 3; Layer b2 = 4",
    "ConvBlock": """Layer weights = 1; Layer biases = 2; Layer means = 3; Layer variances = 4;
        Layer gammas = 5; Layer betas = 6""",
    "Layer": "float minimum = 1; float maximum = 2; bytes values = 3; int32 encoding = 4",
}


class _Choice(NamedTuple):
    """One choice of architecture. A value of 0 was left unset, which means the oldest kind."""

    what: str
    highest_supported: int
    names: dict[int, str]


_CHOICES = {
    "body": _Choice("body", 4, {5: "ONNX"} | dict.fromkeys((6, 7, 134), "attention (transformer)")),
    "policy": _Choice("policy head", _CONVOLUTIONAL_POLICY, {3: "attention"}),
    "input": _Choice(
        "input", 1, {2: "castling-plane"} | dict.fromkeys((3, 4, 5, 132, 133), "canonicalised")
    ),
    "activation": _Choice("activation", _MISH, {}),
}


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
    """A network's layers. ``policy`` is a convolution, then another or a dense layer."""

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


class _UnsupportedError(Exception):
    """Names the part of the architecture that is not supported."""


def read_lc0(path: Path) -> Lc0Weights:
    try:
        return _weights(_parsed(_unpacked(path)))
    except _UnsupportedError as error:
        advice = f'run it in lc0 itself: {{uci: [lc0, "--weights={path.name}"], nodes: 1}}'
        fault = f"an lc0 network with {error} is not supported"
        raise InputError(f"{path}: {fault}; {advice}") from None
    except FileNotFoundError:
        raise InputError(f"{path}: missing") from None
    except (OSError, EOFError, zlib.error, DecodeError, ValueError):
        raise InputError(f"{path}: truncated, damaged or not an lc0 weights file") from None


def _unpacked(path: Path) -> bytes:
    """The file's bytes, compressed or not, as lc0 takes them: browsers do unpack downloads."""
    with path.open("rb") as file:
        compressed = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        content = (gzip.GzipFile(fileobj=file) if compressed else file).read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise _UnsupportedError("over 1 GiB of weights")
    if content.startswith((b"1\n", b"2\n")):
        raise _UnsupportedError("the old text format")
    return content


def _parsed(content: bytes) -> Any:
    """The file's ``Net`` message. The schema is built here, so that none need be compiled."""
    file = FileDescriptorProto(name="net.proto")
    for message, fields in _SCHEMA.items():
        declared = file.message_type.add(name=message).field
        for field in fields.split(";"):
            *repeated, kind, name, _, number = field.split()
            label = "LABEL_REPEATED" if repeated else "LABEL_OPTIONAL"
            typed = {"type_name": kind} if kind in _SCHEMA else {"type": f"TYPE_{kind.upper()}"}
            declared.add(name=name, number=int(number), label=label, **typed)
    return GetMessages([file])["Net"].FromString(content)


def _weights(net: Any) -> Lc0Weights:
    if net.magic != _MAGIC:
        raise ValueError("no magic number")
    if net.HasField("onnx_model"):
        raise _UnsupportedError("an ONNX body")
    architecture, weights = net.format.network_format, net.weights
    for field, choice in _CHOICES.items():
        if (value := getattr(architecture, field)) > choice.highest_supported:
            name = choice.names.get(value, f"unknown (number {value})")
            raise _UnsupportedError(f"the {name} {choice.what}")

    first = _convolution(weights.input, INPUT_PLANES, 3)
    width = len(first.bias)
    convolutional = architecture.policy == _CONVOLUTIONAL_POLICY
    if convolutional:
        hidden = _convolution(weights.policy_hidden, width, 3)
        last = _convolution(weights.policy, len(hidden.bias), 3)
    else:
        hidden = _convolution(weights.policy, width, 1)
        last = _dense(weights.policy_weight, weights.policy_bias, 64 * len(hidden.bias))
    _require_outputs(last, POLICY_PLANES if convolutional else len(CLASSICAL_MOVES))
    return Lc0Weights(
        input=first,
        blocks=[_block(residual, width) for residual in weights.residual],
        policy=(hidden, last),
        convolutional_policy=convolutional,
        mish=architecture.activation == _MISH,
    )


def _require_outputs(layer: Affine, outputs: int) -> Affine:
    if len(layer.weight) != outputs or len(layer.bias) != outputs:
        raise ValueError("a layer of the wrong size")
    return layer


def _block(residual: Any, width: int) -> Block:
    first = _require_outputs(_convolution(residual.first, width, 3), width)
    second = _require_outputs(_convolution(residual.second, width, 3), width)
    if not residual.HasField("excitation"):
        return Block(first, second, None)
    unit = residual.excitation
    squeeze = _dense(unit.w1, unit.b1, width)
    excite = _dense(unit.w2, unit.b2, len(squeeze.bias))
    return Block(first, second, (squeeze, _require_outputs(excite, 2 * width)))


def _convolution(block: Any, inputs: int, size: int) -> Affine:
    weight = _values(block.weights).reshape(-1, inputs, size, size)

    def by_channel(layer: Any, default: float) -> Floats:
        values = _values(layer)
        return values.reshape(len(weight)) if values.size else np.full(len(weight), default)

    # Without a batch norm, these defaults leave the convolution as it is.
    variance = by_channel(block.variances, 1 - _BATCH_NORM_EPSILON)
    scale = by_channel(block.gammas, 1) / np.sqrt(variance + _BATCH_NORM_EPSILON)
    centred = by_channel(block.biases, 0) - by_channel(block.means, 0)
    bias = scale * centred + by_channel(block.betas, 0)
    return _affine(weight * scale[:, None, None, None], bias)


def _dense(weights: Any, biases: Any, inputs: int) -> Affine:
    bias = _values(biases)
    return _affine(_values(weights).reshape(len(bias), inputs), bias)


def _affine(weight: Floats, bias: Floats) -> Affine:
    if not weight.size:
        raise ValueError("an empty layer")
    return Affine(*(torch.tensor(array, dtype=torch.float32) for array in (weight, bias)))


def _values(layer: Any) -> Floats:
    """A layer's numbers, which are stored as 16-bit steps from its least to its greatest."""
    if layer.encoding > _LINEAR16:
        raise _UnsupportedError("floating-point weights")
    share = np.frombuffer(layer.values, "<u2") / 0xFFFF
    return np.asarray(layer.minimum * (1 - share) + layer.maximum * share)
