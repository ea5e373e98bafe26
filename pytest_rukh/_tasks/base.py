"""The base class of every kind of task, and finding a suite's task by its name."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from pytest_rukh._core.errors import InputError, MeasurementError, NotApplicable
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._models.language.base import LanguageModel
from pytest_rukh._suite.model_spec import ModelSpec
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Task, Template
from pytest_rukh._tasks.aggregate import TaskScores, pass_at
from pytest_rukh._tasks.formats.case_file import cases_path, outline_of
from pytest_rukh._tasks.prompts.templates import find_template

T = TypeVar("T")
# The keys of a task's instrument that cannot change without asking the models again.
ASKING_KEYS = {
    *("choose_by", "environment", "few_shot", "instruction", "labels", "max_tokens", "max_turns"),
    *("passes", "retries", "shuffle", "style", "wording"),
}
SHARD_CASES = 16  # asked together, and so the most that can share the reading of a prompt
_RESULTS_IN_MEMORY = 8


class AnyCase(Protocol):
    id: str

    def question(self) -> dict[str, Any]:
        """What the model is shown, as opposed to what it is judged against."""


class Asking(NamedTuple):
    """Which model is asked, and how."""

    model: ModelUnderTest
    sampling: Sampling
    template: Template

    @classmethod
    def of(cls, model: ModelUnderTest, sampling: Sampling) -> Self:
        """Asking a model in its own template."""
        suite = model.context.suite
        return cls(model, sampling, find_template(suite.models[model.name].template, suite.folder))

    @property
    def spec(self) -> ModelSpec:
        return self.model.context.suite.models[self.model.name]

    @property
    def is_recorded(self) -> bool:
        return self.spec.loaded_by.name == "generations"


class LoadedTask(ABC):
    """A task whose cases have been read. A kind of task says how to read, ask and judge them."""

    version: int  # of its judge: raised when the same model would get another score
    cases: Sequence[AnyCase]
    categories: Sequence[str] = ()
    calls_tools = takes_a_wording = False
    has_references = False  # its controls are then a reference solution and doing nothing
    weighs = False  # it asks for log-probabilities, which no sampling changes
    test_sets: Sequence[str] = ("",)  # what the names of its pass@j begin with
    own_costs: Sequence[str] = ()
    shard_cases = SHARD_CASES
    locate = staticmethod(cases_path)

    def __init__(self, name: str, settings: Task, read: Mapping[str, Any]) -> None:
        self.name, self.settings = name, settings
        self.fingerprint: str = read["fingerprint"]
        self.has_more: bool = read["has_more"]  # than its `limit` or `sample`
        self.file_notes: list[str] = read.get("notes", [])
        self.file_flags: list[str] = read.get("flags", [])
        self.account: dict[str, Any] = read.get("account", {})  # of its data, for the report
        self._recent: dict[str, Any] = {}

    @classmethod
    @abstractmethod
    def read(cls, name: str, settings: Any) -> dict[str, Any]:
        """Plain JSON with a ``fingerprint`` and ``has_more``, from which each worker makes one."""

    @abstractmethod
    def instrument(self) -> dict[str, Any]:
        """The settings that shape its scores. A new key counts only when it is set."""

    @abstractmethod
    def ask(self, model: LanguageModel, cases: Sequence[Any], asking: Asking) -> list[Any]:
        """What the model answers to each of these cases, as plain JSON."""

    @abstractmethod
    def judge(
        self, context: RunContext, answers: Sequence[Any], template: Template, replica: int = 0
    ) -> TaskScores:
        """Scores ``answers``, which holds for each case what ``ask`` gave in each pass."""

    def check_models(self, models: Mapping[str, ModelSpec]) -> None:  # noqa: B027
        """Raises before any work if it cannot be put to these models."""

    def answer_in(self, evidence: Mapping[str, Any]) -> Any:
        """What ``ask`` gave, from the record of one pass."""
        return evidence["replies"]

    def own_views(self) -> Sequence[str]:
        """The names of the scores that its kind adds to those of any task."""
        return ()

    def baselines(self) -> Sequence[str] | None:
        """The names of its blind baselines. None where it has no answers to shuffle."""
        return None

    def blind(self, asking: Asking) -> TaskScores:  # noqa: ARG002
        raise NotApplicable("it has no blind baselines")

    def references(self, context: RunContext) -> Result:  # noqa: ARG002
        raise NotApplicable("it has no reference solutions")

    def empty_deliveries(self, context: RunContext) -> Result:  # noqa: ARG002
        raise NotApplicable("it has no reference solutions")

    def check_references(self, context: RunContext) -> None:
        """Raises if a reference solution fails, which would read as a model that fails."""
        if self.has_references and (failure := self.references(context).failure):
            raise MeasurementError(f"no model is judged, because {failure}")

    def views(self, passes: int = 1, gated: Collection[str] = ()) -> list[str]:
        """The names of its scores, for a model with so many passes. The headline's is empty."""
        passes = max(passes, self.settings.passes)
        over_passes = ["any", "all", "majority"] if passes > 1 else []
        over_passes += [f"{tests}{at}" for tests in self.test_sets for at in pass_at(passes, gated)]
        if taken := set(self.categories).intersection([*over_passes, *self.own_views()]):
            cause = f"the category {min(taken)!r} is the name of a score; rename it"
            raise InputError(f"task {self.name}: {cause}")
        return ["", *over_passes, *self.own_views(), *self.categories]

    @functools.cached_property
    def questions(self) -> dict[str, str]:
        """A hash of what each case shows the model, by its id."""
        return {case.id: digest(case.question())[:12] for case in self.cases}

    @functools.cached_property
    def ids_in_file(self) -> set[str]:
        """The id of every case in its file, also beyond its ``limit``."""
        if not self.has_more:
            return set(self.questions)
        return {case.id for case in outline_of(self.settings, self.locate(self.settings.path))}

    def once(self, what: str, asking: Asking, make: Callable[[], T]) -> T:
        """What ``make`` gives, kept for the tests of the same row, which follow each other."""
        model, sampling, template = asking
        row = [model.name, model.seed, model.replica, sampling.model_dump(), template.model_dump()]
        if (key := digest([what, row])) not in self._recent:
            try:
                self._recent[key] = make()
            except MeasurementError as error:  # or each of its scores would wait out a time limit
                self._recent[key] = error
            if len(self._recent) > _RESULTS_IN_MEMORY:
                del self._recent[next(iter(self._recent))]
        found: T = self._recent[key]
        if isinstance(found, MeasurementError):
            raise found
        return found


def task_named(context: RunContext, name: str) -> LoadedTask:
    """A suite's task. It is read once a run, so that every worker has the same cases."""

    def load() -> LoadedTask:
        settings = context.suite.tasks[name].seeded(context.suite.seed)
        kind = settings.declared.kind
        assert kind
        read = context.kept(lambda: kind.read(name, settings), cases=name, this_run_only=True)
        task: LoadedTask = kind(name, settings, read)
        task.views()  # which refuses a category with the name of a score
        return task

    return context.remember(("task", name), load)
