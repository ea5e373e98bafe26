"""What an ONNX file holds besides its interface: tensors, here or in other files, and int8."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message

from pytest_rukh._core.machine.cpu import processor_id
from pytest_rukh._core.store.hashing import file_sha256
from pytest_rukh._models.facts import FamilyFacts

_EIGHT_BITS = (onnx.TensorProto.INT8, onnx.TensorProto.UINT8)


def _tensors(part: Message) -> Iterator[onnx.TensorProto]:
    """Every tensor, wherever it is: among the initializers, in a constant or in a branch."""
    if isinstance(part, onnx.TensorProto):
        yield part
        return
    for field, value in part.ListFields():
        if field.message_type:
            for inner in [value] if isinstance(value, Message) else value:
                yield from _tensors(inner)


def external_files(path: Path) -> list[str]:
    try:
        model = onnx.load(path, load_external_data=False)
    except DecodeError:  # loading it will say so
        return []
    entries = (entry for tensor in _tensors(model) for entry in tensor.external_data)
    return sorted({entry.value for entry in entries if entry.key == "location"})


def graph_facts(path: Path) -> FamilyFacts:
    """The file's facts. ``weights_sha256`` leaves out the graph and its metadata."""
    model, running = onnx.load(path), hashlib.sha256()
    for tensor in sorted(model.graph.initializer, key=lambda tensor: tensor.name):
        array = onnx.numpy_helper.to_array(tensor)
        running.update(f"{tensor.name}|{array.dtype}|{array.shape}|".encode() + array.tobytes())
    facts: FamilyFacts = {"weights_sha256": running.hexdigest()}
    if names := external_files(path):
        facts["external_data"] = {name: file_sha256(path.parent / name) for name in names}
    if any(tensor.data_type in _EIGHT_BITS for tensor in _tensors(model)):
        facts["processor"] = processor_id()  # each has its own kernels, which round differently
    return facts
