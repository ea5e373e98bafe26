"""What a model answered to an item, in a form that tells whether two rows answered alike."""

from typing import Any

from pytest_rukh._core.results.result import Item
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._render.items.caption import Telling
from pytest_rukh._render.items.passages import own_turns, ranked_options
from pytest_rukh._render.items.values import Evidence, calls_text, objects_in

_WHOLE_ANSWERS = "chosen", "said", "export", "moves", "games"


def answer_of(item: Item, telling: Telling) -> str | None:
    """An item's answer, or a hash of it. None where the records hold none."""
    evidence = item.evidence
    if telling.said is not None:
        return f"{evidence.get('found')} {telling.said}" if "last" in evidence else telling.said
    evidence = next(iter(objects_in([evidence.get("after"), evidence.get("export")])), evidence)
    said = [_said_in(one) for one in objects_in(evidence.get("passes")) or [evidence]]
    return digest(said)[:10] if any(said) else None


def _said_in(evidence: Evidence) -> list[Any]:
    for name in _WHOLE_ANSWERS:
        if name in evidence:
            return [evidence[name]]
    turns = [turn for turn in own_turns(evidence) if turn.get("role") == "assistant"]
    replies = [*objects_in(evidence.get("replies")), *turns]
    return [_words_of(one) for one in replies if len(ranked_options(one)) != 1]  # that is no choice


def _words_of(reply: Evidence) -> list[str]:
    """What a reply says, without what always differs: log-probabilities, and calls' ids."""
    if ranked := ranked_options(reply):
        return [ranked[0][1]]
    text = str(reply.get("text") or reply.get("content") or "")
    return [text.strip(), calls_text(objects_in(reply.get("calls") or reply.get("tool_calls")))]
