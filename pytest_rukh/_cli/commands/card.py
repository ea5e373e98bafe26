"""``pytest-rukh card``: writes model cards, and the page beside them."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import read_text, refuse_to_replace, write_atomically
from pytest_rukh._render.cards import with_card
from pytest_rukh._render.page import page
from pytest_rukh._render.table.sections import chapters
from pytest_rukh._report.folder import A_DRAWING, file_name, open_report
from pytest_rukh._report.schema import Report


def _write(report: Report, model: str, path: Path) -> None:
    before = read_text(path, newline="") if path.exists() else ""
    write_atomically(path, with_card(before, report, model).encode())
    print(f"Wrote {path}")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", metavar="NAME")
    parser.add_argument("--out", type=Path, required=True, metavar="README.md|DIR")
    parser.add_argument("report", type=Path, metavar="REPORT")


def run(options: Namespace) -> None:
    (report, folder), out = open_report(options.report), options.out
    if out.suffix.lower() == ".md":
        if not options.model and len(report.models) > 1:
            raise InputError(f"choose a --model: {', '.join(report.models)}")
        _write(report, options.model or next(iter(report.models)), out)
        return
    if out.is_file():
        raise InputError(f"--out is a .md file or a folder, and {out} is neither")
    for model in [options.model] if options.model else report.models:
        _write(report, model, out / file_name(model) / "README.md")
    if not options.model:
        refuse_to_replace(out / "index.html", A_DRAWING)
        html = page(chapters([(report, folder)]))
        write_atomically(out / "index.html", html.encode(errors="replace"))
        print(f"Wrote {out / 'index.html'}")
