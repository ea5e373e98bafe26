"""Headings, sentences and grids, and how they are written as Markdown."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import wcwidth

from pytest_rukh._report.schema import Measurement

_MOST_NAMES = 8
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")
_MARKUP = re.compile(r"[\\`*\[\]|~&$]|<(?![\d ])|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_BLOCK_START = re.compile(r"\A(?:\d+(?=[.)])|(?=[#>+-]))")


Rank = Literal["best", "tie"]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Cell:
    """A value with its interval beside it, or a column's heading with its size and meaning."""

    main: str
    aside: str = ""
    marks: Sequence[str] = ()
    notes: Mapping[int, str] = field(default_factory=dict)
    meaning: str = ""
    measurement: Measurement | None = None
    # What it sorts by, where it has no row.
    amount: float | None = None
    rank: Rank | None = None

    @property
    def tail(self) -> str:
        """Its marks, and the numbers of its notes."""
        numbers = [f"({','.join(map(str, self.notes))})"] if self.notes else []
        return " ".join([*self.marks, *numbers])

    def __str__(self) -> str:
        return " ".join(part for part in (self.main, self.aside, self.tail) if part)


def as_cell(content: str | Cell) -> Cell:
    return content if isinstance(content, Cell) else Cell(content)


@dataclass(frozen=True)
class Grid:
    """A table. Its first ``labels`` columns name each line, and are repeated if it is split."""

    header: Sequence[str | Cell]
    rows: Sequence[Sequence[str | Cell]]
    labels: int = 1

    def lines(self) -> list[list[Cell]]:
        """The header, and then the rows."""
        return [[as_cell(content) for content in line] for line in (self.header, *self.rows)]

    def split(self, most_columns: int) -> list["Grid"]:
        """Splits it evenly. Each part has the labels, and at most so many other columns."""
        columns = len(self.header) - self.labels
        size = math.ceil(columns / math.ceil(columns / most_columns)) if columns else 1
        parts = []
        for start in range(self.labels, max(len(self.header), self.labels + 1), size):
            lines = [line[: self.labels] + line[start : start + size] for line in self.lines()]
            parts.append(Grid(lines[0], lines[1:], self.labels))
        return parts

    def cells(self) -> Iterator[Cell]:
        for line in self.lines():
            yield from line


Block = Heading | Grid | str


def printable(text: str) -> str:
    return _CONTROL.sub(" ", text)


def _escaped(text: str) -> str:
    return _MARKUP.sub(
        lambda found: "&lt;" if found[0] == "<" else "\\" + found[0], printable(text)
    )


def _markdown_cell(cell: Cell) -> str:
    text, stars = _escaped(str(cell)), {"best": "**", "tie": "*", None: ""}[cell.rank]
    return text.replace(_escaped(cell.main), f"{stars}{_escaped(cell.main)}{stars}", 1)


def _markdown_grid(grid: Grid) -> str:
    header, *rows = (list(map(_markdown_cell, line)) for line in grid.lines())
    widths = [max(3, *map(wcwidth.width, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    return "\n".join(
        f"| {' | '.join(map(wcwidth.ljust, line, widths))} |" for line in (header, rule, *rows)
    )


def markdown(blocks: Sequence[Block]) -> str:
    parts = []
    for block in blocks:
        if isinstance(block, Heading):
            parts.append(f"## {_escaped(block.text)}")
        elif isinstance(block, Grid):
            parts.append(_markdown_grid(block))
        else:
            parts.append("- " + _BLOCK_START.sub(r"\g<0>\\", _escaped(block)))
    # Sentences that follow each other make one list.
    return re.sub(r"(?m)^(- .*\n)\n(?=- )", r"\1", "\n\n".join(parts)) + "\n"


def listed(names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > _MOST_NAMES:
        return f"{', '.join(names[: _MOST_NAMES - 1])} and {len(names) - _MOST_NAMES + 1} more"
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
