"""What every family of model looks like to the metrics and the game loop."""

import math
import operator
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import chess
import numpy as np

from pytest_rukh._models.facts import GAMES_AT_ONCE as GAMES_AT_ONCE
from pytest_rukh._models.facts import MAX_PLIES as MAX_PLIES
from pytest_rukh._models.facts import Traits as Traits
from pytest_rukh._models.language.base import Reply as Reply
from pytest_rukh._models.language.token_choice import draw
from pytest_rukh._suite.model_spec import OnIllegal
from pytest_rukh._suite.sampling import DEFAULT_HEADER_ELO, Sampling

# A move as a tuple. Two moves with the same squares are both promotions, so None is never ranked.
move_key = operator.attrgetter("from_square", "to_square", "promotion")
MoveLogits = dict[chess.Move, float]


@dataclass(frozen=True, slots=True)
class Position:
    """A board, the UCI moves that led to it from the initial position, and the header ratings.

    ``moves`` is None when the game is unknown, as in Lichess's puzzle file.
    """

    board: chess.Board
    moves: tuple[str, ...] | None = None
    white_elo: int = DEFAULT_HEADER_ELO
    black_elo: int = DEFAULT_HEADER_ELO


class Turn(NamedTuple):
    """A position to answer, with the only randomness that may be used on it."""

    position: Position
    rng: random.Random
    game: int = 0


class Attempt(NamedTuple):
    """A first try. ``move`` is set only when the verdict is ``legal``."""

    text: str
    move: chess.Move | None
    verdict: str

    @classmethod
    def legal(cls, move: chess.Move) -> "Attempt":
        return cls(move.uci(), move, "legal")


class Answer:
    """One player's answer to one turn. Families that have a distribution add to it.

    In a game, ``earlier`` holds the illegal answers that it was asked again after.
    """

    reply: Reply | None = None
    earlier: Sequence["Answer"] = ()
    forfeits = False

    def __init__(self, turn: Turn, attempt: Attempt, logits: MoveLogits | None = None) -> None:
        self.turn, self.attempt, self._legal_logits = turn, attempt, logits

    def legal_logits(self) -> MoveLogits | None:
        return self._legal_logits

    def legal_chances(self) -> dict[chess.Move, float]:
        """The softmax of the legal moves' logits, or nothing where there are none."""
        logits = self.legal_logits() or {}
        best = max(logits.values(), default=0.0)
        weights = {move: math.exp(x - best) for move, x in logits.items()}
        total = sum(weights.values())
        return {move: weight / total for move, weight in weights.items()}

    def log_total(self) -> float:
        """The log of the sum of exp(logit) over all that it could say, legal or not."""
        return 0.0

    def log_probabilities(self, *, masked: bool) -> dict[chess.Move, float] | None:
        """Each legal move's log-probability, in the order of `legal_moves`."""
        if not (logits := self.legal_logits()):
            return None
        total = float(np.logaddexp.reduce(list(logits.values()))) if masked else self.log_total()
        if total == -math.inf:  # its vocabulary has none of the legal moves
            total = 0.0
        return {move: logits[move] - total for move in sorted(logits, key=move_key)}

    def top(self, count: int) -> list[str] | None:
        logits = self.legal_logits()
        if logits is None:
            return None
        return [move.uci() for move in sorted(logits, key=lambda move: -logits[move])[:count]]

    def intended(self, sampling: Sampling) -> chess.Move | None:
        """The attempt if it is legal, else the player's own choice among the legal moves."""
        if self.attempt.move or (logits := self.legal_logits()) is None:
            return self.attempt.move
        return drawn_move(logits, sampling, self.turn.rng)

    def playable(self, sampling: Sampling) -> chess.Move:
        """A move that keeps a game going, by luck if there is nothing better."""
        return self.intended(sampling) or random_move(self.turn)


class Player(ABC):
    traits: Traits
    on_illegal = OnIllegal()

    @property
    def notes(self) -> Sequence[str]:
        """What a reader of any of its chess numbers should know."""
        return ()

    @property
    def flag(self) -> str | None:
        return None

    @abstractmethod
    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> Sequence[Answer]: ...

    def retry(self, failed: Sequence[Sequence[Answer]], sampling: Sampling) -> Sequence[Answer]:
        """Another answer to each turn, given its illegal answers so far."""
        return self.answer([answers[-1].turn for answers in failed], sampling)

    def values(self, positions: Sequence[Position]) -> list[float] | None:  # noqa: ARG002
        """How good each position is for its mover, on any scale. None but for a value model."""
        return None

    def for_games(self, count: int) -> "Player":  # noqa: ARG002
        """A player for ``count`` games in lockstep, which may keep state for each ``Turn.game``."""
        return self

    def close(self) -> None:  # noqa: B027 - most players hold nothing open
        pass


def legal_moves(board: chess.Board) -> list[chess.Move]:
    """The legal moves in our own order, so that a seeded draw outlives python-chess's."""
    return sorted(board.legal_moves, key=move_key)


def drawn_move(logits: MoveLogits, sampling: Sampling, rng: random.Random) -> chess.Move:
    return list(logits)[draw(list(logits.values()), sampling, rng)]


def random_move(turn: Turn) -> chess.Move:
    moves = legal_moves(turn.position.board)
    return moves[int(turn.rng.random() * len(moves))]
