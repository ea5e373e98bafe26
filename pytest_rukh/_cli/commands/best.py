"""``pytest-rukh best``: the best row on a metric, and those that tie with it."""

import dataclasses
import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._render.layout import Grid, printable
from pytest_rukh._render.sources import Source, of_metric, sources_of
from pytest_rukh._render.table.cells import Labels
from pytest_rukh._render.table.leaders import (
    Leadership,
    Rival,
    contestants,
    has_a_value,
    like_for_like,
    overruled,
    standing,
    unlike_in_words,
)
from pytest_rukh._render.terminal import COMFORTABLE_WIDTH, fitted
from pytest_rukh._report.compare import check_comparable
from pytest_rukh._report.folder import open_report
from pytest_rukh._report.numbers import value_text, with_interval


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("report", type=Path, metavar="REPORT")
    parser.add_argument("--metric", required=True)
    parser.add_argument("--sampling", metavar="NAME", help="only the rows of this sampling")
    parser.add_argument("--json", action="store_true")


def run(options: Namespace) -> None:
    report, folder = open_report(options.report)
    check_comparable(report)
    every = sources_of([(report, folder)])
    sources = _under(options.sampling, of_metric(every, options.metric))
    ranked = contestants(sources)
    if not ranked:
        raise InputError(
            f"no row has a value for {options.metric}: {sources[0].measurement.reason}"
        )
    if ranked[0].measurement.higher_is_better is None:
        raise InputError(f"{options.metric} has no best: neither higher nor lower is better")
    groups = [standing(alike) for alike in like_for_like(ranked)]
    unranked = [source for source in sources if not has_a_value(source)]
    if options.json:
        print(json.dumps(_as_json(groups)))
    else:
        print("\n\n".join("\n".join(_in_words(one, len(groups) > 1)) for one in groups))
    warnings = [
        f"{one.label} is left out: {one.measurement.status}, {one.measurement.reason}"
        for one in unranked
    ]
    if len(groups) > 1:
        warnings.append(unlike_in_words(groups))
    warnings += [one for found in groups for one in overruled(found, every)]
    if not report.complete:
        warnings.append("The report is INCOMPLETE, so a better row may be missing")
    for warning in warnings:
        print(f"{printable(warning)}.", file=sys.stderr)


def _under(sampling: str | None, sources: list[Source]) -> list[Source]:
    """The rows of this sampling, or of all, each with a label that tells it from the others."""
    samplings = {source.measurement.sampling for source in sources}
    if sampling is not None and sampling not in samplings:
        raise InputError(f"no sampling {sampling!r}; {suggest(sampling, samplings)}")
    chosen = [source for source in sources if sampling in (None, source.measurement.sampling)]
    measurements = [source.measurement for source in chosen]
    labels = Labels([chosen[0].report.model_copy(update={"measurements": measurements})])
    return [dataclasses.replace(source, label=labels.of(source.measurement)) for source in chosen]


def _as_json(groups: list[Leadership]) -> dict[str, object]:
    """The best row and its ties.

    Rows that are not like for like have no best, unless only one kind has several rows.
    """
    contests = groups if len(groups) == 1 else [one for one in groups if one.rivals]
    found = contests[0] if len(contests) == 1 else None
    apart = [source.label for one in groups if one is not found for source in one.sources]
    return {
        "best": found.best.label if found else None,
        "ties": [tie.label for tie in found.ties] if found else [],
        **({"not_compared": apart} if apart else {}),
    }


def _in_words(found: Leadership, is_one_of_several: bool) -> list[str]:
    best = found.best
    if is_one_of_several and not found.rivals:
        return [
            printable(
                f"{best.label} alone {best.measurement.basis}: {value_text(best.measurement)}"
            )
        ]
    among = f", of each row that {best.measurement.basis}" if is_one_of_several else ""
    lines = [
        printable(
            f"{best.label} is best on {best.measurement.metric}{among}: "
            f"{value_text(best.measurement)}"
        )
    ]
    if not found.rivals:
        return lines
    test = found.test.split(" ", 1)[1].removesuffix(" test").removeprefix("test ")
    header = ["row", "value", "less the best", f"p ({test}, Holm)", "verdict"]
    grid = Grid(header, [_line(rival) for rival in found.rivals])
    return [*lines, "", *fitted(grid, COMFORTABLE_WIDTH, may_turn=False)]


def _line(rival: Rival) -> list[str]:
    measurement = rival.source.measurement
    gap = (
        "" if rival.gap.value is None else with_interval(rival.gap, measurement.scale, signed=True)
    )
    verdict = "behind" if rival.is_behind else "not distinguishable"
    return [
        rival.source.label,
        value_text(measurement),
        gap,
        "" if rival.p is None else f"{rival.p:.2g}",
        f"not tested: {rival.reason}" if rival.reason else verdict,
    ]
