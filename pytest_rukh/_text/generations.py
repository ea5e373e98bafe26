"""A model's raw replies to a task as jobs for the store, with what each shard cost."""

import functools
import socket
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypedDict, TypeVar

from pytest_rukh._bench.bench import Subject
from pytest_rukh._errors import NotApplicable
from pytest_rukh._language.base import LanguageModel, Timing
from pytest_rukh._language.recorded import RecordedModel
from pytest_rukh._store.hashing import digest
from pytest_rukh._text.judge import Reply

_SHARD_CASES = 16


class Asked(Protocol):
    id: str

    def question(self) -> dict[str, Any]: ...


C = TypeVar("C", bound=Asked)


class Spent(TypedDict):
    """Kept apart from the replies, which twins compare."""

    seconds: float
    timings: list[Timing]
    peak_memory: tuple[str, int] | None
    hardware: dict[str, Any] | None


class Generations(NamedTuple):
    replies: list[list[Reply]]
    spent: list[Spent]


def generate(
    subject: Subject,
    cases: Sequence[C],
    ask: Callable[[LanguageModel, Sequence[C]], list[list[Reply]]],
    **key: Any,
) -> Generations:
    """``key`` holds whatever else shapes ``ask``."""
    bench, timed = subject.bench, subject.bench.suite.evals.cost is not None
    if not bench.facts(subject.name)["reads_text"]:
        raise NotApplicable("it is no language model")
    machine = _machine() if timed else None

    def compute(shard: Sequence[C]) -> tuple[list[list[Reply]], Spent]:
        if isinstance(model := bench.language_model(subject.name), RecordedModel):
            model.check_covers([case.id for case in cases])
        model.take_timings()
        started, replies = time.perf_counter(), ask(model, shard)
        elapsed, timings = time.perf_counter() - started, model.take_timings()
        seconds = sum(timing["seconds"] for timing in timings) or elapsed
        peak = model.peak_memory()
        return replies, Spent(seconds=seconds, timings=timings, peak_memory=peak, hardware=machine)

    # Times taken on another machine, or beside other work, are not this run's cost.
    key |= {"seed": subject.seed, "timed_on": machine and [machine, socket.gethostname()]}
    shards = [cases[at : at + _SHARD_CASES] for at in range(0, len(cases), _SHARD_CASES)]
    jobs = [
        subject.job(
            functools.partial(compute, s), cases=digest([[c.id, c.question()] for c in s]), **key
        )
        for s in shards
    ]
    done = bench.store.gather(jobs)
    return Generations([steps for shard, _ in done for steps in shard], [s for _, s in done])


def _machine() -> dict[str, Any]:
    from pytest_rukh._machine.memory import hardware

    return hardware()
