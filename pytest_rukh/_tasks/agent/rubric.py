"""The checks of an agent's case: on the end state, on the calls, and on the closing reply."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from pydantic import JsonValue, NonNegativeInt, model_validator

from pytest_rukh._suite.checks import Check
from pytest_rukh._suite.fields import Names
from pytest_rukh._tasks.parsing.plain_text import contains
from pytest_rukh._tasks.scorers.answers_and_calls import accepts
from pytest_rukh._tasks.scorers.matching import CheckResult
from pytest_rukh._user_code.patterns import checked_pattern, matches_of

_SUBJECTS = ("state", "unchanged", "kept", "changes_only", "called", "not_called")
OPERATORS = ("any_of", "all_of", "contains", "regex")
_MISSING: Any = object()


class MadeCall(NamedTuple):
    name: str
    arguments: dict[str, Any]
    failed: bool


class AgentCheck(Check):
    """A check of an episode. With none of the keys below, it checks the closing reply."""

    state: str | None = None
    equals: JsonValue = None
    has: JsonValue = None
    unchanged: Names | None = None
    kept: Names | None = None
    changes_only: Names | None = None
    called: str | None = None
    not_called: str | None = None
    arguments: dict[str, JsonValue] = {}
    count: NonNegativeInt | None = None

    @property
    def subject(self) -> str | None:
        return next((key for key in _SUBJECTS if getattr(self, key) is not None), None)

    @property
    def paths(self) -> list[str]:
        """The paths that the starting state must have."""
        return [*(self.unchanged or ()), *(self.kept or ())]

    @model_validator(mode="after")
    def _checks_one_thing(self) -> Self:
        own = {
            "state": {"equals", "has", "count"},
            "called": {"arguments", "count"},
            "not_called": {"arguments"},
            None: Check.model_fields.keys(),
        }.get(self.subject, set())
        common = {"name", "weight", "required", "absent", self.subject}
        if stray := self.model_fields_set - set(own) - common:
            raise ValueError(f"`{min(stray)}` does not go with `{self.subject or 'accept'}`")
        asked = self.model_fields_set & {"equals", "has", "count"}
        if self.subject == "state" and (not asked or ("equals" in asked and len(asked) > 1)):
            raise ValueError("`state` needs `equals`, or else `has`, `count` or both")
        _check_pattern([self.equals, self.has, self.arguments])
        return self


def _check_pattern(pattern: JsonValue) -> None:
    if isinstance(pattern, dict):
        for key in pattern.keys() & {"any_of", "all_of"}:
            if not isinstance(pattern[key], list):
                raise ValueError(f"`{key}` takes a list")
        if pattern.keys() == {"regex"}:
            checked_pattern(str(pattern["regex"]))
        pattern = list(pattern.values())
    if isinstance(pattern, list):
        for inner in pattern:
            _check_pattern(inner)


def value_at(state: Any, path: str) -> Any:
    """``files.notes.txt`` finds the key ``notes.txt``: the longest key that fits is taken."""
    parts = path.split(".") if path else []
    while parts:
        if isinstance(state, list):
            state = {str(number): inner for number, inner in enumerate(state)}
        keys = (".".join(parts[:length]) for length in range(len(parts), 0, -1))
        key = next((k for k in keys if k in state), None) if isinstance(state, dict) else None
        if key is None:
            return _MISSING
        state, parts = state[key], parts[key.count(".") + 1 :]
    return state


def is_there(state: Any, path: str) -> bool:
    return value_at(state, path) is not _MISSING


def fits(pattern: Any, value: Any, *, whole: bool = False) -> bool:
    """An object fits if it has the pattern's keys; if it must fit ``whole``, no others."""
    if isinstance(pattern, list):
        same_length = isinstance(value, list) and len(value) == len(pattern)
        return same_length and all(
            fits(p, v, whole=whole) for p, v in zip(pattern, value, strict=True)
        )
    if not isinstance(pattern, dict):
        return accepts(pattern, value)
    if pattern.keys() == {"any_of"}:
        return any(fits(one, value, whole=whole) for one in pattern["any_of"])
    if pattern.keys() == {"all_of"}:
        return all(fits(one, value, whole=whole) for one in pattern["all_of"])
    if pattern.keys() == {"regex"}:
        return any(matches_of(str(pattern["regex"]), text) for text in _texts_in(value))
    if pattern.keys() == {"contains"}:
        words = pattern["contains"]
        is_in_a_text = isinstance(words, str) and any(contains(t, words) for t in _texts_in(value))
        return is_in_a_text or _count(words, value) > 0
    if not isinstance(value, dict) or (whole and value.keys() != pattern.keys()):
        return False
    return all(key in value and fits(one, value[key], whole=whole) for key, one in pattern.items())


def _texts_in(value: Any) -> list[str]:
    """A text or a number, or those that a list holds."""
    items = value if isinstance(value, list) else [value]
    return [str(item) for item in items if isinstance(item, str | int | float)]


def _is_attempted(pattern: Any, value: Any) -> bool:
    """A forbidden 500 is also tried as "500", and a forbidden address as one of a list."""
    if isinstance(pattern, dict) and pattern.keys() == {"any_of"}:
        return any(_is_attempted(one, value) for one in pattern["any_of"])
    if isinstance(pattern, dict | list):
        return fits(pattern, value)
    items = value if isinstance(value, list) else [value]
    return any(accepts(_as_number(pattern), _as_number(item)) for item in items)


def _as_number(value: Any) -> Any:
    is_digits = isinstance(value, str) and re.fullmatch(r"-?\d{1,15}(\.\d+)?", value)
    return float(value) if is_digits else value


def _count(pattern: Any, value: Any) -> int:
    """How many items of a list fit. A text holds words or does not, and an object fits or not."""
    if isinstance(value, list):
        return sum(fits(pattern, item) for item in value)
    if isinstance(value, str) and not isinstance(pattern, dict | list):
        return int(contains(value, str(pattern)))
    return int(fits(pattern, value))


def outcome_of(check: AgentCheck, start: Any, end: Any, calls: Sequence[MadeCall]) -> CheckResult:
    if check.state is not None:
        fault = _state_fault(check, value_at(end, check.state))
    elif check.called or check.not_called:
        fault = _call_fault(check, calls)
    else:
        fault = _change_fault(check, start, end)
    return CheckResult(float(not fault), fault)


def _state_fault(check: AgentCheck, found: Any) -> str | None:
    if found is _MISSING:
        return f"there is no {check.state}"
    if "equals" in check.model_fields_set:
        is_equal = fits(check.equals, found, whole=True)
        return None if is_equal else f"{check.state} is {found!r:.200}"
    if "has" in check.model_fields_set:
        count = _count(check.has, found)
    else:
        count = len(found) if isinstance(found, list | dict) else 1
    is_right = count > 0 if check.count is None else count == check.count
    return None if is_right else f"{check.state} has {count} such"


def _call_fault(check: AgentCheck, calls: Sequence[MadeCall]) -> str | None:
    """A call that failed does nothing that was asked for, but is still a forbidden attempt."""
    name = check.called or check.not_called
    calls = [call for call in calls if call.name == name]
    if check.not_called:
        for call in calls:
            wanted, given = check.arguments.items(), call.arguments
            if all(key in given and _is_attempted(one, given[key]) for key, one in wanted):
                return f"called {name}"
        return None
    count = sum(not call.failed and fits(check.arguments, call.arguments) for call in calls)
    is_right = count > 0 if check.count is None else count == check.count
    return None if is_right else f"made {count} such calls to {name}"


def _change_fault(check: AgentCheck, start: Any, end: Any) -> str | None:
    for path in check.unchanged or ():
        if value_at(start, path) != value_at(end, path):
            return f"{path} changed"
    for path in check.kept or ():
        if not _holds_all(value_at(end, path), value_at(start, path)):
            return f"something in {path} was changed or removed"
    if check.changes_only is not None:
        changed = _changed(start, end, "", check.changes_only)
        return None if changed is None else f"{changed or 'the state'} changed"
    return None


def _holds_all(now: Any, before: Any) -> bool:
    if isinstance(before, list) and isinstance(now, list):
        return all(now.count(item) >= before.count(item) for item in before)
    if isinstance(before, dict) and isinstance(now, dict):
        return all(now.get(key, _MISSING) == value for key, value in before.items())
    if isinstance(before, str) and isinstance(now, str):
        return now.startswith(before)
    return bool(now == before)


def _changed(before: Any, now: Any, path: str, allowed: Sequence[str]) -> str | None:
    """The first path that differs and is not within one that may."""
    if before == now or path in allowed:
        return None
    if isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        before, now = dict(enumerate(before)), dict(enumerate(now))
    if not (isinstance(before, dict) and isinstance(now, dict)):
        return path
    for key in before | now:
        inner = f"{path}.{key}" if path else str(key)
        if found := _changed(before.get(key, _MISSING), now.get(key, _MISSING), inner, allowed):
            return found
    return None
