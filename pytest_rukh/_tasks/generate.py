"""A model's raw replies to a task, in shards that workers share, with what they cost."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from pytest_rukh._core.errors import MeasurementError, NotApplicable
from pytest_rukh._models.context import ModelUnderTest
from pytest_rukh._models.language.base import LanguageModel
from pytest_rukh._models.language.cached import CachedModel, Expense, ServerHeard
from pytest_rukh._models.language.recorded import RecordedModel
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.served_spec import ServedSpec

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


def is_recorded(model: ModelUnderTest) -> bool:
    return model.context.suite.models[model.name].loaded_by.name == "generations"


def distinct_passes(model: ModelUnderTest, sampling: Sampling, passes: int) -> int:
    """One, where every pass would be the very same request."""
    spec = model.context.suite.models[model.name]
    if is_recorded(model):
        return passes
    if isinstance(spec, ServedSpec):
        is_fixed = spec.sampled(sampling).is_greedy or spec.options.get("seed") is not None
        return 1 if is_fixed else passes
    return 1 if sampling.is_greedy else passes


def need_a_language_model(model: ModelUnderTest) -> None:
    if not model.context.facts(model.name)["reads_text"]:
        raise NotApplicable("only a language model can answer a task")


def recorded_answers(
    under_test: ModelUnderTest,
    task: str,
    cases: Sequence[Asked],
    ask: Callable[[LanguageModel, Any], list[A]],
    passes: int,
) -> Generations[A]:
    model = under_test.context.language_model(under_test.name)
    assert isinstance(model, RecordedModel)
    names = [case.id for case in cases]
    by_pass = [ask(model.answering(task, names, n + 1), cases) for n in range(passes)]
    return Generations([list(answers) for answers in zip(*by_pass, strict=True)], Spent([]))


def generate(
    under_test: ModelUnderTest,
    cases: Sequence[C],
    ask: Callable[[LanguageModel, Sequence[C]], list[A]],
    passes: int,
    **key: Any,
) -> Generations[A]:
    """``key`` tells ``ask`` from others of this run. Only replies outlast it, by their requests."""
    need_a_language_model(under_test)
    spec = under_test.context.suite.models[under_test.name]
    size = _SHARD_CASES * (spec.concurrency if isinstance(spec, ServedSpec) else 1)

    def compute(start: int, pass_number: int) -> dict[str, Any]:
        model = CachedModel(under_test, pass_number, timed=_is_timed(under_test))
        return {"answers": ask(model, cases[start : start + size]), "expenses": model.expenses}

    shards = [(start, n + 1) for n in range(passes) for start in range(0, len(cases), size)]
    jobs = [
        under_test.job(functools.partial(compute, *shard), shard=shard, seed=under_test.seed, **key)
        for shard in shards
    ]
    done = under_test.context.store.gather(
        [dataclasses.replace(job, this_run_only=True) for job in jobs]
    )
    answers: list[list[A]] = [[] for _ in cases]
    spent = Spent([[] for _ in range(passes)])
    for (start, pass_number), shard in zip(shards, done, strict=True):
        for number, answer in enumerate(shard["answers"], start):
            answers[number].append(answer)
        spent.expenses[pass_number - 1] += (Expense(*one) for one in shard["expenses"])
    return Generations(answers, spent)


def _is_timed(model: ModelUnderTest) -> bool:
    """A paid service is never asked again for the sake of its timing."""
    suite = model.context.suite
    spec = suite.models[model.name]
    if suite.evals.cost is None or not isinstance(spec, ServedSpec) or spec.starts_a_server:
        return suite.evals.cost is not None
    return model.context.language_model(model.name).is_local and not spec.price


def hear_the_server_first(model: ModelUnderTest, askings: Iterable[Callable[[], Asking]]) -> None:
    """Before any kept reply is scored, sends one request that is due anyway, if there is one.

    Its reply shows whether the server still has the model that gave the kept ones.
    """
    timed = _is_timed(model)

    def trial() -> None:
        with contextlib.suppress(ServerHeard):
            for asking in askings:
                with contextlib.suppress(NotApplicable, MeasurementError):  # its own test says so
                    ask, cases, passes = asking()
                    for number in range(passes):
                        ask(CachedModel(model, number + 1, timed=timed, trial=True), cases)

    if CachedModel(model).may_be_stale:
        model.context.kept(trial, heard=model.name, this_run_only=True)
