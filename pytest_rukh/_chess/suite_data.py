"""The suite's games and puzzles, read once, and the positions that they pose."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import chess

from pytest_rukh._chess.data.chess_files import data_file
from pytest_rukh._chess.data.drawn_games import Draw, DrawnGame, draw_positions
from pytest_rukh._chess.data.epd import PositionSet, read_positions
from pytest_rukh._chess.data.puzzle_files import Puzzle, PuzzleSet, read_puzzles
from pytest_rukh._chess.data.unusable import is_short
from pytest_rukh._chess.players.base import Position
from pytest_rukh._chess.players.blind import fold_of
from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.hub import local_path
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.context import RunContext
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite

PUZZLE_POOL = 20_000

T = TypeVar("T")


def pool_of(suite: Suite, kind: str) -> int:
    """How many games, or puzzles, are read."""
    settings = suite.positions if kind == "games" else suite.evals.settings_of("puzzles")
    return settings.pool if settings else PUZZLE_POOL


def positions_of(game: DrawnGame, sampling: Sampling) -> Iterator[Position]:
    board, moves = chess.Board(), game["moves"]
    header = sampling.header(game["white_elo"]), sampling.header(game["black_elo"])
    for ply in game["plies"]:
        for uci in moves[board.ply() : ply]:
            board.push(chess.Move.from_uci(uci))
        yield Position(board.copy(stack=False), tuple(moves[:ply]), *header)


def solver_positions(puzzle: Puzzle, sampling: Sampling) -> Iterator[Position]:
    board, history = chess.Board(puzzle["fen"]), puzzle["history"]
    header = sampling.header(puzzle["white_elo"]), sampling.header(puzzle["black_elo"])
    for played, uci in enumerate(puzzle["line"], 1):
        board.push(chess.Move.from_uci(uci))
        if played % 2:
            moves = None if history is None else (*history, *puzzle["line"][:played])
            yield Position(board.copy(stack=False), moves, *header)


class SuiteData:
    """The suite's chess files, each read once and kept in the store."""

    def __init__(self, context: RunContext) -> None:
        self._context, self._suite = context, context.suite

    @classmethod
    def of(cls, context: RunContext) -> "SuiteData":
        return context.remember(cls, lambda: cls(context))

    def path(self, kind: str) -> Path:
        if not (source := getattr(self._suite.data, kind)):
            raise NotApplicable(f"the suite has no data.{kind}")
        if kind in ("games", "puzzles"):
            return data_file(source, pool_of(self._suite, kind))
        return local_path(source)

    def _parsed(self, path: Path, parse: Callable[..., T], **key: object) -> T:
        named = self._suite.data.model_dump(include={"encoding"}, exclude_none=True)
        return self._context.from_files([path], functools.partial(parse, **named), **key, **named)

    def draw(self, seed: int) -> Draw:
        def read() -> Draw:
            path, positions = self.path("games"), self._suite.positions
            bands = self._suite.evals.settings_of("accuracy") if positions.equal_bands else None
            return self._parsed(
                path,
                functools.partial(
                    draw_positions, path, positions, seed, bands, cores=self._context.cores
                ),
                positions=positions.model_dump(),
                bands=bands and bands.model_dump(),
                seed=None if positions.count == "all" else seed,
            )

        return self._context.remember(("draw", seed), read)

    def puzzles(self) -> PuzzleSet:
        def read() -> PuzzleSet:
            path, pool = self.path("puzzles"), pool_of(self._suite, "puzzles")
            parse = functools.partial(read_puzzles, path, pool, cores=self._context.cores)
            return self._parsed(path, parse, puzzles_and_themes=pool)

        return self._context.remember("puzzles", read)

    def positions(self) -> PositionSet:
        def read() -> PositionSet:
            path, pool = self.path("positions"), self._suite.positions.pool
            return self._parsed(path, functools.partial(read_positions, path, pool), epd=pool)

        return self._context.remember("test positions", read)

    def shortfall(self, kind: str) -> str | None:
        """Why unusable entries leave too little of this data for a gate, if they do."""
        if kind == "games" and self._suite.data.games:
            account, asked = self.draw(self._suite.seed)["provenance"], self._suite.positions.count
        elif kind == "puzzles" and self._suite.data.puzzles:
            account, asked = self.puzzles()["provenance"], "all"
        elif kind == "positions" and self._suite.data.positions:
            account, asked = self.positions()["provenance"], "all"
        else:
            return None
        there = account["used"] + account["unusable"]
        wanted = there if asked == "all" else min(asked, there)
        if not is_short(account["used"], wanted):
            return None
        used = f"only {account['used']:,} of the {wanted:,} {kind} asked for were measured"
        return f"{used}, because {account['unusable']:,} are unusable"

    def test_games(self) -> list[DrawnGame]:
        return self.draw(self._suite.seed)["games"] if self._suite.data.games else []

    def test_puzzles(self) -> list[Puzzle]:
        return self.puzzles()["puzzles"] if self._suite.data.puzzles else []

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest([self.test_games(), self.test_puzzles()])

    def labelled(self, *, whole_games: bool) -> Iterator[tuple[chess.Board, str]]:
        """Each position of the test data, with the move that is right there."""
        for game in self.test_games():
            plies = list(range(len(game["moves"]))) if whole_games else game["plies"]
            for position in positions_of({**game, "plies": plies}, Sampling()):
                yield position.board, game["moves"][position.board.ply()]
        for puzzle in self.test_puzzles():
            boards = (position.board for position in solver_positions(puzzle, Sampling()))
            yield from zip(boards, puzzle["line"][1::2], strict=True)

    def move_counts(self) -> list[Counter[str]]:
        """How often each move is right, in each half of the positions."""

        def count() -> list[Counter[str]]:
            counts = [Counter[str](), Counter[str]()]
            for board, move in self.labelled(whole_games=True):
                counts[fold_of(board)][move] += 1
            return counts

        kept = functools.partial(self._context.kept, count, move_counts=self.fingerprint)
        return self._context.remember("move counts", kept)
