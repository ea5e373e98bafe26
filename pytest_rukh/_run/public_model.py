"""The model that a test is given."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import chess

from pytest_rukh._chess import answers
from pytest_rukh._chess.answers import GamePosition, PositionAnswer
from pytest_rukh._chess.chess_model import ChessModel
from pytest_rukh._chess.elo.rungs import Rung
from pytest_rukh._chess.evals import (
    accuracy,
    controls,
    entropy,
    legality,
    matches,
    puzzles,
    search,
)
from pytest_rukh._chess.evals import elo as ladder
from pytest_rukh._chess.players.base import Position
from pytest_rukh._core.errors import InputError, NotApplicable, NotApplicableByNature
from pytest_rukh._core.results.result import Result
from pytest_rukh._evals.declarations import Eval
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._models.language.base import Prompt
from pytest_rukh._suite.eval_settings import Match
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Protocol
from pytest_rukh._tasks import protocols, suite_tasks
from pytest_rukh._tasks.base import task_named
from pytest_rukh._tasks.cost import cost_of
from pytest_rukh._tasks.generate import reply_to_prompts
from pytest_rukh._tasks.suite_tasks import TaskMetric


class Model:
    """One of the suite's models. Whatever it is asked is computed once, and kept in the store.

    A method raises ``NotApplicable`` when the model cannot give what it needs; the row is then n/a.
    """

    def __init__(
        self,
        model: ModelUnderTest,
        evals: Mapping[str, Eval] = {},
        chess_cost: Callable[[str], Result] | None = None,
    ) -> None:
        self._under_test, self._evals, self._chess_cost = model, evals, chess_cost
        # "chess" or "text", and the kinds of data that it was asked about.
        self._used: set[str] = set()

    def __repr__(self) -> str:
        return f"Model({self.name!r})"

    @property
    def name(self) -> str:
        return self._under_test.name

    @property
    def context(self) -> RunContext:
        return self._under_test.context

    @functools.cached_property
    def loaded(self) -> Any:
        """What ``python:`` returned, the torch network, or a value model. Nothing of it is kept."""
        model = self._under_test
        if model.blind:
            raise NotApplicableByNature("a blind baseline has no network")
        family, itself = model.facts["family"], self.context.models.loaded(self.name).itself
        if not itself:
            raise NotApplicable(f"a model of the {family} family has no network to give")
        return itself()

    def as_player(self, *data: str) -> ChessModel:
        """The model for a chess metric that reads these kinds of the suite's ``data``."""
        self._used.update(("chess", *data))
        return ChessModel.of(self._under_test)

    def as_language_model(self) -> ModelUnderTest:
        """The model for a metric on text."""
        self._used.add("text")
        return self._under_test

    def positions(self, sampling: Sampling) -> list[GamePosition]:
        """The suite's positions, without asking it anything."""
        self._used.add("games")
        return answers.game_positions(ChessModel.of(self._under_test), sampling)

    def engine_scores(self, boards: Sequence[chess.Board], depth: int = 8) -> list[int]:
        """As ``rukh_engine.evaluate``, but kept in the store for all models."""
        return answers.evaluations(ChessModel.of(self._under_test), boards, depth)

    def answers(self, sampling: Sampling) -> list[PositionAnswer]:
        """Its first attempt, unmasked, in each of the suite's positions."""
        return answers.answers(self.as_player("games"), sampling)

    def moves(self, asked: Sequence[Position], sampling: Sampling) -> list[str | None]:
        """Its first attempt, in UCI, in positions of your own. None where that is not legal."""
        return answers.moves(self.as_player(), list(asked), sampling)

    def policy(self, positions: Sequence[Position]) -> list[dict[str, float] | None]:
        """As ``answer.probabilities``, in positions of your own."""
        return answers.policy(self.as_player(), list(positions))

    def generate(
        self, prompts: Sequence[Prompt], sampling: Sampling, max_tokens: int | None = None
    ) -> list[str]:
        """A language model's reply to each prompt: a text, or a list of messages."""
        return reply_to_prompts(self.as_language_model(), prompts, sampling, max_tokens)

    def measure(self, metric: str, sampling: Sampling) -> Result:
        """Any metric that was declared with a ``measure``, by its name."""
        for declared in self._evals.values():
            if (found := declared.metric(metric)) and found.measure:
                self._used.update(declared.needs)
                return found.measure(self, sampling, metric)
        raise InputError(f"`measure` knows no metric {metric!r}")

    # The tests in users' `evals/` call the rest by name. A new metric needs only `measure`.

    def legality(self, sampling: Sampling) -> Result:
        return legality.legality(self.as_player("games"), sampling)

    def accuracy(self, sampling: Sampling, top: int = 1) -> Result:
        return accuracy.accuracy(self.as_player("games"), sampling, top)

    def first_move_entropy(self, sampling: Sampling) -> Result:
        return entropy.first_move_entropy(self.as_player(), sampling)

    def puzzles(self, sampling: Sampling, band: str | None = None) -> Result:
        return puzzles.puzzles(self.as_player("puzzles"), sampling, band)

    def score_against(self, rung: Rung, sampling: Sampling) -> Result:
        return ladder.rung_score(self.as_player(), sampling, rung)

    def elo(self, sampling: Sampling) -> Result:
        return ladder.elo(self.as_player(), sampling)

    def match(self, match: Match, sampling: Sampling) -> Result:
        return matches.match(self.as_player(), sampling, match)

    def parity(self, sampling: Sampling) -> Result:
        return self.measure("parity", sampling)

    def export_counterexample(self) -> Result:
        return search.export_counterexample(self.as_player())

    def batch_counterexample(self) -> Result:
        return search.batch_counterexample(self.as_player())

    def peeking(self, sampling: Sampling) -> Result:
        return controls.peeking(self.as_player("games"), sampling)

    def leakage(self, unit: str) -> Result:
        """The share of the test ``"games"`` or ``"positions"`` that the training games hold."""
        self._used.add("games")
        return controls.leakage(self.context, unit)

    def task(self, task: TaskMetric, sampling: Sampling) -> Result:
        return suite_tasks.score(self.as_language_model(), task, sampling)

    def cost(self, cost: TaskMetric, sampling: Sampling) -> Result:
        if self._chess_cost and cost.task not in self.context.suite.tasks:
            return self._chess_cost(cost.name)
        return cost_of(self.as_language_model(), cost, sampling)

    def reference_solutions(self, task: str) -> Result:
        return task_named(self.context, task).references(self.context)

    def empty_deliveries(self, task: str) -> Result:
        return task_named(self.context, task).empty_deliveries(self.context)

    def protocol_change(self, protocol: Protocol, sampling: Sampling) -> Result:
        return protocols.protocol_change(self.as_language_model(), protocol, sampling)

    def protocol_net_change(self, protocol: Protocol, sampling: Sampling) -> Result:
        return protocols.protocol_net_change(self.as_language_model(), protocol, sampling)
