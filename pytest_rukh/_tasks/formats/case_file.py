"""What all formats share: finding a file of cases, reading its entries, and checking each."""

import functools
import glob
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from pytest_rukh._core.errors import InputError, MeasurementError, suggest
from pytest_rukh._core.files import Located, format_of, read_json, read_json_lines, read_lines
from pytest_rukh._core.hub import HUB_SCHEME, Address, hub_errors, local_path
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.tables import TABLES, BareLayout, column_key, read_table
from pytest_rukh._suite.tasks import Reader, Task
from pytest_rukh._suite.yaml_file import YamlFile, spelt_float
from pytest_rukh._user_code.loading import explained, guarded

C = TypeVar("C")
_DATA_SUFFIXES = (".parquet", ".jsonl", ".csv", ".tsv")
_IN_A_FOLDER = (*TABLES, ".parquet", ".jsonl", ".json", ".yaml", ".yml")
_TEST_SPLIT = re.compile(r"(^|[/_.-])test([/_.-])")
_BESIDE_CASES = ("name", "description", "version")  # these say nothing to us
# MMLU's original files: a question, four options and a letter.
_MMLU = BareLayout(
    ["question", "A", "B", "C", "D", "answer"],
    lambda head: 0 if all(cells[5:] in (["A"], ["B"], ["C"], ["D"]) for cells in head) else None,
)


class CaseEntry(dict[str, Any]):
    """A case in our keys. ``source`` is how its file has it, and ``others`` are unused columns."""

    def __init__(self, values: Mapping[str, Any], source: Located) -> None:
        super().__init__(values)
        self.source = source
        self.others: dict[str, Any] = {}
        self.cells: dict[str, Any] = {}  # see `TextCase`
        self.worked: str | None = None
        self.as_written: dict[str, Any] = {}  # see `TextCase`
        self.file: Path | None = None  # where the task names several
        self.is_typed = True  # false in a table, where no quotes tell "1" from 1
        self.fault: str | None = None  # why it cannot be used
        self.position: int | None = None  # of its answer, where its options have their own labels
        self.number = 0  # among all the entries, from 1

    @property
    def id(self) -> str:
        return str(self.get("id", self.number))


class CaseOutline(NamedTuple):
    id: str
    category: str | None


def cases_path(source: str) -> Path:
    """Where a task's cases are. For a Hub dataset or a folder in one, that is its test split."""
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
    tests = [name for name in data if _TEST_SPLIT.search(name)]
    found = tests or data
    if len(found) != 1:
        listed = ", ".join(found[:8]) or "none"
        raise InputError(f"{source}: add the path of one of its files, such as {listed}")
    return local_path(str(address._replace(file=found[0])))


def files_of(path: Path) -> list[Path]:
    """A file itself, what a pattern matches, or a folder's files. Of its splits, the test one."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        return sorted(Path(name) for name in glob.glob(str(path), recursive=True))
    visible = (file for file in sorted(path.iterdir()) if not file.name.startswith((".", "~$")))
    found = [file for file in visible if format_of(file) in _IN_A_FOLDER]
    if (path / "test").is_dir():
        return files_of(path / "test")
    return [file for file in found if _TEST_SPLIT.search(file.name)] or found


def is_table(path: Path, encoding: str | None) -> bool:
    """Whether it is a table, as a ``.txt`` is unless it holds JSON."""
    if format_of(path) != ".txt":
        return format_of(path) in TABLES
    return not _first_line(path, encoding).startswith(("{", "["))


def _first_line(path: Path, encoding: str | None) -> str:
    return next(filter(None, map(str.strip, read_lines(path, encoding))), "")


def read_records(
    path: Path,
    settings: Task,
    headings: Collection[str],
    shared_keys: Collection[str],
    **how: Any,
) -> tuple[Iterable[Located], dict[str, Any]]:
    """Each case as the file has it, and those ``shared_keys`` that stand beside its ``cases``."""
    suffix, encoding = format_of(path), settings.encoding
    if not path.is_file() or suffix in (".xls", ".ods", ".numbers"):
        kinds = "an .xlsx, CSV, TSV, JSON, JSON Lines, YAML or parquet file"
        raise InputError(f"{path}: expected {kinds}")
    if suffix == ".parquet" or is_table(path, encoding):
        lines = functools.partial(read_lines, encoding=encoding)
        return read_table(path, headings, _MMLU, lines=lines, **how), {}
    file = None
    if suffix in (".yaml", ".yml"):
        file = YamlFile.read(path, as_typed=True, encoding=encoding)
        content = file.data
    elif _holds_one_object(path, encoding, headings):
        content = read_json(path, spelt_float, encoding)
        if isinstance(content, dict) and (key := _key_of_cases(content, headings)):
            content = content if key == "cases" else content[key]
    else:
        return read_json_lines(path, spelt_float, encoding), {}
    known = {"cases", *shared_keys, *_BESIDE_CASES}
    is_nested = isinstance(content, dict) and content.keys() <= known
    cases, shared = (content.get("cases"), content) if is_nested else (content, {})
    if not isinstance(cases, list) or not all(isinstance(one, dict) for one in cases):
        beside = " and ".join(f"`{key}`" for key in shared_keys)
        raise InputError(f"{path}: expected a list of cases, or {beside} and `cases`")
    if not file:
        return [Located(f"{path}: item {n}", one) for n, one in enumerate(cases, 1)], shared
    numbers = file.lines_of_items(["cases"] if is_nested else [])
    return [Located(f"{path}:{n}", one) for n, one in zip(numbers, cases, strict=True)], shared


def _key_of_cases(content: Mapping[str, Any], headings: Collection[str]) -> str | None:
    """The key of the cases in ``{"version": 1, "data": [...]}``. None for a case itself."""
    lists = [key for key, value in content.items() if isinstance(value, list)]
    if "cases" in lists:
        return "cases"
    if not {*map(column_key, headings)}.isdisjoint(map(column_key, content)):
        return None
    if "test" in lists:
        return "test"
    return lists[0] if len(lists) == 1 else None


def _holds_one_object(path: Path, encoding: str | None, headings: Collection[str]) -> bool:
    """Whether it is one object, such as ``{"cases": [...]}``, and not JSON Lines."""
    if not (first := _first_line(path, encoding)).startswith("{"):
        return False
    try:
        key = _key_of_cases(json.loads(first), headings)
        return key == "cases" or bool(key and format_of(path) == ".json")
    except (ValueError, RecursionError):  # it goes on below
        return format_of(path) == ".json"


def entries_of(settings: Task, path: Path, read: Reader | None = None) -> Iterator[CaseEntry]:
    """What the format's reader gives, as it is asked for."""
    number = 0
    try:
        for number, given in enumerate((read or settings.declared.read)(path, settings), 1):
            if not isinstance(given, Mapping):
                raise InputError(f"{path}: case {number}: a reader must give each case as a dict")
            if not isinstance(given, CaseEntry):
                values = json.loads(json.dumps(dict(given), default=str))
                given = CaseEntry(values, Located(f"{path}: case {number}", values))
            given.number = number
            yield given
    except InputError:
        raise
    except Exception as error:
        cause = f"the reader of format {settings.format} raised {explained(error)}"
        raise InputError(f"{path}: {cause}") from error
    if not number:
        raise InputError(f"{path}: no cases found")


def outline_of(settings: Task, path: Path) -> Iterator[CaseOutline]:
    for entry in entries_of(settings, path, settings.declared.outline):
        category = entry.get("category")
        yield CaseOutline(entry.id, None if category is None else " ".join(str(category).split()))


def as_cases(
    entries: Iterable[CaseEntry],
    build: Callable[[CaseEntry], C],
    faults: dict[int, str] | None = None,
) -> list[C]:
    """Builds each entry's case. A fault is named by its place; ``faults`` takes ValueErrors."""
    cases: dict[str, C] = {}
    for entry in entries:
        try:
            if entry.id in cases:
                raise ValueError(f"the id {entry.id!r} is used twice")
            cases[entry.id] = build(entry)
        except (InputError, ValueError) as error:
            fault = f"{entry.source.place}: {_complaint(error)}"
            if faults is None or isinstance(error, InputError):
                raise InputError(fault) from None
            faults[entry.number] = fault
    return list(cases.values())


def _complaint(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "string_type" and isinstance(problem["input"], bool):
        cause += f"; quote {problem['input']} if it is meant as text"
    return ": ".join(filter(None, (".".join(map(str, problem["loc"])), cause)))


def as_json(value: Any) -> Any:
    """A copy in plain JSON, with ordinary numbers, and null for NaN and infinity."""
    return json.loads(json.dumps(value, default=str), parse_constant=lambda _: None)


def shortlisted(
    choose: Callable[..., Any], case: object, tools: Sequence[Mapping[str, Any]], timeout_s: float
) -> list[str]:
    """The names of the tools that ``choose(case, tools)`` gives, as names or as tools."""

    def names() -> list[str]:
        return [one if isinstance(one, str) else one["name"] for one in choose(case, list(tools))]

    try:
        chosen, known = guarded(names, "the shortlist", timeout_s), [tool["name"] for tool in tools]
    except MeasurementError as error:
        raise InputError(str(error)) from error
    if unknown := [name for name in chosen if name not in known]:
        advice = suggest(unknown[0], known)
        raise InputError(f"the shortlist gave {unknown[0]!r}, which is not a tool; {advice}")
    return list(dict.fromkeys(chosen))


class Identities:
    """Names each question by its content, and tells apart the repeats of one."""

    def __init__(self) -> None:
        self._seen = Counter[str]()

    def of(self, question: object) -> str:
        name = digest(question)[:16]
        self._seen[name] += 1
        return f"{name}/{self._seen[name]}"
