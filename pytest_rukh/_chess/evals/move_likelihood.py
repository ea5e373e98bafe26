"""How likely does the model find the move that was played, and is its confidence earned?

All of it is read off the probabilities that were stored with the greedy answers.
"""

import dataclasses
import functools
import math
from typing import Any

from pytest_rukh._chess.answers import PositionAnswer, answers
from pytest_rukh._chess.chess_model import ChessModel, measured_by
from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.about import Chart
from pytest_rukh._core.results.result import Item, Result, as_mean_loss, from_items, perplexity_of
from pytest_rukh._core.stats.reliability import calibration_error, reliability
from pytest_rukh._evals.declarations import Eval, Metric, bundled_tests
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite

_FLOOR = 1e-9
_TABLE = "Likelihood"


def _answers(model: ChessModel, sampling: Sampling) -> list[PositionAnswer]:
    if not model.traits.distribution:
        raise NotApplicable("it gives no probabilities")
    return answers(model, sampling.greedy())


def _probabilities(answer: PositionAnswer) -> dict[str, float]:
    probabilities = answer.probabilities
    assert probabilities, "the model has a distribution"
    return probabilities


def _basis(model: ChessModel) -> dict[str, Any]:
    """A result's fields that say which kind of probabilities it rests on."""
    if model.traits.masked:
        note = "masked: all its probability goes to the legal moves, which is easier"
        return {"basis": "has masked probabilities", "notes": [note]}
    note = "unmasked: what probability it gives to illegal moves is lost"
    return {"basis": "has unmasked probabilities", "notes": [note]}


def _loss(probability: float) -> float:
    return -math.log(min(max(probability, _FLOOR), 1)) + 0.0  # never minus zero


def _mean_loss(answer: PositionAnswer) -> float:
    probabilities = _probabilities(answer)
    return math.fsum(map(_loss, probabilities.values())) / len(probabilities)


def _loss_item(answer: PositionAnswer) -> Item:
    probability = _probabilities(answer)[answer.target]
    item = answer.item(_loss(probability), target=answer.target, probability=probability)
    return dataclasses.replace(item, chance=functools.partial(_mean_loss, answer))


def log_loss(model: ChessModel, sampling: Sampling) -> Result:
    items = [_loss_item(answer) for answer in _answers(model, sampling)]
    result = as_mean_loss(from_items(items, "positions", **_basis(model)), _loss(_FLOOR))
    assert result.value is not None
    notes = list(result.notes)
    if floored := sum(item.evidence["probability"] < _FLOOR for item in items):
        notes.append(
            f"a probability under {_FLOOR:g} counts as that, in {floored} of the positions"
        )
    details = {
        "perplexity": math.exp(result.value),
        "masked": model.traits.masked,
        "floor": _FLOOR,
        "floored": floored,
    }
    return dataclasses.replace(result, details=details, notes=notes)


def calibration(model: ChessModel, sampling: Sampling) -> Result:
    given = _answers(model, sampling)
    stated, was_played = [], []
    for answer in given:
        move, probability = max(_probabilities(answer).items(), key=lambda entry: entry[1])
        stated.append(min(probability, 1.0))
        was_played.append(move == answer.target)
    estimate = calibration_error(stated, was_played, [answer.game for answer in given])
    return Result(
        estimate,
        len(given),
        "positions",
        details={"bins": reliability(stated, was_played), "masked": model.traits.masked},
        reason="too few games, or no spread, for an interval" if estimate.low is None else None,
        **_basis(model),
    )


def _applies(_suite: Suite, metric: str, _model: str) -> bool:
    """Controls need items."""
    return not metric.startswith("control.") or metric.endswith(".log_loss")


EVAL = Eval(
    "likelihood",
    bundled_tests("test_likelihood.py"),
    [
        Metric(
            "log_loss",
            "How surprised is it by the move that was played: the mean of -ln p?",
            title="Log-loss",
            unit="nats",
            higher_is_better=False,
            chart=Chart("binned", "ply", "Log-loss through the game", "ply", width=10),
            order=22,
            table=_TABLE,
            measure=measured_by(log_loss),
        ),
        Metric(
            "perplexity",
            "Among how many equally likely moves would it be as unsure?",
            title="Perplexity",
            higher_is_better=False,
            order=22.1,
            role="part",
            of="log_loss",
            table=_TABLE,
            measure=measured_by(lambda model, sampling: perplexity_of(log_loss(model, sampling))),
        ),
        Metric(
            "calibration",
            "How far is its likeliest legal move's probability from how often that move is "
            "played, over ten bins? Noise alone raises the value; the interval allows for it.",
            title="Calibration error",
            higher_is_better=False,
            chart=Chart("reliability", "bins", "Is its likeliest move played that often?"),
            order=22.2,
            table=_TABLE,
            measure=measured_by(calibration),
        ),
    ],
    needs=["games"],
    # The other baselines rank moves, and their scores are no probabilities.
    version=1,
    applies=_applies,
    baselines=lambda _context, _part: ["random"],
)
