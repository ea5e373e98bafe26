"""A model's raw replies to a task, in shards that workers share, with what they cost."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from pytest_rukh._core.errors import MeasurementError, NotApplicable
from pytest_rukh._models.bench import Subject
from pytest_rukh._models.language.base import LanguageModel
from pytest_rukh._models.language.cached import CachedModel, Expense, ServerHeard
from pytest_rukh._models.language.recorded import RecordedModel
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.served import ServedSpec

_SHARD_CASES = 16


class Asked(Protocol):
    id: str

    def question(self) -> dict[str, Any]: ...


C = TypeVar("C")
A = TypeVar("A")


Ask = Callable[[LanguageModel, Any], list[Any]]
Asking = tuple[Ask, Sequence[Any], int]  # with the cases, and the number of passes


class Spent(NamedTuple):
    """Kept apart from the replies, which twins compare. ``expenses`` has a list for each pass."""

    expenses: list[list[Expense]]

    @property
    def requests(self) -> list[Expense]:
        return [expense for one_pass in self.expenses for expense in one_pass]


class Generations(NamedTuple, Generic[A]):
    """``answers`` holds, for each case, what each pass gave."""

    answers: list[list[A]]
    spent: Spent


def is_recorded(subject: Subject) -> bool:
    return subject.bench.suite.models[subject.name].loaded_by.name == "generations"


def distinct_passes(subject: Subject, sampling: Sampling, passes: int) -> int:
    """One, where every pass would be the very same request."""
    spec = subject.bench.suite.models[subject.name]
    if is_recorded(subject):
        return passes
    if isinstance(spec, ServedSpec):
        is_fixed = spec.sampled(sampling).is_greedy or spec.options.get("seed") is not None
        return 1 if is_fixed else passes
    return 1 if sampling.is_greedy else passes


def need_a_language_model(subject: Subject) -> None:
    if not subject.bench.facts(subject.name)["reads_text"]:
        raise NotApplicable("only a language model can answer a task")


def recorded_answers(
    subject: Subject,
    task: str,
    cases: Sequence[Asked],
    ask: Callable[[LanguageModel, Any], list[A]],
    passes: int,
) -> Generations[A]:
    model = subject.bench.language_model(subject.name)
    assert isinstance(model, RecordedModel)
    names = [case.id for case in cases]
    by_pass = [ask(model.answering(task, names, n + 1), cases) for n in range(passes)]
    return Generations([list(answers) for answers in zip(*by_pass, strict=True)], Spent([]))


def generate(
    subject: Subject,
    cases: Sequence[C],
    ask: Callable[[LanguageModel, Sequence[C]], list[A]],
    passes: int,
    **key: Any,
) -> Generations[A]:
    """``key`` tells ``ask`` from others of this run. Only replies outlast it, by their requests."""
    need_a_language_model(subject)
    spec = subject.bench.suite.models[subject.name]
    size = _SHARD_CASES * (spec.concurrency if isinstance(spec, ServedSpec) else 1)

    def compute(start: int, pass_number: int) -> dict[str, Any]:
        model = CachedModel(subject, pass_number, timed=_is_timed(subject))
        return {"answers": ask(model, cases[start : start + size]), "expenses": model.expenses}

    shards = [(start, n + 1) for n in range(passes) for start in range(0, len(cases), size)]
    jobs = [
        subject.job(functools.partial(compute, *shard), shard=shard, seed=subject.seed, **key)
        for shard in shards
    ]
    done = subject.bench.store.gather(
        [dataclasses.replace(job, this_run_only=True) for job in jobs]
    )
    answers: list[list[A]] = [[] for _ in cases]
    spent = Spent([[] for _ in range(passes)])
    for (start, pass_number), shard in zip(shards, done, strict=True):
        for number, answer in enumerate(shard["answers"], start):
            answers[number].append(answer)
        spent.expenses[pass_number - 1] += (Expense(*one) for one in shard["expenses"])
    return Generations(answers, spent)


def _is_timed(subject: Subject) -> bool:
    """A paid service is never asked again for the sake of its timing."""
    suite = subject.bench.suite
    spec = suite.models[subject.name]
    if suite.evals.cost is None or not isinstance(spec, ServedSpec) or spec.starts_a_server:
        return suite.evals.cost is not None
    return subject.bench.language_model(subject.name).is_local and not spec.price


def hear_the_server_first(subject: Subject, askings: Iterable[Callable[[], Asking]]) -> None:
    """Before any kept reply is scored, sends one request that is due anyway, if there is one.

    Its reply shows whether the server still has the model that gave the kept ones.
    """
    timed = _is_timed(subject)

    def trial() -> None:
        with contextlib.suppress(ServerHeard):
            for asking in askings:
                with contextlib.suppress(NotApplicable, MeasurementError):  # its own test says so
                    ask, cases, passes = asking()
                    for number in range(passes):
                        ask(CachedModel(subject, number + 1, timed=timed, trial=True), cases)

    if CachedModel(subject).may_be_stale:
        subject.bench.kept(trial, heard=subject.name, this_run_only=True)
