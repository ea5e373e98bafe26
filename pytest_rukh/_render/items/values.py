"""Recorded values as people read them: any JSON, an expected answer, calls and checks."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

Evidence = Mapping[str, Any]
_LINE = 100
# What each key of a check asks for, in the order in which they are said.
_RULES = {
    "called": "a call to {}",
    "not_called": "no call to {}",
    "arguments": "with {}",
    "state": "{}",
    "equals": "to be {}",
    "has": "to hold {}",
    "count": "(exactly {})",
    "unchanged": "no change to {}",
    "kept": "nothing lost from {}",
    "changes_only": "changes to {} alone",
    "accept": "the answer {}",
}
_NAMES = {"called", "not_called", "state", "unchanged", "kept", "changes_only"}
_OPERATORS = {"regex": "a match of {}", "contains": "anything with {}"}


def list_in(value: object) -> list[Any]:
    """The value if it is a list. A user's metric may put anything under any key."""
    return value if isinstance(value, list) else []


def objects_in(value: object) -> list[Evidence]:
    return [one for one in list_in(value) if isinstance(one, dict)]


def in_a_line(value: Any) -> str:
    """Any JSON on one line. Texts keep their quotes, so that 9 differs from "9"."""
    if isinstance(value, list):
        return f"[{', '.join(map(in_a_line, value))}]"
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    for key, word in ("any_of", " or "), ("all_of", " and "):
        if isinstance(value.get(key), list) and value.keys() <= {key, "optional"}:
            left_out = ["left out"] if value.get("optional") else []
            return word.join([*map(in_a_line, value[key]), *left_out])
    if len(value) == 1 and (key := next(iter(value))) in _OPERATORS:
        return _OPERATORS[key].format(in_a_line(value[key]))
    return "{" + ", ".join(f"{key}: {in_a_line(one)}" for key, one in value.items()) + "}"


def readable(value: Any) -> str:
    """Any JSON, with a line for each key of an object and each item of a long list."""
    if isinstance(value, dict) and value:
        return "\n".join(f"{key}:{_beside_a_key(one)}" for key, one in value.items())
    if isinstance(value, list) and len(in_a_line(value)) > _LINE:
        return "\n".join(f"-{_beside_a_key(one)}" for one in value)
    return value if isinstance(value, str) else in_a_line(value)


def _beside_a_key(value: Any) -> str:
    line = in_a_line(value)
    if len(line) <= _LINE:
        return f" {line}"
    return "\n" + textwrap.indent(readable(value), "  ")


def _is_calls(value: object) -> bool:
    calls = objects_in(value)
    return calls == value and all(call.keys() == {"name", "arguments"} for call in calls)


def calls_text(calls: Sequence[Evidence]) -> str:
    """A line for each call: ours, or a server's, whose arguments may be text."""
    lines = []
    for call in calls:
        inner = call["function"] if isinstance(call.get("function"), dict) else call
        arguments = inner.get("arguments", "")
        if isinstance(arguments, dict):
            arguments = ", ".join(f"{key}={in_a_line(one)}" for key, one in arguments.items())
        lines.append(f"{inner.get('name', '?')}({arguments})")
    return "\n".join(lines) or "no call"


def expected_text(expected: Any) -> str:
    """A case's calls, the calls of each of its steps, its accepted answers, or anything else."""
    if _is_calls(expected):
        return calls_text(expected)
    if isinstance(expected, list) and all(map(_is_calls, expected)):
        steps = [calls_text(step) for step in expected]
        numbered = (f"Step {number}: {step}" for number, step in enumerate(steps, 1))
        return "\n".join(numbered) if len(steps) > 1 else steps[0]
    if isinstance(expected, list) and all(isinstance(one, str) for one in expected):
        return "\nor ".join(expected)
    return readable(expected)


def checks_text(checks: Sequence[Evidence]) -> str:
    """A line for each check. Those that failed come first."""
    lines = []
    for check in sorted(checks, key=lambda check: bool(check.get("passed"))):
        terms = [f"weight {check['weight']}".removesuffix(".0")] if "weight" in check else []
        terms += ["required"] if check.get("required") else []
        name = f"{check.get('name')} ({', '.join(terms)})" if terms else check.get("name")
        faults = [str(check["fault"])] if check.get("fault") else []
        if not check.get("passed") and isinstance(check.get("rule"), dict):
            faults.insert(0, f"expected {_rule_text(check['rule'])}")
        line = f"{'passed' if check.get('passed') else 'FAILED'}  {name}"
        lines.append(f"{line}: {'; '.join(faults)}" if faults else line)
    return "\n".join(lines)


def _rule_text(rule: Evidence) -> str:
    words = []
    for key in (key for key in _RULES if key in rule):
        value = in_a_line({"any_of": list_in(rule[key])} if key == "accept" else rule[key])
        if key in _NAMES:
            value = ", ".join(map(str, list_in(rule[key]) or [rule[key]]))
        words.append("no change" if key in _NAMES and not rule[key] else _RULES[key].format(value))
    if rule.get("absent"):
        is_of_a_value = "state" in rule and not rule.keys().isdisjoint({"equals", "has"})
        words = [words[0], "not", *words[1:]] if is_of_a_value else ["anything but", *words]
    others = (key for key in rule if key not in _RULES and key != "absent")
    return " ".join([*words, *(f"({key}: {in_a_line(rule[key])})" for key in others)])
