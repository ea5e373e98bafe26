"""Puzzles: the share solved, by rating and by theme, and the rating that this amounts to."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence

from pytest_rukh._chess.data.puzzles import BANDS
from pytest_rukh._chess.data.unusable import is_short
from pytest_rukh._chess.metrics.solving import Puzzles, solved
from pytest_rukh._chess.subject import ChessModel, measured_by, part_measured_by
from pytest_rukh._chess.suite_data import SuiteData
from pytest_rukh._core.about import Chart
from pytest_rukh._core.errors import InputError, NotApplicable, suggest
from pytest_rukh._core.results.result import Item, Result, from_items
from pytest_rukh._core.stats.puzzle_rating import puzzle_rating
from pytest_rukh._models.bench import RunContext
from pytest_rukh._models.declaring import (
    Eval,
    Metric,
    Part,
    Preparation,
    bundled_tests,
)
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite

_PLOTTED_WIDTH = 200
_OWN_SCALE = "on the puzzles' own scale, which is no playing strength"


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
    left_out = f"{len(ids) - len(items)} puzzles without a game are left out: it needs the history"
    if ids and not items:
        raise NotApplicable(left_out)
    return from_items(
        items,
        "puzzles",
        notes=[left_out] if len(items) < len(ids) else [],
        shortfall=left_out if is_short(len(items), len(ids)) else None,
    )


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
    reserved=True,
)
