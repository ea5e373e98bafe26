"""Puzzles: the share solved, by rating and by theme, and the rating that this amounts to."""

import dataclasses
import functools
import itertools
import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

import chess
from pydantic import Field, field_validator

from pytest_rukh._chess.answers import shuffled_target
from pytest_rukh._chess.chess_model import ChessModel, measured_by, part_measured_by, shards_of
from pytest_rukh._chess.data.puzzle_files import BANDS, Puzzle, band_of
from pytest_rukh._chess.data.unusable import is_short
from pytest_rukh._chess.players.base import Reply, Turn
from pytest_rukh._chess.suite_data import PUZZLE_POOL, SuiteData, solver_positions
from pytest_rukh._core.errors import InputError, NotApplicable, NotApplicableByNature, suggest
from pytest_rukh._core.results.about import Chart
from pytest_rukh._core.results.result import Item, Result, from_items
from pytest_rukh._core.stats.rating.ladder import puzzle_rating
from pytest_rukh._evals.declarations import Eval, Metric, Part, Preparation, bundled_tests
from pytest_rukh._models.context import RunContext
from pytest_rukh._suite.fields import Names, Section
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite

_SHARD_PUZZLES = 128
_PLOTTED_WIDTH = 200
_LEFT_OUT = "{} puzzles without a game are left out: it needs the history"
_OWN_SCALE = "on the puzzles' own scale, which is no playing strength"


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
    """One answer in a line. ``move`` is None if it is illegal and the model ranks no other."""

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
    shards = [shard for own in by_band.values() for shard in shards_of(own, _SHARD_PUZZLES)]
    if without_game and not shards:
        raise NotApplicable("it needs the game's history, and these puzzles come without one")
    key = {"sampling": sampling.model_dump(), "seed": model.seed}
    ask = functools.partial(_ask, model, sampling=sampling)
    lines = model.kept_by_shard("puzzles", ask, shards, **key)
    any_mate = _settings(context).alternative_mates
    items = [
        _score(model, puzzle, steps, any_mate=any_mate)
        for puzzle, steps in zip(itertools.chain(*shards), lines, strict=True)
    ]
    details = {"alternative_mates": any_mate, "without_history": without_game}
    return _share_solved(items, without_game, details=details)


def _share_solved(items: list[Item], without_game: int, **more: Any) -> Result:
    left_out = _LEFT_OUT.format(without_game)
    notes = [left_out] if without_game else []
    shortfall = left_out if is_short(len(items), len(items) + without_game) else None
    return from_items(items, "puzzles", notes=notes, shortfall=shortfall, **more)


def _settings(context: RunContext) -> Puzzles:
    return context.suite.evals.settings("puzzles", Puzzles)


def puzzles(model: ChessModel, sampling: Sampling, band: str | None = None) -> Result:
    result, themes = solved(model, sampling, band), model.data.puzzles()["themes"]
    labels = {item.id: " ".join(themes[item.id]) for item in result.items if themes[item.id]}
    if band is not None or not labels:
        return result
    return dataclasses.replace(result, details={**result.details, "labels": {"theme": labels}})


def _with_theme(context: RunContext, theme: str) -> set[str]:
    themes = SuiteData.of(context).puzzles()["themes"]
    return {name for name, own in themes.items() if theme.casefold() in map(str.casefold, own)}


def _of_theme(model: ChessModel, sampling: Sampling, theme: str) -> Result:
    ids = _with_theme(model.context, theme)
    items = [item for item in solved(model, sampling).items if item.id in ids]
    if ids and not items:
        raise NotApplicable(_LEFT_OUT.format(len(ids)))
    return _share_solved(items, len(ids) - len(items))


def puzzle_elo(model: ChessModel, sampling: Sampling) -> Result:
    """The ladder's fit, with each puzzle as an opponent of its own rating."""
    whole = solved(model, sampling)
    ratings = [item.evidence["rating"] for item in whole.items]
    scores = [item.value for item in whole.items]
    estimate, reason = puzzle_rating(ratings, scores), None
    if estimate.value is None:
        reason = f"it solved {'every' if scores[0] else 'no'} puzzle, which gives only a bound"
    notes = [_OWN_SCALE, *whole.notes]
    if estimate.value is not None and not min(ratings) <= estimate.value <= max(ratings):
        notes.append("beyond the ratings of these puzzles, so extrapolated along Elo's curve")
    details = {**whole.details, "by_rating": _by_rating(whole.items)}
    return dataclasses.replace(
        whole, estimate=estimate, scale="ladder", details=details, reason=reason, notes=notes
    )


def _by_rating(items: Sequence[Item]) -> list[dict[str, float]]:
    bins = defaultdict(list)
    for item in items:
        bins[item.evidence["rating"] // _PLOTTED_WIDTH].append(item)
    rungs = []
    for _, inside in sorted(bins.items()):
        outcomes = Counter(item.value for item in inside)
        middle = sum(item.evidence["rating"] for item in inside) / len(inside)
        rungs.append(
            {"opponent_elo": middle, "wins": outcomes[1], "draws": 0, "losses": outcomes[0]}
        )
    return rungs


def _themes(context: RunContext, _model: str, _sampling: str) -> list[Part]:
    return [Part(f"puzzles.{theme}", f"puzzles.{theme}") for theme in _settings(context).themes]


def _applies(suite: Suite, metric: str, _model: str) -> bool:
    """The rating's controls are those of the share solved."""
    if metric.endswith(".puzzle_elo"):
        return False
    return metric != "puzzle_elo" or suite.evals.settings("puzzles", Puzzles).rating


def _bands(_context: RunContext, _model: str, _sampling: str) -> list[Part]:
    return [Part(band, band) for band in BANDS]


def _prepare(preparation: Preparation) -> None:
    context = preparation.context
    preparation.instrument["alternative_mates"] = _settings(context).alternative_mates
    data = SuiteData.of(context)
    for theme in _settings(context).themes:
        if not _with_theme(context, theme):
            known = sorted({one for own in data.puzzles()["themes"].values() for one in own})
            advice = suggest(theme, known) if known else "it has no column Themes"
            raise InputError(f"{data.path('puzzles')}: no puzzle has the theme {theme!r}; {advice}")


EVAL = Eval(
    "puzzles",
    bundled_tests("test_puzzles.py"),
    [
        Metric(
            "puzzles",
            "Does it find a puzzle's whole line?",
            title="Puzzles",
            chart=Chart("binned", "rating", "Puzzles solved", "the puzzle's rating", width=200),
            order=40,
            is_rate=True,
        ),
        *(
            Metric(
                f"puzzles.{band}",
                "Does it solve the puzzles of this rating band?",
                title=f"Puzzles rated {band}",
                order=40.1 + n / 10,
                role="part",
                of="puzzles",
                split="band",
                table="Puzzles by rating",
                column=band,
                is_rate=True,
            )
            for n, band in enumerate(BANDS)
        ),
        Metric(
            "puzzles.*",
            "Does it solve the puzzles of this theme?",
            title="Puzzles with the theme {}",
            order=40.8,
            role="part",
            of="puzzles",
            split="theme",
            table="Puzzles by theme",
            column="{}",
            is_rate=True,
            measure=part_measured_by(_of_theme),
        ),
        Metric(
            "puzzle_elo",
            "At which rating does it solve half of the puzzles?",
            title="Puzzle rating",
            chart=Chart("rungs", "by_rating", "Puzzles and the fit", "the puzzle's rating"),
            order=41,
            table="Puzzles and test positions",
            measure=measured_by(puzzle_elo),
        ),
    ],
    settings=Puzzles,
    needs=["puzzles"],
    version=1,
    applies=_applies,
    parts={"rukh_band": _bands, "rukh_part": _themes},
    prepare=_prepare,
    settings_in_edition=False,
    gates_need_it=True,
)
