"""Putting the puzzles to a model. One is solved only when its whole line is found."""

import functools
import random
import re
from typing import Any, NotRequired, TypedDict

import chess
from pydantic import Field, field_validator

from pytest_rukh._chess.data.puzzles import BANDS, Puzzle, band_of
from pytest_rukh._chess.data.unusable import is_short
from pytest_rukh._chess.metrics.answers import shuffled_target
from pytest_rukh._chess.players.base import Reply, Turn
from pytest_rukh._chess.subject import ChessModel
from pytest_rukh._chess.suite_data import PUZZLE_POOL, solver_positions
from pytest_rukh._core.errors import NotApplicable, NotApplicableByNature
from pytest_rukh._core.results.result import Item, Result, from_items
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._suite.fields import Names, Section
from pytest_rukh._suite.sampling import Sampling

_SHARD_PUZZLES = 128


class Puzzles(Section):
    alternative_mates: bool = True
    pool: int = Field(default=PUZZLE_POOL, ge=1)
    themes: Names = []
    rating: bool = False

    @field_validator("themes")
    @classmethod
    def _single_words(cls, themes: list[str]) -> list[str]:
        for theme in themes:
            if not re.fullmatch(r"[^\W\d][\w-]{0,60}", theme):
                raise ValueError(f"a theme is one word, as in [fork, mateIn2], not {theme!r}")
        return list(dict.fromkeys(themes))


class _Step(TypedDict):
    """``move`` is None where the model named no legal move and has no ranking to fall back on."""

    fen: str
    said: str
    move: str | None
    mates: bool
    reply: NotRequired[Reply]


def _mates(board: chess.Board, move: chess.Move | None) -> bool:
    if not move:
        return False
    board.push(move)
    mate = board.is_checkmate()
    board.pop()
    return mate


def _ask(model: ChessModel, puzzles: list[Puzzle], sampling: Sampling) -> list[list[_Step]]:
    """Every step is asked after the listed moves, so a decoder reads a line in one pass."""
    turns = [
        Turn(position, random.Random(f"{model.seed}/{puzzle['id']}/{step}"))
        for puzzle in puzzles
        for step, position in enumerate(solver_positions(puzzle, sampling))
    ]
    steps = []
    for answer in model.player.answer(turns, sampling):
        board, move = answer.turn.position.board, answer.intended(sampling)
        uci = move.uci() if move else None
        steps.append(
            _Step(fen=board.fen(), said=answer.attempt.text, move=uci, mates=_mates(board, move))
        )
        if answer.reply:
            steps[-1]["reply"] = answer.reply
    in_order = iter(steps)
    return [[next(in_order) for _ in puzzle["line"][::2]] for puzzle in puzzles]


def _score(model: ChessModel, puzzle: Puzzle, steps: list[_Step], *, any_mate: bool) -> Item:
    targets = puzzle["line"][1::2]
    if model.shuffled:  # a mate would pass whatever the label, so only labels count here
        seed, any_mate = f"{model.seed}/{puzzle['id']}", False
        targets = [shuffled_target(step["fen"], f"{seed}/{n}") for n, step in enumerate(steps)]
    found = 0
    for step, target in zip(steps, targets, strict=True):
        if step["move"] != target:
            break
        found += 1
    last = min(found, len(steps) - 1)
    solved = found == len(steps) or (any_mate and steps[last]["mates"])

    def chance() -> float:
        if not all(step["move"] for step in steps):
            return 0.0
        return _by_luck(tuple(step["fen"] for step in steps), tuple(targets), any_mate=any_mate)

    shown = {key: value for key, value in steps[last].items() if key != "reply"}
    evidence = {
        "fen": steps[0]["fen"],
        "rating": puzzle["rating"],
        "found": found,
        "required": len(steps),
        "last": shown | {"target": targets[last]},
    }
    if replies := [step["reply"] for step in steps if "reply" in step]:
        evidence["replies"] = replies
    return Item(puzzle["id"], float(solved), None, evidence, chance)


@functools.lru_cache(maxsize=1 << 15)
def _by_luck(fens: tuple[str, ...], targets: tuple[str, ...], *, any_mate: bool) -> float:
    """The chance that uniformly random legal moves solve the line."""
    chance = 1.0
    for fen, target in zip(reversed(fens), reversed(targets), strict=True):
        board = chess.Board(fen)
        moves = list(board.legal_moves)
        mates = sum(_mates(board, m) for m in moves if m.uci() != target) if any_mate else 0
        chance = (chance + mates) / len(moves)
    return chance


def solved(model: ChessModel, sampling: Sampling, band: str | None = None) -> Result:
    context, sampling = model.context, sampling.greedy()
    if band is not None and band not in BANDS:
        raise ValueError(f"band is one of {', '.join(BANDS)}")
    if band and not any(band_of(one["rating"], BANDS) == band for one in model.data.test_puzzles()):
        raise NotApplicableByNature("there are no puzzles to score")
    by_band: dict[str, list[Puzzle]] = {name: [] for name in BANDS if band in (None, name)}
    without_game = 0
    for puzzle in model.data.puzzles()["puzzles"]:
        if (name := band_of(puzzle["rating"], BANDS)) in by_band:
            if puzzle["history"] is None and model.traits.needs_history:
                without_game += 1
            else:
                by_band[name].append(puzzle)
    shards = [
        chosen[at : at + _SHARD_PUZZLES]
        for chosen in by_band.values()
        for at in range(0, len(chosen), _SHARD_PUZZLES)
    ]
    if without_game and not shards:
        raise NotApplicable("it needs the game's history, and these puzzles come without one")
    key: dict[str, Any] = {"sampling": sampling.model_dump(), "seed": model.seed}
    ask = functools.partial(_ask, model, sampling=sampling)
    jobs = [model.job(functools.partial(ask, s), puzzles=digest(s), **key) for s in shards]
    any_mate = context.suite.evals.settings("puzzles", Puzzles).alternative_mates
    items = [
        _score(model, puzzle, steps, any_mate=any_mate)
        for shard, answers in zip(shards, context.store.gather(jobs), strict=True)
        for puzzle, steps in zip(shard, answers, strict=True)
    ]
    left_out = f"{without_game} puzzles without a game are left out: it needs the history"
    details = {"alternative_mates": any_mate, "without_history": without_game}
    return from_items(
        items,
        "puzzles",
        details=details,
        notes=[left_out] if without_game else [],
        shortfall=left_out if is_short(len(items), len(items) + without_game) else None,
    )
