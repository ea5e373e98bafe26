"""The verdict: every reason why a report's run fails. Nothing else decides an exit status."""

from collections.abc import Iterator
from typing import Any

from pytest_rukh._report.numbers import change_text, number, value_text
from pytest_rukh._report.recipes import of_its_recipe
from pytest_rukh._report.schema import Comparison, Measurement, Reason, Report
from pytest_rukh._suite.gates import EXEMPT, Rule, Threshold

_BROKEN = {">=": "is under", ">": "is not over", "<=": "is over", "<": "is not under"}
WRITE_IT_AGAIN = "write the baseline again, from the model that it was made from"
_NO_BASELINE = "no baseline was given; for a first run, give `none` as the baseline"
_NO_DIRECTION = (
    "add a threshold to say which way is better: '>= 0 and no regression' for higher, "
    "'<= 60 and no regression' for lower"
)


def verdict(report: Report) -> list[Reason]:
    """Every reason why the run fails. It is empty for one that passes."""
    of_rows = [reason for one in report.measurements for reason in reasons_against(one)]
    return [*report.faults, *of_rows, *baseline_reasons(report)]


def reasons_against(measurement: Measurement) -> Iterator[Reason]:
    """The reasons that a measurement shows by itself, which fail the test that recorded it."""
    if measurement.status == "error":
        yield _about(measurement, "error", f"could not be measured: {measurement.reason}")
    elif measurement.failure:
        yield _about(measurement, "check", f"fails a check: {measurement.failure}")
    elif not measurement.gate or measurement.exempt:
        return
    elif measurement.status == "n/a":
        advice = f"to excuse that, give the model `gates: {{{measurement.metric}: {EXEMPT}}}`"
        yield _about(
            measurement, "unjudged", f"has a gate, but is n/a: {measurement.reason}; {advice}"
        )
    elif holds(measurement) is False and not measurement.expected_to_fail:
        yield _about(measurement, "gate", f"fails its gate: {why_it_failed(measurement)}")
    elif holds(measurement) and measurement.expected_to_fail:
        advice = "but the suite expects it to fail: remove it from expect_fail"
        yield _about(measurement, "unexpected pass", f"passes its gate, {advice}")


def baseline_reasons(report: Report) -> Iterator[Reason]:
    measurements = {(one.metric, one.label): one for one in report.measurements}
    for comparison in report.comparisons:
        measurement = measurements.pop((comparison.metric, comparison.after), None)
        if not (measurement and measurement.exempt):
            yield from _of_a_comparison(comparison, forbidden=forbids_regression(measurement))
    for measurement in measurements.values():
        if not (forbids_regression(measurement) and measurement.is_headline) or report.first_run:
            continue
        if forbids_regression(of_its_recipe(report, measurement)):  # which is judged in its place
            continue
        cause = "the baseline has no such row; add it there" if report.baseline else _NO_BASELINE
        yield _about(measurement, "not compared", f"is gated on no regression, but {cause}")


def _of_a_comparison(comparison: Comparison, *, forbidden: bool) -> Iterator[Reason]:
    """A comparison's reasons. ``forbidden`` is for `no regression`, which needs a real test."""
    if comparison.is_regression:
        yield _about(comparison, "regression", f"regressed by {change_text(comparison)}")
    elif forbidden and comparison.reason:
        advice = f"; {WRITE_IT_AGAIN}" if comparison.gap in ("changed", "new version") else ""
        cause = f"is gated on no regression, but {comparison.reason}{advice}"
        yield _about(comparison, "not compared", cause)
    elif forbidden and comparison.verdict in ("higher", "lower"):
        cause = f"is gated on no regression, and is {comparison.verdict}; {_NO_DIRECTION}"
        yield _about(comparison, "not compared", cause)
    elif comparison.gated and comparison.gap in ("changed", "lost"):
        cause = f"was not compared with the baseline: {comparison.reason}; {WRITE_IT_AGAIN}"
        yield _about(comparison, "not compared", cause)


def _about(subject: Measurement | Comparison, kind: Any, text: str) -> Reason:
    label = subject.label if isinstance(subject, Measurement) else subject.after
    model, _, sampling = label.rpartition("@")
    text = f"{subject.metric} of {label} {text}"
    return Reason(kind=kind, text=text, metric=subject.metric, model=model, sampling=sampling)


def forbids_regression(measurement: Measurement | None) -> bool:
    if not measurement or not measurement.gate or measurement.status != "measured":
        return False
    return Rule.parse(measurement.gate.rule).no_regression


def holds(measurement: Measurement) -> bool | None:
    """Whether its thresholds and `no flag` hold. None where it has neither."""
    rule = Rule.parse(measurement.gate.rule if measurement.gate else EXEMPT)
    if measurement.status != "measured" or not (rule.thresholds or rule.no_flag):
        return None
    return not why_it_failed(measurement)


def why_it_failed(measurement: Measurement) -> str:
    assert measurement.gate
    rule = Rule.parse(measurement.gate.rule)
    causes = [
        _broken(measurement, limit)
        for limit in rule.thresholds
        if not limit.holds(*measurement.estimate)
    ]
    if rule.no_flag and measurement.flag:
        causes.append(f"{measurement.metric} has a flag: {measurement.flag}")
    return "; ".join(causes)


def _broken(measurement: Measurement, threshold: Threshold) -> str:
    factor, unit = (100, " %") if measurement.scale == "rate" else (1, "")
    limit = f"{factor * threshold.number:g}"
    judged = {"value": measurement.value, "low": measurement.low, "high": measurement.high}[
        threshold.end
    ]
    if judged is None:
        rule = f"{threshold.end} {threshold.sign} {limit}{unit}".removeprefix("value ")
        return f"{measurement.metric} is {value_text(measurement)}, which does not show {rule}"
    shown = number(judged, measurement.scale)
    if threshold.holds(*[float(shown) / factor] * 3) or float(shown) == float(limit):
        shown = f"{factor * judged:.8g}"  # rounded, it would seem to hold
    subject = {
        "value": f"{measurement.metric} {shown}{unit}",
        "low": f"{measurement.metric}'s interval starts at {shown}{unit}, which",
        "high": f"{measurement.metric}'s interval ends at {shown}{unit}, which",
    }[threshold.end]
    return f"{subject} {_BROKEN[threshold.sign]} {limit}{unit}"


def write_down(report: Report) -> None:
    """Copies the verdict onto the report: into ``problems``, and each gate's ``passed``."""
    reasons = verdict(report)
    report.problems = [reason.text for reason in reasons]
    failed = {
        (reason.metric, reason.model, reason.sampling)
        for reason in reasons
        if reason.kind != "unexpected pass"
    }
    for measurement in report.measurements:
        if not measurement.gate or measurement.exempt:
            continue
        if measurement.key in failed:
            measurement.gate.passed = False
        elif holds(measurement) is None and report.baseline and measurement.is_headline:
            measurement.gate.passed = None if of_its_recipe(report, measurement) else True
        else:
            measurement.gate.passed = holds(measurement)
