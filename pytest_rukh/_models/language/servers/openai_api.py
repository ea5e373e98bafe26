"""OpenAI's API: its replies and refusals, and what to add for the servers that we can recognise."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._models.language.base import (
    LOST_CALL,
    OPEN_LIMIT,
    TOO_LONG,
    Completion,
    Limits,
    Messages,
    Request,
    Usage,
    Weigher,
)
from pytest_rukh._models.language.chat import AS_WRITTEN, with_tool_names
from pytest_rukh._models.language.reasoning import level_options, reasoning_in
from pytest_rukh._models.language.servers.connection import (
    Body,
    Connection,
    HugeReplyError,
    ServerError,
)
from pytest_rukh._models.language.servers.streamed import StreamedReply
from pytest_rukh._models.language.servers.weighing import Link
from pytest_rukh._suite.sampling import ReasoningLevel, Sampling
from pytest_rukh._suite.served_spec import ServedSpec

_ENDED = {"", "stop", "eos", "eos_token", "end", "end_turn", "stop_sequence", "complete"}
_CALLED = {"tool_calls", "tool_call", "tool_use", "function_call"}
_MISCALLED = re.compile("malformed_function_call|unexpected_tool_call", re.IGNORECASE)  # Gemini
_CUT = {"length", "model_length", "max_length", "max_tokens", "max_output_tokens", "repetition"}
_CUT |= {"context_length", "model_context_window_exceeded"}
_FILTERED = {"content_filter", "safety", "refusal", "recitation", "prohibited_content", "sensitive"}
_OVERFLOWS = (
    "exceed_context_size|exceeds the available context size",  # llama.cpp
    "context_length_exceeded|maximum context length|maximum model length",  # OpenAI, vLLM
    "longer than the model's context length|exceeds the maximum allowed length",  # SGLang
    "when context (the )?overflows|greater than the context length|>= n_ctx",  # LM Studio
    "exceeds the context length",  # Ollama
    "prompt is too long|exceed context limit",  # Anthropic
)
_OVERFLOW = re.compile("|".join(_OVERFLOWS), re.IGNORECASE)
_FILTER = re.compile("content_filter|content_policy_violation|invalid_prompt")
NO_COMPLETION = "the server's reply holds no completion"
EMPTY_MESSAGE = "the server replied with an empty message"
_UNSUPPORTED = re.compile(r"Unsupported (?:parameter|value): '(\w+)'")
_ABOUT_THE_LIMIT = re.compile(
    r"max_(completion_)?tokens\W.{0,60}(too large|maximum|at most|less than|cannot be greater)"
)
RESPONSES_ONLY = (
    "this model takes tools with reasoning only through OpenAI's Responses API, which is not "
    "supported; give it `reasoning: none`, or a `template` that writes the tools into the prompt"
)
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_LEAST_WITH_REASONING = 16  # below this, OpenAI's reasoning models fail instead of stopping


def _read_reply(reply: Any, sent: Body, max_tokens: int | None) -> Completion:
    try:
        choice = reply["choices"][0]
        reason = choice.get("finish_reason")
        if _MISCALLED.search(str(choice.get("native_finish_reason"))):  # behind OpenRouter
            reason = choice["native_finish_reason"]
        elif choice.get("error"):  # OpenRouter, when a provider fails in mid-reply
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
            sent_back=_sent_back(message, text) if "tools" in sent else None,
            logprobs=choice.get("logprobs"),
        )
    except (LookupError, TypeError, AttributeError):
        raise ServerError(NO_COMPLETION) from None
    completion = ended_by(completion, reason)
    if _was_cut_unsaid(completion, choice, max_tokens):
        completion = completion._replace(finished=False)
    is_empty = not (message or completion.tool_calls or isinstance(choice.get("text"), str))
    if completion.finished and is_empty:
        return completion._replace(fault=completion.fault or EMPTY_MESSAGE)
    return completion


def served_as(reply: dict[str, Any]) -> str:
    model, fingerprint = Path(str(reply.get("model") or "")).name, reply.get("system_fingerprint")
    return f"{model}, fingerprint {fingerprint}" if fingerprint else model


def _sent_back(message: Body, text: str) -> Body | None:
    """Its reasoning as it came, since each server refuses the others' fields. None if usual."""
    fields = {key: message[key] for key in _REASONING_FIELDS if message.get(key)}
    if isinstance(message.get("content"), list) or reasoning_in(text):
        fields["content"] = message.get("content")
    return fields if fields.keys() - {"reasoning_content"} else None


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
    """The completion as its finish reason leaves it. After an unknown one, it may be a fragment."""
    reason = str(finish_reason or "").lower()
    if reason in _ENDED:
        return completion
    if reason in _CALLED or _MISCALLED.search(reason):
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


def without(body: Body, key: str) -> Body:
    return {other: value for other, value in body.items() if other != key}


def limit_key(body: Body) -> str:
    return "max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"


class OpenAiApi:
    """A server of which we know nothing more. It may refuse any field outside the standard."""

    neutral: Mapping[str, Any] = {}  # what switches its own defaults off
    notes: Sequence[str] = (
        "Its server was not recognised, and may apply its own top-p or repeat penalty.",
    )
    template_options: Mapping[str, Any] = {}
    is_recognised = False
    continues_a_prefill = False
    takes_template_options = False
    refuses_long_prompts = False
    stops_at_its_context = False  # others refuse a limit that their context has no room for
    context: int | None = None  # of those others
    sees_images = False
    gives_probabilities = False
    counts = False  # a text's tokens
    lost_call: re.Pattern[str] | None = None  # its error, where it cannot parse the model's call
    listed_as: str | None = None
    weights_file: str | None = None

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._unsupported: set[str] = set()

    def facts(self) -> dict[str, Any]:
        return {}

    def level_note(self, level: ReasoningLevel) -> str:
        if self._connection.host == "api.anthropic.com":
            return f"Its server ignores the setting, so `reasoning: {level}` changed nothing."
        return f"`reasoning: {level}` was sent, but its server does not say if that had any effect."

    def weigher(self, link: Link) -> Weigher:  # noqa: ARG002
        return Weigher()

    def body(self, spec: ServedSpec, request: Request, sampling: Sampling, limits: Limits) -> Body:
        is_raw = isinstance(request.prompt, str)
        if request.prefill and not is_raw and not self.continues_a_prefill:
            advice = "remove `prefill` from the template, or add `raw: {}`"
            raise MeasurementError(f"only llama.cpp can continue a chat from a prefill; {advice}")
        prompt = request.with_prefill()
        if not isinstance(prompt, str):
            prompt = [without(turn, AS_WRITTEN) for turn in prompt]
        seed = request.rng.getrandbits(31)
        body: Body = {
            "model": spec.model,
            "prompt" if is_raw else "messages": prompt,
            **self.neutral,
            "temperature": 0 if sampling.is_greedy else sampling.temperature,
            # Greedy draws nothing, so the same prompt is the same request whatever its case's id.
            "seed": 0 if spec.sampled(sampling).is_greedy else seed,
        }
        if "max_completion_tokens" not in spec.options:
            body["max_tokens"] = limits.max_tokens
        if not sampling.is_greedy:
            body |= sampling.model_dump(include={"top_k", "top_p", "min_p"}, exclude_none=True)
        chat_options = {**self.template_options, **limits.chat_options}
        if spec.reasoning and not is_raw:
            body["reasoning_effort"] = spec.reasoning
            if self.takes_template_options:
                chat_options = level_options(spec.reasoning) | chat_options
        extras = {
            "stop": list(limits.stop),
            "presence_penalty": limits.presence_penalty,
            "frequency_penalty": limits.frequency_penalty,
            "chat_template_kwargs": {} if is_raw else chat_options,
            "tools": list(request.tools),
        }
        body |= {key: value for key, value in extras.items() if value}
        body |= spec.options
        return {key: value for key, value in body.items() if value is not None}

    def outcome_of(self, error: ServerError, *, open_ended: bool) -> Completion | None:
        """What a refusal means, if it is about this one prompt and not about the others."""
        if error.status == 429:
            return None
        if isinstance(error, HugeReplyError):
            return Completion("", finished=False)
        # First, since its message may quote whatever the model wrote.
        if self.lost_call and error.status in (200, 500) and self.lost_call.search(str(error)):
            return Completion("", finished=True, tool_calls=[LOST_CALL])
        refuses_the_limit = error.status == 400 and _ABOUT_THE_LIMIT.search(error.said)
        if refuses_the_limit and (open_ended or self.is_recognised):
            return TOO_LONG
        if _OVERFLOW.search(f"{error.said} {error}"):
            return TOO_LONG
        if "tool_use_failed" in error.said:  # Groq
            return Completion("", finished=True, tool_calls=[LOST_CALL], usage=Usage(0, 0, 0))
        if _FILTER.search(error.said) and (error.status or 0) < 500:  # not the filter's own fault
            return Completion("", finished=False, refused=True, usage=Usage(0, 0, 0))
        return None

    def send(self, body: Body, stream: StreamedReply | None = None) -> Completion:
        path = "/completions" if "prompt" in body else "/chat/completions"
        while True:
            sent = self._supported(body)
            streaming = {"stream": True, "stream_options": {"include_usage": True}}
            limit = sent.get("max_tokens", sent.get("max_completion_tokens"))
            try:
                reply = self._post(path, sent | streaming if stream else sent, limit, stream)
                return _read_reply(reply, sent, limit)
            except ServerError as error:
                self._learn_from(error, sent, body)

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
        if sent.get("max_tokens") == 1 and "one token" in self._unsupported:
            sent["max_tokens"] = _LEAST_WITH_REASONING
        if "messages" in sent:
            sent["messages"] = self._messages(sent)
        return sent

    def _messages(self, body: Body) -> Messages:
        """The chat to send. Outside a tool loop, an unknown server is sent no reasoning."""
        messages: Messages = body["messages"]
        if self.is_recognised:
            return with_tool_names(messages)
        if "tools" not in body:
            return [{k: v for k, v in m.items() if k not in _REASONING_FIELDS} for m in messages]
        if "turns without reasoning" in self._unsupported:  # such as a case's own
            blank = {"reasoning_content": ""}
            return [blank | one if one["role"] == "assistant" else one for one in messages]
        return messages

    def _learn_from(self, error: ServerError, sent: Body, body: Body) -> None:
        """Notes what the server refused, if that can be done without, and otherwise raises."""
        said, found = f"{error} {error.said}", _UNSUPPORTED.search(str(error))
        field = found[1] if found else None
        if re.search("/v1/responses|tools with reasoning_effort", said) and "tools" in sent:
            raise ServerError(RESPONSES_ONLY) from None
        if field == "temperature":
            raise ServerError(f"give it `sampling: {{temperature: 1}}`: {error}") from None
        if "max_completion_tokens" in said and not re.search("too large|context length", said):
            self._unsupported.add("max_tokens")
        elif field == "stop":  # we cut the text ourselves as well
            self._unsupported.add("stop")
        elif error.status in (400, 422) and re.search(r"""['"`]seed\\?['"`]""", said):
            self._unsupported.add("seed")  # Gemini, Mistral
        elif "integer below minimum value" in said:  # OpenAI, behind a gateway
            self._unsupported.add("one token")
        elif re.search("reasoning_content.{0,40}passed back|Missing .?reasoning_content", said):
            self._unsupported.add("turns without reasoning")  # DeepSeek
        if self._supported(body) == sent:
            raise error


class LmStudio(OpenAiApi):
    neutral = {"top_p": 1, "repeat_penalty": 1}
    notes = ("LM Studio's own top-k and min-p apply wherever the sampling sets none.",)

    def facts(self) -> dict[str, Any]:
        return {"server": "LM Studio"}
