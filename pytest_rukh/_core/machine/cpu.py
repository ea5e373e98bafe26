"""The processor: which it is, and one busy worker for each of its cores.

A rung on the clock gets weaker when it shares its core, and nothing else gets faster.
"""

import contextlib
import hashlib
import multiprocessing
import os
import platform
import re
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from filelock import BaseFileLock, FileLock, Timeout

_CPU_INFO = Path("/proc/cpuinfo")
_CALLS_A_FORK = 200
T = TypeVar("T")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):  # a container's quota, as "200000 100000"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return max(1, min(cores or 1, quota // period))
    return cores or 1


def own_cores() -> int:
    """This process's share of them among the workers of ``-n``, or what OMP_NUM_THREADS allows."""
    share = max(1, usable_cores() // int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return min(share, int(allowed)) if allowed.isdigit() else share


def computed_ahead(calls: Sequence[Callable[[], T]], cores: int) -> Sequence[Callable[[], T]]:
    """Calls that give or raise the same. Many are first made in forks, so they must be pure."""
    forks = min(cores, len(calls) // _CALLS_A_FORK)
    if forks < 2 or sys.platform != "linux":
        return calls
    with (
        warnings.catch_warnings(action="ignore"),  # of other threads, whose locks no fork takes
        ProcessPoolExecutor(forks, multiprocessing.get_context("fork"), _end_with_parent) as pool,
    ):
        results = pool.map(_or_none, calls, chunksize=_CALLS_A_FORK // 4)
        pairs = zip(calls, results, strict=True)
        return [call if found is None else partial(found.__getitem__, 0) for call, found in pairs]


def _end_with_parent() -> None:
    """Even if that is killed. A fork holds its parent's locks, and the next run would wait."""

    def end() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=end, daemon=True).start()


def _or_none(call: Callable[[], T]) -> list[T] | None:
    with contextlib.suppress(Exception):  # it is made again, where its error is expected
        return [call()]
    return None


class Cores:
    def __init__(self, folder: Path) -> None:
        host = socket.gethostname()
        self._locks = [FileLock(folder / f"{host}-core-{n}.lock") for n in range(usable_cores())]
        self._held: BaseFileLock | None = None

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self._take()
        try:
            yield
        finally:
            self._give()

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """Lets another worker have our core while we wait for it."""
        had_one = self._give()
        yield
        if had_one:
            self._take()

    def _take(self) -> None:
        while True:
            for lock in self._locks:
                with contextlib.suppress(Timeout):
                    lock.acquire(blocking=False)
                    self._held = lock
                    return
            time.sleep(0.03)

    def _give(self) -> bool:
        held, self._held = self._held, None
        if held:
            held.release()
        return held is not None


@cache
def processor_id() -> str:
    """Its name and a hash of its instruction sets: virtual machines often share one name."""
    if not _CPU_INFO.exists():
        return f"{platform.processor()} on {platform.node()}"
    first = _CPU_INFO.read_text().partition("\n\n")[0]
    fields = dict(re.findall(r"(?m)^(.+?)\s*: (.*)$", first))
    features = fields.get("flags") or fields.get("Features", "")
    name = fields.get("model name", platform.machine())
    return f"{name} ({hashlib.sha256(features.encode()).hexdigest()[:8]})"
