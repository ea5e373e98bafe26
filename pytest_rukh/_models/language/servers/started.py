"""A served model whose server we start, hold under a memory cap, and stop."""

import bisect
import contextlib
import http.client
import random
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from typing import TypedDict
from urllib.parse import urlsplit

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._core.machine.memory import MemoryGuard
from pytest_rukh._core.machine.programs import Tethered
from pytest_rukh._models.language.base import Limits, Request
from pytest_rukh._models.language.servers.served_model import ServedModel
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.secrets import hidden, public_url
from pytest_rukh._suite.served_spec import LocalSpec, Memory

_CONTEXT_STEP, _PROBE_TOKENS = 256, 512
_PROBE_SHARE = 0.98  # of the cap, since no two starts take exactly the same


class FittedServer(TypedDict):
    """The context that fits. ``probes`` holds each that was tried, and why it failed if it did."""

    context: int
    probes: list[tuple[int, str | None]]


def _status(url: str, path: str) -> int | None:
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=5)
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        connection.request("GET", f"{path}?{address.query}" if address.query else path)
        return connection.getresponse().status
    return None


def _healthy(url: str) -> bool:
    if (status := _status(url, "/health")) == 404:
        status = _status(url, f"{urlsplit(url).path}/models")
    return status in (200, 401)


class LocalModel(ServedModel):
    def __init__(self, spec: LocalSpec, context: int | None, guard: MemoryGuard) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = str(free.getsockname()[1])
        url = (spec.url or "http://127.0.0.1:{port}/v1").replace("{port}", port)
        if _status(url, "/health"):
            raise MeasurementError(f"another server already answers at {public_url(url)}")
        given = {"url": url, "model": spec.model or "local"}
        words = [w.replace("{port}", port).replace("{context}", str(context)) for w in spec.serve]
        self._guard, self._breach = guard, ""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the server
        self._process, self._stopping = Tethered(words, stdout=self._log), threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()
        try:
            super().__init__(spec.model_copy(update=given))
        except BaseException:
            self._stop()
            raise

    def peak_memory(self) -> tuple[str, int]:
        if breach := self._breach or self._guard.breach(self._process.processes()):
            raise MeasurementError(f"the memory guard stopped the server: {breach}")
        return self._guard.peak()

    def close(self) -> None:
        self._stop()
        super().close()

    def _stop(self) -> None:
        if self._stopping.is_set():
            return
        self._stopping.set()
        self._watcher.join()
        self._process.close()
        self._log.close()

    def _await_server(self) -> None:
        timeout_s = self._timeout_s
        deadline = time.monotonic() + timeout_s
        while not _healthy(self._url):
            if self._process.status(0.05) is not None or self._breach:
                raise self._failure(ConnectionError("the server ended"))
            if time.monotonic() > deadline:
                raise MeasurementError(f"the server was not healthy within {timeout_s:g} s")

    def _watch(self) -> None:
        while not self._breach and not self._stopping.wait(0.1):
            self._breach = self._guard.breach(self._process.processes()) or ""
        if self._breach:
            self._process.close()

    def _failure(self, error: Exception, name: str = "") -> MeasurementError:
        if self._breach:
            return MeasurementError(f"the memory guard stopped the server: {self._breach}")
        if (status := self._process.status()) is None:
            return super()._failure(error, name)
        self._log.seek(max(0, self._log.seek(0, 2) - 4000))
        said = " ".join(self._hidden(self._log.read().decode(errors="replace")).split())
        said = hidden(said, self._spec.secrets())[-400:]
        return MeasurementError(f"the server ended with status {status}: {said}")


def load_probe(spec: LocalSpec, memory: Memory, context: int) -> str | None:
    """Why the model cannot be loaded with this context and read a prompt, if it cannot."""
    prompt = Request(" a" * min(_PROBE_TOKENS, context // 2), random.Random(0))
    try:
        guard = MemoryGuard(memory, _PROBE_SHARE)
        with contextlib.closing(LocalModel(spec, context, guard)) as model:
            model.complete([prompt], Sampling(), Limits(2))
            model.peak_memory()
    except MeasurementError as error:
        return str(error)
    return None


def largest_context(full: int, probe: Callable[[int], str | None]) -> FittedServer:
    probes: list[tuple[int, str | None]] = []

    def fits(context: int) -> bool:
        probes.append((context, probe(context)))
        return not probes[-1][1]

    if fits(full):
        return FittedServer(context=full, probes=probes)
    if full <= _CONTEXT_STEP or not fits(_CONTEXT_STEP):
        raise MeasurementError("it fails even with a context of {}: {}".format(*probes[-1]))
    larger = range(2 * _CONTEXT_STEP, full, _CONTEXT_STEP)
    fitting = bisect.bisect_left(larger, True, key=lambda context: not fits(context))
    return FittedServer(context=(1 + fitting) * _CONTEXT_STEP, probes=probes)
