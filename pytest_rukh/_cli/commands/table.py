"""``pytest-rukh table``."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import refuse_to_replace, write_atomically
from pytest_rukh._render.figures.of_report import figures
from pytest_rukh._render.layout import markdown
from pytest_rukh._render.page import page
from pytest_rukh._render.sources import Reports, sources_of
from pytest_rukh._render.table import formats
from pytest_rukh._render.table.formats import as_rukh_json
from pytest_rukh._render.table.sections import blocks_of, chapters, check_they_merge
from pytest_rukh._report.folder import file_name, open_report
from pytest_rukh._report.schema import REPORT_FILE

_BY_SUFFIX = {".csv": "csv", ".tex": "latex", ".json": "rukh", ".html": "html"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reports", nargs="+", type=Path, metavar="REPORT")
    parser.add_argument("--format", choices=["markdown", "csv", "latex", "rukh", "html"])
    parser.add_argument("--out", type=Path, metavar="FILE", help="its suffix chooses the format")
    parser.add_argument("--figures", type=Path, metavar="DIR", help="also write the plots as SVG")
    parser.add_argument("--mix-editions", action="store_true", help="accept unlike instruments")


def run(options: Namespace) -> None:
    found = [open_report(path) for path in options.reports]
    out = options.out
    if out and out.name == REPORT_FILE:
        raise InputError(f"--out would overwrite a {REPORT_FILE}")
    format_ = options.format or _BY_SUFFIX.get(out.suffix.lower() if out else "", "markdown")
    text = _drawn(found, format_, mix_editions=options.mix_editions)
    if out:
        write_atomically(out, text.encode(errors="replace"))
    else:
        print(text, end="")
    if options.figures:
        for figure in figures(sources_of(found), each_row=True):
            name = "-".join(map(file_name, figure.name))
            refuse_to_replace(options.figures / f"{name}.svg", rb'\A<svg [^>]*role="img"')
            write_atomically(options.figures / f"{name}.svg", figure.svg.encode(errors="replace"))


def _drawn(found: Reports, format_: str, *, mix_editions: bool) -> str:
    reports = [report for report, _ in found]
    if format_ in ("csv", "rukh"):
        check_they_merge(reports, mix_editions=mix_editions)
        return formats.as_csv(reports) if format_ == "csv" else as_rukh_json(reports)
    written = chapters(found, mix_editions=mix_editions)
    if format_ == "html":
        return page(written)
    blocks = blocks_of(written)
    return formats.as_latex(blocks) if format_ == "latex" else markdown(blocks)
