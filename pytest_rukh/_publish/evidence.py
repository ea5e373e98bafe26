"""What the page shows behind a number: some of the items that failed, and some of the games."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_rukh._measure.result import Item
from pytest_rukh._publish.sources import Source

_FAILURES, _MATCH_GAMES, _RUNG_GAMES, _CHARACTERS = 24, 20, 2, 3000
_SHOWN_APART = {"fen", "replies", "log", "question", "last"}


def failures(source: Source) -> dict[str, Any] | None:
    row = source.row
    if row.scale != "rate" or row.higher_is_better is not True or source.report.private:
        return None
    if not (failed := [item for item in source.items if not item.value]):
        return None
    failed.sort(
        key=lambda item: -(item.evidence.get("margin") or 0) if row.metric == "parity" else 0
    )
    replies = {}
    if row.metric.startswith("task.") and not source.is_task:  # the headline row holds them
        headline = source.report.find(".".join(row.metric.split(".")[:2]), *row.key[1:])
        items = headline.result(source.folder).items if headline else ()
        replies = {item.id: item.evidence.get("replies") for item in items}
    title = f"{row.metric} of {source.label}: {len(failed)} of {row.n} {row.unit} failed"
    return {
        "title": title + f"; the first {_FAILURES}" * (len(failed) > _FAILURES),
        "file": row.records,
        "items": [_shown(item, replies.get(item.id)) for item in failed[:_FAILURES]],
    }


def _shown(item: Item, replies: Any) -> dict[str, Any]:
    facts = dict(item.evidence)
    if isinstance(facts.get("last"), dict):  # a puzzle is shown where its line was lost
        facts |= facts["last"]
        facts["said"] = facts.pop("move", None) or facts.get("said")
    words = (f"{k} {_short(v)}" for k, v in facts.items() if v and k not in _SHOWN_APART)
    return {
        "caption": f"{item.id}: {', '.join(words)}",
        "fen": facts.get("fen"),
        "wrong": facts.get("export", facts.get("said")),
        "right": facts.get("source", facts.get("target")),
        "texts": list(_texts(facts.get("replies") or replies or (), facts.get("log"))),
    }


def _short(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)[:200]


def _texts(replies: Any, log: object) -> Iterator[tuple[str, str]]:
    for reply in replies:
        prompt = reply["prompt"] if isinstance(reply["prompt"], str) else reply["prompt"][-1]
        asked = str(prompt if isinstance(prompt, str) else prompt["content"])
        yield "Asked", "…" * (len(asked) > 600) + asked[-600:]
        scored = dict(zip(reply.get("options", ()), reply.get("scores", ()), strict=False))
        structured = reply.get("tool_calls") or scored
        text = json.dumps(structured, indent=1) if structured else reply["prefill"] + reply["text"]
        yield "Generated", text[:_CHARACTERS] + "…" * (len(text) > _CHARACTERS)
    if log:
        yield "The stage printed", str(log)


def games(source: Source) -> Iterator[dict[str, Any]]:
    """Each opponent of a ladder or a match, with the first games against it."""
    row = source.row
    if source.report.private or row.scale not in ("ladder", "match") or not row.games:
        return
    if row.scale == "match":
        model, _, sampling = row.metric.removeprefix("match.").partition("@")
        rival = f"{model}@{sampling or row.sampling}" if "@" in source.label else model
        played = [_game(game) for item in source.items for game in item.evidence["games"]]
        yield {"row": source.label, "against": rival, "games": played[:_MATCH_GAMES]}
        return
    by_rung = defaultdict(list)
    for item in source.items:
        by_rung["rung {rung} ({opponent_elo:.0f})".format(**item.evidence)].append(item.evidence)
    for rung, sheets in by_rung.items():
        first = [*map(_game, sheets[:_RUNG_GAMES])]
        yield {"row": source.label, "against": rung, "games": first, "rung": len(sheets)}


def _game(sheet: Mapping[str, Any]) -> dict[str, Any]:
    keys = "moves", "start", "colour", "score", "ending", "rescued_plies"
    return {key: sheet[key] for key in keys}
