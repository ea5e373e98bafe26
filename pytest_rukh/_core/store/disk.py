"""The store on disk: one file for each result, claimed by a lock and published by a rename."""

import contextlib
import hashlib
import json
import os
import socket
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
from filelock import FileLock, Timeout

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._core.files import write_atomically
from pytest_rukh._core.machine.cpu import Cores
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.store.jobs import Job, JobStore, as_stored
from pytest_rukh._core.store.scratch import Scratch

_CHECKSUM_BYTES = 32
FORMAT = 1
DEFAULT_STORE = ".rukh-store"
T = TypeVar("T")
_MISSING: Any = object()


def _checksum(path: Path, body: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + body).digest()


def write_entry(path: Path, value: object) -> None:
    body = zlib.compress(json.dumps(value, allow_nan=False).encode(), 1)
    write_atomically(path, _checksum(path, body) + body)


def read_entry(path: Path, missing: object = None, *, touch: bool = False) -> Any:
    """An entry, or ``missing`` if it is damaged or misplaced. ``touch`` keeps it from `prune`."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return missing
    if touch:
        with contextlib.suppress(OSError):
            os.utime(path)
    checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return json.loads(zlib.decompress(body)) if checksum == _checksum(path, body) else missing


def cache_folder() -> Path:
    return Path(os.environ.get("RUKH_CACHE") or platformdirs.user_cache_path("pytest-rukh"))


class Store(JobStore):
    """The results on disk. A ``fresh`` store reads only this run's, which replace earlier ones."""

    def __init__(self, root: Path, run_id: str, *, fresh: bool = False) -> None:
        self.root, self.run_id, self.fresh = root, run_id, fresh
        self.looks_ahead, self.shares_failures = False, True
        self._kept = root / f"v{FORMAT}"
        self._run = Scratch(root, run_id)
        self.scratch: Path = self._run.path
        if not (root / ".gitignore").exists() and root.name == DEFAULT_STORE:
            (root / ".gitignore").write_text("*\n")
        self._cores = Cores(self.scratch)
        self._machine = FileLock(root / f"{socket.gethostname()}.lock")

    def _gather(self, jobs: Sequence[Job[T]]) -> list[T]:
        """Does the jobs that nobody has claimed, then waits for the rest."""
        results: dict[int, T] = {}
        for wait in False, True:
            for number, job in enumerate(jobs):
                if number in results:
                    continue
                self._advance(len(results), len(jobs))
                if (result := self._attempt(job, wait=wait)) is not _MISSING:
                    results[number] = result
        return [results[number] for number in range(len(jobs))]

    def _work_ahead(self, wanted: Job[T], later: Sequence[Job[T]]) -> None:
        """Does later jobs for as long as another worker has the wanted one."""
        if not self.looks_ahead:
            return
        for job in later:
            if self._attempt(wanted, wait=False) is not _MISSING:
                return
            with contextlib.suppress(Exception):  # it counts only if that job comes to be wanted
                self._attempt(job, wait=False)

    def working(self, *, alone: bool) -> contextlib.AbstractContextManager[object]:
        return self._machine if alone else self._cores.held()

    def close(self) -> None:
        self._run.close()

    def _attempt(self, job: Job[T], *, wait: bool) -> Any:
        name = digest(job.key)
        if (result := self._find(job, name)) is not _MISSING:
            return result
        folder = self.scratch if self.fresh or job.this_run_only else self._kept_path(name).parent
        folder.mkdir(parents=True, exist_ok=True)
        # The system frees the lock when its holder dies, and the next in line does the job.
        lock = FileLock(folder / f"{name}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if not wait:
                return _MISSING
            meanwhile, self.meanwhile = self.meanwhile, None
            if meanwhile:
                meanwhile()
            with self._cores.lent():
                lock.acquire(poll_interval=0.02)
        try:
            if (result := self._find(job, name)) is not _MISSING:
                return result
            result = self._compute(job, name)
            if not job.this_run_only:
                write_entry(self._kept_path(name), result)
            if self.fresh or job.this_run_only:
                write_entry(self.scratch / name, result)
            return as_stored(result)
        finally:
            lock.release()

    def _kept_path(self, name: str) -> Path:
        return self._kept / name[:2] / name

    def _find(self, job: Job[T], name: str) -> Any:
        result = read_entry(self.scratch / name, _MISSING)
        if result is _MISSING and not self.fresh and not job.this_run_only:
            return read_entry(self._kept_path(name), _MISSING, touch=True)
        return result

    def _compute(self, job: Job[T], name: str) -> T:
        """Does a job. A failure is kept for this run, or each test would wait out its timeout."""
        failure = self.scratch / f"{name}.failed"
        if failure.exists():
            raise MeasurementError(failure.read_text(encoding="utf-8"))
        try:
            return job.compute()
        except MeasurementError as error:
            if self.shares_failures:
                write_atomically(failure, str(error).encode(errors="replace"))
            raise
