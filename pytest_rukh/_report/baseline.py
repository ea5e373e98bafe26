"""A baseline: refusing an unlike one before any work, and comparing a report with it."""

import os
from pathlib import Path

from pytest_rukh._core.errors import InputError
from pytest_rukh._report import compare, editions
from pytest_rukh._report.pairing import paired_names
from pytest_rukh._report.recipes import to_test
from pytest_rukh._report.schema import Report, read_report

NO_BASELINE = "none"  # what a first run gives as its baseline
GivenBaseline = str | os.PathLike[str] | Report | None


class Baseline:
    """``flag`` is the option by which the user could ask for unlike editions to be mixed."""

    def __init__(
        self, source: str | os.PathLike[str] | Report, *, mix_editions: bool = False, flag: str
    ) -> None:
        """A report that is given whole holds its own records."""
        found = (source, Path()) if isinstance(source, Report) else read_report(Path(source))
        self.report, self.folder = found
        self._mix_editions, self._flag = mix_editions, flag

    def admit(self, report: Report, target: Path | None = None) -> None:
        """``target`` is where the report will be written."""
        before = self.report
        mixed = self.check_edition(report)
        if not self._mix_editions:
            _check_samplings(before, report.samplings, self._flag)
        for model, _, sampling in paired_names(before, report):
            for row in compare.Row(before, self.folder, model, sampling).measurements().values():
                to_test(before, self.folder, row)  # damaged records are refused before any work
        if target and self.folder.resolve() == target.resolve():
            raise InputError(
                "this run would overwrite its baseline; give the report another folder"
            )
        title = f"Against the {before.kind} run of {before.suite} of {before.date}."
        report.baseline = f"{title} {mixed}" if mixed else title
        report.baseline_edition, report.first_run = before.edition, False

    def check_edition(self, report: Report) -> str | None:
        """A sentence for the table, where the user has allowed unlike editions."""
        for one in self.report, report:
            compare.check_comparable(one)
        return editions.check_editions(
            self.report, report, allowed=self._mix_editions, flag=self._flag
        )

    def compare(self, report: Report, folder: Path, metric: str | None = None) -> None:
        before = self.report, self.folder
        report.comparisons = compare.compare_reports(before, (report, folder), metric)


def is_first_run(given: GivenBaseline) -> bool:
    return str(given).lower() == NO_BASELINE and given is not None


def _check_samplings(before: Report, samplings: dict[str, dict[str, object]], flag: str) -> None:
    for name in before.samplings.keys() & samplings.keys():
        if (old := before.samplings[name]) != samplings[name]:
            change = f"was {old} and is {samplings[name]}"
            raise InputError(f"sampling {name!r} {change}; {flag} compares them all the same")
