"""``--rukh-baseline``: refusing an unlike one before any work, and judging the run against it."""

from pathlib import Path

from pytest_rukh._errors import InputError
from pytest_rukh._report import compare, editions
from pytest_rukh._report.report import Report, read_report
from pytest_rukh._suite.gates import NO_REGRESSION

_MIX = "--rukh-mix-editions"


class Baseline:
    def __init__(self, path: Path, report: Report, target: Path, *, mix_editions: bool) -> None:
        self._before, self._report = read_report(path), report
        before, folder = self._before
        for one in before, report:
            compare.check_comparable(one)
        mixed = editions.check_editions(
            before.instrument, report.instrument, allowed=mix_editions, flag=_MIX
        )
        if not mix_editions:
            compare.check_samplings(before, report.samplings, _MIX)
        compare.paired_names(*((list(r.models), list(r.samplings)) for r in (before, report)))
        if folder.resolve() == target.resolve():
            raise InputError("this run would overwrite its baseline; give another --rukh-report")
        title = f"Against the {before.kind} run of {before.suite} of {before.date}."
        report.baseline = f"{title} {mixed}" if mixed else title
        report.baseline_edition = before.edition

    def judge(self, records: Path) -> None:
        report = self._report
        report.comparisons = compare.compare_reports(self._before, (report, records))
        for c in report.comparisons:
            if c.gated and c.verdict == "not comparable":
                report.problems.append(f"{c.metric} of {c.after} has a gate, but {c.reason}")
            row = report.find(c.metric, *c.after.rsplit("@", 1))
            if row and row.gate and NO_REGRESSION in row.gate.rule.lower() and c.p is not None:
                row.gate.passed = row.gate.passed is not False and not c.is_regression
