"""Rukh's position encoders and reward model, as value models of the ``python:`` protocol."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import chess
import torch
from torch import Tensor
from torch.nn import functional as F  # noqa: N812

from pytest_rukh._chess.players.base import Position
from pytest_rukh._chess.players.batches import in_batches
from pytest_rukh._chess.players.decoder import tensors
from pytest_rukh._chess.players.decoder.modules import AT_ONCE, Transformer
from pytest_rukh._chess.players.decoder.network import Shape, Weights
from pytest_rukh._chess.players.decoder.rukh import checked_shape
from pytest_rukh._chess.players.logits import prompt_of
from pytest_rukh._chess.players.vocabulary import TOKENS, VOCAB_HASH, max_plies
from pytest_rukh._core.errors import InputError

_DEFAULTS = {"n_layer": 8, "n_head": 6, "d_model": 384}
_HEADS = {"value.proj": 1, "blunder.proj": 1, "result.proj": 3, "head": 1}  # and their outputs
_CHOICES = {  # the first is the default
    "input": ("moves", "squares"),
    "pooling": ("mean", "cls"),
    "point_of_view": ("white", "mover"),
}
_SQUARE_TOKENS, _SQUARE_IDS = 69, 47
_SQUARES = [chess.square(file, rank) for file in range(8) for rank in range(8)]


def square_ids(position: Position) -> list[int]:
    board = position.board
    pieces = (board.piece_at(square) for square in _SQUARES)
    rights = sum(1 << "KQkq".index(letter) for letter in board.castling_xfen().strip("-"))
    can_capture = board.ep_square is not None and board.has_legal_en_passant()
    return [
        2,  # <cls>
        *(4 + "PNBRQKpnbrqk".index(piece.symbol()) if piece else 3 for piece in pieces),
        16 if board.turn else 17,
        18 + rights,
        35 + chess.square_file(board.ep_square or 0) if can_capture else 34,
        43 + sum(board.halfmove_clock >= edge for edge in (6, 25, 50)),
    ]


class PositionEncoder(Transformer):
    """An encoder's trunk, with the decoder's names. Without heads it can only be probed."""

    def __init__(self, shape: Shape, weights: Weights, *, needs_history: bool, pooling: str):
        super().__init__(shape, weights)
        self.needs_history, self.pooling = needs_history, pooling
        if needs_history:
            self.max_plies = max_plies(shape.block)

    def _states(self, tokens: Tensor, layer: int | None = None) -> Tensor:
        visible = (tokens != 0)[:, None, None]

        def attend(_layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            return F.scaled_dot_product_attention(query, key, value, visible)

        return self.network(layer).hidden(tokens, attend=attend)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, time) tokens to (batch, time, vocabulary) logits for the masked ones."""
        return self.network().head(self._states(tokens))

    @torch.no_grad()
    def hidden(self, positions: Sequence[Position], layer: int | None = None) -> Tensor:
        """(positions, width): pooled after so many layers or, as its heads read it, at the end."""
        network, block = self.network(), self.shape.block
        rows = [prompt_of(p, block) if self.needs_history else square_ids(p) for p in positions]
        pooled = torch.empty(len(rows), self.shape.d_model, device=network.device)
        by_length = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        for batch in in_batches(by_length, AT_ONCE):
            tokens = network.pad([rows[index] for index in batch])
            states, is_real = self._states(tokens, layer), (tokens != 0)[..., None]
            if layer is None:
                states = self.get_submodule("ln_f")(states)
            mean = (states * is_real).sum(1) / is_real.sum(1)
            pooled[list(batch)] = mean if self.pooling == "mean" else states[:, 0]
        return pooled

    @torch.no_grad()
    def _head(self, name: str, positions: Sequence[Position]) -> Tensor:
        output: Tensor = self.get_submodule(f"heads.{name}")(self.hidden(positions))
        return output.squeeze(1).cpu()


class EncoderWithHeads(PositionEncoder):
    value_for = "white"

    def value(self, positions: Sequence[Position]) -> list[float]:
        return self._head("value.proj", positions).tanh().tolist()

    def blunder(self, positions: Sequence[Position]) -> list[float]:
        """The probability that the last move was one."""
        return self._head("blunder.proj", positions).sigmoid().tolist()

    def result(self, positions: Sequence[Position]) -> list[list[float]]:
        """The probabilities that White wins, of a draw, and that Black wins."""
        return self._head("result.proj", positions).softmax(1).tolist()


class RewardModel(PositionEncoder):
    value_for = "white"

    def value(self, positions: Sequence[Position]) -> list[float]:
        """The rewards. One that is for the mover is for the side that has just moved."""
        rewards = self._head("head", positions)
        return (rewards if self.value_for == "white" else -rewards).tolist()


def is_encoder(config: dict[str, Any], weights: Weights) -> bool:
    named = config.get("model_type") in ("rukh-position-encoder", "rukh-reward")
    return named or "input" in config or any(name.startswith("encoder.") for name in weights)


def without_tied_head(weights: Weights) -> Weights:
    trunk = "encoder." if "encoder.tokens.weight" in weights else ""
    return tensors.without_tied_head(weights, f"{trunk}mlm_head.weight", f"{trunk}tokens.weight")


def build_encoder(path: Path, config: dict[str, Any], weights: Weights) -> PositionEncoder:
    """The encoder of a Hub ``config``, or of a checkpoint's shape, pooling and point of view."""
    keys = _DEFAULTS | config | (config.get("encoder") or {})
    for key, known in _CHOICES.items():
        if (keys.get(key) or known[0]) not in known:
            raise InputError(f"{path}: its {key} is {keys[key]!r}, not {' or '.join(known)}")
    reads, pooling, side = (str(keys.get(key) or known[0]) for key, known in _CHOICES.items())
    shape = checked_shape(path, keys)
    if reads == "squares":
        shape = dataclasses.replace(
            shape, vocab_size=_SQUARE_IDS, block=_SQUARE_TOKENS, tie_embeddings=False
        )
    elif shape.vocab_size != len(TOKENS) or keys.get("vocab_hash") not in (None, VOCAB_HASH):
        raise InputError(f"{path}: its vocabulary or its vocab_hash is not Rukh's 2,030 tokens")
    own = {}
    for name, tensor in (without_tied_head(weights) if shape.tie_embeddings else weights).items():
        renamed = name.removeprefix("encoder.").replace("mlm_head", "lm_head")
        own[f"heads.{name}" if name.rpartition(".")[0] in _HEADS else renamed] = tensor
    kind, heads = PositionEncoder, []
    if "heads.head.weight" in own:
        kind, heads = RewardModel, ["head"]
    elif any(name.startswith("heads.") for name in own):
        kind, heads = EncoderWithHeads, [name for name in _HEADS if name != "head"]
    sizes = shape.tensors()
    for head in heads:
        sizes[f"heads.{head}.weight"] = (_HEADS[head], shape.d_model)
        sizes[f"heads.{head}.bias"] = (_HEADS[head],)
    tensors.check_sizes(path, own, sizes)
    encoder = kind(shape, own, needs_history=reads == "moves", pooling=pooling)
    if isinstance(encoder, RewardModel):
        encoder.value_for = side
    return encoder
