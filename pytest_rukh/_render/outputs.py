"""All that a run draws from its report. ``folder`` holds the report's records."""

from pathlib import Path

from pytest_rukh._render.layout import markdown
from pytest_rukh._render.page import fragment, page
from pytest_rukh._render.table.sections import blocks_of, chapters
from pytest_rukh._render.terminal import chapter_text
from pytest_rukh._report.schema import Report


def drawings(report: Report, folder: Path) -> dict[str, str]:
    """The files that go beside ``report.json``, by name."""
    written = chapters([(report, folder)])
    return {"table.md": markdown(blocks_of(written)), "index.html": page(written)}


def terminal_summary(report: Report, folder: Path | None, *, width: int, verbose: bool) -> str:
    [chapter] = chapters([(report, folder)])
    return chapter_text(chapter, width, verbose=verbose)


def notebook_html(report: Report, folder: Path | None) -> str:
    return fragment(chapters([(report, folder)]))
