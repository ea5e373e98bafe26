"""Comparing short answers and calls. Each function gives the first fault, or None."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import scipy

from pytest_rukh._tasks.formats.text_case import ExpectedCall
from pytest_rukh._tasks.parsing.call_syntaxes import Call
from pytest_rukh._tasks.parsing.final_answer import unlabelled
from pytest_rukh._tasks.parsing.plain_text import bare, plain

WORDY = "more than the answer"
_BOOLEANS = (
    ({"true", "verdadero", "vrai", "wahr"}, {"yes", "sí", "si", "oui", "ja", "sim", "sì"}),
    ({"false", "falso", "faux", "falsch"}, {"no", "non", "nein", "não"}),
)
_AROUND_A_WORD = ".,;:!?()\"'`*"


def answer_fault(accept: Sequence[str], line: str) -> str | None:
    """What is wrong with a short answer. A sentence fails, as "It is not Paris" holds it too."""
    said = bare(line)
    if any(said in spellings(answer) for answer in accept):
        return None
    inside = [one for one in map(_words, accept) if all(word in said for word in one.split())]
    return WORDY if any(words in _words(line) for words in inside) else "wrong answer"


@functools.lru_cache(maxsize=1 << 16)
def spellings(answer: str) -> set[str]:
    """The ways to give an answer.

    ``true`` is also "Yes" and "Sí". "Yes" is not "Sí", since the task might be to translate.
    """
    own = {bare(answer), bare(unlabelled(answer))}
    for written, spoken in _BOOLEANS:
        if own & written:
            return own | spoken | (written if own & {"true", "false"} else set())
        if own & spoken:
            return own | (written & {"true", "false"})
    return own


def _words(text: str) -> str:
    return "".join(f" {word.strip(_AROUND_A_WORD)} " for word in bare(text).split())


def accepts(expected: Any, value: Any, *, floats: bool = True) -> bool:
    """Whether a value is as expected, in any letter case, but with its punctuation and type."""
    if isinstance(expected, dict) and "any_of" in expected:
        return any(accepts(one, value, floats=floats) for one in expected["any_of"])
    if isinstance(expected, dict):
        return isinstance(value, dict) and not _arguments_fault(expected, value)
    if isinstance(expected, list):
        same_length = isinstance(value, list) and len(value) == len(expected)
        return same_length and all(map(accepts, expected, value))
    if isinstance(expected, str):
        return isinstance(value, str) and plain(value) == plain(expected)
    if isinstance(value, float) and not floats:
        return False
    return isinstance(value, bool) == isinstance(expected, bool) and bool(value == expected)


def _arguments_fault(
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
    """The first fault of calls that may come in any order, once they are paired at best."""
    if len(calls) != len(expected):
        return "wrong number of calls"

    def fault(wanted: ExpectedCall, call: Call) -> str | None:
        if call.name != wanted.name:
            return "wrong tool"
        schema = schemas.get(call.name, {})
        for key in schema.get("required", ()):
            if key not in call.arguments:
                return f"missing argument: {key}"
        return _arguments_fault(wanted.arguments, call.arguments, schema.get("properties", {}))

    faults = [[fault(wanted, call) for call in calls] for wanted in expected]
    if len(faults) < 2:
        return faults[0][0] if faults else None
    costs = [[bool(found) + (found == "wrong tool") for found in wanted] for wanted in faults]
    paired = zip(*scipy.optimize.linear_sum_assignment(costs), strict=True)
    return next(filter(None, (faults[wanted][given] for wanted, given in paired)), None)
