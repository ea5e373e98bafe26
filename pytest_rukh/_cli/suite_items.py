"""Finding an item of a report again in its suite. The records hold no history; the data does."""

import contextlib
import random
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_rukh._chess.data.games import DrawnGame
from pytest_rukh._chess.data.puzzles import Puzzle
from pytest_rukh._chess.metrics.answers import turns_of
from pytest_rukh._chess.players.base import Turn
from pytest_rukh._chess.suite_data import SuiteData, solver_positions
from pytest_rukh._core.errors import InputError, NotApplicable, suggest
from pytest_rukh._core.store.memory import MemoryStore
from pytest_rukh._models.bench import ModelUnderTest, RunContext
from pytest_rukh._render.items.passages import Passage, passages
from pytest_rukh._run.suites import open_suite, suite_file
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._tasks.rows import own_template, task_named

# What a model is asked, seeded as in the run, and the move that is expected of it.
Steps = list[tuple[Turn, str]]


@dataclass(frozen=True)
class PositionItem:
    game: DrawnGame
    ply: int

    def steps(self, sampling: Sampling, seed: int) -> Steps:
        [turn] = turns_of([{**self.game, "plies": [self.ply]}], sampling, seed)
        return [(turn, self.game["moves"][self.ply])]


@dataclass(frozen=True)
class PuzzleItem:
    puzzle: Puzzle

    def steps(self, sampling: Sampling, seed: int) -> Steps:
        turns = [
            Turn(position, random.Random(f"{seed}/{self.puzzle['id']}/{step}"))
            for step, position in enumerate(solver_positions(self.puzzle, sampling))
        ]
        return list(zip(turns, self.puzzle["line"][1::2], strict=True))


@dataclass(frozen=True)
class CaseItem:
    task: str
    id: str

    def asked_again(
        self, context: RunContext, model: str, sampling_name: str | None
    ) -> list[Passage]:
        suite = context.suite
        if model not in suite.models:
            raise InputError(f"no model {model!r}; {suggest(model, suite.models)}")
        samplings = {"greedy": Sampling(), **suite.samplings}
        if sampling_name and sampling_name not in samplings:
            raise InputError(f"no sampling {sampling_name!r}; {suggest(sampling_name, samplings)}")
        usual = suite.models[model].sampling or Sampling()
        sampling = samplings[sampling_name] if sampling_name else usual

        task, under_test = (
            task_named(context, self.task),
            ModelUnderTest(context, model, suite.seed),
        )
        task.cases = [case for case in task.cases if case.id == self.id]
        try:
            [answers] = task.generations(under_test, sampling, own_template(under_test)).answers
        except NotApplicable as reason:
            raise InputError(f"{model} cannot be asked this case: {reason}") from None
        # An agent's answer is an episode. Any other is a list of replies.
        records = [one if isinstance(one, dict) else {"replies": one} for one in answers]
        return [passage for record in records for passage in passages(record)]


SuiteItem = PositionItem | PuzzleItem | CaseItem


@contextlib.contextmanager
def bench_in_memory(suite: str) -> Iterator[RunContext]:
    """So that a model is really asked, and no answer comes from the store."""
    with contextlib.closing(RunContext(open_suite(suite_file(suite)), MemoryStore())) as context:
        yield context


def find_item(context: RunContext, wanted: str, task: str | None) -> SuiteItem:
    tasks = context.suite.tasks
    if task and task not in tasks:
        raise InputError(f"no task {task!r}; {suggest(task, tasks)}")
    if not task and (of_chess := next(_chess_items(context, wanted), None)):
        return of_chess
    having = [
        name
        for name in ([task] if task else tasks)
        if any(case.id == wanted for case in task_named(context, name).cases)
    ]
    if len(having) > 1:
        raise InputError(f"several tasks have a case {wanted!r}; give --task {' or '.join(having)}")
    if not having:
        advice = "`pytest-rukh show` lists a report's ids, and the suite's data must be the same"
        raise InputError(f"the suite has no item {wanted!r}: {advice}")
    return CaseItem(having[0], wanted)


def _chess_items(context: RunContext, wanted: str) -> Iterator[PositionItem | PuzzleItem]:
    data = SuiteData.of(context)
    for game in data.test_games():
        for ply in game["plies"]:
            if wanted == f"{game['number']}:{ply}":
                yield PositionItem(game, ply)
    yield from (PuzzleItem(puzzle) for puzzle in data.test_puzzles() if puzzle["id"] == wanted)
