"""The three ways in which a number can fail to exist."""

import difflib
import importlib
from collections.abc import Callable, Iterable
from typing import Any


class InputError(Exception):
    """Something the user gave is wrong. The message names the cause and the fix."""


class MeasurementError(Exception):
    """A model, engine or server failed. Nothing may be scored from that work."""


class TooLongError(MeasurementError):
    """A prompt does not fit the model's context."""


class NotApplicable(Exception):  # noqa: N818 - an outcome, not a fault
    """The model cannot give what a metric needs. The message becomes the n/a reason."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The nearest known word as a question, or the whole list when none is near."""
    names = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), names, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"known: {', '.join(names) or 'none'}"


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"this needs {module}: pip install 'pytest-rukh[{extra}]'") from error


def users_code(function: Callable[..., Any], *arguments: object, **options: object) -> Any:
    try:
        return function(*arguments, **options)
    except (Exception, SystemExit) as error:
        raise MeasurementError(f"the model raised {type(error).__name__}: {error}") from error
