"""The tasks in one grid: models against tasks, and then what all of them cost."""

import dataclasses
import math
from collections.abc import Sequence

from pytest_rukh._core.results import about as tables
from pytest_rukh._core.results.about import Total
from pytest_rukh._render.detail_shapes import shaped
from pytest_rukh._render.layout import Cell, Grid
from pytest_rukh._render.table.cells import Cells
from pytest_rukh._report.schema import Measurement

_FURTHER_SCORES = ("extended", "followup", "broken", "macro_f1")
_TOTALS: dict[Total, Cell] = {
    "time": Cell("time", meaning="The times of all the tasks' requests, added up."),
    "tokens": Cell("tokens", meaning="Read and written over all the tasks, with the reasoning."),
    "money": Cell("money", meaning="For all the tasks, in the currency of the model's price."),
}


def is_task(row: Measurement) -> bool:
    about = row.about
    return about.table == tables.TASKS and about.role == "score"


def _belongs_beside_its_task(row: Measurement) -> bool:
    """Harder tests, each field, macro F1, and the repaired score if repair made a difference."""
    about = row.about
    if about.table == tables.TASKS and about.column == "repaired":
        return bool(row.details.get("rescued"))
    is_further = about.table == tables.TASKS and about.column in _FURTHER_SCORES
    return about.eval == "tasks" and (is_further or about.split == "field")


def summary(rows: Sequence[Measurement], cells: Cells) -> Grid:
    tasks: dict[str, dict[str, Measurement]] = {}
    shown = {row.metric for row in rows if _belongs_beside_its_task(row)}
    for headline in dict.fromkeys(row.metric for row in filter(is_task, rows)):
        parts = [row for row in rows if row.metric in shown and row.about.of == headline]
        parts.sort(key=lambda row: row.about.order)
        for row in *(row for row in rows if row.metric == headline), *parts:
            tasks.setdefault(row.metric, {})[cells.labels.of(row)] = row
    costs: dict[tuple[Total | None, str], list[Measurement]] = {}
    for row in rows:
        if row.about.of in tasks:
            costs.setdefault((row.about.total, cells.labels.of(row)), []).append(row)
    known = {total for (total, _), parts in costs.items() if _measured(parts)}
    totals = [total for total in _TOTALS if total in known]

    names = {cells.labels.of(row): cells.name(row) for row in filter(is_task, rows)}
    lines = []
    for label, name in names.items():
        scores = [_score(column.get(label), cells) for column in tasks.values()]
        spent = [_total(total, costs.get((total, label), [])) for total in totals]
        lines.append([name, *scores, *spent])
    headings = [_heading(list(column.values())) for column in tasks.values()]
    return Grid(["model", *headings, *(_TOTALS[total] for total in totals)], lines)


def _passes(row: Measurement) -> int:
    return shaped(int, row.details.get("passes")) or 1


def _heading(column: Sequence[Measurement]) -> Cell:
    about = column[0].about
    if about.role == "part":
        return Cell(about.column, f"({column[0].metric})", meaning=about.question)
    passes = {_passes(row) for row in column if row.status == "measured"}
    aside = [column[0].metric]
    if any(row.higher_is_better is False for row in column):
        aside.append("lower is better")
    if len(passes) == 1:
        [count] = passes
        aside.append("1 pass" if count == 1 else f"mean of {count} passes")
    elif passes:
        aside.append(f"{min(passes)} to {max(passes)} passes")
    return Cell(about.line or about.title, f"({', '.join(aside)})", meaning=about.question)


def _score(row: Measurement | None, cells: Cells) -> Cell:
    if not row:
        return Cell("")
    if row.value is None or not row.n or row.about.role == "part" or row.scale != "rate":
        return cells.of(row)
    passed = shaped(float, row.details.get("passed"))
    if passed is None:
        passed = row.value * row.n
    count = f"{round(passed, 2):.10g}/{row.n}"
    if _passes(row) > 1:
        count += " in every pass"
    elif "score" in row.details:
        count += " in full"
    cell = cells.of(row, count=count)
    if "score" in row.details:
        return dataclasses.replace(cell, main=cell.main.replace(" %", "/100"))
    return cell


def _measured(parts: Sequence[Measurement]) -> list[float]:
    return [row.value for row in parts if row.value is not None]


def _total(total: Total, parts: Sequence[Measurement]) -> Cell:
    values = _measured(parts)
    if not values:
        return Cell("n/a")
    counted_twice = (shaped(float, row.details.get("in_earlier_tasks")) or 0 for row in parts)
    amount = math.fsum(values) - math.fsum(counted_twice)
    if total == "time":
        text = _duration(amount)
    elif total == "tokens":
        text = f"{amount:,.0f}"
    else:
        text = f"{amount:,.2f}" if amount >= 1 or not amount else f"{amount:.3g}"
    return Cell(text if len(values) == len(parts) else f"at least {text}", amount=amount)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    if seconds < 7200:
        return f"{seconds / 60:.3g} min"
    return f"{seconds / 3600:.3g} h"
