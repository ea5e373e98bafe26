"""Puzzles from Lichess's CSV, the layouts that add the game, and Rukh's parquet."""

import itertools
import re
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import chess

from pytest_rukh._chess.data.chess_files import bare_layout, chess_table
from pytest_rukh._chess.data.drawn_games import replay
from pytest_rukh._chess.data.pgn import (
    PgnGame,
    UnusableError,
    in_plain_signs,
    rating_in,
    split_games,
)
from pytest_rukh._chess.data.unusable import Provenance, Unusables
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.machine.cpu import computed_ahead

BANDS = {"<1000": 0, "1000-1500": 1000, "1500-2000": 1500, "2000+": 2000}


class Puzzle(TypedDict):
    """A puzzle. ``line`` starts with the opponent's move; a known ``history`` leads to ``fen``."""

    id: str
    fen: str
    line: list[str]
    rating: int
    history: list[str] | None
    white_elo: int | None
    black_elo: int | None


class PuzzleSet(TypedDict):
    """A file's puzzles. Their ``themes``, by id, are apart so as to stay out of the fingerprint."""

    puzzles: list[Puzzle]
    themes: dict[str, list[str]]
    provenance: Provenance


def band_of(rating: int, lower_edges: dict[str, int]) -> str:
    return [band for band, edge in lower_edges.items() if rating >= edge][-1]


def _is_from_lichess(cells: list[str]) -> bool:
    """Whether a line is Lichess's. Older dumps, and any cut from a dump, have no header."""
    if not 8 <= len(cells) <= len(_LICHESS.columns):
        return False
    return cells[1].count("/") == 7 and all(re.fullmatch(r"-?\d+", cell) for cell in cells[3:7])


_LICHESS = bare_layout(
    [
        *("puzzleid", "fen", "moves", "rating", "ratingdeviation", "popularity", "nbplays"),
        *("themes", "gameurl", "openingtags", "openingvariation"),
    ],
    _is_from_lichess,
)


def read_puzzles(path: Path, pool: int, encoding: str | None = None, cores: int = 1) -> PuzzleSet:
    table = chess_table(path, ["fen", "moves", "rating"], _LICHESS, encoding)
    tested = (entry for entry in table if str(entry.values.get("split")).lower() != "train")
    entries = list(itertools.islice(tested, pool))
    calls = [partial(_puzzle, _id(values, n), values) for n, (_, values) in enumerate(entries, 1)]
    parses, unusable = computed_ahead(calls, cores), Unusables()
    puzzles: dict[str, Puzzle] = {}
    themes: dict[str, list[str]] = {}
    for number, (place, values) in enumerate(entries, 1):
        name = _id(values, number)
        with unusable.noting(f"{place} ({name[:40]})"):
            if name in puzzles:
                raise UnusableError("repeated id")
            puzzles[name] = parses[number - 1]()
            listed = values.get("themes") or values.get("theme") or ""
            themes[name] = re.findall(r"[\w-]+", str(listed))
    if not puzzles:
        raise InputError(f"{path}: no usable puzzle among {len(entries)}{unusable.why_nothing()}")
    more = next(tested, None) is not None
    provenance = unusable.provenance(len(entries), len(puzzles), more_in_file=more)
    return PuzzleSet(puzzles=list(puzzles.values()), themes=themes, provenance=provenance)


def _id(values: dict[str, Any], number: int) -> str:
    return str(values.get("puzzleid") or f"#{number}")


def board_from(fen: str) -> chess.Board:
    try:
        board = chess.Board(fen)
    except ValueError:
        board = chess.Board.empty()
    if len(fen.split()) < 4 or not board.is_valid():
        raise UnusableError(f"bad FEN: {fen[:100]!r}")
    return board


def _rating(value: object) -> int | None:
    """A whole rating, also as a spreadsheet writes it: 1500.0, 1,500, 1 500 or 1.500E+03."""
    if value in (None, "", "?"):
        return None
    if re.fullmatch(r"\d\.\d{3,}[eE]\+?0?[23]", str(value)):
        return round(float(str(value)))
    if not (found := re.fullmatch(r"(\d{1,4}|\d[\s,.'’]\d{3})(?:[.,]0{1,2})?", str(value))):
        raise UnusableError(f"bad rating: {str(value)[:20]!r}")
    return int(re.sub(r"\D", "", found[1]))


def _puzzle(name: str, values: dict[str, Any]) -> Puzzle:
    board = board_from(in_plain_signs(values["fen"] or ""))
    line = replay(board.copy(), (values["moves"] or "").split())
    if not line or len(line) % 2:
        raise UnusableError("odd line: expected the opponent's move first and the solver's last")
    if (rating := _rating(values["rating"])) is None:
        raise UnusableError("no rating")
    game = PgnGame(0)
    history = None
    if prefix := values.get("prefixuci"):
        history = _up_to(board, replay(chess.Board(), prefix.split()))
    elif text := values.get("pgn") or values.get("pgnpartial") or values.get("movetext"):
        game = next(split_games(text.splitlines(), name), game)
        game.last_in_file = False
        history = _up_to(board, game.moves())
    return Puzzle(
        id=name,
        fen=board.fen(),
        line=line,
        rating=rating,
        history=history,
        white_elo=_rating(values.get("whiteelo")) or rating_in(game.tags.get("whiteelo")),
        black_elo=_rating(values.get("blackelo")) or rating_in(game.tags.get("blackelo")),
    )


def _up_to(target: chess.Board, moves: list[str]) -> list[str]:
    """The game as far as the puzzle's position. If that comes twice, the move number decides."""
    board, epd, plies = chess.Board(), target.epd(), []
    for ply, uci in enumerate(moves, 1):
        board.push(chess.Move.from_uci(uci))
        if board.occupied == target.occupied and board.epd() == epd:
            plies.append(ply)
    if not plies:
        raise UnusableError("its game never reaches its FEN")
    return moves[: target.ply() if target.ply() in plies else plies[-1]]
