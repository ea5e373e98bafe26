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
    """An earlier report to compare with. ``flag`` is the option that mixes unlike editions."""

    def __init__(
        self, source: str | os.PathLike[str] | Report, *, mix_editions: bool = False, flag: str
    ) -> None:
        """Reads it from its folder. One that is given whole holds its own records."""
        found = (source, Path()) if isinstance(source, Report) else read_report(Path(source))
        self.report, self.folder = found
        self._mix_editions, self._flag = mix_editions, flag

    def admit(self, report: Report, target: Path | None = None) -> None:
        """Refuses a report that cannot be compared with it, or whose ``target`` is its folder."""
        before = self.report
        mixed = self.check_edition(report)
        if not self._mix_editions:
            _check_samplings(before, report.samplings, self._flag)
        for model, _, sampling in paired_names(before, report):
            for measurement in (
                compare.Row(before, self.folder, model, sampling).measurements().values()
            ):
                to_test(
                    before, self.folder, measurement
                )  # damaged records are refused before any work
        if target and self.folder.resolve() == target.resolve():
            raise InputError(
                "this run would overwrite its baseline; give the report another folder"
            )
        title = f"Against the {before.kind} run of {before.suite} of {before.date}."
        report.baseline = f"{title} {mixed}" if mixed else title
        report.baseline_edition, report.first_run = before.edition, False

    def check_edition(self, report: Report) -> str | None:
        """Refuses an unlike edition or, if the user has allowed it, gives a sentence to show."""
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
