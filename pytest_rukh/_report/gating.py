"""From a result to a measurement of the report, with the gate that its suite puts on it."""

import json

from pytest_rukh._core.errors import NotApplicable, NotApplicableByNature
from pytest_rukh._core.results.about import About
from pytest_rukh._core.results.result import Result
from pytest_rukh._report.numbers import value_text
from pytest_rukh._report.schema import Gate, Measurement, plain
from pytest_rukh._suite.gates import EXEMPT, Rule, is_exempt, matches
from pytest_rukh._suite.suite import Suite


def as_row(
    suite: Suite, key: tuple[str, str, str], outcome: Result | NotApplicable | str, about: About
) -> Measurement:
    """The measurement of an outcome, with its gate. A string is the message of an error."""
    metric, model, sampling = key
    if isinstance(outcome, Result):
        row = _measured(key, outcome, about)
    else:
        row = Measurement(
            metric=metric,
            model=model,
            sampling=sampling,
            status="n/a" if isinstance(outcome, NotApplicable) else "error",
            reason=str(outcome),
            about=about,
        )
    row.gated_by_name = suite.names_in_a_gate(model, metric)
    if rule := _rule_on(suite, row, about):
        row.gate = Gate(rule=rule, passed=None)
        row.exempt = is_exempt(rule) or isinstance(outcome, NotApplicableByNature)
    shortfall = outcome.shortfall if isinstance(outcome, Result) else None
    if row.gate and not row.exempt:
        row.expected_to_fail = any(matches(one, metric) for one in suite.models[model].expect_fail)
        row.failure = row.failure or _why_no_gate_can_judge(row, about, shortfall)
    elif shortfall not in row.notes:
        row.flag = row.flag or shortfall
    return row


def _rule_on(suite: Suite, row: Measurement, about: About) -> str | None:
    """The rule of its gate. What excuses a metric excuses its parts, unless a gate names them."""
    whole = about.of if about.role == "part" else about.when_greedy
    if whole and not row.gated_by_name and is_exempt(suite.rule(row.model, whole)):
        return EXEMPT
    return suite.rule(row.model, row.metric)


def _why_no_gate_can_judge(row: Measurement, about: About, shortfall: str | None) -> str | None:
    assert row.gate
    if shortfall:
        return f"its gate cannot judge it: {shortfall}"
    is_a_rate = row.scale == "rate" and not about.unit
    if is_a_rate and any(abs(one.number) > 1 for one in Rule.parse(row.gate.rule).thresholds):
        advice = "write 0.05 or 5%; if it counts something, declare its Metric with a `unit`"
        return f"its gate is {row.gate.rule}, but a rate is a fraction: {advice}"
    if "%" in row.gate.rule and row.scale != "rate" and abs(row.value or 0) > 1:
        return f"its gate is {row.gate.rule}, but it is no share of 1: leave out the %"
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


def gate_message(row: Measurement, result: Result) -> str:
    """The message of a test whose gate does not hold, with the worst item as an example."""
    assert row.gate
    size = f" on {row.n} {row.unit}" if row.n else ""
    exact = f" = {row.value:.6g}" if row.scale == "rate" else ""
    measured = f"{row.metric} of {row.model} is {value_text(row)}{exact}{size}"
    lines = [f"{measured}; the gate is {row.gate.rule}"]
    lines += [row.flag] if row.flag else []
    if result.items and (thresholds := Rule.parse(row.gate.rule).thresholds):
        worst = (min if thresholds[0].wants_higher else max)(result.items, key=lambda i: i.value)
        shown = ", ".join(f"{key} {value!s:.200}" for key, value in worst.evidence.items() if value)
        lines.append(f"for example {worst.id}: {shown or worst.value}")
    return "\n".join(lines)
