"""Finding the reference engine, lending out its processes, and telling its builds apart."""

import contextlib
import functools
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import chess

from pytest_rukh._chess.engines.uci_client import MATE_CP, Option, UciProcess
from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._core.store.hashing import digest

ADJUDICATION_DEPTH, ADJUDICATION_CP = 8, 200
FULL_STRENGTH = {"UCI_LimitStrength": False, "Skill Level": 20, "MultiPV": 1}
_INSTALL = "install it with `apt-get install stockfish` or `brew install stockfish`"
# An opening, two middlegames and two endgames, so that every part of an evaluation is asked.
_POSITIONS = (
    "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1",
    "r1bq1rk1/pp2bppp/2n1pn2/2pp4/2PP4/1PN1PN2/PB2BPPP/R2Q1RK1 b - - 1 9",
    "2r2rk1/1q3ppp/p3p3/1p1nP1N1/3P3Q/P7/1P3PPP/2R2RK1 b - - 4 24",
    "8/5pk1/4p1p1/3pP3/r4P2/4K1P1/1R6/8 w - - 2 45",
    "8/8/3k4/8/2P5/1Q6/5n2/1K6 w - - 0 60",
)


def find_stockfish(named: Sequence[str] | None) -> list[str]:
    program, *arguments = named or [os.environ.get("RUKH_STOCKFISH") or "stockfish"]
    search_path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/games"])
    found = shutil.which(program, path=search_path)
    if not found:
        raise InputError(f"engine {program!r} not found: {_INSTALL}, or set the suite's `engine`")
    return [found, *arguments]


class Engine:
    """The suite's Stockfish. Up to ``at_once`` of its processes think side by side."""

    def __init__(self, command: Sequence[str], at_once: int = 1) -> None:
        self.command = list(command)
        self._idle: list[UciProcess] = []
        self._lending = threading.Lock()
        self.map: Callable[..., Iterator[Any]] = map
        if at_once > 1:
            self.map = ThreadPoolExecutor(at_once).map

    @property
    def name(self) -> str:
        return self.greeting[0]

    def evaluate(self, board: chess.Board, depth: int = ADJUDICATION_DEPTH) -> int:
        """Centipawns for White at full strength, from the bare position. Mates are near ±10,000."""
        if any(board.legal_moves):
            for_mover = next(iter(self._scores(board, depth, lines=1).values()))
        else:
            for_mover = -MATE_CP if board.is_check() else 0
        return for_mover if board.turn else -for_mover

    def analyse(self, board: chess.Board, depth: int = ADJUDICATION_DEPTH) -> dict[str, int]:
        """Centipawns for the mover after each legal move, best first, all at one depth."""
        count = board.legal_moves.count()
        return self._scores(board, depth, lines=count) if count else {}

    def _scores(self, board: chess.Board, depth: int, lines: int) -> dict[str, int]:
        if depth < 1 or not board.is_valid():  # Stockfish would search for ever, or crash
            raise MeasurementError(f"cannot search {board.fen()} to depth {depth}")
        with self.lend() as process:
            process.configure({"MultiPV": lines})
            scores = process.search(f"fen {board.fen()}", f"depth {depth}").scores()
        if len(scores) != lines:
            raise MeasurementError(f"{self.name} scored {len(scores)} moves in {board.fen()}")
        return scores

    @cached_property
    def greeting(self) -> tuple[str, dict[str, Option]]:
        with self.lend() as process:
            return process.name, process.options

    def identity(self) -> dict[str, object]:
        """Its name and network. Builds that share both search alike."""
        name, options = self.greeting
        return {"name": name, "network": options.get("EvalFile", Option("")).default}

    @contextlib.contextmanager
    def lend(self) -> Iterator[UciProcess]:
        """A process at full strength that remembers nothing of its last borrower."""
        with self._lending:
            idle = self._idle.pop() if self._idle else None
        process = idle or UciProcess(self.command)
        try:
            process.configure(FULL_STRENGTH | {"Threads": 1, "Hash": 16})
            process.forget()
            yield process
        except BaseException:
            process.close()
            raise
        self._idle.append(process)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


@functools.cache
def answers_of(engine: Engine) -> str:
    """A hash of the engine's best lines and their scores in fixed positions."""
    found = []
    with engine.lend() as process:
        process.configure({"MultiPV": 4})
        for fen in _POSITIONS:
            found += [
                [*process.search(f"fen {fen}", f"depth {d}").scores().items()] for d in (1, 6)
            ]
    return digest(found)[:16]
