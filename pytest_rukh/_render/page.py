"""``index.html``: one file that needs nothing else."""

import base64
import dataclasses
import hashlib
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import jinja2

from pytest_rukh._render.detail_shapes import shaped
from pytest_rukh._render.figures.of_report import figures
from pytest_rukh._render.items.packing import ITEMS_IN_A_CHUNK, MOST_BYTES, Packed
from pytest_rukh._render.layout import Cell, Grid, printable
from pytest_rukh._render.sources import Source, by_metric
from pytest_rukh._render.table.cells import marks_of
from pytest_rukh._render.table.sections import Chapter
from pytest_rukh._report.numbers import plus_or_minus
from pytest_rukh._report.schema import Measurement

_ASSETS = Path(__file__).with_name("assets")
_COLUMNS_ON_A_LAPTOP = 8
_STYLES = ["base", "tables", "board", "views"]
_SCRIPTS = [
    *("dom", "address", "position", "board", "movelist", "unpack", "sorting"),
    *("search", "records", "filters", "cards", "items", "arena", "report"),
]


def _finalize(value: object) -> object:
    return printable(value) if type(value) is str else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_ASSETS),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
    finalize=_finalize,
)


def filled(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)


def assembled(
    template: str, styles: Sequence[str], scripts: Sequence[str], **values: object
) -> str:
    """A page with its styles and scripts inside. Its policy lets only those scripts run."""
    script = '"use strict";\n' + _joined("scripts", scripts, "js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    style = _joined("styles", styles, "css")
    return filled(template, style=style, script=script, script_hash=digest, **values)


def _joined(folder: str, names: Sequence[str], suffix: str) -> str:
    files = [_ASSETS / folder / f"{name}.{suffix}" for name in names]
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


class _Explained(NamedTuple):
    title: str
    metric: str
    question: str
    noise: str


class _Tables:
    """What the templates ask about a grid and its cells."""

    def __init__(self, chapters: Sequence[Chapter], packed: Packed | None = None) -> None:
        self._entries = packed.entries if packed else {}
        self._sources = {
            id(source.measurement): source for chapter in chapters for source in chapter.sources
        }
        self._baselines = {source.label for source in self._sources.values() if source.is_baseline}

    def models(self, grid: Grid) -> list[list[Cell]]:
        return [line for line in grid.lines()[1:] if line[0].main not in self._baselines]

    def baselines(self, grid: Grid) -> list[list[Cell]]:
        return [line for line in grid.lines()[1:] if line[0].main in self._baselines]

    def link(self, measurement: Measurement | None) -> str | None:
        """The address of its games, or of its items: those that failed or are counted, if any."""
        source = self._sources.get(id(measurement))
        if not source or not (entry := self._entries.get(source)):
            return None
        address = {"view": "games" if entry.games else "items"}
        address |= {"row": entry.row, "metric": entry.metric}
        flawless = source.measurement.value == (1 if source.measurement.higher_is_better else 0)
        if entry.has_verdicts and not entry.games and not flawless:
            address["result"] = "failed"
        elif not entry.has_verdicts and entry.counts_items and source.measurement.value:
            address["where.value"] = "1"
        return f"#{urlencode(address)}"

    @staticmethod
    def order(cell: Cell) -> float | None:
        ends = cell.measurement.estimate if cell.measurement else ()
        return next((end for end in ends if end is not None), cell.amount)

    @staticmethod
    def state(cell: Cell) -> str:
        marks = marks_of(cell.measurement) if cell.measurement else []
        if (
            "FAIL" in marks
            or "FAILED" in marks
            or (cell.measurement and cell.measurement.status == "error")
        ):
            return "fail"
        if "xfail" in marks or "flag" in marks:
            return "warn"
        if cell.main == "n/a":
            return "absent"
        return "pass" if marks else ""


def page(chapters: Sequence[Chapter]) -> str:
    sources = [source for chapter in chapters for source in chapter.sources]
    reports = [report for chapter in chapters for report in chapter.reports]
    packed = Packed(sources)
    entries = [packed.entries[source] for source in sources if source in packed.entries]
    return assembled(
        "page.html",
        _STYLES,
        _SCRIPTS,
        chapters=chapters,
        most_columns=_COLUMNS_ON_A_LAPTOP,
        tables=_Tables(chapters, packed),
        dates=", ".join(sorted({report.date or "" for report in reports})),
        figures=[figure.svg for figure in figures(sources)],
        played=[source for source, entry in packed.entries.items() if entry.games],
        explained=_explained(sources),
        models=[model for report in reports for model in report.models.items()],
        blobs=packed.blobs,
        data={
            "entries": [dataclasses.asdict(entry) for entry in entries],
            "chunk": ITEMS_IN_A_CHUNK,
            "most_megabytes": MOST_BYTES // 1_000_000,
        },
    )


def fragment(chapters: Sequence[Chapter]) -> str:
    """The result and the main tables, with no script or style, for a notebook."""
    return filled("fragment.html", chapters=chapters, tables=_Tables(chapters))


def _explained(sources: Sequence[Source]) -> list[_Explained]:
    floors: dict[str, list[float]] = {}
    for source in sources:
        if (floor := shaped(float, source.measurement.details.get("floor"))) is not None:
            floors.setdefault(source.about.of, []).append(floor)
    explained = []
    for group in by_metric(sources):
        measurement, about = group[0].measurement, group[0].about
        if about.role in ("score", "cost"):
            noise = _noise(
                [source.measurement for source in group], floors.get(measurement.metric, [])
            )
            explained.append(
                _Explained(about.title, measurement.metric, measurement.question, noise)
            )
    return explained


def _noise(measurements: Sequence[Measurement], floors: Sequence[float]) -> str:
    scale = measurements[0].scale
    widths = [
        (r.high - r.low) / 2 for r in measurements if r.low is not None and r.high is not None
    ]
    if not widths:
        return "No interval."
    typical = plus_or_minus(statistics.median([*filter(None, widths)] or widths), scale)
    words = f"Intervals are typically {typical}." if max(widths) else "Exact."
    if not floors:
        return words
    if not max(floors):
        return f"{words} Another seed does not move it."
    return f"{words} Another seed moves it by up to {plus_or_minus(max(floors), scale)}."
