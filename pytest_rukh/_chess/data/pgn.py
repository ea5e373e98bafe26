"""Splitting PGN into games cheaply, and replaying only the ones that are needed.

python-chess's reader is not used: it skips what it cannot read (``Sf3`` becomes the pawn move
``f3``) and ends a game at an empty line, so a game comes back changed or short with no error.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import chess

from pytest_rukh._core.errors import InputError

MAX_GAME_CHARS = 5_000_000
RESULTS = ("1-0", "0-1", "1/2-1/2", "½-½", "*")

_TAG = re.compile(r'\[\s*(\w+)\s+"((?:[^"\\]|\\.)*|.*)"\s*\]')
_ONE_TAG = re.compile(r'\[\w+ "[^"]*"\]\s*')
_COMMENT = re.compile(r"\{[^}]*\}|;[^\n]*")
_COMMENT_OR_OPEN = re.compile(r"\{[^}]*(?:\}|\Z)|;[^\n]*")
_MOVE_NUMBER = re.compile(r"(?<![\w/-])\d+\s*[.…]+|(?<!\S)[.…]+")
_ANNOTATION = re.compile(
    r"\$\d+|[!?□]+|e\.p\."
    r"|(?<!\S)(?:[+=/±∓⩲⩱∞-]{1,3}(?<!--)|T?N|D|RR)(?!\S)"  # a verdict, a novelty, a diagram
)
_EN_PASSANT = re.compile(r"(?<=[36]) ?e\.? ?p\b\.?")
_CLOCK = re.compile(r"\[%clk\s+(?:(\d+):)?(\d+):(\d+(?:\.\d+)?)\s*\]")
# Word processors turn hyphens into dashes, and books print pieces as figures.
_AS_TYPED = str.maketrans("‐‑‒–—−×♔♕♖♗♘♚♛♜♝♞", "------xKQRBNKQRBN")
_JOINED = re.compile(r'(?:(?<=[01½]\W[01½])|(?<=1/2)|(?<=\*))[ \t\ufeff]*(?=\[\w+ +")')
_ONCE_A_GAME = {"event", "round", "white", "black", "result"}
_STANDARD_VARIANTS = {"", "standard", "chess", "normal", "from position"}


class UnusableError(Exception):
    """One game or puzzle cannot be used. The rest of its file can."""


def rating_in(given: object) -> int | None:
    """The rating in a tag or a cell, as in 1500 or "1500.0". None for "?" and the like."""
    found = re.fullmatch(r"(\d{1,9})(\.0*)?", str(given).strip())
    return (int(found[1]) or None) if found else None


@dataclass
class PgnGame:
    """A game whose moves are still text. The names of its ``tags`` are in lower case."""

    line: int
    tags: dict[str, str] = field(default_factory=dict)
    movetext: str = ""
    last_in_file: bool = False
    spelt_tags: dict[str, str] = field(default_factory=dict)

    def moves(self) -> list[str]:
        """The main line from the initial position, in UCI."""
        if self.tags.get("variant", "").lower() not in _STANDARD_VARIANTS:
            raise UnusableError(f"variant: {self.tags['variant']}")
        if (self.tags.get("fen") or chess.STARTING_FEN).split()[:4] != _START:
            raise UnusableError("starts from a set-up position")
        words = _main_line(self.movetext)
        finished = bool(words) and words[-1] in RESULTS
        board = chess.Board()
        moves = [_push_san(board, word) for word in (words[:-1] if finished else words)]
        promised_more = self.last_in_file and not finished and "event" in self.tags
        if promised_more and not board.is_checkmate():
            raise UnusableError("cut short: the file ends before its result")
        return moves

    def clocks(self) -> list[float | None]:
        """The seconds that a ``[%clk]`` comment gives after each move of the main line."""
        if "%clk" not in self.movetext:
            return []

        def as_a_word(comment: re.Match[str]) -> str:
            if not (clock := _CLOCK.search(comment[0])):
                return " "
            hours, minutes, seconds = clock.groups(default="0")
            milliseconds = round(1000 * (3600 * int(hours) + 60 * int(minutes) + float(seconds)))
            return f" @{milliseconds} "

        clocks: list[float | None] = []
        for word in _main_line(_COMMENT.sub(as_a_word, self.movetext)):
            if not word.startswith("@"):
                clocks.append(None)
            elif clocks:
                clocks[-1] = int(word[1:]) / 1000
        return clocks


_START = chess.STARTING_FEN.split()[:4]


def in_plain_signs(text: str) -> str:
    """The text with plain hyphens and letters for the signs of a word processor or a book."""
    return text.translate(_AS_TYPED)


def split_games(lines: Iterable[str], source: object) -> Iterator[PgnGame]:
    game: PgnGame | None = None
    in_comment, last = False, 0  # the line of the last tag
    for number, line in _unjoined(lines):
        text = line.strip().lstrip("\ufeff")  # joined files carry a byte-order mark each
        if not text or (text[0] == "%" and not in_comment):
            continue
        # An Event tag also ends a comment that was never closed, so it spoils only one game.
        if _TAG.match(text) and (not in_comment or text.startswith("[Event ")):
            spelt = {name: _unescape(value) for name, value in _TAG.findall(text)}
            tags = {name.lower(): value for name, value in spelt.items()}
            again = tags.keys() & game.tags.keys() if game else set()
            if game and (game.movetext or again & _ONCE_A_GAME or (again and number > last + 1)):
                yield game
                game = None
            game, in_comment, last = game or PgnGame(number), False, number
            game.tags.update(tags)
            game.spelt_tags.update(spelt)
            text = _TAG.sub("", text).strip()
            if not text:
                continue
        bare, in_comment = _outside_comments("{" + text if in_comment else text)
        if game is None and not re.match(r"1\s*\.\s*[a-hN]", bare):
            continue  # a title, or a remark between games
        game = game or PgnGame(number)
        game.movetext += text + "\n"
        if len(game.movetext) > MAX_GAME_CHARS:
            raise InputError(f"{source}:{game.line}: game over {MAX_GAME_CHARS:,} characters")
        if bare[-7:].translate(_AS_TYPED).endswith(RESULTS) and not in_comment:
            yield game
            game = None
    if game:
        game.last_in_file = True
        yield game


def _unjoined(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each line with its number. `cat` leaves the next file's first tag right after a result."""
    for number, line in enumerate(lines, 1):
        start = 0
        if '"' in line and not _ONE_TAG.fullmatch(line):
            for joint in _JOINED.finditer(line):
                before = line[start : joint.start()]
                if not _outside_comments(before)[1]:
                    yield number, before
                    start = joint.end()
        yield number, line[start:]


def _unescape(value: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", value) if "\\" in value else value


def _outside_comments(text: str) -> tuple[str, bool]:
    """A line without its comments, and whether it leaves one open."""
    comments = _COMMENT_OR_OPEN.findall(text)
    if not comments:
        return text, False
    left_open = comments[-1][0] == "{" and comments[-1][-1] != "}"
    return _COMMENT_OR_OPEN.sub(" ", text).strip(), left_open


def _main_line(movetext: str) -> list[str]:
    if movetext.rfind("{") > movetext.rfind("}") and _outside_comments(movetext)[1]:
        raise UnusableError("a comment is never closed")
    text = _EN_PASSANT.sub("", _COMMENT.sub(" ", movetext).translate(_AS_TYPED))
    text = text.replace("(", " ( ").replace(")", " ) ")
    words, depth = [], 0
    for word in _ANNOTATION.sub(" ", _MOVE_NUMBER.sub(" ", text)).split():
        if word in "()":
            depth += 1 if word == "(" else -1
            if depth < 0:
                break
        elif depth == 0:
            words.append(word)
    if depth:
        raise UnusableError("unbalanced variation")
    return words


def _push_san(board: chess.Board, san: str) -> str:
    try:
        move = board.parse_san(san)
    except ValueError:
        raise UnusableError(f"bad move: {san[:20]!r} at ply {board.ply() + 1}") from None
    if not move:
        raise UnusableError(f"null move: at ply {board.ply() + 1}")
    board.push(move)
    return move.uci()
