"""Which reports may share a table, and what its reader must then be told."""

import itertools
from collections.abc import Iterator, Sequence

from pytest_rukh._core.errors import InputError
from pytest_rukh._report.compare import why_unlike
from pytest_rukh._report.editions import check_editions
from pytest_rukh._report.schema import Measurement, Report


def merging_remarks(reports: Sequence[Report], *, mix_editions: bool) -> list[str]:
    """Refuses reports that may not share a table."""
    first, flag = reports[0], "--mix-editions"
    remarks = [
        check_editions(first, report, allowed=mix_editions, flag=flag) for report in reports[1:]
    ]
    _check_names(reports)
    for one, other in itertools.combinations(reports, 2):
        remarks += _unlike_metrics(one, other)
    return [remark for remark in dict.fromkeys(remarks) if remark]


def _check_names(reports: Sequence[Report]) -> None:
    samplings: dict[str, object] = {}
    seen: set[tuple[str, str]] = set()
    for report in reports:
        for name, sampling in report.samplings.items():
            if samplings.setdefault(name, sampling) != sampling:
                raise InputError(f"sampling {name!r} means different things in these reports")
        own = {(row.model, row.sampling) for row in report.measurements}
        if twice := seen & own:
            raise InputError(f"row {'@'.join(min(twice))} is in two of these reports")
        seen |= own


def _scores(report: Report) -> list[Measurement]:
    return [row for row in report.measurements if row.status == "measured" and row.is_headline]


def _unlike_metrics(one: Report, other: Report) -> Iterator[str]:
    for ours, theirs in itertools.product(_scores(one), _scores(other)):
        if (ours.metric, ours.sampling) != (theirs.metric, theirs.sampling):
            continue
        if unlike := why_unlike(ours, theirs):
            rows = f"{ours.model} and {theirs.model}"
            yield f"Do not compare {ours.metric} of {rows}: {unlike.reason}."
