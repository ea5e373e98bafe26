"""One measurement as a cell of a table, with its numbered notes and what its marks mean."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pytest_rukh._render.detail_shapes import PassMark, Seeds, shaped
from pytest_rukh._render.layout import Cell, Grid
from pytest_rukh._report.numbers import number, value_text
from pytest_rukh._report.schema import Measurement, Report
from pytest_rukh._report.verdict import holds


def sampling_text(sampling: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} {value:g}" for key, value in sampling.items() if value is not None)


def marks_of(measurement: Measurement) -> list[str]:
    marks = []
    if measurement.exempt and measurement.status == "measured":
        marks.append("exempt")
    elif measurement.gate and measurement.gate.passed:
        marks.append("pass")
    elif measurement.gate and measurement.gate.passed is False:
        marks.append(
            "xfail" if measurement.expected_to_fail and holds(measurement) is False else "FAIL"
        )
    if measurement.failure:
        marks.append("FAILED")
    elif measurement.flag:
        marks.append("flag")
    return marks


def own_sampling(report: Report, measurement: Measurement) -> Mapping[str, Any] | None:
    """What its model samples in place of the suite's sampling, if anything."""
    if measurement.sampling.startswith(f"own-{measurement.model}"):
        return report.samplings.get(measurement.sampling)
    return None


class Labels:
    """Names rows: after their model, and after their sampling too where there are several."""

    def __init__(self, reports: Sequence[Report]) -> None:
        measurements = [(report, one) for report in reports for one in report.measurements]
        self.own_samplings = {
            one.sampling: own for report, one in measurements if (own := own_sampling(report, one))
        }
        sides = {(one.model, one.sampling) for _, one in measurements}
        self._rows_of_a_model = Counter(model for model, _ in sides)
        self._has_several = len({sampling for _, sampling in sides} - {*self.own_samplings}) > 1

    def of(self, measurement: Measurement) -> str:
        is_one_of_several = self._has_several and measurement.sampling not in self.own_samplings
        if is_one_of_several or self._rows_of_a_model[measurement.model] > 1:
            return measurement.label
        return measurement.model


class Cells:
    """Makes cells, and gives each note one number."""

    def __init__(self, reports: Sequence[Report]) -> None:
        self.labels = Labels(reports)
        self._numbers: dict[str, int] = {}
        self._often_rescued: dict[str, str] = {}
        for measurement in (one for report in reports for one in report.measurements):
            bar = measurement.about.rescued_under
            if bar and measurement.value is not None and measurement.value < bar:
                self._often_rescued[measurement.model] = (
                    f"{measurement.metric} is under {100 * bar:g} %"
                )

    def name(self, measurement: Measurement) -> Cell:
        notes = []
        if sampling := self.labels.own_samplings.get(measurement.sampling):
            notes.append(f"its own sampling, in place of the suite's: {sampling_text(sampling)}")
        return Cell(self.labels.of(measurement), notes=self._numbered(notes))

    def of(self, measurement: Measurement, *, with_n: bool = False, count: str = "") -> Cell:
        value, bracket, interval = value_text(measurement).partition(" (")
        aside = [f"({interval}"] if bracket else []
        margin = shaped(float, measurement.details.get("calibration_margin"))
        if margin and measurement.scale == "ladder":
            aside.append(f"cal. ±{margin:.0f}")
        if seeds := shaped(Seeds, measurement.details):
            spread = number(seeds.spread, "rate")
            if measurement.scale != "rate":
                spread = number(float(f"{seeds.spread:.2g}"), "number")
            aside.append(f"sd {spread}, {len(seeds.seeds)} seeds")
        elif count:
            aside.append(count)
        elif with_n and measurement.status == "measured" and measurement.n:
            aside.append(f"n={measurement.n}")
        marks = marks_of(measurement)
        if mark := shaped(PassMark, measurement.details):
            between = "; gate:" if measurement.gate and measurement.gate.passed is not None else ""
            marks.insert(0, f"{mark.verdict} {100 * mark.pass_mark:.3g} %{between}")
        return Cell(
            value,
            " ".join(aside),
            marks,
            self._numbered(self.notes_on(measurement)),
            measurement=measurement,
        )

    def notes_on(self, measurement: Measurement) -> list[str]:
        notes = [measurement.reason] if measurement.reason else []
        if measurement.flag:
            notes.append(f"flag: {measurement.flag}")
        if measurement.failure:
            notes.append(f"FAILED: {measurement.failure}")
        notes += measurement.notes
        is_unmarked = measurement.scale == "ladder" and not any("rescue" in note for note in notes)
        may_be_rescued = measurement.details.get("rescued") != 0
        if is_unmarked and may_be_rescued and measurement.model in self._often_rescued:
            why = self._often_rescued[measurement.model]
            notes.append(f"the Elo partly reflects replaced illegal moves: {why}")
        return notes

    def _numbered(self, notes: Sequence[str]) -> dict[int, str]:
        for note in notes:
            self._numbers.setdefault(note, len(self._numbers) + 1)
        return {self._numbers[note]: note for note in notes}


def _marked(mark: str) -> Callable[[Cell], bool]:
    return lambda cell: mark in cell.marks


def _is_bound(cell: Cell) -> bool:
    return cell.measurement is not None and cell.main.startswith(("<", ">"))


_TERMS: dict[str, Callable[[Cell], bool]] = {
    "Brackets are 95 % intervals.": lambda cell: (
        bool(cell.measurement) and cell.aside.startswith("(")
    ),
    "pass: its gate held.": _marked("pass"),
    "FAIL: its gate failed.": _marked("FAIL"),
    "xfail: its gate failed, as the suite expects.": _marked("xfail"),
    "exempt: the suite does not judge it.": _marked("exempt"),
    "FAILED: a check found a fault that fails the run.": _marked("FAILED"),
    "flag: a check found something to know about.": _marked("flag"),
    "meets: it reaches the task's pass mark.": lambda cell: "meet" in cell.tail,
    "n/a: the model cannot give this.": lambda cell: cell.main == "n/a",
    "error: something broke, and nothing was scored.": lambda cell: cell.main == "error",
    "< and >: only a bound is known.": _is_bound,
    "pts: percentage points.": lambda cell: cell.main.endswith(" pts"),
    "cal.: the ladder's own margin, on top of the games'.": lambda cell: "cal. ±" in cell.aside,
    "sd: the spread of a recipe's trainings, whose mean is shown. Its interval covers the seeds "
    "too.": lambda cell: bool(cell.measurement) and cell.aside.endswith(" seeds"),
    "synthetic: measured on generated data.": lambda cell: "synthetic" in cell.aside,
    "A rescue replaces an illegal move, so that a game can go on.": lambda cell: any(
        "rescue" in note for note in cell.notes.values()
    ),
}


def marks_explained(grid: Grid) -> str:
    cells = list(grid.cells())
    return " ".join(term for term, is_in in _TERMS.items() if any(map(is_in, cells)))


def columns_explained(grid: Grid) -> list[str]:
    """What the columns mean. Those that mean the same share a sentence."""
    by_meaning: dict[str, list[str]] = {}
    for heading in grid.lines()[0]:
        if heading.meaning:
            by_meaning.setdefault(heading.meaning, []).append(heading.main)
    return [f"{', '.join(headings)}: {meaning}" for meaning, headings in by_meaning.items()]


def numbered_notes(grid: Grid) -> list[str]:
    notes = {n: note for cell in grid.cells() for n, note in cell.notes.items()}
    return [f"({n}) {note}" for n, note in sorted(notes.items())]
