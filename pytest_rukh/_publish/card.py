"""A model card's generated section. Every sentence comes from the report."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_rukh._report.cells import Cells, value_text
from pytest_rukh._report.compare import INSTRUMENT_CHECKS
from pytest_rukh._report.layout import Block, Grid, Heading, markdown, printable
from pytest_rukh._report.metrics import question_of
from pytest_rukh._report.numbers import with_interval
from pytest_rukh._report.provenance import erratum_line, provenance
from pytest_rukh._report.report import Measurement, Report
from pytest_rukh._stats.intervals import Estimate

_CHESS = ("legality", "top1", "top3", "puzzles", "first_move_entropy", "elo")


def headline_rows(report: Report, model: str) -> list[Measurement]:
    own = (row for row in report.measurements if row.model == model)
    return [row for row in own if not row.metric.startswith(INSTRUMENT_CHECKS)]


def section(report: Report, model: str) -> str:
    own = [row for row in report.measurements if row.model == model]
    cells, rows = Cells(own), headline_rows(report, model)
    parts: dict[str, list[Block]] = {
        "Evaluation": [*_standing(report), *_results(rows, cells), *_findings(report, model, own)],
        "Corrections": [erratum_line(e) for e in report.errata if e.model == model],
        "Exports": list(_exports(report, model)),
        "Not measured": list(_gaps(rows)),
        "What was measured": [_identity(report, model)],
        "Training": list(_training(report.about.get(model, {}))),
        "Method": list(dict.fromkeys(provenance(report.model_copy(update={"measurements": own})))),
    }
    blocks = [block for title, part in parts.items() if part for block in (Heading(title), *part)]
    card = ["pytest-rukh", "card", "report.json", f"--model={model}", "--out", "README.md"]
    commands = [shlex.join(words) for words in (report.command, card) if words]
    indented = "".join(f"    {printable(command)}\n" for command in commands)
    return f"{markdown(blocks)}\nTo measure it again, and to regenerate this section:\n\n{indented}"


def _standing(report: Report) -> Iterator[str]:
    if not report.complete:
        yield "INCOMPLETE: tests of this run were left out, cut off or ended in an error."
    if report.kind != "official":
        yield f"NOT OFFICIAL: this is a {report.kind} run, whose numbers are not for publication."


def _results(rows: list[Measurement], cells: Cells) -> Iterator[Block]:
    lines = [
        [
            row.metric + " (synthetic data)" * row.synthetic,
            row.sampling,
            cells.of(row),
            f"{row.n} {row.unit}" if row.n else "",
            question_of(row.metric),
        ]
        for row in rows
        if row.status == "measured"
    ]
    if lines:
        yield Grid(["metric", "sampling", "value (95 % interval)", "on", "question"], lines)
    yield from cells.numbered_notes()


def _findings(report: Report, model: str, own: list[Measurement]) -> Iterator[str]:
    for row in own:
        details, name = row.details, f"{row.metric} under {row.sampling}"
        if row.scale in ("ladder", "match") and "adjudicated" in details:
            rescued = "{rescued} of its {moves} moves".format(**details.get("a", details))
            cut = f"{details['adjudicated']} of {row.n} games"
            yield f"In {name}, {rescued} were rescued, and {cut} were cut and adjudicated."
        if row.metric.startswith("match.") and row.status == "measured":
            yield f"In a paired match under {row.sampling}, it {_match_verdict(row)}."
        if row.metric.startswith(INSTRUMENT_CHECKS) and (found := row.failure or row.flag):
            yield f"The check {name} found: {found}."
    same_edition = report.baseline_edition == report.edition
    for c in report.comparisons if same_edition else ():
        if c.after.rpartition("@")[0] == model and c.p_adjusted is not None:
            change = with_interval(Estimate(c.difference, c.low, c.high), c.scale, signed=True)
            paired = c.scale not in ("ladder", "match")
            verdict = c.verdict if paired else "compared without pairing"
            yield f"{c.metric} is {verdict}, against {c.before} of the baseline: {change}."


def _match_verdict(row: Measurement) -> str:
    rival, size = row.metric.removeprefix("match."), f"{value_text(row)} Elo"
    if "sprt" in row.details:
        return f"met {rival} in a sequential test, so {size} is no fixed-length interval"
    if row.low is not None and row.low > 0:
        return f"played better than {rival}: {size}"
    if row.high is not None and row.high < 0:
        return f"played worse than {rival}: {size}"
    return f"was not distinguishable from {rival}: {size}"


def _exports(report: Report, model: str) -> Iterator[Block]:
    lines = []
    for row in report.measurements:
        if row.metric == "parity" and report.about.get(row.model, {}).get("export_of") == model:
            match = report.find(f"match.{model}", row.model, row.sampling)
            parity = value_text(row) + f" on {row.n} positions" * bool(row.n)
            parity += " (synthetic data)" * row.synthetic
            cost = value_text(match) if match else "not played"
            sha256 = report.models[row.model]["file_sha256"] or ""
            name = f"{row.model}@{row.sampling}"
            lines.append([name, parity, row.details.get("verdict", ""), cost, sha256])
    if lines:
        yield Grid(["export", "same move", "verdict", "Elo against this model", "SHA-256"], lines)


def _gaps(rows: list[Measurement]) -> Iterator[str]:
    missing = (f"{row.metric}: {row.status}, {row.reason}." for row in rows if not row.unit)
    yield from dict.fromkeys(missing)
    recorded = {row.metric for row in rows}
    if recorded & {*_CHESS} and (unasked := [name for name in _CHESS if name not in recorded]):
        yield f"This run did not ask for {', '.join(unasked)}."
    yield "Nothing here says how it does on other data, under other samplings, or with people."


def _identity(report: Report, model: str) -> Grid:
    facts, base = report.models[model], report.models[model].get("base") or {}
    locked = "with gates locked beforehand" if report.locked else "not locked"
    lines = {
        "file": facts.get("file"),
        "SHA-256 of the file": facts["file_sha256"] or "unknown",
        "SHA-256 of the weights alone": facts["weights_sha256"] or "unknown",
        "SHA-256 of its base's weights": base.get("weights_sha256"),
        "context": facts.get("context"),
        "suite": f"{report.suite}, {report.kind}, {locked}",
        "edition": report.edition,
        "engine": report.instrument.get("engine", {}).get("name"),
        "date": report.date,
        "measured with": ", ".join(f"{name} {v}" for name, v in report.versions.items()),
    }
    return Grid(["model", model], [[name, str(value)] for name, value in lines.items() if value])


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[list[str]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None:
            yield [prefix + key, str(value)[:200]]


def _training(about: Mapping[str, Any]) -> Iterator[Block]:
    if facts := list(_leaves(about.get("run") or {})):
        yield Grid(["from run.json", "as recorded, not checked"], facts)
    for data in about.get("trained_on", ()):
        yield "Trained on {origin}; licence: {licence}.".format(**data)
        if data["restriction"]:
            yield f"The model inherits this restriction: {data['restriction']}"
        elif "nc" in data["licence"].lower().replace("-", " ").split():
            yield "That licence forbids commercial use, which the model may inherit."
    if not about.get("trained_on"):
        yield "The origin and licence of its training data were not declared."
