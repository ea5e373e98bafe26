"""OpenAI's API: its replies and refusals, and what to add for the servers that we can recognise."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._models.language.base import LOST_CALL, OPEN_LIMIT, TOO_LONG, Completion, Usage
from pytest_rukh._models.language.servers.connection import Connection, HugeReplyError, ServerError
from pytest_rukh._models.language.servers.streamed import StreamedReply

_ENDED = {"", "stop", "eos", "eos_token", "end", "end_turn", "stop_sequence", "complete"}
_CALLED = {"tool_calls", "tool_call", "tool_use", "function_call", "malformed_function_call"}
_CUT = {"length", "model_length", "max_length", "max_tokens", "max_output_tokens", "repetition"}
_CUT |= {"context_length", "model_context_window_exceeded"}
_FILTERED = {"content_filter", "safety", "refusal", "recitation", "prohibited_content", "sensitive"}
_OVERFLOWS = (
    "exceed_context_size|exceeds the available context size",  # llama.cpp
    "context_length_exceeded|maximum context length|maximum model length",  # OpenAI, vLLM
    "longer than the model's context length|exceeds the maximum allowed length",  # SGLang
    "when context (the )?overflows|greater than the context length|>= n_ctx",  # LM Studio
    "exceeds the context length",  # Ollama
    "prompt is too long",  # Anthropic
)
_OVERFLOW = re.compile("|".join(_OVERFLOWS), re.IGNORECASE)
_FILTER = re.compile("content_filter|content_policy_violation|invalid_prompt")
NO_COMPLETION = "the server's reply holds no completion"
Body = dict[str, Any]
_UNSUPPORTED = re.compile(r"Unsupported (?:parameter|value): '(\w+)'")
_LEAST_WITH_REASONING = 16  # below this, OpenAI's reasoning models fail instead of stopping


def outcome_of(error: ServerError) -> Completion | None:
    """Where the refusal is about this one prompt, and says nothing of the others."""
    if error.status == 429:
        return None
    if isinstance(error, HugeReplyError):
        return Completion("", finished=False)
    if _OVERFLOW.search(f"{error.said} {error}"):
        return TOO_LONG
    if "tool_use_failed" in error.said:  # Groq
        return Completion("", finished=True, tool_calls=[LOST_CALL], usage=Usage(0, 0, 0))
    if _FILTER.search(error.said) and (error.status or 0) < 500:  # and not the filter's own fault
        return Completion("", finished=False, refused=True, usage=Usage(0, 0, 0))
    return None


def read_reply(reply: Any, max_tokens: int | None) -> Completion:
    try:
        choice = reply["choices"][0]
        if choice.get("error"):  # OpenRouter, when a provider fails in mid-reply
            raise ServerError(f"the server failed during a reply: {choice['error']}")
        message = choice.get("message") or {}
        text, thought = _parts(message.get("content") if message else choice.get("text"))
        details = "".join(one.get("text") or "" for one in message.get("reasoning_details") or ())
        thought = thought or details
        reasoning = message.get("reasoning_content") or message.get("reasoning") or thought
        completion = Completion(
            text or _parts(message.get("refusal"))[0],
            finished=True,
            tool_calls=_calls(message),
            reasoning=reasoning if isinstance(reasoning, str) else "",
            usage=_usage(reply.get("usage") or {}),
            timing=_numbers(reply.get("timings") or {}),
            served_as=served_as(reply),
        )
    except (LookupError, TypeError, AttributeError):
        raise ServerError(NO_COMPLETION) from None
    completion = ended_by(completion, choice.get("finish_reason"))
    if _was_cut_unsaid(completion, choice, max_tokens):
        completion = completion._replace(finished=False)
    if completion.finished and not message and not isinstance(choice.get("text"), str):
        return completion._replace(
            fault=completion.fault or "the server replied with an empty message"
        )
    return completion


def served_as(reply: dict[str, Any]) -> str:
    model, fingerprint = Path(str(reply.get("model") or "")).name, reply.get("system_fingerprint")
    return f"{model}, fingerprint {fingerprint}" if fingerprint else model


def _calls(message: dict[str, Any]) -> list[Any]:
    if not message.get("tool_calls") and message.get("function_call"):  # the API's older form
        return [{"id": "call_0", "type": "function", "function": message["function_call"]}]
    return [*(message.get("tool_calls") or ())]


def _was_cut_unsaid(completion: Completion, choice: dict[str, Any], limit: int | None) -> bool:
    if str(choice.get("native_finish_reason")).lower() in _CUT:  # behind a gateway
        return True
    if completion.usage.reasoning_tokens and not completion.text and not completion.tool_calls:
        return True
    is_full = limit is not None and (completion.usage.output_tokens or 0) >= limit
    return is_full and not choice.get("finish_reason")


def ended_by(completion: Completion, finish_reason: object) -> Completion:
    """A reason that we do not know is an error, since the text may be only part of an answer."""
    reason = str(finish_reason or "").lower()
    if reason in _ENDED:
        return completion
    if reason in _CALLED:
        return completion._replace(tool_calls=completion.tool_calls or [LOST_CALL])
    if reason in _CUT:
        return completion._replace(finished=False)
    if reason.partition(":")[0] in _FILTERED:
        return completion._replace(finished=False, refused=True)
    unknown = f"the server ended a reply with the reason {reason!r}, which is unknown"
    return completion._replace(fault=unknown)


def _parts(content: Any) -> tuple[str, str]:
    """The text and the reasoning, of a string or a list of typed parts."""
    if content is None or isinstance(content, str):
        return content or "", ""
    if not isinstance(content, list):
        raise TypeError
    text = reasoning = ""
    for part in content:
        if isinstance(part, str):
            text += part
        elif part.get("thought") is True:  # Gemini
            reasoning += part.get("text") or ""
        elif (kind := part.get("type", "text")) in ("thinking", "reasoning"):
            reasoning += _parts(part.get(kind) or part.get("text"))[0]
        elif kind in ("text", "output_text", "refusal"):
            text += part.get("text") or part.get("refusal") or ""
    return text, reasoning


def _usage(given: dict[str, Any]) -> Usage:
    details = given.get("completion_tokens_details") or {}
    counts = {name: int(count) for name, count in _numbers(given | details).items() if count >= 0}
    read, written = counts.get("prompt_tokens"), counts.get("completion_tokens")
    reasoning = counts.get("reasoning_tokens")
    if read is not None and written is not None:
        # Some leave the reasoning out of `completion_tokens`, and bill it all the same.
        unlisted = counts.get("total_tokens", 0) - read - written
        if unlisted > 0:
            return Usage(read, written + unlisted, reasoning or unlisted)
    return Usage(read, written, reasoning)


def _numbers(given: dict[str, Any]) -> dict[str, float]:
    return {name: value for name, value in given.items() if isinstance(value, int | float)}


class OpenAiApi:
    """A server of which we know nothing more. It may refuse any field outside the standard."""

    neutral: Mapping[str, Any] = {}  # what switches its own defaults off
    notes: Sequence[str] = (
        "Its server was not recognised, and may apply its own top-p or repeat penalty.",
    )
    chat_template: str | None = None
    is_recognised = False
    continues_a_prefill = False
    takes_template_options = False
    refuses_long_prompts = False
    stops_at_its_context = False  # others refuse a limit that their context has no room for
    sees_images = False
    listed_as: str | None = None

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._unsupported: set[str] = set()

    def facts(self) -> dict[str, Any]:
        return {}

    def count_tokens(self, text: str) -> int | None:  # noqa: ARG002
        return None

    def send(self, body: Body, stream: StreamedReply | None = None) -> Completion:
        path = "/completions" if "prompt" in body else "/chat/completions"
        while True:
            sent = self._supported(body)
            if stream:
                sent |= {"stream": True, "stream_options": {"include_usage": True}}
            limit = sent.get("max_tokens", sent.get("max_completion_tokens"))
            try:
                return read_reply(self._post(path, sent, limit, stream), limit)
            except ServerError as error:
                self._learn_from(error, sent)

    def _post(self, path: str, sent: Body, limit: object, stream: StreamedReply | None) -> Any:
        tokens = limit if isinstance(limit, int) and limit > 0 else OPEN_LIMIT
        reply = self._connection.post_once(path, sent, tokens, stream.hear if stream else None)
        return stream.whole() if stream and reply is None else reply

    def _supported(self, body: Body) -> Body:
        sent = {key: value for key, value in body.items() if key not in self._unsupported}
        if "max_tokens" in body and "max_tokens" not in sent:
            sent["max_completion_tokens"] = body["max_tokens"]
        if sent.get("max_completion_tokens") == 1:  # one of our probes
            sent["max_completion_tokens"] = _LEAST_WITH_REASONING
        return sent

    def _learn_from(self, error: ServerError, sent: Body) -> None:
        """OpenAI's reasoning models name the field that they refuse. Two can be done without."""
        found = _UNSUPPORTED.search(str(error))
        field = found[1] if found else None
        if "max_tokens" in sent and "max_completion_tokens" in error.said:
            self._unsupported.add("max_tokens")
        elif field == "stop" and "stop" in sent:  # we cut the text ourselves as well
            self._unsupported.add("stop")
        elif field == "temperature":
            raise ServerError(f"give it `sampling: {{temperature: 1}}`: {error}") from None
        else:
            raise error


class LmStudio(OpenAiApi):
    neutral = {"top_p": 1, "repeat_penalty": 1}
    notes = ("LM Studio's own top-k and min-p apply wherever the sampling sets none.",)

    def facts(self) -> dict[str, Any]:
        return {"server": "LM Studio"}


class Vllm(OpenAiApi):
    """vLLM and SGLang, which take their defaults from the model's generation_config.json."""

    neutral = {"top_k": -1, "top_p": 1, "min_p": 0, "repetition_penalty": 1}
    notes = ()
    is_recognised = takes_template_options = True

    def __init__(self, connection: Connection, name: str) -> None:
        super().__init__(connection)
        self._name = name

    def facts(self) -> dict[str, Any]:
        return {"server": self._name}


_PRINTS_THE_DATE = "Its chat template prints today's date, so its prompts change from day to day."
_LLAMA_CPP_OFF = {
    "repeat_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "dry_multiplier": 0,
    "xtc_probability": 0,
    "typical_p": 1,
    "top_n_sigma": -1,
    "mirostat": 0,
    "dynatemp_range": 0,
}
# By default it applies the temperature last, so that its top-p would not be ours.
_LLAMA_CPP_ORDER = "penalties dry temperature top_n_sigma top_k typ_p top_p min_p xtc"


class LlamaCpp(OpenAiApi):
    """It takes its defaults from its command and from the GGUF, and its cache moves the logits."""

    neutral = _LLAMA_CPP_OFF | {"top_k": 0, "top_p": 1, "min_p": 0, "cache_prompt": False}
    neutral |= {"samplers": _LLAMA_CPP_ORDER.split()}
    is_recognised = continues_a_prefill = takes_template_options = refuses_long_prompts = True
    stops_at_its_context = True

    def __init__(
        self, connection: Connection, root: str, properties: dict[str, Any], model: str | None
    ) -> None:
        super().__init__(connection)
        self._root, self._properties, self._model = root, properties, model
        self.chat_template = properties.get("chat_template")
        self.notes = [_PRINTS_THE_DATE] if "strftime_now" in str(self.chat_template) else []
        self.sees_images = bool(properties.get("modalities", {}).get("vision"))

    def facts(self) -> dict[str, Any]:
        file = Path(str(self._properties.get("model_path"))).name
        facts = {"server": f"llama.cpp {self._properties.get('build_info')}", "file": file}
        # With one model loaded, it answers whatever name it is asked for.
        own_names = f"{self._properties.get('model_alias')} {self._properties.get('model_path')}"
        if self._model and file.endswith(".gguf") and self._model.lower() not in own_names.lower():
            facts["name_not_served"] = self._model
        return facts

    def count_tokens(self, text: str) -> int:
        return len(self._connection.post(f"{self._root}/tokenize", {"content": text})["tokens"])
