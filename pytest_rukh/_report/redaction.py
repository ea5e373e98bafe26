"""What a report may show of a private bench, and of its run's command."""

import dataclasses
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urldefrag

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.results.result import Item, Result
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._report.likeness import replies_in
from pytest_rukh._suite.secrets import WITHHELD, hashed, public, public_url
from pytest_rukh._suite.yaml_file import parse_value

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
    "confusion",
}


def _only(fields: Mapping[str, Any], kept: set[str]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key in kept}


def _public_item(item: Item) -> Item:
    """An item of a private bench. Its id is hashed, so that two reports still pair by item."""
    evidence = _only(item.evidence, _EVIDENCE)
    if "question" in evidence and (fault := item.evidence.get("fault")):
        evidence["fault"] = fault.partition(":")[0]
    if replies := replies_in(item):
        evidence["replies_sha256"] = digest(replies)[:12]
    posed = item.evidence.get("question") or item.evidence.get("fen")
    group = item.group and digest(item.group)[:12]
    return Item(digest([item.id, posed])[:12], item.value, group, evidence)


def public_result(result: Result, *, is_ours: bool) -> Result:
    """A result of a private bench. A user's own test keeps no details or evidence."""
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


def public_command(words: Sequence[str]) -> list[str]:
    """A command without this machine's folders, and with possible secrets hashed."""
    return [_setting(word) if word.startswith("--set=") else _source(word) for word in words]


def _source(word: str) -> str:
    if found := re.search(r"https?://.*", word):
        url, model = urldefrag(found[0])
        return word[: found.start()] + public_url(url) + (f"#{model}" if model else "")
    return re.sub(r"(^|=)/[^=]*/(?=[^/]+/?$)", r"\1", word)


def _setting(word: str) -> str:
    dotted, _, text = word.removeprefix("--set=").partition("=")
    if os.path.exists(text):
        return _source(word)
    try:
        value = parse_value(text, dotted)
    except InputError:
        value = text
    for key in reversed(dotted.split(".")):
        value = {key: value}
    is_safe = json.dumps(public(value)) == json.dumps(value)
    return word if is_safe else f"--set={dotted}={hashed(text)}"
