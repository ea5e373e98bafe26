"""A folder that lasts as long as its run, even one that is killed: the next run removes it."""

import contextlib
import shutil
import uuid
from pathlib import Path

from filelock import FileLock, Timeout

_PREFIX, _MARK = ".run-", "made-by-pytest-rukh"


class Scratch:
    """A run's folder. Each process holds a lock in it, which the system frees when it dies."""

    def __init__(self, parent: Path, run_id: str) -> None:
        self.path = parent / f"{_PREFIX}{run_id}"
        self.door = FileLock(parent / ".rukh.lock")
        self._alive = FileLock(self.path / f"{uuid.uuid4().hex}.alive", thread_local=False)
        parent.mkdir(parents=True, exist_ok=True)
        with self.door:
            self.path.mkdir(exist_ok=True)
            (self.path / _MARK).touch()
            self._alive.acquire()
            self._sweep()

    def close(self) -> None:
        self._alive.release()
        with contextlib.suppress(OSError), self.door:
            self._sweep()

    def _sweep(self) -> None:
        """Removes the folders that a run marked as its own, and that no process holds."""
        for mark in self.path.parent.glob(f"{_PREFIX}*/{_MARK}"):
            with contextlib.suppress(Timeout, OSError):
                folder = mark.parent
                for file in folder.glob("*.alive"):
                    with FileLock(file, blocking=False):
                        pass
                shutil.rmtree(folder)
