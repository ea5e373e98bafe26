"""JSON over HTTP, with a deadline on each attempt and retries that back off."""

import asyncio
import contextlib
import email.utils
import json
import logging
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

from pytest_rukh._core.errors import MeasurementError, first_line
from pytest_rukh._suite.secrets import public_url
from pytest_rukh._suite.served_spec import is_loopback

_FIRST_PAUSE_S, _LONGEST_PAUSE_S, _LONGEST_ASKED_PAUSE_S = 0.5, 8, 120
_RATE_LIMITED = 429
_TIMED_OUT = {504, 524}  # at a gateway, while the model went on
MAX_REPLY_BYTES = 30_000_000
T = TypeVar("T")
Body = dict[str, Any]
Hear = Callable[[Any], bool]  # true to hang up
_STREAMS = ("text/event-stream", "application/x-ndjson")
_PASSING = {408, 409, _RATE_LIMITED, 502, 503, 504}
_GRACE_S = 3  # after Ctrl-C, for replies that are on their way and already paid for


def _without_secrets(record: logging.LogRecord) -> bool:
    """Hides a URL's secrets in the HTTP client's log, which pytest may print."""
    import httpx2

    if isinstance(record.args, tuple):
        record.args = tuple(
            public_url(str(one)) if isinstance(one, httpx2.URL) else one for one in record.args
        )
    return True


logging.getLogger("httpx2").addFilter(_without_secrets)


class ServerError(MeasurementError):
    """A failed request. ``said`` is the reply's text; ``status`` is None if no whole reply came."""

    def __init__(
        self, message: str, status: int | None = None, said: str = "", pause_s: float | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.said, self.pause_s = status, said, pause_s

    @property
    def may_pass(self) -> bool:
        return self.status in _PASSING or (self.status or 0) >= 500

    @property
    def may_be_billed(self) -> bool:
        return self.status in _TIMED_OUT


class NoReplyError(ServerError):
    may_pass = may_be_billed = True


class TooSlowError(NoReplyError):
    pass


class UnreachableError(ServerError):
    may_pass = True


class HugeReplyError(ServerError):
    pass


class Connection:
    """A connection to one server, which threads may share.

    An HTTP client's timeout starts anew with every byte, so a server that dribbles never meets it.
    Only a coroutine can be cut off as a whole, so requests run on an event loop of their own.
    """

    def __init__(
        self, url: str, key: str, timeout_s: float, retries: int, token_s: float = 0
    ) -> None:
        """A reply is allowed ``timeout_s``, or ``token_s`` for each token if that is more."""
        import httpx2

        self._timeout_s, self._retries, self._token_s = timeout_s, retries, token_s
        parts = urlsplit(url)
        base, self._query = parts._replace(query="").geturl(), parts.query
        self.host, self.root = parts.hostname or "", base.removesuffix("/v1")
        self._client = httpx2.AsyncClient(
            base_url=base,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=None,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            trust_env=not is_loopback(url),  # or HTTP_PROXY would be sent this machine's prompts
        )
        self._answered = 0
        self._quiet_until = 0.0
        self._closing = threading.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def post_once(
        self, path: str, body: Mapping[str, Any], tokens: int = 0, hear: Hear | None = None
    ) -> Any:
        """The reply to one attempt, or None for a stream, whose events go to ``hear``."""
        return self._run(self._attempt(path, body, tokens, hear))

    def reconnect_each_time(self) -> None:
        self._client.headers["Connection"] = "close"

    def post(self, path: str, body: Mapping[str, Any]) -> Any:
        return self.retrying(lambda: self.post_once(path, body))

    def look(self, path: str, **parameters: str) -> dict[str, Any]:
        """The object at a path that the server may not have; empty where it has none."""
        path += f"?{urlencode(parameters)}" if parameters else ""

        def get() -> Any:
            try:
                return self._run(self._attempt(path, None))
            except ServerError as error:
                if error.status is None or error.status in _PASSING:
                    raise
                return None

        found = self.retrying(get)
        return found if isinstance(found, dict) else {}

    def retrying(self, attempt: Callable[[], T]) -> T:
        failures, answered = 0, self._answered
        while not self._closing.wait(max(0, self._quiet_until - time.monotonic())):
            try:
                reply = attempt()
            except ServerError as error:
                limited = error.status == _RATE_LIMITED
                # While other requests get through, a rate limit is a queue and no failure.
                failures = 1 if limited and self._answered > answered else failures + 1
                answered = self._answered
                if failures > self._retries or not error.may_pass:
                    raise
                pause_s = error.pause_s or _pause_s(failures)
                if limited:
                    self._quiet_until = max(self._quiet_until, time.monotonic() + pause_s)
                self._closing.wait(pause_s)
            else:
                self._answered += 1
                return reply
        raise ServerError("the connection was closed")

    def close(self) -> None:
        if self._loop.is_closed():
            return
        self._closing.set()
        self._run(self._hang_up())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _hang_up(self) -> None:
        running = asyncio.all_tasks() - {asyncio.current_task()}
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        await self._client.aclose()

    async def _attempt(
        self, path: str, body: Mapping[str, Any] | None, tokens: int = 0, hear: Hear | None = None
    ) -> Any:
        import httpx2

        content, size = bytearray(), 0
        timeout_s = max(self._timeout_s, tokens * self._token_s)
        if self._query:
            path += f"{'&' if '?' in path else '?'}{self._query}"
        try:
            async with (
                asyncio.timeout(timeout_s),
                self._client.stream("GET" if body is None else "POST", path, json=body) as response,
            ):
                kind = response.headers.get("content-type", "")
                hear = hear if response.is_success and kind.startswith(_STREAMS) else None
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                        raise HugeReplyError(f"its reply is over {MAX_REPLY_BYTES:,} bytes", 200)
                    if hear:
                        *lines, content = content.split(b"\n")
                        if any(map(hear, _events(lines))):
                            return None
        except TimeoutError:
            raise TooSlowError(f"timed out: no whole reply in {timeout_s:g} s") from None
        except httpx2.ConnectError as error:
            raise UnreachableError(f"Connection error: {first_line(error)}") from None
        except httpx2.HTTPError as error:
            raise NoReplyError(f"Connection error: {first_line(error)}") from None
        text, status = content.decode(errors="replace"), response.status_code
        if not response.is_success:
            pause_s = _asked_pause_s(response.headers)
            raise ServerError(f"HTTP {status}: {_complaint(text)}", status, text, pause_s)
        if not hear:
            return _parsed(text)
        for event in _events([content]):
            hear(event)
        return None


def _parsed(text: str) -> Any:
    try:
        reply = json.loads(text)
    except (ValueError, RecursionError):
        raise ServerError(f"the reply is not JSON: {_complaint(text)}", 200) from None
    if isinstance(reply, dict) and reply.get("error"):  # some gateways fail with status 200
        raise ServerError(_complaint(text), 200, text)
    return reply


def _events(lines: Sequence[bytearray]) -> Iterator[Any]:
    """The objects in lines of server-sent events, or of JSON Lines."""
    for line in lines:
        if (text := line.decode(errors="replace").removeprefix("data:").strip()).startswith("{"):
            yield _parsed(text)


def _pause_s(failures: int) -> float:
    """The wait before a retry, spread so that requests refused together do not return together."""
    pause_s = min(_FIRST_PAUSE_S * 2.0 ** (failures - 1), _LONGEST_PAUSE_S)
    return pause_s * random.Random().uniform(0.75, 1)


def _asked_pause_s(headers: Mapping[str, str]) -> float | None:
    asked = headers.get("retry-after", "")
    pause_s = 0.0
    with contextlib.suppress(ValueError):
        if "retry-after-ms" in headers:
            pause_s = float(headers["retry-after-ms"]) / 1000
        elif "GMT" in asked:
            pause_s = email.utils.parsedate_to_datetime(asked).timestamp() - time.time()
        else:
            pause_s = float(asked)
    return min(pause_s, _LONGEST_ASKED_PAUSE_S) if pause_s > 0 else None


def _complaint(said: str) -> str:
    """The message in an error's body, which may be an object, a string or a page."""
    found: Any = said
    with contextlib.suppress(ValueError, RecursionError):
        found = json.loads(said)
    if isinstance(found, list) and found:  # Gemini
        found = found[0]
    cause = ""
    for key in "error", "message":
        if isinstance(found, dict):
            behind = found.get("metadata")  # OpenRouter, which itself says only that there was one
            if isinstance(behind, dict) and isinstance(behind.get("raw"), str):
                cause = f": {_complaint(behind['raw'])}"
            found = found.get(key) or found
    return " ".join(str(found).split()) + cause


def overlapped(jobs: Sequence[Callable[[], T]], at_once: int) -> list[T]:
    """The results in order. After a failure no job starts, and those under way may finish."""
    if at_once == 1 or len(jobs) < 2:
        return [job() for job in jobs]
    failures: list[BaseException] = []

    def attempt(job: Callable[[], T]) -> T:
        try:
            if failures:
                raise futures.CancelledError
            return job()
        except BaseException as error:
            failures.append(error)
            raise

    pool = futures.ThreadPoolExecutor(at_once)
    started = [pool.submit(attempt, job) for job in jobs]
    try:
        futures.wait(started)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        futures.wait([one for one in started if one.running()], _GRACE_S)
    if failures:
        raise failures[0]
    return [one.result() for one in started]
