"""A model's turns as it is shown them again, and the place in a chat where its answer begins."""

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_rukh._models.language.base import Messages, Reply
from pytest_rukh._models.language.reasoning import OTHER_TAGS, Tags, answer_of, reasoning_in

Turn = dict[str, Any]
AS_WRITTEN = "as_written"  # our own key in a turn: its text with the calls still in it
TODAY = datetime.datetime(2024, 7, 26)  # what Llama 3's templates print when they have no clock
SPELT_BOS = re.compile(
    r"<s>|<bos>|<BOS(_TOKEN)?>|\[BOS\]|<seed:bos>|<\|(begin_of_text|startoftext|bos)\|>"
    r"|<\uff5cbegin▁of▁sentence\uff5c>"
)
_CALL_MARK = re.compile(
    r"<\|?(tool_call|start_function_call|function|python_tag|channel\||start\|)"
    r"|\[TOOL_CALLS\]|to=functions\."
)


def assistant_turn(reply: Reply, tags: Tags) -> Turn:
    """A reply as a turn of a chat. Its template, or server, decides how long reasoning stays."""
    text = reply.get("prefill", "") + reply["text"]
    turn = {"role": "assistant", "content": answer_of(text, tags) or ""}
    reasoning = reply.get("reasoning") or _untagged(reasoning_in(text, "", tags), tags)
    if "sent_back" in reply or not reasoning:
        return turn | reply.get("sent_back", {})
    return turn | {"content": turn["content"].lstrip(), "reasoning_content": reasoning}


def with_calls(turn: Turn, calls: Sequence[tuple[str, Mapping[str, Any]]], number: int) -> Turn:
    """A turn whose calls were read from its text, as a server would have given it.

    ``number`` is its place in the chat. Mistral's templates want an id of nine letters and digits.
    """
    text = turn["content"] if isinstance(turn["content"], str) else ""
    mark = _CALL_MARK.search(text)
    listed = [
        {
            "id": f"c{number:04}{place:04}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)},
        }
        for place, (name, arguments) in enumerate(calls)
    ]
    prose = text[: mark.start()] if mark else ""
    return turn | {"content": prose.strip(), "tool_calls": listed, AS_WRITTEN: text}


def with_tool_names(messages: Messages) -> Messages:
    """The chat with each tool's name beside its result, where some templates look for it."""
    names: dict[object, str] = {}
    named = []
    for message in messages:
        names |= {one.get("id"): one["function"]["name"] for one in message.get("tool_calls", ())}
        name = message["role"] == "tool" and names.get(message.get("tool_call_id"))
        named.append({"name": name} | message if name else message)
    return named


def arguments_of(call: Mapping[str, Any]) -> Any:
    arguments = call["function"].get("arguments") or {}
    return json.loads(arguments) if isinstance(arguments, str) else arguments


def before_the_answer(chat: str, prefill: str, tags: Tags) -> str:
    """The prefill that closes any reasoning, so that what follows is weighed as an answer.

    ``chat`` is what the template wrote, and is empty for raw text.
    """
    opening, closing = tags
    is_open = prefill.rfind(opening) > prefill.rfind(closing)
    if is_open or (not prefill and chat.rstrip().endswith(opening)):
        return f"{prefill}\n{closing}\n\n"
    if not prefill and chat.endswith("<|start|>assistant"):  # gpt-oss
        return "<|channel|>final<|message|>"
    return prefill


def _untagged(reasoning: str, tags: Tags) -> str:
    for opening, closing in (tags, *OTHER_TAGS):
        if opening in reasoning:
            return reasoning.partition(opening)[2].partition(closing)[0].strip()
    return reasoning.partition(tags[1])[0].strip() if tags[1] in reasoning else ""
