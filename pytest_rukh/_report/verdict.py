"""The verdict: every reason why a report's run fails. Nothing else decides an exit status."""

from collections.abc import Iterator
from typing import Any

from pytest_rukh._report.numbers import change_text, number, value_text
from pytest_rukh._report.recipes import recipes_row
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
    of_rows = [reason for row in report.measurements for reason in row_reasons(row)]
    return [*report.faults, *of_rows, *baseline_reasons(report)]


def row_reasons(row: Measurement) -> Iterator[Reason]:
    """The reasons that a measurement shows by itself, which fail the test that recorded it."""
    if row.status == "error":
        yield _about(row, "error", f"could not be measured: {row.reason}")
    elif row.failure:
        yield _about(row, "check", f"fails a check: {row.failure}")
    elif not row.gate or row.exempt:
        return
    elif row.status == "n/a":
        advice = f"to excuse that, give the model `gates: {{{row.metric}: {EXEMPT}}}`"
        yield _about(row, "unjudged", f"has a gate, but is n/a: {row.reason}; {advice}")
    elif holds(row) is False and not row.expected_to_fail:
        yield _about(row, "gate", f"fails its gate: {why_it_failed(row)}")
    elif holds(row) and row.expected_to_fail:
        advice = "but the suite expects it to fail: remove it from expect_fail"
        yield _about(row, "unexpected pass", f"passes its gate, {advice}")


def baseline_reasons(report: Report) -> Iterator[Reason]:
    rows = {(row.metric, row.label): row for row in report.measurements}
    for comparison in report.comparisons:
        row = rows.pop((comparison.metric, comparison.after), None)
        if not (row and row.exempt):
            yield from _of_a_comparison(comparison, forbidden=forbids_regression(row))
    for row in rows.values():
        if not (forbids_regression(row) and row.is_headline) or report.first_run:
            continue
        if forbids_regression(recipes_row(report, row)):  # which is judged in its place
            continue
        cause = "the baseline has no such row; add it there" if report.baseline else _NO_BASELINE
        yield _about(row, "not compared", f"is gated on no regression, but {cause}")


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


def forbids_regression(row: Measurement | None) -> bool:
    if not row or not row.gate or row.status != "measured":
        return False
    return Rule.parse(row.gate.rule).no_regression


def holds(row: Measurement) -> bool | None:
    """Whether its thresholds and `no flag` hold. None where it has neither."""
    rule = Rule.parse(row.gate.rule if row.gate else EXEMPT)
    if row.status != "measured" or not (rule.thresholds or rule.no_flag):
        return None
    return not why_it_failed(row)


def why_it_failed(row: Measurement) -> str:
    assert row.gate
    rule = Rule.parse(row.gate.rule)
    causes = [_broken(row, limit) for limit in rule.thresholds if not limit.holds(*row.estimate)]
    if rule.no_flag and row.flag:
        causes.append(f"{row.metric} has a flag: {row.flag}")
    return "; ".join(causes)


def _broken(row: Measurement, threshold: Threshold) -> str:
    factor, unit = (100, " %") if row.scale == "rate" else (1, "")
    limit = f"{factor * threshold.number:g}"
    judged = {"value": row.value, "low": row.low, "high": row.high}[threshold.end]
    if judged is None:
        rule = f"{threshold.end} {threshold.sign} {limit}{unit}".removeprefix("value ")
        return f"{row.metric} is {value_text(row)}, which does not show {rule}"
    shown = number(judged, row.scale)
    if threshold.holds(*[float(shown) / factor] * 3) or float(shown) == float(limit):
        shown = f"{factor * judged:.8g}"  # rounded, it would seem to hold
    subject = {
        "value": f"{row.metric} {shown}{unit}",
        "low": f"{row.metric}'s interval starts at {shown}{unit}, which",
        "high": f"{row.metric}'s interval ends at {shown}{unit}, which",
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
    for row in report.measurements:
        if not row.gate or row.exempt:
            continue
        if row.key in failed:
            row.gate.passed = False
        elif holds(row) is None and report.baseline and row.is_headline:
            row.gate.passed = None if recipes_row(report, row) else True
        else:
            row.gate.passed = holds(row)
