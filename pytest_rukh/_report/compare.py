"""Comparing rows on the same items, and the verdicts that are drawn from several rows."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pytest_rukh._errors import InputError, NotApplicable
from pytest_rukh._measure.difference import contrast
from pytest_rukh._report.report import Comparison, Measurement, Report, SweepVerdict
from pytest_rukh._stats.paired import direction_if_apart, holm
from pytest_rukh._suite.evals import Sweep
from pytest_rukh._suite.gates import Rule

ALPHA = 0.05
INSTRUMENT_CHECKS = ("control.", "twin.", "noise.", "search.", "elo.", "protocol.")


class Row(NamedTuple):
    report: Report
    folder: Path
    model: str
    sampling: str

    def __str__(self) -> str:
        return f"{self.model}@{self.sampling}"

    def measurements(self) -> dict[str, Measurement]:
        own = (m for m in self.report.measurements if m.key[1:] == (self.model, self.sampling))
        return {m.metric: m for m in own if not m.metric.startswith(INSTRUMENT_CHECKS)}


def paired_names(
    before: tuple[Sequence[str], Sequence[str]], after: tuple[Sequence[str], Sequence[str]]
) -> list[tuple[str, str, str]]:
    """(old model, new model, sampling), from each side's models and samplings.

    Models pair by name, or with the earlier report's only one.
    """
    models = [(name, name) for name in after[0] if name in before[0]]
    if not models and len(before[0]) == 1:
        models = [(before[0][0], name) for name in after[0]]
    pairs = [(*pair, sampling) for pair in models for sampling in after[1] if sampling in before[1]]
    if not pairs:
        rows = f"models {', '.join(before[0])} and samplings {', '.join(before[1])}"
        raise InputError(f"no row to compare: the earlier report has {rows}")
    return pairs


def check_comparable(report: Report) -> None:
    if report.kind == "probe":
        raise InputError(f"{report.suite} is a probe, which yields no verdict on any model")


def check_samplings(before: Report, samplings: dict[str, dict[str, object]], flag: str) -> None:
    for name in before.samplings.keys() & samplings.keys():
        if (old := before.samplings[name]) != samplings[name]:
            change = f"was {old} and is {samplings[name]}"
            raise InputError(f"sampling {name!r} {change}; {flag} compares them all the same")


def compare_reports(before: tuple[Report, Path], after: tuple[Report, Path]) -> list[Comparison]:
    names = ((list(report.models), list(report.samplings)) for report, _ in (before, after))
    return compare_rows(
        [(Row(*before, old, s), Row(*after, new, s)) for old, new, s in paired_names(*names)]
    )


def compare_rows(pairs: Sequence[tuple[Row, Row]]) -> list[Comparison]:
    """Holm's correction runs across the gated metrics, and apart across the rest.

    Where no metric has a gate, all count as gated.
    """
    found: list[tuple[Comparison, bool | None]] = []
    for before, after in pairs:
        earlier = before.measurements()
        for metric, new in after.measurements().items():
            old = earlier.get(metric)
            if new.status != "n/a" or (old and old.status == "measured"):
                comparison = Comparison(metric=metric, before=str(before), after=str(after))
                comparison.gated, comparison.scale = bool(new.gate or (old and old.gate)), new.scale
                _fill(comparison, (old, before.folder), (new, after.folder))
                found.append((comparison, _wants_higher(new)))
    if not any(comparison.gated for comparison, _ in found):
        for comparison, wants_higher in found:
            comparison.gated = wants_higher is not None and comparison.p is not None
    for gated in True, False:
        family = [(c, up) for c, up in found if c.gated == gated and c.p is not None]
        for (c, wants_higher), p in zip(family, holm([c.p or 0 for c, _ in family]), strict=True):
            _judge(c, p, wants_higher=wants_higher)
    return [comparison for comparison, _ in found]


def _wants_higher(row: Measurement) -> bool | None:
    thresholds = Rule.parse(row.gate.rule).thresholds if row.gate else ()
    directions = {threshold.wants_higher for threshold in thresholds}
    return directions.pop() if len(directions) == 1 else row.higher_is_better


def _fill(
    comparison: Comparison, before: tuple[Measurement | None, Path], after: tuple[Measurement, Path]
) -> None:
    old, new = before[0], after[0]
    try:
        if not old or old.status != "measured" or new.status != "measured":
            raise NotApplicable("only one of the two has a value")
        if old.method != new.method:
            raise NotApplicable("its test or its settings have changed")
        found = contrast(old.result(before[1]), new.result(after[1]))
    except NotApplicable as reason:
        comparison.reason = str(reason)
        return
    comparison.difference, comparison.low, comparison.high = found.difference.estimate
    comparison.n, comparison.p, comparison.test = (
        found.n,
        found.difference.p,
        found.difference.method,
    )
    comparison.rose, comparison.fell = found.rose, found.fell
    comparison.n_to_settle = found.difference.sample_to_settle(found.n)
    # With a bound on one side there is no difference to give, but there may be a direction.
    rises = comparison.difference or direction_if_apart(old.estimate, new.estimate)
    comparison.verdict = "higher" if rises > 0 else "lower"


def _judge(comparison: Comparison, p_adjusted: float, *, wants_higher: bool | None) -> None:
    comparison.p_adjusted = p_adjusted
    if p_adjusted >= ALPHA:
        comparison.verdict = "not distinguishable"
        if (comparison.n_to_settle or 0) <= (comparison.n or 0):
            comparison.n_to_settle = None
        return
    comparison.n_to_settle = None
    if wants_higher is not None:
        comparison.verdict = (
            "better" if (comparison.verdict == "higher") == wants_higher else "worse"
        )


def training_twins(first: Row, second: Row) -> list[Measurement]:
    """How far each metric moves between two trainings of one recipe."""
    return [
        Measurement(
            metric=f"twin.training.{c.metric}",
            model=second.model,
            sampling=second.sampling,
            status="measured",
            value=c.difference,
            low=c.low,
            high=c.high,
            n=c.n,
            scale="match" if c.scale == "ladder" else c.scale,
            details={"twin_of": first.model, "p": c.p, "test": c.test},
        )
        for c in compare_rows([(first, second)])
        if c.difference is not None
    ]


def judge_sweep(report: Report, sweep: Sweep) -> SweepVerdict:
    verdict = SweepVerdict(model=sweep.model, metric=sweep.metric, samplings=sweep.samplings)
    rows = [report.find(sweep.metric, sweep.model, sampling) for sampling in sweep.samplings]
    known = [(row.value, row.estimate) for row in rows if row and row.value is not None]
    if len(known) < len(rows):
        verdict.reason = f"{sweep.metric} has no value under every sampling"
        return verdict
    values, estimates = zip(*known, strict=True)
    verdict.monotonic = all(a < b for a, b in pairwise(values))
    verdict.separated = all(direction_if_apart(a, b) > 0 for a, b in pairwise(estimates))
    verdict.span = max(values) - min(values)
    return verdict
