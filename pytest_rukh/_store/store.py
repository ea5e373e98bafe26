"""Computes each job once: the cache, the resume log and the channel between workers."""

import contextlib
import hashlib
import json
import os
import socket
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import platformdirs
from filelock import FileLock, Timeout

from pytest_rukh._errors import MeasurementError
from pytest_rukh._files import write_atomically
from pytest_rukh._machine.cores import Cores
from pytest_rukh._store.hashing import digest
from pytest_rukh._store.scratch import Scratch

FORMAT = 1
DEFAULT_STORE = ".rukh-store"
T = TypeVar("T")
_MISSING: Any = object()


@dataclass(frozen=True)
class Job(Generic[T]):
    """A shard of work. Its key holds everything that can change the result, which is plain JSON."""

    key: Mapping[str, object]
    compute: Callable[[], T]
    this_run_only: bool = False


def cache_folder() -> Path:
    return Path(os.environ.get("RUKH_CACHE") or platformdirs.user_cache_path("pytest-rukh"))


class Store:
    """With ``fresh``, only what this run computed is read; it still replaces what was there."""

    def __init__(self, root: Path, run_id: str, *, fresh: bool = False) -> None:
        self._kept = root / f"v{FORMAT}"
        self._run, self._fresh = Scratch(root, run_id), fresh
        self.scratch = self._run.path
        if not (root / ".gitignore").exists() and root.name == DEFAULT_STORE:
            (root / ".gitignore").write_text("*\n")
        self.cores = Cores(self.scratch)
        self.machine = FileLock(root / f"{socket.gethostname()}.lock")  # for one test at a time

    def get(self, job: Job[T]) -> T:
        return self.gather([job])[0]

    def gather(self, jobs: Sequence[Job[T]]) -> list[T]:
        """Does the jobs that nobody has claimed, then waits for the rest."""
        results = [self._attempt(job, wait=False) for job in jobs]
        return [
            self._attempt(job, wait=True) if result is _MISSING else result
            for job, result in zip(jobs, results, strict=True)
        ]

    def jobs_done(self) -> int:
        """By all the workers of this run that share this store."""
        with contextlib.suppress(OSError):
            return (self.scratch / "done").stat().st_size
        return 0

    def close(self) -> None:
        self._run.close()

    def _attempt(self, job: Job[T], *, wait: bool) -> Any:
        name = digest(job.key)
        kept = self._kept / name[:2] / name
        path = self.scratch / name if self._fresh or job.this_run_only else kept
        if (result := _read(path)) is not _MISSING:
            return result
        path.parent.mkdir(parents=True, exist_ok=True)
        # The system frees the lock when its holder dies, and the next in line does the job.
        lock = FileLock(path.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if not wait:
                return _MISSING
            with self.cores.lent():
                lock.acquire(poll_interval=0.02)
        try:
            if (result := _read(path)) is not _MISSING:
                return result
            text = json.dumps(self._compute(job, name), allow_nan=False).encode()
            body = zlib.compress(text, 1)
            for target in {path} if job.this_run_only else {path, kept}:
                write_atomically(target, _checksum(name, body) + body)
            return json.loads(text)  # so that a new result and a stored one cannot differ
        finally:
            lock.release()

    def _compute(self, job: Job[T], name: str) -> T:
        """A failure is remembered for this run, or each test would wait out the same timeout."""
        failure = self.scratch / f"{name}.failed"
        if failure.exists():
            raise MeasurementError(failure.read_text(encoding="utf-8"))
        try:
            result = job.compute()
        except MeasurementError as error:
            write_atomically(failure, str(error).encode())
            raise
        with (self.scratch / "done").open("ab") as tally:
            tally.write(b".")
        return result


def _checksum(name: str, body: bytes) -> bytes:
    return hashlib.sha256(name.encode() + body).digest()


def _read(path: Path) -> Any:
    """A damaged or misplaced entry counts as missing, and is computed again."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return _MISSING
    checksum, body = content[:32], content[32:]
    return json.loads(zlib.decompress(body)) if checksum == _checksum(path.name, body) else _MISSING
