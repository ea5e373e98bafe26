"""How lc0 shows a game to a network, and where it finds each move in the policy.

Both are from the mover's side, so for Black the ranks are flipped. The input is that of
``src/neural/encoder.cc`` in lc0, with its default of inventing a history only for a bare FEN.
"""

from collections.abc import Sequence
from typing import NamedTuple

import chess
import numpy as np
from numpy.typing import NDArray

from pytest_rukh._chess.players.base import Position

INPUT_PLANES, POLICY_PLANES = 112, 80
_HISTORY, _HALFMOVE_PLANE = 8, 109
_QUEEN_STEPS = ((0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1))
_KNIGHT_STEPS = ((1, 2), (2, 1), (2, -1), (1, -2), (-1, -2), (-2, -1), (-2, 1), (-1, 2))
# The plane of a convolutional policy for each (files, ranks) that a piece can move by.
_PLANE_OF_STEP = {
    **{
        (files * distance, ranks * distance): 7 * direction + distance - 1
        for direction, (files, ranks) in enumerate(_QUEEN_STEPS)
        for distance in range(1, 8)
    },
    **{step: 56 + direction for direction, step in enumerate(_KNIGHT_STEPS)},
}
_PROMOTION_PLANES = (chess.ROOK, chess.BISHOP, chess.QUEEN)


class PolicyMove(NamedTuple):
    origin: chess.Square
    target: chess.Square
    promotion: chess.PieceType | None = None

    @property
    def step(self) -> tuple[int, int]:
        return self.target % 8 - self.origin % 8, self.target // 8 - self.origin // 8

    def convolutional_index(self) -> int:
        plane = _PLANE_OF_STEP[self.step]
        if self.promotion:
            plane = 64 + 3 * (self.step[0] + 1) + _PROMOTION_PLANES.index(self.promotion)
        return 64 * plane + self.origin


def _classical_moves() -> list[PolicyMove]:
    every = [PolicyMove(origin, target) for origin in range(64) for target in range(64)]
    plain = [move for move in every if move.step in _PLANE_OF_STEP]
    promotions = [
        move._replace(promotion=piece)
        for move in plain
        if move.origin // 8 == 6 and move.step in ((-1, 1), (0, 1), (1, 1))
        for piece in (chess.QUEEN, chess.ROOK, chess.BISHOP)
    ]
    return plain + promotions


CLASSICAL_MOVES = _classical_moves()  # the 1,858 outputs of a dense policy, in order


def policy_move(board: chess.Board, move: chess.Move) -> PolicyMove:
    """A move as lc0 names it: castling takes the rook, and a knight's promotion is bare."""
    origin, target = move.from_square, move.to_square
    if board.is_castling(move):
        target = chess.square(7 if target > origin else 0, chess.square_rank(origin))
    flip = 0 if board.turn == chess.WHITE else 56
    promotion = None if move.promotion == chess.KNIGHT else move.promotion
    return PolicyMove(origin ^ flip, target ^ flip, promotion)


class _Frame(NamedTuple):
    """One position of the history: six bitboards for each side, pawns first."""

    white: tuple[int, ...]
    black: tuple[int, ...]
    repeated: bool = False

    @classmethod
    def of(cls, board: chess.BaseBoard) -> "_Frame":
        kinds = board.pawns, board.knights, board.bishops, board.rooks, board.queens, board.kings
        white, black = board.occupied_co[chess.WHITE], board.occupied_co[chess.BLACK]
        return cls(tuple(kind & white for kind in kinds), tuple(kind & black for kind in kinds))


def _invented_past(start: chess.Board) -> list[_Frame]:
    """The first position over and over, with a double step that allows en passant taken back."""
    if start.epd() == chess.Board().epd():
        return []
    before = start.copy(stack=False)
    if start.ep_square and start.has_pseudo_legal_en_passant():
        forward = 8 if start.turn == chess.BLACK else -8
        pawn = before.remove_piece_at(start.ep_square + forward)
        before.set_piece_at(start.ep_square - forward, pawn)
    return [_Frame.of(before)] * (_HISTORY - 1)


class History:
    """A game's positions. Asked for a later one of the same game, it plays only the new moves."""

    _moves: tuple[str, ...]

    def __init__(self) -> None:
        self._restart(chess.STARTING_FEN)

    def bitboards(self, position: Position) -> list[int]:
        """The 112 planes, with that of the fifty-move count left empty."""
        board = position.board
        if position.moves is None:
            self._follow(board.root().fen(), tuple(move.uci() for move in board.move_stack))
        else:
            self._follow(chess.STARTING_FEN, position.moves)
        planes: list[int] = []
        for white, black, repeated in reversed(self._frames[-_HISTORY:]):
            planes += white + black if board.turn == chess.WHITE else black + white
            planes.append(chess.BB_ALL if repeated else 0)
        planes += [0] * (13 * _HISTORY - len(planes))
        flags = [
            has_right(side)
            for side in (board.turn, not board.turn)
            for has_right in (
                board.has_queenside_castling_rights,
                board.has_kingside_castling_rights,
            )
        ]
        flags += [board.turn == chess.BLACK, False, False, True]
        return planes + [chess.BB_ALL if flag else 0 for flag in flags]

    def _follow(self, start: str, moves: tuple[str, ...]) -> None:
        if start != self._start or moves[: len(self._moves)] != self._moves:
            self._restart(start)
        for uci in moves[len(self._moves) :]:
            self._board.push(chess.Move.from_uci(uci))
            self._record()
        self._moves = moves

    def _restart(self, start: str) -> None:
        self._start, self._board = start, chess.Board(start)
        self._moves = ()
        self._frames = _invented_past(self._board)
        self._seen: set[object] = set()
        self._record()

    def _record(self) -> None:
        board, frame = self._board, _Frame.of(self._board)
        key = frame, board.turn, board.castling_rights, board.has_pseudo_legal_en_passant()
        self._frames.append(frame._replace(repeated=key in self._seen))
        self._seen.add(key)


def input_planes(
    boards: Sequence[chess.Board], bitboards: Sequence[Sequence[int]]
) -> NDArray[np.float32]:
    """(positions, 112, rank, file)."""
    ranks = np.array(bitboards, dtype="<u8").view(np.uint8).reshape(len(boards), INPUT_PLANES, 8)
    black = np.array([board.turn == chess.BLACK for board in boards])
    ranks[black] = ranks[black, :, ::-1]
    planes = np.unpackbits(ranks[..., None], axis=-1, bitorder="little").astype(np.float32)
    planes[:, _HALFMOVE_PLANE] = np.array([b.halfmove_clock for b in boards])[:, None, None]
    return planes
