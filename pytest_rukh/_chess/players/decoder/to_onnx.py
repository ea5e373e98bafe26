"""Writing a decoder as ONNX in three precisions, with Rukh's interface and metadata."""

import contextlib
import io
import logging
import shutil
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from torch import Tensor

from pytest_rukh._chess.players.decoder.network import Network
from pytest_rukh._chess.players.decoder.tensors import plain_copies
from pytest_rukh._chess.players.vocabulary import VOCAB_HASH
from pytest_rukh._core.files import refuse_to_replace

FILES = ("model.onnx", "model-fp16.onnx", "model-int8.onnx")


class _Transposed(Network):
    """A network whose matrices are ready to multiply: none behind a Transpose is quantized."""

    def _linear(self, x: Tensor, name: str) -> Tensor:
        product, bias = x @ self.weights[f"{name}.matrix"], self.weights.get(f"{name}.bias")
        return product if bias is None else product + bias


class _LastLogits(torch.nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self._shape, weights = network.shape, plain_copies(network)
        for name, tensor in list(weights.items()):
            if tensor.ndim == 2:
                weights[name.replace(".weight", ".matrix")] = tensor.T.contiguous()
        for name, tensor in weights.items():
            self.register_buffer(name.replace(".", "/"), tensor)

    def forward(self, idx: Tensor) -> Tensor:
        weights = {name.replace("/", "."): tensor for name, tensor in self.named_buffers()}
        network = _Transposed(self._shape, weights)
        return network.head(network.hidden(idx)[:, -1])


def _trace(network: Network) -> onnx.ModelProto:
    block = network.shape.block
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("sequence", min=1, max=block)}
    program = torch.onnx.export(
        _LastLogits(network).eval(),
        (torch.ones(2, block, dtype=torch.int64),),
        input_names=["idx"],
        output_names=["logits"],
        dynamic_shapes=(sizes,),
        opset_version=18,
        dynamo=True,
        verbose=False,
    )
    assert program
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    for part in graph, *graph.node, *graph.input, *graph.output, *graph.initializer:
        del part.metadata_props[:]  # stack traces, with the paths of the exporting machine
    del graph.value_info[:]
    return model


def export(network: Network, folder: Path) -> list[Path]:
    metadata = {
        "rukh_block": str(network.shape.block),
        "rukh_vocab_size": str(network.shape.vocab_size),
        "rukh_seq_len": str(network.shape.block),
        "rukh_dynamic_batch": "True",
        "rukh_dynamic_seq": "True",
        "rukh_exporter": "dynamo",
        "rukh_version": "0.0.1",  # of the interface that is followed
        "rukh_vocab_hash": VOCAB_HASH,
        "pytest_rukh_version": version("pytest-rukh"),
    }
    for name in FILES:
        refuse_to_replace(folder / name, b"pytest_rukh_version")
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        stack.callback(logging.disable, logging.NOTSET)
        logging.disable(logging.WARNING)
        aside = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        full, half, int8 = (aside / name for name in FILES)
        onnx.save(_trace(network), full)
        converted = OnnxModel(convert_float_to_float16(onnx.load(full), keep_io_types=True))
        converted.topological_sort(is_deterministic=True)
        onnx.save(converted.model, half)
        kinds = ["MatMul", "Gemm"]
        quantize_dynamic(full, int8, op_types_to_quantize=kinds, weight_type=QuantType.QInt8)
        for path in full, half, int8:
            model = onnx.load(path)
            onnx.helper.set_model_props(model, metadata)
            onnx.save(model, path)
        return [Path(shutil.move(aside / name, folder / name)) for name in FILES]
