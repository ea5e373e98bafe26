"""The model that a test is given."""

import dataclasses
import random
from collections.abc import Sequence

from pytest_rukh._bench.bench import Subject
from pytest_rukh._chess import controls, ladder, matches, parity, positions, puzzles, search
from pytest_rukh._chess.positions import PositionAnswer
from pytest_rukh._engine.rungs import Rung
from pytest_rukh._errors import NotApplicable
from pytest_rukh._measure.result import Result
from pytest_rukh._players.base import Position, Turn
from pytest_rukh._suite.evals import Match
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Protocol
from pytest_rukh._tasks import protocols, rows
from pytest_rukh._tasks.rows import View


class Model:
    """One of the suite's models. Whatever it is asked is computed once, and kept in the store.

    A method raises ``NotApplicable`` when the model cannot give what it needs; the row is then n/a.
    """

    def __init__(self, subject: Subject) -> None:
        self._given = subject
        self._asked = False

    def __repr__(self) -> str:
        return f"Model({self.name!r})"

    @property
    def name(self) -> str:
        return self._given.name

    @property
    def _subject(self) -> Subject:
        self._asked = True
        return self._given

    def answers(self, sampling: Sampling) -> list[PositionAnswer]:
        """Its first attempt, unmasked, in each of the suite's positions."""
        return positions.answers(self._subject, sampling)

    def moves(self, asked: Sequence[Position], sampling: Sampling) -> list[str | None]:
        """Its first attempt, in UCI, in positions of your own. None where that is not legal."""
        subject, sampling = self._subject, sampling.canonical()
        if subject.traits.needs_history and any(position.moves is None for position in asked):
            raise NotApplicable("it needs the game's history, and these positions come without one")
        if (elo := sampling.header_elo) is not None:
            asked = [dataclasses.replace(p, white_elo=elo, black_elo=elo) for p in asked]
        key = [[p.board.fen(), p.moves, p.white_elo, p.black_elo] for p in asked]

        def ask() -> list[str | None]:
            turns = [Turn(p, random.Random(f"{subject.seed}/{n}")) for n, p in enumerate(asked)]
            given = subject.player.answer(turns, sampling) if turns else []
            return [a.attempt.move.uci() if a.attempt.move else None for a in given]

        job = subject.job(ask, moves=key, sampling=sampling.model_dump(), seed=subject.seed)
        return subject.bench.store.get(job)

    def legality(self, sampling: Sampling) -> Result:
        return positions.legality(self._subject, sampling)

    def accuracy(self, sampling: Sampling, top: int = 1) -> Result:
        return positions.accuracy(self._subject, sampling, top)

    def first_move_entropy(self, sampling: Sampling) -> Result:
        return positions.first_move_entropy(self._subject, sampling)

    def puzzles(self, sampling: Sampling, band: str | None = None) -> Result:
        return puzzles.puzzles(self._subject, sampling, band)

    def score_against(self, rung: Rung, sampling: Sampling) -> Result:
        return ladder.rung_score(self._subject, sampling, rung)

    def elo(self, sampling: Sampling) -> Result:
        return ladder.elo(self._subject, sampling)

    def match(self, match: Match, sampling: Sampling) -> Result:
        return matches.match(self._subject, sampling, match)

    def parity(self, sampling: Sampling) -> Result:
        return parity.parity(self._subject, sampling)

    def export_counterexample(self) -> Result:
        return search.export_counterexample(self._subject)

    def batch_counterexample(self) -> Result:
        return search.batch_counterexample(self._subject)

    def peeking(self, sampling: Sampling) -> Result:
        return controls.peeking(self._subject, sampling)

    def leakage(self, unit: str) -> Result:
        """The share of the test ``"games"`` or ``"positions"`` that the training games hold."""
        return controls.leakage(self._subject.bench, unit)

    def task(self, task: View, sampling: Sampling) -> Result:
        return rows.score(self._subject, task, sampling)

    def cost(self, cost: View, sampling: Sampling) -> Result:
        return rows.cost_of(self._subject, cost, sampling)

    def reference_solutions(self, task: str) -> Result:
        return rows.code_task(self._subject.bench, task).references(self._subject.bench)

    def empty_deliveries(self, task: str) -> Result:
        return rows.code_task(self._subject.bench, task).empty_deliveries(self._subject.bench)

    def protocol_change(self, protocol: Protocol, sampling: Sampling) -> Result:
        return protocols.protocol_change(self._subject, protocol, sampling)

    def protocol_net_change(self, protocol: Protocol, sampling: Sampling) -> Result:
        return protocols.protocol_net_change(self._subject, protocol, sampling)
