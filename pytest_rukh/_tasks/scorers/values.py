"""The default judge of calls and fields. Each function gives the first fault, or None."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import scipy

from pytest_rukh._tasks.formats.text_case import ExpectedCall
from pytest_rukh._tasks.parsing.call_syntaxes import Call

_AS_TYPED = str.maketrans("‘’ʼ“”„‐‑–—−", "'''\"\"\"-----")
_QUOTES = "\"'`* "


def plain(text: str) -> str:
    """One spelling for texts that differ only in case, spacing or typography."""
    folded = unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())
    return " ".join(folded.translate(_AS_TYPED).split())


def bare(text: str) -> str:
    """Without quotes or emphasis, and without a last full stop inside or outside them."""
    return plain(text).strip(_QUOTES).removesuffix(".").rstrip(_QUOTES)


def accepts(expected: Any, value: Any, *, floats: bool = True) -> bool:
    """Letter case, typography and runs of spaces are forgiven; punctuation and types are not."""
    if isinstance(expected, dict) and "any_of" in expected:
        return any(accepts(one, value, floats=floats) for one in expected["any_of"])
    if isinstance(expected, dict):
        return isinstance(value, dict) and not fields_fault(expected, value)
    if isinstance(expected, list):
        same_length = isinstance(value, list) and len(value) == len(expected)
        return same_length and all(map(accepts, expected, value))
    if isinstance(expected, str):
        return isinstance(value, str) and plain(value) == plain(expected)
    if isinstance(value, float) and not floats:
        return False
    return isinstance(value, bool) == isinstance(expected, bool) and bool(value == expected)


def fields_fault(
    expected: Mapping[str, Any], given: Mapping[str, Any], schemas: Mapping[str, Any] = {}
) -> str | None:
    for key, value in given.items():
        if key not in expected:
            return f"unexpected argument: {key}"
        if not accepts(expected[key], value, floats=schemas.get(key, {}).get("type") != "integer"):
            return f"wrong value: {key}"
    for key, wanted in expected.items():
        if key not in given and not (isinstance(wanted, dict) and wanted.get("optional") is True):
            return f"missing argument: {key}"
    return None


def calls_fault(
    expected: Sequence[ExpectedCall], calls: Sequence[Call], schemas: Mapping[str, Any]
) -> str | None:
    """Calls may come in any order: they are paired in the best way, not the first."""
    if len(calls) != len(expected):
        return "wrong number of calls"

    def fault(wanted: ExpectedCall, call: Call) -> str | None:
        if call.name != wanted.name:
            return "wrong tool"
        schema = schemas.get(call.name, {})
        for key in schema.get("required", ()):
            if key not in call.arguments:
                return f"missing argument: {key}"
        return fields_fault(wanted.arguments, call.arguments, schema.get("properties", {}))

    faults = [[fault(wanted, call) for call in calls] for wanted in expected]
    if len(faults) < 2:
        return faults[0][0] if faults else None
    costs = [[bool(found) + (found == "wrong tool") for found in row] for row in faults]
    paired = zip(*scipy.optimize.linear_sum_assignment(costs), strict=True)
    return next(filter(None, (faults[row][column] for row, column in paired)), None)
