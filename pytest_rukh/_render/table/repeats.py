"""Columns and rows that cannot differ from another, and so are not shown again."""

from collections.abc import Sequence
from typing import NamedTuple

from pytest_rukh._render.table.cells import Labels
from pytest_rukh._report.schema import Measurement, Report


class Unrepeated(NamedTuple):
    rows: list[Measurement]
    remarks: list[str]


def without_repeated_columns(reports: Sequence[Report]) -> Unrepeated:
    columns = _repeated_columns(reports)
    rows = [
        row
        for report in reports
        for row in report.measurements
        if row.metric not in columns and row.about.of not in columns
    ]
    remarks = [
        f"{metric} is not shown: under greedy sampling it is {original}."
        for metric, original in columns.items()
    ]
    return Unrepeated(rows, remarks)


def without_repeated_lines(rows: Sequence[Measurement], labels: Labels) -> Unrepeated:
    """One table's measurements, less the lines on which a sampling changes nothing."""
    contents: dict[str, list[object]] = {}
    for row in rows:
        content = row.model_dump(exclude={"sampling", "records", "games", "about", "date"})
        contents.setdefault(labels.of(row), []).append(content)
    originals = {
        label: next(first for first, other in contents.items() if other == own)
        for label, own in contents.items()
    }
    repeats = [f"{label} is as {first}" for label, first in originals.items() if label != first]
    remarks = [f"The sampling changes nothing here: {'; '.join(repeats)}."] if repeats else []
    return Unrepeated([row for row in rows if originals[labels.of(row)] == labels.of(row)], remarks)


def _is_greedy(report: Report, row: Measurement) -> bool:
    sampling = report.samplings.get(row.sampling)
    if sampling is None:
        return False
    return not sampling.get("temperature") or sampling.get("top_k") == 1


def _adds_nothing(row: Measurement, original: Measurement | None) -> bool:
    if not original or (row.status, row.estimate) != (original.status, original.estimate):
        return False
    if row.gate and (row.gate, row.expected_to_fail) != (original.gate, original.expected_to_fail):
        return False
    return (row.flag, row.failure) == (original.flag, original.failure)


def _repeated_columns(reports: Sequence[Report]) -> dict[str, str]:
    """Each metric that only repeats another, with the one that it repeats."""
    candidates: dict[str, str] = {}
    needed = set()
    for report in reports:
        for row in report.measurements:
            about = row.about
            if about.when_greedy:
                candidates[row.metric] = about.when_greedy
                original = report.find(about.when_greedy, row.model, row.sampling)
                cannot_differ = _is_greedy(report, row) or row.status == "n/a"
                if not (cannot_differ and _adds_nothing(row, original)):
                    needed.add(row.metric)
            elif row.flag or row.failure or row.gate:
                needed.add(about.of)
    return {metric: original for metric, original in candidates.items() if metric not in needed}
