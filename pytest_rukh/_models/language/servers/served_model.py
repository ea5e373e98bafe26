"""A model behind a URL."""

import contextlib
import json
import os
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
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.budget import Budget
from pytest_rukh._models.language.base import (
    NO_LIMITS,
    Completion,
    LanguageModel,
    Limits,
    Request,
    Usage,
    Weigher,
)
from pytest_rukh._models.language.reasoning import answer_of, reasoning_in
from pytest_rukh._models.language.servers.connection import (
    Body,
    Connection,
    ServerError,
    TooSlowError,
)
from pytest_rukh._models.language.servers.llama_cpp import LlamaCpp
from pytest_rukh._models.language.servers.ollama import Ollama
from pytest_rukh._models.language.servers.openai_api import (
    EMPTY_MESSAGE,
    LmStudio,
    OpenAiApi,
    limit_key,
    without,
)
from pytest_rukh._models.language.servers.probes import Probes
from pytest_rukh._models.language.servers.streamed import StreamedReply
from pytest_rukh._models.language.servers.vllm import Vllm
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
        self._timeouts = 0
        usual_s = _STARTED_TIMEOUT_S if spec.starts_a_server else _TIMEOUT_S
        self._timeout_s = spec.timeout_s or usual_s
        token_s = 0 if spec.timeout_s else _TOKEN_S
        self._connection = Connection(self._url, self._key, self._timeout_s, spec.retries, token_s)
        try:
            self._await_server()
            self._server = self._recognised()
        except BaseException:
            self.close()
            raise
        self._probes = Probes(
            self._server, self._exchange, will_send_tools=spec.template == "native"
        )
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
        """The file as its server names it, which may be on another machine."""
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
            completion = self._answer(request, self._probes.checked(body, bill), limits, bill)
            completions.append(completion._replace(further_usages=bill))
        return completions

    def weigher(self) -> Weigher:
        return self._server.weigher(Link(self._body, self._exchange, self._post))

    def count_tokens(self, text: str) -> int | None:
        return len(self.weigher().encode(text, with_start=False)) if self._server.counts else None

    def close(self) -> None:
        self._connection.close()

    def _await_server(self) -> None:
        """Waits for a server that we start. Someone else's is already running."""

    def _recognised(self) -> OpenAiApi:
        try:
            is_ours = self._spec.starts_a_server
            return _recognise(self._connection, str(self._spec.model), is_ours=is_ours)
        except ServerError as error:
            raise self._failure(error) from None

    def _body(self, request: Request, limits: Limits, sampling: Sampling = _GREEDY) -> Body:
        return self._server.body(self._spec, request, sampling, limits)

    def _post(self, path: str, body: Body) -> Any:
        """Posts to one of the server's own endpoints, which cost nothing."""
        try:
            return self._connection.post(self._connection.root + path, body)
        except ServerError as error:
            if error.status == 404:
                raise NotApplicable(f"its server does not answer at {path}") from None
            raise self._failure(error) from None

    def _answer(
        self, request: Request, body: Body, limits: Limits, bill: list[Usage]
    ) -> Completion:
        """The reply to one request. ``bill`` gets the usage of the others that it took."""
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
        if request.is_long and completion.fits and not completion.timed_out:
            completion = self._probes.unless_cut(body, completion, bill)
        if not completion.fits and limits.crop:  # a game has no such outcome
            place = public_url(self._url)
            raise TooLongError(f"{place}: a position's prompt does not fit its context")
        if completion.reasoning and _only_reasons(request, completion, limits):
            completion = completion._replace(finished=False)
        completion = self._with_reasoning_counted(request, completion, limits)
        return limits.stopped(completion, request.prefill)

    def _less_room(self, body: Body, bill: list[Usage]) -> Iterator[Body]:
        """The body with ever lower limits, as only its limit may be too much for the context."""
        key = limit_key(body)
        if self._server.stops_at_its_context or not isinstance(limit := body.get(key), int):
            return
        if "messages" in body:  # without a limit it runs to the context; raw text gets 16 tokens
            yield without(body, key)
            return
        if context := self._server.context:
            read = self._probes.prompt_tokens(body, "refusing prompts that fit", bill) or context
            if (limit := min(limit, context - read)) > 0:
                yield body | {key: limit}
        while (limit := limit // 2) > 0:
            yield body | {key: limit}

    def _reply(self, request: Request, body: Body, limits: Limits, bill: list[Usage]) -> Completion:
        completion = self._exchange(body, bill, request.name, limits)
        read, written, _ = completion.usage
        if read is None and written is not None and self._is_free:
            with contextlib.suppress(MeasurementError):  # the reply ended before it told us
                read = self._probes.prompt_tokens(body, "", [])
                completion = completion._replace(usage=completion.usage._replace(input_tokens=read))
        if not completion.fault and self._is_empty(body, completion):
            completion = completion._replace(fault=EMPTY_MESSAGE)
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
        """Whether a case that timed out is given up. A short one is tried twice; no game is."""
        may_retry = not (limits.open_ended or lost) and self._spec.retries
        if limits.crop or limits is NO_LIMITS or may_retry:
            return False
        self._timeouts += 1
        if self._timeouts >= _TIMEOUTS_IN_A_ROW:
            advice = "if it is only slow, raise `timeout_s`"
            raise ServerError(f"timed out on {self._timeouts} cases in a row; {advice}")
        return True

    def _is_empty(self, body: Body, completion: Completion) -> bool:
        """Whether a chat's reply is empty, and no end of turn or stop string explains that."""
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

    def _failure(self, error: Exception, name: str = "") -> MeasurementError:
        place = public_url(self._url) + (f", case {name}" if name else "")
        said = hidden(self._hidden(first_line(error)), self._spec.secrets())
        return MeasurementError(f"{place}: {said[:300]}")

    def _hidden(self, text: str) -> str:
        """The text without the key. A stand-in like "x" is no secret, and is in moves."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _only_reasons(request: Request, completion: Completion, limits: Limits) -> bool:
    if completion.tool_calls:
        return False
    if completion.reasoning:
        return not completion.text.strip()
    return answer_of(request.prefill + completion.text, limits.reasoning_tags) is None


def _recognise(connection: Connection, model: str, *, is_ours: bool) -> OpenAiApi:
    """The server behind a connection. If it ``is_ours``, its model may have no name."""
    root = connection.root
    properties = connection.look(f"{root}/props")
    if isinstance(properties.get("default_generation_settings"), dict):
        return LlamaCpp(connection, properties, model, is_ours=is_ours)
    if version := connection.look(f"{root}/api/version").get("version"):
        models = connection.look(f"{root}/api/tags").get("models")
        if isinstance(models, list):
            return Ollama(connection, model, str(version), models)
    listed = connection.look("/models").get("data")
    entries = [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
    owners = {str(entry.get("owned_by")) for entry in entries}
    server = OpenAiApi(connection)
    if owners in ({"vllm"}, {"sglang"}):  # adapters are listed after their base
        name = "vLLM" if "vllm" in owners else "SGLang"
        server = Vllm(connection, name, entries[0].get("max_model_len"))
    elif owners == {"organization_owner"}:
        server = LmStudio(connection)
    server.listed_as = _listed_as(entries, None if is_ours else model)
    return server


def _listed_as(entries: list[dict[str, Any]], model: str | None) -> str | None:
    """What lies behind the name: vLLM's ``root``, or the one model that answers to any name."""
    own = [entry for entry in entries if entry.get("id") == model]
    if len(own or entries) != 1:
        return None
    [entry] = own or entries
    behind = entry.get("root") or entry.get("id")
    return digest(behind)[:12] if behind != model else None
