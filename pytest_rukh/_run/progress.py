"""Saying what is being measured and how long it has left, since one test can last minutes."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from pytest_rukh._core.store.jobs import JobStore

_EVERY_S = 15


def say_on_stderr(text: str) -> None:
    print(text, file=sys.stderr)


@contextlib.contextmanager
def reporting_activity(store: JobStore, what: str) -> Iterator[None]:
    """Keeps a file up to date, where whoever prints the progress finds it."""
    if not store.scratch:
        yield
        return
    file, started = store.scratch / f"{os.getpid()}.activity", time.monotonic()

    def write(done: int, total: int) -> None:
        nonlocal started
        if not done:
            started = time.monotonic()
        text = activity_text(what, done, total, time.monotonic() - started)
        with contextlib.suppress(OSError):  # on a full disk, the work itself will say so
            file.write_text(text, encoding="utf-8")

    write(0, 0)
    store.on_progress = write
    try:
        yield
    finally:
        store.on_progress = None
        file.unlink(missing_ok=True)


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes}:{seconds:02}"


def activity_text(what: str, done: int, total: int, seconds: float) -> str:
    """What one process is doing, whose ``done`` batches took so many ``seconds``."""
    if not total:
        return what
    left = f", about {_clock(seconds / done * (total - done))} left" if done else ""
    return f"{what}, {done} of {total} batches{left}"


def progress_line(scratch: Path, seconds: float, tests_done: int, tests: int) -> str:
    activities = []
    for file in sorted(scratch.glob("*.activity")):
        with contextlib.suppress(OSError):  # its test has just ended
            activities.append(file.read_text(encoding="utf-8", errors="replace"))
    doing = "; ".join(dict.fromkeys(filter(None, activities))) or "starting"
    return f"rukh {_clock(seconds)}, {tests_done} of {tests} tests done. Now: {doing}"


class Progress:
    """A thread that prints the progress. ``count`` gives the tests done, and their total."""

    def __init__(
        self, scratch: Path, count: Callable[[], tuple[int, int]], descriptor: int
    ) -> None:
        self._scratch, self._count, self._stopped = scratch, count, threading.Event()
        # A copy made now, because pytest points the real one at a file while a test runs.
        self._terminal = os.dup(descriptor)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        os.close(self._terminal)

    def _run(self) -> None:
        started = time.monotonic()
        while not self._stopped.wait(_EVERY_S):
            line = progress_line(self._scratch, time.monotonic() - started, *self._count())
            os.write(self._terminal, f"\n{line}\n".encode())
