"""A model behind a URL."""

import contextlib
import json
import os
import re
import threading
import time
from collections.abc import Sequence
from typing import Any

from pytest_rukh._core.errors import InputError, MeasurementError, TooLongError, first_line
from pytest_rukh._models.budget import Budget
from pytest_rukh._models.language.base import (
    DROPS_TOOLS,
    NO_LIMITS,
    TOO_LONG,
    Completion,
    LanguageModel,
    Limits,
    Request,
    Usage,
    text_part,
)
from pytest_rukh._models.language.reasoning import (
    answer_of,
    level_note,
    level_options,
    reasoning_in,
)
from pytest_rukh._models.language.servers.connection import Connection, ServerError, TooSlowError
from pytest_rukh._models.language.servers.openai_api import Body, OpenAiApi, outcome_of
from pytest_rukh._models.language.servers.recognise import recognise
from pytest_rukh._models.language.servers.streamed import StreamedReply
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.secrets import hidden, public_url
from pytest_rukh._suite.served_spec import ServedSpec, is_loopback

_PADDING = " and" * 64
# Without `timeout_s`: for a server of someone else's, for one that we start, and for each token.
_TIMEOUT_S, _STARTED_TIMEOUT_S, _TOKEN_S = 60, 900, 0.2
_TIMEOUTS_IN_A_ROW = 3  # a server that has hung, and no slow case
_LEAST_ROOM = 256  # tokens
_ABOUT_THE_LIMIT = re.compile(
    r"max_(completion_)?tokens\W.{0,60}(too large|maximum|at most|less than)"
)


def body_for(
    spec: ServedSpec, server: OpenAiApi, request: Request, sampling: Sampling, limits: Limits
) -> Body:
    is_raw = isinstance(request.prompt, str)
    if request.prefill and not is_raw and not server.continues_a_prefill:
        advice = "remove `prefill` from the template, or add `raw: {}`"
        raise MeasurementError(f"only llama.cpp can continue a chat from a prefill; {advice}")
    seed = request.rng.getrandbits(31)
    body: Body = {
        "model": spec.model,
        "prompt" if is_raw else "messages": request.with_prefill(),
        **server.neutral,
        "temperature": 0 if sampling.is_greedy else sampling.temperature,
        # Greedy draws nothing, so the same prompt is the same request whatever its case's id.
        "seed": 0 if spec.sampled(sampling).is_greedy else seed,
    }
    if "max_completion_tokens" not in spec.options:
        body["max_tokens"] = limits.max_tokens
    if not sampling.is_greedy:
        body |= sampling.model_dump(include={"top_k", "top_p", "min_p"}, exclude_none=True)
    chat_options = dict(limits.chat_options)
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


class ServedModel(LanguageModel):
    repeatable = False

    def __init__(self, spec: ServedSpec) -> None:
        self._spec, self._url = spec, str(spec.url)
        self._key = os.environ.get(spec.key_env, "").strip() if spec.key_env else ""
        if spec.key_env and not self._key:
            raise InputError("the environment variable that `key_env` names is not set")
        self.prefers_chat = spec.api == "chat" or (not spec.api and spec.prompt == "chat")
        self.budget: Budget | None = None
        self.is_local = is_loopback(self._url)
        self._reads_tools: bool | None = None
        self._checking_tools = threading.Lock()
        self._timeouts = 0
        usual_s = _STARTED_TIMEOUT_S if spec.starts_a_server else _TIMEOUT_S
        self._timeout_s = timeout_s = spec.timeout_s or usual_s
        token_s = 0 if spec.timeout_s else _TOKEN_S
        self._connection = Connection(self._url, self._key, timeout_s, spec.retries, token_s)
        try:
            self._await_server()
            self._server = self._recognised()
        except BaseException:
            self.close()
            raise
        self.notes = [*spec.sampling_notes(), *self._server.notes]
        if spec.reasoning:
            self.notes.append(level_note(spec.reasoning, self._server.chat_template))

    def facts(self) -> dict[str, Any]:
        """What the server says of itself and of the model."""
        listed_as = self._server.listed_as
        return self._server.facts() | ({"listed_as": listed_as} if listed_as else {})

    @property
    def sees_images(self) -> bool:
        return self._server.sees_images if self._spec.vision is None else self._spec.vision

    def complete(
        self, requests: Sequence[Request], sampling: Sampling, limits: Limits
    ) -> list[Completion]:
        completions = []
        for request in requests:
            body, bill = (
                body_for(self._spec, self._server, request, sampling, limits),
                list[Usage](),
            )
            completion = self._answer(request, body, limits, bill)
            completions.append(completion._replace(further_usages=bill))
        return completions

    def count_tokens(self, text: str) -> int | None:
        try:
            return self._server.count_tokens(text)
        except ServerError as error:
            raise self._failure(error) from None

    def close(self) -> None:
        self._connection.close()

    def _await_server(self) -> None:
        """Someone else's server is already running."""

    def _recognised(self) -> OpenAiApi:
        try:
            name = None if self._spec.starts_a_server else self._spec.model
            return recognise(self._connection, self._url, name)
        except ServerError as error:
            raise self._failure(error) from None

    def _answer(
        self, request: Request, body: Body, limits: Limits, bill: list[Usage]
    ) -> Completion:
        """``bill`` gets the usage of each request but the one that gives the answer."""
        if request.tools:
            self._check_reads_tools(body, bill)
        completion = self._reply(request, body, limits, bill)
        while not completion.fits and (smaller := self._with_less_room(body, limits)):
            body = smaller
            completion = self._reply(request, body, limits, bill)
        if completion.fault or completion.timed_out:
            return completion
        if "stop" in body and completion.finished and _only_reasons(request, completion, limits):
            # The server may have met a stop string in the reasoning, where it means nothing.
            bill.append(completion.usage)
            completion = self._reply(request, without(body, "stop"), limits, bill)
        was_read = completion.fits and not completion.timed_out
        if was_read and request.is_long and self._was_cut(body, completion, bill):
            # Some gateways report one fixed count, such as 0, whatever the prompt.
            least = self._prompt_tokens(shortest(body), "cutting prompts", bill)
            if least == completion.usage.input_tokens:
                completion = completion._replace(may_be_cut=True)
            else:
                completion = TOO_LONG._replace(
                    usage=completion.usage, served_as=completion.served_as
                )
        if not completion.fits and limits.crop:  # a game has no such outcome
            raise TooLongError(
                f"{public_url(self._url)}: a position's prompt does not fit its context"
            )
        if completion.reasoning and _only_reasons(request, completion, limits):
            completion = completion._replace(finished=False)
        completion = self._with_reasoning_counted(request, completion, limits)
        return limits.stopped(completion, request.prefill)

    def _with_less_room(self, body: Body, limits: Limits) -> Body | None:
        """Without a limit, a chat runs to the context. Raw text would get 16 tokens."""
        if not limits.open_ended or self._server.stops_at_its_context or "max_tokens" not in body:
            return None
        if "messages" in body:
            return without(body, "max_tokens")
        half = body["max_tokens"] // 2
        return body | {"max_tokens": half} if half >= _LEAST_ROOM else None

    def _reply(self, request: Request, body: Body, limits: Limits, bill: list[Usage]) -> Completion:
        completion = self._exchange(body, bill, request.name, limits)
        if completion.usage.input_tokens is None and self._streams(limits):
            with contextlib.suppress(MeasurementError):  # we hung up before it told us
                read = None if completion.timed_out else self._prompt_tokens(body, "", [])
                completion = completion._replace(usage=completion.usage._replace(input_tokens=read))
        if not completion.fault and self._is_empty(body, completion):
            completion = completion._replace(fault="the server replied with an empty message")
        if completion.fault:
            failure = self._failure(ServerError(completion.fault), request.name)
            if not any(completion.usage):  # nothing was billed, so it may be asked again
                raise failure
            return completion._replace(fault=str(failure))
        if "prompt" in body:
            return completion
        return completion._replace(text=completion.text.removeprefix(request.prefill))  # repeated

    def _streams(self, limits: Limits) -> bool:
        """Not where it is paid for, since only a whole reply says what it cost."""
        return limits.open_ended and self._server.is_recognised and not self._spec.price

    def _exchange(
        self, body: Body, bill: list[Usage], name: str = "", limits: Limits = NO_LIMITS
    ) -> Completion:
        started, lost = time.perf_counter(), list[ServerError]()
        try:
            completion = self._connection.retrying(lambda: self._send_once(body, limits, lost))
        except ServerError as error:
            raise self._failure(error, name) from None
        bill += [completion.usage] * len(lost)  # the server went on with each, and billed it
        return completion._replace(
            text=self._hidden(completion.text),
            reasoning=self._hidden(completion.reasoning),
            timing=(completion.timing or {}) | {"seconds": time.perf_counter() - started},
        )

    def _send_once(self, body: Body, limits: Limits, lost: list[ServerError]) -> Completion:
        if self.budget:
            limit = body.get("max_tokens") or body.get("max_completion_tokens") or 0
            self.budget.send(at_most=Usage(len(json.dumps(body)), limit))
        completion, is_lost = None, False
        stream = StreamedReply(limits) if self._streams(limits) else None
        try:
            completion = self._server.send(body, stream)
            self._timeouts = 0
        except ServerError as error:
            refuses_the_limit = error.status == 400 and _ABOUT_THE_LIMIT.search(error.said)
            completion = TOO_LONG if limits.open_ended and refuses_the_limit else outcome_of(error)
            if not completion:
                is_lost = error.may_be_billed
                if isinstance(error, TooSlowError) and self._gives_up(limits, lost):
                    return Completion("", finished=False, timed_out=True)
                lost += [error] if is_lost else []
                raise
        finally:
            if self.budget:
                self.budget.settle(completion, lost=is_lost)
        return stream.ended(completion) if stream else completion

    def _gives_up(self, limits: Limits, lost: list[ServerError]) -> bool:
        """On a case that timed out. A short reply is tried twice; a game cannot do without one."""
        may_retry = not (limits.open_ended or lost) and self._spec.retries
        if limits.crop or limits is NO_LIMITS or may_retry:
            return False
        self._timeouts += 1
        if self._timeouts >= _TIMEOUTS_IN_A_ROW:
            advice = "if it is only slow, raise `timeout_s`"
            raise ServerError(f"timed out on {self._timeouts} cases in a row; {advice}")
        return True

    def _is_empty(self, body: Body, completion: Completion) -> bool:
        """Unless we can tell that the model ended its turn, or met a stop string, at once."""
        if "prompt" in body or not completion.finished:
            return False
        if completion.text or completion.tool_calls or completion.reasoning:
            return False
        explained = self._server.is_recognised or "stop" in body
        return not (explained and completion.usage.output_tokens)

    def _with_reasoning_counted(
        self, request: Request, completion: Completion, limits: Limits
    ) -> Completion:
        if completion.usage.reasoning_tokens or completion.usage.output_tokens is None:
            return completion
        inline = reasoning_in(completion.text, request.prefill, limits.reasoning_tags)
        reasoning = completion.reasoning + inline
        count = self.count_tokens(reasoning) if reasoning.strip() else 0
        return completion._replace(usage=completion.usage._replace(reasoning_tokens=count))

    def _check_reads_tools(self, body: Body, bill: list[Usage]) -> None:
        """A server may drop them without a word, but then they add no tokens to the prompt."""
        with self._checking_tools:
            if self._reads_tools is None:
                with_tools = self._prompt_tokens(body, "dropping `tools`", bill)
                without_tools = self._prompt_tokens(
                    without(body, "tools"), "dropping `tools`", bill
                )
                if with_tools is None or without_tools is None:
                    return
                self._reads_tools = with_tools > without_tools
        if not self._reads_tools:
            raise MeasurementError(DROPS_TOOLS)

    def _was_cut(self, body: Body, completion: Completion, bill: list[Usage]) -> bool:
        """Some servers cut a prompt down without a word, but then a longer one counts no more."""
        if self._server.refuses_long_prompts or completion.refused:
            return False
        read = _input_tokens(completion, "cutting prompts")
        longer = self._prompt_tokens(padded(body), "cutting prompts", bill)
        return longer is not None and longer <= read  # a server that refuses does not cut

    def _prompt_tokens(self, body: Body, suspicion: str, bill: list[Usage]) -> int | None:
        """None where the server refuses this prompt."""
        limit = "max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"
        completion = self._exchange(body | {limit: 1}, bill)
        bill.append(completion.usage)
        if completion.refused or not completion.fits:
            return None
        return _input_tokens(completion, suspicion)

    def _failure(self, error: Exception, name: str = "") -> MeasurementError:
        place = public_url(self._url) + (f", case {name}" if name else "")
        said = hidden(self._hidden(first_line(error)), self._spec.secrets())
        return MeasurementError(f"{place}: {said[:300]}")

    def _hidden(self, text: str) -> str:
        """Servers quote a wrong key back. A stand-in like "x" is no secret, and is in moves."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _only_reasons(request: Request, completion: Completion, limits: Limits) -> bool:
    if completion.tool_calls:
        return False
    if completion.reasoning:
        return not completion.text.strip()
    return answer_of(request.prefill + completion.text, limits.reasoning_tags) is None


def _input_tokens(completion: Completion, suspicion: str) -> int:
    if completion.usage.input_tokens is None:
        raise MeasurementError(f"the server reports no usage, so it may be {suspicion}")
    return completion.usage.input_tokens
