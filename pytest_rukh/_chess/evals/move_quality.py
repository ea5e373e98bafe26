"""How good are the model's moves, by the engine's score of every legal move?"""

import dataclasses
import functools
import math
from collections.abc import Callable

from pydantic import Field

from pytest_rukh._chess.answers import PositionAnswer, answers
from pytest_rukh._chess.chess_model import ChessModel, measured_by
from pytest_rukh._chess.engines import analysis
from pytest_rukh._chess.engines.analysis import Scores, held
from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.about import Chart
from pytest_rukh._core.results.result import Item, Result, as_mean_loss, from_items
from pytest_rukh._core.stats.ranks import kendall_tau
from pytest_rukh._evals.declarations import Eval, Metric, bundled_tests
from pytest_rukh._suite.fields import Section
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite

_TABLE = "Move quality"
_BLUNDER = 0.3  # of winning chances, which run from -1 to 1


class MoveQuality(Section):
    depth: int = Field(default=analysis.DEFAULT_DEPTH, ge=1, le=analysis.MAX_DEPTH)


Judge = Callable[[int, int], float]  # of the best score and the chosen move's


def _depth(model: ChessModel) -> int:
    return model.context.suite.evals.settings("move_quality", MoveQuality).depth


def _analysed(model: ChessModel, sampling: Sampling) -> list[tuple[PositionAnswer, Scores]]:
    given = answers(model, sampling)
    scores = analysis.scores_to_judge_by(model, [one.fen for one in given], _depth(model))
    return list(zip(given, scores, strict=True))


def _winning_chances(score: int) -> float:
    """Lichess's curve."""
    return 2 / (1 + math.exp(-0.00368208 * held(score))) - 1


def _lost(best: int, chosen: int) -> float:
    return held(best) - held(chosen)


def _is_blunder(best: int, chosen: int) -> bool:
    return _winning_chances(best) - _winning_chances(chosen) >= _BLUNDER


def _is_best(best: int, chosen: int) -> bool:
    return chosen == best


def _judged_move(answer: PositionAnswer) -> str | None:
    """Its answer or, where that is illegal, its likeliest legal move."""
    if answer.move or not (probabilities := answer.probabilities):
        return answer.move
    return max(probabilities, key=probabilities.__getitem__)


def _item(answer: PositionAnswer, scores: Scores, judge: Judge) -> Item:
    move, best = _judged_move(answer), max(scores.values())
    chosen = scores[move] if move else min(scores.values())
    value = judge(best, chosen)
    if not move and judge is _is_best:  # even where the worst move is as good as the best
        value = 0

    def chance() -> float:
        if not move:
            return value
        return math.fsum(judge(best, score) for score in scores.values()) / len(scores)

    evidence = {"move": move, "best": analysis.best_moves(scores), "cp": chosen, "best_cp": best}
    return dataclasses.replace(answer.item(value, **evidence), chance=chance)


def _judged(judge: Judge, model: ChessModel, sampling: Sampling) -> Result:
    positions = _analysed(model, sampling)
    items = [_item(answer, scores, judge) for answer, scores in positions]
    notes = [analysis.judged_by(model, _depth(model))]
    if illegal := sum(answer.move is None for answer, _ in positions):
        in_its_place = "its likeliest" if model.traits.distribution else "the worst"
        notes.append(f"an illegal answer counts as {in_its_place} legal move; it gave {illegal}")
    return from_items(items, "positions", details={"illegal": illegal}, notes=notes)


def centipawn_loss(model: ChessModel, sampling: Sampling) -> Result:
    return as_mean_loss(_judged(_lost, model, sampling), 2 * analysis.LIMIT_CP)


def rank_agreement(model: ChessModel, sampling: Sampling) -> Result:
    if not model.traits.distribution:
        raise NotApplicable("it gives one move, and no ranking")
    positions, items = _analysed(model, sampling.greedy()), []
    for answer, scores in positions:
        probabilities = answer.probabilities or {}
        tau = kendall_tau(list(probabilities.values()), [scores[move] for move in probabilities])
        if tau is not None:
            item = answer.item(tau, best=analysis.best_moves(scores))
            items.append(dataclasses.replace(item, chance=lambda: 0.0))
    if not items:
        raise NotApplicable("it finds all legal moves equally likely, so it ranks none")
    notes = [analysis.judged_by(model, _depth(model))]
    if left_out := len(positions) - len(items):
        notes.append(f"it leaves out {left_out} of the positions: one legal move, or all tied")
    result = from_items(items, "positions", details={"left_out": left_out}, notes=notes)
    return dataclasses.replace(result, scale="number")


def _applies(_suite: Suite, metric: str, _model: str) -> bool:
    """A blind baseline ties most moves, so it has no tau to compare with."""
    control, _, of = metric.removeprefix("control.").partition(".")
    return of != "kendall_tau" or control in ("shuffled", "seen", "unseen")


def _by_ply(title: str) -> Chart:
    return Chart("binned", "ply", f"{title} through the game", "ply", width=20)


EVAL = Eval(
    "move_quality",
    bundled_tests("test_move_quality.py"),
    [
        Metric(
            "centipawn_loss",
            "How much worse than the engine's best is its move, on average?",
            title="Centipawn loss",
            unit="cp",
            higher_is_better=False,
            chart=_by_ply("Centipawn loss"),
            order=25,
            table=_TABLE,
            measure=measured_by(centipawn_loss),
        ),
        Metric(
            "blunder_rate",
            "Does its move give away 15 points or more of the chance to win?",
            title="Blunders",
            higher_is_better=False,
            chart=_by_ply("Blunders"),
            order=25.1,
            table=_TABLE,
            is_rate=True,
            measure=measured_by(functools.partial(_judged, _is_blunder)),
        ),
        Metric(
            "best_move",
            "Does its move have the engine's highest score?",
            title="Best move",
            chart=_by_ply("Best moves"),
            order=25.2,
            table=_TABLE,
            is_rate=True,
            measure=measured_by(functools.partial(_judged, _is_best)),
        ),
        Metric(
            "kendall_tau",
            "Does it rank the legal moves as the engine does, from -1 to 1?",
            title="Kendall's tau",
            chart=_by_ply("Kendall's tau"),
            order=25.3,
            table=_TABLE,
            measure=measured_by(rank_agreement),
        ),
    ],
    settings=MoveQuality,
    needs=["games", "engine"],
    version=1,
    applies=_applies,
)
