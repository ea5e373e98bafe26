"""The files of a report's folder that are drawn from the rest of it."""

from pathlib import Path

from pytest_rukh._publish.page import page
from pytest_rukh._report.layout import markdown
from pytest_rukh._report.report import Report
from pytest_rukh._report.table import table


def drawings(report: Report, folder: Path) -> dict[str, str]:
    return {"table.md": markdown(table([report])), "index.html": page([(report, folder)])}
