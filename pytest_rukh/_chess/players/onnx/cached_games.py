"""Games by a float ONNX export, in which each token is computed once.

The graph is then fed only a game's new tokens. Its weights and operators stay as they are, but its
positions start at ``first_place``, and each attention also reads the keys and values of the past.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import NodeProto, TensorProto
from onnx.helper import make_node, make_tensor_value_info

from pytest_rukh._chess.players.logits import Logits
from pytest_rukh._chess.players.vocabulary import TOKENS

FIRST_PLACE = "first_place"
_SWAP = [0, 1, 3, 2]
Prompt = tuple[int, ...]
_ROUNDING = 1e-4  # in logits
_BYTES_A_CALL = 8_000_000  # of the past, which is copied for the call


class Rewritten(NamedTuple):
    """The keys and the values of each attention in turn, as (batch, head, time, width)."""

    model: bytes
    past_inputs: list[str]
    new_outputs: list[str]


class _Attention(NamedTuple):
    scores: NodeProto  # queries times keys, before the mask
    softmax: NodeProto
    mix: NodeProto  # the softmax's shares times the values


def with_a_cache(path: Path) -> Rewritten | None:
    """None for a graph that is quantized, or whose attention is not as torch exports it."""
    model = onnx.load(path)
    graph = model.graph
    if any("Quant" in node.op_type for node in graph.node):
        return None  # it scales its activations over all the tokens that it is given
    attentions = [_attention(graph, node) for node in graph.node if node.op_type == "Softmax"]
    if not attentions or None in attentions:
        return None
    is_half = any(weight.data_type == TensorProto.FLOAT16 for weight in graph.initializer)
    added = [node for counter in graph.node for node in _shifted(counter)]
    graph.input.append(make_tensor_value_info(FIRST_PLACE, TensorProto.INT64, [1]))
    past_inputs, new_outputs = [], []
    for number, attention in enumerate(filter(None, attentions)):
        name = f"cached_{number}"
        added += _reading_the_past(attention, name, is_half=is_half)
        past_inputs += [f"{name}/past_keys", f"{name}/past_values"]
        new_outputs += [f"{name}/new_keys", f"{name}/new_values"]
    graph.node.extend(added)  # onnxruntime puts them in order
    graph.input.extend(make_tensor_value_info(n, TensorProto.FLOAT, None) for n in past_inputs)
    graph.output.extend(make_tensor_value_info(n, TensorProto.FLOAT, None) for n in new_outputs)
    del graph.value_info[:]
    return Rewritten(model.SerializeToString(), past_inputs, new_outputs)


def _attention(graph: onnx.GraphProto, softmax: NodeProto) -> _Attention | None:
    makers = {name: node for node in graph.node for name in node.output}
    masked = makers.get(softmax.input[0])
    scores = makers.get(masked.input[0]) if masked and masked.op_type == "Add" else None
    readers = [node for node in graph.node if softmax.output[0] in node.input]
    if not scores or [scores.op_type, *(node.op_type for node in readers)] != ["MatMul"] * 2:
        return None
    return _Attention(scores, softmax, readers[0])


def _shifted(node: NodeProto) -> list[NodeProto]:
    if node.op_type != "Range":
        return []
    places = node.output[0]
    node.output[0] = f"{places}/from_zero"
    return [make_node("Add", [node.output[0], FIRST_PLACE], [places])]


def _reading_the_past(attention: _Attention, name: str, *, is_half: bool) -> list[NodeProto]:
    """All of the past is visible, so the graph's own mask need only cover the new tokens.

    On a CPU, onnxruntime computes a float16 graph in float32, and drops a cast to float16 that
    leads straight to a product. So the casts come last, and round nothing.
    """
    nodes = []

    def add(operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        nodes.append(make_node(operator, inputs, [f"{name}/{output}"], **attributes))
        return f"{name}/{output}"

    (queries, keys), values = attention.scores.input, attention.mix.input[1]
    full, own = TensorProto.FLOAT, TensorProto.FLOAT16 if is_half else TensorProto.FLOAT
    add("Transpose", [add("Cast", [keys], "new_columns", to=full)], "new_keys", perm=_SWAP)
    new_values = add("Cast", [values], "new_values", to=full)

    # An empty past comes without a shape, since only the graph knows its heads and width.
    heads = add("Shape", [new_values], "heads", end=2)
    width = add("Shape", [new_values], "width", start=3)
    size = add("Concat", [heads, FIRST_PLACE, width], "size", axis=0)
    old_keys = add("Reshape", [f"{name}/past_keys", size], "old_keys", allowzero=1)
    old_values = add("Reshape", [f"{name}/past_values", size], "old_values", allowzero=1)

    columns = add("Cast", [add("Transpose", [old_keys], "columns", perm=_SWAP)], "own_keys", to=own)
    scores = [add("MatMul", [queries, columns], "old_scores"), attention.softmax.input[0]]
    attention.softmax.input[0] = add("Concat", scores, "scores", axis=-1)
    old_values = add("Cast", [old_values], "own_values", to=own)
    attention.mix.input[1] = add("Concat", [old_values, values], "values", axis=-2)
    return nodes


class CachingGraph(NamedTuple):
    session: onnxruntime.InferenceSession
    past_inputs: list[str]
    new_outputs: list[str]


class OnnxCache:
    """For sequences that grow in step. Each has a slot."""

    def __init__(self, graph: CachingGraph, slots: int, block: int) -> None:
        self._graph, self._block = graph, block
        self._seen: list[Prompt] = [()] * slots
        self._past: list[Logits] = []  # each (time, slot, head, width): unused pages cost nothing

    def next_logits(self, slots: Sequence[int], prompts: Sequence[Prompt]) -> Logits:
        alike = defaultdict(list)  # the graph reads the last column, so nothing may be padded
        for index, (slot, prompt) in enumerate(zip(slots, prompts, strict=True)):
            seen = self._seen[slot]
            known = len(seen) if prompt[:-1][: len(seen)] == seen else 0
            alike[known, len(prompt)].append(index)
        logits = np.empty((len(prompts), len(TOKENS)), dtype=np.float32)
        for (known, length), indices in alike.items():
            a_row = sum(past[:length, 0].nbytes for past in self._past)
            rows = max(1, _BYTES_A_CALL // max(a_row, 1))
            for at in range(0, len(indices), rows):
                batch = indices[at : at + rows]
                new = [prompts[index][known:] for index in batch]
                logits[batch] = self._run([slots[index] for index in batch], new, known)
        for slot, prompt in zip(slots, prompts, strict=True):
            self._seen[slot] = prompt
        return logits

    def _run(self, slots: list[int], tokens: list[Prompt], known: int) -> Logits:
        graph = self._graph
        feed = dict.fromkeys(graph.past_inputs, np.empty(0, dtype=np.float32))
        for name, past in zip(graph.past_inputs, self._past, strict=False):
            feed[name] = past.transpose(1, 2, 0, 3)[slots, :, :known]
        given = {"idx": np.array(tokens), FIRST_PLACE: np.array([known]), **feed}
        logits: Logits
        logits, *outputs = graph.session.run(["logits", *graph.new_outputs], given)
        if not self._past:
            sizes = [(self._block, len(self._seen), new.shape[1], new.shape[3]) for new in outputs]
            self._past = [np.zeros(size, dtype=np.float32) for size in sizes]
        for past, new in zip(self._past, outputs, strict=True):
            past[known : known + new.shape[2], slots] = new.transpose(2, 0, 1, 3)
        return logits


def caching_graph(
    path: Path,
    options: onnxruntime.SessionOptions,
    block: int,
    as_exported: Callable[[Sequence[Prompt]], Logits],
) -> CachingGraph | None:
    """None unless it gives the file's own logits, from the first place to the last."""
    try:
        if not (rewritten := with_a_cache(path)):
            return None
        session = onnxruntime.InferenceSession(rewritten.model, options, ["CPUExecutionProvider"])
        graph = CachingGraph(session, rewritten.past_inputs, rewritten.new_outputs)
        cache = OnnxCache(graph, 2, block)
        games = np.random.default_rng(0).integers(len(TOKENS), size=(2, block)).tolist()
        for length in sorted({3, 5, 6, block // 2, block - 2, block}):
            prompts = [tuple(game[:length]) for game in games]
            expected = np.concatenate([as_exported([prompt]) for prompt in prompts])
            if not np.allclose(cache.next_logits([0, 1], prompts), expected, 0, _ROUNDING):
                return None
    except Exception:  # onnxruntime's errors share no other base
        return None
    return graph
