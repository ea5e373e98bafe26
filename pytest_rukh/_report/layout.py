"""Headings, paragraphs and grids, written as Markdown or for a terminal."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")
_MARKUP = re.compile(r"[\\`*\[\]|~&$]|<(?![\d ])|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_BLOCK_START = re.compile(r"\A(?:\d+(?=[.)])|(?=[#>+-]))")


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Grid:
    """The first ``labels`` columns name a row, and are repeated when the grid has to be split."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


Block = Heading | Grid | str


def printable(text: str) -> str:
    return _CONTROL.sub(" ", text)


def _escaped(text: str) -> str:
    return _MARKUP.sub(
        lambda found: "&lt;" if found[0] == "<" else "\\" + found[0], printable(text)
    )


def _aligned(lines: Sequence[Sequence[str]], gap: str) -> list[str]:
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    padded = [[c.ljust(width) for c, width in zip(line, widths, strict=True)] for line in lines]
    return [gap.join(line) for line in (padded[0], ["-" * width for width in widths], *padded[1:])]


def markdown(blocks: Sequence[Block]) -> str:
    parts = []
    for block in blocks:
        if isinstance(block, Heading):
            parts.append(f"## {_escaped(block.text)}")
        elif isinstance(block, Grid):
            cells = [[_escaped(cell) for cell in line] for line in (block.header, *block.rows)]
            parts.append("\n".join(f"| {line} |" for line in _aligned(cells, " | ")))
        else:
            parts.append("- " + _BLOCK_START.sub(r"\g<0>\\", _escaped(block)))
    return re.sub(r"(?m)^(- .*\n)\n(?=- )", r"\1", "\n\n".join(parts)) + "\n"


def terminal(blocks: Sequence[Block], width: int) -> str:
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, Grid):
            for part in _fitting(block, width):
                lines += [line.rstrip() for line in _aligned(part, "  ")] + [""]
        elif isinstance(block, Heading):
            lines += [""] * bool(lines and lines[-1]) + [printable(block.text), ""]
        else:
            lines.append(printable(block))
    return "\n".join(lines).rstrip() + "\n"


def _fitting(grid: Grid, width: int) -> Iterator[list[list[str]]]:
    lines = [[printable(cell) for cell in line] for line in (grid.header, *grid.rows)]
    widths = [max(map(len, column)) + 2 for column in zip(*lines, strict=True)]
    start = grid.labels
    while start < len(widths):
        end = start + 1
        while end < len(widths) and sum(widths[: grid.labels] + widths[start : end + 1]) <= width:
            end += 1
        yield [line[: grid.labels] + line[start:end] for line in lines if any(line[start:end])]
        start = end
