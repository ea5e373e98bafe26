"""Tables as people save them, read line by line: delimited text, workbooks and parquet."""

import csv
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pytest_rukh._core.errors import InputError, first_line
from pytest_rukh._core.files import MAX_BYTES, Located, format_of, read_lines
from pytest_rukh._core.workbooks import read_sheets

TABLES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm")
_DELIMITERS = ",;\t|"
_TITLE_LINES = 20
_BATCH_LINES, _BATCH_BYTES = 256, 1 << 20
_QUOTING = "a cell that opens with a quote must be quoted whole, with its own quotes doubled"
ReadLines = Callable[[Path], Iterator[str]]


class BareLayout(NamedTuple):
    """The columns of a well-known file that has no header.

    ``start`` is given the cells of a file's first lines, and says which is the first in this
    layout, if any is.
    """

    columns: list[str]
    start: Callable[[list[list[str]]], int | None]


class _Cells(NamedTuple):
    first_line: int
    last_line: int
    cells: list[Any]  # text, except in a workbook


class _Header(NamedTuple):
    line: int  # its last; the data follows
    source: str  # its delimiter, or its sheet
    names: list[str]


def column_key(name: str) -> str:
    """One spelling for headings such as ``Expected answer`` and ``expected_answer``."""
    return re.sub(r"[\s_-]", "", name.casefold())


def trimmed(text: str) -> str:
    """The text without the space around it. Several lines keep their first indent, as code must."""
    bare = text.strip()
    return re.sub(r"\A\s*\n", "", text.rstrip()) if "\n" in bare else bare


def read_table(
    path: Path,
    headings: Collection[str],
    bare: BareLayout | None = None,
    *,
    key: Callable[[str], str] = column_key,
    lines: ReadLines = read_lines,
    only: Collection[str] | None = None,
    sheet: str | None = None,
) -> Iterator[Located]:
    """Each line under its columns' names. The header is the early line with the most ``headings``.

    Where the format allows it, columns that are not among ``only`` are never read.
    """
    if format_of(path) == ".parquet":
        yield from _parquet(path, None if only is None else set(map(column_key, only)))
        return
    wanted = {key(heading) for heading in headings}

    def known(header: _Header) -> int:
        return len(wanted.intersection(key(name[:200]) for name in header.names))

    if format_of(path) in (".xlsx", ".xlsm"):
        header, below = _in_a_workbook(path, sheet, known, bare)
        at, advice = f"{path}: row ", "give each column a heading"
    else:
        csv.field_size_limit(MAX_BYTES)
        header = _header({one: _split(path, lines, one) for one in _DELIMITERS}, known, bare)
        below = _split(path, lines, header.source, header.line, strict=True)
        at, advice = f"{path}:", f"quote a cell that holds {header.source!r}"
    keys = [key(name) for name in header.names]
    for name in header.names:
        if key(name) and keys.count(key(name)) > 1:
            raise InputError(f"{at}{header.line}: two columns are named {name!r}")
    for number, _, cells in below:
        if any(cells[len(keys) :]):
            raise InputError(f"{at}{number}: more cells than the header has columns; {advice}")
        cells += [""] * (len(keys) - len(cells))
        if any(key(str(cell)[:200]) != name for cell, name in zip(cells, keys, strict=False)):
            values = {name: cell for name, cell in zip(header.names, cells, strict=False) if name}
            yield Located(f"{at}{number}", values)  # and not the header again, on a new page


def _in_a_workbook(
    path: Path, sheet: str | None, known: Callable[[_Header], int], bare: BareLayout | None
) -> tuple[_Header, Iterator[_Cells]]:
    sheets = {name: list(_filled(lines)) for name, lines in read_sheets(path, sheet).items()}
    header = _header(sheets, known, bare)
    alike = [
        name for name in sheets if known(_header({name: sheets[name]}, known)) == known(header)
    ]
    if known(header) and len(alike) > 1:
        raise InputError(f"{path}: the sheets {' and '.join(alike)} both fit; name one as `sheet`")
    return header, (one for one in sheets.get(header.source, ()) if one.first_line > header.line)


def _filled(lines: Iterable[list[Any]]) -> Iterator[_Cells]:
    for number, raw in enumerate(lines, 1):
        cells = [trimmed(cell) if isinstance(cell, str) else cell for cell in raw]
        if any(cell != "" for cell in cells):
            yield _Cells(number, number, cells)


def _split(
    path: Path, lines: ReadLines, delimiter: str, after: int = 0, *, strict: bool = False
) -> Iterator[_Cells]:
    """The cells of each line that is not empty."""
    below = itertools.islice(lines(path), after, None)
    reader = csv.reader(below, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = after + 1
    try:
        for raw in reader:
            if any(cells := [trimmed(cell) for cell in raw]):
                yield _Cells(start, after + reader.line_num, cells)
            start = after + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{start}: broken quoting ({error}); {_QUOTING}") from None


def _header(
    readings: Mapping[str, Iterable[_Cells]],
    known: Callable[[_Header], int],
    bare: BareLayout | None = None,
) -> _Header:
    """The best header among the first lines of each way to read the file."""
    heads = {
        source: [
            one._replace(cells=[str(cell).strip() for cell in one.cells])
            for one in itertools.islice(lines, _TITLE_LINES)
        ]
        for source, lines in readings.items()
    }
    candidates = [_Header(one.last_line, s, one.cells) for s in heads for one in heads[s]]
    best = max(
        candidates,
        key=lambda header: (known(header), any(header.names[1:]), -header.line),
        default=_Header(0, ",", []),
    )
    for source, head in heads.items():
        if bare and head and (start := bare.start([one.cells for one in head])) is not None:
            above = head[start].first_line - 1
            if not known(best) or best.line > above:
                return _Header(above, source, bare.columns)
    return best


def _parquet(path: Path, only: set[str] | None) -> Iterator[Located]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path, buffer_size=_BATCH_BYTES, pre_buffer=False) as file:
            names = [n for n in file.schema_arrow.names if only is None or column_key(n) in only]
            size, count = path.stat().st_size, file.metadata.num_rows
            at_once = max(1, min(_BATCH_LINES, _BATCH_BYTES * count // size))
            batches = file.iter_batches(at_once, columns=names, use_threads=False)
            found = (values for batch in batches for values in batch.to_pylist())
            for number, values in enumerate(found, 1):
                yield Located(f"{path}: row {number}", values)
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"{path}: not readable as parquet: {first_line(error)}") from error
