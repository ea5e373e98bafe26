"""`CausalModel`: the public base class for a user's own torch decoder."""

import inspect
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from pytest_rukh._chess.players.base import MAX_PLIES, Position
from pytest_rukh._chess.players.decoder import batching
from pytest_rukh._chess.players.decoder.network import Shape
from pytest_rukh._chess.players.python_model import GameState
from pytest_rukh._chess.players.vocabulary import as_vocabulary
from pytest_rukh._chess.players.wrapped import Only, Wrapped, with_attention
from pytest_rukh._core.errors import InputError
from pytest_rukh._models.torch_modes import in_eval_mode

_WORTH_PACKING = 64  # positions


class CausalModel:
    """A ``python:`` model made of a network from (batch, time) tokens to logits at every step.

    Its keys and values are kept in games if its ``forward`` takes ``position_ids`` and attends
    with ``scaled_dot_product_attention(..., is_causal=True)``.
    """

    repeatable = True

    def __init__(
        self,
        network: nn.Module,
        vocabulary: Sequence[str] | Mapping[str, int] | Mapping[int, str],
        context: int,
        start: Sequence[str] = ("<bos>",),
    ) -> None:
        self.network, self.vocabulary, self.context = network, as_vocabulary(vocabulary), context
        self._ids = {token: index for index, token in enumerate(self.vocabulary)}
        self._start = [start] if isinstance(start, str) else list(start)
        self._takes_places = "position_ids" in inspect.signature(network.forward).parameters
        self.max_plies = min(MAX_PLIES, context - len(self._start))
        with in_eval_mode(list(network.modules())):
            if attending := self._attending():
                self._games_at_once = batching.slots_for(attending)

    def tokens(self, position: Position) -> Sequence[int]:
        """The ``start``, and as many of the last moves as fit."""
        words = [*self._start, *(position.moves or ())[len(self._start) - self.context :]]
        try:
            return [*map(self._ids.__getitem__, words)]
        except KeyError as word:
            raise InputError(f"`vocabulary` lacks {word}: set `start`, or write `tokens`") from None

    def logits(self, positions: Sequence[Position]) -> Tensor:
        shape, packs = Shape(d_model=len(self.vocabulary)), len(positions) >= _WORTH_PACKING
        network = Wrapped(self._forward, shape, self._device(), packs=packs)
        return batching.next_logits(network, self._prompts(positions))

    def next_logits(self, positions: Sequence[Position], states: Sequence[GameState]) -> Tensor:
        shared = states[0].shared
        if "cache" not in shared:
            network = self._attending()
            shared["cache"] = network and batching.KeyValueCache(network, states[0].slots)
        cache: batching.KeyValueCache | None = shared["cache"]
        if not cache or type(self).logits is not CausalModel.logits:  # or games would skip that
            return self.logits(positions)
        return cache.next_logits([state.slot for state in states], self._prompts(positions))

    @property
    def _positions_at_once(self) -> int:
        """Many, as it makes its own batches; but one if it cannot be checked to be causal."""
        return 8192 if self.repeatable else 1

    def _attending(self) -> Wrapped | None:
        if not self._takes_places:
            return None
        return with_attention(self._forward, self._device(), self.context)

    def _device(self) -> torch.device:
        return next(self.network.parameters()).device

    def _prompts(self, positions: Sequence[Position]) -> list[batching.Prompt]:
        prompts = [tuple(self.tokens(position)) for position in positions]
        if not all(0 < len(prompt) <= self.context for prompt in prompts):
            raise InputError(f"`tokens` must give from 1 to {self.context} tokens, the `context`")
        if any(isinstance(prompt[-1], str) for prompt in prompts):
            raise InputError("`tokens` must give indices into the `vocabulary`, and not its words")
        return prompts

    def _forward(self, tokens: Tensor, places: Tensor, only: Only) -> Tensor:
        logits = self.network(tokens, **({"position_ids": places} if self._takes_places else {}))
        wanted = (*tokens.shape, len(self.vocabulary))
        if not isinstance(logits, Tensor) or logits.shape != wanted:
            given = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise InputError(f"the network must give logits of the shape {wanted}, not {given}")
        return logits[only] if only else logits
