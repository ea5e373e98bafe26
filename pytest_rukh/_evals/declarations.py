"""Declaring an eval: its test, its settings, the data that it needs, and its metrics."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._core.results.about import CONTROL_QUESTIONS, About
from pytest_rukh._core.results.result import Result
from pytest_rukh._models.context import RunContext
from pytest_rukh._suite.fields import Section
from pytest_rukh._suite.gates import matches
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Data, Suite

TestFunction = Callable[..., object]
NEEDS = ("engine", *Data.kinds())
_NAME = r"[A-Za-z][\w-]*"
CHESS_BASELINES = ("random", "frequent", "longest")


def bundle() -> Path:
    """The folder that holds the bundled ``evals/`` and ``fixtures/``."""
    package = next(folder for folder in Path(__file__).parents if folder.name == "pytest_rukh")
    in_wheel = package / "_bundle"  # a checkout has the originals
    return in_wheel if in_wheel.is_dir() else package.parent


def bundled_tests(file: str) -> Path:
    return bundle() / "evals" / file


@dataclass(frozen=True, kw_only=True)
class Metric(About):
    """One number that an eval records.

    A ``*`` in its name stands for any text, which ``{}`` repeats in its title and its place.
    ``measure(model, sampling, name)`` is what `Model.measure` calls.
    """

    higher_is_better: bool | None = True
    is_rate: bool = False
    measure: Callable[[Any, Sampling, str], Result] | None = field(default=None, repr=False)

    def about(self, name: str, eval_name: str) -> About:
        before, _, after = self.name.partition("*")
        part = name.removeprefix(before).removesuffix(after)
        fields = {one.name: getattr(self, one.name) for one in dataclasses.fields(About)}
        for key in "title", "of", "line", "column":
            fields[key] = fields[key].replace(self.name, name).replace("{}", part)
        fields["eval"] = eval_name
        return About(**fields)


class Part(NamedTuple):
    """One value of a fixture such as ``rukh_band``. Controls and twins need a ``whole`` score."""

    name: str
    value: Any
    whole: bool = False


@dataclass
class Preparation:
    """What is settled before any work. Each eval adds to it.

    The ``instrument`` is all that must be equal for two runs to compare. ``data`` accounts for
    each file, and ``handed`` goes to the workers.
    """

    context: RunContext
    say: Callable[[str], None]
    instrument: dict[str, Any]
    data: dict[str, Any] = field(default_factory=dict)
    handed: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Eval:
    """What a suite names under ``evals``.

    ``test`` is a function that takes ``rukh_*`` fixtures, several of them, or a file of tests that
    are marked with this eval's name. ``needs`` lists keys of the suite's ``data``, or "engine".
    """

    name: str
    test: TestFunction | Sequence[TestFunction] | Path = ()
    metrics: Sequence[Metric] = ()
    _: dataclasses.KW_ONLY
    settings: type[Section] = Section
    needs: Sequence[str] = ()
    # Keys of `data`, or "tasks", any one of which will do in place of its needs.
    instead: Sequence[str] = ()
    controls: bool = True
    twins: bool = True
    # Each takes a copy of `rukh_model.loaded`, and gives what the test gets in its place.
    own_controls: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    # Raised when its numbers change. Without one, a fingerprint of its tests' code tells.
    version: int | None = None
    # Where a suite has it without naming it under `evals`.
    in_suite: Callable[[Suite], bool] | None = None
    # Whether the test of this metric is collected for this model.
    applies: Callable[[Suite, str, str], bool] = lambda _suite, _metric, _model: True
    # For each fixture, its values for a model and a sampling.
    parts: Mapping[str, Callable[[RunContext, str, str], list[Part]]] = field(default_factory=dict)
    # The blind baselines that suit a part. None where it has no labels to shuffle.
    baselines: Callable[[RunContext, Any], Sequence[str] | None] = lambda _context, _part: (
        CHESS_BASELINES
    )
    prepare: Callable[[Preparation], None] = lambda _preparation: None
    # For a metric that only the suite gives a meaning.
    describe: Callable[[RunContext, str], About | None] = lambda _context, _metric: None
    # False where the settings change no number, or `prepare` and the results account for them.
    settings_in_edition: bool = True
    # Left out by `pytest-rukh run` unless it is asked for.
    on_request: bool = False
    # A gate on one of its metrics is a mistake in a suite that lacks this eval.
    gates_need_it: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(_NAME, self.name):
            raise InputError(f"{self.name!r} cannot name an eval: use letters, digits, _ and -")
        if not (isinstance(self.settings, type) and issubclass(self.settings, Section)):
            raise InputError(f"eval {self.name}: `settings` is a subclass of pytest_rukh.Settings")
        for name in self.own_controls:
            if not re.fullmatch(_NAME, name) or name in (*CONTROL_QUESTIONS, "twin", "noise"):
                raise InputError(f"eval {self.name}: {name!r} cannot name a control of its own")
        if isinstance(self.needs, str):
            object.__setattr__(self, "needs", [self.needs])
        if unknown := [need for need in self.needs if need not in NEEDS]:
            raise InputError(f"eval {self.name} needs {unknown[0]!r}; {suggest(unknown[0], NEEDS)}")

    def is_in(self, suite: Suite) -> bool:
        if self.in_suite:
            return self.in_suite(suite)
        return self.name in suite.evals.named()

    def metric(self, name: str) -> Metric | None:
        """The declaration under this very name, else the first pattern that matches it."""
        found = [metric for metric in self.metrics if matches(metric.name, name)]
        return min(found, key=lambda metric: metric.name != name, default=None)
