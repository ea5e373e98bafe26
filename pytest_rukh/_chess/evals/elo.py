"""The ``elo`` eval: a rating from games against the ladder."""

from collections.abc import Sequence
from typing import Any, TypedDict

import chess

from pytest_rukh._chess.chess_model import ChessModel
from pytest_rukh._chess.data.pgn_results import EVEN_POINT_TAG
from pytest_rukh._chess.elo import rungs
from pytest_rukh._chess.elo.calibration_files import calibration_for
from pytest_rukh._chess.elo.ladder_run import (
    Elo,
    LadderRun,
    ladder_rungs,
    ladder_settings,
    played_ladder,
)
from pytest_rukh._chess.elo.rungs import Rung
from pytest_rukh._chess.engines.suite_engine import SuiteEngine
from pytest_rukh._chess.games import scoresheet
from pytest_rukh._chess.games.loop import Game
from pytest_rukh._chess.games.rule_notes import with_the_rule
from pytest_rukh._chess.players.base import MAX_PLIES
from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._core.results.about import Chart
from pytest_rukh._core.results.result import Item, Result
from pytest_rukh._core.stats.intervals import Estimate, wilson
from pytest_rukh._core.stats.rating import even_point, ladder
from pytest_rukh._evals.declarations import Eval, Metric, Part, Preparation, bundled_tests
from pytest_rukh._models.context import RunContext
from pytest_rukh._suite.gates import is_exempt
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite

_PAWNS = {chess.PAWN: 1, chess.KNIGHT: 3, chess.BISHOP: 3, chess.ROOK: 5, chess.QUEEN: 9}
_WINNING_LEAD = _PAWNS[chess.ROOK]
_MISFIT_P = 0.01


class Unconverted(TypedDict):
    """The share of winnable games that it drew: those won, or drawn at least a rook ahead."""

    value: float
    low: float | None
    high: float | None
    drawn: int
    n: int


def unconverted(games: Sequence[Game]) -> Unconverted | None:
    drawn = sum(game["score"] == 0.5 and _final_lead(game) >= _WINNING_LEAD for game in games)
    winnable = drawn + sum(game["score"] == 1 for game in games)
    if not winnable:
        return None
    _, low, high = wilson(drawn / winnable, winnable)
    return Unconverted(value=drawn / winnable, low=low, high=high, drawn=drawn, n=winnable)


def _final_lead(game: Game) -> int:
    board = chess.Board(game["fen"] or chess.STARTING_FEN)
    for uci in game["moves"]:
        board.push(chess.Move.from_uci(uci))
    own = game["white"]
    return sum(
        worth * (len(board.pieces(piece, own)) - len(board.pieces(piece, not own)))
        for piece, worth in _PAWNS.items()
    )


def rung_score(model: ChessModel, sampling: Sampling, rung: Rung) -> Result:
    # Where the whole ladder is wanted anyway, all workers take its shards from one queue.
    run = played_ladder(model, sampling, None if "elo" in model.selected else rung)
    games = run.played[rung]
    return Result(
        wilson(sum(game["score"] for game in games) / len(games), len(games)),
        len(games),
        "games",
        "rate",
        details={"opponent_elo": rung.rating, **scoresheet.counts(games)},
        repeatable=run.settings.ladder == "seeded",
    )


def elo(model: ChessModel, sampling: Sampling) -> Result:
    run = played_ladder(model, sampling, None)
    estimate, games = run.estimate(), run.games
    chosen, failures = scoresheet.proposals(games), unconverted(games)
    details: dict[str, Any] = {
        "ladder": run.settings.ladder,
        "engine": model.stockfish.identity["name"],
        "max_plies": min(model.traits.max_plies, MAX_PLIES),
        **scoresheet.counts(games),
        **chosen,
        "rungs": [_rung_details(run, rung) for rung in run.played],
        "unconverted": failures,
    }
    flag = None
    if estimate.value is not None:
        misfit_p = ladder.misfit_p if run.fits_as_rukh else even_point.misfit_p
        details["fit_p"] = misfit_p(*run.outcomes(), estimate.value)
        if details["fit_p"] < _MISFIT_P:
            flag = f"results by rung do not fit a single rating (p = {details['fit_p']:.1g})"
    if calibration := model.stockfish.calibration:
        details["calibration_margin"] = calibration.margin(_weights(run, estimate))
        details["calibration"] = calibration.method
    result = Result(
        estimate,
        len(games),
        "games",
        "ladder",
        items=_items(run),
        details=details,
        reason=ladder_reason(estimate, run.outcomes()[1]),
        notes=scoresheet.rescue_notes({model.name: chosen}) + _notes(run, estimate, failures),
        flag=flag,
        repeatable=run.settings.ladder == "seeded",
        pgn=_pgn(run),
    )
    return with_the_rule(result, model, details)


def ladder_reason(estimate: Estimate, scores: list[float]) -> str | None:
    if estimate.value is None and len(set(scores)) > 1:
        outcome = "strongest rungs was won" if estimate.high is None else "weakest rungs was lost"
        return f"every game against the {outcome}, which gives only a bound"
    return scoresheet.bound_reason(estimate)


def _rung_details(run: LadderRun, rung: Rung) -> dict[str, object]:
    details = {"name": rung.name, "opponent_elo": rung.rating}
    details |= scoresheet.counts(run.played[rung])
    if nodes := run.nodes.get(rung.name):
        details["nodes_a_move"] = sum(nodes) // len(nodes)
    return details


def _items(run: LadderRun) -> list[Item]:
    items = []
    for rung, games in run.played.items():
        for number, game in enumerate(games, 1):
            evidence = scoresheet.evidence(game) | {"rung": rung.name, "opponent_elo": rung.rating}
            items.append(Item(f"{rung.name}/{number}", game["score"], None, evidence))
    return items


def _pgn(run: LadderRun) -> str:
    event, sheets = f"{run.settings.ladder} ladder", []
    for rung, games in run.played.items():
        names = run.model.name, f"rung {rung.name}"
        tags: dict[str, object] = {"Elo": rung.rating}
        if not run.fits_as_rukh:  # so that `rate` recounts the games in the same way
            tags |= dict([EVEN_POINT_TAG])
        sheets += [scoresheet.pgn(game, event, n, names, **tags) for n, game in enumerate(games, 1)]
    return "".join(sheets)


def _notes(run: LadderRun, estimate: Estimate, failures: Unconverted | None) -> list[str]:
    settings, played, notes = run.settings, list(run.played), []
    lowest, highest = played[0].rating, played[-1].rating
    if estimate.value is not None and not lowest <= estimate.value <= highest:
        notes.append("past the ladder's last rung, so extrapolated along Elo's curve")
    if settings.precision and even_point.reach(estimate) > settings.precision:
        notes.append(f"±{settings.precision:g} was not reached within {len(run.games)} games")
    if settings.ladder == "clock":
        notes.append(_clock_note(played[0], run.model.stockfish.identity["name"]))
    if failures and failures["drawn"]:
        notes.append(
            f"failed to convert {failures['value']:.0%}: it drew {failures['drawn']} games while "
            f"at least a rook ahead, and won {failures['n'] - failures['drawn']}"
        )
    return notes


def _clock_note(lowest: Rung, engine: object) -> str:
    if lowest.rating > rungs.RUKH_FLOOR:
        floor = f"{engine} refuses UCI_Elo {rungs.RUKH_FLOOR}"
        return f"{floor}, so the lowest rung is its own floor, {lowest.rating}"
    return "from Stockfish 16, uci-1320 and skill-0 are one player; Rukh's two ratings are kept"


def _weights(run: LadderRun, estimate: Estimate) -> dict[str, float]:
    """How far an error in each rung's rating carries into the model's."""
    centre = next(figure for figure in estimate if figure is not None)
    weights = {
        rung.name: len(games) * float(ladder.information(rung.rating, centre))
        for rung, games in run.played.items()
    }
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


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
    gates_need_it=True,
)
