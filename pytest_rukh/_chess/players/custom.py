"""The ``python:`` protocol, by which any model becomes a player."""

import dataclasses
import functools
import random
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

import chess
import numpy as np

from pytest_rukh._chess.players.base import (
    MAX_PLIES,
    Answer,
    Player,
    Position,
    Traits,
    Turn,
    random_move,
)
from pytest_rukh._chess.players.logits import KING_TAKES_ROOK, LogitPlayer, Logits
from pytest_rukh._chess.players.look_ahead import LookAheadPlayer
from pytest_rukh._chess.players.parse_move import read_text
from pytest_rukh._core.errors import (
    InputError,
    MeasurementError,
    TimedOut,
    UsersCodeError,
    users_code,
)
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._suite.sampling import Sampling

_MAX_BATCH, _PROBE_PLIES = 256, 24


def as_vocabulary(given: Any) -> list[str]:
    """From a list of moves, or a mapping between moves and indices in either direction."""
    if isinstance(given, Set):
        raise InputError("`vocabulary` is a set, which has no order; give a list")
    if isinstance(given, Mapping):
        is_by_index = all(isinstance(key, int | np.integer) for key in given)
        by_index = given if is_by_index else {index: move for move, index in given.items()}
        if set(by_index) != set(range(len(given))):
            raise InputError(f"`vocabulary` must number its moves from 0 to {len(given) - 1}")
        given = [by_index[index] for index in range(len(given))]
    moves = [move.uci() if isinstance(move, chess.Move) else move for move in given]
    if not all(isinstance(move, str) for move in moves):
        raise InputError("`vocabulary` must hold moves as UCI text, such as 'e2e4'")
    return moves


def as_logits(given: Any) -> Logits:
    if hasattr(given, "detach"):
        given = given.detach().float().cpu().numpy()
    try:
        return np.array(given, dtype=np.float32)
    except (TypeError, ValueError):
        wanted = "one array of (positions, vocabulary), and nothing beside it"
        raise MeasurementError(f"`logits` must give {wanted}, not {given!r:.60}") from None


def are_probabilities(logits: Logits) -> bool:
    is_spread = np.count_nonzero(logits) > len(logits)  # a lone 1 among zeros is only a choice
    return bool(is_spread and logits.min() >= 0 and np.allclose(logits.sum(axis=1), 1, atol=0.01))


def masked(logits: Logits, boards: Sequence[chess.Board], ids: Mapping[str, int]) -> Logits:
    """With nothing left for illegal moves, except where the vocabulary has no legal one."""
    kept = np.full_like(logits, -np.inf)
    for row, board in enumerate(boards):
        names = [move.uci() for move in board.legal_moves]
        names += [KING_TAKES_ROOK[move.uci()] for move in board.generate_castling_moves()]
        legal = [ids[name] for name in names if name in ids]
        if legal and np.isfinite(logits[row, legal].max()):
            kept[row, legal] = logits[row, legal]
        else:
            kept[row] = logits[row]
    return kept


def _traits(model: object, *, distribution: bool) -> Traits:
    return Traits(
        needs_history=bool(getattr(model, "needs_history", True)),
        masked=bool(getattr(model, "masked", False)),
        repeatable=bool(getattr(model, "repeatable", True)),
        max_plies=int(getattr(model, "max_plies", MAX_PLIES)),
        distribution=distribution,
        ranks_all_moves=distribution,
    )


def _copies(turns: Sequence[Turn]) -> list[Position]:
    """The model may do as it likes with its boards."""
    return [dataclasses.replace(p, board=p.board.copy(stack=False)) for p, _, _ in turns]


def _ask(call: Callable[[Sequence[Turn]], Any], turns: Sequence[Turn]) -> Any:
    try:
        return users_code(call, turns)
    except UsersCodeError as failure:
        raise UsersCodeError(failure.error, _place_of(failure, call, turns)) from failure.error


def _place_of(
    failure: UsersCodeError, call: Callable[[Sequence[Turn]], Any], turns: Sequence[Turn]
) -> str:
    """The first position that fails by itself in the same way, if one does."""
    suspects = () if isinstance(failure.error, TimedOut) else turns
    for turn in suspects:
        try:
            users_code(call, [turn])
        except UsersCodeError as alone:
            if type(alone.error) is type(failure.error):
                return f"in the position {turn.position.board.fen()}"
            break
    return f"in a batch of {len(turns)} that starts with {turns[0].position.board.fen()}"


def _values(model: Any, positions: Sequence[Position]) -> list[float]:
    """For the side to move, also where the model says ``value_for = "white"``."""
    side = getattr(model, "value_for", "mover")
    if side not in ("mover", "white"):
        raise MeasurementError(f"`value_for` is 'mover' or 'white', not {side!r:.40}")
    rng, values = random.Random(0), []
    for at in range(0, len(positions), _MAX_BATCH):
        turns = [Turn(position, rng) for position in positions[at : at + _MAX_BATCH]]
        given = _ask(lambda asked: model.value(_copies(asked)), turns)
        for turn, value in zip(turns, _one_number_each(given, turns), strict=True):
            is_opponents = side == "white" and turn.position.board.turn == chess.BLACK
            values.append(-value if is_opponents else value)
    return values


def _one_number_each(given: Any, turns: Sequence[Turn]) -> list[float]:
    if hasattr(given, "detach"):
        given = given.detach().cpu().double().numpy()
    try:
        numbers = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise MeasurementError(f"`value` must give numbers, not {given!r:.60}") from None
    if numbers.size != len(turns):
        shape = f"the shape {numbers.shape} for {len(turns)} positions"
        raise MeasurementError(f"`value` must give one number a position, and gave {shape}")
    if not (sound := np.isfinite(numbers.ravel())).all():
        fen = turns[int(sound.argmin())].position.board.fen()
        raise MeasurementError(f"the model gave a NaN or infinite value in {fen}")
    return [float(number) for number in numbers.ravel()]


def _has_values(model: object) -> bool:
    return callable(getattr(model, "value", None))


class _Custom(Player):
    _model: Any

    def values(self, positions: Sequence[Position]) -> list[float] | None:
        return _values(self._model, positions) if _has_values(self._model) else None


class _CustomLogits(_Custom, LogitPlayer):
    def __init__(self, model: Any) -> None:
        self._model, self.vocabulary = model, as_vocabulary(model.vocabulary)
        self.traits = _traits(model, distribution=True)
        self.needs_a_mask = self.gives_probabilities = False

    @property
    def flag(self) -> str | None:
        if not self.gives_probabilities:
            return None
        return "its `logits` look like probabilities, which spoils sampling and likelihood"

    def logits(self, turns: Sequence[Turn]) -> Logits:
        starts = range(0, len(turns), _MAX_BATCH)
        batches = [_ask(self._logits_of, turns[at : at + _MAX_BATCH]) for at in starts]
        return np.concatenate([as_logits(batch) for batch in batches])

    def checked_logits(self, turns: Sequence[Turn]) -> Logits:
        logits = super().checked_logits(turns)
        if not self.needs_a_mask:
            return logits
        return masked(logits, [turn.position.board for turn in turns], self.ids)

    def _logits_of(self, turns: Sequence[Turn]) -> Any:
        return self._model.logits(_copies(turns))


class _CustomMoves(_Custom):
    def __init__(self, model: Any) -> None:
        self._model = model
        self.traits = _traits(model, distribution=False)

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list[Answer]:
        def moves_of(asked: Sequence[Turn]) -> list[object]:
            return list(self._model.moves(_copies(asked), sampling, [turn.rng for turn in asked]))

        texts = _ask(moves_of, turns)
        if len(texts) != len(turns):
            raise MeasurementError(f"the model gave {len(texts)} moves for {len(turns)} positions")
        answers = []
        for turn, text in zip(turns, texts, strict=True):
            attempt = read_text(turn.position.board, "" if text is None else str(text))
            if self.traits.masked and not attempt.move:
                move = f"{text!r:.40} is not legal in {turn.position.board.fen()}"
                raise MeasurementError(f"the model says that it is `masked`, but {move}")
            answers.append(Answer(turn, attempt))
        return answers


def as_player(model: Any, address: str) -> tuple[Player | None, str | None]:
    """The player and, if it gives logits, a hash of them on fixed positions.

    That hash notices weights and code that the suite never named.
    """
    if hasattr(model, "logits") and hasattr(model, "vocabulary"):
        player, turns = _CustomLogits(model), _probe()
        logits = player.checked_logits(turns)
        legal = sum(turn.position.board.legal_moves.count() for turn in turns)
        # No model gives nothing at all to every other move unless it was shown the rules.
        is_all_legal = all(a.attempt.move for a in player.answer(turns, Sampling()))
        if is_all_legal and (logits > logits.max(axis=1, keepdims=True) - 1000).sum() == legal:
            player.traits = dataclasses.replace(player.traits, masked=True)
        else:
            player.needs_a_mask = player.traits.masked
        player.gives_probabilities = are_probabilities(logits)
        return player, digest(logits.tolist())
    if hasattr(model, "moves"):
        return _CustomMoves(model), None
    if _has_values(model):
        traits = _traits(model, distribution=False)
        return LookAheadPlayer(functools.partial(_values, model), traits), None
    if hasattr(model, "generate"):
        return None, None
    raise InputError(f"{address} has no `vocabulary` and `logits`, `moves`, `value` or `generate`")


def _probe() -> list[Turn]:
    board, rng, turns = chess.Board(), random.Random(0), []
    for _ in range(_PROBE_PLIES):
        history = tuple(move.uci() for move in board.move_stack)
        turns.append(Turn(Position(board.copy(), history), rng))
        board.push(random_move(turns[-1]))
    return turns
