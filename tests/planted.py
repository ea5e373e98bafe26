"""Faults that people make when they export a decoder, and honest exports in each precision."""

import logging
import warnings

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from torch.nn import functional as F  # noqa: N812

from pytest_rukh._chess.players.decoder.network import Network
from pytest_rukh._chess.players.vocabulary import TOKEN_IDS, TOKENS, encode_prompt

PRECISIONS = "float32", "float16", "int8"
FAULTS = [
    "first attention matrix transposed",
    "last attention matrix transposed",
    "no output bias",
    "logits tripled",
    "temperature of 0.8 built in",
    "softmax applied",
    "positions off by one",
    "last layer left out",
    "queries and keys swapped",
    "no causal mask",
    "attention not scaled",
    "ReLU for GELU",
    "reads the last step but one",
    "context cut at 64",
    "castlings swapped",
]


class Planted(torch.nn.Module):
    """A decoder's logits at the last step, with one of the faults or none."""

    def __init__(self, shape, weights, fault=None):
        super().__init__()
        assert fault is None or fault in FAULTS
        self.shape, self.fault, weights = shape, fault, dict(weights)
        last = f"blocks.{shape.n_layer - 1}"
        if fault and fault.endswith("transposed"):
            name = f"{'blocks.0' if fault.startswith('first') else last}.attn.proj.weight"
            weights[name] = weights[name].T
        elif fault == "no output bias":  # a tied head has only that of its norm
            name = "lm_head.bias" if "lm_head.bias" in weights else "ln_f.bias"
            weights[name] = torch.zeros_like(weights[name])
        elif fault == "last layer left out":
            for name in weights:
                if name.startswith((f"{last}.attn.proj", f"{last}.mlp.proj")):
                    weights[name] = torch.zeros_like(weights[name])
        for name, tensor in weights.items():
            self.register_buffer(name.replace(".", "/"), tensor.detach().clone())

    def attend(self, _layer, query, key, value):
        if self.fault == "queries and keys swapped":
            query, key = key, query
        scale = 1.0 if self.fault == "attention not scaled" else None
        is_causal = self.fault != "no causal mask"
        return F.scaled_dot_product_attention(query, key, value, is_causal=is_causal, scale=scale)

    def forward(self, idx):
        fault = self.fault
        network = Network(self.shape, {n.replace("/", "."): t for n, t in self.named_buffers()})
        if fault == "ReLU for GELU":
            network._gelu_of_linear = lambda x, name: network._linear(x, name).relu()
        if fault == "context cut at 64":
            idx = idx[:, -64:]
        places = torch.arange(idx.shape[1])[None]
        if fault == "positions off by one":
            places = (places + 1) % self.shape.block
        states = network.hidden(idx, places, self.attend)
        logits = network.head(states[:, -2 if fault == "reads the last step but one" else -1])
        if fault == "softmax applied":
            return logits.softmax(-1)
        if fault == "castlings swapped":
            swaps = {"e1g1": "e1c1", "e1c1": "e1g1", "e8g8": "e8c8", "e8c8": "e8g8"}
            return logits[:, [TOKEN_IDS[swaps.get(token, token)] for token in TOKEN_IDS]]
        return logits * {"logits tripled": 3, "temperature of 0.8 built in": 1.25}.get(fault, 1)


class InTorch:
    """Such a module as a player."""

    vocabulary = TOKENS

    def __init__(self, module):
        self.module = module

    @torch.no_grad()
    def logits(self, positions):
        block = self.module.shape.block
        prompts = [encode_prompt(p.moves, p.white_elo, p.black_elo, block) for p in positions]
        return torch.cat([self.module(torch.tensor([prompt])) for prompt in prompts])


def exported(module, stem):
    """Writes it in three precisions, and gives each one's file."""
    files = {
        name: stem.with_name(f"{stem.name}-{name}.onnx") for name in ("float32", "float16", "int8")
    }
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            (torch.ones(2, module.shape.block, dtype=torch.long),),
            files["float32"],
            input_names=["idx"],
            output_names=["logits"],
            dynamic_axes={"idx": {0: "batch", 1: "sequence"}},
            dynamo=False,  # the tracer takes a tenth of the time
        )
        model = onnx.load(files["float32"])
        onnx.helper.set_model_props(model, {"rukh_block": str(module.shape.block)})
        onnx.save(model, files["float32"])
        half = OnnxModel(convert_float_to_float16(model, keep_io_types=True))
        half.topological_sort(is_deterministic=True)
        onnx.save(half.model, files["float16"])
        quantize_dynamic(files["float32"], files["int8"], ["MatMul", "Gemm"])
    logging.disable(logging.NOTSET)
    return files
