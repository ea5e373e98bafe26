"""What a task of any format can do, once its cases have been read."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from pytest_rukh._core.errors import MeasurementError, NotApplicable
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Task, Template
from pytest_rukh._tasks.generate import (
    Ask,
    Asked,
    Asking,
    Generations,
    distinct_passes,
    generate,
    hear_the_server_first,
    is_recorded,
    need_a_language_model,
    recorded_answers,
)

T = TypeVar("T")
Evidence = Mapping[str, Any]
_ROWS_IN_MEMORY = 8


class LoadedTask(ABC):
    """Its subclass's ``read`` gives plain JSON, from which every worker makes the same task."""

    task: Task
    cases: Sequence[Asked]
    calls_tools = False
    all_tasks: Callable[[], list["LoadedTask"]]  # of its suite

    def __init__(self, name: str, read: Mapping[str, Any]) -> None:
        self.name = name
        self.fingerprint: str = read["fingerprint"]
        self.later_ids: list[str] = read["later_ids"]
        self.passed_over: list[str] = read.get("passed_over", [])
        self._recent: dict[str, Any] = {}

    @functools.cached_property
    def questions(self) -> dict[str, str]:
        """A hash of what each case shows the model, by its id."""
        return {case.id: digest(case.question())[:12] for case in self.cases}

    @abstractmethod
    def views(self) -> list[str]:
        """The names of its scores, the headline's being empty."""

    def baselines(self) -> Sequence[str] | None:
        """None where it has no labels to shuffle."""
        return None

    @abstractmethod
    def instrument(self) -> dict[str, Any]:
        """Under ``asked`` stands whatever cannot change without asking the models again."""

    @abstractmethod
    def asker(self, model: ModelUnderTest, sampling: Sampling, template: Template) -> Ask:
        """What puts some of its cases to a model. Raises where that model cannot be asked."""

    def sampling_for(self, sampling: Sampling) -> Sampling:
        """One spelling for samplings that give the same replies."""
        return Sampling() if sampling.is_greedy else sampling

    @abstractmethod
    def score(
        self, model: ModelUnderTest, view: str, sampling: Sampling, template: Template
    ) -> Result: ...

    @abstractmethod
    def judged_again(
        self, context: RunContext, saved: Sequence[Sequence[Evidence]], template: Template
    ) -> Callable[[str], Result]:
        """Each score by its name, from the records of each case's passes."""

    def references(self, context: RunContext) -> Result:  # noqa: ARG002
        raise NotApplicable("it has no reference solutions")

    def empty_deliveries(self, context: RunContext) -> Result:  # noqa: ARG002
        raise NotApplicable("it has no reference solutions")

    def _once(
        self,
        what: str,
        model: ModelUnderTest,
        asked: tuple[Sampling, Template],
        make: Callable[[], T],
    ) -> T:
        """The scores of one row are tests that follow each other, and share their work."""
        row = [model.name, model.seed, model.replica, *(one.model_dump() for one in asked)]
        if (key := digest([what, row])) not in self._recent:
            try:
                self._recent[key] = make()
            except MeasurementError as error:  # or each of its scores would wait out a time limit
                self._recent[key] = error
            if len(self._recent) > _ROWS_IN_MEMORY:
                del self._recent[next(iter(self._recent))]
        found: T = self._recent[key]
        if isinstance(found, MeasurementError):
            raise found
        return found

    def generations(
        self, model: ModelUnderTest, sampling: Sampling, template: Template
    ) -> Generations[Any]:
        need_a_language_model(model)

        def asking(task: LoadedTask) -> Asking:
            drawn = task.sampling_for(sampling)
            passes = distinct_passes(model, drawn, task.task.passes)
            return task.asker(model, drawn, template), task.cases, passes

        def make() -> Generations[Any]:
            ask, cases, passes = asking(self)
            if is_recorded(model):
                return recorded_answers(model, self.name, cases, ask, passes)
            hear_the_server_first(
                model, [functools.partial(asking, one) for one in self.all_tasks()]
            )
            key = {"template": template.model_dump(), "sampling": drawn.model_dump()}
            return generate(model, cases, ask, passes, task=self.name, **key)

        drawn = self.sampling_for(sampling)
        return self._once("replies", model, (drawn, template), make)
