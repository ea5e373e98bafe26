"""Any causal torch network in the place of the built-in one, so that it gets the same batching."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F  # noqa: N812
from torch.overrides import TorchFunctionMode

from pytest_rukh._chess.players.decoder.network import (
    Attend,
    Network,
    Shape,
    can_pack,
    pack,
    packed_product,
)

Only = tuple[Any, Any] | None  # the rows and the columns whose logits are wanted
Forward = Callable[[Tensor, Tensor, Only], Tensor]  # from (batch, time) tokens and places


class _Replacing(TorchFunctionMode):
    """While it is entered, calls of these torch functions go to their replacements."""

    def __init__(self, functions: dict[Any, Any]) -> None:
        self._functions = functions

    def __torch_function__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._functions.get(func, func)(*args, **kwargs or {})


class Wrapped(Network):
    """A user's network, whose "states" are already logits. ``packs`` copies each matrix, packed."""

    def __init__(
        self,
        forward: Forward,
        shape: Shape,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        *,
        packs: bool = True,
    ) -> None:
        self._forward, self.shape, self.device, self.dtype = forward, shape, device, dtype
        self.head_width = shape.d_model // shape.n_head
        packs = packs and can_pack(Shape(), device.type, torch.float32)
        self._products = _packed_products() if packs else {}

    def hidden(
        self, tokens: Tensor, places: Tensor | None = None, attend: Any = None, only: Only = None
    ) -> Tensor:
        if places is None:
            places = torch.arange(tokens.shape[1], device=self.device).expand(tokens.shape)
        replaced = dict(self._products)
        if attend:
            replaced[F.scaled_dot_product_attention] = _in_place_of_torchs(attend, self.dtype)
        # A buffer that a network makes in inference mode could no longer be trained.
        with torch.inference_mode(False), torch.no_grad(), _Replacing(replaced):
            return self._forward(tokens, places, only).float()

    def head(self, hidden: Tensor) -> Tensor:
        return hidden


def _packed_products() -> dict[Any, Any]:
    """Stand-ins for torch's two matrix products, which pack each matrix when they first meet it."""
    packed = functools.cache(pack)
    packed_transpose = functools.cache(lambda weight: pack(weight.T))

    def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if not _is_plain(weight):
            return F.linear(input, weight, bias)
        return packed_product(input, packed(weight), bias)

    def addmm(*given: Tensor, **options: Any) -> Tensor:  # as GPT-2's layers call it
        if options or given[0].ndim != 1 or not _is_plain(given[2]):
            return torch.addmm(*given, **options)
        bias, x, weight = given
        return packed_product(x, packed_transpose(weight), bias)

    return {F.linear: linear, torch.addmm: addmm}


def _is_plain(weight: Tensor) -> bool:
    is_float = weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return type(weight) is nn.Parameter and weight.ndim == 2 and weight.is_cpu and is_float


def _in_place_of_torchs(attend: Attend, dtype: torch.dtype) -> Callable[..., Tensor]:
    """``attend`` as torch's attention, for one pass: each call is taken to be the next layer's."""
    layers = itertools.count()

    def attention(
        query: Tensor, key: Tensor, value: Tensor, *_: Any, scale: float | None = None, **__: Any
    ) -> Tensor:
        if (group := query.shape[1] // key.shape[1]) > 1:
            key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
        if scale is not None:
            query = query * (scale * query.shape[-1] ** 0.5)
        if not query.dtype == key.dtype == value.dtype == dtype:  # as autocast does for torch's
            query, key, value = query.to(dtype), key.to(dtype), value.to(dtype)
        with torch.inference_mode():
            mixed = attend(next(layers), query, key, value)
        return mixed.clone()

    return attention


@torch.no_grad()
def with_attention(forward: Forward, device: torch.device, context: int) -> Wrapped | None:
    """The network for a `KeyValueCache`. None unless every layer uses torch's causal attention."""
    calls: list[tuple[Sequence[int], torch.dtype, bool]] = []

    def watched(query: Tensor, *given: Any, **options: Any) -> Tensor:
        mixed = F.scaled_dot_product_attention(query, *given, **options)
        is_causal = bool(options.get("is_causal") or given[4:] == (True,))
        calls.append((query.shape, mixed.dtype, is_causal and mixed.shape == query.shape))
        return mixed

    with _Replacing({F.scaled_dot_product_attention: watched}):
        places = torch.arange(2, device=device)[None]
        forward(places, places, None)
    if len(set(calls)) != 1 or not calls[0][2] or len(calls[0][0]) != 4:
        return None
    (_, heads, _, width), dtype, _ = calls[0]
    shape = Shape(n_layer=len(calls), n_head=heads, d_model=heads * width, block=context)
    return Wrapped(forward, shape, device, dtype)
