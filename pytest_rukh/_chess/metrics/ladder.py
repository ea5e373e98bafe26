"""Estimated Elo, and the score against each rung, as results."""

from typing import Any

from pytest_rukh._chess.data.results import EVEN_POINT_TAG
from pytest_rukh._chess.metrics.climb import Climb, climbed
from pytest_rukh._chess.metrics.conversion import Unconverted, unconverted
from pytest_rukh._chess.play import rungs, scoresheet
from pytest_rukh._chess.play.rungs import Rung
from pytest_rukh._chess.players.base import MAX_PLIES
from pytest_rukh._chess.subject import ChessModel
from pytest_rukh._core.results.result import Item, Result
from pytest_rukh._core.stats import adaptive, even_point, ladder
from pytest_rukh._core.stats.intervals import Estimate, wilson
from pytest_rukh._suite.sampling import Sampling

_MISFIT_P = 0.01


def rung_score(model: ChessModel, sampling: Sampling, rung: Rung) -> Result:
    # Where the whole ladder is wanted anyway, all workers take its shards from one queue.
    climb = climbed(model, sampling, None if "elo" in model.selected else rung)
    games = climb.played[rung]
    return Result(
        wilson(sum(game["score"] for game in games) / len(games), len(games)),
        len(games),
        "games",
        "rate",
        details={"opponent_elo": rung.rating, **scoresheet.counts(games)},
        repeatable=climb.settings.ladder == "seeded",
    )


def elo(model: ChessModel, sampling: Sampling) -> Result:
    climb = climbed(model, sampling, None)
    estimate, games = climb.estimate(), climb.games
    chosen, failures = scoresheet.proposals(games), unconverted(games)
    details: dict[str, Any] = {
        "ladder": climb.settings.ladder,
        "engine": model.stockfish.identity["name"],
        "max_plies": min(model.traits.max_plies, MAX_PLIES),
        **scoresheet.counts(games),
        **chosen,
        "rungs": [_rung_details(climb, rung) for rung in climb.played],
        "unconverted": failures,
    }
    flag = None
    if estimate.value is not None:
        misfit_p = ladder.misfit_p if climb.fits_as_rukh else even_point.misfit_p
        details["fit_p"] = misfit_p(*climb.outcomes(), estimate.value)
        if details["fit_p"] < _MISFIT_P:
            flag = f"results by rung do not fit a single rating (p = {details['fit_p']:.1g})"
    if calibration := model.stockfish.calibration:
        details["calibration_margin"] = calibration.margin(_weights(climb, estimate))
        details["calibration"] = calibration.method
    return Result(
        estimate,
        len(games),
        "games",
        "ladder",
        items=_items(climb),
        details=details,
        reason=ladder_reason(estimate, climb.outcomes()[1]),
        notes=scoresheet.rescue_notes({model.name: chosen}) + _notes(climb, estimate, failures),
        flag=flag,
        repeatable=climb.settings.ladder == "seeded",
        pgn=_pgn(climb),
    )


def ladder_reason(estimate: Estimate, scores: list[float]) -> str | None:
    if estimate.value is None and len(set(scores)) > 1:
        outcome = "strongest rungs was won" if estimate.high is None else "weakest rungs was lost"
        return f"every game against the {outcome}, which gives only a bound"
    return scoresheet.bound_reason(estimate)


def _rung_details(climb: Climb, rung: Rung) -> dict[str, object]:
    details = {"name": rung.name, "opponent_elo": rung.rating}
    details |= scoresheet.counts(climb.played[rung])
    if nodes := climb.nodes.get(rung.name):
        details["nodes_a_move"] = sum(nodes) // len(nodes)
    return details


def _items(climb: Climb) -> list[Item]:
    items = []
    for rung, games in climb.played.items():
        for number, game in enumerate(games, 1):
            evidence = scoresheet.evidence(game) | {"rung": rung.name, "opponent_elo": rung.rating}
            items.append(Item(f"{rung.name}/{number}", game["score"], None, evidence))
    return items


def _pgn(climb: Climb) -> str:
    event, sheets = f"{climb.settings.ladder} ladder", []
    for rung, games in climb.played.items():
        names = climb.under_test.name, f"rung {rung.name}"
        tags: dict[str, object] = {"Elo": rung.rating}
        if not climb.fits_as_rukh:  # so that `rate` recounts the games in the same way
            tags |= dict([EVEN_POINT_TAG])
        sheets += [scoresheet.pgn(game, event, n, names, **tags) for n, game in enumerate(games, 1)]
    return "".join(sheets)


def _notes(climb: Climb, estimate: Estimate, failures: Unconverted | None) -> list[str]:
    settings, ladder_rungs, notes = climb.settings, list(climb.played), []
    lowest, highest = ladder_rungs[0].rating, ladder_rungs[-1].rating
    if estimate.value is not None and not lowest <= estimate.value <= highest:
        notes.append("past the ladder's last rung, so extrapolated along Elo's curve")
    if settings.precision and adaptive.reach(estimate) > settings.precision:
        notes.append(f"±{settings.precision:g} was not reached within {len(climb.games)} games")
    if settings.ladder == "clock":
        notes.append(_clock_note(ladder_rungs[0], climb.under_test.stockfish.identity["name"]))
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


def _weights(climb: Climb, estimate: Estimate) -> dict[str, float]:
    """How far an error in each rung's rating carries into the model's."""
    centre = next(figure for figure in estimate if figure is not None)
    weights = {
        rung.name: len(games) * float(ladder.information(rung.rating, centre))
        for rung, games in climb.played.items()
    }
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}
