"""Putting reports together, and choosing some of their rows and metrics."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._core.stats.paired import change_of
from pytest_rukh._report.compare import measurement_to_test
from pytest_rukh._report.editions import check_editions, edition_of, sealed
from pytest_rukh._report.likeness import why_unlike
from pytest_rukh._report.numbers import value_text
from pytest_rukh._report.recipes import trainings_of
from pytest_rukh._report.schema import Measurement, Reason, Report
from pytest_rukh._report.verdict import verdict
from pytest_rukh._suite.gates import matches

Saved = tuple[Report, Path]
_FLAG = "--mix-editions"


def by_kind(reports: Sequence[Report]) -> list[list[Report]]:
    """Groups the reports that share tables: each kind of run, and each diagnostic."""
    groups: dict[tuple[str, str | None], list[Report]] = {}
    for report in reports:
        groups.setdefault((report.kind, report.diagnosed_variable), []).append(report)
    return list(groups.values())


def merging_remarks(reports: Sequence[Report], *, mix_editions: bool) -> list[str]:
    """Refuses reports that disagree in anything that they share."""
    remarks: list[str | None] = []
    for one, other in itertools.combinations(reports, 2):
        remarks.append(check_editions(one, other, allowed=mix_editions, flag=_FLAG))
        _check_names(one, other)
        remarks += _unlike_metrics(one, other)
    return [remark for remark in dict.fromkeys(remarks) if remark]


def _check_names(one: Report, other: Report) -> None:
    for name in one.samplings.keys() & other.samplings.keys():
        if one.samplings[name] != other.samplings[name]:
            raise InputError(f"sampling {name!r} means different things in these reports")
    measured = [{one.model for one in report.measurements} for report in (one, other)]
    for name in sorted(measured[0] & measured[1]):
        if one.recipes.get(name) != other.recipes.get(name):
            raise InputError(f"recipe {name} has different trainings in these reports")
        if key := _what_differs(one.models[name], other.models[name]):
            advice = "measure one again under another name"
            raise InputError(f"{name} is two models in these reports: its {key} differs; {advice}")


def _what_differs(ours: dict[str, Any], theirs: dict[str, Any]) -> str | None:
    """What makes these two different models. Saving again or editing code need not."""

    def differs(key: str) -> bool | None:
        return ours[key] != theirs[key] if ours.get(key) and theirs.get(key) else None

    hashes = "weights_sha256", "file_sha256", "probe_sha256"
    known = [key for key in hashes if differs(key) is not None]
    if known and differs(known[0]):
        return known[0]
    if differs("source_sha256") and differs("probe_sha256") is not False:
        return "code"
    if "settings" in ours.keys() & theirs.keys() and ours["settings"] != theirs["settings"]:
        return "entry"
    return "base" if differs("base") else None


def _scores(report: Report) -> dict[tuple[str, str], list[Measurement]]:
    found: dict[tuple[str, str], list[Measurement]] = {}
    for measurement in report.measurements:
        if measurement.status == "measured" and measurement.is_headline:
            found.setdefault((measurement.metric, measurement.sampling), []).append(measurement)
    return found


def _unlike_metrics(one: Report, other: Report) -> Iterator[str]:
    others = _scores(other)
    for key, own in _scores(one).items():
        for ours, theirs in itertools.product(own, others.get(key, ())):
            if unlike := why_unlike(ours, theirs):
                rows = f"{ours.model} and {theirs.model}"
                yield f"Do not compare {ours.metric} of {rows}: {unlike.reason}."


def keep_each_once(reports: Sequence[Report]) -> None:
    """Dates every measurement. Of one that two reports have, only the later is kept."""
    kept: dict[tuple[str, str, str], Measurement] = {}
    for report in sorted(reports, key=lambda report: report.date or ""):
        for measurement in report.measurements:
            measurement.date = measurement.date or report.date
            earlier = kept.setdefault(measurement.key, measurement)
            if measurement.status == earlier.status == "measured":
                _check_repeat(
                    earlier,
                    measurement,
                    repeatable=report.models[measurement.model].get("repeatable"),
                )
            if measurement.status == "measured" or earlier.status != "measured":
                kept[measurement.key] = measurement
    for report in reports:
        _keep(report, [one for one in report.measurements if kept[one.key] is one])


def _check_repeat(earlier: Measurement, later: Measurement, *, repeatable: bool | None) -> None:
    if earlier.estimate == later.estimate or not change_of(earlier.value or 0, later.value or 0):
        return
    if repeatable and later.about.role != "cost" and later.unit != "games":
        values = f"{value_text(earlier)} in one of these reports and {value_text(later)} in another"
        raise InputError(f"{later.metric} of {later.label} is {values}; leave one out")
    later.notes = [*later.notes, f"measured twice; on {earlier.date} it was {value_text(earlier)}"]


def _keep(report: Report, measurements: list[Measurement]) -> None:
    report.measurements, own = measurements, {(one.metric, one.label) for one in measurements}
    report.comparisons = [
        one for one in report.comparisons if one.gap == "lost" or (one.metric, one.after) in own
    ]


def chosen(
    reports: Sequence[Report], rows: Sequence[str], metrics: Sequence[str]
) -> list[Measurement]:
    """The measurements that the names match, in their order. With no names, all of them."""
    found = [one for report in reports for one in report.measurements]
    found = _named(found, metrics, "metric", lambda one: [one.metric])
    return _named(found, rows, "row", lambda one: [one.model, one.label])


def _named(
    measurements: list[Measurement],
    words: Sequence[str],
    kind: str,
    names_of: Callable[[Measurement], list[str]],
) -> list[Measurement]:
    found: dict[int, Measurement] = {}
    for word in words or ["*"]:
        if not (
            named := [r for r in measurements if any(matches(word, name) for name in names_of(r))]
        ):
            advice = suggest(word, {names_of(one)[0] for one in measurements})
            raise InputError(f"these reports have no {kind} {word!r} to show; {advice}")
        found |= {id(one): one for one in named}
    return list(found.values())


def keep_only(report: Report, wanted: Sequence[Measurement]) -> None:
    """Cuts a report to these measurements and what their tests need. Its models' failures stay."""
    ids, before = {id(one) for one in wanted}, verdict(report)
    measurements = [one for one in report.measurements if id(one) in ids]
    measurements += [
        measurement_to_test(report, one) for one in measurements if one.value is not None
    ]
    measurements += [
        one for measurement in measurements for one in trainings_of(report, measurement)
    ]
    ids, models = {id(one) for one in measurements}, {one.model for one in measurements}
    _keep(report, [one for one in report.measurements if id(one) in ids])
    for names in report.models, report.about, report.recipes:
        for name in names.keys() - models:
            del names[name]
    report.sweeps = [sweep for sweep in report.sweeps if sweep.model in models]
    _still_fails(report, [reason for reason in before if reason.model in models])


def _still_fails(report: Report, reasons: Sequence[Reason]) -> None:
    now = verdict(report)
    report.faults += [reason for reason in reasons if reason not in now]
    report.problems = [reason.text for reason in verdict(report)]


def merged(saved: Sequence[Saved]) -> Report:
    """One report that holds its records. Each measurement must be in only one of these."""
    reports = [report for report, _ in saved]
    remarks = merging_remarks(reports, mix_editions=False)
    for report, folder in saved:
        for measurement in report.measurements:
            measurement.hold(*measurement.texts(folder))

    def each(field: str) -> list[Any]:
        return [getattr(report, field) for report in reports]

    new = reports[-1].model_copy()
    for field in "instrument", "data", "samplings", "models", "about", "recipes", "versions":
        setattr(new, field, {key: one for own in each(field) for key, one in own.items()})
    for field in "measurements", "comparisons", "sweeps", "faults", "notices", "errata":
        setattr(new, field, [one for own in each(field) for one in own])
    for key in new.instrument.keys() & {"evals", "tasks"}:
        parts = [own.get(key, {}) for own in each("instrument")]
        new.instrument[key] = {name: one for part in parts for name, one in part.items()}
    new.suite = " + ".join(dict.fromkeys(one for own in each("suite") for one in own.split(" + ")))
    new.date = max(filter(None, each("date")), default=None)
    new.complete, new.locked = all(each("complete")), all(each("locked"))
    new.private, new.first_run = any(each("private")), any(each("first_run"))
    new.instrument = sealed(new.instrument, private=new.private)
    if len(set(each("edition"))) > 1:
        new.edition = edition_of(new.instrument)
    new.baseline = " ".join(dict.fromkeys(filter(None, each("baseline")))) or None
    new.command = new.command if len(reports) == 1 else []
    new.notices = list(dict.fromkeys([*new.notices, *remarks]))
    _still_fails(new, [reason for report in reports for reason in verdict(report)])
    return new
