"""Which figures a report gives. Each compares its rows on one metric."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_rukh._core.errors import InputError, import_extra
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._render.figures import svg
from pytest_rukh._render.figures.declared import (
    Palette,
    draw,
    failure_labels,
    part_colours,
    plotted,
    row_colours,
    value_axis,
)
from pytest_rukh._render.sources import Source, by_metric
from pytest_rukh._render.table.leaders import contestants, has_a_value, is_compared


class Figure(NamedTuple):
    """One figure as SVG. The parts of its ``name`` make a file's name."""

    name: tuple[str, ...]
    svg: str


class _Step(NamedTuple):
    series: str
    step: float


def figures(sources: Sequence[Source], *, each_row: bool = False) -> Iterator[Figure]:
    """The figures of these rows and, with ``each_row``, every chart for each row alone."""
    names = [source.label for source in sources]
    series = [step.series for step in map(_step_of, sources) if step]
    in_no_series = [source.label for source in sources if not _step_of(source)]
    colours = row_colours([*in_no_series, *series, *names])
    palette = Palette(colours, part_colours(failure_labels(sources)))
    for group in by_metric(sources):
        first = group[0]
        metric = first.measurement.metric
        if first.report.kind != "official":
            metric += f" ({first.report.kind})"
        valued = contestants(group) or list(filter(has_a_value, group))
        group = [source for source in group if not source.is_recipe]  # which has no items
        if first.measurement.is_headline and any(map(_step_of, valued)):
            yield Figure((metric, "series"), _curves(valued, colours))
        if _has_intervals(valued, alone_too=each_row):
            yield Figure((metric,), _intervals(valued, colours))
        if not first.about.chart or not group:
            continue
        if drawn := draw(first.about.chart, _ends_of_each_series(group), palette):
            yield Figure((metric, first.about.chart.kind), drawn)
        if each_row:
            for source in group:
                if drawn := draw(first.about.chart, [source], palette):
                    yield Figure((source.label, source.measurement.metric), drawn)


def as_pdf(figures: Sequence[Figure]) -> bytes:
    """A PDF with its fonts embedded, and a page for each figure, of the figure's own size."""
    if not figures:
        raise InputError("these rows and metrics give no figure")
    converter, writer = import_extra("vl_convert", "pdf"), import_extra("pypdf", "pdf").PdfWriter()
    for figure in figures:
        writer.append(io.BytesIO(converter.svg_to_pdf(figure.svg)), " ".join(figure.name))
    whole = io.BytesIO()
    writer.write(whole)
    return whole.getvalue()


def _step_of(source: Source) -> _Step | None:
    about = source.report.about.get(source.measurement.model, {})
    if not about.get("series") or about.get("step") is None:
        return None
    sampling = source.label.removeprefix(source.measurement.model)
    return _Step(about["series"] + sampling, about["step"])


def _series_of(sources: Sequence[Source]) -> dict[str, list[tuple[float, Source]]]:
    found: dict[str, list[tuple[float, Source]]] = {}
    for source in sources:
        if step := _step_of(source):
            found.setdefault(step.series, []).append((step.step, source))
    return {name: sorted(steps, key=lambda pair: pair[0]) for name, steps in found.items()}


def _ends_of_each_series(sources: Sequence[Source]) -> list[Source]:
    """The rows to draw: of a series, only the first, middle and last checkpoints."""
    kept = {
        steps[place][1]
        for steps in _series_of(sources).values()
        for place in (0, len(steps) // 2, -1)
    }
    return [source for source in sources if source in kept or not _step_of(source)]


def _curves(sources: Sequence[Source], colours: Mapping[str, str]) -> str:
    drawn = []
    for name, steps in _series_of(sources).items():
        points = [svg.Point(step, plotted(one.measurement.estimate, one)) for step, one in steps]
        drawn.append(svg.Line(name, colours[name], points))
    axes = svg.Axes("step", _axis_with_intervals(sources[0]))
    return svg.lines(f"{sources[0].about.title} by step", axes, drawn)


def _has_intervals(sources: Sequence[Source], *, alone_too: bool) -> bool:
    if len(sources) < (1 if alone_too else 2):
        return False
    return is_compared(sources[0]) and (alone_too or not all(map(_step_of, sources)))


def _intervals(sources: Sequence[Source], colours: Mapping[str, str]) -> str:
    rows = []
    for source in sources:
        seeds = source.measurement.details["seeds"] if source.is_recipe else {}
        own = {name: plotted(Estimate(value), source).value or 0 for name, value in seeds.items()}
        estimate = plotted(source.measurement.estimate, source)
        rows.append(svg.Interval(source.label, colours[source.label], estimate, own))
    first = sources[0]
    is_exact = all(source.measurement.low == source.measurement.high for source in sources)
    axis = value_axis(first) if is_exact else _axis_with_intervals(first)
    title = first.about.title + (" (synthetic)" if first.measurement.synthetic else "")
    return svg.intervals(title, axis, rows)


def _axis_with_intervals(source: Source) -> str:
    return f"{value_axis(source)}, with 95 % intervals".lstrip(", ")
