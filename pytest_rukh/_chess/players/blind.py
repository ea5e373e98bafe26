"""Players that know nothing of chess beyond its rules."""

import zlib
from collections.abc import Callable, Mapping, Sequence

import chess

from pytest_rukh._chess.players.base import Answer, Attempt, Player, Traits, Turn, legal_moves
from pytest_rukh._suite.sampling import Sampling

Preference = Callable[[chess.Board, chess.Move], float]


class _Ranked(Answer):
    def __init__(self, turn: Turn, prefer: Preference) -> None:
        board = turn.position.board
        logits = {move: prefer(board, move) for move in legal_moves(board)}
        self._ranking = sorted(logits, key=lambda move: (-logits[move], turn.rng.random()))
        super().__init__(turn, Attempt.legal(self._ranking[0]), logits)

    def top(self, count: int) -> list[str]:
        return [move.uci() for move in self._ranking[:count]]


class BlindPlayer(Player):
    """Ranks the legal moves by a fixed preference and draws lots on ties: by default, on all."""

    traits = Traits(distribution=True, masked=True, legal_by_nature=True)

    def __init__(self, prefer: Preference = lambda _board, _move: 0.0) -> None:
        self._prefer = prefer

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list[Answer]:  # noqa: ARG002
        return [_Ranked(turn, self._prefer) for turn in turns]


def longest_san(board: chess.Board, move: chess.Move) -> float:
    return len(board.san(move))


def fold_of(board: chess.Board) -> int:
    return zlib.crc32(board.occupied.to_bytes(8, "little")) & 1


def most_frequent(counts_by_fold: Sequence[Mapping[str, int]]) -> Preference:
    """Prefers the moves played most in the other half of the positions, never in this one."""
    return lambda board, move: counts_by_fold[1 - fold_of(board)].get(move.uci(), 0)
