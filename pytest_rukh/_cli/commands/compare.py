"""``pytest-rukh compare``. The later run gets the verdict that it would with that baseline."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._render.layout import markdown, printable
from pytest_rukh._render.table.comparisons import claim, comparison_blocks
from pytest_rukh._report import compare
from pytest_rukh._report.baseline import Baseline
from pytest_rukh._report.folder import later_incomplete_run, open_report
from pytest_rukh._report.schema import Comparison, Reason, Report, read_report
from pytest_rukh._report.verdict import verdict


def _row(report: Report, folder: Path, name: str) -> compare.Row:
    rows = {
        one.label: compare.Row(report, folder, one.model, one.sampling)
        for one in report.measurements
    }
    models = [row.model for row in rows.values()]
    rows |= {row.model: row for row in rows.values() if models.count(row.model) == 1}
    if name not in rows:
        names = [
            label for label, row in rows.items() if label == row.model or row.model not in rows
        ]
        raise InputError(f"{folder} has no row {name!r}; {suggest(name, names)}")
    return rows[name]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("before", type=Path, metavar="REPORT")
    parser.add_argument("after", type=Path, metavar="LATER_REPORT", nargs="?")
    parser.add_argument("--rows", nargs=2, metavar=("BEFORE", "AFTER"), help="model[@sampling]")
    parser.add_argument("--metric", metavar="NAME", help="only this one, as `best` tests it")
    parser.add_argument("--mix-editions", action="store_true", help="accept unlike instruments")
    parser.add_argument("--json", action="store_true")


def run(options: Namespace) -> int:
    if not options.after and not options.rows:
        raise InputError("give a second report, or --rows BEFORE AFTER")
    before = open_report(options.before) if options.after else read_report(options.before)
    later, folder = read_report(options.after or options.before)
    if text := later_incomplete_run(folder):
        later.faults.append(Reason(kind="run", text=f"{text}; run again, or delete that folder"))
    metrics = dict.fromkeys(one.metric for one in later.measurements if one.is_headline)
    if options.metric and options.metric not in metrics:
        raise InputError(
            f"no score {options.metric!r} to compare; {suggest(options.metric, metrics)}"
        )
    baseline = Baseline(options.before, mix_editions=options.mix_editions, flag="--mix-editions")
    mixed = baseline.check_edition(later)
    if options.rows:
        rows = _row(*before, options.rows[0]), _row(later, folder, options.rows[1])
        later.comparisons = compare.compare_rows([rows], options.metric)
        later.baseline, later.first_run = str(rows[0]), False
    else:
        baseline.admit(later)
        baseline.compare(later, folder, options.metric)
    reasons = verdict(later)
    # A reason that names no metric and no row is about the whole run, so it always stands.
    if options.metric:
        reasons = [one for one in reasons if one.metric in (None, options.metric)]
    if options.rows:
        chosen = rows[1].model, rows[1].sampling
        reasons = [one for one in reasons if not one.model or (one.model, one.sampling) == chosen]
    if options.json:
        comparisons = [one.model_dump() for one in later.comparisons]
        print(json.dumps({"mixed": mixed, "comparisons": comparisons}))
    else:
        title = f"{_title(later)} against {_title(before[0])}"
        blocks = [*comparison_blocks(later.comparisons, title), *filter(None, [mixed])]
        if options.rows:
            blocks += _claims(later.comparisons, *rows)
        print(markdown(blocks), end="")
    for reason in reasons:
        print(f"pytest-rukh: {printable(reason.text)}", file=sys.stderr)
    return 1 if reasons else 0


def _claims(comparisons: list[Comparison], before: compare.Row, after: compare.Row) -> list[str]:
    old, new = before.measurements(), after.measurements()
    return [
        f"You may claim: {claim(one, old[one.metric], new[one.metric])}"
        for one in comparisons
        if one.test and (new[one.metric].about.role == "score" or len(comparisons) == 1)
    ]


def _title(report: Report) -> str:
    return f"{report.suite} ({report.kind}{'' if report.complete else ', INCOMPLETE'})"
