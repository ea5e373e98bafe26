"""The result in sentences: what failed and why, who leads, and what the controls found."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from pytest_rukh._core.results import about as tables
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._render.detail_shapes import PassMark, shaped
from pytest_rukh._render.layout import listed
from pytest_rukh._render.sources import Source, by_metric
from pytest_rukh._render.table.cells import Labels
from pytest_rukh._render.table.leaders import (
    lead_sentences,
    unlike_across_reports,
)
from pytest_rukh._render.table.provenance import erratum_line
from pytest_rukh._report.numbers import value_text, with_interval
from pytest_rukh._report.recipes import recipe_of
from pytest_rukh._report.schema import Comparison, Measurement, Report
from pytest_rukh._report.verdict import (
    WRITE_IT_AGAIN,
    baseline_reasons,
    forbids_regression,
    holds,
    verdict,
    why_it_failed,
)


class Topic(StrEnum):
    PASSED = "Passed"
    FAILED = "Failed"
    EXPECTED = "Expected"
    GATES = "Gates"
    NOTICE = "Notice"
    LEADS = "Leads"
    MATCHES = "Matches"
    PROTOCOL = "Protocol"
    CHECKS = "Controls"


class Finding(NamedTuple):
    topic: Topic
    text: str
    measurement: Measurement | None = None


def findings(reports: Sequence[Report], sources: Sequence[Source]) -> list[Finding]:
    found = [
        *_passed(reports),
        *_failed(reports, sources),
        *_notices(reports),
        *_of_the_gates(sources),
        *_unlike_columns(sources),
        *_protocols(sources),
        *_checks(sources),
    ]
    if reports[0].kind != "probe":  # which yields no verdict on any model
        found += [Finding(Topic.LEADS, text) for text in lead_sentences(sources, Labels(reports))]
        found += _matches(sources)
    return sorted(found, key=lambda finding: list(Topic).index(finding.topic))


def _passed(reports: Sequence[Report]) -> Iterator[Finding]:
    if all(report.complete and not verdict(report) for report in reports):
        but = [words for report in reports for words in _reservations(report, Labels(reports))]
        passed = "No gate or check failed the run"
        yield Finding(Topic.PASSED, f"{passed}, but {'; '.join(but)}." if but else f"{passed}.")


def _reservations(report: Report, labels: Labels) -> Iterator[str]:
    """What a reader would not guess from the word Passed."""
    scores = [one for one in report.measurements if one.about.role == "score"]
    if scores and all(one.status == "n/a" for one in scores):
        yield "nothing was measured: every score is n/a"
    marks = ((one, shaped(PassMark, one.details)) for one in scores)
    if missed := [one for one, mark in marks if mark and mark.verdict != "meets"]:
        rows = listed(f"{labels.of(one)} on {one.metric}" for one in missed)
        yield f"the pass mark is missed by {rows}"
    main = {(one.metric, one.label) for one in scores}
    falls = [
        f"{one.metric} of {one.after} ({_change(one)})"
        for one in report.comparisons
        if one.leans_worse and (one.metric, one.after) in main
    ]
    if falls:
        yield f"the baseline did better on {listed(falls)}, which shows no regression that counts"


def _change(comparison: Comparison) -> str:
    return with_interval(Estimate(comparison.difference), comparison.scale, signed=True)


def _failed(reports: Sequence[Report], sources: Sequence[Source]) -> Iterator[Finding]:
    """Each reason of the verdict. Errors with one cause share a sentence."""
    rows: dict[object, Source] = {source.measurement.key: source for source in sources}
    errors: dict[str, list[Source]] = {}
    others: list[tuple[Source, str, str]] = []
    for reason in (reason for report in reports for reason in verdict(report)):
        source = rows.get((reason.metric, reason.model, reason.sampling))
        if not source:
            yield Finding(Topic.FAILED, reason.text)
        elif reason.kind == "error":
            cause = (source.measurement.reason or "").strip().partition("\n")[0]
            errors.setdefault(cause, []).append(source)
        elif reason.kind == "gate":
            others.append(
                (source, reason.kind, f"{source.label}: {why_it_failed(source.measurement)}")
            )
        else:
            others.append((source, reason.kind, reason.text))
    yield from _once_for_a_series(Topic.FAILED, others)
    for cause, alike in errors.items():
        who, what = (
            listed(one.label for one in alike),
            listed(one.measurement.metric for one in alike),
        )
        yield Finding(Topic.FAILED, f"{who}: {what} could not be measured: {cause}")


def _once_for_a_series(topic: Topic, found: Iterable[tuple[Source, str, str]]) -> Iterator[Finding]:
    """A finding for each (source, kind, sentence), but one for a series that fails alike."""
    groups: dict[object, list[tuple[Source, str]]] = {}
    for source, kind, text in found:
        key = (source.series, source.measurement.sampling, source.measurement.metric, kind)
        groups.setdefault(key if source.series else text, []).append((source, text))
    for *earlier, (source, text) in groups.values():
        if source.series and earlier:
            names = [one.measurement.model for one, _ in earlier]
            span = listed(names) if len(names) < 4 else f"from {names[0]} to {names[-1]}"
            count = "1 more checkpoint" if len(names) == 1 else f"{len(names)} more checkpoints"
            text = f"{text.rstrip('.')}; likewise {count} of {source.series} ({span})"
        yield Finding(topic, text, source.measurement)


def _notices(reports: Sequence[Report]) -> Iterator[Finding]:
    if not all(report.complete for report in reports):
        yield Finding(
            Topic.NOTICE, "INCOMPLETE: tests were left out, cut off or ended in an error."
        )
    for report in reports:
        yield from (Finding(Topic.NOTICE, words) for words in _of_the_baseline(report))
        for name, facts in report.models.items():
            if asked_for := facts.get("name_not_served"):
                words = f"its server has no model {asked_for!r}, and answered with {facts['file']}"
                yield Finding(Topic.NOTICE, f"{name}: {words}.")
        for notice in [*report.notices, *map(erratum_line, report.errata)]:
            yield Finding(Topic.NOTICE, notice)


def _of_the_baseline(report: Report) -> Iterator[str]:
    """What the baseline did not judge, where that does not fail the run."""
    if report.first_run and any(map(forbids_regression, report.measurements)):
        yield "This is a first run, so `no regression` judged nothing."
    failed = {(one.metric, f"{one.model}@{one.sampling}") for one in baseline_reasons(report)}
    main = {(one.metric, one.label) for one in report.measurements if one.about.role == "score"}
    gaps: dict[str, list[str]] = {}
    for one in report.comparisons:
        if one.reason and (one.metric, one.after) in main - failed:
            advice = f". To compare it, {WRITE_IT_AGAIN}" if one.gap == "new version" else ""
            gaps.setdefault(one.reason + advice, []).append(f"{one.metric} of {one.after}")
    for cause, names in gaps.items():
        yield f"{listed(names)} was not compared with the baseline: {cause}."
    compared = {one.after for one in report.comparisons}
    compared |= {one.label for one in report.measurements if recipe_of(report, one.model)}
    if report.baseline and (new := sorted({label for _, label in main} - compared)):
        yield f"The baseline has nothing to compare {listed(new)} with."


def _of_the_gates(sources: Sequence[Source]) -> Iterator[Finding]:
    held = judged = 0
    expected: dict[tuple[str, str], list[Source]] = {}
    for source in sources:
        measurement = source.measurement
        if not measurement.gate or measurement.gate.passed is None:
            continue
        judged += 1
        held += measurement.gate.passed
        if (
            measurement.expected_to_fail
            and measurement.status == "measured"
            and holds(measurement) is False
        ):
            expected.setdefault((measurement.model, why_it_failed(measurement)), []).append(source)
    sentences = [
        (alike[0], "", f"{listed(source.label for source in alike)}: {why}, as the suite expects")
        for (_, why), alike in expected.items()
    ]
    yield from _once_for_a_series(Topic.EXPECTED, sentences)
    if expected:
        count = sum(map(len, expected.values()))
        yield Finding(Topic.GATES, f"{held} of {judged} held, and {count} failed as expected.")
    elif judged:
        yield Finding(Topic.GATES, f"{held} of {judged} held.")
    elif any(source.measurement.gate for source in sources):
        yield Finding(Topic.GATES, "None judged anything.")
    else:
        yield Finding(Topic.GATES, "None is set on these metrics.")


def _unlike_columns(sources: Sequence[Source]) -> Iterator[Finding]:
    metrics: dict[str, list[str]] = {}
    for first, *others in by_metric(sources):
        reasons = (unlike_across_reports(first, other) for other in others)
        if first.measurement.is_headline and (reason := next(filter(None, reasons), None)):
            metrics.setdefault(reason, []).append(first.measurement.metric)
    for reason, names in metrics.items():
        words = f"On {listed(names)}, these reports' rows do not compare: {reason.rstrip('.')}."
        yield Finding(Topic.NOTICE, words)


def _protocols(sources: Sequence[Source]) -> Iterator[Finding]:
    for source in sources:
        about, measurement = source.about, source.measurement
        if about.table == tables.PROTOCOLS and measurement.status == "measured":
            words = f"{source.label} on {about.line}, {about.column}: {value_text(measurement)}."
            yield Finding(Topic.PROTOCOL, words, measurement if measurement.records else None)


def _checks(sources: Sequence[Source]) -> Iterator[Finding]:
    checks = [
        source
        for source in sources
        if source.about.table in (tables.CONTROLS, tables.TWINS)
        and source.measurement.status == "measured"
    ]
    flagged: dict[tuple[str, str], list[str]] = {}
    for source in checks:
        if source.measurement.flag:
            subject = source.about.line or source.measurement.metric
            flagged.setdefault((source.measurement.flag, source.label), []).append(subject)
    by_words: dict[str, list[str]] = {}
    for (flag, label), subjects in flagged.items():
        by_words.setdefault(f"on {listed(subjects)}, {flag}", []).append(label)
    for words, labels in by_words.items():
        yield Finding(Topic.CHECKS, f"{listed(labels)}: {words}.")
    repeated = [source for source in checks if source.measurement.details.get("identical")]
    for label in dict.fromkeys(source.label for source in repeated):
        metrics = listed(
            one.about.line or one.measurement.metric for one in repeated if one.label == label
        )
        yield Finding(Topic.CHECKS, f"{label}: measured again, {metrics} came out identical.")
    clean = sum(not (source.measurement.flag or source.measurement.failure) for source in checks)
    if checks:
        words = f"{clean} of {len(checks)} controls and twin runs found nothing wrong."
        yield Finding(Topic.CHECKS, words)
    else:
        yield Finding(Topic.CHECKS, "None was run.")


def _matches(sources: Sequence[Source]) -> Iterator[Finding]:
    for source in sources:
        if source.about.table == tables.MATCHES and source.measurement.status == "measured":
            yield Finding(
                Topic.MATCHES,
                f"{source.label} {match_verdict(source.measurement)}.",
                source.measurement,
            )


def match_verdict(measurement: Measurement) -> str:
    rival, size = measurement.about.line, f"{value_text(measurement)} Elo"
    if "sprt" in measurement.details:
        return f"met {rival} in a sequential test, so {size} is no fixed-length interval"
    if measurement.low is not None and measurement.low > 0:
        return f"played better than {rival}: {size}"
    if measurement.high is not None and measurement.high < 0:
        return f"played worse than {rival}: {size}"
    return f"was not distinguishable from {rival}: {size}"
