"""A report for a terminal: the result, the main tables, and under ``-v`` all the rest."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import wcwidth

from pytest_rukh._render.layout import Block, Cell, Grid, Heading, printable
from pytest_rukh._render.table.cells import marks_explained
from pytest_rukh._render.table.findings import Finding, Topic
from pytest_rukh._render.table.sections import Chapter, TableSection

COMFORTABLE_WIDTH = 120
_GAP, _NARROW = "  ", 18
# A cell is a list of lines. The first cell of a column is its heading.
Column = list[list[str]]
Fold = Callable[[Cell], list[str]]
_MOST_SENTENCES = 12
_TOPIC_WIDTH = max(map(len, Topic)) + 2


def blocks_text(blocks: Sequence[Block], width: int) -> str:
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, Grid):
            lines += [*fitted(block, width, may_turn=False), ""]
        elif isinstance(block, Heading):
            if lines and lines[-1]:
                lines.append("")
            lines += [printable(block.text), ""]
        else:
            lines.append(printable(block))
    return "\n".join(lines).rstrip() + "\n"


def fitted(grid: Grid, width: int, *, may_turn: bool = True) -> list[str]:
    """A grid's lines, in the first arrangement that fits, or else in the fewest parts."""
    upright = [list(column) for column in zip(*grid.lines(), strict=True)]
    turned = grid.lines()  # lines as columns suit few models and many metrics
    turned[0][0] = Cell("")
    ways = [upright, turned] if may_turn and grid.labels == 1 else [upright]
    arrangements = [_columns(columns, fold) for columns in ways for fold in _FOLDS]
    for room in min(width, COMFORTABLE_WIDTH), width:
        for columns in arrangements:
            if _width(columns) <= room:
                return _drawn(columns)
    parts = min((list(_split(columns, grid.labels, width)) for columns in arrangements), key=len)
    lines = []
    for part in parts:
        lines += [*_drawn(part), ""]
    return lines[:-1]


def _in_one_line(cell: Cell) -> list[str]:
    return [str(cell)]


def _aside_below(cell: Cell) -> list[str]:
    return [f"{cell.main} {cell.tail}".strip(), cell.aside]


def _all_below(cell: Cell) -> list[str]:
    interval, bracket, rest = cell.aside.partition(") ")
    below = [*_wrapped(interval + bracket, _NARROW), *_wrapped(rest, _NARROW)]
    return [*_wrapped(f"{cell.main} {cell.tail}", _NARROW), *below]


_FOLDS = _in_one_line, _aside_below, _all_below


def _wrapped(text: str, room: int) -> list[str]:
    return wcwidth.wrap(printable(text), room, break_long_words=False, break_on_hyphens=False)


def _column(heading: Cell, cells: Sequence[Cell], fold: Fold) -> Column:
    """One column, with its heading wrapped to the width of what stands under it."""
    body = [[printable(line) for line in fold(cell) if line] or [""] for cell in cells]
    room = max([1, *(wcwidth.width(line) for lines in body for line in lines)])
    if fold is not _all_below:
        room = max(room, wcwidth.width(printable(heading.main)))
    wrapped = [line for text in _aside_below(heading) for line in _wrapped(text, room)]
    return [wrapped or [""], *body]


def _columns(columns: Sequence[Sequence[Cell]], fold: Fold) -> list[Column]:
    return [_column(heading, cells, fold) for heading, *cells in columns]


def _column_width(column: Column) -> int:
    return max(wcwidth.width(line) for cell in column for line in cell)


def _width(columns: Sequence[Column]) -> int:
    return sum(map(_column_width, columns)) + len(_GAP) * (len(columns) - 1)


def _split(columns: list[Column], labels: int, width: int) -> Iterator[list[Column]]:
    part = columns[: labels + 1]
    for column in columns[labels + 1 :]:
        if _width([*part, column]) > width:
            yield part
            part = columns[:labels]
        part = [*part, column]
    yield part


def _drawn(columns: Sequence[Column]) -> list[str]:
    widths = [_column_width(column) for column in columns]
    header, *rows = zip(*columns, strict=True)
    rule = tuple(["-" * width] for width in widths)
    return [
        _GAP.join(map(wcwidth.ljust, line, widths)).rstrip()
        for cells in (header, rule, *rows)
        for line in itertools.zip_longest(*cells, fillvalue="")
    ]


def chapter_text(chapter: Chapter, width: int, *, verbose: bool) -> str:
    """A chapter as text. Its tables share one key, so that each term is explained once."""
    paragraphs = [wrapped(chapter.title, width), list(_result(chapter.findings, width, verbose))]
    shown = [section for section in chapter.sections if verbose or section.is_main]
    for section in shown:
        remarks = _sentences(_shortened(section.remarks, verbose), width)
        paragraphs.append([*wrapped(section.title, width), *fitted(section.grid, width), *remarks])
    paragraphs.append(_key(shown, width, verbose))
    if verbose:
        paragraphs.append(["Notes", *_sentences(chapter.notes, width)])
    else:
        titles = [section.title for section in chapter.sections if not section.is_main]
        paragraphs[-1] += wrapped(f"Under -v: {'; '.join([*titles, 'Notes'])}.", width)
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def _key(sections: Sequence[TableSection], width: int, verbose: bool) -> list[str]:
    cells = [cell for section in sections for cell in section.grid.cells()]
    together = Grid(cells, [])
    columns = [one for s in sections if verbose or not s.is_plain for one in s.columns]
    if not verbose:  # a metric's title says enough
        questions = tuple(
            {f": {cell.measurement.about.question}" for cell in cells if cell.measurement}
        )
        columns = [one for one in columns if not one.endswith(questions)]
    terms = [*dict.fromkeys(columns), marks_explained(together)]
    notes = _shortened(_with_one_opening(cells), verbose)
    return _sentences([*notes, *(terms if verbose else [" ".join(terms).strip()])], width)


def _with_one_opening(cells: Sequence[Cell]) -> list[str]:
    """The numbered notes. Those that begin alike, up to a colon, share that beginning."""
    endings: dict[str, dict[int, str]] = {}
    for number, note in sorted({pair for cell in cells for pair in cell.notes.items()}):
        opening, colon, _ = note.partition(": ")
        is_a_phrase = colon and " " in opening
        endings.setdefault(opening if is_a_phrase else note, {})[number] = note
    sentences = []
    for opening, notes in endings.items():
        if len(notes) == 1:
            sentences += [f"({number}) {note}" for number, note in notes.items()]
        else:
            each = (f"({n}) {note.removeprefix(opening + ': ')}" for n, note in notes.items())
            sentences.append(f"{opening}: {'; '.join(each)}")
    return sentences


def wrapped(text: str, width: int, first: str = "", later: str = "") -> list[str]:
    """A text's lines. A number stays on one line with its per cent sign."""
    lines = wcwidth.wrap(
        printable(text).replace(" %", "\0%"),
        max(min(width, COMFORTABLE_WIDTH), 2 * _TOPIC_WIDTH),
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]


def _sentences(sentences: Sequence[str], width: int) -> list[str]:
    return [line for sentence in sentences for line in wrapped(sentence, width, later="    ")]


def _shortened(sentences: Sequence[str], verbose: bool) -> Sequence[str]:
    if verbose or len(sentences) <= _MOST_SENTENCES + 1:
        return sentences
    return [*sentences[:_MOST_SENTENCES], f"{len(sentences) - _MOST_SENTENCES} more are under -v."]


def _result(findings: Sequence[Finding], width: int, verbose: bool) -> Iterator[str]:
    """The findings. What went wrong takes a line each; other topics' sentences run on."""
    for topic, found in itertools.groupby(findings, key=lambda finding: finding.topic):
        sentences = _shortened([finding.text for finding in found], verbose)
        if not verbose and topic not in (Topic.FAILED, Topic.NOTICE):
            sentences = [" ".join(f"{one.removesuffix('.')}." for one in sentences)]
        for sentence in sentences:
            yield from wrapped(sentence, width, topic.ljust(_TOPIC_WIDTH), " " * _TOPIC_WIDTH)
