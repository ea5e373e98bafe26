"""A request as the body of OpenAI's API, and the variants of it that check a server."""

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._models.language.base import Limits, Request, text_part
from pytest_rukh._models.language.chat import AS_WRITTEN
from pytest_rukh._models.language.reasoning import level_options
from pytest_rukh._models.language.servers.connection import Body
from pytest_rukh._models.language.servers.openai_api import OpenAiApi
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.served_spec import ServedSpec

_PADDING = " and" * 64
_ANY_TOOL = {"name": "wait", "parameters": {"type": "object", "properties": {}}}


def body_for(
    spec: ServedSpec, server: OpenAiApi, request: Request, sampling: Sampling, limits: Limits
) -> Body:
    is_raw = isinstance(request.prompt, str)
    if request.prefill and not is_raw and not server.continues_a_prefill:
        advice = "remove `prefill` from the template, or add `raw: {}`"
        raise MeasurementError(f"only llama.cpp can continue a chat from a prefill; {advice}")
    prompt = request.with_prefill()
    if not isinstance(prompt, str):
        prompt = [without(turn, AS_WRITTEN) for turn in prompt]
    seed = request.rng.getrandbits(31)
    body: Body = {
        "model": spec.model,
        "prompt" if is_raw else "messages": prompt,
        **server.neutral,
        "temperature": 0 if sampling.is_greedy else sampling.temperature,
        # Greedy draws nothing, so the same prompt is the same request whatever its case's id.
        "seed": 0 if spec.sampled(sampling).is_greedy else seed,
    }
    if "max_completion_tokens" not in spec.options:
        body["max_tokens"] = limits.max_tokens
    if not sampling.is_greedy:
        body |= sampling.model_dump(include={"top_k", "top_p", "min_p"}, exclude_none=True)
    chat_options = {**server.template_options, **limits.chat_options}
    if spec.reasoning and not is_raw:
        body["reasoning_effort"] = spec.reasoning
        if server.takes_template_options:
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


def without(body: Body, key: str) -> Body:
    return {other: value for other, value in body.items() if other != key}


def shortest(body: Body) -> Body:
    if "prompt" in body:
        return body | {"prompt": "?"}
    return without(body, "tools") | {"messages": [{"role": "user", "content": "?"}]}


def padded(body: Body) -> Body:
    """In the earliest turn, which is the first that a server drops."""
    if "prompt" in body:
        return body | {"prompt": body["prompt"] + _PADDING}
    messages = list(body["messages"])
    first = next((n for n, message in enumerate(messages) if message["role"] == "user"), 0)
    content = messages[first]["content"]
    more = _PADDING if isinstance(content, str) else [text_part(_PADDING)]
    messages[first] = messages[first] | {"content": content + more}
    return body | {"messages": messages}


def limit_key(body: Body) -> str:
    return "max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"


def with_a_tool(body: Body) -> Body:
    return body | {"tools": [{"type": "function", "function": _ANY_TOOL}]}
