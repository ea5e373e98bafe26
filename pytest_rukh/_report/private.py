"""Private benches. Only what is listed here reaches a report, so a new field starts withheld."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pytest_rukh._core.results.result import Item, Result
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._report.judges import replies_in
from pytest_rukh._suite.secrets import WITHHELD

_EVIDENCE = {"outcome", "stage", "regressed", "category", "question"}
_FACTS = {"family", "file_sha256", "weights_sha256", "context", "full_context", "repeatable"}
_DETAILS = {
    *("outcomes", "faults", "stopped_at", "regressed", "rescued", "regressions", "sandbox"),
    *("rules", "pass_mark", "verdict", "chance", "p", "test", "baseline", "control", "floor"),
    *("exp_of", "identical", "first", "second", "before", "after", "gained", "lost"),
    *("hardware", "memory", "context", "tokens", "cached_tokens", "document_tokens"),
    *("ladder", "engine", "calibration", "calibration_margin", "rungs", "moves", "a", "b"),
    *("wins", "draws", "losses", "adjudicated", "distinct_games", "los", "by_cause", "by_phase"),
    *("passed", "passes", "score", "price", "requests", "unconverted", "gap_errors"),
}


def _only(fields: Mapping[str, Any], kept: set[str]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key in kept}


def _public_item(item: Item) -> Item:
    """Its id is hashed, so that two private reports still pair item by item."""
    evidence = _only(item.evidence, _EVIDENCE)
    if "question" in evidence and (fault := item.evidence.get("fault")):
        evidence["fault"] = fault.partition(":")[0]
    if replies := replies_in(item):
        evidence["replies_sha256"] = digest(replies)[:12]
    posed = item.evidence.get("question") or item.evidence.get("fen")
    group = item.group and digest(item.group)[:12]
    return Item(digest([item.id, posed])[:12], item.value, group, evidence)


def public_result(result: Result, *, is_ours: bool) -> Result:
    """Nothing is known of what a user's own test puts in its details and evidence."""
    if not is_ours:
        items = [
            dataclasses.replace(one, evidence=_only(one.evidence, {"fen"})) for one in result.items
        ]
        result = dataclasses.replace(result, items=items, details={})
    return dataclasses.replace(
        result,
        items=[*map(_public_item, result.items)],
        details=_only(result.details, _DETAILS),
        notes=[note for note in result.notes if "template" not in note],
        failure=result.failure and f"the check failed; its evidence is {WITHHELD}",
        pgn=None,
    )


def public_facts(facts: Mapping[str, Any]) -> dict[str, Any]:
    return _only(facts, _FACTS)
