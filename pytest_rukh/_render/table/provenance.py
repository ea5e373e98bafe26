"""The sentences that say what was measured, and on what."""

from collections.abc import Iterator
from typing import Any

from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._render.detail_shapes import Hardware, Ladder, shaped
from pytest_rukh._render.table.cells import own_sampling, sampling_text
from pytest_rukh._report.numbers import with_interval
from pytest_rukh._report.schema import Erratum, Measurement, Report


def provenance(report: Report) -> Iterator[str]:
    own = {one.sampling: one.model for one in report.measurements if own_sampling(report, one)}
    for name, sampling in report.samplings.items():
        whose = f", which {own[name]} has in place of the suite's" if name in own else ""
        yield f"Sampling {name}{whose}: {sampling_text(sampling)}."
    if report.private:
        yield "A private bench: its cases, answers, generations and settings are withheld."
    if report.rescored_from:
        yield f"The generations of edition {report.rescored_from}, judged again."
    if report.diagnosed_variable:
        yield f"Diagnostic: the one variable changed is {report.diagnosed_variable}."
    yield from (data_line(kind, account) for kind, account in report.data.items())
    for measurement in report.measurements:
        yield from _about_the_method(measurement)
    gates = ((one.metric, one.gate.rule) for one in report.measurements if one.gate)
    if rules := [f"{metric} {rule}" for metric, rule in dict.fromkeys(gates)]:
        yield f"Gates: {'; '.join(rules)}."


def _about_the_method(measurement: Measurement) -> Iterator[str]:
    details = measurement.details
    if needed := shaped(dict[str, int], details.get("games_needed")):
        sizes = ", ".join(f"{games} for {elo} Elo" for elo, games in needed.items())
        yield f"Games that a match needs to show an edge, if none is drawn: {sizes}."
    if ladder := shaped(Ladder, details):
        against = f"the {ladder.ladder} ladder of {ladder.engine}"
        yield f"Elo is estimated against {against}, and is no human rating."
        if "calibration" in details:
            yield "An Elo's brackets come from the games; cal. is the ladder's own 95 % margin."
    if machine := shaped(Hardware, details.get("hardware")):
        parts = [f"{machine.cores} cores of {machine.cpu}", *machine.gpus]
        yield f"Costs are of one run, on {' and '.join(parts)}."
    if details.get("sandbox") == "none":
        yield f"The code of {measurement.metric} ran without a sandbox."


def data_line(kind: str, account: dict[str, Any]) -> str:
    source = account["file"] + (", synthetic" if account["synthetic"] else "")
    read = f"the first {account['read']}" if account["more_in_file"] else account["read"]
    line = f"{kind[0].upper()}{kind[1:]}: {account['used']} of {read} in {source}"
    line += f" ({account['fingerprint']})"
    if "positions" in account:
        line += f", {account['positions']} positions"
    clauses = [line]
    clauses += [f"{key}: {account[key]}" for key in ("origin", "licence") if account.get(key)]
    clauses += account.get("remarks", [])
    if account.get("unrated"):
        clauses.append(f"{account['unrated']} lack a rating, and 1800 stands in")
    if account["unusable"]:
        causes = ", ".join(f"{n} {cause}" for cause, n in account["unusable_by_cause"].items())
        first = account["unusable_named"][0]
        clauses.append(f"{account['unusable']} unusable ({causes}), first {first}")
    return "; ".join(clauses) + "."


def erratum_line(erratum: Erratum) -> str:
    old, new = (
        with_interval(Estimate(*ends), erratum.scale) for ends in (erratum.old, erratum.new)
    )
    figure = f"{erratum.metric} of {erratum.model}@{erratum.sampling}"
    return (
        f"{erratum.date}: {figure} was published as {old}, and replaced by {new}. {erratum.cause}"
    )
