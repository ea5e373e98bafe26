"""All that is said of some reports, in order: the result, the main tables, and then the detail.

Rows keep the suite's order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_rukh._core.results import about as tables
from pytest_rukh._render.layout import Block, Grid, Heading
from pytest_rukh._render.sources import Reports, Source, sources_of
from pytest_rukh._render.table import cells as terms
from pytest_rukh._render.table.cells import Cells
from pytest_rukh._render.table.comparisons import comparison_grid, sweep_grid, worsened_items
from pytest_rukh._render.table.findings import Finding, findings
from pytest_rukh._render.table.grids import confusion, crosstable, grid_of
from pytest_rukh._render.table.provenance import provenance
from pytest_rukh._render.table.repeats import without_repeated_columns, without_repeated_lines
from pytest_rukh._render.table.task_summary import is_task, summary
from pytest_rukh._report.merging import by_kind, merging_remarks
from pytest_rukh._report.schema import Measurement, Report


@dataclass(frozen=True)
class TableSection:
    """A table with its title. A terminal shows those that are not main only under ``-v``."""

    title: str
    grid: Grid
    is_main: bool = False
    remarks: Sequence[str] = ()

    @property
    def is_plain(self) -> bool:
        """Whether its headings are the metrics' titles, which need no gloss beside them."""
        return self.title in (tables.MAIN, tables.SUMMARY)

    @property
    def notes(self) -> list[str]:
        return [*terms.numbered_notes(self.grid), *self.remarks]

    @property
    def marks(self) -> str:
        return terms.marks_explained(self.grid)

    @property
    def columns(self) -> list[str]:
        return terms.columns_explained(self.grid)


@dataclass(frozen=True)
class Chapter:
    """All that is said of the reports of one kind of run, or of one diagnostic."""

    title: str
    findings: list[Finding]
    sections: list[TableSection]
    notes: list[str]
    reports: Sequence[Report]
    sources: list[Source]


def chapters(reports: Reports, *, mix_editions: bool = False) -> list[Chapter]:
    sources = sources_of(reports)
    return [
        _chapter(group, sources, mix_editions=mix_editions)
        for group in by_kind([report for report, _ in reports])
    ]


def blocks_of(written: Sequence[Chapter]) -> list[Block]:
    blocks: list[Block] = []
    for chapter in written:
        blocks.append(Heading(chapter.title))
        blocks += [f"{finding.topic}: {finding.text}" for finding in chapter.findings]
        for section in chapter.sections:
            blocks += [Heading(section.title), section.grid, *section.notes, *section.columns]
            if section.marks:
                blocks.append(section.marks)
        blocks += [Heading("Notes"), *chapter.notes]
    return blocks


def _title(reports: Sequence[Report]) -> str:
    suites = ", ".join(dict.fromkeys(report.suite for report in reports))
    editions = " + ".join(dict.fromkeys(report.edition for report in reports))
    states = [f"{reports[0].kind} run", f"edition {editions}"]
    states.append("locked" if all(report.locked for report in reports) else "not locked")
    if not all(report.complete for report in reports):
        states.append("INCOMPLETE")
    return f"{suites}: {', '.join(states)}"


def _chapter(
    reports: Sequence[Report], sources: Sequence[Source], *, mix_editions: bool
) -> Chapter:
    notes = merging_remarks(reports, mix_editions=mix_editions)
    measurements, repeats = without_repeated_columns(reports)
    notes += repeats
    notes += dict.fromkeys(line for report in reports for line in provenance(report))
    shown = {id(one) for one in measurements}
    own = [source for source in sources if id(source.measurement) in shown]
    cells = Cells(reports)
    sections = list(_measured([one.measurement for one in own if not one.is_a_training], cells))
    for section in _measured([one.measurement for one in own if one.is_a_training], cells):
        sections.append(replace(section, title=f"{section.title}, by training", is_main=False))
    sections += _compared(reports)
    sections.sort(key=lambda section: not section.is_main)
    return Chapter(_title(reports), findings(reports, own), sections, notes, reports, own)


def _measured(measurements: Sequence[Measurement], cells: Cells) -> Iterator[TableSection]:
    by_table: dict[str, list[Measurement]] = {}
    for measurement in measurements:
        if measurement.about.table:
            by_table.setdefault(measurement.about.table, []).append(measurement)
    if scores := by_table.pop(tables.MAIN, None):
        yield _section(tables.MAIN, scores, cells)
    if any(map(is_task, measurements)):
        yield TableSection(tables.SUMMARY, summary(measurements, cells), is_main=True)
    # Scores come first, so that the notes are numbered in the order in which they are read.
    for title in sorted(by_table, key=lambda title: _place(by_table[title])):
        yield _section(title, by_table[title], cells)
    yield from _crosstables(measurements, cells)
    for measurement in measurements:
        chart = measurement.about.chart
        if chart and chart.kind == "confusion" and (grid := confusion(measurement, chart.by)).rows:
            title = chart.title or "Confusion"
            yield TableSection(
                f"{title}: {measurement.metric} of {cells.labels.of(measurement)}", grid
            )


def _section(title: str, measurements: Sequence[Measurement], cells: Cells) -> TableSection:
    shown, remarks = without_repeated_lines(measurements, cells.labels)
    is_main = title == tables.MAIN or _holds_scores(measurements)
    return TableSection(title, grid_of(shown, cells), is_main, remarks)


def _holds_scores(measurements: Sequence[Measurement]) -> bool:
    """Whether it has scores that no other table shows, as the summary does the tasks'."""
    return any(one.about.role == "score" and not is_task(one) for one in measurements)


def _place(measurements: Sequence[Measurement]) -> tuple[bool, float]:
    return not _holds_scores(measurements), min(one.about.order for one in measurements)


def _crosstables(measurements: Sequence[Measurement], cells: Cells) -> Iterator[TableSection]:
    for metric, about in {one.metric: one.about for one in measurements}.items():
        if about.chart and about.chart.kind == "crosstable":
            grid = crosstable(
                [one for one in measurements if one.metric == metric], about.chart.by, cells
            )
            if grid.rows:
                yield TableSection(about.chart.title or f"Crosstable of {about.title}", grid)


def _compared(reports: Sequence[Report]) -> Iterator[TableSection]:
    if sweeps := [sweep for report in reports for sweep in report.sweeps]:
        yield TableSection("Sweeps", sweep_grid(sweeps), is_main=True)
    for report in reports:
        if report.baseline:
            grid = comparison_grid(report.comparisons)
            yield TableSection(
                report.baseline, grid, True, list(worsened_items(report.comparisons))
            )
