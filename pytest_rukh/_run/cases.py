"""Which cases a test becomes: one for each row, part and variant."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from pytest_rukh._models.bench import RunContext
from pytest_rukh._models.declaring import Eval, Part
from pytest_rukh._run.eval_tests import EvalTest, declared_tests

RowKey = tuple[str, str, str]  # metric, model, sampling
_WHOLE = Part("", None, whole=True)
_PREFIXES = {"": "", "twin": "twin.", "noise": "noise."}


@dataclass(frozen=True)
class Case:
    """``variant`` is a twin or a control: the same function, called on a changed model."""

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
    def keys(self) -> list[RowKey]:
        return [(metric, self.model, self.sampling) for metric in self.metrics]

    @property
    def activity(self) -> str:
        """For the progress line. A part's work is that of the whole."""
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
    if declared and not declared.controls:
        return []
    if (possible := rules.baselines(context, case.part.value)) is None:
        return []
    baselines = tuple(name for name in settings.baselines if name in possible)
    variants = ["shuffled", *baselines]
    if baselines:
        variants.append("margin")
    if suite.data.train and case.part is _WHOLE:
        variants += ["seen", "unseen"]
    cases = [replace(case, variant=variant, baselines=baselines) for variant in variants]
    return [one for one in cases if rules.applies(suite, one.metrics[0], case.model)]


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


def expected_rows(context: RunContext, evals: Mapping[str, Eval]) -> list[RowKey]:
    """What a complete run records, whatever tests of its own the user adds."""
    rows = []
    for test in tests_in_suite(context, evals):
        is_certain = test.declared and (
            test.declared.metric(test.metrics[0]) or test.source is None
        )
        if is_certain:
            for case in cases_for(context, evals, test, test.parameters):
                rows += case.keys
    return rows
