"""One pass of a ``transformers`` model over the new tokens of many texts, with no padding.

The tokens go in as a single row. Only attention needs to know which text each belongs to, so it
is replaced, through the library's ``AttentionInterface``, by one that keeps the keys and values.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F  # noqa: N812

from pytest_rukh._core.errors import import_extra
from pytest_rukh._models.devices import distinct_writes

_NAME = "pytest_rukh"
_FEW_QUERIES = 16
_MOST_QUERIES = 256  # of a row, in one call: masked columns cost as much as the others
_FEW_ROWS, _MANY_WEIGHTS = 64, 100_000


class Token(NamedTuple):
    """A token to read, and its place in the `KeyValues`.

    It attends to the first ``sees`` columns of its row and to those of its ``branch``, and is
    itself the last of them.
    """

    id: int
    row: int
    sees: int
    branch: tuple[int, ...] = ()

    @property
    def column(self) -> int:
        return self.branch[-1] if self.branch else self.sees - 1


class _Band(NamedTuple):
    """Neighbouring rows that attend in one call, each padded to the same number of queries."""

    rows: slice
    queries: Tensor  # (rows, queries): indices among the tokens of the pass, or -1
    mask: Tensor  # (rows, 1, queries × heads that share keys, columns): 0 or -inf


class _Pass(NamedTuple):
    """Where the tokens of one pass go, which is the same in every layer."""

    rows: Tensor
    columns: Tensor
    bands: list[_Band]
    order: Tensor  # each token's place among the queries of all bands


class KeyValues:
    """A table with a row for each text and a column for each token, for every layer.

    All rows come after the ``stem``, which is held once. Up to ``idle_rows`` unused rows are
    attended to in vain, rather than start another call.
    """

    def __init__(self, model: Any, idle_rows: int, stem: "KeyValues | None" = None) -> None:
        self._model, self._idle_rows, self._stem = model, idle_rows, stem
        self._layers: dict[int, Tensor] = {}  # (keys and values, rows, heads, columns, width)
        heads = model.config.num_attention_heads
        self._group = heads // (getattr(model.config, "num_key_value_heads", None) or heads)
        self.rows = self.columns = 0

    @property
    def bytes(self) -> int:
        return sum(layer.nbytes for layer in self._layers.values())

    def resize(self, kept_rows: Sequence[int], rows: int, columns: int) -> None:
        """The ``kept_rows`` become the first."""
        shared = min(columns, self.columns)
        self.rows, self.columns = rows, columns
        for number, old in self._layers.items():
            new = self._layers[number] = self._table_like(old[0])
            for to, row in enumerate(kept_rows):
                new[:, to, :, :shared] = old[:, row, :, :shared]

    def logits(self, tokens: Sequence[Token], wanted: Sequence[int]) -> Tensor:
        """(wanted, vocabulary). The tokens come row by row. Needs `our_attention`."""
        tensor = functools.partial(torch.tensor, dtype=torch.long, device=self._model.device)
        start = self._stem.columns if self._stem else 0
        positions = [start + token.sees + len(token.branch) - 1 for token in tokens]
        bands = [self._band(tokens, by_row) for by_row in _banded(tokens, self._idle_rows)]
        is_a_token = torch.cat([band.queries.flatten() for band in bands]) >= 0
        layout = _Pass(
            rows=tensor([token.row for token in tokens]),
            columns=tensor([token.column for token in tokens]),
            bands=bands,
            order=tensor(_padded(is_a_token.nonzero()[:, 0].tolist())),
        )
        output = self._model(
            input_ids=tensor([_padded([token.id for token in tokens])]),
            position_ids=tensor([_padded(positions)]),
            logits_to_keep=tensor(_padded(wanted)),
            use_cache=False,
            rukh_attend=functools.partial(self._attend, layout),
        )
        logits: Tensor = output.logits[0, : len(wanted)]
        return logits

    def _band(self, tokens: Sequence[Token], by_row: dict[int, list[int]]) -> _Band:
        rows, most = range(min(by_row), max(by_row) + 1), max(map(len, by_row.values()))
        own = [by_row.get(row, []) for row in rows]
        queries = torch.tensor([indices + [-1] * (most - len(indices)) for indices in own])
        sees = torch.tensor([token.sees for token in tokens] + [1])[queries]
        columns = 1 + max(tokens[index].column for indices in own for index in indices)
        visible = torch.arange(columns) < sees[:, :, None]
        on_branches = [
            (row, query, column)
            for row, indices in enumerate(own)
            for query, index in enumerate(indices)
            for column in tokens[index].branch
        ]
        if on_branches:
            visible[torch.tensor(on_branches).unbind(1)] = True
        mask = torch.where(visible.to(self._model.device), 0.0, -torch.inf)
        mask = mask.repeat_interleave(self._group, dim=1)[:, None]
        return _Band(slice(rows.start, rows.stop), queries.to(mask.device), mask)

    def _attend(
        self, layout: _Pass, layer: int, query: Tensor, key: Tensor, value: Tensor
    ) -> Tensor:
        """From (1, heads, tokens, width), the query scaled, to (1, tokens, heads, width)."""
        if layer not in self._layers:
            self._layers[layer] = self._table_like(key)
        table, new = self._layers[layer], torch.cat((key, value))[:, :, : len(layout.rows)]
        with distinct_writes():
            table[:, layout.rows, :, layout.columns] = new.permute(2, 0, 1, 3)
        # Heads that share their keys are taken as further queries of one head.
        grouped = torch.unflatten(query[0].transpose(0, 1), 1, (-1, self._group))
        stem = self._stem._layers[layer][:, 0] if self._stem else None
        mixed = []
        for band in layout.bands:
            keys, values = table[:, band.rows, :, : band.mask.shape[-1]]
            queries = grouped[band.queries].transpose(1, 2).flatten(2, 3)
            if stem is None:
                found = F.scaled_dot_product_attention(queries, keys, values, band.mask, scale=1)
            else:
                found = _after_a_stem(queries, keys, values, band.mask, stem)
            mixed.append(torch.unflatten(found, 2, (-1, self._group)).transpose(1, 2).flatten(0, 1))
        return torch.cat(mixed)[layout.order].flatten(1, 2)[None]

    def _table_like(self, keys: Tensor) -> Tensor:
        return keys.new_zeros((2, self.rows, keys.shape[1], self.columns, keys.shape[3]))


def _banded(tokens: Sequence[Token], idle_rows: int) -> list[dict[int, list[int]]]:
    """Each row's tokens. A row with many is apart, or the others would be padded to match."""
    bands: list[dict[int, list[int]]] = []
    last_row, was_long = 0, None
    for row, group in itertools.groupby(range(len(tokens)), lambda index: tokens[index].row):
        indices = list(group)
        is_long = len(indices) > _FEW_QUERIES
        reach = min(idle_rows, 1) if is_long else idle_rows + 1
        if is_long != was_long or row - last_row > reach:
            bands.append({})
        bands[-1][row] = indices[:_MOST_QUERIES]
        for start in range(_MOST_QUERIES, len(indices), _MOST_QUERIES):
            bands.append({row: indices[start : start + _MOST_QUERIES]})
        last_row, was_long = row, is_long
    return bands


def _padded(numbers: Sequence[int]) -> list[int]:
    """With zeros, to one of a few lengths, since oneDNN compiles and keeps code for each."""
    step = max(8, 1 << len(numbers).bit_length() >> 3)
    return [*numbers, *[0] * (-len(numbers) % step)]


def _after_a_stem(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, stem: Tensor
) -> Tensor:
    """Attention for which the stem is read once, and not once for each row."""
    (stem_keys, stem_values), length = stem, stem.shape[2]
    if len(queries) == 1 and queries.shape[2] > _FEW_QUERIES:  # the fused kernel is worth a copy
        keys, values = torch.cat((stem, torch.cat((keys, values))), dim=2)[:, None]
        mask = F.pad(mask, (length, 0))
        return F.scaled_dot_product_attention(queries, keys, values, mask, scale=1)
    on_stem = torch.einsum("rhqw,hcw->rhqc", queries, stem_keys)
    weights = torch.cat((on_stem, queries @ keys.mT + mask), dim=-1).softmax(-1)
    from_stem = torch.einsum("rhqc,hcw->rhqw", weights[..., :length], stem_values)
    return from_stem + weights[..., length:] @ values


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, **given: Any
) -> tuple[Tensor, None]:
    return given["rukh_attend"](module.layer_idx, query * given["scaling"], key, value), None


def _linear(weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
    """By oneDNN, which on AMD's processors is twice as fast as torch's usual library, MKL."""
    multiply: Callable[..., Tensor] = torch.ops.mkldnn._linear_pointwise
    has_few_rows = 0 < x.shape[1] <= _FEW_ROWS  # (1, tokens, width)
    if not has_few_rows or weight.numel() < _MANY_WEIGHTS or not weight.is_contiguous():
        return multiply(x, weight, bias, "none", [], "")
    # It copies its second matrix into blocks at each call, so that had better be the small one.
    product = multiply(weight, x[0], None, "none", [], "").T[None].contiguous()
    return product if bias is None else product.add_(bias)


def _plain_products(model: Any) -> dict[Any, Tensor]:
    """Its layers that only multiply and add, each with its weights as (outputs, inputs)."""
    if model.device.type != "cpu" or not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return {}
    transposed = import_extra("transformers", "transformers").Conv1D  # GPT-2's name for them
    return {
        layer: layer.weight.T if type(layer) is transposed else layer.weight
        for layer in model.modules()
        if type(layer) in (torch.nn.Linear, transposed) and "forward" not in vars(layer)
    }


@contextlib.contextmanager
def our_attention(model: Any) -> Iterator[None]:
    """For as long as this lasts, the model can be run by `KeyValues` and by nothing else."""
    import_extra("transformers", "transformers").AttentionInterface.register(_NAME, _attention)
    layers = _plain_products(model)
    before, model.config._attn_implementation = model.config._attn_implementation, _NAME
    for layer, weight in layers.items():
        layer.forward = functools.partial(_linear, weight, layer.bias)
    try:
        yield
    finally:
        model.config._attn_implementation = before
        for layer in layers:
            del layer.forward
