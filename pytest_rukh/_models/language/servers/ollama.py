"""Ollama, through its own API.

Its OpenAI endpoints wrap raw text in the chat template, drop ``top_k``, keep a repeat penalty,
and cut a long prompt without a word. Here a body in OpenAI's format is translated instead.
"""

import itertools
import json
import re
from typing import Any

from pytest_rukh._models.language.base import Completion, Messages, Usage
from pytest_rukh._models.language.reasoning import reasoning_in
from pytest_rukh._models.language.servers.connection import Connection, ServerError
from pytest_rukh._models.language.servers.openai_api import (
    NO_COMPLETION,
    Body,
    OpenAiApi,
    ended_by,
    served_as,
)
from pytest_rukh._models.language.servers.streamed import StreamedReply

_OWN_SYSTEM = "Ollama adds its Modelfile's system prompt to a chat that has none."
_TOP_LEVEL = ("model", "prompt", "tools", "keep_alive", "format", "think")
_STOP = re.compile(r'(?m)^stop\s+(".*")$')
_KNOWS_TRUNCATE = (0, 13)  # a version that surely does; older ones are probed like any server


class Ollama(OpenAiApi):
    neutral = {"top_k": 0, "top_p": 1, "min_p": 0, "typical_p": 1, "repeat_penalty": 1}
    neutral |= {"presence_penalty": 0, "frequency_penalty": 0}
    is_recognised = stops_at_its_context = True

    def __init__(
        self, connection: Connection, root: str, model: str, version: str, models: list[Any]
    ) -> None:
        super().__init__(connection)
        self._root, self._version = root, version
        shown = connection.post(f"{root}/api/show", {"model": model})
        capabilities = shown.get("capabilities", ())
        self._thinks = "thinking" in capabilities
        self._own_stops = [json.loads(stop) for stop in _STOP.findall(shown.get("parameters", ""))]
        self._quantization = shown.get("details", {}).get("quantization_level")
        digests = {listed["name"].lower(): listed.get("digest") for listed in models}
        self._digest = digests.get(model.lower()) or digests.get(f"{model.lower()}:latest")
        self.sees_images = "vision" in capabilities
        self.refuses_long_prompts = tuple(map(int, re.findall(r"\d+", version))) >= _KNOWS_TRUNCATE
        self.notes = [_OWN_SYSTEM] if shown.get("system") else []

    def facts(self) -> dict[str, Any]:
        return {
            "server": f"Ollama {self._version}",
            "digest": self._digest,
            "quantization": self._quantization,
        }

    def send(self, body: Body, stream: StreamedReply | None = None) -> Completion:
        path = f"{self._root}/api/{'generate' if 'prompt' in body else 'chat'}"
        sent: Body = {**self._translated(body), "stream": bool(stream)}
        reply = self._post(path, sent, sent["options"].get("num_predict"), stream)
        try:
            return _read_reply(reply)
        except (LookupError, TypeError, AttributeError):
            raise ServerError(NO_COMPLETION) from None

    def _translated(self, body: Body) -> Body:
        """Whatever has no other place is one of its ``options``, such as ``num_ctx``."""
        options = dict(body)
        sent: Body = {"truncate": False, "shift": False}
        if "prompt" in body:
            sent["raw"] = True
        else:
            sent["messages"] = _messages(options.pop("messages"))
        if (think := _think(options)) is not None:
            sent["think"] = think
        if self._thinks:
            sent["logprobs"] = True  # it lists the tokens, so that the reasoning can be counted
        if wanted := options.pop("response_format", None):
            sent["format"] = wanted.get("json_schema", {}).get("schema", "json")
        sent |= {key: options.pop(key) for key in _TOP_LEVEL if key in options}
        for key in "max_tokens", "max_completion_tokens":
            if key in options:
                options["num_predict"] = options.pop(key)
        if stop := options.get("stop"):  # ours would replace those that end the model's turn
            options["stop"] = [*self._own_stops, *([stop] if isinstance(stop, str) else stop)]
        own = options.pop("options", {})
        return sent | {"options": options | own}


def _think(options: Body) -> bool | str | None:
    given = dict(options.pop("chat_template_kwargs", {}))
    level = given.pop("reasoning_effort", options.pop("reasoning_effort", None))
    switch: bool | None = given.pop("enable_thinking", None)
    if given:
        raise ServerError(f"Ollama cannot pass `{min(given)}` to a chat template")
    if level == "none" or switch is False:
        return False
    return level or switch


def _messages(messages: Messages) -> Messages:
    translated: Messages = []
    tool_names = {}
    for message in messages:
        role, content = message["role"], message.get("content") or ""
        if isinstance(content, list):  # a message a part, so that each image keeps its place
            translated += [_part(role, part) for part in content]
            continue
        turn: Body = {"role": role, "content": content}
        for call in message.get("tool_calls", ()):
            name, arguments = call["function"]["name"], call["function"].get("arguments") or {}
            if isinstance(arguments, str):
                arguments = json.loads(arguments)
            tool_names[call.get("id")] = name
            function = {"name": name, "arguments": arguments}
            turn.setdefault("tool_calls", []).append({"id": call.get("id"), "function": function})
        if role == "tool":
            turn["tool_call_id"] = message.get("tool_call_id")
            turn["tool_name"] = tool_names.get(turn["tool_call_id"])
        translated.append(turn)
    return translated


def _part(role: str, part: Body) -> Body:
    if part["type"] == "text":
        return {"role": role, "content": part["text"]}
    return {"role": role, "content": "", "images": [part["image_url"]["url"].partition(",")[2]]}


def _read_reply(reply: Body) -> Completion:
    message = reply.get("message", {})
    text = reply["response"] if "response" in reply else message["content"]
    reasoning = message.get("thinking") or reply.get("thinking") or ""
    if not reply.get("done") or not isinstance(text, str):
        raise ServerError(NO_COMPLETION)
    calls = [
        {
            "id": call.get("id") or f"call_{number}",
            "type": "function",
            "function": {
                "name": call["function"]["name"],
                "arguments": json.dumps(call["function"].get("arguments") or {}),
            },
        }
        for number, call in enumerate(message.get("tool_calls") or ())
    ]
    written = reply.get("eval_count")
    thought = _tokens_spelling(reasoning or reasoning_in(text), reply.get("logprobs") or [])
    # The prompt's time is left out: Ollama does not say how much of the prompt it had cached.
    timing = {"predicted_n": written or 0, "predicted_ms": reply.get("eval_duration", 0) / 1e6}
    usage = Usage(reply.get("prompt_eval_count"), written, thought)
    completion = Completion(text, True, calls, reasoning=reasoning, usage=usage, timing=timing)
    return ended_by(completion._replace(served_as=served_as(reply)), reply.get("done_reason"))


def _tokens_spelling(reasoning: str, tokens: list[Body]) -> int | None:
    """How many tokens it took to get to the end of the reasoning."""
    pieces = [token["token"] for token in tokens]
    reasoning = reasoning.strip()
    if not reasoning or (start := "".join(pieces).find(reasoning)) < 0:
        return None
    ends = itertools.accumulate(map(len, pieces))
    return 1 + sum(end < start + len(reasoning) for end in ends)
