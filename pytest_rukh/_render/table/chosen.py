"""One table of chosen rows and metrics, with the best of each column marked."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from pytest_rukh._core.results.about import WITH_A_RIVAL
from pytest_rukh._render.layout import Cell, Grid, Rank
from pytest_rukh._render.sources import Source, by_metric, reports_of
from pytest_rukh._render.table.cells import Cells, marks_explained, numbered_notes
from pytest_rukh._render.table.grids import heading_of, span_of
from pytest_rukh._render.table.leaders import (
    contestants,
    has_a_value,
    like_for_like,
    standing,
    unlike_in_words,
)


class ChosenTable(NamedTuple):
    grid: Grid
    caption: list[str]


def chosen_table(sources: Sequence[Source], metrics: Sequence[str], *, dated: bool) -> ChosenTable:
    """A table with a column for each metric. Rows keep the order of the sources."""
    cells, columns, caption = Cells(reports_of(sources)), [], list[str]()
    names = {source.label: cells.name(source.measurement) for source in sources}
    for metric in metrics:
        own = [source for source in sources if source.measurement.metric == metric]
        marks = _marks(own, caption)
        with_n = len({one.measurement.n for one in own if one.measurement.n}) > 1
        column = {
            one.label: dataclasses.replace(
                cells.of(one.measurement, with_n=with_n), rank=marks.get(one)
            )
            for one in own
        }
        heading = heading_of([source.measurement for source in own])
        if own[0].about.line:  # a column's title then means little without its line
            heading = dataclasses.replace(heading, main=metric)
        columns.append([heading, *(column.get(label, Cell("")) for label in names)])
    if dated:
        spans = [
            span_of(one.measurement.date for one in sources if one.label == label)
            for label in names
        ]
        columns.append([Cell("date"), *map(Cell, spans)])
    labels = [dataclasses.replace(name, main=label) for label, name in names.items()]
    header, *lines = zip([Cell("model"), *labels], *columns, strict=True)
    grid = Grid(header, lines)
    caption += [marks_explained(grid), *numbered_notes(grid)]
    return ChosenTable(grid, list(filter(None, dict.fromkeys(caption))))


def _marks(column: Sequence[Source], caption: list[str]) -> dict[Source, Rank]:
    """A column's best rows and their ties. What the marks mean is added to the caption."""
    marks: dict[Source, Rank] = {}
    for measured in by_metric(column):
        first = measured[0]
        ranked = contestants(measured) or list(filter(has_a_value, measured))
        if first.measurement.higher_is_better is None or first.about.table in WITH_A_RIVAL:
            continue
        groups = [standing(alike) for alike in like_for_like(ranked)]
        for found in (group for group in groups if group.rivals):
            if any(rival.reason for rival in found.rivals):
                caption.append(f"The rows of {first.measurement.metric} do not compare.")
                continue
            marks |= {rival.source: "tie" for rival in found.rivals if not rival.is_behind}
            level = [
                one
                for one in found.ties
                if one.measurement.estimate == found.best.measurement.estimate
            ]
            marks |= dict.fromkeys([found.best, *level], "best")
            caption.append("Bold: the best.")
            if len(found.ties) > len(level):
                caption.append(f"Italic: {found.test} cannot tell it from the best.")
        if len(groups) > 1:
            caption.append(f"{unlike_in_words(groups)}.")
    return marks
