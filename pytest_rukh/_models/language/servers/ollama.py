"""Ollama, through its own API.

Its OpenAI endpoints wrap raw text in the chat template, drop ``top_k``, keep a repeat penalty,
and cut a long prompt without a word. Here a body in OpenAI's format is translated instead.
"""

import itertools
import json
import math
import random
import re
from collections.abc import Sequence
from typing import Any

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._models.language.base import (
    NO_LIMITS,
    Completion,
    Limits,
    Messages,
    Request,
    Usage,
)
from pytest_rukh._models.language.chat import arguments_of, with_tool_names
from pytest_rukh._models.language.reasoning import reasoning_in
from pytest_rukh._models.language.servers.connection import Body, Connection, ServerError
from pytest_rukh._models.language.servers.openai_api import (
    NO_COMPLETION,
    OpenAiApi,
    ended_by,
    served_as,
)
from pytest_rukh._models.language.servers.streamed import StreamedReply
from pytest_rukh._models.language.servers.weighing import Link, ServerWeigher, reading_logprobs
from pytest_rukh._suite.sampling import ReasoningLevel

_OWN_SYSTEM = "Ollama adds its Modelfile's system prompt to a chat that has none."
_TOP_LEVEL = ["model", "prompt", "tools", "keep_alive", "format", "think"]
_TOP_LEVEL += ["logprobs", "top_logprobs"]
_STOP = re.compile(r'(?m)^stop\s+(".*")$')
_KNOWS_TRUNCATE = (0, 13)  # a version that surely does; older ones are probed like any server


class Ollama(OpenAiApi):
    neutral = {"top_k": 0, "top_p": 1, "min_p": 0, "typical_p": 1, "repeat_penalty": 1}
    neutral |= {"presence_penalty": 0, "frequency_penalty": 0}
    is_recognised = stops_at_its_context = True
    lost_call = re.compile(  # each family's parser passes on its own error
        r"error parsing tool call|XML syntax error|expected element type|empty function name"
        r"|failed to parse (JSON|XML|arguments|value for)|unexpected end of JSON input"
        r"|(^|500: )(invalid character '|EOF$)"
    )

    def __init__(self, connection: Connection, model: str, version: str, models: list[Any]) -> None:
        super().__init__(connection)
        self._root, self._version = connection.root, version
        shown = connection.post(f"{self._root}/api/show", {"model": model})
        capabilities = shown.get("capabilities", ())
        self._thinks = "thinking" in capabilities
        self._is_gpt_oss = shown.get("details", {}).get("family") in ("gptoss", "gpt-oss")
        self._has_levels = self._is_gpt_oss or ".ThinkLevel" in shown.get("template", "")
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

    def level_note(self, level: ReasoningLevel) -> str:
        setting, sent = f"`reasoning: {level}`", self._level(level)
        if not self._thinks:
            return f"Ollama has no such setting for it, so {setting} changed nothing."
        if level == "none" and self._is_gpt_oss:
            return f"Its reasoning cannot be switched off, so {setting} changed nothing."
        if level == "none" or not self._has_levels:
            state = "off" if level == "none" else "on"
            return f"{setting} switched its reasoning {state}; Ollama shows no levels for it."
        nearest = "" if sent == level else f", the nearest that it has to {level}"
        return f"Its chats were asked with the reasoning level {sent}{nearest}."

    def weigher(self, link: Link) -> "_Weigher":
        return _Weigher(self, link)

    def outcome_of(self, error: ServerError, *, open_ended: bool) -> Completion | None:
        if "token repeat limit reached" in error.said:  # where older versions send `done: false`
            return Completion("", finished=False)
        return super().outcome_of(error, open_ended=open_ended)

    def send(self, body: Body, stream: StreamedReply | None = None) -> Completion:
        """Always asks for a stream: nothing else tells the length of a reply that breaks off."""
        path = f"{self._root}/api/{'generate' if 'prompt' in body else 'chat'}"
        sent: Body = {**self.translated(body), "stream": True}
        stream = stream or StreamedReply(NO_LIMITS)
        reply = self._post(path, sent, sent["options"].get("num_predict"), stream)
        try:
            return stream.ended(_read_reply(reply, listed="top_logprobs" in sent))
        except (LookupError, TypeError, AttributeError):
            raise ServerError(NO_COMPLETION) from None

    def _level(self, level: str) -> str:
        if level == "max" and self._is_gpt_oss:
            return "high"
        return {"minimal": "low", "xhigh": "high"}.get(level, level)

    def translated(self, body: Body) -> Body:
        """The body for Ollama's own API. What has no other place is one of its ``options``."""
        options = dict(body)
        sent: Body = {"truncate": False, "shift": False}
        if "prompt" in body:
            sent["raw"] = True
        else:
            sent["messages"] = _messages(options.pop("messages"))
        think = _think(options)
        if think is False or (think and self._thinks):  # it refuses one for a model that cannot
            sent["think"] = self._level(think) if isinstance(think, str) else think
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


class _Weigher(ServerWeigher):
    """Finds the best of some letters, from the 20 likeliest next tokens that Ollama lists."""

    def __init__(self, server: Ollama, link: Link) -> None:
        super().__init__(link)
        self._server = server

    def log_probs(
        self,
        request: Request,
        words: Sequence[str],
        *,
        whole_word: bool = True,
        limits: Limits = NO_LIMITS,
    ) -> list[float]:
        """Each letter's log-probability, or -inf if it is less likely than those listed."""
        if whole_word or not all(re.fullmatch(" ?[A-Z]", word) for word in words):
            advice = "set `choose_by` to `letter_probability` or `letter`"
            raise NotApplicable(f"Ollama gives no log-probabilities of given text; {advice}")
        raw = Request("".join(self._up_to_the_answer(request, limits)), random.Random(0))
        body = self._link.body(raw, NO_LIMITS) | {"logprobs": True, "top_logprobs": 20}
        # The list is the same whatever is drawn, but none comes with the end of a text.
        body |= {"max_tokens": 1, "temperature": 100, "top_k": 20}
        asked = (self._ask(body | {"seed": seed}) for seed in range(1, 5))
        if not (logprobs := next(filter(None, asked), None)):
            raise NotApplicable("this version of Ollama gives no log-probabilities")
        with reading_logprobs():
            listed = {one["token"]: one["logprob"] for one in logprobs[0]["top_logprobs"][::-1]}
        if listed.keys().isdisjoint(words):
            cause = "no option's letter is among the 20 tokens that Ollama lists"
            raise NotApplicable(f"in one case {cause}; set `choose_by: letter`")
        return [listed.get(word, -math.inf) for word in words]

    def _chat(self, body: Body) -> str:
        asked = self._server.translated(body | {"max_tokens": 1})
        reply = self._link.post("/api/chat", asked | {"stream": False, "_debug_render_only": True})
        if "_debug_info" not in reply:
            raise NotApplicable("this version of Ollama does not show a chat's prompt")
        return str(reply["_debug_info"]["rendered_template"])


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
    for message in with_tool_names(messages):
        role, content = message["role"], message.get("content") or ""
        if isinstance(content, list):  # a message a part, so that each image keeps its place
            translated += [_part(role, part) for part in content]
            continue
        turn: Body = {"role": role, "content": content}
        if reasoning := message.get("reasoning_content"):
            turn["thinking"] = reasoning
        for call in message.get("tool_calls", ()):
            function = {"name": call["function"]["name"], "arguments": arguments_of(call)}
            turn.setdefault("tool_calls", []).append({"id": call.get("id"), "function": function})
        if role == "tool":
            turn |= {"tool_call_id": message.get("tool_call_id"), "tool_name": message.get("name")}
        translated.append(turn)
    return translated


def _part(role: str, part: Body) -> Body:
    if part["type"] == "text":
        return {"role": role, "content": part["text"]}
    return {"role": role, "content": "", "images": [part["image_url"]["url"].partition(",")[2]]}


def _read_reply(reply: Body, *, listed: bool) -> Completion:
    message = reply.get("message", {})
    text = reply["response"] if "response" in reply else message["content"]
    reasoning = message.get("thinking") or reply.get("thinking") or ""
    if not isinstance(text, str):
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
    completion = Completion(
        text,
        finished=bool(reply["done"]),
        tool_calls=calls,
        reasoning=reasoning,
        usage=usage,
        timing=timing,
        served_as=served_as(reply),
        logprobs=reply.get("logprobs") if listed else None,
    )
    return ended_by(completion, reply.get("done_reason"))


def _tokens_spelling(reasoning: str, tokens: list[Body]) -> int | None:
    """How many tokens it took to get to the end of the reasoning."""
    pieces = [token["token"] for token in tokens]
    reasoning = reasoning.strip()
    if not reasoning or (start := "".join(pieces).find(reasoning)) < 0:
        return None
    ends = itertools.accumulate(map(len, pieces))
    return 1 + sum(end < start + len(reasoning) for end in ends)
