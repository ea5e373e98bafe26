"""Which charts a report gives, across its rows and for each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pytest_rukh._measure.result import Item, estimate_of
from pytest_rukh._publish import charts
from pytest_rukh._publish.sources import Source
from pytest_rukh._stats.intervals import Estimate, wilson
from pytest_rukh._stats.ladder import expected_score

_MARGINS = (0, 0.01, 0.03, 0.1, 0.3, 1, 3)


class Figure(NamedTuple):
    """``row`` is None for one that compares rows."""

    row: str | None
    name: str
    svg: str


def figures(sources: Sequence[Source]) -> Iterator[Figure]:
    across: dict[tuple[str, str], list[tuple[str, Estimate]]] = defaultdict(list)
    measured = [source for source in sources if source.row.status == "measured"]
    for source in measured:
        row = source.row
        if (row.metric == "elo" or source.is_task) and any(x is not None for x in row.estimate):
            factor = 100 if source.is_task else 1
            ends = Estimate(*(x and factor * x for x in row.estimate))
            across[source.report.kind, row.metric].append((source.label, ends))
    for (kind, metric), rows in across.items():
        name = metric if kind == "official" else f"{metric} ({kind})"
        axis = "Elo against the ladder" if metric == "elo" else "% completed"
        yield Figure(None, name, charts.whiskers(f"{name}, with 95 % intervals", axis, rows))
    for source in measured:
        draw = _outcomes if source.is_task else _BY_METRIC.get(source.row.metric)
        if draw and (svg := draw(source)):
            yield Figure(source.label, source.row.metric, svg)


def _title(source: Source, what: str) -> str:
    return f"{source.label}: {what}" + " (synthetic)" * source.row.synthetic


def _rungs(source: Source) -> str | None:
    points, elo = [], source.row.value
    for rung in source.row.details.get("rungs", ()):
        if games := rung["wins"] + rung["draws"] + rung["losses"]:
            score = (rung["wins"] + rung["draws"] / 2) / games
            points.append((rung["opponent_elo"], wilson(score, games)))
    curve = None if elo is None else lambda rating: float(expected_score(elo - rating))
    title = _title(source, "score by rung" + ", and the fit" * bool(curve))
    return charts.rates(title, "the rung's rating", points, curve) if points else None


def _binned(
    source: Source, what: str, axis: str, width: int, x: Callable[[Item], int]
) -> str | None:
    bins = defaultdict(list)
    for item in source.items:
        if "fen" in item.evidence:
            bins[(x(item) // width + 0.5) * width].append(item)
    points = [(middle, estimate_of(items)) for middle, items in sorted(bins.items())]
    return charts.rates(_title(source, what), axis, points) if points else None


def _first_moves(source: Source) -> str | None:
    likeliest = Counter(source.row.details.get("first_moves", {})).most_common(8)
    rows = {move: {"": 100 * chance} for move, chance in likeliest}
    return charts.bars(_title(source, "likeliest first moves"), "%", rows) if rows else None


def _flips(source: Source) -> str | None:
    margins = [item.evidence.get("margin") for item in source.items if not item.value]
    if not (known := [margin for margin in margins if margin is not None]):
        return None
    counts = Counter(max(edge for edge in _MARGINS if edge <= margin) for margin in known)
    rows = {f"from {edge:g} logits": {"": counts[edge]} for edge in _MARGINS}
    return charts.bars(_title(source, "parity flips by margin"), "positions", rows)


def _outcomes(source: Source) -> str | None:
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    staged = "stopped_at" in source.row.details
    for item in source.items:
        outcome = item.evidence["outcome"]
        if staged:
            rows[item.evidence["stage"] or ("the end" if item.value else "no stage")][outcome] += 1
        else:
            wrong = f"wrong {outcome}" if outcome in ("call", "answer", "abstention") else outcome
            rows[item.evidence["category"] or "all"]["right" if item.value else wrong] += 1
    what = f"{source.row.metric}, {'stage reached' if staged else 'outcomes by category'}"
    return charts.bars(_title(source, what), "cases", rows) if rows else None


_BY_METRIC: dict[str, Callable[[Source], str | None]] = {
    "elo": _rungs,
    "puzzles": lambda s: _binned(
        s, "puzzles solved", "rating", 200, lambda i: i.evidence["rating"]
    ),
    "legality": lambda s: _binned(s, "legality", "ply", 10, lambda i: int(i.id.partition(":")[2])),
    "first_move_entropy": _first_moves,
    "parity": _flips,
}
