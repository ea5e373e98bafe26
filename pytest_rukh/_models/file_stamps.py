"""Reading files that something else, such as a training run, may overwrite at any moment."""

import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._core.store.hashing import stamp
from pytest_rukh._core.store.jobs import Job, JobStore

T = TypeVar("T")
HOST = socket.gethostname()


class SteadyFiles:
    def __init__(self, store: JobStore) -> None:
        self._store = store

    def stamps(self, paths: Sequence[Path]) -> list[list[object]]:
        """The files as this machine's first worker to look at them saw them."""
        key = {"stamps": [HOST, *map(str, paths)]}
        return self._store.get(Job(key, lambda: [*map(stamp, paths)], this_run_only=True))

    def reading(self, paths: Sequence[Path], read: Callable[[], T]) -> T:
        """What ``read`` gives, if the files are afterwards still as the run first saw them."""
        first_seen = self.stamps(paths)
        result = read()
        for path, before in zip(paths, first_seen, strict=True):
            if not path.exists() or stamp(path) != before:
                raise MeasurementError(f"{path} changed during the run; measure a copy of it")
        return result
