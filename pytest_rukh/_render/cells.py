"""One measurement as a cell of a table, with the numbered notes that it points to."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_rukh._render.details import PassMark, shaped
from pytest_rukh._render.layout import Cell
from pytest_rukh._report.numbers import value_text
from pytest_rukh._report.report import Measurement, Report
from pytest_rukh._report.verdict import holds


def sampling_text(sampling: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} {value:g}" for key, value in sampling.items() if value is not None)


def marks_of(row: Measurement) -> list[str]:
    marks = []
    if row.exempt and row.status == "measured":
        marks.append("exempt")
    elif row.gate and row.gate.passed:
        marks.append("pass")
    elif row.gate and row.gate.passed is False:
        marks.append("xfail" if row.expected_to_fail and holds(row) is False else "FAIL")
    if row.failure:
        marks.append("FAILED")
    elif row.flag:
        marks.append("flag")
    return marks


def own_sampling(report: Report, row: Measurement) -> Mapping[str, Any] | None:
    """What its model samples in place of the suite's sampling, if anything."""
    if row.sampling.startswith(f"own-{row.model}"):
        return report.samplings.get(row.sampling)
    return None


class Labels:
    """A row is named after its model, and after its sampling too where there are several."""

    def __init__(self, reports: Sequence[Report]) -> None:
        rows = [(report, row) for report in reports for row in report.measurements]
        self.own_samplings = {
            row.sampling: own for report, row in rows if (own := own_sampling(report, row))
        }
        sides = {(row.model, row.sampling) for _, row in rows}
        self._rows_of_a_model = Counter(model for model, _ in sides)
        self._has_several = len({sampling for _, sampling in sides} - {*self.own_samplings}) > 1

    def of(self, row: Measurement) -> str:
        is_one_of_several = self._has_several and row.sampling not in self.own_samplings
        if is_one_of_several or self._rows_of_a_model[row.model] > 1:
            return f"{row.model}@{row.sampling}"
        return row.model


class Cells:
    """Makes cells, and gives each note one number."""

    def __init__(self, reports: Sequence[Report]) -> None:
        self.labels = Labels(reports)
        self._numbers: dict[str, int] = {}
        self._often_rescued: dict[str, str] = {}
        for row in (row for report in reports for row in report.measurements):
            bar = row.about.rescued_under
            if bar and row.value is not None and row.value < bar:
                self._often_rescued[row.model] = f"{row.metric} is under {100 * bar:g} %"

    def name(self, row: Measurement) -> Cell:
        notes = []
        if sampling := self.labels.own_samplings.get(row.sampling):
            notes.append(f"its own sampling, in place of the suite's: {sampling_text(sampling)}")
        return Cell(self.labels.of(row), notes=self._numbered(notes))

    def of(self, row: Measurement, *, with_n: bool = False, count: str = "") -> Cell:
        value, bracket, interval = value_text(row).partition(" (")
        aside = [f"({interval}"] if bracket else []
        margin = shaped(float, row.details.get("calibration_margin"))
        if margin and row.scale == "ladder":
            aside.append(f"cal. ±{margin:.0f}")
        if count:
            aside.append(count)
        elif with_n and row.status == "measured" and row.n:
            aside.append(f"n={row.n}")
        marks = marks_of(row)
        if mark := shaped(PassMark, row.details):
            between = "; gate:" if row.gate and row.gate.passed is not None else ""
            marks.insert(0, f"{mark.verdict} {100 * mark.pass_mark:.3g} %{between}")
        return Cell(value, " ".join(aside), marks, self._numbered(self.notes_on(row)), row=row)

    def notes_on(self, row: Measurement) -> list[str]:
        notes = [row.reason] if row.reason else []
        if row.flag:
            notes.append(f"flag: {row.flag}")
        if row.failure:
            notes.append(f"FAILED: {row.failure}")
        notes += row.notes
        is_unmarked = row.scale == "ladder" and not any("rescue" in note for note in notes)
        may_be_rescued = row.details.get("rescued") != 0
        if is_unmarked and may_be_rescued and row.model in self._often_rescued:
            why = self._often_rescued[row.model]
            notes.append(f"the Elo partly reflects replaced illegal moves: {why}")
        return notes

    def _numbered(self, notes: Sequence[str]) -> dict[int, str]:
        for note in notes:
            self._numbers.setdefault(note, len(self._numbers) + 1)
        return {self._numbers[note]: note for note in notes}
