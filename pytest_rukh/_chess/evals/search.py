"""Searching generated games for a short one on which a model misbehaves."""

import dataclasses
import random
from collections.abc import Callable, Sequence
from typing import TypedDict

import chess
from pydantic import Field

from pytest_rukh._chess.chess_model import ChessModel
from pytest_rukh._chess.evals.move_parity import agreements, rounding_of
from pytest_rukh._chess.games.scoresheet import movetext, pgn_text
from pytest_rukh._chess.players.base import Answer, Position, Turn, legal_moves
from pytest_rukh._chess.players.logits import LogitAnswer
from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results import about as tables
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._evals.declarations import Eval, Metric, bundled_tests
from pytest_rukh._evals.export_verdict import NEEDS_PROBABILITIES, Parity, source_of
from pytest_rukh._suite.fields import Section
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite

_NEAR_TIE = 0.01  # batching moves float32 logits by about 1e-6, and may fairly flip a tie
Check = Callable[[Position], str | None]


class SearchSettings(Section):
    examples: int = Field(default=100, ge=1)


class _Finding(TypedDict):
    tried: int
    fault: str | None
    pgn: str | None


def _position(choices: Sequence[int], plies: int, seed: int = 0) -> Position:
    """A made-up game. Each choice picks a legal move, and seeded moves make up the length."""
    board, filler = chess.Board(), random.Random(seed)
    for ply in range(plies):
        moves, spare = legal_moves(board), int(256 * filler.random())
        board.push(moves[(choices[ply] if ply < len(choices) else spare) % len(moves)])
        if not any(board.legal_moves):
            board.pop()
            break
    return Position(board, tuple(move.uci() for move in board.move_stack))


def _turn(position: Position, game: int = 0) -> Turn:
    return Turn(position, random.Random(0), game)


def _search(check: Check, examples: int, max_plies: int, seed: int) -> _Finding:
    import hypothesis
    from hypothesis import strategies as st

    # Numbers from bits: Hypothesis mixes into its integers the constants of whichever modules
    # are loaded, which differ from worker to worker.
    byte = st.tuples(*[st.booleans()] * 8).map(lambda bits: int("".join("01"[b] for b in bits), 2))
    games = st.builds(_position, st.lists(byte), byte.map(lambda n: n * max_plies // 256))
    faults: dict[object, str | None] = {}

    def fails(position: Position) -> bool:
        if position.moves not in faults:
            faults[position.moves] = check(position)
        return faults[position.moves] is not None

    settings = hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    try:
        found = hypothesis.find(games, fails, settings=settings, random=random.Random(seed))
    except hypothesis.errors.NoSuchExample:
        return _Finding(tried=len(faults), fault=None, pgn=None)
    game = pgn_text({"Event": "counterexample"}, movetext(found.moves or ()))
    return _Finding(tried=len(faults), fault=faults[found.moves], pgn=game)


def _run(model: ChessModel, check: Check, versus: ChessModel | None, **key: object) -> Result:
    if not model.traits.repeatable:
        raise NotApplicable("its answers are not meant to repeat")
    examples = model.context.suite.evals.settings("search", SearchSettings).examples
    found = model.kept(
        lambda: _search(check, examples, model.traits.max_plies, model.seed),
        versus=versus,
        search=[examples, model.seed, key],
    )
    return Result(
        Estimate(float(bool(found["fault"]))),
        found["tried"],
        "games",
        higher_is_better=False,
        reason="counterexamples found: a search is no sample, and has no interval",
        failure=found["fault"] and f"{found['fault']}, after:\n\n{found['pgn']}",
        pgn=found["pgn"],
    )


def export_counterexample(model: ChessModel) -> Result:
    source, settings = source_of(model), model.context.suite.evals.settings("parity", Parity)
    if not (model.traits.distribution and source.traits.distribution):
        raise NotApplicable(NEEDS_PROBABILITIES)

    def made_up() -> list[list[Turn]]:
        lengths = range(0, model.traits.max_plies, 3)
        return [[_turn(_position((), plies, seed=plies))] for plies in lengths]

    rounding = rounding_of(model, made_up, made_up_games=1)

    def check(position: Position) -> str | None:
        [one] = agreements(source.player, model.player, [[_turn(position)]])
        assert one.drift
        fault = rounding.fault_in_one(one.drift) or settings.fault_in_one(one.drift)
        return fault and f"{fault}, {one}"

    wide = settings.model_dump(include={"wide_margin"}, exclude_unset=True)
    return _run(model, check, source, rounding=dataclasses.astuple(rounding), **wide)


def batch_counterexample(model: ChessModel) -> Result:
    def check(position: Position) -> str | None:
        player, plies = model.player, position.board.ply()
        [alone] = player.answer([_turn(position)], Sampling())
        lengths = plies // 2, plies, plies, min(plies + 9, model.traits.max_plies - 1)
        company = [_position((), length, seed) for seed, length in enumerate(lengths, 1)]
        turns = [
            _turn(one, game) for game, one in enumerate([*company[:2], position, *company[2:]])
        ]
        for place, asked in ("a batch", player), ("lockstep games", player.for_games(len(turns))):
            together = asked.answer([_turn(t.position, t.game) for t in turns], Sampling())[2]
            if alone.attempt.text != together.attempt.text and not _near_tie(alone, together):
                return f"it plays {alone.attempt.text} alone and {together.attempt.text} in {place}"
        return None

    return _run(model, check, None)


def _near_tie(alone: Answer, together: Answer) -> bool:
    if not isinstance(alone, LogitAnswer):
        return False
    return alone.logit(alone.attempt.text) - alone.logit(together.attempt.text) < _NEAR_TIE


def _applies(suite: Suite, metric: str, model: str) -> bool:
    return metric != "search.export" or bool(suite.models[model].export_of)


EVAL = Eval(
    "search",
    bundled_tests("test_exports.py"),
    [
        Metric(
            f"search.{kind}",
            "Did a search of generated games find one where it answers differently? 0 is none.",
            title=f"Search for a fault of the {kind}",
            higher_is_better=False,
            order=3100,
            role="check",
            table=tables.TWINS,
            line=f"search.{kind}",
            column="counterexamples",
        )
        for kind in ("export", "batch")
    ],
    settings=SearchSettings,
    controls=False,
    twins=False,
    version=2,
    applies=_applies,
    settings_in_edition=False,
    on_request=True,
    gates_need_it=True,
)
