"""Comparing rows on the same items, and the verdicts that are drawn from several rows."""

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_rukh._core.errors import InputError, NotApplicable
from pytest_rukh._core.results.about import about_twin
from pytest_rukh._core.results.difference import Trainings, contrast_trainings, exponentiated
from pytest_rukh._core.stats.paired import ALPHA, EXACT, Difference, direction_if_apart, holm
from pytest_rukh._core.stats.seeds import OVER_SEEDS
from pytest_rukh._report.likeness import Unlike, changed_judge, why_unlike
from pytest_rukh._report.pairing import lost_scores, paired_names
from pytest_rukh._report.recipes import to_test
from pytest_rukh._report.schema import Comparison, Measurement, Report, SweepVerdict
from pytest_rukh._report.verdict import forbids_regression
from pytest_rukh._suite.eval_settings import Sweep
from pytest_rukh._suite.gates import Rule


class Row(NamedTuple):
    report: Report
    folder: Path
    model: str
    sampling: str

    def __str__(self) -> str:
        return f"{self.model}@{self.sampling}"

    def measurements(self) -> dict[str, Measurement]:
        own = (m for m in self.report.measurements if m.key[1:] == (self.model, self.sampling))
        return {m.metric: m for m in own if m.is_headline}

    def tested(self, measurement: Measurement) -> Trainings:
        return to_test(self.report, self.folder, measurement_to_test(self.report, measurement))


def is_exponential(measurement: Measurement) -> bool:
    return "exp_of" in measurement.details


def measurement_to_test(report: Report, measurement: Measurement) -> Measurement:
    """The measurement whose items are tested: itself, or for a perplexity, its loss."""
    if not is_exponential(measurement):
        return measurement
    loss = report.find(str(measurement.details["exp_of"]), measurement.model, measurement.sampling)
    if not loss:
        raise NotApplicable(
            f"it is tested through {measurement.details['exp_of']}, which was left out"
        )
    return loss


def check_comparable(report: Report) -> None:
    if report.kind == "probe":
        raise InputError(f"{report.suite} is a probe, which yields no verdict on any model")


def compare_reports(
    before: tuple[Report, Path], after: tuple[Report, Path], metric: str | None = None
) -> list[Comparison]:
    names = paired_names(before[0], after[0])
    pairs = [(Row(*before, old, one), Row(*after, new, one)) for old, new, one in names]
    kept = {(name, str(old)) for old, new in pairs for name in new.measurements()}
    lost = lost_scores(before[0], after[0], kept)
    return [*compare_rows(pairs, metric), *(one for one in lost if metric in (None, one.metric))]


@dataclass(frozen=True)
class _Tested:
    """A comparison that awaits its verdict.

    Tests of the same ``question`` count once. ``worse`` holds the signs of a change for the worse.
    """

    comparison: Comparison
    difference: Difference
    question: Hashable
    is_main: bool
    is_named: bool
    worse: frozenset[int]


def compare_rows(pairs: Sequence[tuple[Row, Row]], metric: str | None = None) -> list[Comparison]:
    """Compares each pair of rows on every score, or on just this ``metric``."""
    comparisons, tested = [], []
    for before, after in pairs:
        earlier, new_judges = before.measurements(), dict(_changed_judges(before, after))
        for name, new in after.measurements().items():
            old = earlier.get(name)
            is_idle = new.status == "n/a" and not (old and old.status == "measured")
            if is_idle or metric not in (None, name):
                continue
            comparison = Comparison(
                metric=name, before=str(before), after=str(after), scale=new.scale
            )
            comparison.gated = not new.exempt
            comparisons.append(comparison)
            found = _test(comparison, (old, before), (new, after), new_judges)
            if isinstance(found, Unlike):
                comparison.gap, comparison.reason = found
            else:
                tested.append(found)
    _correct(tested)
    for one in tested:
        _judge(one)
    return comparisons


def _worse_changes(measurement: Measurement) -> frozenset[int]:
    """The signs of a change for the worse. A threshold gives one, but reverses none declared."""
    thresholds = Rule.parse(measurement.gate.rule).thresholds if measurement.gate else ()
    by_gate = {-1 if threshold.wants_higher else 1 for threshold in thresholds}
    own = {True: {-1}, False: {1}, None: set[int]()}[measurement.higher_is_better]
    about = measurement.about
    is_only_the_default = measurement.higher_is_better and not (
        about.question or about.states_direction
    )
    if len(by_gate) != 1:
        return frozenset(own)
    if is_only_the_default or not own:
        return frozenset(by_gate)
    return frozenset(own | by_gate if forbids_regression(measurement) else own)


def _changed_judges(before: Row, after: Row) -> Iterator[tuple[str, Unlike]]:
    """The tasks whose judge has changed, as by reading a file that no edition knows of."""
    earlier = before.measurements()
    for metric, new in after.measurements().items():
        old, about = earlier.get(metric), new.about
        if not (old and about.eval == "tasks" and about.role == "score"):
            continue
        is_read_alike = old.details.get("template") == new.details.get("template")
        if before.report is after.report or not is_read_alike:
            continue
        if unlike := changed_judge(before.tested(old), after.tested(new)):
            yield metric, unlike


def _one_sided(old: Measurement | None, new: Measurement) -> Unlike:
    """Why there is no test where one side has no value. If it had a gate, it is "lost"."""
    reason = "only one of the two has a value"
    if old and old.status == "error" and (old.gate or new.gate):
        return Unlike("lost", "it is an error in the earlier report")
    is_lost = old and old.gate and not old.exempt and not new.gate and new.status == "n/a"
    return Unlike("lost" if is_lost else "untestable", reason)


def _test(
    comparison: Comparison,
    before: tuple[Measurement | None, Row],
    after: tuple[Measurement, Row],
    new_judges: Mapping[str, Unlike],
) -> _Tested | Unlike:
    (old, old_row), (new, new_row) = before, after
    if not old or old.status != "measured" or new.status != "measured":
        return _one_sided(old, new)
    if unlike := why_unlike(old, new):
        return unlike
    if unlike := new_judges.get(new.about.of or new.metric):
        return unlike
    try:
        found = contrast_trainings(old_row.tested(old), new_row.tested(new))
    except NotApplicable as reason:
        if old_row.report.private != new_row.report.private:
            return Unlike("changed", f"only one of the two runs is private, so {reason}")
        return Unlike("untestable", str(reason))
    about, worse = new.about, _worse_changes(new)
    # The same numbers come back under each sampling that changes nothing.
    original = measurement_to_test(new_row.report, new).metric
    asked = about.when_greedy or original
    question = asked, old.model, new.model, found.difference, *map(tuple, (found.rose, found.fell))
    if is_exponential(new) and old.value is not None:
        found = exponentiated(found, old.value)
    difference = found.difference
    change = _sign(difference)
    if old.basis and new.basis and old.basis != new.basis:
        comparison.note = f"{comparison.before} {old.basis}, but {comparison.after} {new.basis}"
        if forbids_regression(new):
            return Unlike("untestable", f"the two are not like for like: {comparison.note}")
    may_be_worse = difference.estimate.value is None or change in (worse or {-1, 1})
    if forbids_regression(new) and found.blind and (may_be_worse or found.lost_most_items):
        return Unlike("untestable", f"it may be worse, and {found.blind}")
    comparison.difference, comparison.low, comparison.high = difference.estimate
    comparison.n, comparison.p, comparison.test = found.n, difference.p, difference.method
    comparison.rose, comparison.fell = found.rose, found.fell
    if difference.method != OVER_SEEDS:  # where more items may settle nothing
        comparison.n_to_settle = difference.sample_to_settle(found.n)
    comparison.leans_worse = change in worse
    if difference.method == EXACT:  # it moves with every checkpoint, so a threshold is enough
        comparison.gated = forbids_regression(new)
    is_main = about.role == "score" or original != new.metric
    is_named = new.gated_by_name and not new.exempt
    return _Tested(comparison, difference, question, is_main, is_named, worse)


def _sign(difference: Difference) -> int:
    change = difference.estimate.value or difference.direction
    return (change > 0) - (change < 0)


def _correct(tested: Sequence[_Tested]) -> None:
    """Holm's correction over the distinct main scores, which no gate and no part can weaken.

    A part, such as a category, is corrected over everything. One that a gate names pays only what
    a main score would.
    """
    with_p = [one for one in tested if one.comparison.p is not None]
    among_all, among_main = _holm(with_p), _holm([one for one in with_p if one.is_main])
    for one in with_p:
        adjusted = (among_main if one.is_main else among_all)[one.question]
        if one.is_named:
            adjusted = min(adjusted, (one.comparison.p or 0) * max(len(among_main), 1))
        one.comparison.p_adjusted = adjusted


def _holm(family: Sequence[_Tested]) -> dict[Hashable, float]:
    raw = {one.question: one.comparison.p or 0.0 for one in family}
    return dict(zip(raw, holm(list(raw.values())), strict=True))


def _judge(tested: _Tested) -> None:
    comparison, p = tested.comparison, tested.comparison.p_adjusted
    is_real = tested.difference.is_real() if p is None else p < ALPHA
    if is_real or (comparison.n_to_settle or 0) <= (comparison.n or 0):
        comparison.n_to_settle = None
    if not is_real:
        comparison.verdict = "not distinguishable"
    elif not tested.worse:
        comparison.verdict = "higher" if _sign(tested.difference) > 0 else "lower"
    else:
        comparison.verdict = "worse" if comparison.leans_worse else "better"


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
            about=about_twin("other training", c.metric),
            details={"twin_of": first.model, "p": c.p, "test": c.test},
        )
        for c in compare_rows([(first, second)])
        if c.difference is not None
    ]


def judge_sweep(report: Report, sweep: Sweep) -> SweepVerdict:
    verdict = SweepVerdict(model=sweep.model, metric=sweep.metric, samplings=sweep.samplings)
    measurements = [
        report.find(sweep.metric, sweep.model, sampling) for sampling in sweep.samplings
    ]
    known = [(one.value, one.estimate) for one in measurements if one and one.value is not None]
    if len(known) < len(measurements):
        verdict.reason = f"{sweep.metric} has no value under every sampling"
        return verdict
    values, estimates = zip(*known, strict=True)
    verdict.monotonic = all(a < b for a, b in itertools.pairwise(values))
    verdict.separated = all(direction_if_apart(a, b) > 0 for a, b in itertools.pairwise(estimates))
    verdict.span = max(values) - min(values)
    return verdict
