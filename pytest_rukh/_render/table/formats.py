"""The table as CSV, LaTeX and Rukh's own JSON."""

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

from pytest_rukh._core.errors import InputError
from pytest_rukh._render.detail_shapes import shaped
from pytest_rukh._render.layout import Block, Grid, Heading, printable
from pytest_rukh._render.table.cells import Cells
from pytest_rukh._report.schema import Measurement, Report

_FIELDS = ("model", "sampling", "metric", "status", "value", "low", "high", "n", "unit")
_TEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "–": "--",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",  # at the start of a line, `\\` would read these
}


def as_csv(reports: Sequence[Report]) -> str:
    """One line for each measurement."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    more = "gate", "passed", "synthetic", "notes", "suite", "kind", "edition", "complete"
    writer.writerow([*_FIELDS, *more])
    for report in reports:
        cells = Cells([report])
        run = report.kind, report.edition, report.complete
        for row in report.measurements:
            gate = (row.gate.rule, row.gate.passed) if row.gate else (None, None)
            line = [getattr(row, field) for field in _FIELDS]
            line += [*gate, row.synthetic, "; ".join(cells.notes_on(row)), report.suite, *run]
            writer.writerow(map(no_formula, line))
    return text.getvalue()


def no_formula(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text


def as_latex(blocks: Sequence[Block]) -> str:
    def escaped(text: str) -> str:
        return printable(text).translate(str.maketrans(_TEX))

    parts = []
    for block in blocks:
        if isinstance(block, Grid):
            head, *lines = (
                " & ".join(escaped(str(cell)) for cell in line) + r" \\" for line in block.lines()
            )
            opening = rf"\begin{{tabular}}{{{'l' * len(block.header)}}}"
            parts.append("\n".join([opening, head, r"\hline", *lines, r"\end{tabular}"]))
        elif isinstance(block, Heading):
            parts.append(rf"\subsection*{{{escaped(block.text)}}}")
        else:
            parts.append(escaped(block))
    return "\n\n".join(parts) + "\n"


def as_rukh_json(reports: Sequence[Report]) -> str:
    rows = []
    for report in reports:
        if report.kind != "official" or not report.complete:
            raise InputError("Rukh's format cannot say that a run is incomplete, or not official")
        for model, sampling in dict.fromkeys(row.key[1:] for row in report.measurements):
            own = {m.metric: m for m in report.measurements if m.key[1:] == (model, sampling)}
            rows.append({"stage": f"{model}-{sampling}"} | _rukh_row(report, model, own))
    updated = max(report.date or "" for report in reports)
    return json.dumps({"updated_at": updated, "rows": rows}, indent=1) + "\n"


def _rukh_row(report: Report, model: str, own: dict[str, Measurement]) -> dict[str, Any]:
    plain = "legality", "legality_sampled", "top1", "top3", "elo", "first_move_entropy"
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
        "diversity": None,
        "date": report.date,
        "run_id": report.edition,
        "baseline": facts.get("family") not in ("rukh", "rukh-lora", "onnx"),
        "synthetic": any(m.synthetic for m in own.values()),
    }
