"""Test positions: does the model play an EPD's ``bm``, and avoid its ``am``?"""

import functools
import random
from typing import Any, NamedTuple

import chess
from pydantic import Field

from pytest_rukh._chess.answers import ask_own_positions, candidates
from pytest_rukh._chess.chess_model import ChessModel, measured_by, shards_of
from pytest_rukh._chess.data.epd import PosedPosition
from pytest_rukh._chess.engines import analysis
from pytest_rukh._chess.engines.suite_engine import SuiteEngine
from pytest_rukh._chess.players.base import Answer, Position, Reply
from pytest_rukh._chess.suite_data import SuiteData
from pytest_rukh._core.results.about import Chart
from pytest_rukh._core.results.result import Item, Result, from_items
from pytest_rukh._evals.declarations import Eval, Metric, Preparation, bundled_tests
from pytest_rukh._models.context import RunContext
from pytest_rukh._suite.fields import Section
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite

_SHARD_POSITIONS = 256


class PosedPositions(Section):
    """The settings. ``depth`` is the engine's, for positions whose file names no move."""

    depth: int = Field(default=analysis.DEFAULT_DEPTH, ge=1, le=analysis.MAX_DEPTH)


class _Said(NamedTuple):
    """An answer. Where it is illegal, ``move`` is the likeliest legal one, as in a puzzle."""

    text: str
    move: str | None
    reply: Reply | None


def _read(answer: Answer) -> _Said:
    move = answer.intended(Sampling())
    return _Said(answer.attempt.text, move.uci() if move else None, answer.reply)


def _ask(model: ChessModel, posed: list[PosedPosition], sampling: Sampling) -> list[_Said]:
    boards, said = [Position(chess.Board(one["fen"])) for one in posed], []
    for shard in shards_of(boards, _SHARD_POSITIONS):
        said += ask_own_positions(model, shard, sampling, _read, test_positions=model.seed)
    return [_Said(*one) for one in said]


def _depth(context: RunContext) -> int:
    return context.suite.evals.settings("test_positions", PosedPositions).depth


def _unlabelled(context: RunContext) -> list[str]:
    posed = SuiteData.of(context).positions()["positions"]
    return [one["fen"] for one in posed if not one["best"] and not one["avoid"]]


def _engines_choices(context: RunContext) -> dict[str, list[str]]:
    if not (fens := _unlabelled(context)):
        return {}
    scores = analysis.analysed(context, fens, _depth(context))
    return dict(zip(fens, map(analysis.best_moves, scores), strict=True))


def _item(model: ChessModel, posed: PosedPosition, said: _Said) -> Item:
    legal = candidates(posed["fen"])
    right = posed["best"] or [move for move in legal if move not in posed["avoid"]]
    right = sorted(set(right))
    if model.shuffled:
        right = random.Random(f"shuffled/{model.seed}/{posed['id']}").sample(legal, len(right))
    outcome = "another move" if said.move else "no legal move"
    if said.move in right:
        outcome = "passed"
    elif said.move in posed["avoid"]:
        outcome = "a move to avoid"
    evidence: dict[str, Any] = {"fen": posed["fen"], "said": said.text, "move": said.move}
    evidence |= {"best": posed["best"], "avoid": posed["avoid"], "outcome": outcome}
    if said.reply:
        evidence["replies"] = [said.reply]
    chance = len(right) / len(legal) if said.move else 0
    value = float(said.move in right)
    return Item(posed["id"], value, None, evidence, functools.partial(float, chance))


def solved(model: ChessModel, sampling: Sampling) -> Result:
    posed = model.data.positions()["positions"]
    given = _ask(model, posed, sampling.greedy())
    choices, items = _engines_choices(model.context), []
    for one, said in zip(posed, given, strict=True):
        best = one["best"] if one["best"] or one["avoid"] else choices[one["fen"]]
        items.append(_item(model, {**one, "best": best}, said))
    notes = []
    if count := len(_unlabelled(model.context)):
        judge = analysis.judged_by(model, _depth(model.context))
        notes.append(f"no bm or am is given for {count} of the positions, which are {judge}")
    return from_items(items, "positions", notes=notes)


def _prepare(preparation: Preparation) -> None:
    if _unlabelled(preparation.context):
        preparation.instrument["engine"] = SuiteEngine.of(preparation.context).identity


def _applies(_suite: Suite, metric: str, _model: str) -> bool:
    """Training games are not searched for these positions."""
    return not metric.startswith(("control.seen.", "control.unseen."))


EVAL = Eval(
    "test_positions",
    bundled_tests("test_positions.py"),
    [
        Metric(
            "test_positions",
            "Does it play a position's best move, or keep clear of the move to avoid?",
            title="Test positions",
            chart=Chart("outcomes", "outcome", "Test positions", "positions"),
            order=42,
            table="Puzzles and test positions",
            is_rate=True,
            measure=measured_by(solved),
        )
    ],
    settings=PosedPositions,
    needs=["positions"],
    version=1,
    applies=_applies,
    baselines=lambda _context, _part: ["random", "longest"],
    prepare=_prepare,
)
