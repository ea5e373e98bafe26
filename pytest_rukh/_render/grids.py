"""Measurements as a grid: each goes on the line, and in the column, that it names."""

import dataclasses
from collections.abc import Sequence

from pytest_rukh._core import about as tables
from pytest_rukh._render.cells import Cells
from pytest_rukh._render.details import Tally, shaped
from pytest_rukh._render.facts import MEANINGS, facts_of
from pytest_rukh._render.layout import Cell, Grid
from pytest_rukh._report.report import Measurement

_LINE_HEADINGS = {
    tables.MATCHES: "against",
    tables.TASKS: "task",
    tables.COSTS: "task",
    tables.PROTOCOLS: "task",
}


def grid_of(rows: Sequence[Measurement], cells: Cells) -> Grid:
    """The rows belong to one table."""
    has_lines = any(row.about.line for row in rows)
    columns: dict[str, list[Measurement]] = {}
    for row in sorted(rows, key=lambda row: row.about.order):
        # Two metrics may share a title, and must not then share a cell.
        columns.setdefault(row.about.column or row.metric, []).append(row)

    headings: dict[str, Cell] = {}
    lines: dict[tuple[str, str], dict[str, Cell]] = {_line_of(row, cells): {} for row in rows}
    for key, column in columns.items():
        headings[key] = heading_of(column)
        with_n = len(_sizes(column)) > 1
        for row in column:
            line = lines[_line_of(row, cells)]
            line[key] = _cell(row, cells, with_n=with_n)
            for fact, text in facts_of(row):
                headings.setdefault(f"fact {fact}", Cell(fact, meaning=MEANINGS[fact]))
                line[f"fact {fact}"] = Cell(text)

    names = {cells.labels.of(row): cells.name(row) for row in rows}
    places = {label: place for place, label in enumerate(names)}
    header: list[str | Cell] = ["model"]
    if has_lines:
        header.append(_LINE_HEADINGS.get(rows[0].about.table, "metric"))
    body = []
    for label, line_name in sorted(lines, key=lambda line: places[line[0]]):
        start = [names[label], Cell(line_name)] if has_lines else [names[label]]
        body.append([*start, *(lines[label, line_name].get(key, Cell("")) for key in headings)])
    return Grid([*header, *headings.values()], body, labels=len(header))


def _line_of(row: Measurement, cells: Cells) -> tuple[str, str]:
    return cells.labels.of(row), row.about.line


def _sizes(column: Sequence[Measurement]) -> set[int | None]:
    return {row.n for row in column if row.status == "measured"}


def _cell(row: Measurement, cells: Cells, *, with_n: bool) -> Cell:
    cell = cells.of(row, with_n=with_n and row.n != 1)
    if row.about.table == tables.TWINS and row.details.get("identical"):
        return dataclasses.replace(cell, main="identical")
    return cell


def heading_of(column: Sequence[Measurement]) -> Cell:
    """With the metric's name, which gates and commands go by, and what the whole column shares."""
    first, about = column[0], column[0].about
    aside = []
    if not about.column and about.title != first.metric:
        aside.append(first.metric)
    if about.unit and all(row.about.unit == about.unit for row in column):
        aside.append(about.unit)
    if first.higher_is_better is False and about.role == "score":
        aside.append("lower is better")
    sizes = _sizes(column)
    if len(sizes) == 1 and (size := sizes.pop()) and size > 1:
        aside.append(f"n={size}")
    if any(row.synthetic for row in column):
        aside.append("synthetic")
    return Cell(about.heading, f"({', '.join(aside)})" if aside else "", meaning=about.question)


def crosstable(rows: Sequence[Measurement], key: str, cells: Cells) -> Grid:
    """Each row's games against each opponent, from that entry of its details."""
    met = [(row, shaped(dict[str, Tally], row.details.get(key))) for row in rows]
    results = [(row, tallies) for row, tallies in met if tallies]
    named = dict.fromkeys(name for _, tallies in results for name in tallies)
    own = [cells.labels.of(row) for row, _ in results]
    opponents = [name for name in dict.fromkeys([*own, *named]) if name in named]
    lines = [
        [cells.name(row), *(_meeting(tallies.get(name)) for name in opponents)]
        for row, tallies in results
    ]
    return Grid([Cell("model", meaning="Its points against each opponent."), *opponents], lines)


def _meeting(tally: Tally | None) -> Cell:
    if not tally or not tally.games:
        return Cell("")
    return Cell(f"{tally.wins + tally.draws / 2:g}/{tally.games}", f"({tally})")
