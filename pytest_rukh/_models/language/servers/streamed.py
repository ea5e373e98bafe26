"""A reply that is heard as it is written, so that it can be ended early."""

from typing import Any

from pytest_rukh._models.language.base import Completion, Limits, Usage
from pytest_rukh._models.language.servers.connection import NoReplyError

_ANSWER, _GROWING = ("content", "text", "response"), ("thinking", "reasoning", "reasoning_content")


class StreamedReply:
    """Joins the events of OpenAI's API, or of Ollama's, into the reply that it would have sent."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._whole = limits, dict[str, Any]()
        self._tokens: list[str] = []
        self._text, self._is_enough, self._has_looped = "", False, False

    def hear(self, event: dict[str, Any]) -> bool:
        """Adds an event, and says whether to hang up."""
        if not (token := self._join(self._whole, event)):
            return False
        self._tokens.append(token)
        self._is_enough = self._limits.enough(self._text)
        self._has_looped = self._limits.has_looped(self._tokens)
        return self._is_enough or self._has_looped

    def whole(self) -> dict[str, Any]:
        """The joined reply. Ollama ends one that loops with ``done`` still false."""
        has_ended = any(one.get("finish_reason") for one in self._whole.get("choices", ()))
        if not (has_ended or "done" in self._whole or self._is_enough or self._has_looped):
            raise NoReplyError("Connection error: the stream broke off in mid-reply")
        return self._whole

    def ended(self, completion: Completion) -> Completion:
        """The completion, with a token counted for each event if it was ended early."""
        was_aborted = self._whole.get("done") is False and not completion.finished
        if not (self._is_enough or self._has_looped or was_aborted):
            return completion
        return completion._replace(finished=self._is_enough, usage=Usage(None, len(self._tokens)))

    def _join(self, whole: dict[str, Any], event: dict[str, Any]) -> str:
        """Adds an event to the whole, and gives the text that it added."""
        added = ""
        for name, value in event.items():
            key = "message" if name == "delta" else name
            if isinstance(value, dict):
                added += self._join(whole.setdefault(key, {}), value)
            elif isinstance(value, list):
                added += "".join(self._join_item(whole.setdefault(key, []), one) for one in value)
            elif isinstance(value, str) and key in (*_ANSWER, *_GROWING, "arguments"):
                whole[key] = whole.get(key, "") + value
                self._text += value if key in _ANSWER else ""
                added += value
            elif value is not None:
                whole[key] = value
        return added

    def _join_item(self, items: list[Any], item: Any) -> str:
        """Adds an item to a list. The parts of one choice, or one call, share an ``index``."""
        if not isinstance(item, dict) or "index" not in item:
            items.append(item)
            return ""
        if not (earlier := [one for one in items if one.get("index") == item["index"]]):
            items.append({})
        return self._join((earlier or items)[-1], item)
