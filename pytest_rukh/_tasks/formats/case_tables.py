"""The rows of a cases file as it comes: CSV, TSV, JSON, JSON Lines, YAML or parquet."""

import csv
import io
import itertools
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pytest_rukh._core.errors import InputError, first_line
from pytest_rukh._core.files import read_json_lines, read_text
from pytest_rukh._core.hub import HUB_SCHEME, Address, hub_errors, local_path
from pytest_rukh._suite.yaml_file import YamlFile, spelt_float

TABLES = (".csv", ".tsv", ".tab")
_DATA_SUFFIXES = (".parquet", ".jsonl", ".csv", ".tsv")
_DELIMITERS = ",;\t|"
_QUOTING = "a cell that opens with a quote must be quoted whole, with its own quotes doubled"
_TITLE_ROWS = 20
_MMLU_COLUMNS = ["question", "A", "B", "C", "D", "answer"]


class Row(NamedTuple):
    place: str
    values: dict[str, Any]


class RowFile(NamedTuple):
    """``shared`` holds what a YAML file says beside its ``cases``."""

    rows: list[Row]
    shared: dict[str, Any]


def column_key(name: str) -> str:
    """People write one heading as ``Expected answer`` and as ``expected_answer``."""
    return re.sub(r"[\s_-]", "", name.casefold())


def cases_path(source: str) -> Path:
    """Of a Hub dataset, or a folder in one, the file of its test split."""
    if not source.startswith(f"{HUB_SCHEME}datasets/"):
        return local_path(source)
    address = Address.of(source)
    if Path(address.file or "").suffix:
        return local_path(source)
    from huggingface_hub import HfApi

    with hub_errors(f"listing {source}"):
        names = HfApi().list_repo_files(
            address.repo, repo_type="dataset", revision=address.revision
        )
    folder = f"{address.file.rstrip('/')}/" if address.file else ""
    data = [name for name in names if name.startswith(folder) and name.endswith(_DATA_SUFFIXES)]
    tests = [name for name in data if re.search(r"(^|[/_.-])test([/_.-])", name)]
    found = tests or data
    if len(found) != 1:
        listed = ", ".join(found[:8]) or "none"
        raise InputError(f"{source}: add the path of one of its files, such as {listed}")
    return local_path(str(address._replace(file=found[0])))


def read_rows(path: Path, headings: Collection[str], shared_keys: Collection[str]) -> RowFile:
    """A table's header is the early row with the most of these ``headings``."""
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        kinds = "a CSV, TSV, JSON, JSON Lines, YAML or parquet file"
        raise InputError(f'{path}: expected {kinds}; save a spreadsheet as "CSV UTF-8"')
    if suffix in (".yaml", ".yml"):
        return _yaml(path, shared_keys)
    if suffix == ".parquet":
        return RowFile(_parquet(path), {})
    if suffix in TABLES:
        return RowFile(_table(path, {column_key(heading) for heading in headings}), {})
    return RowFile([Row(*line) for line in read_json_lines(path, parse_float=spelt_float)], {})


def _yaml(path: Path, shared_keys: Collection[str]) -> RowFile:
    file = YamlFile.read(path, as_typed=True)
    content: Any = file.data
    shared: dict[str, Any] = {}
    keys: list[object] = []
    if isinstance(content, dict) and content.keys() <= {"cases", *shared_keys}:
        content, shared, keys = content.get("cases"), content, ["cases"]
    if not isinstance(content, list) or not all(isinstance(one, dict) for one in content):
        beside = " and ".join(f"`{key}`" for key in shared_keys)
        raise InputError(f"{path}: expected a list of cases, or {beside} and `cases`")
    lines = file.lines_of_items(keys)
    rows = [Row(f"{path}:{line}", one) for line, one in zip(lines, content, strict=True)]
    return RowFile(rows, shared)


def _parquet(path: Path) -> list[Row]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            records = file.read().to_pylist()
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"{path}: not readable as parquet: {first_line(error)}") from error
    # Through JSON, so that dates and decimals become text and a missing number becomes null.
    plain = json.loads(json.dumps(records, default=str), parse_constant=lambda _: None)
    return [Row(f"{path}: row {number}", one) for number, one in enumerate(plain, 1)]


def _records(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: broken quoting ({error}); {_QUOTING}") from None


class _Header(NamedTuple):
    known: int
    delimiter: str
    line: int
    names: list[str]


def _header(text: str, headings: set[str]) -> _Header:
    candidates = [_Header(0, ",", 1, [])]
    for delimiter in _DELIMITERS:
        for line, row in enumerate(text.split("\n", _TITLE_ROWS)[:_TITLE_ROWS], 1):
            cells = csv.reader([row[:10_000]], delimiter=delimiter, skipinitialspace=True)
            names = [cell.strip() for cell in next(cells, [])]
            known = len(headings & set(map(column_key, names)))
            candidates.append(_Header(known, delimiter, line, names))
    return max(candidates, key=lambda one: (one.known, bool(any(one.names[1:])), -one.line))


def _is_mmlu(text: str) -> bool:
    """Its original files have no header: a question, four options and a letter."""
    try:
        rows = list(filter(None, itertools.islice(csv.reader(io.StringIO(text)), _TITLE_ROWS)))
    except csv.Error:
        return False
    return bool(rows) and all(len(row) == 6 and row[5] in ("A", "B", "C", "D") for row in rows)


def _table(path: Path, headings: set[str]) -> list[Row]:
    text = read_text(path)
    header = _Header(0, ",", 0, _MMLU_COLUMNS) if _is_mmlu(text) else _header(text, headings)
    names = header.names
    keys = [column_key(name) for name in names if name]
    if doubled := [name for name in names if keys.count(column_key(name)) > 1]:
        raise InputError(f"{path}:{header.line}: two columns are named {doubled[0]!r}")
    rows = []
    below_header = "\n" * header.line + "".join(text.split("\n", header.line)[header.line :])
    for line, cells in _records(below_header, header.delimiter, path):
        if any(cells[len(names) :]):
            advice = f"quote a cell that holds {header.delimiter!r}"
            raise InputError(f"{path}:{line}: more cells than the header has columns; {advice}")
        if cells != names:  # a header that is repeated on each page
            cells += [""] * (len(names) - len(cells))
            values = {name: cell for name, cell in zip(names, cells, strict=False) if name}
            rows.append(Row(f"{path}:{line}", values))
    return rows
