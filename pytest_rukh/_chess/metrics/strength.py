"""The ``elo`` eval: a rating from games against the ladder."""

from pytest_rukh._chess.metrics.climb import Elo, ladder_rungs, ladder_settings
from pytest_rukh._chess.play.calibration_files import calibration_for
from pytest_rukh._chess.suite_engine import SuiteEngine
from pytest_rukh._core.about import Chart
from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._models.bench import RunContext
from pytest_rukh._models.declaring import (
    Eval,
    Metric,
    Part,
    Preparation,
    bundled_tests,
)
from pytest_rukh._suite.gates import is_exempt
from pytest_rukh._suite.suite import Suite


def _rungs(context: RunContext, _model: str, _sampling: str) -> list[Part]:
    return [Part(rung.name, rung) for rung in ladder_rungs(context)]


def _is_rated(suite: Suite, _metric: str, model: str) -> bool:
    chosen = suite.evals.settings("elo", Elo).models
    return chosen is None or model in chosen or suite.models[model].series in chosen


def _check_models(suite: Suite) -> None:
    known = [*suite.models, *(spec.series for spec in suite.models.values() if spec.series)]
    for name in suite.evals.settings("elo", Elo).models or ():
        if name not in known:
            raise InputError(f"evals.elo: there is no {name!r}; {suggest(name, known)}")
    for name in suite.models:
        rule = suite.rule(name, "elo")
        if rule and not is_exempt(rule) and not _is_rated(suite, "elo", name):
            raise InputError(f"{name} has a gate on elo, but evals.elo.models leaves it out")


def _prepare(preparation: Preparation) -> None:
    _check_models(preparation.context.suite)
    context, stockfish = preparation.context, SuiteEngine.of(preparation.context)
    seeded = context.suite.evals.settings("elo", Elo).ladder == "seeded"
    if seeded and not stockfish.calibration:
        stockfish.calibration = calibration_for(stockfish.engine, preparation.say)
    settings = ladder_settings(context).model_dump()
    preparation.instrument |= {"engine": stockfish.identity, "elo": settings}
    if calibration := stockfish.calibration:
        preparation.instrument["calibration"] = calibration.digest()
        preparation.handed["calibration"] = calibration.model_dump_json()


EVAL = Eval(
    "elo",
    bundled_tests("test_strength.py"),
    [
        Metric(
            "elo",
            "How strong is the opponent against which it scores half?",
            title="Elo",
            chart=Chart("rungs", "rungs", "Score by rung, and the fit", "the rung's rating"),
            order=30,
        ),
        Metric(
            "elo.*",
            "What does it score against this rung?",
            title="Rung {}",
            order=60,
            role="part",
            of="elo",
            table="",
        ),
    ],
    settings=Elo,
    needs=["engine"],
    controls=False,
    version=1,
    applies=_is_rated,
    parts={"rukh_rung": _rungs},
    prepare=_prepare,
    settings_in_edition=False,
    reserved=True,
)
