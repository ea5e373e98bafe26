"""From a result to a measurement of the report, with the gate that its suite puts on it."""

import json

from pytest_rukh._core.errors import NotApplicable, NotApplicableByNature
from pytest_rukh._core.results.about import About
from pytest_rukh._core.results.result import Result
from pytest_rukh._report.numbers import value_text
from pytest_rukh._report.schema import Gate, Measurement, plain
from pytest_rukh._suite.gates import EXEMPT, Rule, is_exempt, matches
from pytest_rukh._suite.suite import Suite


def as_measurement(
    suite: Suite, key: tuple[str, str, str], outcome: Result | NotApplicable | str, about: About
) -> Measurement:
    """The measurement of an outcome, with its gate. A string is the message of an error."""
    metric, model, sampling = key
    if isinstance(outcome, Result):
        measurement = _measured(key, outcome, about)
    else:
        measurement = Measurement(
            metric=metric,
            model=model,
            sampling=sampling,
            status="n/a" if isinstance(outcome, NotApplicable) else "error",
            reason=str(outcome),
            about=about,
        )
    measurement.gated_by_name = suite.names_in_a_gate(model, metric)
    if rule := _rule_on(suite, measurement, about):
        measurement.gate = Gate(rule=rule, passed=None)
        measurement.exempt = is_exempt(rule) or isinstance(outcome, NotApplicableByNature)
    shortfall = outcome.shortfall if isinstance(outcome, Result) else None
    if measurement.gate and not measurement.exempt:
        measurement.expected_to_fail = any(
            matches(one, metric) for one in suite.models[model].expect_fail
        )
        measurement.failure = measurement.failure or _why_no_gate_can_judge(
            measurement, about, shortfall
        )
    elif shortfall not in measurement.notes:
        measurement.flag = measurement.flag or shortfall
    return measurement


def _rule_on(suite: Suite, measurement: Measurement, about: About) -> str | None:
    """The rule of its gate. What excuses a metric excuses its parts, unless a gate names them."""
    whole = about.of if about.role == "part" else about.when_greedy
    if whole and not measurement.gated_by_name and is_exempt(suite.rule(measurement.model, whole)):
        return EXEMPT
    return suite.rule(measurement.model, measurement.metric)


def _why_no_gate_can_judge(
    measurement: Measurement, about: About, shortfall: str | None
) -> str | None:
    assert measurement.gate
    if shortfall:
        return f"its gate cannot judge it: {shortfall}"
    is_a_rate = measurement.scale == "rate" and not about.unit
    if is_a_rate and any(
        abs(one.number) > 1 for one in Rule.parse(measurement.gate.rule).thresholds
    ):
        advice = "write 0.05 or 5%; if it counts something, declare its Metric with a `unit`"
        return f"its gate is {measurement.gate.rule}, but a rate is a fraction: {advice}"
    if (
        "%" in measurement.gate.rule
        and measurement.scale != "rate"
        and abs(measurement.value or 0) > 1
    ):
        return f"its gate is {measurement.gate.rule}, but it is no share of 1: leave out the %"
    return None


def _measured(key: tuple[str, str, str], result: Result, about: About) -> Measurement:
    # JSON has no NaN or infinity, and a detail is not worth failing the run for.
    details = json.loads(json.dumps(result.details, default=plain), parse_constant=lambda _: None)
    return Measurement(
        metric=key[0],
        model=key[1],
        sampling=key[2],
        status="measured",
        value=result.value,
        low=result.low,
        high=result.high,
        n=result.n,
        unit=result.unit,
        scale=result.scale,
        higher_is_better=result.higher_is_better,
        reason=result.reason,
        notes=list(result.notes),
        flag=result.flag,
        failure=result.failure,
        details=details,
        about=about,
        version=result.version or 1,
        method=result.method,
        basis=result.basis,
    )


def gate_message(measurement: Measurement, result: Result) -> str:
    """The message of a test whose gate does not hold, with the worst item as an example."""
    assert measurement.gate
    size = f" on {measurement.n} {measurement.unit}" if measurement.n else ""
    exact = f" = {measurement.value:.6g}" if measurement.scale == "rate" else ""
    measured = (
        f"{measurement.metric} of {measurement.model} is {value_text(measurement)}{exact}{size}"
    )
    lines = [f"{measured}; the gate is {measurement.gate.rule}"]
    lines += [measurement.flag] if measurement.flag else []
    if result.items and (thresholds := Rule.parse(measurement.gate.rule).thresholds):
        worst = (min if thresholds[0].wants_higher else max)(result.items, key=lambda i: i.value)
        shown = ", ".join(f"{key} {value!s:.200}" for key, value in worst.evidence.items() if value)
        lines.append(f"for example {worst.id}: {shown or worst.value}")
    return "\n".join(lines)
