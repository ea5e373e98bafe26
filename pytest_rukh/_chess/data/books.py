"""Opening books, and finding moves that lead to a book's position."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

import chess

from pytest_rukh._chess.data.chess_files import chess_lines, chess_table, is_table
from pytest_rukh._chess.data.drawn_games import replay
from pytest_rukh._chess.data.pgn import PgnGame, UnusableError, split_games
from pytest_rukh._chess.data.puzzle_files import board_from
from pytest_rukh._chess.data.unusable import Unusables
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import format_of

BOOK_POOL = 100_000
_COLUMNS = ("pgn", "moves", "uci", "fen", "epd", "opening")  # the first that a table has is read
_MAX_PLIES, _MAX_UNNUMBERED_PLIES, _MAX_NODES = 12, 8, 20_000


class Opening(TypedDict):
    """Moves from the initial position or, when ``fen`` is set, from there."""

    fen: str | None
    moves: list[str]


class Book:
    def __init__(self, path: Path) -> None:
        self.entries = list(itertools.islice(_entries(path), BOOK_POOL))
        self.unusable = Unusables()
        if not self.entries:
            raise InputError(f"{path}: no openings found")

    def opening(self, index: int, *, needs_history: bool) -> Opening | None:
        place, entry = self.entries[index]
        with self.unusable.noting(place):
            if isinstance(entry, PgnGame):
                if not (fen := entry.tags.get("fen")) or entry.movetext.strip() not in ("", "*"):
                    if not (played := entry.moves()):
                        raise UnusableError("no moves")
                    return Opening(fen=None, moves=played)
                entry = fen
            fields = entry.replace(";", " ").split()
            clocks = fields[4:6] if "".join(fields[4:6]).isdecimal() else []
            board = board_from(" ".join(fields[:4] + clocks))
            if (moves := moves_to(board)) is not None:
                return Opening(fen=None, moves=replay(chess.Board(), moves))
            if needs_history:
                raise UnusableError("no moves found that lead to it, and a player needs them")
            return Opening(fen=board.fen(), moves=[])
        return None


def _entries(path: Path) -> Iterator[tuple[str, PgnGame | str]]:
    lines = chess_lines(path)
    if format_of(path) in (".epd", ".fen"):
        yield from ((f"line {n}", line) for n, line in enumerate(lines, 1) if line.count("/") >= 3)
    elif is_table(path, _COLUMNS):
        for place, values in chess_table(path, (), optional=_COLUMNS):
            if not (column := next((name for name in _COLUMNS if name in values), None)):
                raise InputError(f"{path}: its header has none of {', '.join(_COLUMNS)}")
            cell = str(values[column] or "")
            yield place, cell if cell.count("/") >= 7 else PgnGame(0, movetext=cell)
    else:
        yield from ((f"line {game.line}", game) for game in split_games(lines, path))


def moves_to(target: chess.Board) -> list[str] | None:
    """Moves that lead to a position: as many as its move number says, or the fewest found."""
    is_numbered = target.fullmove_number != 1
    longest = min(target.ply(), _MAX_PLIES) if is_numbered else _MAX_UNNUMBERED_PLIES
    board, wanted = chess.Board(), target.epd()
    dead_ends: set[tuple[int, str]] = set()

    def search(plies: int) -> bool:
        if not plies:
            return board.epd() == wanted
        if (key := (plies, board.epd())) in dead_ends or len(dead_ends) > _MAX_NODES:
            return False
        for move in sorted(board.legal_moves, key=chess.Move.uci):
            board.push(move)
            if _within_reach(board, target, plies - 1) and search(plies - 1):
                return True
            board.pop()
        dead_ends.add(key)
        return False

    found = any(search(plies) for plies in range(target.ply(), longest + 1, 2))
    return [move.uci() for move in board.move_stack] if found else None


def _within_reach(board: chess.Board, target: chess.Board, plies: int) -> bool:
    """Whether so many plies could lead to the target.

    A move fills one square, or two by castling, and nothing taken or pushed comes back.
    """
    for side in chess.COLORS:
        moves_left = (plies + (board.turn == side)) // 2
        unfilled = {
            piece: target.pieces_mask(piece, side) & ~board.pieces_mask(piece, side)
            for piece in chess.PIECE_TYPES
        }
        castles = bool(unfilled[chess.KING] and unfilled[chess.ROOK])
        if sum(mask.bit_count() for mask in unfilled.values()) - castles > moves_left:
            return False
        home = chess.BB_RANK_2 if side else chess.BB_RANK_7
        lost = board.occupied_co[side].bit_count() < target.occupied_co[side].bit_count()
        if lost or unfilled[chess.PAWN] & home:
            return False
    return True
