"""A measurement together with the folder that holds its records."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_rukh._measure.result import Item
from pytest_rukh._report.cells import Cells
from pytest_rukh._report.report import Measurement, Report

Reports = Sequence[tuple[Report, Path]]


@dataclass(frozen=True)
class Source:
    report: Report
    folder: Path
    row: Measurement
    label: str

    @property
    def items(self) -> Sequence[Item]:
        """Read each time, so that only one measurement's records are ever in memory."""
        return self.row.result(self.folder).items

    @property
    def is_task(self) -> bool:
        return self.row.metric.startswith("task.") and self.row.metric.count(".") == 1


def sources_of(reports: Reports) -> list[Source]:
    cells = Cells([row for report, _ in reports for row in report.measurements])
    several_kinds = len({(r.kind, r.diagnosed_variable) for r, _ in reports}) > 1
    return [
        Source(report, folder, row, cells.label(row) + f" ({report.suite})" * several_kinds)
        for report, folder in reports
        for row in report.measurements
    ]
