"""How many different openings does the model play against itself?"""

import math
import random
from collections import Counter

import chess
import numpy as np
from pydantic import Field

from pytest_rukh._chess.chess_model import ChessModel, measured_by
from pytest_rukh._chess.players.base import Position, Turn
from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.stats.intervals import Estimate, Z
from pytest_rukh._evals.declarations import Eval, Metric, bundled_tests
from pytest_rukh._models.language.token_choice import draw
from pytest_rukh._suite.fields import Section
from pytest_rukh._suite.sampling import Sampling


class Diversity(Section):
    """The settings, whose defaults are Rukh's."""

    games: int = Field(default=200, ge=2, le=100_000)
    plies: int = Field(default=12, ge=1, le=100)
    temperature: float = Field(default=1, ge=0)
    top_k: int | None = Field(default=20, ge=1)


def _self_play(model: ChessModel, settings: Diversity, header: int) -> list[str]:
    """Each game's moves, drawn among the legal ones. Games that are still alike are asked once."""
    sampling = Sampling(temperature=settings.temperature, top_k=settings.top_k)
    rng, boards = random.Random(model.seed), [chess.Board() for _ in range(settings.games)]
    for _ in range(settings.plies):
        if not (going := [board for board in boards if not board.is_game_over()]):
            break
        distinct = {_line(board): board.copy(stack=False) for board in going}
        turns = [Turn(Position(one, line, header, header), rng) for line, one in distinct.items()]
        answers = dict(zip(distinct, model.player.answer(turns, Sampling()), strict=True))
        for board in going:
            logits = answers[_line(board)].legal_logits() or {}
            board.push(list(logits)[draw(list(logits.values()), sampling, rng)])
    return [" ".join(_line(board)) for board in boards]


def _line(board: chess.Board) -> tuple[str, ...]:
    return tuple(move.uci() for move in board.move_stack)


def diversity(model: ChessModel, sampling: Sampling) -> Result:
    """Rukh's measure: the entropy of the lines' frequencies, over the most that it could be."""
    if not model.traits.distribution:
        raise NotApplicable("it gives no probabilities")
    settings, header = model.context.suite.evals.settings("diversity", Diversity), sampling.header()
    lines = model.kept(
        lambda: _self_play(model, settings, header),
        self_play=settings.model_dump(),
        header=header,
        seed=model.seed,
    )
    counts, games = Counter(lines), len(lines)
    value = math.fsum(n * math.log(games / n) for n in counts.values()) / (games * math.log(games))
    details = {"distinct": len(counts), "commonest": dict(counts.most_common(5))}
    return Result(_with_its_interval(min(value, 1), counts), games, "games", details=details)


def _with_its_interval(value: float, counts: Counter[str]) -> Estimate:
    """The jackknife's interval for what so many games give on average."""
    games = counts.total()
    # Leaving one game out changes the sum of n log n by this.
    changes = [n * math.log(n) - (n - 1) * math.log(max(n - 1, 1)) for n in counts.values()]
    by_game = np.repeat(changes, list(counts.values()))
    error = math.sqrt(games) * float(by_game.std()) / (games * math.log(games))
    # Where no line came twice, up to three repeats might have (the rule of three).
    least = 3 * 2 * math.log(2) / (games * math.log(games))
    reach = max(Z * error, least)
    return Estimate(value, max(value - reach, 0), min(value + reach, 1))


EVAL = Eval(
    "diversity",
    bundled_tests("test_diversity.py"),
    [
        Metric(
            "diversity",
            "How varied are its openings against itself, from 0 (one line) to 1 (none twice)?",
            title="Diversity",
            higher_is_better=None,
            order=51,
            measure=measured_by(diversity),
        )
    ],
    settings=Diversity,
    controls=False,
    version=1,
    on_request=True,
)
