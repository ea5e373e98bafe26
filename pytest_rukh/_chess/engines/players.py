"""Players that are an engine: seeded rungs, clock rungs, and any UCI engine as a model."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import chess

from pytest_rukh._chess.engines.uci_client import UciProcess
from pytest_rukh._chess.players.base import (
    Answer,
    Attempt,
    Player,
    Position,
    Traits,
    Turn,
    random_move,
)
from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._suite.sampling import Sampling

_LINES = 4
# Even the strongest rung draws its first moves, or a greedy model would meet one game twice.
_OPENING_PLIES, _OPENING_DEPTH, _OPENING_TEMPERATURE_CP = 12, 3, 30


def _describe(position: Position) -> str:
    if position.moves is None:
        return f"fen {position.board.fen()}"
    return f"startpos moves {' '.join(position.moves)}" if position.moves else "startpos"


def _checked(turn: Turn, uci: str, engine: str) -> Answer:
    board = turn.position.board
    try:
        move = board.parse_uci(uci)
    except ValueError:
        move = chess.Move.null()
    if not move:
        raise MeasurementError(f"engine {engine} answered {uci[:20]!r} in {board.fen()}")
    return Answer(turn, Attempt.legal(move))


@dataclass(frozen=True)
class Weakening:
    """A search limit, a softmax over its best lines, and a share of uniformly random moves."""

    depth: int = 0
    temperature_cp: int = 0
    random_percent: int = 0
    nodes: int = 0

    @property
    def name(self) -> str:
        if self.random_percent == 100:
            return "random"
        parts = zip("dtrn", astuple(self), strict=True)
        return "".join(f"{letter}{value}" for letter, value in parts if value)


class SeededPlayer(Player):
    """Stockfish at full strength, weakened outside the engine with the game's own generator."""

    traits = Traits(masked=True)

    def __init__(self, process: UciProcess, weakening: Weakening) -> None:
        self._process, self._weakening = process, weakening

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list[Answer]:  # noqa: ARG002
        return [self._answer(turn) for turn in turns]

    def _answer(self, turn: Turn) -> Answer:
        if 100 * turn.rng.random() < self._weakening.random_percent:
            return Answer(turn, Attempt.legal(random_move(turn)))
        temperature = self._weakening.temperature_cp
        if turn.position.board.ply() < _OPENING_PLIES:
            temperature = max(temperature, _OPENING_TEMPERATURE_CP)
        self._process.configure({"MultiPV": _LINES if temperature else 1})
        limit = f"depth {self._weakening.depth}"
        if self._weakening.nodes:  # lines are comparable only when all reached the same depth
            limit = f"depth {_OPENING_DEPTH}" if temperature else f"nodes {self._weakening.nodes}"
        search = self._process.search(_describe(turn.position), limit)
        choice = search.best
        if temperature and (scores := search.scores()):
            best = max(scores.values())
            weights = [math.exp((score - best) / temperature) for score in scores.values()]
            choice = turn.rng.choices(list(scores), weights)[0]
        return _checked(turn, choice, self._process.name)


class Team(Player):
    """One player for each game. They are asked through ``each``, which may use threads."""

    traits = Traits(masked=True)

    def __init__(self, seats: Sequence[Player], each: Callable[..., Iterator[Any]] = map) -> None:
        self._seats, self._each = seats, each

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list[Answer]:
        """Asks each player its turns in order, since an engine remembers its last searches."""
        own_turns: dict[Player, list[Turn]] = {}
        for turn in turns:
            own_turns.setdefault(self._seats[turn.game], []).append(turn)

        def ask(player: Player) -> Sequence[Answer]:
            return player.answer(own_turns[player], sampling)

        given = self._each(ask, own_turns)
        by_game = {answer.turn.game: answer for answers in given for answer in answers}
        return [by_game[turn.game] for turn in turns]


class EnginePlayer(Player):
    """Plays the engine's own ``bestmove``.

    With ``remembers``, the hash table carries over between moves, so it must be given one game.
    Without, an answer does not depend on the other positions in its batch.
    """

    def __init__(
        self, process: UciProcess, limit: str, *, repeatable: bool, remembers: bool
    ) -> None:
        self._process, self._limit, self._remembers = process, limit, remembers
        self.traits = Traits(masked=True, legal_by_nature=True, repeatable=repeatable)
        self.nodes = self.searches = 0

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list[Answer]:  # noqa: ARG002
        answers = []
        for turn in turns:
            if not self._remembers:
                self._process.forget()
            search = self._process.search(_describe(turn.position), self._limit)
            self.nodes += search.nodes()
            self.searches += 1
            answers.append(_checked(turn, search.best, self._process.name))
        return answers

    def close(self) -> None:
        self._process.close()
