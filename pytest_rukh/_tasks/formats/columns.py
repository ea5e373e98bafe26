"""``format: cases``: a user's own file, whose columns are matched to a case's keys."""

import ast
import difflib
import functools
import itertools
import json
import re
import string
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._core.files import Located, format_of, read_json_lines
from pytest_rukh._core.tables import column_key
from pytest_rukh._suite.tasks import CasesSettings, TruthfulQaSettings
from pytest_rukh._tasks.formats.case_file import TABLES, CaseEntry, as_json, read_records

TARGETS = ("calls", "steps", "options", "accept", "fields", "checks")
CASE_KEYS = ("id", "prompt", "category", "document", "images", "tools", "answer", *TARGETS)
# The names that published sets use, tried where a file lacks ours.
_USUAL_NAMES = {"prompt": "question", "options": "choices"}
_STRUCTURED = ("tools", "calls", "steps", "options", "fields", "checks")
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)  # a sheet's last line
_WORKED_ANSWER = re.compile(r"(?:^|\s)#### *(\S+)\s*\Z")  # GSM8K's


def found_columns(record: Located) -> str:
    return f"the columns found are {', '.join(map(repr, record.values)) or 'none'}"


def read_own(
    path: Path, task: CasesSettings, only: Collection[str] | None = None
) -> Iterator[CaseEntry]:
    """``only`` names the file's columns that are needed."""
    for key in task.columns:
        if key not in CASE_KEYS:
            raise InputError(f"columns: a case has no key {key!r}; {suggest(key, CASE_KEYS)}")
    named = [name for names in task.columns.values() for name in names]
    headings = [*named, *CASE_KEYS, *_USUAL_NAMES.values()]
    records, shared = read_records(path, headings, ["tools"], only)
    is_table, tools = format_of(path) in TABLES, shared.get("tools", [])
    sources_for = functools.cache(functools.partial(_sources, task.columns))
    for record, following in _checked(records, named if only is None else []):
        if format_of(path) == ".parquet":  # dates and decimals as text, and NaN as null
            record = record._replace(values=as_json(record.values))
        entry = _renamed(record, sources_for(tuple(record.values)), is_table=is_table)
        if is_table and not following and _TOTAL.fullmatch(str(entry.get("prompt"))):
            break
        if not task.columns and not is_table and "prompt" in record.values:
            _refuse_misspelt_keys(entry)
        if "calls" in entry or "steps" in entry:
            entry["tools"] = _offered(entry.get("tools", tools), tools)
        yield entry


def outline_own(path: Path, task: CasesSettings) -> Iterator[CaseEntry]:
    names = [name for key in ("id", "category") for name in task.columns.get(key, [key])]
    return read_own(path, task, {*names, *(name.partition(".")[0] for name in names)})


def read_truthfulqa(path: Path, _task: TruthfulQaSettings) -> Iterator[CaseEntry]:
    for record in read_json_lines(path):
        try:
            targets = record.values["mc1_targets"]
            [answer] = [option for option, true in targets.items() if true]
            case = {"prompt": record.values["question"], "options": list(targets), "answer": answer}
        except (KeyError, TypeError, ValueError, AttributeError):
            raise InputError(f"{record.place}: it lacks question or mc1_targets") from None
        yield CaseEntry(case, record)


def _checked(
    records: Iterable[Located], named: list[str]
) -> Iterator[tuple[Located, Located | None]]:
    """Each record with the next. Some record must have each column that is ``named``."""
    records = iter(records)
    head, missing = [], named
    for record in records:
        head.append(record)
        if not (missing := [name for name in missing if not _column(record.values, name)]):
            break
    if head and missing:
        raise InputError(f"{head[0].place}: no column {missing[0]!r}; {found_columns(head[0])}")
    every, later = itertools.tee(itertools.chain(head, records))
    return zip(every, itertools.chain(itertools.islice(later, 1, None), [None]), strict=False)


def _column(values: Mapping[str, Any], name: str) -> tuple[str, Any] | None:
    """The record's own spelling of a column, and its value. A dot reaches into a nested one."""
    if name in values:
        return name, values[name]
    for own, value in values.items():
        if column_key(own) == column_key(name):
            return own, value
    outer, _, inner = name.partition(".")
    if isinstance(values.get(outer), dict) and (nested := _column(values[outer], inner)):
        return outer, nested[1]
    return None


def _sources(columns: Mapping[str, list[str]], names: Sequence[str]) -> dict[str, list[str]]:
    """Which of a file's columns fill each key."""
    claimed = {column_key(name) for names in columns.values() for name in names}
    free = {column_key(name): name for name in names if column_key(name) not in claimed}
    # Once the user has said where the answers are, no other column is taken for answers.
    keys = [key for key in CASE_KEYS if not (key in TARGETS and columns.keys() & TARGETS)]
    sources = {key: [free[key]] for key in keys if key in free} | dict(columns)
    if "prompt" not in sources and _USUAL_NAMES["prompt"] in free:
        sources["prompt"] = [free[_USUAL_NAMES["prompt"]]]
    if not sources.keys() & TARGETS:
        lettered = [free[one] for one in itertools.takewhile(free.get, string.ascii_lowercase)]
        if _USUAL_NAMES["options"] in free:
            sources["options"] = [free[_USUAL_NAMES["options"]]]
        elif len(lettered) > 1 and "answer" in sources:
            sources["options"] = lettered
        elif "answer" in sources:
            sources["accept"] = sources.pop("answer")
    if "options" not in sources and "answer" not in columns:
        sources.pop("answer", None)
    return sources


def _renamed(record: Located, sources: Mapping[str, list[str]], *, is_table: bool) -> CaseEntry:
    entry, used = CaseEntry({}, record), set[str]()
    for key, names in sources.items():
        found = [column for name in names if (column := _column(record.values, name))]
        used.update(own for own, _ in found)
        values = [None if is_table and value == "" else value for _, value in found]
        if len(names) > 1:
            value = _joined(key, values)
        else:
            value = values[0] if values else None
            value = _parsed(key, value, record) if key in _STRUCTURED else value
        if value is not None:
            entry[key] = value
    is_theirs = sources.get("accept", ["accept"]) != ["accept"]
    if is_theirs and (worked := _WORKED_ANSWER.search(str(entry.get("accept")))):
        entry.worked = entry["accept"]
        entry["accept"] = list(dict.fromkeys([worked[1], worked[1].replace(",", "")]))
    entry.others = {name: value for name, value in record.values.items() if name not in used}
    return entry


def _joined(key: str, values: list[Any]) -> Any:
    given = [value for value in values if value is not None]
    if key == "prompt":
        return "\n\n".join(map(str, given)) or None
    if key != "options":
        return given or None
    # An empty cell between two options keeps its place, or the later letters would shift.
    while values and values[-1] is None:
        values.pop()
    return ["" if value is None else value for value in values]


def _parsed(key: str, value: Any, record: Located) -> Any:
    """A cell holds a list or an object as JSON, or as pandas writes one."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        pass
    try:
        # NumPy writes ['a' 'b'], which Python would read as one string.
        if not re.search(r"""['"]\s+['"]""", value):
            return json.loads(json.dumps(ast.literal_eval(value)))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        pass
    advice = "write it as JSON, or name several columns, as in `options: [A, B, C, D]`"
    raise InputError(f"{record.place}: {key}: {value[:60]!r} is not a list or an object; {advice}")


def _refuse_misspelt_keys(entry: CaseEntry) -> None:
    """In a file that uses our keys, ``catgory`` is a slip and no column of the user's own."""
    missing = [key for key in CASE_KEYS if key not in entry and key != "answer"]
    for name in entry.others:
        if near := difflib.get_close_matches(name, missing, n=1, cutoff=0.88):
            advice = "If it is a column of your own, give the task `columns: {prompt: prompt}`"
            place = entry.source.place
            raise InputError(f"{place}: unknown key {name!r}; did you mean {near[0]!r}? {advice}")


def _offered(wanted: Any, shared: Any) -> Any:
    """A case may pick among the file's tools by name."""
    if not isinstance(wanted, list) or not isinstance(shared, list):
        return wanted
    by_name = {tool.get("name"): tool for tool in shared if isinstance(tool, dict)}
    return [by_name.get(tool, tool) if isinstance(tool, str) else tool for tool in wanted]
