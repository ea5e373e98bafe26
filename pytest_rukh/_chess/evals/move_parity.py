"""Whether an export still plays its source's moves."""

import contextlib
import copy
import dataclasses
import itertools
import random
from collections.abc import Callable, Sequence
from typing import Any

import chess
import numpy as np
from numpy.typing import ArrayLike

from pytest_rukh._chess.answers import game_shards, turns_of
from pytest_rukh._chess.chess_model import ChessModel, measured_by
from pytest_rukh._chess.data.drawn_games import DrawnGame
from pytest_rukh._chess.players.base import Answer, Player, Position, Turn
from pytest_rukh._chess.players.logits import LogitAnswer, LogitPlayer
from pytest_rukh._chess.players.parse_move import cause_of, read_text
from pytest_rukh._core.errors import MeasurementError, NotApplicable
from pytest_rukh._core.results import about as tables
from pytest_rukh._core.results.about import Chart
from pytest_rukh._core.results.result import Item, Result
from pytest_rukh._core.results.rounding import Drift, Rounding, drift, mean_kl
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._evals.declarations import Eval, Metric, bundled_tests
from pytest_rukh._evals.export_verdict import (
    NEEDS_PROBABILITIES,
    Agreement,
    Parity,
    mean_divergence,
    source_of,
    with_its_verdict,
)
from pytest_rukh._models.precision import can_round_again, precision_of, rounded_again
from pytest_rukh._suite.model_entries import FileSpec
from pytest_rukh._suite.sampling import Sampling

_TURNS_FOR_ITS_OWN_KL = 128


def agreements(
    source: Player, export: Player, batches: Sequence[Sequence[Turn]], *, both_batched: bool = False
) -> list[Agreement]:
    """How the two agree on the first turn of each batch. The other turns only fill it up."""
    expected = _first_answers(source, batches, batched=both_batched)
    actual = _first_answers(export, batches, batched=isinstance(export, LogitPlayer))
    have_chances = source.traits.distribution and export.traits.distribution
    order, found = _exports_order(source, export), []
    for ours, theirs in zip(expected, actual, strict=True):
        said = [a.move.uci() if a.move else a.text for a in (ours.attempt, theirs.attempt)]
        logits = _logits(ours, theirs, order) if have_chances else None
        fen = ours.turn.position.board.fen()
        found.append(Agreement(fen, said[0], said[1], drift(*logits) if logits else None))
    return found


def _first_answers(
    player: Player, batches: Sequence[Sequence[Turn]], *, batched: bool
) -> Sequence[Answer]:
    if batched:
        return [player.answer(batch, Sampling())[0] for batch in batches]
    # Each side gets the same draws, with which a value model breaks its ties.
    return player.answer([one._replace(rng=copy.copy(one.rng)) for one, *_ in batches], Sampling())


def _exports_order(source: Player, export: Player) -> ArrayLike | None:
    """Where the export has each of the source's entries, if the two have the same ones."""
    if not (isinstance(source, LogitPlayer) and isinstance(export, LogitPlayer)):
        return None
    ours, theirs = (np.array(list(one.vocabulary)) for one in (source, export))
    if source.traits.masked != export.traits.masked or sorted(ours) != sorted(theirs):
        return None
    return theirs.argsort(kind="stable")[ours.argsort(kind="stable").argsort()]


def _logits(ours: Answer, theirs: Answer, order: ArrayLike | None) -> Sequence[ArrayLike]:
    """Both sides' logits in one order; of the legal moves alone, if their vocabularies differ."""
    if order is not None:
        assert isinstance(ours, LogitAnswer) and isinstance(theirs, LogitAnswer)
        return ours.logits, np.take(np.asarray(theirs.logits), np.asarray(order))
    logs = (one.log_probabilities(masked=True) or {} for one in (ours, theirs))
    return [np.maximum(list(one.values()), -100) for one in logs]


def _in_company(turn: Turn, games: Sequence[DrawnGame], size: int) -> list[Turn]:
    """A batch of this turn and other games at the same ply, as a deployed batch would be."""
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


def rounding_of(
    model: ChessModel, batches: Callable[[], Sequence[Sequence[Turn]]], **key: Any
) -> Rounding:
    """What its precision explains on ``batches``, which ``key`` tells apart in the store."""
    context = model.context

    def own_kl() -> float | None:
        with rounded_again(context, model.name) as again:
            if not (again and isinstance(again.player, Player)):
                return None
            found = agreements(model.player, again.player, batches(), both_batched=True)
        drifts = [one.drift for one in found if one.drift]
        return mean_kl(drifts) if drifts else None

    precision = precision_of(context, model.name)
    if not can_round_again(context, model.name):
        return Rounding(precision)
    return Rounding(precision, model.kept(own_kl, rounded_again=key))


def _batches(model: ChessModel, games: list[DrawnGame], turns: Sequence[Turn]) -> list[list[Turn]]:
    return [_in_company(turn, games, _batch_size(model)) for turn in turns]


def _batch_size(model: ChessModel) -> int:
    spec = model.context.suite.models[model.name]
    return spec.batch_size if isinstance(spec, FileSpec) else 1


def _compared(model: ChessModel, sampling: Sampling) -> dict[tuple[int, int], Agreement]:
    """How it agrees with its source in each of the suite's positions, by game and ply."""
    source = source_of(model)

    def compare(games: list[DrawnGame]) -> list[Agreement]:
        turns = turns_of(games, sampling, model.seed)
        return agreements(source.player, model.player, _batches(model, games, turns))

    shards, key = game_shards(model), {"sampling": sampling.model_dump(), "seed": model.seed}
    found = model.kept_by_shard("agreements", compare, shards, versus=source, **key)
    places = [(game["number"], ply) for shard in shards for game in shard for ply in game["plies"]]
    return {place: Agreement(*one) for place, one in zip(places, found, strict=True)}


def _rounding(model: ChessModel, sampling: Sampling) -> Rounding:
    games = model.data.draw(model.seed)["games"][:_TURNS_FOR_ITS_OWN_KL]

    def batches() -> list[list[Turn]]:
        turns = turns_of(games, sampling, model.seed)
        return _batches(model, games, turns[:: max(len(turns) // _TURNS_FOR_ITS_OWN_KL, 1)])

    return rounding_of(model, batches, games=digest(games), header=sampling.header_elo)


def _fault_in_the_first_move(
    model: ChessModel, sampling: Sampling, rounding: Rounding
) -> str | None:
    """A check of the initial position, which every game has and the suite's draw leaves out."""
    source, header = source_of(model), sampling.header()

    def compare() -> Drift | None:
        turn = Turn(Position(chess.Board(), (), header, header), random.Random(0))
        with contextlib.suppress(MeasurementError):  # without a header there is no prompt
            return agreements(source.player, model.player, [[turn]])[0].drift
        return None

    found = model.kept(compare, versus=source, first_move=header)
    fault = found and rounding.fault_in_one(found)
    return f"the first move has {fault}" if fault else None


def _item(place: tuple[int, int], one: Agreement) -> Item:
    evidence: dict[str, Any] = {"fen": one.place}
    board = chess.Board(one.place)
    for name, said in ("illegal", one.export), ("source_illegal", one.source):
        attempt = read_text(board, said)
        if not attempt.move:
            evidence[name] = cause_of(board, attempt)
    return one.item(Item(f"{place[0]}:{place[1]}", 0, str(place[0]), evidence))


def parity(model: ChessModel, sampling: Sampling) -> Result:
    compared = _compared(model, sampling.greedy())
    found, rounding = list(compared.values()), _rounding(model, sampling.greedy())
    items = [_item(place, one) for place, one in compared.items()]
    is_exact = model.traits.repeatable and source_of(model).traits.repeatable
    result = with_its_verdict(model, rounding, found, items, is_exact=is_exact)
    if not result.failure and (fault := _fault_in_the_first_move(model, sampling, rounding)):
        result = with_its_verdict(model, rounding, found, items, is_exact=True, known_fault=fault)
    return dataclasses.replace(result, details={**result.details, "batch_size": _batch_size(model)})


def divergence(model: ChessModel, sampling: Sampling) -> Result:
    if not (model.traits.distribution and source_of(model).traits.distribution):
        raise NotApplicable(NEEDS_PROBABILITIES)
    compared = _compared(model, sampling.greedy())
    return mean_divergence(model, [_item(place, one) for place, one in compared.items()])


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
            measure=measured_by(parity),
        ),
        Metric(
            "parity.kl",
            "How far are its probabilities from its source's: the mean KL divergence?",
            title="Divergence",
            unit="nats",
            higher_is_better=False,
            order=1401,
            table=tables.EXPORTS,
            measure=measured_by(divergence),
        ),
    ],
    settings=Parity,
    needs=["games"],
    controls=False,
    version=1,
    applies=lambda suite, _metric, model: bool(suite.models[model].export_of),
    settings_in_edition=False,
    on_request=True,
    gates_need_it=True,
)
