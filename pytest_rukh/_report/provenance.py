"""The sentences that say what was measured, on what, and what has been corrected since."""

from collections.abc import Iterator
from typing import Any

from pytest_rukh._report.numbers import with_interval
from pytest_rukh._report.report import Erratum, Report
from pytest_rukh._stats.intervals import Estimate


def provenance(report: Report) -> Iterator[str]:
    yield "Brackets are 95 % intervals."
    for name, sampling in report.samplings.items():
        settings = ", ".join(f"{k} {v:g}" for k, v in sampling.items() if v is not None)
        yield f"Sampling {name}: {settings}."
    if report.private:
        yield "A private bench: its cases, answers, generations and settings are withheld."
    if report.rescored_from:
        yield f"The generations of edition {report.rescored_from}, judged again."
    if report.diagnosed_variable:
        yield f"Diagnostic: the one variable changed is {report.diagnosed_variable}."
    yield from (data_line(kind, account) for kind, account in report.data.items())
    yield from (f"PROBLEM: {problem}" for problem in report.problems)
    for row in report.measurements:
        yield from _about_the_method(row.metric, row.details)
    gates = ((row.metric, row.gate.rule) for row in report.measurements if row.gate)
    if rules := [f"{metric} {rule}" for metric, rule in dict.fromkeys(gates)]:
        yield f"Gates: {'; '.join(rules)}."


def _about_the_method(metric: str, details: dict[str, Any]) -> Iterator[str]:
    if metric.startswith("match.") and (needed := details.get("games_needed")):
        sizes = ", ".join(f"{games} for {elo} Elo" for elo, games in needed.items())
        yield f"Games that a match needs to show an edge, if none is drawn: {sizes}."
    if metric == "elo" and "ladder" in details:
        against = "Elo is estimated against the {ladder} ladder of {engine}".format(**details)
        cal = " The brackets come from the games; cal. is the ladder's own 95 % margin."
        yield f"{against}, and is no human rating." + cal * ("calibration" in details)
    if metric.startswith("cost.") and (machine := details.get("hardware")):
        parts = [f"{machine['cores']} cores of {machine['cpu']}", *machine["gpus"]]
        yield f"Costs are of one run, on {' and '.join(parts)}."
    if metric.startswith("task.") and details.get("sandbox") == "none":
        yield f"The code of {metric} ran without a sandbox."


def data_line(kind: str, account: dict[str, Any]) -> str:
    source = account["file"] + (", synthetic" if account["synthetic"] else "")
    read = f"{'the first ' if account['more_in_file'] else ''}{account['read']}"
    line = f"{kind[0].upper()}{kind[1:]}: {account['used']} of {read} in {source}"
    line += f" ({account['fingerprint']})"
    if "positions" in account:
        line += f", {account['positions']} positions"
    line += "".join(f"; {key}: {account[key]}" for key in ("origin", "licence") if account.get(key))
    if account.get("unrated"):
        line += f"; {account['unrated']} lack a rating, and 1800 stands in"
    if account["unusable"]:
        causes = ", ".join(f"{n} {cause}" for cause, n in account["unusable_by_cause"].items())
        line += f"; {account['unusable']} unusable ({causes}), first {account['unusable_named'][0]}"
    return line + "."


def erratum_line(erratum: Erratum) -> str:
    old, new = (
        with_interval(Estimate(*ends), erratum.scale) for ends in (erratum.old, erratum.new)
    )
    figure = f"{erratum.metric} of {erratum.model}@{erratum.sampling}"
    return (
        f"{erratum.date}: {figure} was published as {old}, and replaced by {new}. {erratum.cause}"
    )
