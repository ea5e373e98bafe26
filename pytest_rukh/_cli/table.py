"""``pytest-rukh table``."""

from argparse import Namespace

from pytest_rukh._report.layout import markdown
from pytest_rukh._report.report import read_report
from pytest_rukh._report.table import table


def run(options: Namespace) -> None:
    reports = [read_report(path)[0] for path in options.reports]
    print(markdown(table(reports, mix_editions=options.mix_editions)), end="")
