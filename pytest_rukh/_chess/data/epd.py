"""Test positions: EPD with ``bm`` and ``am``, one FEN a line, or a table with a FEN column."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

import chess

from pytest_rukh._chess.data.chess_files import bare_layout, chess_lines, chess_table, is_table
from pytest_rukh._chess.data.pgn import UnusableError, in_plain_signs
from pytest_rukh._chess.data.puzzle_files import board_from
from pytest_rukh._chess.data.unusable import Provenance, Unusables
from pytest_rukh._chess.players.parse_move import read_text
from pytest_rukh._core.errors import InputError

_FEN = re.compile(
    r"""(?:\d+[.)]?\s+)?"?                  # a list's numbering, or a spreadsheet's quote
    (?P<position>\S+\s+[wb]\s+\S+\s+[\w-]+)
    (?P<clocks>\s+\d+\s+\d+)?"?""",
    re.VERBOSE,
)
_OPERATION = re.compile(r'(?:"[^"]*"|[^;])+')
_LIKE_A_FEN = re.compile(r"/.*/.*/|\w\s+[wb]\s+[KQkq–-]+(\s|$)")
_PLAIN_QUOTES = str.maketrans("“”„", '"""')
_COMMENT = re.compile(r"c\d", re.IGNORECASE)  # an opcode, though c7 could also be a move
_ONLY_FENS = bare_layout(["fen"], lambda cells: len(cells) == 1 and bool(_FEN.match(cells[0])))
_OPERATION_OF_COLUMN = {"bm": "bm", "bestmove": "bm", "am": "am", "avoidmove": "am"}


class PosedPosition(TypedDict):
    """A test position. With neither ``best`` nor ``avoid``, its file names no right move."""

    id: str
    fen: str
    best: list[str]
    avoid: list[str]


class PositionSet(TypedDict):
    positions: list[PosedPosition]
    provenance: Provenance


def read_positions(path: Path, pool: int, encoding: str | None = None) -> PositionSet:
    lines = (_table_as_lines if is_table(path, ["fen"], encoding) else _lines)(path, encoding)
    unusable = Unusables()
    found: dict[str, PosedPosition] = {}
    read = 0
    for read, (place, line) in enumerate(itertools.islice(lines, pool), 1):
        with unusable.noting(place):
            position = _position(in_plain_signs(line).translate(_PLAIN_QUOTES))
            if not position["id"] or position["id"] in found:
                position["id"] += f"#{read}"
            found[position["id"]] = position
    if not found:
        raise InputError(f"{path}: no usable EPD or FEN among {read} lines{unusable.why_nothing()}")
    provenance = unusable.provenance(read, len(found), more_in_file=next(lines, None) is not None)
    return PositionSet(positions=list(found.values()), provenance=provenance)


def _lines(path: Path, encoding: str | None) -> Iterator[tuple[str, str]]:
    """The file's lines with their places, but for titles and comments."""
    for number, raw in enumerate(chess_lines(path, encoding), 1):
        line = raw.strip().lstrip("\ufeff")
        if _LIKE_A_FEN.search(line[:200]) and not line.startswith(("#", "%", ";", "//")):
            yield f"line {number}", line


def _table_as_lines(path: Path, encoding: str | None) -> Iterator[tuple[str, str]]:
    for place, values in chess_table(path, ["fen"], _ONLY_FENS, encoding):
        parts = [str(values["fen"] or "").strip()]
        for column, operation in _OPERATION_OF_COLUMN.items():
            if values.get(column):
                parts.append(f"{operation} {_as_one_operand(values[column])}")
        if values.get("id") not in (None, ""):
            name = str(values["id"]).translate(_PLAIN_QUOTES).replace('"', "'")
            parts.append(f'id "{name}"')
        yield place, "; ".join(parts)


def _as_one_operand(moves: object) -> str:
    """A cell's moves as words. It may hold a list, or part them with semicolons."""
    return " ".join(map(str, moves)) if isinstance(moves, list) else str(moves).replace(";", " ")


def _position(line: str) -> PosedPosition:
    if not (fen := _FEN.match(line)):
        raise UnusableError(f"bad FEN: {line[:100]!r}")
    board = board_from(fen["position"] + (fen["clocks"] or ""))
    if not any(board.legal_moves):
        raise UnusableError("no legal move")
    operands: dict[str, str] = {}
    for operation in _OPERATION.findall(line[fen.end() :]):
        if not (words := operation.strip(", \t").split(maxsplit=1)):
            continue
        name = words[0].strip('":,')
        if not (_COMMENT.fullmatch(name) and words[1:]) and read_text(board, name).move:
            raise UnusableError(f"a bare move: write `bm {name};` or `am {name};`")
        operands[name.lower()] = " ".join([operands.get(name.lower(), ""), *words[1:]]).strip()
        if name.lower() not in ("bm", "am") and _hides_moves(" ".join(words[1:])):
            raise UnusableError(f"a missing semicolon: after `{name[:20]}`")
    if operands.get("hmvc", "").isdecimal():
        board.halfmove_clock = int(operands["hmvc"][:9])
    if operands.get("fmvn", "").isdecimal():
        board.fullmove_number = max(int(operands["fmvn"][:9]), 1)
    best, avoid = _moves(board, operands.get("bm")), _moves(board, operands.get("am"))
    if set(best) & set(avoid):
        raise UnusableError("a move is both best and to be avoided")
    name = operands.get("id", "").strip('"')[:80]
    return PosedPosition(id=name, fen=board.fen(), best=best, avoid=avoid)


def _hides_moves(operands: str) -> bool:
    return bool({"bm", "am"} & set(re.sub(r'"[^"]*"', " ", operands).lower().split()))


def _moves(board: chess.Board, operands: str | None) -> list[str]:
    if operands is None:
        return []
    moves = []
    for word in re.sub(r",|\s[+#!?]+(?!\S)", " ", operands).split() or [""]:
        if not (move := read_text(board, word).move):
            raise UnusableError(f"bad move: {word[:20]!r} in {board.fen()}")
        moves.append(move.uci())
    return moves
