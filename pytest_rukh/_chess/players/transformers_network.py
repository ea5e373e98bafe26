"""A ``transformers`` model with plain causal attention, in the place of the built-in network."""

import dataclasses
import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F  # noqa: N812

from pytest_rukh._chess.players.decoder.nanogpt import rukh_name
from pytest_rukh._chess.players.decoder.network import (
    Network,
    PackedNetwork,
    Shape,
    Weights,
    can_pack,
    is_block_matrix,
    pack,
)
from pytest_rukh._chess.players.wrapped import Only, with_attention
from pytest_rukh._core.errors import import_extra

_ATTENTION = "pytest_rukh_causal"


def network_of(model: Any, context: int) -> Network | None:
    """The model as a `Network`. That may hold copies of weights, so it must not outlive a job."""
    import_extra("transformers", "transformers").AttentionInterface.register(_ATTENTION, _causal)
    forward = functools.partial(_forward, model)
    wrapped = with_attention(forward, model.device, context)
    if wrapped and (network := _as_built_in(model, wrapped.shape)):
        trial = torch.arange(8, device=model.device)[None]
        places = trial * (context - 1) // 7
        wanted, found = forward(trial, places, None), network.head(network.hidden(trial, places))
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
    given = {"logits_to_keep": only[1]} if only and len(tokens) == 1 else {}
    try:
        logits: Tensor = model(tokens, position_ids=places, use_cache=False, **given).logits
    finally:
        model.config._attn_implementation = before
    if given:
        return logits[0]
    return logits[only] if only else logits


def _as_built_in(model: Any, shape: Shape) -> Network | None:
    """A GPT-2 or a Llama as a variant of the built-in network, which takes far less Python."""
    config, is_gpt2 = model.config, model.config.model_type == "gpt2"
    if config.model_type not in ("gpt2", "llama", "mistral") or config.hidden_size != shape.d_model:
        return None
    shape = dataclasses.replace(shape, tie_embeddings=False, pos="learned" if is_gpt2 else "rope")
    weights = _of_gpt2(model) if is_gpt2 else _of_llama(model, shape)
    if not weights.keys() >= shape.tensors(bias=False).keys():  # it is wrapped, as by an adapter
        return None
    packs = can_pack(shape, model.device.type, model.dtype)
    if packs:
        weights |= {name: pack(x) for name, x in weights.items() if is_block_matrix(name, x)}
    network = (PackedNetwork if packs else Network)(shape, weights)
    linear = network._linear

    def by_tanh(x: Tensor, name: str) -> Tensor:
        return F.gelu(linear(x, name), approximate="tanh")

    def gated(x: Tensor, name: str) -> Tensor:
        gate, value = linear(x, name).chunk(2, -1)
        return F.silu(gate) * value

    def rms_norm(x: Tensor, name: str) -> Tensor:
        return F.rms_norm(x, x.shape[-1:], weights[f"{name}.weight"], config.rms_norm_eps)

    if not is_gpt2:
        vars(network).update(_gelu_of_linear=gated, _norm=rms_norm)
    elif config.activation_function != "gelu":
        vars(network).update(_gelu_of_linear=by_tanh)
    return network


def _of_gpt2(model: Any) -> Weights:
    named = ((rukh_name(name), tensor) for name, tensor in model.state_dict().items())
    return {name: x.T if is_block_matrix(name, x) else x for name, x in named}


def _of_llama(model: Any, shape: Shape) -> Weights:
    body, width = model.get_decoder(), shape.d_model // shape.n_head
    found = {"tokens": body.embed_tokens.weight, "ln_f": body.norm.weight}
    found["lm_head"] = model.lm_head.weight
    for number, layer in enumerate(body.layers):
        attention, mlp = layer.self_attn, layer.mlp
        projections = attention.q_proj, attention.k_proj, attention.v_proj
        heads = [torch.unflatten(one.weight, 0, (-1, width)) for one in projections]
        qkv = [one.repeat_interleave(shape.n_head // len(one), 0) for one in heads]
        own = {
            "ln1": layer.input_layernorm.weight,
            "attn.qkv": torch.cat(qkv).flatten(0, 1),
            "attn.proj": attention.o_proj.weight,
            "ln2": layer.post_attention_layernorm.weight,
            "mlp.fc": torch.cat((mlp.gate_proj.weight, mlp.up_proj.weight)),
            "mlp.proj": mlp.down_proj.weight,
        }
        found |= {f"blocks.{number}.{name}": tensor for name, tensor in own.items()}
    return {f"{name}.weight": tensor.detach() for name, tensor in found.items()}
