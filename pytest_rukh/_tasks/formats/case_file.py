"""What all formats share: finding a file of cases, reading its entries, and checking each."""

import contextlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from pytest_rukh._core.errors import InputError, MeasurementError, suggest
from pytest_rukh._core.files import Located, format_of, read_json_lines
from pytest_rukh._core.hub import HUB_SCHEME, Address, hub_errors, local_path
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.tables import BareLayout, read_table
from pytest_rukh._suite.tasks import Reader, Task
from pytest_rukh._suite.yaml_file import YamlFile, spelt_float
from pytest_rukh._user_code.loading import explained, guarded

C = TypeVar("C")
TABLES = (".csv", ".tsv", ".tab")
_DATA_SUFFIXES = (".parquet", ".jsonl", ".csv", ".tsv")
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
        self.worked: str | None = None


class CaseOutline(NamedTuple):
    id: str
    category: str | None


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


def read_records(
    path: Path,
    headings: Collection[str],
    shared_keys: Collection[str],
    only: Collection[str] | None = None,
) -> tuple[Iterable[Located], dict[str, Any]]:
    """Each case as the file has it, and those ``shared_keys`` that stand beside its ``cases``."""
    suffix = format_of(path)
    if path.is_dir() or suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        kinds = "a CSV, TSV, JSON, JSON Lines, YAML or parquet file"
        raise InputError(f'{path}: expected {kinds}; save a spreadsheet as "CSV UTF-8"')
    if suffix in (*TABLES, ".parquet"):
        return read_table(path, headings, _MMLU, only=only), {}
    if suffix not in (".yaml", ".yml"):
        return read_json_lines(path, parse_float=spelt_float), {}
    file = YamlFile.read(path, as_typed=True)
    is_nested = isinstance(file.data, dict) and file.data.keys() <= {"cases", *shared_keys}
    cases, shared = (file.data.get("cases"), file.data) if is_nested else (file.data, {})
    if not isinstance(cases, list) or not all(isinstance(one, dict) for one in cases):
        beside = " and ".join(f"`{key}`" for key in shared_keys)
        raise InputError(f"{path}: expected a list of cases, or {beside} and `cases`")
    lines = file.lines_of_items(["cases"] if is_nested else [])
    return [Located(f"{path}:{n}", one) for n, one in zip(lines, cases, strict=True)], shared


def entries_of(settings: Task, path: Path, read: Reader | None = None) -> Iterator[CaseEntry]:
    """What the format's reader gives, as it is asked for."""
    number = 0
    try:
        for number, given in enumerate((read or settings.declared.read)(path, settings), 1):
            if isinstance(given, CaseEntry):
                yield given
            elif isinstance(given, Mapping):
                values = json.loads(json.dumps(dict(given), default=str))
                yield CaseEntry(values, Located(f"{path}: case {number}", values))
            else:
                raise InputError(f"{path}: case {number}: a reader must give each case as a dict")
    except InputError:
        raise
    except Exception as error:
        cause = f"the reader of format {settings.format} raised {explained(error)}"
        raise InputError(f"{path}: {cause}") from error
    if not number:
        raise InputError(f"{path}: no cases found")


def within_the_limit(settings: Task, path: Path) -> tuple[list[CaseEntry], Iterator[CaseEntry]]:
    """The entries that the task uses, and the later ones, which are not yet read."""
    entries = entries_of(settings, path)
    return list(itertools.islice(entries, settings.limit)), entries


def outline_of(settings: Task, path: Path) -> Iterator[CaseOutline]:
    for number, entry in enumerate(entries_of(settings, path, settings.declared.outline), 1):
        yield CaseOutline(str(entry.get("id", number)), entry.get("category"))


def as_cases(entries: Iterable[CaseEntry], build: Callable[[CaseEntry, str], C]) -> list[C]:
    """``build`` is given each entry and its id. What it refuses is named by its place."""
    cases: dict[str, C] = {}
    for number, entry in enumerate(entries, 1):
        with _naming(entry.source.place):
            if (name := str(entry.get("id", number))) in cases:
                raise InputError(f"the id {name!r} is used twice")
            cases[name] = build(entry, name)
    return list(cases.values())


@contextlib.contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "string_type" and isinstance(problem["input"], bool):
            cause += f"; quote {problem['input']} if it is meant as text"
        raise InputError(": ".join(filter(None, (place, where, cause)))) from None
    except (InputError, ValueError) as error:
        raise InputError(f"{place}: {error}") from None


def as_json(value: Any) -> Any:
    """With ordinary numbers, and null for what JSON cannot hold."""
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
