"""Rukh's networks as ordinary torch modules, which is how a test gets them."""

import dataclasses
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pytest_rukh._chess.players.base import Position
from pytest_rukh._chess.players.batches import in_batches
from pytest_rukh._chess.players.decoder.network import Network, Shape, Weights
from pytest_rukh._chess.players.logits import prompt_of
from pytest_rukh._chess.players.vocabulary import TOKENS, max_plies

AT_ONCE = 32  # positions in a pass


class _ThroughLayers(Network):
    """A network that calls the module's own layers, so that hooks on them see every pass."""

    def __init__(self, shape: Shape, module: nn.Module) -> None:
        super().__init__(shape, dict(module.named_parameters()))
        self._module = module

    def _linear(self, x: Tensor, name: str) -> Tensor:
        if name == "tokens":  # a tied head
            return super()._linear(x, name)
        output: Tensor = self._module.get_submodule(name)(x)
        return output

    _norm = _linear


class Transformer(nn.Module):
    """A torch module whose layers have the names of Rukh's tensors, and hold copies of them."""

    def __init__(self, shape: Shape, weights: Weights) -> None:
        super().__init__()
        self.shape = shape
        # In the order of the layers, whatever the file's, since `blocks` is a list.
        in_order = dict.fromkeys([*(key for key in shape.tensors() if key in weights), *weights])
        for name in (key.removesuffix(".weight") for key in in_order if key.endswith(".weight")):
            *path, last = name.split(".")
            parent: nn.Module = self
            for step in path:
                if step not in dict(parent.named_children()):
                    parent.add_module(step, nn.ModuleList() if step == "blocks" else nn.Module())
                parent = parent.get_submodule(step)
            parent.add_module(last, _layer(name, weights))
        copies = {name: tensor.detach().float().clone() for name, tensor in weights.items()}
        self.load_state_dict(copies, assign=True)
        self.eval()

    def network(self, layers: int | None = None) -> Network:
        if layers is not None and not 0 <= layers <= self.shape.n_layer:
            raise ValueError(f"layer {layers}: it has {self.shape.n_layer}")
        shape = self.shape if layers is None else dataclasses.replace(self.shape, n_layer=layers)
        return _ThroughLayers(shape, self)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, time) tokens to (batch, time, vocabulary) logits."""
        network = self.network()
        return network.head(network.hidden(tokens))


def _layer(name: str, weights: Weights) -> nn.Module:
    size, bias = weights[f"{name}.weight"].shape, f"{name}.bias" in weights
    if len(size) == 1:
        return nn.LayerNorm(size, bias=bias, device="meta")
    if name in ("tokens", "positions"):
        return nn.Embedding(size[0], size[1], device="meta")
    return nn.Linear(size[1], size[0], bias=bias, device="meta")


class MoveDecoder(Transformer):
    """A decoder that follows the ``python:`` protocol, so that a changed copy can be measured."""

    vocabulary = TOKENS

    @property
    def max_plies(self) -> int:
        return max_plies(self.shape.block)

    @torch.no_grad()
    def hidden(self, positions: Sequence[Position], layer: int | None = None) -> Tensor:
        """(positions, width): the state at the last move, after so many layers or all."""
        network, states = self.network(layer), []
        prompts = [prompt_of(position, self.shape.block) for position in positions]
        for batch in in_batches(prompts, AT_ONCE):
            ends = [len(prompt) - 1 for prompt in batch]
            states.append(network.hidden(network.pad(batch))[range(len(batch)), ends])
        return torch.cat(states)

    @torch.no_grad()
    def logits(self, positions: Sequence[Position]) -> Tensor:
        return self.network().head(self.hidden(positions))
