"""The regular expressions that users write. One can take for ever, so each has a time limit."""

import regex

from pytest_rukh._core.errors import MeasurementError

_SECONDS = 5


def checked_pattern(text: str) -> str:
    try:
        regex.compile(text)
    except (regex.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None
    return text


def matches_of(pattern: str, text: str) -> list[regex.Match[str]]:
    try:
        return list(regex.finditer(pattern, text, timeout=_SECONDS))
    except TimeoutError:
        advice = "anchor it, and avoid a repeat inside a repeat"
        took = f"took over {_SECONDS} s on a text of {len(text):,} characters"
        raise MeasurementError(f"the pattern {pattern!r} {took}; {advice}") from None
