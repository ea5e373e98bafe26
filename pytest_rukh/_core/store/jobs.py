"""Jobs, and what any store of their results can do."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Job(Generic[T]):
    """A shard of work. Its key holds everything that can change the result, which is plain JSON."""

    key: Mapping[str, object]
    compute: Callable[[], T]
    this_run_only: bool = False
    reads_files: bool = False


def as_stored(result: object) -> Any:
    """Through JSON, so that a new result and a stored one cannot differ."""
    return json.loads(json.dumps(result, allow_nan=False))


class JobStore:
    """Computes each job once. ``root`` is None for a store that writes nothing."""

    root: Path | None = None
    scratch: Path | None = None  # for this run alone
    fresh = False
    run_id = ""
    on_progress: Callable[[int, int], None] | None = None
    _watched: list[Job[Any]] | None = None

    @contextlib.contextmanager
    def watching(self) -> Iterator[list[Job[Any]]]:
        """Lists the jobs whose results are asked for, whether or not they need computing."""
        self._watched = []
        try:
            yield self._watched
        finally:
            self._watched = None

    def get(self, job: Job[T]) -> T:
        return self.gather([job])[0]

    def gather(self, jobs: Sequence[Job[T]]) -> list[T]:
        if self._watched is not None:
            self._watched += jobs
        return self._gather(jobs)

    def one_by_one(self, jobs: Sequence[Job[T]]) -> Iterator[T]:
        """For a reader that may stop early, as a sequential test does."""
        for number, job in enumerate(jobs):
            self._work_ahead(job, jobs[number + 1 :])
            yield self.get(job)

    def _work_ahead(self, wanted: Job[T], later: Sequence[Job[T]]) -> None:
        pass

    def _gather(self, jobs: Sequence[Job[T]]) -> list[T]:
        raise NotImplementedError

    def working(self, *, alone: bool) -> contextlib.AbstractContextManager[object]:  # noqa: ARG002
        """Waits for a core or, with ``alone``, for the whole machine."""
        return contextlib.nullcontext()

    def close(self) -> None:
        pass

    def _advance(self, done: int, total: int) -> None:
        if self.on_progress and total > 1:
            self.on_progress(done, total)
