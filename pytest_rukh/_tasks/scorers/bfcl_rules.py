"""BFCL's checker, weak points and all. Each function gives the first fault, or None."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_rukh._tasks.parsing.call_syntaxes import POSITIONAL, Call

_TYPES: dict[str, type] = {"string": str, "any": str, "integer": int, "float": float}
_TYPES |= {"boolean": bool, "array": list, "tuple": list, "dict": dict}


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


def calls_fault(
    truths: Sequence[Mapping[str, Any]], calls: Sequence[Call], schemas: Mapping[str, Any]
) -> str | None:
    """Each expected call takes the first one left that matches it."""
    if len(calls) != len(truths):
        return "wrong number of calls"
    left = list(calls)
    for truth in truths:
        faults = [_call_fault(call, truth, schemas) for call in left]
        if None not in faults:
            return faults[0]
        del left[faults.index(None)]
    return None
