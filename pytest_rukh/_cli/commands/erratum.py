"""``pytest-rukh erratum``: records that a figure replaces a published one."""

import datetime
import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import refuse_to_replace, write_atomically
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._render.outputs import drawings
from pytest_rukh._render.table.provenance import erratum_line
from pytest_rukh._report.folder import A_DRAWING
from pytest_rukh._report.schema import REPORT_FILE, Erratum, Measurement, Report, read_report


def _measurement(report: Report, metric: str, side: str) -> Measurement:
    model, _, sampling = side.partition("@")
    measurements = [
        one
        for one in report.measurements
        if one.key[:2] == (metric, model) and sampling in ("", one.sampling) and one.unit
    ]
    if len(measurements) != 1:
        found = "several samplings: write MODEL@SAMPLING" if measurements else "no value"
        raise InputError(f"in the report of {report.date}, {metric} of {side} has {found}")
    return measurements[0]


def _published(old: str, new: Measurement) -> Estimate:
    try:
        value = float(old.removesuffix("%")) / (100 if old.endswith("%") else 1)
    except ValueError:
        return _measurement(read_report(Path(old))[0], new.metric, new.label).estimate
    if not math.isfinite(value) or (new.scale == "rate" and abs(value) > 1):
        raise InputError(f"--old {old}: expected a number, and for a rate 0.99 or 99%")
    return Estimate(value)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", required=True, metavar="MODEL[@SAMPLING]")
    parser.add_argument("--metric", required=True)
    parser.add_argument("--old", required=True, metavar="VALUE|REPORT", help="what was published")
    parser.add_argument("--cause", required=True, metavar="TEXT")
    parser.add_argument("--date", type=datetime.date.fromisoformat, help="default: today")
    parser.add_argument("report", type=Path, metavar="REPORT")


def run(options: Namespace) -> None:
    report, folder = read_report(options.report)
    measurement = _measurement(report, options.metric, options.model)
    erratum = Erratum(
        **measurement.model_dump(include={"metric", "model", "sampling", "scale"}),
        date=(options.date or datetime.date.today()).isoformat(),
        old=_published(options.old, measurement),
        new=measurement.estimate,
        cause=options.cause,
    )
    if erratum not in report.errata:
        report.errata.append(erratum)
    drawn = drawings(report, folder)
    for name in drawn:
        refuse_to_replace(folder / name, A_DRAWING)
    for name, text in (drawn | {REPORT_FILE: report.as_json()}).items():
        write_atomically(folder / name, text.encode(errors="replace"))
    print(erratum_line(erratum))
