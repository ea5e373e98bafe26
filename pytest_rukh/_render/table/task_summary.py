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


def is_task(measurement: Measurement) -> bool:
    about = measurement.about
    return about.table == tables.TASKS and about.role == "score"


def _belongs_beside_its_task(measurement: Measurement) -> bool:
    """Harder tests, each field, macro F1, and the repaired score if repair made a difference."""
    about = measurement.about
    if about.table == tables.TASKS and about.column == "repaired":
        return bool(measurement.details.get("rescued"))
    is_further = about.table == tables.TASKS and about.column in _FURTHER_SCORES
    return about.eval == "tasks" and (is_further or about.split == "field")


def summary(measurements: Sequence[Measurement], cells: Cells) -> Grid:
    tasks: dict[str, dict[str, Measurement]] = {}
    shown = {one.metric for one in measurements if _belongs_beside_its_task(one)}
    for headline in dict.fromkeys(one.metric for one in filter(is_task, measurements)):
        parts = [one for one in measurements if one.metric in shown and one.about.of == headline]
        parts.sort(key=lambda one: one.about.order)
        for measurement in *(one for one in measurements if one.metric == headline), *parts:
            tasks.setdefault(measurement.metric, {})[cells.labels.of(measurement)] = measurement
    costs: dict[tuple[Total | None, str], list[Measurement]] = {}
    for measurement in measurements:
        if measurement.about.of in tasks:
            costs.setdefault((measurement.about.total, cells.labels.of(measurement)), []).append(
                measurement
            )
    known = {total for (total, _), parts in costs.items() if _measured(parts)}
    totals = [total for total in _TOTALS if total in known]

    names = {cells.labels.of(one): cells.name(one) for one in filter(is_task, measurements)}
    lines = []
    for label, name in names.items():
        scores = [_score(column.get(label), cells) for column in tasks.values()]
        spent = [_total(total, costs.get((total, label), [])) for total in totals]
        lines.append([name, *scores, *spent])
    headings = [_heading(list(column.values())) for column in tasks.values()]
    return Grid(["model", *headings, *(_TOTALS[total] for total in totals)], lines)


def _passes(measurement: Measurement) -> int:
    return shaped(int, measurement.details.get("passes")) or 1


def _heading(column: Sequence[Measurement]) -> Cell:
    about = column[0].about
    if about.role == "part":
        return Cell(about.column, f"({column[0].metric})", meaning=about.question)
    passes = {_passes(one) for one in column if one.status == "measured"}
    aside = [column[0].metric]
    if any(one.higher_is_better is False for one in column):
        aside.append("lower is better")
    if len(passes) == 1:
        [count] = passes
        aside.append("1 pass" if count == 1 else f"mean of {count} passes")
    elif passes:
        aside.append(f"{min(passes)} to {max(passes)} passes")
    return Cell(about.line or about.title, f"({', '.join(aside)})", meaning=about.question)


def _score(measurement: Measurement | None, cells: Cells) -> Cell:
    if not measurement:
        return Cell("")
    if (
        measurement.value is None
        or not measurement.n
        or measurement.about.role == "part"
        or measurement.scale != "rate"
    ):
        return cells.of(measurement)
    passed = shaped(float, measurement.details.get("passed"))
    if passed is None:
        passed = measurement.value * measurement.n
    count = f"{round(passed, 2):.10g}/{measurement.n}"
    if _passes(measurement) > 1:
        count += " in every pass"
    elif "score" in measurement.details:
        count += " in full"
    cell = cells.of(measurement, count=count)
    if "score" in measurement.details:
        return dataclasses.replace(cell, main=cell.main.replace(" %", "/100"))
    return cell


def _measured(parts: Sequence[Measurement]) -> list[float]:
    return [one.value for one in parts if one.value is not None]


def _total(total: Total, parts: Sequence[Measurement]) -> Cell:
    values = _measured(parts)
    if not values:
        return Cell("n/a")
    counted_twice = (shaped(float, one.details.get("in_earlier_tasks")) or 0 for one in parts)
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
