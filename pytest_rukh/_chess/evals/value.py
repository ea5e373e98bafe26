"""Does a value model judge positions, and the moves in them, as the engine does?"""

import dataclasses
import functools
import random
from typing import Any, NamedTuple

from pydantic import Field

from pytest_rukh._chess.answers import game_shards
from pytest_rukh._chess.chess_model import ChessModel, measured_by
from pytest_rukh._chess.data.drawn_games import DrawnGame
from pytest_rukh._chess.engines import analysis
from pytest_rukh._chess.engines.analysis import held
from pytest_rukh._chess.players.base import Position, legal_moves
from pytest_rukh._chess.players.look_ahead import after
from pytest_rukh._chess.suite_data import positions_of
from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.about import Chart
from pytest_rukh._core.results.result import Item, Result, from_items
from pytest_rukh._core.stats.ranks import pair_accuracy, rank_contributions, rank_correlation
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._evals.declarations import Eval, Metric, bundled_tests
from pytest_rukh._suite.fields import Section
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite

_TABLE = "Value models"
_NO_VALUES = "it has no `value(positions)`"
_FROM_WHITES_SIDE = (
    "its values fit the engine's better as White's; if they are, set `value_for = \"white\"`"
)


class Value(Section):
    depth: int = Field(default=analysis.DEFAULT_DEPTH, ge=1, le=analysis.MAX_DEPTH)
    min_gap_cp: int = Field(default=100, ge=1, le=2000)


class _Valued(NamedTuple):
    """A position's value for the mover, and that of each move that does not end the game."""

    game: int
    ply: int
    fen: str
    value: float
    moves: dict[str, float]


def _value_of(model: ChessModel, game: int, position: Position) -> _Valued:
    board = position.board
    reached = {move.uci(): after(position, move) for move in legal_moves(board)}
    reached = {move: one for move, one in reached.items() if any(one.board.legal_moves)}
    values = model.player.values([position, *reached.values()])
    assert values
    moves = {move: -value for move, value in zip(reached, values[1:], strict=True)}
    return _Valued(game, board.ply(), board.fen(), values[0], moves)


def _valued(model: ChessModel, sampling: Sampling) -> list[_Valued]:
    def ask(games: list[DrawnGame]) -> list[_Valued] | None:
        if model.player.values([]) is None:
            return None
        asked = [(game["number"], one) for game in games for one in positions_of(game, sampling)]
        return [_value_of(model, *pair) for pair in asked]

    if not model.facts["traits"]:
        raise NotApplicable(_NO_VALUES)
    jobs = []
    for shard in game_shards(model):
        job = model.job(
            functools.partial(ask, shard), values=digest(shard), header=sampling.header_elo
        )
        # A model without a file is known by its logits, which say nothing of its value head.
        is_known = bool(model.facts["file_sha256"])
        jobs.append(job if is_known else dataclasses.replace(job, this_run_only=True))
    shards = model.context.store.gather(jobs)
    if None in shards:
        raise NotApplicable(_NO_VALUES)
    return [_Valued(*one) for shard in shards for one in shard or ()]


def _settings(model: ChessModel) -> Value:
    return model.context.suite.evals.settings("value", Value)


def _item(valued: _Valued, score: float, evidence: dict[str, Any], chance: float) -> Item:
    shown = {"fen": valued.fen, "own_value": valued.value, **evidence}
    return Item(f"{valued.game}:{valued.ply}", score, str(valued.game), shown, lambda: chance)


def correlation(model: ChessModel, sampling: Sampling) -> Result:
    valued, depth = _valued(model, sampling), _settings(model).depth
    analysed = analysis.analysed(model.context, [one.fen for one in valued], depth)
    engines = [held(max(scores.values())) for scores in analysed]
    if model.shuffled:
        random.Random(f"shuffled/{model.seed}").shuffle(engines)
    own, games = [one.value for one in valued], [one.game for one in valued]
    estimate = rank_correlation(own, engines, games)
    if estimate.value is None:
        raise NotApplicable("the model, or the engine, gives every position the same value")
    turned = [-one.value if one.ply % 2 else one.value for one in valued]
    as_whites = rank_correlation(turned, engines, games)
    fits_as_whites = (as_whites.low or 0) > 0 and (as_whites.value or 0) > estimate.value
    contributions = rank_contributions(own, engines)
    items = [
        _item(one, contribution, {"best_cp": engine}, chance=0.0)
        for one, engine, contribution in zip(valued, engines, contributions, strict=True)
    ]
    return Result(
        estimate,
        len(valued),
        "positions",
        items=items,
        reason="too few games, or no spread, for an interval" if estimate.low is None else None,
        notes=[analysis.judged_by(model, depth)],
        flag=_FROM_WHITES_SIDE if fits_as_whites else None,
    )


def pairs(model: ChessModel, sampling: Sampling) -> Result:
    valued, settings = _valued(model, sampling), _settings(model)
    analysed = analysis.analysed(model.context, [one.fen for one in valued], settings.depth)
    rng, items = random.Random(f"shuffled/{model.seed}"), []
    for one, scores in zip(valued, analysed, strict=True):
        engines = [held(scores[move]) for move in one.moves]
        if model.shuffled:
            rng.shuffle(engines)
        share = pair_accuracy(list(one.moves.values()), engines, settings.min_gap_cp)
        if share is None:
            continue
        evidence = {
            "said": max(one.moves, key=one.moves.__getitem__),
            "best": analysis.best_moves(scores),
            "best_cp": held(max(scores.values())),
        }
        items.append(_item(one, share, evidence, chance=0.5))
    notes = [analysis.judged_by(model, settings.depth)]
    if left_out := len(valued) - len(items):
        apart = f"no two moves are {settings.min_gap_cp} cp apart"
        notes.append(f"it leaves out {left_out} of the positions, where {apart}")
    result = from_items(items, "positions", details={"left_out": left_out}, notes=notes)
    return dataclasses.replace(result, scale="rate")


def _applies(_suite: Suite, metric: str, _model: str) -> bool:
    """The correlation of some of the positions is not the mean of their items."""
    return metric not in ("control.seen.value.correlation", "control.unseen.value.correlation")


EVAL = Eval(
    "value",
    bundled_tests("test_value.py"),
    [
        Metric(
            "value.correlation",
            "Does it order positions as the engine does: Spearman's rho, from -1 to 1?",
            title="Correlation",
            order=26,
            table=_TABLE,
            measure=measured_by(correlation),
        ),
        Metric(
            "value.pairs",
            "Of two moves that the engine tells apart, does it prefer the better one?",
            title="Pairs of moves",
            chart=Chart("binned", "ply", "Pairs of moves through the game", "ply", width=20),
            order=26.1,
            table=_TABLE,
            is_rate=True,
            measure=measured_by(pairs),
        ),
    ],
    settings=Value,
    needs=["games", "engine"],
    version=1,
    applies=_applies,
    baselines=lambda _context, _part: [],
)
