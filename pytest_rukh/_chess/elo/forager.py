"""A fixed player that owes nothing to any engine, and so carries the scale between versions.

Its rating is in the shipped calibration: any change to how it moves means calibrating again.
"""

from collections.abc import Sequence

import chess

from pytest_rukh._chess.players.base import Answer, Attempt, Player, Traits, Turn, legal_moves
from pytest_rukh._suite.sampling import Sampling

_MATE, _NOISE_CP, _CAPTURE_PLIES = 10_000, 12, 4
_WORTH = (0, 100, 310, 320, 500, 900, 0)
_CENTRE_CP = (0, 3, 10, 7, 2, 2, -8)


def _worth(piece: int, square: int, colour: bool) -> int:
    rank, file = divmod(square, 8)
    centre = min(file, 7 - file) + min(rank, 7 - rank)
    advance = (rank if colour else 7 - rank) ** 2 * 2 if piece == chess.PAWN else 0
    return _WORTH[piece] + _CENTRE_CP[piece] * centre + advance


_TABLE = [[[_worth(p, s, bool(c)) for s in range(64)] for p in range(7)] for c in range(2)]


def _gain(board: chess.Board, move: chess.Move) -> int:
    ours, piece = _TABLE[board.turn], board.piece_type_at(move.from_square) or 0
    gain = ours[move.promotion or piece][move.to_square] - ours[piece][move.from_square]
    if victim := board.piece_type_at(move.to_square):
        gain += _TABLE[not board.turn][victim][move.to_square]
    return gain + 60 * board.is_castling(move)


def _exchanges(board: chess.Board, floor: float, ceiling: float, plies: int) -> float:
    """What the side to move can still win by captures, or loses by having to escape a check."""
    in_check = board.is_check()
    moves = list(board.legal_moves if in_check else board.generate_legal_captures())
    if in_check and not moves:
        return -_MATE
    if not plies:
        return 0
    floor = floor if in_check else max(floor, 0)
    for gain, move in sorted(((_gain(board, m), m) for m in moves), key=lambda pair: -pair[0]):
        if floor >= ceiling or gain <= floor:
            break
        board.push(move)
        floor = max(floor, gain - _exchanges(board, gain - ceiling, gain - floor, plies - 1))
        board.pop()
    return floor


def _choose(turn: Turn) -> chess.Move:
    board = turn.position.board
    moves = [(_gain(board, m) + _NOISE_CP * turn.rng.random(), m) for m in legal_moves(board)]
    best_score, best = -2.0 * _MATE, moves[0][1]
    for gain, move in sorted(moves, key=lambda pair: -pair[0]):
        board.push(move)
        if gain > best_score or board.is_check():
            score = gain - _exchanges(board, -2 * _MATE, gain - best_score, _CAPTURE_PLIES)
            if board.halfmove_clock > 3 and board.is_repetition(2):
                score -= 50
            if score > best_score:
                best_score, best = score, move
        board.pop()
    return best


class Forager(Player):
    """Looks one move ahead and plays out the captures."""

    traits = Traits(masked=True)

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list[Answer]:  # noqa: ARG002
        return [Answer(turn, Attempt.legal(_choose(turn))) for turn in turns]
