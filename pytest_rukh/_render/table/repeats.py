"""Columns and rows that cannot differ from another, and so are not shown again."""

from collections.abc import Sequence
from typing import NamedTuple

from pytest_rukh._render.table.cells import Labels
from pytest_rukh._report.schema import Measurement, Report


class Unrepeated(NamedTuple):
    measurements: list[Measurement]
    remarks: list[str]


def without_repeated_columns(reports: Sequence[Report]) -> Unrepeated:
    columns = _repeated_columns(reports)
    measurements = [
        one
        for report in reports
        for one in report.measurements
        if one.metric not in columns and one.about.of not in columns
    ]
    remarks = [
        f"{metric} is not shown: under greedy sampling it is {original}."
        for metric, original in columns.items()
    ]
    return Unrepeated(measurements, remarks)


def without_repeated_lines(measurements: Sequence[Measurement], labels: Labels) -> Unrepeated:
    """One table's measurements, less the lines on which a sampling changes nothing."""
    contents: dict[str, list[object]] = {}
    for measurement in measurements:
        content = measurement.model_dump(exclude={"sampling", "records", "games", "about", "date"})
        contents.setdefault(labels.of(measurement), []).append(content)
    originals = {
        label: next(first for first, other in contents.items() if other == own)
        for label, own in contents.items()
    }
    repeats = [f"{label} is as {first}" for label, first in originals.items() if label != first]
    remarks = [f"The sampling changes nothing here: {'; '.join(repeats)}."] if repeats else []
    return Unrepeated(
        [one for one in measurements if originals[labels.of(one)] == labels.of(one)], remarks
    )


def _is_greedy(report: Report, measurement: Measurement) -> bool:
    sampling = report.samplings.get(measurement.sampling)
    if sampling is None:
        return False
    return not sampling.get("temperature") or sampling.get("top_k") == 1


def _adds_nothing(measurement: Measurement, original: Measurement | None) -> bool:
    if not original or (measurement.status, measurement.estimate) != (
        original.status,
        original.estimate,
    ):
        return False
    if measurement.gate and (measurement.gate, measurement.expected_to_fail) != (
        original.gate,
        original.expected_to_fail,
    ):
        return False
    return (measurement.flag, measurement.failure) == (original.flag, original.failure)


def _repeated_columns(reports: Sequence[Report]) -> dict[str, str]:
    """Each metric that only repeats another, with the one that it repeats."""
    candidates: dict[str, str] = {}
    needed = set()
    for report in reports:
        for measurement in report.measurements:
            about = measurement.about
            if about.when_greedy:
                candidates[measurement.metric] = about.when_greedy
                original = report.find(about.when_greedy, measurement.model, measurement.sampling)
                cannot_differ = _is_greedy(report, measurement) or measurement.status == "n/a"
                if not (cannot_differ and _adds_nothing(measurement, original)):
                    needed.add(measurement.metric)
            elif measurement.flag or measurement.failure or measurement.gate:
                needed.add(about.of)
    return {metric: original for metric, original in candidates.items() if metric not in needed}
