"""An item's longer evidence as titled passages: what was asked, expected, checked and said."""

import string
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from pytest_rukh._render.detail_shapes import shaped
from pytest_rukh._render.items.prompt_parts import PromptLayout, PromptOpening, text_of
from pytest_rukh._render.items.values import (
    Evidence,
    calls_text,
    checks_text,
    expected_text,
    list_in,
    objects_in,
    readable,
)

# On the item's card; only with the whole item; or folded away there, and never searched.
Place = Literal["card", "item", "setting"]
_SHORT = 120
_TURNS_ON_A_CARD = 3
# Told in the item's sentence, or shown in the arena.
_TOLD_ELSEWHERE = {"last", "games", "moves", "rescued_plies", "question"}
_IN_PASSAGES = {
    *("expected", "extracted", "images", "system", "tools", "replies", "transcript", "checks"),
    *("log", "passes", "before", "after", "end_state", "reply", "columns", "chosen"),
}
_NO_FIELDS = _IN_PASSAGES | _TOLD_ELSEWHERE
_LISTS_OF_OBJECTS = "replies", "transcript", "checks", "passes"


class Passage(NamedTuple):
    title: str
    text: str
    place: Place = "card"


def _is_short(value: object) -> bool:
    if isinstance(value, str):
        return len(value) <= _SHORT
    if isinstance(value, list):
        return len(value) <= 40 and all(isinstance(one, str) and _is_short(one) for one in value)
    return not isinstance(value, dict)


def short_fields(evidence: Evidence) -> dict[str, Any]:
    """What items can be filtered by. A case file's other columns are among them."""
    fields = {name: value for name, value in evidence.items() if name not in _NO_FIELDS}
    if isinstance(columns := evidence.get("columns"), dict):
        fields = columns | fields
    return {name: value for name, value in fields.items() if _is_short(value)}


def placed_passages(evidence: Evidence, layout: PromptLayout) -> list[Passage]:
    """An item's passages, with the case first and its setting last."""
    if isinstance(evidence.get("export"), dict) and isinstance(evidence.get("source"), dict):
        return list(_known(evidence, layout))
    unknown = [
        _titled(name, value)
        for name, value in evidence.items()
        if name not in _NO_FIELDS and value and not _is_short(value)
    ]
    if _IN_PASSAGES.isdisjoint(evidence):
        return unknown
    found = [*_known(evidence, layout), *unknown]
    return sorted(found, key=lambda passage: passage.place == "setting")


def _titled(name: str, value: Any, place: Place = "card") -> Passage:
    return Passage(name.replace("_", " ").capitalize(), readable(value), place)


def _under(heading: str, found: Iterable[Passage], place: Place | None = None) -> list[Passage]:
    return [Passage(f"{heading}: {one.title}", one.text, place or one.place) for one in found]


def _known(evidence: Evidence, layout: PromptLayout) -> Iterator[Passage]:
    for first, second in ("before", "after"), ("source", "export"):
        if len(both := objects_in([evidence.get(first), evidence.get(second)])) == 2:
            old, new = (placed_passages(one, layout) for one in both)
            shared = [one for one in new if one in old and one.title in ("Asked", "Expected")]
            yield from shared
            yield from _under(first.title(), (one for one in old if one not in shared))
            yield from _under(second.title(), (one for one in new if one not in shared))
            return
    opening = _opening(evidence, layout)
    yield from _case(evidence, opening)
    yield from _attempt(evidence)
    for number, one in enumerate(objects_in(evidence.get("passes")), 1):
        if number != evidence.get("pass"):  # that one's evidence is the item's own
            score = f"It scored {one.get('value')}. {one.get('fault') or ''}"
            yield Passage(f"Pass {number}", score.strip(), "item")
            yield from _under(f"Pass {number}", _attempt(one), "item")
    yield from _setting(evidence, opening)
    # A user's metric may keep something else under one of our names.
    for name in ("before", "after", *_LISTS_OF_OBJECTS):
        value = evidence.get(name)
        if value and not (name in _LISTS_OF_OBJECTS and objects_in(value)):
            yield _titled(name, value)


def own_turns(evidence: Evidence) -> list[Evidence]:
    """An agent's transcript from its first reply on. Before that, we wrote the assistant's part."""
    transcript = objects_in(evidence.get("transcript"))
    replies = [at for at, turn in enumerate(transcript) if turn.get("role") == "assistant"]
    count = evidence["turns"] if isinstance(evidence.get("turns"), int) else len(replies)
    return transcript[replies[-max(count, 1) :][0] :] if replies else []


def _without_retries(reply: Evidence) -> list[Evidence]:
    """A reply's prompt, less the two messages that each earlier try added."""
    messages = objects_in(reply.get("prompt"))
    return messages[: len(messages) - 2 * len(list_in(reply.get("earlier_tries")))]


def _opening(evidence: Evidence, layout: PromptLayout) -> PromptOpening:
    if transcript := objects_in(evidence.get("transcript")):
        return layout.opening_of_a_chat(transcript[: len(transcript) - len(own_turns(evidence))])
    first = next(iter(objects_in(evidence.get("replies"))), {})
    if objects_in(first.get("prompt")):
        return layout.opening_of_a_chat(_without_retries(first))
    return layout.opening_of_a_text(readable(first.get("prompt") or ""))


def _case(evidence: Evidence, opening: PromptOpening) -> Iterator[Passage]:
    if opening.question:
        yield Passage("Asked", opening.question)
    for turn in opening.history:
        yield Passage(f"Earlier, the {turn.get('role')}", text_of(turn), "item")
    if evidence.get("images"):
        yield _titled("images", evidence["images"])
    expected = evidence.get("expected")
    if expected is not None:  # an agent's calls are only one way to pass its checks
        title = "Reference calls" if "transcript" in evidence else "Expected"
        yield Passage(title, _letter_of(expected, evidence) + expected_text(expected))


def _letter_of(expected: object, evidence: Evidence) -> str:
    """The letter that the expected option had when shuffled, if the model answers by letter."""
    for reply in objects_in(evidence.get("replies")):
        for letter, option in zip(
            string.ascii_uppercase, list_in(reply.get("options")), strict=False
        ):
            if option == expected and "scores" not in reply:
                return f"{letter}. "
    return ""


def _setting(evidence: Evidence, opening: PromptOpening) -> Iterator[Passage]:
    if isinstance(columns := evidence.get("columns"), dict):
        yield from (
            _titled(name, one, "item") for name, one in columns.items() if not _is_short(one)
        )
    if opening.examples:
        yield Passage("Worked examples", opening.examples, "setting")
    if system := opening.system or readable(evidence.get("system") or ""):
        yield Passage("System prompt", system, "setting")
    tools = evidence.get("tools")
    names = [str(tool.get("name")) for tool in objects_in(tools)]
    if tools and not (names and all(name in system for name in names)):
        yield _titled("tools", tools, "setting")
    if evidence.get("end_state"):
        yield _titled("end_state", evidence["end_state"], "setting")


def _attempt(evidence: Evidence) -> Iterator[Passage]:
    if checks := objects_in(evidence.get("checks")):
        yield Passage("Checks", checks_text(checks))
    yield from _steps(evidence)
    yield from _turns(own_turns(evidence))
    if evidence.get("reply") and not evidence.get("transcript"):
        yield _titled("reply", evidence["reply"])
    for name in "extracted", "chosen":
        if evidence.get(name) is not None:
            yield _titled(name, evidence[name])
    if evidence.get("log"):
        yield Passage("The stage printed", readable(evidence["log"]))


def _steps(evidence: Evidence) -> Iterator[Passage]:
    replies, failing = objects_in(evidence.get("replies")), evidence.get("failing_step")
    for step, reply in enumerate(replies, 1):
        said = [*(_news(replies[step - 2], reply) if step > 1 else ()), *_reply(reply)]
        if len(replies) == 1:
            yield from said
        elif step == failing:
            yield from _under(f"Step {step}, which failed", said)
        else:
            is_past_it = isinstance(failing, int) and step > failing
            yield from _under(f"Step {step}", said, "item" if is_past_it else None)


def _news(previous: Evidence, reply: Evidence) -> Iterator[Passage]:
    """What a step's prompt adds to the conversation so far, which it repeats."""
    old, new = previous.get("prompt"), reply.get("prompt")
    if isinstance(old, str) and isinstance(new, str):
        yield Passage("Asked", new.removeprefix(old))
    for message in _without_retries(reply)[len(objects_in(old)) + 1 :]:
        yield from _message(message)


def _turns(transcript: Sequence[Evidence]) -> Iterator[Passage]:
    count, number = sum(turn.get("role") == "assistant" for turn in transcript), 0
    for message in transcript:
        number += message.get("role") == "assistant"
        place: Place | None = "item" if number <= count - _TURNS_ON_A_CARD else None
        said = _message(message, user="Told")
        yield from _under(f"Turn {number}", said, place) if count > 1 else said


def _message(message: Evidence, user: str = "Asked") -> Iterator[Passage]:
    role, text = str(message.get("role")), text_of(message)
    title = {"user": user, "assistant": "Generated"}.get(role, role.capitalize())
    if role == "tool":
        verb = "failed" if message.get("error") else "returned"
        title = f"{message.get('name') or 'The tool'} {verb}"
    if message.get("finished") is False:
        title += ", and cut off"
    if message.get("reasoning"):
        yield Passage("Reasoning", readable(message["reasoning"]), "item" if text else "card")
    calls = objects_in(message.get("calls") or message.get("tool_calls"))
    if calls and all(_is_written_in(text, call) for call in calls):
        yield Passage("Called", text)
        return
    if text or not calls:
        yield Passage(title, text)
    if calls:
        yield Passage("Called", calls_text(calls))


def _is_written_in(text: str, call: Evidence) -> bool:
    """Whether the call was read from this text. A server sends its calls apart."""
    arguments = call.get("arguments")
    words = [call.get("name"), *arguments] if isinstance(arguments, dict) else [None]
    return all(isinstance(word, str) and word in text for word in words)


def _reply(reply: Evidence) -> Iterator[Passage]:
    for text in list_in(reply.get("earlier_tries")):
        yield Passage("An earlier try", readable(text), "item")
    if ranked := ranked_options(reply):
        lines = (f"{score:<8.5g}  {option}" for score, option in ranked)
        yield Passage("Log-probability of each option", "\n".join(lines))
        return
    content = f"{reply.get('prefill') or ''}{reply.get('text') or ''}"
    yield from _message({**reply, "role": "assistant", "content": content})


def ranked_options(reply: Evidence) -> list[tuple[float, str]]:
    scores = shaped(list[float], reply["scores"]) if "scores" in reply else None
    pairs = zip(scores or (), list_in(reply.get("options")), strict=False)
    return sorted(pairs, key=lambda pair: -pair[0])
