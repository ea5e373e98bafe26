"""One measurement as text, with the numbered notes that it points to."""

from collections.abc import Sequence

from pytest_rukh._report.numbers import with_interval
from pytest_rukh._report.report import Measurement

_LEGALITY_BAR = 0.99
_DIFFERENCES = ("twin.", "noise.", "control.margin.", "protocol.")


class Cell(str):
    """Text that remembers its measurement, so that the page can sort by it and link it."""

    row: Measurement


def value_text(row: Measurement) -> str:
    if row.status != "measured":
        return row.status
    return with_interval(row.estimate, row.scale, signed=row.metric.startswith(_DIFFERENCES))


class Cells:
    def __init__(self, rows: Sequence[Measurement]) -> None:
        self.rows, self.notes = rows, dict[str, int]()
        self._several_samplings = len({row.sampling for row in rows}) > 1
        legality = (row for row in rows if row.metric == "legality" and row.value is not None)
        self._often_illegal = {row.model for row in legality if (row.value or 0) < _LEGALITY_BAR}

    def starting(self, *prefixes: str) -> list[Measurement]:
        return [row for row in self.rows if row.metric.startswith(prefixes)]

    def label(self, row: Measurement) -> str:
        return f"{row.model}@{row.sampling}" if self._several_samplings else row.model

    def of(self, row: Measurement | None, *, own_n: bool = False) -> str:
        if not row:
            return ""
        words = [value_text(row)]
        if (margin := row.details.get("calibration_margin")) and row.scale == "ladder":
            words.append(f"cal. ±{margin:.0f}")
        if own_n and row.status == "measured" and row.n:
            words.append(f"n={row.n}")
        if "pass_mark" in row.details:
            words.append(f"{row.details['verdict']} {100 * row.details['pass_mark']:.3g} %")
        if row.gate and row.gate.passed is not None:
            failed = "xfail" if row.expected_to_fail else "FAIL"
            words.append("pass" if row.gate.passed else failed)
        words += ["FAILED"] if row.failure else ["flag"] if row.flag else []
        marks = [self.notes.setdefault(note, len(self.notes) + 1) for note in self.notes_on(row)]
        cell = Cell(" ".join(words + [f"({','.join(map(str, marks))})"] * bool(marks)))
        cell.row = row
        return cell

    def notes_on(self, row: Measurement) -> list[str]:
        flag, failure = row.flag and f"flag: {row.flag}", row.failure and f"FAILED: {row.failure}"
        notes = [note for note in (row.reason, flag, failure, *row.notes) if note]
        unmarked = row.scale == "ladder" and not any("rescue" in note for note in row.notes)
        if unmarked and row.model in self._often_illegal:
            notes.append("partly the rescue's: legality is under 99 %")
        return notes

    def numbered_notes(self) -> list[str]:
        return [f"({number}) {note}" for note, number in self.notes.items()]
