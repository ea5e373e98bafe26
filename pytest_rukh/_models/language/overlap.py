"""Working on several requests at once."""

from collections.abc import Callable, Sequence
from concurrent import futures
from typing import TypeVar

T = TypeVar("T")
_GRACE_S = 3  # after Ctrl-C, for replies that are on their way and already paid for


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
