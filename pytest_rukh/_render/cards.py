"""A model card: its generated parts, and putting them into a README that has other parts too."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from pytest_rukh._core.errors import InputError, first_line, suggest
from pytest_rukh._core.results import about as tables
from pytest_rukh._render.detail_shapes import Proposals, shaped
from pytest_rukh._render.layout import Block, Cell, Grid, Heading, markdown, printable
from pytest_rukh._render.table.cells import Cells, marks_explained, numbered_notes
from pytest_rukh._render.table.findings import match_verdict
from pytest_rukh._render.table.grids import span_of
from pytest_rukh._render.table.provenance import erratum_line, provenance
from pytest_rukh._report.folder import file_name
from pytest_rukh._report.numbers import change_text, value_text
from pytest_rukh._report.redaction import public_command
from pytest_rukh._report.schema import Measurement, Report

# A chess model's card says which of these its run did not ask for.
_CHESS_SCORES = {"legality": "legality", "top1": "accuracy", "top3": "accuracy", "elo": "elo"}
_CHESS_SCORES |= {"puzzles": "puzzles", "first_move_entropy": "entropy"}
_BEGIN, _END = "<!-- pytest-rukh: generated from here -->", "<!-- pytest-rukh: up to here -->"
_FRONT = re.compile(r"\A\s*---\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_INDEX = re.compile(r"""(?m)^["']?model-index["']?:.*\n(?:(?:[ \t-].*)?\n)*""")
_LICENCE_ID = re.compile(r"[a-z0-9][a-z0-9.+-]*")
_OURS = {"measured_by": "pytest-rukh"}


def headline_scores(report: Report, model: str) -> list[Measurement]:
    return [one for one in report.measurements if one.model == model and one.is_headline]


def section(report: Report, model: str) -> str:
    own = [one for one in report.measurements if one.model == model]
    cells, measurements = Cells([report]), headline_scores(report, model)
    parts: dict[str, list[Block]] = {
        "Evaluation": [
            *_standing(report),
            *_results(measurements, cells),
            *_findings(report, model, own),
        ],
        "Corrections": [erratum_line(e) for e in report.errata if e.model == model],
        "Exports": list(_exports(report, model)),
        "Not measured": list(_gaps(measurements)),
        "What was measured": [_identity(report, model)],
        "Training": list(_training(report.about.get(model, {}))),
        "Method": list(dict.fromkeys(provenance(report.model_copy(update={"measurements": own})))),
    }
    blocks = [block for title, part in parts.items() if part for block in (Heading(title), *part)]
    card = ["pytest-rukh", "card", "report.json", f"--model={model}", "--out", "README.md"]
    commands = [shlex.join(words) for words in (public_command(report.command), card) if words]
    indented = "".join(f"    {printable(command)}\n" for command in commands)
    purpose = "measure it again, and to regenerate" if report.command else "regenerate"
    return f"{markdown(blocks)}\nTo {purpose} this section:\n\n{indented}"


def _standing(report: Report) -> Iterator[str]:
    if not report.complete:
        yield "INCOMPLETE: tests of this run were left out, cut off or ended in an error."
    if report.kind != "official":
        yield f"NOT OFFICIAL: this is a {report.kind} run, whose numbers are not for publication."
    yield from (f"PROBLEM: {fault.text}" for fault in report.faults)
    yield from report.notices


def _results(measurements: list[Measurement], cells: Cells) -> Iterator[Block]:
    lines: list[list[str | Cell]] = [
        [
            _marked_if_synthetic(one.metric, one),
            one.sampling,
            cells.of(one),
            f"{one.n} {one.unit}" if one.n else "",
            one.question,
        ]
        for one in measurements
        if one.status == "measured"
    ]
    if lines:
        grid = Grid(["metric", "sampling", "value (95 % interval)", "on", "question"], lines)
        yield grid
        yield from numbered_notes(grid)
        if marks := marks_explained(grid):
            yield marks


def _marked_if_synthetic(text: str, measurement: Measurement) -> str:
    return f"{text} (synthetic data)" if measurement.synthetic else text


def _findings(report: Report, model: str, own: list[Measurement]) -> Iterator[str]:
    for measurement in own:
        details, name = measurement.details, f"{measurement.metric} under {measurement.sampling}"
        about, chosen = measurement.about, shaped(Proposals, details.get("a", details))
        if chosen and "adjudicated" in details:
            rescued = f"{chosen.rescued} of its {chosen.moves} moves"
            cut = f"{details['adjudicated']} of {measurement.n} games"
            yield f"In {name}, {rescued} were rescued, and {cut} were cut and adjudicated."
        if about.table == tables.MATCHES and measurement.status == "measured":
            verdict = match_verdict(measurement)
            yield f"In a paired match under {measurement.sampling}, it {verdict}."
        if not measurement.is_headline and (found := measurement.failure or measurement.flag):
            yield f"The check {name} found: {found}."
    for change in report.comparisons if report.baseline_edition == report.edition else ():
        if change.after.rpartition("@")[0] == model and change.p_adjusted is not None:
            is_paired = change.scale not in ("ladder", "match")
            verdict = change.verdict if is_paired else "compared without pairing"
            against = f"against {change.before} of the baseline"
            yield f"{change.metric} is {verdict}, {against}: {change_text(change)}."


def _exports(report: Report, model: str) -> Iterator[Block]:
    lines = []
    for measurement in report.measurements:
        is_its_export = report.about.get(measurement.model, {}).get("export_of") == model
        if is_its_export and measurement.about.table in (tables.EXPORTS, tables.EXPORTS_ON_TASKS):
            size = f" on {measurement.n} {measurement.unit}" if measurement.n else ""
            value = _marked_if_synthetic(value_text(measurement) + size, measurement)
            name, verdict = measurement.label, measurement.details.get("verdict", "")
            sha256 = verdict and (report.models[measurement.model]["file_sha256"] or "")
            lines.append([name, measurement.about.title, value, verdict, sha256])
            if verdict and (match := _match_against(report, measurement, model)):
                lines.append([name, "Elo against this model", value_text(match), "", ""])
    if lines:
        yield Grid(["export", "metric", "value", "verdict", "SHA-256"], lines)


def _match_against(report: Report, export: Measurement, model: str) -> Measurement | None:
    for measurement in report.measurements:
        about = measurement.about
        if measurement.key[1:] == export.key[1:] and (about.table, about.line) == (
            tables.MATCHES,
            model,
        ):
            return measurement
    return None


def _gaps(measurements: list[Measurement]) -> Iterator[str]:
    missing = (f"{one.metric}: {one.status}, {one.reason}." for one in measurements if not one.unit)
    yield from dict.fromkeys(missing)
    asked = {one.about.eval for one in measurements}
    unasked = [metric for metric, its_eval in _CHESS_SCORES.items() if its_eval not in asked]
    if 0 < len(unasked) < len(_CHESS_SCORES):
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
        "date": span_of(one.date or report.date for one in headline_scores(report, model)),
        "trainings": ", ".join(report.recipes.get(model, ())),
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


def with_card(readme: str, report: Report, model: str) -> str:
    if model not in report.models:
        raise InputError(f"the report has no model {model!r}; {suggest(model, report.models)}")
    newline = "\r\n" if "\r\n" in readme else "\n"
    readme = readme.removeprefix("\ufeff").replace("\r\n", "\n")
    found = _FRONT.match(readme)
    front, body = (found[1] or "", readme[found.end() :]) if found else ("", readme)
    body = body if body.strip() else "\n" + markdown([Heading(model)]).removeprefix("#")
    if _BEGIN not in body and _END not in body:
        body = f"{body.rstrip()}\n\n{_BEGIN}{_END}\n"
    if (body.count(_BEGIN), body.count(_END)) != (1, 1) or body.find(_END) < body.find(_BEGIN):
        raise InputError(f"the card must hold {_BEGIN} once, and after it {_END} once")
    before, after = body.partition(_BEGIN)[0], body.partition(_END)[2]
    body = f"{before}{_BEGIN}\n\n{section(report, model)}\n{_END}{after}"
    return f"---\n{_updated(front, report, model)}---\n{body}".replace("\n", newline)


def front_matter(card: str) -> dict[str, Any]:
    """The YAML at the top of a card that ``with_card`` made."""
    found = _FRONT.match(card.replace("\r\n", "\n"))
    return dict(yaml.safe_load(found[1] or "") or {}) if found else {}


def _updated(text: str, report: Report, model: str) -> str:
    """The front matter with our results. It is edited as text, to keep comments and order."""
    try:
        given = dict(yaml.safe_load(text) or {})
        results = [one for entry in given.get("model-index") or () for one in entry["results"]]
        kept = [result for result in results if result["dataset"].get("args") != _OURS]
    except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"the card's front matter cannot be read: {first_line(error)}") from None
    added: dict[str, Any] = {}
    if (licence := report.about.get(model, {}).get("licence")) and "license" not in given:
        if not _LICENCE_ID.fullmatch(licence.lower()):
            examples = "such as apache-2.0, mit, cc-by-4.0 or other"
            raise InputError(
                f"the licence of {model}, {licence!r}, is no id of the Hub's, {examples}"
            )
        added["license"] = licence.lower()
    if "tags" not in given:
        added["tags"] = ["pytest-rukh"]
    if results := kept + _index_results(report, model):
        added["model-index"] = [{"name": model, "results": results}]
    more = yaml.safe_dump(added, sort_keys=False, allow_unicode=True, width=200) if added else ""
    return _INDEX.sub("", text) + more


def _index_results(report: Report, model: str) -> list[dict[str, Any]]:
    """The entries of ``model-index``: one for each benchmark, and one for the suite's own data."""
    if not report.complete or report.kind != "official":  # the Hub shows them without our notes
        return []
    by_data: dict[tuple[str, str, str], list[dict[str, Any]]] = {}
    for measurement in headline_scores(report, model):
        if measurement.value is None or measurement.about.role == "cost":
            continue
        name = f"{measurement.metric}: {value_text(measurement)}"
        if measurement.scale == "ladder" and {"ladder", "engine"} <= measurement.details.keys():
            name += ", estimated against the {ladder} ladder of {engine}".format(
                **measurement.details
            )
        data, data_id = (
            _marked_if_synthetic(f"{report.suite} suite", measurement),
            file_name(report.suite),
        )
        task = (measurement.about.of or measurement.metric).removeprefix("task.")
        settings = report.instrument.get("tasks", {}).get(task, {})
        if measurement.about.eval == "tasks" and "lm_eval" in settings and not report.private:
            data = data_id = settings["lm_eval"]
            account = report.data[f"cases of {task}"]
            if account["used"] < account["read"]:
                name += f", on only {measurement.n} of its documents"
        metric = {"type": measurement.metric, "name": name, "value": round(measurement.value, 6)}
        by_data.setdefault((data, data_id, measurement.sampling), []).append(metric)
    return [
        {
            "task": {"type": "text-generation"},
            "dataset": {"name": data, "type": data_id, "config": sampling}
            | {"revision": report.edition, "args": dict(_OURS)},
            "metrics": metrics,
        }
        for (data, data_id, sampling), metrics in by_data.items()
    ]
