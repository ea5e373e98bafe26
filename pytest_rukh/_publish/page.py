"""``index.html``: one file that needs nothing else."""

import base64
import hashlib
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2

from pytest_rukh._publish import evidence
from pytest_rukh._publish.figures import figures
from pytest_rukh._publish.sources import Reports, Source, sources_of
from pytest_rukh._report.cells import Cell, Cells, value_text
from pytest_rukh._report.compare import INSTRUMENT_CHECKS
from pytest_rukh._report.grids import plus_or_minus
from pytest_rukh._report.layout import Grid, Heading, printable
from pytest_rukh._report.metrics import metric_order, question_of
from pytest_rukh._report.report import Measurement
from pytest_rukh._report.table import table

_ASSETS = Path(__file__).with_name("assets")


def page(reports: Reports, *, mix_editions: bool = False) -> str:
    blocks = table([report for report, _ in reports], mix_editions=mix_editions)
    sources = sources_of(reports)
    cells = Cells([source.row for source in sources])
    failed = {id(s.row): shown for s in sources if (shown := evidence.failures(s))}
    numbers = {key: number for number, key in enumerate(failed)}
    models = [(name, facts) for report, _ in reports for name, facts in report.models.items()]
    baselines = {name for name, facts in models if facts.get("family") == "builtin"}

    def cell(text: str) -> dict[str, Any]:
        if not isinstance(text, Cell):
            return {"main": printable(text)}
        row, shown = text.row, value_text(text.row)
        main = shown.partition(" (")[0]
        return {
            "main": main,
            "rest": printable(text.removeprefix(main).strip()),
            "why": printable(" · ".join(cells.notes_on(row))),
            "order": next((x for x in row.estimate if x is not None), None),
            "state": _state(row),
            "evidence": numbers.get(id(row)),
        }

    sections: list[dict[str, Any]] = []
    for block in blocks:
        if isinstance(block, Heading):
            sections.append({"title": printable(block.text), "grid": None, "lines": []})
        elif isinstance(block, Grid):
            groups: tuple[list[Any], list[Any]] = [], []
            for line in block.rows:
                groups[line[0].partition("@")[0] in baselines].append([*map(cell, line)])
            header = zip(map(printable, block.header), _questions(block), strict=True)
            sections[-1]["grid"] = {"header": list(header), "groups": groups}
        else:
            sections[-1]["lines"].append(printable(block))
    drawn = defaultdict(list)
    for figure in figures(sources):
        drawn[figure.row].append(figure.svg)
    script = (_ASSETS / "page.js").read_text(encoding="utf-8")
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True, trim_blocks=True
    )
    return pages.get_template("page.html").render(
        sections=sections,
        dates=", ".join(sorted({report.date or "" for report, _ in reports})),
        columns=list(_columns(sources)),
        across=drawn.pop(None, []),
        by_row=drawn,
        models=models,
        data={"failed": [*failed.values()], "met": [m for s in sources for m in evidence.games(s)]},
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _state(row: Measurement) -> str:
    if row.gate and row.gate.passed is False:
        return "xfail" if row.expected_to_fail else "fail"
    if row.failure or row.status == "error":
        return "fail"
    passed = "pass" if row.gate and row.gate.passed else ""
    return "absent" if row.status == "n/a" else "xfail" if row.flag else passed


def _questions(grid: Grid) -> Iterator[str]:
    for column in zip(*grid.rows, strict=True) if grid.rows else [()] * len(grid.header):
        metrics = [cell.row.metric for cell in column if isinstance(cell, Cell)]
        asked = {question_of(m) for m in metrics if not m.startswith(INSTRUMENT_CHECKS)}
        yield asked.pop() if len(asked) == 1 else ""


def _columns(sources: Sequence[Source]) -> Iterator[tuple[str, str, str]]:
    """Each metric, its question, and its noise."""
    by_metric = defaultdict(list)
    for source in sources:
        by_metric[source.row.metric].append(source.row)
    for metric in sorted(by_metric, key=metric_order):
        if not metric.startswith(INSTRUMENT_CHECKS):
            reseeded = by_metric.get(f"noise.{metric}", [])
            yield metric, question_of(metric), _noise(by_metric[metric], reseeded)


def _noise(rows: Sequence[Measurement], reseeded: Sequence[Measurement]) -> str:
    widths = [(r.high - r.low) / 2 for r in rows if r.low is not None and r.high is not None]
    if not widths:
        return "No interval."
    like = next(row for row in rows if row.status == "measured")
    words = "Exact." if not max(widths) else ""
    words = words or f"Intervals are typically {plus_or_minus(statistics.median(widths), like)}."
    floors = [floor for row in reseeded if (floor := row.details.get("floor")) is not None]
    if not floors:
        return words
    moves = f"moves it by up to {plus_or_minus(max(floors), like)}" if max(floors) else ""
    return f"{words} Another seed {moves or 'does not move it'}."
