"""``pytest-rukh table``: draws, merges and narrows reports."""

import itertools
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import refuse_to_replace, write_atomically
from pytest_rukh._render.figures.of_report import as_pdf, figures
from pytest_rukh._render.layout import markdown
from pytest_rukh._render.page import page
from pytest_rukh._render.sources import Source, sources_of
from pytest_rukh._render.table import formats
from pytest_rukh._render.table.chosen import chosen_table
from pytest_rukh._render.table.latex import as_latex, as_latex_table
from pytest_rukh._render.table.sections import blocks_of, chapters
from pytest_rukh._report import merging, schema
from pytest_rukh._report.editions import shared_differences
from pytest_rukh._report.folder import file_name, open_report
from pytest_rukh._report.schema import REPORT_FILE
from pytest_rukh._report.verdict import verdict
from pytest_rukh._run.public_report import Report
from pytest_rukh._suite.gates import matches

_BY_SUFFIX = {".csv": "csv", ".tex": "latex", ".json": "rukh", ".html": "html", ".pdf": "pdf"}
_BY_SUFFIX |= dict.fromkeys(["", ".md", ".markdown", ".txt"], "markdown")
# A slip of --out must not cost the user a file of cases.
_HOW_OURS_BEGIN = {"csv": rb"\A(\Z|model,sampling,)", "rukh": rb'\A(\Z|\{\s*"updated_at")'}


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reports", nargs="+", type=Path, metavar="REPORT")
    parser.add_argument("--rows", type=_names, default=[], metavar="A,B", help="only these")
    parser.add_argument("--metrics", type=_names, default=[], metavar="M,N", help="only these")
    parser.add_argument("--format", choices=sorted(set(_BY_SUFFIX.values())))
    parser.add_argument("--out", type=Path, metavar="FILE", help="its suffix chooses the format")
    parser.add_argument("--figures", type=Path, metavar="DIR", help="also write the plots as SVG")
    parser.add_argument("--save", type=Path, metavar="DIR", help="also write it all as one report")
    parser.add_argument("--mix-editions", action="store_true", help="accept unlike instruments")


def run(options: Namespace) -> None:
    format_, found = _format(options), [open_report(path) for path in options.reports]
    reports = [report for report, _ in found]
    for group in merging.by_kind(reports):
        merging.merging_remarks(group, mix_editions=options.mix_editions)
        if len(group) > 1:
            merging.keep_each_once(group)
    sources = sources_of(found)
    if options.rows or options.metrics:
        wanted = merging.chosen(reports, options.rows, options.metrics)
        by_row = {id(source.measurement): source for source in sources}
        sources = [by_row[id(one)] for one in wanted]
        for report in reports:
            merging.keep_only(report, wanted)
    if options.save:
        _check_saving(options, found)
    content = _drawn(options, format_, found, sources)
    if isinstance(content, bytes):
        write_atomically(options.out, content)
    elif options.out:
        write_atomically(options.out, content.encode(errors="replace"))
    else:
        print(content, end="")
    for figure in figures(sources, each_row=True) if options.figures else ():
        file = options.figures / ("-".join(map(file_name, figure.name)) + ".svg")
        refuse_to_replace(file, rb'\A<svg [^>]*role="img"')
        write_atomically(file, figure.svg.encode(errors="replace"))
    if options.save:
        print(f"Report: {Report(merging.merged(found)).save(options.save)}", file=sys.stderr)


def _format(options: Namespace) -> str:
    out = options.out
    if out and out.name == REPORT_FILE:
        raise InputError(f"--out would overwrite a {REPORT_FILE}")
    if not (format_ := options.format or _BY_SUFFIX.get(out.suffix.lower() if out else "")):
        known = ", ".join(filter(None, _BY_SUFFIX))
        raise InputError(f"--out: no format ends in {out.suffix}; use {known}, or give --format")
    if out and format_ in _HOW_OURS_BEGIN:
        refuse_to_replace(out, _HOW_OURS_BEGIN[format_])
    if format_ == "pdf" and not out:
        raise InputError("a PDF needs --out FILE")
    return format_


def _check_saving(options: Namespace, found: Sequence[merging.Saved]) -> None:
    reports = [report for report, _ in found]
    if len(merging.by_kind(reports)) > 1:
        raise InputError("--save: one report cannot hold runs of different kinds")
    if any(shared_differences(*pair) for pair in itertools.combinations(reports, 2)):
        raise InputError("--save: one report cannot hold editions that differ in what they share")
    is_an_input = options.save.resolve() in [folder.resolve() for _, folder in found]
    if is_an_input and (options.rows or options.metrics):
        raise InputError("--save would replace a report by a part of itself; give another folder")


def _drawn(
    options: Namespace, format_: str, found: Sequence[merging.Saved], sources: Sequence[Source]
) -> str | bytes:
    reports = [report for report, _ in found]
    if format_ == "pdf":
        return as_pdf(list(figures(sources)) or list(figures(sources, each_row=True)))
    if format_ == "csv":
        return formats.csv_text(formats.as_records(sources))
    if format_ == "rukh":
        return formats.as_rukh_json(reports)
    if format_ != "html" and (options.rows or options.metrics):
        return _one_table(options, format_, found, sources)
    written = chapters(found, mix_editions=options.mix_editions)
    if format_ == "html":
        return page(written)
    blocks = blocks_of(written)
    return as_latex(blocks) if format_ == "latex" else markdown(blocks)


def _one_table(
    options: Namespace, format_: str, found: Sequence[merging.Saved], sources: Sequence[Source]
) -> str:
    if not options.rows:
        sources = [source for source in sources if not source.is_a_training]
    if not options.metrics:
        sources = [s for s in sources if s.about.role == "score" and s.measurement.is_headline]
    metrics = {one.measurement.metric: None for one in sources}
    in_order = [m for word in options.metrics or ["*"] for m in metrics if matches(word, m)]
    is_dated = format_ == "markdown" and any(source.measurement.date for source in sources)
    grid, caption = chosen_table(sources, list(dict.fromkeys(in_order)), dated=is_dated)
    caption += _warnings([report for report, _ in found])
    if format_ == "latex":
        return as_latex_table(grid, caption)
    return markdown([grid, *caption])


def _warnings(reports: Sequence[schema.Report]) -> Iterator[str]:
    """What the whole table says above its numbers, and a part of it must not lose."""
    for group in merging.by_kind(reports):
        yield from merging.merging_remarks(group, mix_editions=True)
    for report in reports:
        yield from (f"Failed: {reason.text}." for reason in verdict(report))
        if not report.complete:
            yield f"The run of {report.suite} is INCOMPLETE."
        if report.kind != "official":
            yield f"{report.suite} is a {report.kind} run."
