"""What the marks in a grid mean, to be said right under it."""

from collections.abc import Callable

from pytest_rukh._render.layout import Cell, Grid


def _marked(mark: str) -> Callable[[Cell], bool]:
    return lambda cell: mark in cell.marks


def _is_bound(cell: Cell) -> bool:
    return cell.row is not None and cell.main.startswith(("<", ">"))


_TERMS: dict[str, Callable[[Cell], bool]] = {
    "Brackets are 95 % intervals.": lambda cell: bool(cell.row) and cell.aside.startswith("("),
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
    "synthetic: measured on generated data.": lambda cell: "synthetic" in cell.aside,
    "A rescue replaces an illegal move, so that a game can go on.": lambda cell: any(
        "rescue" in note for note in cell.notes.values()
    ),
}


def marks_explained(grid: Grid) -> str:
    cells = list(grid.cells())
    return " ".join(term for term, is_in in _TERMS.items() if any(map(is_in, cells)))


def columns_explained(grid: Grid) -> list[str]:
    """Columns that mean the same are explained together."""
    by_meaning: dict[str, list[str]] = {}
    for heading in grid.lines()[0]:
        if heading.meaning:
            by_meaning.setdefault(heading.meaning, []).append(heading.main)
    return [f"{', '.join(headings)}: {meaning}" for meaning, headings in by_meaning.items()]


def numbered_notes(grid: Grid) -> list[str]:
    notes = {number: note for cell in grid.cells() for number, note in cell.notes.items()}
    return [f"({number}) {note}" for number, note in sorted(notes.items())]
