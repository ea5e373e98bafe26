"""A model behind a URL."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

from pytest_rukh._core.errors import (
    InputError,
    MeasurementError,
    NotApplicable,
    TooLongError,
    first_line,
)
from pytest_rukh._models.budget import Budget
from pytest_rukh._models.language.base import (
    DROPS_TOOLS,
    LOST_CALL,
    NO_LIMITS,
    TOO_LONG,
    Completion,
    LanguageModel,
    Limits,
    Request,
    Usage,
    Weigher,
)
from pytest_rukh._models.language.chat import SPELT_BOS
from pytest_rukh._models.language.reasoning import (
    answer_of,
    reasoning_in,
)
from pytest_rukh._models.language.servers.bodies import (
    body_for,
    limit_key,
    padded,
    shortest,
    with_a_tool,
    without,
)
from pytest_rukh._models.language.servers.connection import (
    Body,
    Connection,
    ServerError,
    TooSlowError,
)
from pytest_rukh._models.language.servers.openai_api import RESPONSES_ONLY, OpenAiApi
from pytest_rukh._models.language.servers.recognise import recognise
from pytest_rukh._models.language.servers.streamed import StreamedReply
from pytest_rukh._models.language.servers.weighing import Link
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.secrets import hashed, hidden, public_url
from pytest_rukh._suite.served_spec import ServedSpec, is_loopback

# Without `timeout_s`: for a server of someone else's, for one that we start, and for each token.
_TIMEOUT_S, _STARTED_TIMEOUT_S, _TOKEN_S = 60, 900, 0.2
_GREEDY = Sampling()
_TIMEOUTS_IN_A_ROW = 3  # a server that has hung, and no slow case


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
        self._adds_bos: bool | None = None
        self._may_refuse_tools = spec.template == "native"
        self._checking = threading.Lock()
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
        self.gives_probabilities = self._server.gives_probabilities
        self.notes = [*spec.sampling_notes(), *self._server.notes]
        if spec.reasoning:
            self.notes.append(self._server.level_note(spec.reasoning))

    def facts(self) -> dict[str, Any]:
        """What the server says of itself and of the model."""
        query = urlsplit(self._url).query  # it may choose the model
        more = {"listed_as": self._server.listed_as, "query": query and hashed(query)}
        return self._server.facts() | {key: value for key, value in more.items() if value}

    @property
    def weights_file(self) -> str | None:
        """As its server names it, which may be on another machine."""
        return self._server.weights_file

    @property
    def sees_images(self) -> bool:
        return self._server.sees_images if self._spec.vision is None else self._spec.vision

    def complete(
        self, requests: Sequence[Request], sampling: Sampling, limits: Limits
    ) -> list[Completion]:
        completions = []
        for request in requests:
            body, bill = self._body(request, limits, sampling), list[Usage]()
            completion = self._answer(request, self._checked(body, bill), limits, bill)
            completions.append(completion._replace(further_usages=bill))
        return completions

    def weigher(self) -> Weigher:
        return self._server.weigher(Link(self._body, self._exchange, self._post))

    def count_tokens(self, text: str) -> int | None:
        return len(self.weigher().encode(text, with_start=False)) if self._server.counts else None

    def close(self) -> None:
        self._connection.close()

    def _await_server(self) -> None:
        """Someone else's server is already running."""

    def _recognised(self) -> OpenAiApi:
        try:
            is_ours = self._spec.starts_a_server
            return recognise(self._connection, str(self._spec.model), is_ours=is_ours)
        except ServerError as error:
            raise self._failure(error) from None

    def _body(self, request: Request, limits: Limits, sampling: Sampling = _GREEDY) -> Body:
        return body_for(self._spec, self._server, request, sampling, limits)

    def _post(self, path: str, body: Body) -> Any:
        """To one of the server's own endpoints, which cost nothing."""
        try:
            return self._connection.post(self._connection.root + path, body)
        except ServerError as error:
            if error.status == 404:
                raise NotApplicable(f"its server does not answer at {path}") from None
            raise self._failure(error) from None

    def _answer(
        self, request: Request, body: Body, limits: Limits, bill: list[Usage]
    ) -> Completion:
        """``bill`` gets the usage of each request but the one that gives the answer."""
        completion, smaller = self._reply(request, body, limits, bill), self._less_room(body, bill)
        while not completion.fits and (other := next(smaller, None)):
            body = other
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

    def _less_room(self, body: Body, bill: list[Usage]) -> Iterator[Body]:
        """The prompt may fit, and only its limit be too much for the context."""
        key = limit_key(body)
        if self._server.stops_at_its_context or not isinstance(limit := body.get(key), int):
            return
        if "messages" in body:  # without a limit it runs to the context; raw text gets 16 tokens
            yield without(body, key)
            return
        if context := self._server.context:
            read = self._prompt_tokens(body, "refusing prompts that fit", bill) or context
            if (limit := min(limit, context - read)) > 0:
                yield body | {key: limit}
        while (limit := limit // 2) > 0:
            yield body | {key: limit}

    def _reply(self, request: Request, body: Body, limits: Limits, bill: list[Usage]) -> Completion:
        completion = self._exchange(body, bill, request.name, limits)
        read, written, _ = completion.usage
        if read is None and written is not None and self._is_free:
            with contextlib.suppress(MeasurementError):  # the reply ended before it told us
                read = self._prompt_tokens(body, "", [])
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

    @property
    def _is_free(self) -> bool:
        return self._server.is_recognised and not self._spec.price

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
            self.budget.send(at_most=Usage(len(json.dumps(body)), body.get(limit_key(body), 0)))
        completion, is_lost = None, False
        # Only a whole reply says what it cost.
        stream = StreamedReply(limits) if limits.open_ended and self._is_free else None
        try:
            completion = self._server.send(body, stream)
            self._timeouts = 0
        except ServerError as error:
            completion = self._server.outcome_of(error, open_ended=limits.open_ended)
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

    def _checked(self, body: Body, bill: list[Usage]) -> Body:
        """What is asked of a server once, before the first request that depends on it."""
        with self._checking:
            if "tools" in body:
                self._check_reads_tools(body, bill)
            elif self._may_refuse_tools and "messages" in body and not self._server.is_recognised:
                self._check_takes_tools(body, bill)
            if not (bos := SPELT_BOS.match(body.get("prompt", ""))):
                return body
            if self._adds_bos is None:
                alone = self._exchange(body | {"prompt": bos[0], limit_key(body): 1}, bill).usage
                self._adds_bos = alone.input_tokens == 2
                bill.append(alone)
        return body | {"prompt": body["prompt"][bos.end() :] or bos[0]} if self._adds_bos else body

    def _check_takes_tools(self, body: Body, bill: list[Usage]) -> None:
        """Before anything is spent on other tasks. Any other fault is left to the tool tasks."""
        try:
            self._prompt_tokens(with_a_tool(shortest(body)), "", bill)
        except MeasurementError as error:
            if RESPONSES_ONLY in str(error):
                raise
        self._may_refuse_tools = False

    def _check_reads_tools(self, body: Body, bill: list[Usage]) -> None:
        """A server may drop them without a word, but then they add no tokens to the prompt."""
        if self._reads_tools is None:
            with_tools = self._prompt_tokens(body, "dropping `tools`", bill)
            without_tools = self._prompt_tokens(without(body, "tools"), "dropping `tools`", bill)
            self._may_refuse_tools = False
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
        completion = self._exchange(body | {limit_key(body): 1}, bill)
        bill.append(completion.usage)
        lost_its_count = completion.tool_calls == [LOST_CALL] and not completion.usage.input_tokens
        if completion.refused or not completion.fits or lost_its_count:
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
