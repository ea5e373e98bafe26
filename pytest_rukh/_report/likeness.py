"""Whether two measurements of one name were made alike: by the same test, and the same judge."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from pytest_rukh._core.results.difference import Trainings
from pytest_rukh._core.results.result import Item
from pytest_rukh._core.stats.paired import change_of
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._report.schema import Gap, Measurement

_CHANGED = "its test or its settings have changed"
_SAID = ("prefill", "text", "finished", "tool_calls", "options", "scores", "fits", "refused")


class Unlike(NamedTuple):
    """Why two measurements of one name cannot be compared."""

    gap: Gap
    reason: str


def why_unlike(old: Measurement, new: Measurement) -> Unlike | None:
    """Why two measurements of one name do not measure the same thing, if they do not."""
    if old.version != new.version:
        change = f"from version {old.version} to {new.version}"
        return Unlike("new version", f"the way that it is measured has changed, {change}")
    was, now = (one.details.get("columns_read", {}) for one in (old, new))
    if edited := [name for name in was if now.get(name, was[name]) != was[name]]:
        return Unlike("changed", f"the column {edited[0]!r}, which its wording shows, has changed")
    helpers_differ = old.helpers and new.helpers and old.helpers != new.helpers
    return Unlike("changed", _CHANGED) if old.method != new.method or helpers_differ else None


def replies_in(item: Item) -> list[Any]:
    """All that the model said to a task's case, in each pass."""
    if "question" not in item.evidence:
        return []
    return [said for one in item.evidence.get("passes", [item.evidence]) for said in _said_in(one)]


def _said_in(one_pass: Mapping[str, Any]) -> list[Any]:
    replies = [[reply.get(key) for key in _SAID] for reply in one_pass.get("replies", ())]
    turns = [turn for turn in one_pass.get("transcript", ()) if turn["role"] == "assistant"]
    ending = [one_pass["ended"]] if turns else []
    return [*replies, *([turn["content"], turn.get("calls")] for turn in turns), *ending]


def _fingerprint(item: Item) -> str | None:
    replies = replies_in(item)
    return digest(replies)[:12] if replies else item.evidence.get("replies_sha256")


def _environment_differs(old: Item, new: Item) -> bool:
    """Whether two runs of an agent first part at a tool's result, and not at the model's words."""
    turns = zip(
        old.evidence.get("transcript", ()), new.evidence.get("transcript", ()), strict=False
    )
    first = next((pair for pair in turns if pair[0] != pair[1]), None)
    return bool(first and first[0]["role"] == first[1]["role"] == "tool")


def changed_judge(before: Trainings, after: Trainings) -> Unlike | None:
    """Finds cases whose score changed through no doing of the model's."""
    earlier = defaultdict(list)
    for result in before.results:
        for old in result.items:
            earlier[_occasion(old)].append(old)
    for result in after.results:
        cases = [
            new.id
            for new in result.items
            if any(_is_rejudged(old, new) for old in earlier.get(_occasion(new), ()))
        ]
        if cases:
            how = f"the same replies now score differently in {len(cases)} cases"
            return Unlike(
                "changed", f"the judge changed, and not the model: {how}, such as {cases[0]}"
            )
    return None


def _occasion(item: Item) -> tuple[object, ...]:
    """The case and the replies to it. An agent's may part later, at a tool's result."""
    replies = None if "transcript" in item.evidence else _fingerprint(item)
    return item.id, item.evidence.get("question"), replies


def _is_rejudged(old: Item, new: Item) -> bool:
    if not change_of(old.value, new.value):
        return False
    replies = _fingerprint(old)
    return _environment_differs(old, new) or (bool(replies) and replies == _fingerprint(new))
