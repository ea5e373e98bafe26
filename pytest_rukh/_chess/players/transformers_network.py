"""A ``transformers`` model with plain causal attention, in the place of the built-in network."""

import dataclasses
import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F  # noqa: N812

from pytest_rukh._chess.players.decoder.nanogpt import rukh_name
from pytest_rukh._chess.players.decoder.network import Network, PackedNetwork, Shape, can_pack, pack
from pytest_rukh._chess.players.wrapped import Only, with_attention
from pytest_rukh._core.errors import import_extra

_ATTENTION = "pytest_rukh_causal"


def network_of(model: Any, context: int) -> Network | None:
    """It may hold copies of the weights, so it must not outlive a job."""
    import_extra("transformers", "transformers").AttentionInterface.register(_ATTENTION, _causal)
    wrapped = with_attention(functools.partial(_forward, model), model.device, context)
    if wrapped and (network := _as_built_in(model, wrapped.shape)):
        trial = torch.arange(8, device=model.device)[None]
        wanted, found = (one.head(one.hidden(trial)) for one in (wrapped, network))
        if (found - wanted).abs().max() <= 1e-4 * wanted.std():  # its settings may rule that out
            return network
    return wrapped


def _causal(
    _module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, **given: Any
) -> tuple[Tensor, None]:
    options = {"is_causal": True, "scale": given["scaling"], "enable_gqa": True}
    return F.scaled_dot_product_attention(query, key, value, **options).transpose(1, 2), None


def _forward(model: Any, tokens: Tensor, places: Tensor, only: Only) -> Tensor:
    before, model.config._attn_implementation = model.config._attn_implementation, _ATTENTION
    keep = only[1] if only and len(tokens) == 1 else None
    try:
        given = {} if keep is None else {"logits_to_keep": keep}
        logits: Tensor = model(tokens, position_ids=places, use_cache=False, **given).logits
    finally:
        model.config._attn_implementation = before
    if keep is not None:
        return logits[0]
    return logits[only] if only else logits


def _as_built_in(model: Any, shape: Shape) -> Network | None:
    """GPT-2 has the built-in architecture, whose passes take far less Python."""
    weights = {rukh_name(name): tensor for name, tensor in model.state_dict().items()}
    shape = dataclasses.replace(shape, tie_embeddings=False)
    if model.config.model_type != "gpt2" or weights.keys() != shape.tensors().keys():
        return None
    packs = can_pack(shape, model.device.type, model.dtype)
    for name, tensor in weights.items():
        if name.startswith("blocks.") and tensor.ndim == 2:
            weights[name] = pack(tensor.T) if packs else tensor.T
    network = (PackedNetwork if packs else Network)(shape, weights)
    if model.config.activation_function != "gelu":  # GPT-2's own is the approximation by tanh
        vars(network)["_gelu_of_linear"] = lambda x, name: F.gelu(
            network._linear(x, name), approximate="tanh"
        )
    return network
