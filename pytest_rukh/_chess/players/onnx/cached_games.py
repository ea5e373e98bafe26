"""Games by a float ONNX export, in which each token is computed once.

The graph is then fed only a game's new tokens. Its weights and operators stay as they are, but its
positions start at ``first_place``, and each attention also reads the keys and values of the past.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import NodeProto, TensorProto
from onnx.helper import make_node, make_tensor_value_info

from pytest_rukh._chess.players.batches import in_batches, indices_by
from pytest_rukh._chess.players.logits import Logits
from pytest_rukh._chess.players.vocabulary import TOKENS

_FIRST_PLACE, _CACHED = "first_place", "cached_"
_FLOAT = TensorProto.FLOAT
_SWAP = [0, 1, 3, 2]
Prompt = tuple[int, ...]
_ROUNDING = 1e-4  # in logits
_BYTES_A_CALL = 8_000_000  # of the past, which is copied for the call


class _Attention(NamedTuple):
    scores: NodeProto  # queries times keys, before the mask
    softmax: NodeProto
    mix: NodeProto  # the softmax's shares times the values


def _with_a_cache(path: Path) -> bytes | None:
    """The rewritten model. None if it is quantized, or attends otherwise than torch exports."""
    model = onnx.load(path)
    graph = model.graph
    if any("Quant" in node.op_type for node in graph.node):
        return None  # it scales its activations over all the tokens that it is given
    attentions = [_attention(graph, node) for node in graph.node if node.op_type == "Softmax"]
    if not attentions or None in attentions:
        return None
    is_half = any(weight.data_type == TensorProto.FLOAT16 for weight in graph.initializer)
    graph.input.append(make_tensor_value_info(_FIRST_PLACE, TensorProto.INT64, [1]))
    added = [node for counter in graph.node for node in _shifted(counter)]
    for number, attention in enumerate(filter(None, attentions)):
        name = f"{_CACHED}{number}"
        added += _reading_the_past(attention, name, is_half=is_half)
        for part in "keys", "values":  # each is (batch, head, time, width)
            graph.input.append(make_tensor_value_info(f"{name}/past_{part}", _FLOAT, None))
            graph.output.append(make_tensor_value_info(f"{name}/new_{part}", _FLOAT, None))
    graph.node.extend(added)  # onnxruntime puts them in order
    del graph.value_info[:]
    return bytes(model.SerializeToString())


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
    return [make_node("Add", [node.output[0], _FIRST_PLACE], [places])]


def _reading_the_past(attention: _Attention, name: str, *, is_half: bool) -> list[NodeProto]:
    """Nodes that let one attention see all of the past. The graph's mask covers the new tokens.

    On a CPU, onnxruntime computes a float16 graph in float32, and drops a cast to float16 that
    leads straight to a product. So the casts come last, and round nothing.
    """
    nodes = []

    def add(operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        nodes.append(make_node(operator, inputs, [f"{name}/{output}"], **attributes))
        return f"{name}/{output}"

    (queries, keys), values = attention.scores.input, attention.mix.input[1]
    own = TensorProto.FLOAT16 if is_half else _FLOAT
    add("Transpose", [add("Cast", [keys], "new_columns", to=_FLOAT)], "new_keys", perm=_SWAP)
    new_values = add("Cast", [values], "new_values", to=_FLOAT)

    # An empty past comes without a shape, since only the graph knows its heads and width.
    heads = add("Shape", [new_values], "heads", end=2)
    width = add("Shape", [new_values], "width", start=3)
    size = add("Concat", [heads, _FIRST_PLACE, width], "size", axis=0)
    old_keys = add("Reshape", [f"{name}/past_keys", size], "old_keys", allowzero=1)
    old_values = add("Reshape", [f"{name}/past_values", size], "old_values", allowzero=1)

    columns = add("Cast", [add("Transpose", [old_keys], "columns", perm=_SWAP)], "own_keys", to=own)
    scores = [add("MatMul", [queries, columns], "old_scores"), attention.softmax.input[0]]
    attention.softmax.input[0] = add("Concat", scores, "scores", axis=-1)
    old_values = add("Cast", [old_values], "own_values", to=own)
    attention.mix.input[1] = add("Concat", [old_values, values], "values", axis=-2)
    return nodes


class OnnxCache:
    """The keys and values of sequences that grow in step, each in a slot of its own."""

    def __init__(self, session: onnxruntime.InferenceSession, slots: int, block: int) -> None:
        self._session, self._block = session, block
        self._inputs = [one.name for one in session.get_inputs() if one.name.startswith(_CACHED)]
        self._outputs = [name.replace("/past_", "/new_") for name in self._inputs]
        self._seen: list[Prompt] = [()] * slots
        self._past: list[Logits] = []  # each (time, slot, head, width): unused pages cost nothing

    def next_logits(self, slots: Sequence[int], prompts: Sequence[Prompt]) -> Logits:
        logits = np.empty((len(prompts), len(TOKENS)), dtype=np.float32)
        # The graph reads the last column, so nothing may be padded.
        sizes = zip(map(self._known, slots, prompts), map(len, prompts), strict=True)
        for (known, length), indices in indices_by(sizes).items():
            bytes_each = sum(past[:length, 0].nbytes for past in self._past)
            for batch in in_batches(indices, max(1, _BYTES_A_CALL // max(bytes_each, 1))):
                new = [prompts[index][known:] for index in batch]
                logits[batch] = self._run([slots[index] for index in batch], new, known)
        for slot, prompt in zip(slots, prompts, strict=True):
            self._seen[slot] = prompt
        return logits

    def _known(self, slot: int, prompt: Prompt) -> int:
        seen = self._seen[slot]
        return len(seen) if prompt[:-1][: len(seen)] == seen else 0

    def _run(self, slots: list[int], tokens: list[Prompt], known: int) -> Logits:
        feed = dict.fromkeys(self._inputs, np.empty(0, dtype=np.float32))
        for name, past in zip(self._inputs, self._past, strict=False):
            feed[name] = past.transpose(1, 2, 0, 3)[slots, :, :known]
        given = {"idx": np.array(tokens), _FIRST_PLACE: np.array([known]), **feed}
        logits: Logits
        logits, *outputs = self._session.run(["logits", *self._outputs], given)
        if not self._past:
            sizes = [(self._block, len(self._seen), new.shape[1], new.shape[3]) for new in outputs]
            self._past = [np.zeros(size, dtype=np.float32) for size in sizes]
        for past, new in zip(self._past, outputs, strict=True):
            past[known : known + new.shape[2], slots] = new.transpose(2, 0, 1, 3)
        return logits


def caching_session(
    path: Path,
    options: onnxruntime.SessionOptions,
    block: int,
    as_exported: Callable[[Sequence[Prompt]], Logits],
) -> onnxruntime.InferenceSession | None:
    """The rewritten graph, if it gives the file's own logits from the first place to the last."""
    try:
        if not (model := _with_a_cache(path)):
            return None
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        cache = OnnxCache(session, 2, block)
        games = np.random.default_rng(0).integers(len(TOKENS), size=(2, block)).tolist()
        for length in sorted({3, 5, 6, block // 2, block - 2, block}):
            prompts = [tuple(game[:length]) for game in games]
            expected = np.concatenate([as_exported([prompt]) for prompt in prompts])
            if not np.allclose(cache.next_logits([0, 1], prompts), expected, 0, _ROUNDING):
                return None
    except Exception:  # onnxruntime's errors share no other base
        return None
    return session
