"""Checks on the gates themselves: one that judged less than it names must not look green."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._evals.cases import MeasurementKey
from pytest_rukh._evals.declarations import Eval
from pytest_rukh._report.schema import Measurement
from pytest_rukh._suite.gates import Rule, is_exempt, matches, rules_on
from pytest_rukh._suite.suite import Suite


def check_gates(suite: Suite, evals: Mapping[str, Eval]) -> None:
    """Refuses the gates that are known to be wrong before the run."""
    for _, name, rule in suite.named_gates():
        if is_exempt(rule):
            continue
        if name.startswith("task.") and name.split(".")[1] in {*suite.tasks, "*"}:
            _check_fraction(name, rule)
        for declared in evals.values():
            _check_gate(suite, declared, name, rule)
    for model, spec in suite.models.items():
        for metric in spec.expect_fail:
            if "*" not in metric and not suite.rule(model, metric):
                raise InputError(f"models.{model} expects to fail {metric}, which has no gate")


def _check_gate(suite: Suite, declared: Eval, name: str, rule: str) -> None:
    metric = declared.metric(name)
    if not metric:
        return
    if not declared.is_in(suite):
        if declared.gates_need_it and "*" not in metric.name:
            raise InputError(f"{name} has a gate, but the suite has no evals.{declared.name}")
    elif metric.is_rate:
        _check_fraction(name, rule)


def _check_fraction(name: str, rule: str) -> None:
    if not all(0 <= one.number <= 1 for one in Rule.parse(rule).thresholds):
        raise InputError(f"{name} {rule}: a rate is a fraction; write 0.99 or 99%")


def unknown_names(suite: Suite, known: Collection[MeasurementKey]) -> Iterator[str]:
    """The gates and sweeps that name nothing ``known``, whether recorded or left out."""
    metrics = {metric for metric, _, _ in known}
    named = [
        (model, name, "a gate") for model, name, rule in suite.named_gates() if not is_exempt(rule)
    ]
    named += [(sweep.model, sweep.metric, "a sweep") for sweep in suite.evals.sweeps]
    for model, name, user in named:
        if not any(matches(name, key[0]) and model in (None, key[1]) for key in known):
            yield f"{user} names {name!r}, which no test recorded; {suggest(name, metrics)}"


def unknown_repeats(suite: Suite, repeated: Mapping[str, set[str]]) -> Iterator[str]:
    """The evals named for controls or twins that had none.

    ``repeated`` holds the evals that ran: "all", those with "controls", and those with "twins".
    """
    for kind, section in ("controls", suite.evals.controls), ("twins", suite.evals.twins):
        if not section or not section.evals:
            continue
        for name in section.evals:
            if name not in repeated["all"]:
                advice = suggest(name, repeated["all"])
                yield f"evals.{kind} names the eval {name!r}, which did not run; {advice}"
            elif name not in repeated[kind]:
                yield f"evals.{kind} names the eval {name!r}, which takes no {kind}"


def silent_evals(suite: Suite, evals: Mapping[str, Eval], ran: Collection[str]) -> Iterator[str]:
    """The evals that leave their test to the user's folder, and found none there."""
    for declared in evals.values():
        if not declared.test and declared.is_in(suite) and declared.name not in ran:
            advice = f"write test_{declared.name} in evals/, or give the eval its `test`"
            yield f"no test recorded anything for evals.{declared.name}; {advice}"


def unjudged(suite: Suite, left_out: Collection[MeasurementKey]) -> Iterator[str]:
    """The gates on rows that were deselected, ignored or never reached."""
    by_metric: dict[str, list[str]] = {}
    for metric, model, _ in sorted(left_out):
        if (rule := suite.rule(model, metric)) and not is_exempt(rule):
            by_metric.setdefault(metric, []).append(model)
    for metric, models in by_metric.items():
        whose = ", ".join(dict.fromkeys(models))
        cause = "its test was left out, or did not record it"
        yield f"the gate on {metric} did not judge {whose}: {cause}"


def idle_gates(suite: Suite, measurements: Sequence[Measurement]) -> Iterator[str]:
    """The gates that judged nothing, other than where the suite exempts all that they name."""
    for model, name, rule in suite.named_gates():
        gates = suite.models[model].gates if model else suite.gates
        named = [
            one
            for one in measurements
            if matches(name, one.metric)
            and model in (None, one.model)
            and not (one.gate and is_exempt(one.gate.rule))
        ]
        if not named or is_exempt(rule):
            continue
        if all(one.exempt for one in named):
            yield f"the gate on {name} judged nothing: every row is n/a ({named[0].reason})"
        elif not any(name in rules_on(gates, one.metric) for one in named):
            yield f"the gate on {name} judged nothing: narrower gates replace it on every row"
        elif Rule.parse(rule).no_regression and not any(one.is_headline for one in named):
            yield f"{name} is gated on no regression, but a check is never compared"
