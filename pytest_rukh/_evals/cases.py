"""Test functions as evals, and the cases that each becomes: one for each row, part and variant."""

import functools
import inspect
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_rukh._core.store.hashing import digest
from pytest_rukh._evals.declarations import Eval, Part, TestFunction
from pytest_rukh._models.context import RunContext
from pytest_rukh._user_code.fingerprint import helpers_of, source_of, statements_of
from pytest_rukh._user_code.loading import import_file

MeasurementKey = tuple[str, str, str]  # metric, model, sampling
_WHOLE = Part("", None, whole=True)
_PREFIXES = {"": "", "twin": "twin.", "noise": "noise."}


@dataclass(frozen=True, eq=False)
class EvalTest:
    """A test function, with the eval that it belongs to.

    ``declared`` is None for a test of the user's own that no eval is registered for.
    ``metrics`` are those that it is known to record; ``{}`` in one stands for its part.
    """

    function: TestFunction
    name: str
    metrics: tuple[str, ...]
    declared: Eval | None
    helpers_at_collection: str

    @property
    def role(self) -> tuple[str, str]:
        """A test in the user's folder replaces the declared one that has the same role."""
        return self.name, self.metrics[0]

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)

    @functools.cached_property
    def is_edited(self) -> bool:
        """Whether it stands in for a test of an eval with a version, and does something else."""
        if not self.declared or not self.declared.version:
            return False
        originals = (test for test in declared_tests(self.declared) if test.role == self.role)
        own = statements_of(self.function)
        return not any(statements_of(test.function) == own for test in originals)

    @functools.cached_property
    def source(self) -> str | None:
        """A fingerprint of its code. The test of an eval that has a version needs none."""
        if self.declared and self.declared.version and not self.is_edited:
            return None
        return digest(source_of(self.function).split())[:12]

    @property
    def helpers(self) -> str | None:
        """A fingerprint of the functions and constants of the user's own that it refers to."""
        return self.source and self.helpers_at_collection


def _marked(function: TestFunction) -> tuple[str | None, str | None]:
    """The eval and the metric that its ``rukh`` marker names."""
    for mark in getattr(function, "pytestmark", ()):
        if mark.name == "rukh":
            return marker_names(mark.args, mark.kwargs)
    return None, None


def marker_names(
    arguments: tuple[object, ...], options: Mapping[str, object]
) -> tuple[str | None, str | None]:
    named = dict(zip(("eval", "metric"), arguments, strict=False)) | dict(options)
    name, metric = named.get("eval"), named.get("metric")
    return str(name) if name else None, str(metric) if metric else None


def eval_test(
    function: TestFunction,
    evals: Mapping[str, Eval],
    marked: tuple[str | None, str | None] | None = None,
) -> EvalTest:
    """Finds a function's eval and metrics. Without a marker they go by its name."""
    name, metric = marked or _marked(function)
    own_name = function.__name__.removeprefix("test_")
    for declared in evals.values():
        if not isinstance(declared.test, Path) and function in _functions(declared):
            name = declared.name
    found = evals.get(name or own_name)
    if found and not name and isinstance(found.test, Path):
        found = None
    metrics = [metric] if metric else _metrics_of(found, own_name)
    return EvalTest(function, name or own_name, tuple(metrics), found, helpers_of(function))


def _metrics_of(declared: Eval | None, own_name: str) -> list[str]:
    """An eval's only test records all its metrics. One of several is named after its own."""
    names = [one.name for one in declared.metrics if "*" not in one.name] if declared else []
    is_alone = declared and not isinstance(declared.test, Path) and len(_functions(declared)) <= 1
    return names if names and is_alone else [own_name]


def _functions(declared: Eval) -> list[TestFunction]:
    if not isinstance(declared.test, Path):
        return [declared.test] if callable(declared.test) else list(declared.test)
    return [one for one in _functions_in(declared.test) if _marked(one)[0] == declared.name]


def _functions_in(file: Path) -> list[TestFunction]:
    """The functions that pytest would collect, with the methods of ``Test`` classes."""
    members = list(vars(import_file(file)).items())
    for name, member in list(members):
        if name.startswith("Test") and inspect.isclass(member):
            members += inspect.getmembers(member)
    return [one for name, one in members if name.startswith("test") and inspect.isfunction(one)]


def declared_tests(declared: Eval) -> list[EvalTest]:
    evals = {declared.name: declared}
    return [eval_test(function, evals) for function in _functions(declared)]


@dataclass(frozen=True)
class Case:
    """A test for one row and part. A ``variant`` is its twin or control, on a changed model."""

    test: EvalTest
    model: str
    sampling: str
    part: Part = _WHOLE
    variant: str = ""
    baselines: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        part = self.part.name.replace("<", "under").replace("@", "-")  # -k reads neither sign
        return "-".join(filter(None, (self.model, self.sampling, part, self.variant)))

    @property
    def metrics(self) -> list[str]:
        """What it is known to record, which is also what a failure is filed under."""
        return [self.named(metric.replace("{}", self.part.name)) for metric in self.test.metrics]

    @property
    def keys(self) -> list[MeasurementKey]:
        return [(metric, self.model, self.sampling) for metric in self.metrics]

    @property
    def activity(self) -> str:
        """Its name in the progress line. A part's work is that of the whole."""
        metric = self.metrics[0] if self.part.whole else self.test.name
        return f"{metric} of {self.model}"

    def named(self, metric: str) -> str:
        return _PREFIXES.get(self.variant, f"control.{self.variant}.") + metric


def cases_for(
    context: RunContext, evals: Mapping[str, Eval], test: EvalTest, fixtures: Collection[str]
) -> Iterator[Case]:
    suite, declared = context.suite, test.declared
    if declared and not declared.is_in(suite):
        return
    # A variant swaps the function's own arguments, so it needs these two among them.
    can_vary = {"rukh_model", "rukh_record"} <= set(test.parameters)
    owner, fixture = _owner_of_a_part(evals, declared, fixtures)
    rules = declared or Eval("own")
    for model in suite.models:
        if not rules.applies(suite, test.metrics[0], model):
            continue
        for sampling in suite.samplings_of(model):
            parts = owner.parts[fixture](context, model, sampling) if owner else [_WHOLE]
            for part in parts:
                case = Case(test, model, sampling, part)
                yield case
                if can_vary and part.whole:
                    yield from _controls(context, case, owner or rules)
                    yield from _twins(context, case)


def _owner_of_a_part(
    evals: Mapping[str, Eval], own: Eval | None, fixtures: Collection[str]
) -> tuple[Eval | None, str]:
    """``rukh_part`` gives the parts of the test's own eval. Any other fixture has one owner."""
    for declared in evals.values():
        for fixture in declared.parts:
            if fixture in fixtures and (fixture != "rukh_part" or declared is own):
                return declared, fixture
    return None, ""


def _controls(context: RunContext, case: Case, rules: Eval) -> list[Case]:
    suite, declared = context.suite, case.test.declared
    settings, series = suite.evals.controls, suite.models[case.model].series
    if not settings or not settings.covers(case.test.name, case.model, series):
        return []
    own = [replace(case, variant=name) for name in declared.own_controls] if declared else []
    if declared and not declared.controls:
        return own
    if (possible := rules.baselines(context, case.part.value)) is None:
        return own
    baselines = tuple(name for name in settings.baselines if name in possible)
    variants = ["shuffled", *baselines]
    if baselines:
        variants.append("margin")
    if suite.data.train and case.part is _WHOLE:
        variants += ["seen", "unseen"]
    cases = [replace(case, variant=variant, baselines=baselines) for variant in variants]
    return [one for one in cases if rules.applies(suite, one.metrics[0], case.model)] + own


def _twins(context: RunContext, case: Case) -> list[Case]:
    settings, series = context.suite.evals.twins, context.suite.models[case.model].series
    if not settings or not settings.covers(case.test.name, case.model, series):
        return []
    if case.test.declared and not case.test.declared.twins:
        return []
    variants = ["twin", "noise"] if settings.reseed else ["twin"]
    return [replace(case, variant=variant) for variant in variants]


def tests_in_suite(context: RunContext, evals: Mapping[str, Eval]) -> list[EvalTest]:
    """The declared tests of the evals that the suite has."""
    wanted = (declared for declared in evals.values() if declared.is_in(context.suite))
    return [test for declared in wanted for test in declared_tests(declared)]


def expected_measurements(context: RunContext, evals: Mapping[str, Eval]) -> list[MeasurementKey]:
    """What a complete run records, whatever tests of its own the user adds."""
    keys = []
    for test in tests_in_suite(context, evals):
        is_certain = test.declared and (
            test.declared.metric(test.metrics[0]) or test.source is None
        )
        if is_certain:
            for case in cases_for(context, evals, test, test.parameters):
                keys += case.keys
    return keys
