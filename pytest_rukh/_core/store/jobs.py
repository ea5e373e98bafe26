"""Jobs, the shards that work is cut into, and a store of their results in memory."""

import contextlib
import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._core.store.hashing import digest

T = TypeVar("T")
_FILES_REMEMBERED = 16
# Shared by every run of this process, so that a training loop parses its data once.
_read_from_files: dict[str, Any] = {}


@dataclass(frozen=True)
class Job(Generic[T]):
    """A shard of work. Its key holds everything that can change the result, which is plain JSON."""

    key: Mapping[str, object]
    compute: Callable[[], T]
    this_run_only: bool = False
    reads_files: bool = False


def as_stored(result: object) -> Any:
    """The result after a trip through JSON, so that a new one and a stored one cannot differ."""
    return json.loads(json.dumps(result, allow_nan=False))


class JobStore:
    """Computes each job once. ``root`` is None for a store that writes nothing."""

    root: Path | None = None
    scratch: Path | None = None  # for this run alone
    fresh = False
    run_id = ""
    on_progress: Callable[[int, int], None] | None = None
    meanwhile: Callable[[], None] | None = None  # called once, before a wait for another worker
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

    def largest_first(self, jobs: Sequence[Job[T]], sizes: Sequence[int]) -> list[T]:
        """The results, with the small jobs done last so that the workers end together."""
        order = sorted(range(len(jobs)), key=lambda number: -sizes[number])
        done = dict(zip(order, self.gather([jobs[number] for number in order]), strict=True))
        return [done[number] for number in range(len(jobs))]

    def one_by_one(self, jobs: Sequence[Job[T]]) -> Iterator[T]:
        """The results, for a reader that may stop early, as a sequential test does."""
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


def even_shards(count: int, largest: int, start: int = 0) -> list[range]:
    """As few shards as will do, and alike, so that no batch is needlessly small."""
    shards = math.ceil(count / largest)
    edges = (start + count * number // shards for number in range(1, shards + 1))
    return [range(*pair) for pair in itertools.pairwise([start, *edges])]


def growing_shards(count: int, largest: int) -> list[range]:
    """Cut at 10 and at multiples of 25, whatever the count, so a longer run reuses a shorter one.

    Where ``largest`` is 50 or more, as on a GPU, the stretches double until they reach it.
    """
    edges, longest = [0, 10, 25], max(largest // 25, 1) * 25
    while edges[-1] < count:
        edges.append(edges[-1] + min(edges[-1], longest))
    shards = []
    for start, end in itertools.pairwise(edges):
        shards += even_shards(end - start, largest, start)
    return [range(one.start, min(one.stop, count)) for one in shards if one.start < count]


class MemoryStore(JobStore):
    def __init__(self) -> None:
        self._results: dict[str, Any] = {}
        self._failures: dict[str, MeasurementError] = {}

    def _gather(self, jobs: Sequence[Job[T]]) -> list[T]:
        results: list[T] = []
        for job in jobs:
            self._advance(len(results), len(jobs))
            results.append(self._result(job))
        return results

    def _result(self, job: Job[T]) -> Any:
        name = digest(job.key)
        if name in self._failures:
            raise self._failures[name]
        known = _read_from_files if job.reads_files else self._results
        if name not in known:
            try:
                known[name] = as_stored(job.compute())
            except MeasurementError as error:
                self._failures[name] = error
                raise
        result = known[name] = known.pop(name)  # the most recently used goes last
        if len(_read_from_files) > _FILES_REMEMBERED:
            del _read_from_files[next(iter(_read_from_files))]
        return result
