"""The table, drawn from reports alone. Rows keep the suite's order: nothing is ranked."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pytest_rukh._errors import InputError
from pytest_rukh._report import grids
from pytest_rukh._report.cells import Cells
from pytest_rukh._report.editions import check_editions
from pytest_rukh._report.layout import Block, Grid, Heading
from pytest_rukh._report.numbers import with_interval
from pytest_rukh._report.provenance import erratum_line, provenance
from pytest_rukh._report.report import Comparison, Report
from pytest_rukh._stats.intervals import Estimate


def table(reports: Sequence[Report], *, mix_editions: bool = False) -> list[Block]:
    """Each kind of run has tables of its own, and so has each diagnostic."""
    groups = defaultdict(list)
    for report in reports:
        groups[report.kind, report.diagnosed_variable].append(report)
    return [block for group in groups.values() for block in _blocks(group, mixed=mix_editions)]


def title(reports: Sequence[Report]) -> str:
    suites = ", ".join(dict.fromkeys(report.suite for report in reports))
    editions = " + ".join(dict.fromkeys(report.edition for report in reports))
    states = [f"{reports[0].kind} run", f"edition {editions}"]
    states += ["locked" if all(report.locked for report in reports) else "not locked"]
    states += [] if all(report.complete for report in reports) else ["INCOMPLETE"]
    return f"{suites}: {', '.join(states)}"


def _blocks(reports: Sequence[Report], *, mixed: bool) -> Iterator[Block]:
    remarks = [
        check_editions(reports[0].instrument, r.instrument, allowed=mixed, flag="--mix-editions")
        for r in reports[1:]
    ]
    _check_rows_merge(reports)
    cells = Cells([row for report in reports for row in report.measurements])
    yield Heading(title(reports))
    if (scores := grids.scores(cells)).rows:
        yield scores
    if errata := [erratum_line(erratum) for report in reports for erratum in report.errata]:
        yield Heading("Corrections")
        yield from errata
    for name, grid in (*grids.titled_grids(cells), ("Sweeps", _sweeps(reports))):
        yield from (Heading(name), grid) if grid.rows else ()
    for report in reports:
        yield from comparison_blocks(report.comparisons, report.baseline) if report.baseline else ()
    yield Heading("Notes")
    yield from (*cells.numbered_notes(), *filter(None, remarks))
    yield from dict.fromkeys(line for report in reports for line in provenance(report))


def _check_rows_merge(reports: Sequence[Report]) -> None:
    samplings, seen = dict[str, object](), set[tuple[str, str]]()
    for report in reports:
        for name, sampling in report.samplings.items():
            if samplings.setdefault(name, sampling) != sampling:
                raise InputError(f"sampling {name!r} means different things in these reports")
        if twice := seen & (own := {row.key[1:] for row in report.measurements}):
            raise InputError(f"row {'@'.join(min(twice))} is in two of these reports")
        seen |= own


def _sweeps(reports: Sequence[Report]) -> Grid:
    words, lines = {True: "yes", False: "no", None: "n/a"}, []
    for s in (sweep for report in reports for sweep in report.sweeps):
        verdicts = words[s.monotonic], words[s.separated], s.reason or f"{s.span:.4g}"
        lines.append([s.model, s.metric, ", ".join(s.samplings), *verdicts])
    return Grid(["model", "metric", "over", "monotonic", "separated", "span"], lines, 2)


def comparison_blocks(comparisons: Sequence[Comparison], title: str) -> Iterator[Block]:
    lines, all_count = [], all(c.gated for c in comparisons)
    for c in comparisons:
        change = with_interval(Estimate(c.difference, c.low, c.high), c.scale, signed=True)
        lines.append(
            [
                c.after if c.after == c.before else f"{c.after} less {c.before}",
                c.metric + " (gated)" * (c.gated and not all_count),
                "REGRESSION: worse" if c.is_regression else c.verdict,
                c.reason or change,
                "" if c.p_adjusted is None else f"{c.p_adjusted:.3g}",
                f"{len(c.rose)} / {len(c.fell)}" if c.rose or c.fell else "",
                str(c.n_to_settle or ""),
            ]
        )
    yield Heading(title)
    header = ["row", "metric", "verdict", "difference", "p (Holm)", "rose / fell", "n to settle"]
    yield Grid(header, lines, 2)
    for c in comparisons:
        if c.is_regression and c.fell:
            yield f"{c.metric} of {c.after} fell on items {', '.join(c.fell[:10])}."
