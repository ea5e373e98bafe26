"""A declared `Chart`, drawn from some rows. Where they lack what it needs, there is none."""

import bisect
import colorsys
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_rukh._core.results.about import Chart
from pytest_rukh._core.results.result import Item, estimate_of
from pytest_rukh._core.stats.intervals import Estimate, wilson
from pytest_rukh._core.stats.rating.ladder import expected_score
from pytest_rukh._render.detail_shapes import ReliabilityBin, RungTally, shaped
from pytest_rukh._render.figures import svg
from pytest_rukh._render.figures.svg import Axes, Line, Point
from pytest_rukh._render.items.browsing import failed, field_of
from pytest_rukh._render.sources import Source
from pytest_rukh._render.table.leaders import has_a_value

_GOOD, _OTHER = "#009e73", "#9a9a9a"
_ROWS = ("#2f7fc1", "#e69f00", "#cc79a7", "#56b4e9", "#d55e00", "#7b61c9", "#8a8f2a", "#777777")
_PARTS = ("#c8443b", "#e8a87c", "#7a4b9b", "#c9b037", "#8c5a3c", "#e377c2", "#3f6c8f", "#17becf")
_GOLDEN = 0.381966
_BINS = 10
_MOST_LINES, _MOST_BARS, _MOST_SHARES = 12, 24, 7


def _starting_with(chosen: Iterable[str], lightness: float) -> Iterator[str]:
    yield from chosen
    for number in itertools.count():
        channels = colorsys.hls_to_rgb(number * _GOLDEN % 1, lightness, 0.55)
        yield "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def row_colours(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), _starting_with(_ROWS, 0.48), strict=False))


def part_colours(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), _starting_with(_PARTS, 0.62), strict=False))


class Palette(NamedTuple):
    rows: Mapping[str, str]
    failures: Mapping[str, str]


class Plot(NamedTuple):
    chart: Chart
    sources: Sequence[Source]
    palette: Palette
    title: str

    def lines(self, axes: Axes, points: Mapping[Source, Sequence[Point]]) -> str | None:
        drawn = [self.line(source, own) for source, own in points.items() if own]
        return svg.lines(self.title, axes, drawn) if drawn else None

    def line(
        self, source: Source, points: Sequence[Point], fit: list[tuple[float, float]] | None = None
    ) -> Line:
        return Line(source.label, self.palette.rows[source.label], points, fit)

    def axes(self, labels: Sequence[str] = ()) -> Axes:
        return Axes(self.chart.axis or self.chart.by, value_axis(self.sources[0]), labels)


def plotted(estimate: Estimate, source: Source) -> Estimate:
    return _in_percent(estimate) if source.measurement.scale == "rate" else estimate


def _in_percent(estimate: Estimate) -> Estimate:
    return Estimate(*(None if end is None else 100 * end for end in estimate))


def value_axis(source: Source) -> str:
    units = {"rate": "%", "ladder": "Elo", "match": "Elo"}
    return units.get(source.measurement.scale, source.about.unit)


def _with_numbers(items: Sequence[Item], field: str) -> list[tuple[float, Item]]:
    pairs = ((field_of(item, field), item) for item in items)
    return [(x, item) for x, item in pairs if isinstance(x, int | float) and math.isfinite(x)]


def _edges(chart: Chart, numbers: Sequence[float]) -> Sequence[float]:
    """Where each bin starts."""
    if chart.edges:
        return chart.edges
    width = chart.width or (max(numbers) - min(numbers)) / _BINS or 1
    return sorted({x // width * width for x in numbers})


def _binned_items(
    plot: Plot, *, only_failed: bool = False
) -> tuple[Sequence[float], dict[Source, dict[int, list[tuple[float, Item]]]]]:
    """The bins' edges, and each row's items by the number of their bin. Evidence is let go."""
    found = {
        source: [
            (x, Item(item.id, item.value, item.group))
            for x, item in _with_numbers(source.items(), plot.chart.by)
            if not only_failed or failed(source.measurement, item)
        ]
        for source in plot.sources
    }
    numbers = [x for pairs in found.values() for x, _ in pairs]
    edges = _edges(plot.chart, numbers) if numbers else []
    bins: dict[Source, dict[int, list[tuple[float, Item]]]] = {source: {} for source in found}
    for source, pairs in found.items():
        for x, item in pairs:
            place = max(bisect.bisect_right(edges, x) - 1, 0)
            bins[source].setdefault(place, []).append((x, item))
    return edges, bins


def _draw_binned(plot: Plot) -> str | None:
    points: dict[Source, list[Point]] = {}
    for source, bins in _binned_items(plot)[1].items():
        for _, pairs in sorted(bins.items()):
            middle = math.fsum(x for x, _ in pairs) / len(pairs)
            estimate = estimate_of([item for _, item in pairs])
            if (estimate.low or 0) < 0 <= min(item.value for _, item in pairs):
                estimate = Estimate(estimate.value, None, None)  # too few items to bound a loss
            points.setdefault(source, []).append(Point(middle, plotted(estimate, source)))
    return plot.lines(plot.axes(), points)


def _label_order(label: str) -> tuple[float, bool, str]:
    """Sorts labels by their first number, with ``<1800`` before ``1800-2000``."""
    found = re.search(r"\d+(\.\d+)?", label)
    return float(found[0]) if found else math.inf, not label.startswith("<"), label


def _over_labels(
    plot: Plot, labels: Sequence[str], estimates: Mapping[Source, Mapping[str, Estimate]]
) -> str | None:
    if len(labels) < 2:
        return None
    points = {
        source: [
            Point(place, plotted(own[label], source))
            for place, label in enumerate(labels)
            if label in own
        ]
        for source, own in estimates.items()
    }
    return plot.lines(plot.axes(labels), points)


def _draw_grouped(plot: Plot) -> str | None:
    estimates: dict[Source, dict[str, Estimate]] = {}
    for source in plot.sources:
        groups: dict[str, list[Item]] = {}
        for item in source.items():
            if (label := field_of(item, plot.chart.by)) is not None:
                groups.setdefault(str(label), []).append(item)
        estimates[source] = {label: estimate_of(items) for label, items in groups.items()}
    labels = sorted({label for own in estimates.values() for label in own}, key=_label_order)
    return _over_labels(plot, labels, estimates)


def _draw_parts(plot: Plot) -> str | None:
    estimates = {
        source: {
            part.about.heading: part.measurement.estimate
            for part in source.parts()
            if part.about.split == plot.chart.by and has_a_value(part)
        }
        for source in plot.sources
    }
    labels = list(dict.fromkeys(label for own in estimates.values() for label in own))
    return _over_labels(plot, labels, estimates) if labels else _draw_grouped(plot)


def _draw_rungs(plot: Plot) -> str | None:
    drawn = []
    for source in plot.sources:
        rungs = shaped(list[RungTally], source.measurement.details.get(plot.chart.by)) or []
        points = [
            Point(rung.opponent_elo, _in_percent(wilson(rung.score, rung.games)))
            for rung in rungs
            if rung.games
        ]
        if points:
            drawn.append(plot.line(source, points, _fit(source.measurement.value, points)))
    axes = Axes(plot.chart.axis, "% scored; a curve is what its rating predicts")
    return svg.lines(plot.title, axes, drawn) if drawn else None


def _fit(elo: float | None, points: Sequence[Point]) -> list[tuple[float, float]]:
    if elo is None:
        return []
    low, high = min(point.x for point in points), max(point.x for point in points)
    ratings = [low + (high - low) * step / 48 for step in range(49)]
    return [(rating, 100 * float(expected_score(elo - rating))) for rating in ratings]


def _draw_reliability(plot: Plot) -> str | None:
    points = {}
    for source in plot.sources:
        bins = shaped(list[ReliabilityBin], source.measurement.details.get(plot.chart.by)) or []
        points[source] = [
            Point(100 * one.predicted, _in_percent(wilson(one.observed, one.n)))
            for one in bins
            if one.n
        ]
    axes = Axes(plot.chart.axis or "% predicted", "% observed", diagonal="perfectly calibrated")
    return plot.lines(axes, points)


def _draw_histogram(plot: Plot) -> str | None:
    edges, bins = _binned_items(plot, only_failed=True)
    names = [f"from {edge:g} {plot.chart.axis}".strip() for edge in edges]
    rows = {
        source.label: {names[place]: len(pairs) for place, pairs in own.items()}
        for source, own in bins.items()
    }
    axis = plot.sources[0].measurement.unit or "items"
    return svg.bars(plot.title, axis, rows, part_colours(names)) if names else None


def failure_labels(sources: Sequence[Source]) -> Iterator[str]:
    """The kinds of failure, from the details, so that each has one colour in all figures."""
    for source in sources:
        yield from sorted(shaped(dict[str, int], source.measurement.details.get("outcomes")) or ())


def _draw_outcomes(plot: Plot) -> str | None:
    whole: dict[str, Counter[str]] = {}
    parts: dict[str, Counter[str]] = {}
    for source in plot.sources:
        for item in source.items():
            outcome = "passed"
            if failed(source.measurement, item):
                outcome = f"failed ({field_of(item, plot.chart.by) or 'other'})"
            whole.setdefault(source.label, Counter())[outcome] += 1
            part = field_of(item, plot.chart.within) or field_of(item, "stage") or "other"
            parts.setdefault(f"{part}: {source.label}", Counter())[outcome] += 1
    if not whole:
        return None
    rows = dict(sorted(parts.items())) if len(whole) < len(parts) <= _MOST_BARS else whole
    seen = sorted({outcome for row in rows.values() for outcome in row} - {"passed"})
    known = [f"failed ({label})" for label in plot.palette.failures]
    colours = {"passed": _GOOD, **part_colours([*known, *seen])}
    return svg.bars(plot.title, plot.chart.axis, rows, colours)


def _draw_shares(plot: Plot) -> str | None:
    shares = {
        source.label: shaped(dict[str, float], source.measurement.details.get(plot.chart.by)) or {}
        for source in plot.sources
    }
    totals: Counter[str] = Counter()
    for own in shares.values():
        totals.update(own)
    named = [name for name, _ in totals.most_common(_MOST_SHARES)]
    rows = {}
    for label, own in shares.items():
        rest = math.fsum(share for name, share in own.items() if name not in named)
        rows[label] = {name: 100 * own.get(name, 0) for name in named} | {"others": 100 * rest}
    colours = part_colours(named) | {"others": _OTHER}
    return svg.bars(plot.title, plot.chart.axis or "%", rows, colours) if named else None


_BY_KIND: dict[str, Callable[[Plot], str | None]] = {
    "binned": _draw_binned,
    "grouped": _draw_grouped,
    "parts": _draw_parts,
    "outcomes": _draw_outcomes,
    "histogram": _draw_histogram,
    "shares": _draw_shares,
    "rungs": _draw_rungs,
    "reliability": _draw_reliability,
}


def draw(chart: Chart, sources: Sequence[Source], palette: Palette) -> str | None:
    if chart.kind not in _BY_KIND:  # the others are among the tables
        return None
    title = chart.title or f"{sources[0].about.title} by {chart.by}"
    if any(source.measurement.synthetic for source in sources):
        title += " (synthetic)"
    if len(sources) > _MOST_LINES:
        title += f", first {_MOST_LINES} rows"
    return _BY_KIND[chart.kind](Plot(chart, sources[:_MOST_LINES], palette, title))
