"""Whether an export still plays its source's moves."""

import dataclasses
import functools
import itertools
import random
from collections.abc import Sequence
from typing import TypedDict

import chess
import numpy as np
from pydantic import Field

from pytest_rukh._chess.answers import game_shards, turns_of
from pytest_rukh._chess.data.drawn_games import DrawnGame
from pytest_rukh._chess.model import ChessModel
from pytest_rukh._chess.players.base import Player, Position, Turn
from pytest_rukh._chess.players.logits import LogitPlayer
from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results import about as tables
from pytest_rukh._core.results.about import Chart
from pytest_rukh._core.results.result import Item, Result, from_items
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._evals.declarations import Eval, Metric, bundled_tests
from pytest_rukh._suite.fields import Section
from pytest_rukh._suite.model_entries import FileSpec
from pytest_rukh._suite.sampling import Sampling


class Parity(Section):
    games: int = Field(default=200, ge=0, multiple_of=2)
    wide_margin: float = Field(default=1.5, gt=0)


class Agreement(TypedDict):
    """``margin`` is how much the source preferred its own choice to the export's, in logits."""

    fen: str
    source: str
    export: str
    margin: float | None
    largest_difference: float | None


def source_of(model: ChessModel) -> ChessModel:
    if not (source := model.context.suite.models[model.name].export_of):
        raise NotApplicable("it is not declared `export_of` another model")
    return model.other(source)


def agreements(
    source: Player, export: Player, turns: Sequence[Turn], batches: Sequence[Sequence[Turn]]
) -> list[Agreement]:
    """The export answers each turn as the first of its batch."""
    fens = [turn.position.board.fen() for turn in turns]
    if not (
        isinstance(source, LogitPlayer)
        and isinstance(export, LogitPlayer)
        and list(source.vocabulary) == list(export.vocabulary)
    ):
        attempts = ([a.attempt for a in p.answer(turns, Sampling())] for p in (source, export))
        said = [[a.move.uci() if a.move else a.text for a in side] for side in attempts]
        return [
            Agreement(fen=fen, source=ours, export=theirs, margin=None, largest_difference=None)
            for fen, ours, theirs in zip(fens, *said, strict=True)
        ]
    found = []
    for fen, expected, batch in zip(fens, source.checked_logits(turns), batches, strict=True):
        actual = export.checked_logits(batch)[0]
        ours, theirs = int(expected.argmax()), int(actual.argmax())
        both = np.isfinite(expected) & np.isfinite(actual)
        found.append(
            Agreement(
                fen=fen,
                source=source.vocabulary[ours],
                export=source.vocabulary[theirs],
                margin=min(float(expected[ours] - expected[theirs]), 1e9),
                largest_difference=float(np.abs(expected[both] - actual[both]).max(initial=0)),
            )
        )
    return found


def _in_company(turn: Turn, games: Sequence[DrawnGame], size: int) -> list[Turn]:
    """Filled up with other games at the same ply, as a deployed batch of this size would be."""
    position = turn.position
    ply = position.board.ply()
    others = (tuple(game["moves"][:ply]) for game in games if len(game["moves"]) >= ply)
    company = []
    for moves in itertools.islice(itertools.cycle(others), size - 1):
        board = chess.Board()
        for uci in moves:
            board.push(chess.Move.from_uci(uci))
        other: Position = dataclasses.replace(position, board=board, moves=moves)
        company.append(Turn(other, random.Random(0)))
    return [turn, *company]


def parity(model: ChessModel, sampling: Sampling) -> Result:
    source, suite, sampling = source_of(model), model.context.suite, sampling.greedy()
    spec, wide = suite.models[model.name], suite.evals.settings("parity", Parity).wide_margin
    size = spec.batch_size if isinstance(spec, FileSpec) else 1

    def compare(games: list[DrawnGame]) -> list[Agreement]:
        turns = turns_of(games, sampling, model.seed)
        batches = [_in_company(turn, games, size) for turn in turns]
        return agreements(source.player, model.player, turns, batches)

    shards, key = game_shards(model), {"sampling": sampling.model_dump(), "seed": model.seed}
    jobs = [
        model.job(functools.partial(compare, s), versus=source, parity=digest(s), **key)
        for s in shards
    ]
    rows = [row for shard in model.context.store.gather(jobs) for row in shard]
    places = [(game["number"], ply) for shard in shards for game in shard for ply in game["plies"]]
    items = [
        Item(f"{game}:{ply}", float(row["source"] == row["export"]), str(game), row)
        for (game, ply), row in zip(places, rows, strict=True)
    ]
    flips = [{"id": item.id, **item.evidence} for item in items if not item.value]
    flips.sort(key=lambda flip: -(flip["margin"] or 0))
    broken = [flip for flip in flips if (flip["margin"] or 0) >= wide]
    differences = [d for row in rows if (d := row["largest_difference"]) is not None]
    verdict = "broken" if broken else "rounding" if differences else "unknown without logits"
    details = {
        "source": source.name,
        "batch_size": size,
        "verdict": verdict if flips else "same moves",
        "largest_logit_difference": max(differences, default=None),
        "wide_margin": wide,
        "flipped": len(flips),
        "flipped_at_wide_margins": len(broken),
        "widest_flips": flips[:50],
    }
    failure = None
    if broken:
        worst = "{source} became {export} at a margin of {margin:.2f} in {fen}".format(**broken[0])
        failure = (
            f"broken: {len(broken)} flips at wide margins, which rounding does not cause; {worst}"
        )
    repeatable = source.traits.repeatable
    return from_items(items, "positions", details=details, failure=failure, repeatable=repeatable)


EVAL = Eval(
    "parity",
    bundled_tests("test_exports.py"),
    [
        Metric(
            "parity",
            "Does the export choose its source's move?",
            title="Same move",
            chart=Chart(
                "histogram",
                "margin",
                "Changed moves, by the source's margin",
                "logits",
                edges=(0, 0.01, 0.03, 0.1, 0.3, 1, 3),
            ),
            order=1400,
            table=tables.EXPORTS,
            is_rate=True,
        )
    ],
    settings=Parity,
    needs=["games"],
    controls=False,
    version=1,
    applies=lambda suite, _metric, model: bool(suite.models[model].export_of),
    settings_in_edition=False,
    on_request=True,
    reserved=True,
)
