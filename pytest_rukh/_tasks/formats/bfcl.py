"""``format: bfcl``: the Berkeley Function Calling Leaderboard's files, and its own checker."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import InputError, first_line
from pytest_rukh._core.files import Located, read_json_lines
from pytest_rukh._suite.tasks import BfclSettings
from pytest_rukh._tasks.formats.case_file import CaseEntry
from pytest_rukh._tasks.parsing.call_syntaxes import POSITIONAL, Call

_BFCL_GROUPS = {
    "irrelevance": "abstention",
    "parallel": "parallel",
    "multiple": "selection",
    "simple": "arguments",
}
_BFCL_UNSUPPORTED = (
    "java",
    "multi_turn",
    "memory",
    "web_search",
    "_relevance",
    "format_sens",
    "_exec_",
)
_TYPES: dict[str, type] = {"string": str, "any": str, "integer": int, "float": float}
_TYPES |= {"boolean": bool, "array": list, "tuple": list, "dict": dict}


def _bfcl_group(file: Path) -> str | None:
    """The category of a file's cases. None for a file that we cannot judge."""
    if any(word in file.name for word in _BFCL_UNSUPPORTED):
        return None
    return next((group for word, group in _BFCL_GROUPS.items() if word in file.name), None)


def _bfcl_files(path: Path) -> list[Path]:
    return sorted(path.glob("BFCL*.json")) if path.is_dir() else [path]


def bfcl_notes(path: Path) -> list[str]:
    names = ", ".join(file.name for file in _bfcl_files(path) if not _bfcl_group(file))
    return [f"files passed over, as they cannot be judged: {names}"] if names else []


def read_bfcl(path: Path, _task: BfclSettings) -> Iterator[CaseEntry]:
    groups = {file: group for file in _bfcl_files(path) if (group := _bfcl_group(file))}
    if not groups:
        raise InputError(
            f"{path}: only single-turn Python files can be judged ({', '.join(_BFCL_GROUPS)})"
        )
    for file, group in groups.items():
        questions = list(read_json_lines(file))
        truths = {} if group == "abstention" else _bfcl_truths(file, questions)
        for record in questions:
            try:
                truth = [] if group == "abstention" else truths[record.values["id"]]
                [prompt] = record.values["question"]
                calls = [
                    {"name": name, "arguments": _alternatives(arguments)}
                    for call in truth
                    for name, arguments in call.items()
                ]
                case = {
                    "id": record.values["id"],
                    "prompt": prompt,
                    "tools": record.values["function"],
                }
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                cause = f"not a BFCL case with its answer ({first_line(error)})"
                raise InputError(f"{record.place}: {cause}") from None
            yield CaseEntry(case | {"category": group, "calls": calls, "bfcl_truth": truth}, record)


def _bfcl_truths(file: Path, questions: list[Located]) -> dict[Any, Any]:
    """The answers by id. In one release, an id of live_multiple differs after its dash."""
    lines = [line for _, line in read_json_lines(file.parent / "possible_answer" / file.name)]
    truths = {str(line.get("id")): line.get("ground_truth") for line in lines}
    by_number = {name.partition("-")[0]: truth for name, truth in truths.items()}
    for record in questions:
        name = str(record.values.get("id"))
        if name not in truths and name.partition("-")[0] in by_number:
            truths[name] = by_number[name.partition("-")[0]]
    return truths


def _alternatives(value: Any) -> Any:
    """Each key of a BFCL dict holds its accepted values, where "" allows leaving it out."""
    if isinstance(value, list):
        return [_alternatives(inner) for inner in value]
    if not isinstance(value, dict):
        return value
    return {
        key: {"any_of": _alternatives(accepted), "optional": "" in accepted}
        if isinstance(accepted, list)
        else accepted
        for key, accepted in value.items()
    }


def _loose(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return re.sub(r"[ ,./\-_*^]", "", value).lower().replace("'", '"')


def _answers_type(accepted: Sequence[Any]) -> type | None:
    return next((type(value) for value in accepted if value != ""), None)


def _elements_fit(values: list[Any], accepted: Sequence[Any], declared: type) -> bool:
    """An accepted value that is no list, as "" is, switches this check off."""
    return any(
        not isinstance(one, list) or all(type(v) in (declared, _answers_type(one)) for v in values)
        for one in accepted
    )


def _dict_matches(given: Any, wanted: Any) -> bool:
    if not isinstance(given, dict) or not isinstance(wanted, dict):
        return False
    known = all(key in wanted and _loose(v) in map(_loose, wanted[key]) for key, v in given.items())
    return known and all(key in given or "" in accepted for key, accepted in wanted.items())


def _argument_fault(value: Any, accepted: Sequence[Any], schema: Mapping[str, Any]) -> str | None:
    declared = _TYPES.get(schema.get("type", "any"), str)
    element = _TYPES.get(schema.get("items", {}).get("type")) if declared is list else None
    if declared is float and type(value) is int:
        value = float(value) if value.bit_length() < 1000 else value
    answers = _answers_type(accepted) or declared
    if type(value) not in (declared, answers):
        return "wrong type"
    if isinstance(value, list) and element and not _elements_fit(value, accepted, element):
        return "wrong type"
    if answers is not declared:  # a variable's name, say, which is compared as it stands
        matches = value in accepted
    elif declared is dict:
        matches = any(_dict_matches(value, one) for one in accepted)
    elif element is dict:
        matches = any(
            len(one) == len(value) and all(map(_dict_matches, value, one)) for one in accepted
        )
    elif declared is list:
        matches = [*map(_loose, value)] in ([*map(_loose, one)] for one in accepted)
    else:
        matches = _loose(value) in map(_loose, accepted)
    return None if matches else "wrong value"


def _call_fault(call: Call, truth: Mapping[str, Any], schemas: Mapping[str, Any]) -> str | None:
    if call.name not in truth:
        return "wrong tool"
    accepted, schema = truth[call.name], schemas.get(call.name, {})
    given = {key: v for key, v in call.arguments.items() if not key.startswith(POSITIONAL)}
    for key in schema.get("required", ()):
        if key not in given:
            return f"missing argument: {key}"
    for key, value in given.items():
        if key not in schema.get("properties", {}) or key not in accepted:
            return f"unexpected argument: {key}"
        if fault := _argument_fault(value, accepted[key], schema["properties"][key]):
            return f"{fault}: {key}"
    absent = (key for key, values in accepted.items() if key not in given and "" not in values)
    return next((f"missing argument: {key}" for key in absent), None)


def bfcl_fault(
    truths: Sequence[Mapping[str, Any]], calls: Sequence[Call], schemas: Mapping[str, Any]
) -> str | None:
    """The first fault by BFCL's rules, weak points and all: calls pair with their first match."""
    if len(calls) != len(truths):
        return "wrong number of calls"
    left = list(calls)
    for truth in truths:
        faults = [_call_fault(call, truth, schemas) for call in left]
        if None not in faults:
            return faults[0]
        del left[faults.index(None)]
    return None
