"""The grids of verdicts that are drawn from several rows: against a baseline, and over a sweep."""

from collections.abc import Iterator, Sequence

from pytest_rukh._render.detail_shapes import Seeds, shaped
from pytest_rukh._render.layout import Block, Cell, Grid, Heading
from pytest_rukh._render.table.cells import columns_explained
from pytest_rukh._report.numbers import change_text, value_text
from pytest_rukh._report.schema import Comparison, Measurement, SweepVerdict

_MOST_ITEMS = 10


def comparison_grid(comparisons: Sequence[Comparison]) -> Grid:
    header = [
        Cell("row"),
        Cell("metric"),
        Cell("verdict"),
        Cell("difference"),
        Cell("p (Holm)", meaning="The p-value, corrected for the number of comparisons."),
        Cell("rose / fell", meaning="How many items scored higher, and how many lower."),
        Cell("n to settle", meaning="The sample that would show this difference, if it is real."),
    ]
    return Grid(header, [_line(change) for change in comparisons], 2)


def _line(change: Comparison) -> list[str]:
    return [
        change.after if change.after == change.before else f"{change.after} less {change.before}",
        change.metric if change.gated else f"{change.metric} (not judged)",
        "REGRESSION: worse" if change.is_regression else change.verdict,
        change.reason or _noted_change(change),
        "" if change.p_adjusted is None else f"{change.p_adjusted:.3g}",
        f"{len(change.rose)} / {len(change.fell)}" if change.rose or change.fell else "",
        str(change.n_to_settle or ""),
    ]


def worsened_items(comparisons: Sequence[Comparison]) -> Iterator[str]:
    """Names some of the items on which each regression got worse."""
    for change in comparisons:
        rises = (change.difference or 0) > 0
        verb, items = ("rose", change.rose) if rises else ("fell", change.fell)
        if change.is_regression and items:
            some = ", ".join(items[:_MOST_ITEMS])
            yield f"{change.metric} of {change.after} {verb} on items {some}."


def comparison_blocks(comparisons: Sequence[Comparison], title: str) -> list[Block]:
    grid = comparison_grid(comparisons)
    return [Heading(title), grid, *worsened_items(comparisons), *columns_explained(grid)]


def claim(change: Comparison, before: Measurement, after: Measurement) -> str:
    """The sentence that a paper may print about two rows that were tested."""
    names = [one.model if after.model != before.model else one.label for one in (after, before)]
    scores = []
    for name, measurement in zip(names, (after, before), strict=True):
        seeds = shaped(Seeds, measurement.details)
        over = f" over {len(seeds.seeds)} seeds" if seeds else ""
        scores.append(f"{name} scores {value_text(measurement)}{over}")
    p = "" if change.p_adjusted is None else f", p = {change.p_adjusted:.2g}"
    p += " after Holm's correction" if change.p_adjusted != change.p else ""
    outcome = f"{names[0]} is {change.verdict}"
    if change.verdict == "not distinguishable":
        outcome = "the two cannot be told apart"
    data = f"{change.n} {'synthetic ' if after.synthetic else ''}{after.unit}"
    return (
        f"On {change.metric} ({data}), {' and '.join(scores)}. "
        f"The difference is {_noted_change(change)}, so {outcome} ({change.test}{p})."
    )


def sweep_grid(sweeps: Sequence[SweepVerdict]) -> Grid:
    header = [
        Cell("model"),
        Cell("metric"),
        Cell("over"),
        Cell("monotonic", meaning="Does the value rise from each sampling to the next?"),
        Cell("separated", meaning="Does each interval lie wholly above the one before?"),
        Cell("span", meaning="The highest value less the lowest."),
    ]
    words = {True: "yes", False: "no", None: "n/a"}
    lines = [
        [
            sweep.model,
            sweep.metric,
            ", ".join(sweep.samplings),
            words[sweep.monotonic],
            words[sweep.separated],
            sweep.reason or f"{sweep.span:.4g}",
        ]
        for sweep in sweeps
    ]
    return Grid(header, lines, 2)


def _noted_change(change: Comparison) -> str:
    return change_text(change) + (f"; not like for like: {change.note}" if change.note else "")
