"""The ways in which a number can fail to exist."""

import difflib
import importlib
import importlib.util
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

_NEEDS_AN_EXTRA = "this needs {}: pip install 'pytest-rukh[{}]'"


class InputError(Exception):
    """Something the user gave is wrong. The message names the cause and the fix."""


class MeasurementError(Exception):
    """A model, engine or server failed. Nothing may be scored from that work."""


class TooLongError(MeasurementError):
    """A prompt does not fit the model's context."""


class TimedOut(BaseException):
    """Raised inside a model's own code, where an ``except Exception`` must not swallow it."""


class UsersCodeError(MeasurementError):
    """A model's own code raised. The first line says what and where; its traceback follows."""

    def __init__(self, error: BaseException, place: str = "") -> None:
        self.error = error
        ours = str(Path(__file__).parents[1])
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not frame.filename.startswith(ours)]
        what = f"raised {type(error).__name__}: {error}"
        if isinstance(error, TimedOut):
            what = f"timed out: {error}"
        trace = "".join(traceback.format_list(theirs[-20:]))
        where = f"{place}, " if place else ""
        super().__init__(f"{where}the model {what}\n{trace}".rstrip())


class NotApplicable(Exception):  # noqa: N818 - an outcome, not a fault
    """The model cannot give what a metric needs. The message becomes the n/a reason."""


class NotApplicableByNature(NotApplicable):
    """No model of its kind could give it, so no gate asks it to."""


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
        raise InputError(_NEEDS_AN_EXTRA.format(module, extra)) from error


def require_extra(module: str, extra: str) -> None:
    """Raises as ``import_extra`` would, without the seconds that the import takes."""
    if not importlib.util.find_spec(module):
        raise InputError(_NEEDS_AN_EXTRA.format(module, extra))


def users_code(function: Callable[..., Any], /, *arguments: object, **options: object) -> Any:
    try:
        return function(*arguments, **options)
    except (Exception, SystemExit, TimedOut) as error:
        raise UsersCodeError(error) from error
