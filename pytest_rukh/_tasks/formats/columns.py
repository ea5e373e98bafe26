"""``format: cases``: a user's own files, whose columns are matched to a case's keys."""

import ast
import contextlib
import difflib
import functools
import itertools
import json
import re
import string
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._core.files import Located, format_of, read_json_lines
from pytest_rukh._core.tables import column_key
from pytest_rukh._core.workbooks import NOT_COMPUTED
from pytest_rukh._suite.tasks import CasesSettings, TruthfulQaSettings
from pytest_rukh._tasks.formats.case_file import (
    CaseEntry,
    as_json,
    files_of,
    is_table,
    read_records,
)
from pytest_rukh._tasks.parsing.quantities import readings_of

_TARGETS = ("calls", "steps", "options", "accept", "fields", "checks")
_POSED = ("prompt", "category", "document", "images", "tools")
CASE_KEYS = ("id", *_POSED, "answer", *_TARGETS, "followups")
# The names that published sets use, in the order in which they are tried where a file lacks ours.
_PROMPTS = ("question", "problem", "messages", "input", "text", "pregunta")
_ANSWERS = ("answerkey", "correct", "expected", "label", "target", "respuesta")
_SHOWN = ("id", "prompt", "category", "options")
_STRUCTURED = ("tools", "calls", "steps", "options", "fields", "checks", "followups")
_TOTAL = re.compile(r"(grand |sub)?total(e?s|e| general)?:?|sum[a]?:?|summe:?", re.IGNORECASE)
_TOTAL_OF = re.compile(r"(?=.*\b(?:total|sum)\w{0,2}\b)[^\s?]+(?: [^\s?]+){0,3}", re.IGNORECASE)
_SHEETS_ERROR = re.compile(r"#[¡¿]?[A-Z/0]+[!?]|#N/[ADV]")
_WORKED_ANSWER = re.compile(r"(?:^|\s)#### *(\S+)\s*\Z")  # GSM8K's
_SPLIT = re.compile(r"[_-](test|dev|val|train)$")


def found_columns(record: Located) -> str:
    return f"the columns found are {', '.join(map(repr, record.values)) or 'none'}"


def read_own(path: Path, task: CasesSettings, *, outline: bool = False) -> Iterator[CaseEntry]:
    """The entries of a file, or of several, whose names are then the default categories."""
    for key in task.columns:
        if key not in CASE_KEYS:
            raise InputError(f"columns: a case has no key {key!r}; {suggest(key, CASE_KEYS)}")
    files, earlier_ids = files_of(path), set[str]()
    for file in files:
        name, ids = _SPLIT.sub("", file.name.partition(".")[0]), set()
        for entry in _outline(file, task) if outline else _entries(file, task):
            entry.file = file
            if file != path:
                entry.setdefault("category", name)
            if len(files) > 1 and "id" in entry:
                ids.add(entry.id)
                entry["id"] = f"{name}/{entry.id}" if entry.id in earlier_ids else entry.id
            yield entry
        earlier_ids |= ids


outline_own = functools.partial(read_own, outline=True)


def read_truthfulqa(path: Path, task: TruthfulQaSettings) -> Iterator[CaseEntry]:
    for record in read_json_lines(path, encoding=task.encoding):
        try:
            targets = record.values["mc1_targets"]
            [answer] = [option for option, true in targets.items() if true]
            case = {"prompt": record.values["question"], "options": list(targets), "answer": answer}
        except (KeyError, TypeError, ValueError, AttributeError):
            raise InputError(f"{record.place}: it lacks question or mc1_targets") from None
        yield CaseEntry(case, record)


def _records(
    file: Path, task: CasesSettings, only: set[str] | None = None
) -> tuple[Iterable[Located], dict[str, Any]]:
    """A file's records, without a sheet's last line if that only adds up the others."""
    named = [name for names in task.columns.values() for name in names]
    headings = [*named, *CASE_KEYS, *_PROMPTS, *_ANSWERS, "choices"]
    read = functools.partial(read_records, file, task, headings, ["tools"], sheet=task.sheet)
    records, shared = read(only=only)

    def without_a_total() -> Iterator[Located]:
        for record, following in itertools.pairwise(itertools.chain(records, [None])):
            assert record
            if following or not _adds_up(record, lambda: list(read()[0])[:-1]):
                yield record

    return without_a_total() if is_table(file, task.encoding) else records, shared


def _adds_up(last: Located, above: Callable[[], list[Located]]) -> bool:
    """Whether it is a line of sums. A case called "Total" is not, as its cells are no sums."""
    cells = {name: cell for name, cell in last.values.items() if cell not in ("", NOT_COMPUTED)}
    labels = [name for name, cell in cells.items() if not readings_of(cell)]
    label = str(cells[labels[0]]) if labels else ""
    if labels[1:] or len(last.values) == 1:
        return False
    if not _TOTAL.fullmatch(label):  # then only its sums can tell
        is_unnamed = not label and len(cells) < len(last.values)
        if cells.keys() == {*labels} or not (is_unnamed or _TOTAL_OF.fullmatch(label)):
            return False
    lines = above()
    for name in cells.keys() - labels:
        column = [one for line in lines if (one := readings_of(line.values[name]))]
        totals = [sum(one[side] for one in column) for side in (0, 1) if column]
        if not any(abs(one - total) < 0.02 for one in readings_of(cells[name]) for total in totals):
            return False
    return True


def _outline(file: Path, task: CasesSettings) -> Iterator[CaseEntry]:
    names = {key: task.columns.get(key, [key])[0] for key in ("id", "category")}
    only = {part for name in names.values() for part in (name, name.partition(".")[0])}
    for record in _records(file, task, only)[0]:
        found = {key: _cell(record.values, name)[1] for key, name in names.items()}
        yield CaseEntry({key: one for key, one in found.items() if one not in (None, "")}, record)


def _entries(file: Path, task: CasesSettings) -> Iterator[CaseEntry]:
    records, shared = _records(file, task)
    tools, is_typed = shared.get("tools", []), not is_table(file, task.encoding)
    sources_for = functools.cache(functools.partial(_sources, task))
    for record in _with_each_column(records, task):
        if format_of(file) == ".parquet":  # dates and decimals as text, and NaN as null
            record = record._replace(values=as_json(record.values))
        values = record.values
        if isinstance(nested := values.get("question"), dict) and "stem" in nested:  # ARC's
            values = {"prompt": nested["stem"], "choices": nested.get("choices")} | values
        entry = CaseEntry({}, record)
        entry.is_typed = is_typed
        try:
            _fill(entry, values, sources_for(tuple(values)))
            _unpack(entry, task)
        except ValueError as error:
            entry.fault = str(error)
        if not task.columns and is_typed and "prompt" in record.values:
            _refuse_misspelt_keys(entry)
        if "calls" in entry or "steps" in entry:
            entry["tools"] = _offered(entry.get("tools", tools), tools)
        yield entry


def _with_each_column(records: Iterable[Located], task: CasesSettings) -> Iterator[Located]:
    """The same records, once some have been seen to have each column that the task names."""
    records, head = iter(records), []
    missing = [name for names in task.columns.values() for name in names]
    for record in records:
        head.append(record)
        if not (missing := [name for name in missing if not _cell(record.values, name)[0]]):
            break
    if head and missing:
        raise InputError(f"{head[0].place}: no column {missing[0]!r}; {found_columns(head[0])}")
    return itertools.chain(head, records)


def _cell(values: Mapping[str, Any], name: str) -> tuple[str | None, Any]:
    """The record's own spelling of a column, and its value. A dot reaches into a nested one."""
    if name in values:
        return name, values[name]
    for own, value in values.items():
        if column_key(own) == column_key(name):
            return own, value
    outer, _, inner = name.partition(".")
    if inner == "text" and _own_labels(values.get(outer)):  # options keep their labels
        return outer, values[outer]
    if isinstance(values.get(outer), dict) and (nested := _cell(values[outer], inner))[0]:
        return outer, nested[1]
    return None, None


def _sources(task: CasesSettings, names: Sequence[str]) -> dict[str, list[str]]:
    """Which of a file's columns fill each key."""
    columns = task.columns
    claimed = {column_key(name) for names in columns.values() for name in names}
    free = {column_key(name): name for name in names if column_key(name) not in claimed}
    # Once the user has said where the answers are, no other column is taken for answers.
    keys = [key for key in CASE_KEYS if not (key in _TARGETS and columns.keys() & _TARGETS)]
    sources = {key: [free[key]] for key in keys if key in free} | dict(columns)
    needs_answers = not (task.scorer or task.checks or task.json_schema is not None)
    for key, usual in ("prompt", _PROMPTS), ("answer", _ANSWERS if needs_answers else ()):
        if key not in sources and (found := [free[name] for name in usual if name in free]):
            sources[key] = found[:1]
    if not sources.keys() & _TARGETS:
        lettered = [free[one] for one in itertools.takewhile(free.get, string.ascii_lowercase)]
        if "choices" in free:
            sources["options"] = [free["choices"]]
        elif len(lettered) > 1 and "answer" in sources:
            sources["options"] = lettered
        elif "answer" in sources:
            sources["accept"] = sources.pop("answer")
    if "options" not in sources and "answer" not in columns:
        sources.pop("answer", None)
    return sources


def _fill(entry: CaseEntry, values: Mapping[str, Any], sources: Mapping[str, list[str]]) -> None:
    used = set()
    for key, names in sources.items():
        found = [_cell(values, name) for name in names]
        used |= {own for own, _ in found}
        cells = [None if cell == "" and not entry.is_typed else cell for _, cell in found]
        if NOT_COMPUTED in cells:
            raise ValueError("a formula has no saved value; open the workbook and save it")
        if key == "fields" and any(_SHEETS_ERROR.fullmatch(str(cell)) for cell in cells):
            raise ValueError("a field holds a spreadsheet's error, such as #DIV/0!")
        if (value := _value(key, dict(zip(names, cells, strict=True)))) is not None:
            entry[key] = value
        if key in _SHOWN and names != ["prompt"]:
            entry.cells |= dict(zip(names, cells, strict=True))
    is_theirs = sources.get("accept", ["accept"]) != ["accept"]
    if is_theirs and (worked := _WORKED_ANSWER.search(str(entry.get("accept")))):
        entry.worked = entry["accept"]
        entry["accept"] = list(dict.fromkeys([worked[1], worked[1].replace(",", "")]))
    entry.others = {name: one for name, one in entry.source.values.items() if name not in used}


def _value(key: str, cells: dict[str, Any]) -> Any:
    """The value of one of a case's keys, from its columns."""
    values = list(cells.values())
    if not (given := [value for value in values if value is not None]):
        return None
    if key == "fields" and (values[1:] or not str(values[0]).startswith("{")):
        return {name: _structure(cell) or cell for name, cell in cells.items()}
    if not values[1:]:
        return _parsed(key, values[0]) if key in _STRUCTURED else values[0]
    if key == "prompt":
        return "\n\n".join(map(str, given))
    if key != "options":
        return given
    # An empty cell between two options keeps its place, or the later letters would shift.
    while values[-1] is None:
        values.pop()
    return ["" if value is None else value for value in values]


def _unpack(entry: CaseEntry, task: CasesSettings) -> None:
    """Unpacks a chat in a prompt's cell, alternatives in an answer's, and labelled options."""
    chat, cell = _structure(entry.get("prompt")), entry.get("accept")
    if isinstance(chat, list) and all(isinstance(one, dict) and "role" in one for one in chat):
        entry.as_written["prompt"] = [{"role": "user", "content": entry["prompt"]}]
        entry["prompt"] = chat
    is_a_list = isinstance(cell, str) and re.fullmatch(r"""\[\s*["'].*["']\s*\]""", cell, re.S)
    if is_a_list and not entry.is_typed and task.compared_as not in ("regex", "json_schema"):
        entry.as_written["accept"], entry["accept"] = [cell], [*_parsed("accept", cell), cell]
    if labelled := _own_labels(entry.get("options")):
        entry["options"], labels = list(labelled.values()), [one.casefold() for one in labelled]
        answer = str(entry.get("answer")).casefold()
        if answer in labels and task.answer_is in (None, "letter"):
            entry.position = labels.index(answer)


def _own_labels(options: Any) -> dict[str, Any] | None:
    """Options by label, from ``{label: [...], text: [...]}``, ``[{label, text}]`` or a dict."""
    with contextlib.suppress(TypeError, KeyError, ValueError):
        if isinstance(options, list):
            return {str(one["label"]): one["text"] for one in options}
        if isinstance(options["text"], list):
            return dict(zip(map(str, options["label"]), options["text"], strict=True))
    is_by_label = isinstance(options, dict) and all(len(label) == 1 for label in options)
    return options if is_by_label else None


def _structure(cell: Any) -> Any:
    """The list or object that a cell holds as JSON, or as pandas writes one. None for any other."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{")):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        # NumPy writes ['a' 'b'], which Python would read as one string.
        if not re.search(r"""['"]\s+['"]""", cell):
            return json.loads(json.dumps(ast.literal_eval(cell.strip())))
    return None


def _parsed(key: str, cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    if (value := _structure(cell)) is None:
        advice = "write it as JSON, or name several columns, as in `options: [A, B, C, D]`"
        raise ValueError(f"{key}: {cell[:60]!r} is not a list or an object; {advice}")
    return value


def _refuse_misspelt_keys(entry: CaseEntry) -> None:
    """In a file that uses our keys, ``catgory`` is a slip and no column of the user's own."""
    missing = [key for key in CASE_KEYS if key not in entry and key != "answer"]
    for name in entry.others:
        if near := difflib.get_close_matches(name, missing, n=1, cutoff=0.88):
            advice = "If it is a column of your own, give the task `columns: {prompt: prompt}`"
            place = entry.source.place
            raise InputError(f"{place}: unknown key {name!r}; did you mean {near[0]!r}? {advice}")


def _offered(wanted: Any, shared: Any) -> Any:
    """A case's tools, which it may pick among the file's by name."""
    if not isinstance(wanted, list) or not isinstance(shared, list):
        return wanted
    by_name = {tool.get("name"): tool for tool in shared if isinstance(tool, dict)}
    return [by_name.get(tool, tool) if isinstance(tool, str) else tool for tool in wanted]
