"""A language model's chance of writing each legal move, and its choice among them."""

import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import chess

from pytest_rukh._chess.players.base import MoveLogits, drawn_move, legal_moves
from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._models.language.base import LanguageModel, Request
from pytest_rukh._suite.sampling import Sampling

_NEVER_DRAWN = 20  # nats below the best: a weight of 2e-9, which is less than the logits' rounding
_AT_ONCE = 256


class Question(NamedTuple):
    """A request and a copy of its board, which would move on while its batch is weighed."""

    request: Request
    board: chess.Board
    is_answered: bool  # with a legal move


class Rankings:
    """The legal moves' log-probabilities for a batch of questions, weighed many at a time.

    ``spell`` gives the words that moves would be after a question's prompt.
    """

    def __init__(
        self,
        model: LanguageModel,
        spell: Callable[[Question, list[chess.Move]], list[str]],
        questions: Sequence[Question],
    ) -> None:
        self._model, self._spell, self._questions = model, spell, questions
        self._whole: dict[int, MoveLogits] = {}
        self._likeliest: dict[tuple[int, float], MoveLogits] = {}

    def log_probs(self, number: int) -> MoveLogits:
        if number not in self._whole:
            self._whole |= self._weighed(self._around(number), math.inf)
        return self._whole[number]

    def choice(self, number: int, sampling: Sampling, rng: random.Random) -> chess.Move:
        """A legal move for an illegal answer. Moves that cannot be drawn are not fully weighed."""
        margin = 0 if sampling.is_greedy else _NEVER_DRAWN * sampling.temperature
        if (number, margin) not in self._likeliest:
            illegal = [n for n in self._around(number) if not self._questions[n].is_answered]
            for n, log_probs in self._weighed(illegal, margin).items():
                self._likeliest[n, margin] = log_probs
        return drawn_move(self._likeliest[number, margin], sampling, rng)

    def _around(self, number: int) -> range:
        start = number - number % _AT_ONCE
        return range(start, min(start + _AT_ONCE, len(self._questions)))

    def _weighed(self, numbers: Sequence[int], margin: float) -> dict[int, MoveLogits]:
        questions = [self._questions[number] for number in numbers]
        moves = [legal_moves(question.board) for question in questions]
        words = map(self._spell, questions, moves)
        asked = [(question.request, own) for question, own in zip(questions, words, strict=True)]
        weighed, found = {}, self._model.weigher().likeliest(asked, margin)
        for n, legal, log_probs in zip(numbers, moves, found, strict=True):
            if not all(value <= 0.001 for value in log_probs):
                fen = self._questions[n].board.fen()
                raise MeasurementError(f"the model gave NaN probabilities in {fen}")
            weighed[n] = dict(zip(legal, log_probs, strict=True))
        return weighed
