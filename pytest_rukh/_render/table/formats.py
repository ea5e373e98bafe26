"""Measurements for other programs: as CSV, as dictionaries, and in Rukh's own JSON."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_rukh._core.errors import InputError
from pytest_rukh._render.detail_shapes import shaped
from pytest_rukh._render.layout import printable
from pytest_rukh._render.sources import Source, reports_of
from pytest_rukh._render.table.cells import Cells
from pytest_rukh._report.schema import Measurement, Report

_FIELDS = ("model", "sampling", "metric", "status", "value", "low", "high", "n", "unit")


def csv_text(lines: Sequence[Mapping[str, object]], first: Sequence[str] = ()) -> str:
    """CSV with a column for every key, in which no text is a formula. ``first`` always lead."""
    names = list(dict.fromkeys([*first, *(name for line in lines for name in line)]))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if names:
        writer.writerow(map(_no_formula, names))
    writer.writerows([_no_formula(line.get(name)) for name in names] for line in lines)
    return text.getvalue()


def as_records(sources: Sequence[Source]) -> list[dict[str, Any]]:
    cells = Cells(reports_of(sources))
    records = []
    for source in sources:
        report, measurement = source.report, source.measurement
        record = {field: getattr(measurement, field) for field in _FIELDS}
        record |= {
            "gate": measurement.gate and measurement.gate.rule,
            "passed": measurement.gate and measurement.gate.passed,
        }
        record |= {
            "synthetic": measurement.synthetic,
            "notes": "; ".join(cells.notes_on(measurement)),
        }
        record |= report.model_dump(include={"suite", "kind", "edition", "complete"})
        record["date"] = measurement.date or report.date
        record["spread"] = measurement.details.get("spread") if source.is_recipe else None
        records.append(record)
    return records


def _no_formula(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text


def as_rukh_json(reports: Sequence[Report]) -> str:
    if any(report.kind != "official" or not report.complete for report in reports):
        raise InputError("Rukh's format cannot say that a run is incomplete, or not official")
    own: dict[tuple[str, str], dict[str, Measurement]] = {}
    latest = {}
    for report in sorted(reports, key=lambda report: report.date or ""):
        for measurement in report.measurements:
            own.setdefault(measurement.key[1:], {})[measurement.metric] = measurement
            latest[measurement.key[1:]] = report
    rows = [{"stage": "-".join(side)} | _rukh_row(latest[side], side[0], own[side]) for side in own]
    updated = max(report.date or "" for report in reports)
    return json.dumps({"updated_at": updated, "rows": rows}, indent=1) + "\n"


def _rukh_row(report: Report, model: str, own: dict[str, Measurement]) -> dict[str, Any]:
    plain = ["legality", "legality_sampled", "top1", "top3", "elo"]
    plain += ["first_move_entropy", "diversity"]
    row: dict[str, Any] = {name: own[name].value if name in own else None for name in plain}
    for name in "top1", "top3":
        details = own[name].details if name in own else {}
        bands = shaped(dict[str, dict[str, Any]], details.get("by_rating")) or {}
        row[f"{name}_by_band"] = {band: part.get("value") for band, part in bands.items()}
    parts = [m for m in own.values() if m.about.of == "puzzles" and m.value is not None]
    value, low, high = own["elo"].estimate if "elo" in own else (None, None, None)
    facts, two_sided = report.models[model], None not in (low, high)
    return row | {
        "params": (facts.get("traits") or {}).get("parameters"),
        "puzzles": {m.about.column: m.value for m in parts if m.about.split == "band"},
        "elo_ci": [low, high] if two_sided else None,
        "elo_lower": None if two_sided else low,
        "elo_upper": None if two_sided else high,
        "elo_separated": value is None and (low, high) != (None, None),
        "delta_cp": None,
        "date": max(filter(None, (m.date for m in own.values())), default=report.date),
        "run_id": report.edition,
        "baseline": facts.get("family") not in ("rukh", "rukh-lora", "onnx"),
        "synthetic": any(m.synthetic for m in own.values()),
    }
