"""Games from PGN or Rukh's parquet, and Rukh's draw of positions from them."""

import functools
import itertools
import math
import random
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypedDict

import chess

from pytest_rukh._chess.data.chess_files import chess_lines, chess_table
from pytest_rukh._chess.data.pgn import PgnGame, UnusableError, rating_in, split_games
from pytest_rukh._chess.data.unusable import Provenance, Unusables
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import WESTERN, encoding_of, format_of
from pytest_rukh._core.machine.cpu import computed_ahead
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._suite.suite import Positions

_COLUMN_TAGS = (
    *("Event", "Site", "White", "Black", "Result", "WhiteElo", "BlackElo", "UTCDate"),
    *("ECO", "Opening", "Termination", "TimeControl"),
)


class RatingBands(Protocol):
    bands: list[int]

    def band_of(self, rating: int | None) -> int | None: ...


class UnreadGame(NamedTuple):
    """A game that is not yet replayed. That is slow, so ``moves`` waits until it is called."""

    place: str
    white_elo: int | None
    black_elo: int | None
    text: str
    moves: Callable[[], list[str]]
    source: PgnGame


class DrawnGame(TypedDict):
    """A game, counted from 1 in its file, and the plies at which the next move is asked for.

    ``clocks`` holds the mover's seconds after each ply, as far as the game records them.
    """

    number: int
    moves: list[str]
    white_elo: int | None
    black_elo: int | None
    plies: list[int]
    tags: dict[str, str]
    clocks: list[float | None]


class Draw(TypedDict):
    """The games drawn, with a fingerprint of their whole pool, however the file is packed."""

    games: list[DrawnGame]
    fingerprint: str
    provenance: Provenance


def mover_rating(game: DrawnGame, ply: int) -> int | None:
    return game["black_elo"] if ply % 2 else game["white_elo"]


def clock_before(game: DrawnGame, ply: int) -> float | None:
    """The seconds that the mover had left: before its first move, the time control's base."""
    if ply >= 2:
        return game["clocks"][ply - 2] if ply - 2 < len(game["clocks"]) else None
    control = next((v for name, v in game["tags"].items() if name.lower() == "timecontrol"), "")
    base = re.fullmatch(r"(\d+)(\+\d+)?", control.strip())
    return float(base[1]) if base else None


def replay(board: chess.Board, moves: Iterable[str]) -> list[str]:
    """Plays UCI moves on the board, and returns them with castling in the standard spelling."""
    played = []
    for uci in moves:
        try:
            move = board.parse_uci(uci.lower())
        except ValueError:
            move = chess.Move.null()
        if not move:
            raise UnusableError(f"bad move: {uci[:20]!r} in {board.fen()}")
        board.push(move)
        played.append(move.uci())
    return played


def read_games(path: Path, encoding: str | None = None) -> Iterator[UnreadGame]:
    if format_of(path) == ".parquet":
        for place, values in chess_table(path, []):
            if not values.keys() & {"uci", "movetext"}:
                raise InputError(f"{path}: no column uci (Rukh's) or movetext (Lichess's)")
            text = values.get("uci") or values.get("movetext") or ""
            game = PgnGame(0, movetext=values.get("movetext") or "", spelt_tags=_tags_of(values))
            moves = functools.partial(_from_start, text) if "uci" in values else game.moves
            ratings = rating_in(values.get("whiteelo")), rating_in(values.get("blackelo"))
            yield UnreadGame(place, *ratings, text, moves, game)
        return
    encoding = encoding or encoding_of(path)
    for game in split_games(chess_lines(path, encoding, "replace"), path):
        players = " - ".join(game.tags.get(side, "?")[:40] for side in ("white", "black"))
        place = f"line {game.line} ({players})"
        text = " ".join([game.tags.get("variant", ""), game.tags.get("fen", ""), game.movetext])
        if encoding == WESTERN:  # locks hold a fingerprint of the text as UTF-8 reads it
            text = text.encode(WESTERN, "replace").decode(errors="replace")
        ratings = rating_in(game.tags.get("whiteelo")), rating_in(game.tags.get("blackelo"))
        yield UnreadGame(place, *ratings, text, game.moves, game)


def _tags_of(values: dict[str, Any]) -> dict[str, str]:
    cells = {tag: values.get(tag.lower()) for tag in _COLUMN_TAGS}
    return {tag: str(cell) for tag, cell in cells.items() if cell is not None}


def _from_start(uci: str) -> list[str]:
    return replay(chess.Board(), uci.split())


def draw_positions(
    path: Path,
    positions: Positions,
    seed: int,
    bands: RatingBands | None = None,
    encoding: str | None = None,
    cores: int = 1,
) -> Draw:
    """One position from each of ``count`` shuffled games of the pool, or all of every game.

    With ``bands``, each gets an equal share of the count.
    """
    games = read_games(path, encoding)
    pool = list(itertools.islice(games, positions.pool))
    rng, order = random.Random(seed), list(range(len(pool)))
    if positions.count != "all":
        rng.shuffle(order)
    first = order if positions.count == "all" else order[: positions.count]
    replays = computed_ahead([pool[index].moves for index in first], cores)
    for index, moves in zip(first, replays, strict=True):
        pool[index] = pool[index]._replace(moves=moves)
    drawn: list[DrawnGame] = []
    unusable, quota = Unusables(), _Quota(positions, bands)
    for index in order:
        if quota.is_full:
            break
        unread = pool[index]
        if not quota.has_room_for(unread.white_elo) and not quota.has_room_for(unread.black_elo):
            continue
        with unusable.noting(unread.place):
            game = _replayed(unread, index + 1)
            plies = _plies_that_count(game, positions)
            plies = [ply for ply in plies if quota.has_room_for(mover_rating(game, ply))]
            if plies:
                game["plies"] = plies if positions.count == "all" else [rng.choice(plies)]
                quota.take(mover_rating(game, game["plies"][0]))
                drawn.append(game)
    if not drawn:
        asked = " with a move that `positions` lets through" if positions.filters() else ""
        raise InputError(f"{path}: no usable game{asked} among {len(pool)}{unusable.why_nothing()}")
    more = next(games, None) is not None
    contents = [digest([game.white_elo, game.black_elo, game.text.split()]) for game in pool]
    provenance = unusable.provenance(len(pool), len(drawn), more_in_file=more)
    return Draw(games=drawn, fingerprint=digest(contents), provenance=provenance)


class _Quota:
    """How many more games each band may give. Without bands, all ratings are in one."""

    def __init__(self, positions: Positions, bands: RatingBands | None) -> None:
        self._bands = bands
        self._room: dict[int | None, float] = {None: math.inf}
        if positions.count != "all":
            names: Sequence[int | None] = bands.bands if bands else [None]
            self._room = dict.fromkeys(names, positions.count // len(names))

    @property
    def is_full(self) -> bool:
        return not any(self._room.values())

    def has_room_for(self, rating: int | None) -> bool:
        return self._room.get(self._band_of(rating), 0) > 0

    def take(self, rating: int | None) -> None:
        self._room[self._band_of(rating)] -= 1

    def _band_of(self, rating: int | None) -> int | None:
        return self._bands.band_of(rating) if self._bands else None


def _replayed(game: UnreadGame, number: int) -> DrawnGame:
    moves = game.moves()
    if len(moves) < 2:
        raise UnusableError("fewer than two plies")
    return DrawnGame(
        number=number,
        moves=moves,
        white_elo=game.white_elo,
        black_elo=game.black_elo,
        plies=[],
        tags=game.source.spelt_tags,
        clocks=game.source.clocks(),
    )


def _plies_that_count(game: DrawnGame, positions: Positions) -> list[int]:
    """The plies that pass the filters. One with no clock is not known to be hasty, so it passes."""
    plies = list(range(positions.min_ply, len(game["moves"])))
    if (least := positions.min_clock_s) is None:
        return plies
    clocks = {ply: clock_before(game, ply) for ply in plies}
    return [ply for ply, clock in clocks.items() if clock is None or clock > least]
