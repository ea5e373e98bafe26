"""Tables as LaTeX that needs only booktabs, and is no wider than a page."""

import itertools
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from pytest_rukh._render.layout import Block, Cell, Grid, Heading, printable

_NEEDS_BOOKTABS = r"% Needs \usepackage{booktabs}"
_SMALL_TYPE = r"\footnotesize\setlength{\tabcolsep}{3pt}"
# In points: a line of an `article`, the gap between columns, and a digit in each size of type.
_PAGE, _GAP, _FOOTNOTE_DIGIT, _SCRIPT_DIGIT = 345, 6, 4.3, 4
# The most letters in a line of a heading, of a stacked cell, and of any other cell.
_IN_A_HEADING, _IN_A_STACK, _IN_A_CELL = 12, 22, 40
_TEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "–": "--",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",  # at the start of a line, `\\` would read these
}

_IN_DIGITS = {  # a letter's width, where it is far from a digit's
    **dict.fromkeys(" .,:;'fijl-", 0.62),
    **dict.fromkeys("()rst", 0.8),
    **dict.fromkeys("%@+=<>±&#mw", 1.7),
    **dict.fromkeys("MW", 2.1),
}


class _TexCell(NamedTuple):
    source: str
    width: float  # in points, as estimated


def as_latex(blocks: Sequence[Block]) -> str:
    parts = [_NEEDS_BOOKTABS]
    for block in blocks:
        if isinstance(block, Grid):
            parts.append(f"{{{_SMALL_TYPE}\n{_tabulars(block, stacked=False)}}}")
        elif isinstance(block, Heading):
            parts.append(rf"\subsection*{{{_escaped(block.text)}}}")
        else:
            parts.append(_escaped(block))
    return "\n\n".join(parts) + "\n"


def as_latex_table(grid: Grid, caption: Sequence[str]) -> str:
    """One float for a paper, with each interval stacked under its value."""
    words = " ".join(f"{sentence.removesuffix('.')}." for sentence in caption)
    opening = [_NEEDS_BOOKTABS, r"\begin{table}", rf"\centering{_SMALL_TYPE}"]
    closing = [rf"\caption{{{_escaped(words)}}}", r"\end{table}"]
    return "\n".join([*opening, _tabulars(grid, stacked=True), *closing]) + "\n"


def _escaped(text: str) -> str:
    return printable(text).translate(str.maketrans(_TEX))


def _tabulars(grid: Grid, *, stacked: bool) -> str:
    """One tabular, or several under each other where one would be wider than a page."""
    aligns = "l" * grid.labels + ("c" if stacked else "l") * (len(grid.header) - grid.labels)
    columns = []
    for align, (heading, *cells) in zip(aligns, zip(*grid.lines(), strict=True), strict=True):
        if not stacked:
            cells = [Cell(str(cell)) for cell in cells]
        body = [_tex_cell(cell, _IN_A_STACK if stacked else _IN_A_CELL, align) for cell in cells]
        columns.append([_tex_cell(heading, _IN_A_HEADING, align), *body])

    widths = [max(cell.width for cell in column) + _GAP for column in columns]
    room = _PAGE + _GAP - sum(widths[: grid.labels])
    widest_first = itertools.accumulate(sorted(widths[grid.labels :], reverse=True))
    most_columns = max(sum(width <= room for width in widest_first), 1)
    header, *lines = ([cell.source for cell in line] for line in zip(*columns, strict=True))
    parts = Grid(header, lines, grid.labels).split(most_columns)
    return "\n\n\\medskip\n".join(_tabular(part, aligns[: len(part.header)]) for part in parts)


def _tabular(escaped: Grid, aligns: str) -> str:
    head, *lines = (" & ".join(map(str, line)) + r" \\" for line in escaped.lines())
    rules = [r"\toprule", head, r"\midrule", *lines, r"\bottomrule"]
    return "\n".join(
        [rf"\noindent\begin{{tabular}}{{@{{}}{aligns}@{{}}}}", *rules, r"\end{tabular}"]
    )


def _tex_cell(cell: Cell, most_letters: int, align: str) -> _TexCell:
    """A cell's value with its notes' numbers, and in smaller type below, its interval and marks."""
    wrapper = textwrap.TextWrapper(most_letters, break_long_words=False, break_on_hyphens=False)
    main = wrapper.wrap(printable(cell.main)) or [""]
    asides = re.split(r"(?<=\)) ", " ".join([cell.aside, *cell.marks]).strip())
    below = [line for aside in asides for line in wrapper.wrap(printable(aside))]
    notes = f"({','.join(map(str, cell.notes))})" if cell.notes else ""

    style = {"best": r"\textbf{%s}", "tie": r"\textit{%s}", None: "%s"}[cell.rank]
    lines = [style % _escaped(line) for line in main]
    if notes:
        lines[-1] += rf"\textsuperscript{{{notes}}}"
    lines += [rf"{{\scriptsize {_escaped(line)}}}" for line in below]
    source = r"\\".join(lines)
    if len(lines) > 1:
        source = rf"\begin{{tabular}}[t]{{@{{}}{align}@{{}}}}{source}\end{{tabular}}"

    digit = _FOOTNOTE_DIGIT * (1.15 if cell.rank else 1)
    widths = [digit * _in_digits(line + notes) for line in main]
    widths += [_SCRIPT_DIGIT * _in_digits(line) for line in below]
    return _TexCell(source, max(widths))


def _in_digits(text: str) -> float:
    return sum(_IN_DIGITS.get(letter, 1.55 if letter.isupper() else 1.05) for letter in text)
