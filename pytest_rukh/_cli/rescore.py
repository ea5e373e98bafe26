"""``pytest-rukh rescore``: a report's saved generations under a new judge, with no model."""

import uuid
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from pytest_rukh._data.hub import local_path
from pytest_rukh._errors import InputError, NotApplicable
from pytest_rukh._measure.result import Item, Result
from pytest_rukh._report.editions import edition_of
from pytest_rukh._report.folder import ReportFolder
from pytest_rukh._report.gating import as_row
from pytest_rukh._report.layout import Block, Grid, Heading, markdown
from pytest_rukh._report.report import Measurement, Report, read_report, record_lines
from pytest_rukh._report.table import table
from pytest_rukh._store.hashing import digest
from pytest_rukh._suite.load import find_suite, load_suite
from pytest_rukh._suite.suite import Suite
from pytest_rukh._suite.tasks import Template
from pytest_rukh._text.case_files import read_cases
from pytest_rukh._text.cases import Case
from pytest_rukh._text.scoring import Sheet, View, views_of
from pytest_rukh._text.tasks import describe_task, with_template


def _saved(row: Measurement, folder: Path, cases: Sequence[Case]) -> list[Item]:
    items = {item.id: item for item in row.result(folder).items}
    for case in cases:
        if (
            case.id not in items
            or items[case.id].evidence["question"] != digest(case.question())[:12]
        ):
            raise InputError(f"{row.metric}: case {case.id} is not one that {row.model} was asked")
    return [items[case.id] for case in cases]


def _rescore_task(
    name: str, suite: Suite, old: tuple[Report, Path], new: Report, folder: ReportFolder
) -> list[list[str]]:
    """Adds the task's rows to the new report, and gives the verdicts that changed."""
    task, changed = suite.tasks[name], []
    cases, was = read_cases(task, local_path(task.path)), old[0].instrument["tasks"][name]
    part, new.data[f"cases of {name}"] = describe_task(suite, name, cases)
    if any(part[key] != was[key] for key in ("by_letter", "retries")):
        raise InputError(f"task {name} is now asked in another way, which needs the models")
    new.instrument["tasks"][name] = part
    for row in (row for row in old[0].measurements if row.metric == View(name).metric):
        if row.status != "measured":
            new.measurements.append(row)
            continue
        before, template = (
            _saved(row, old[1], cases),
            Template.model_validate(row.details["template"]),
        )
        sheet = Sheet.of(task, cases, [item.evidence["replies"] for item in before], template)
        for view in views_of(name, task, cases):
            outcome: Result | NotApplicable
            try:
                outcome = with_template(sheet.result(view.name), view, template)
            except NotApplicable as reason:
                outcome = reason
            new.measurements.append(fresh := as_row(suite, (view.metric, *row.key[1:]), outcome))
            folder.attach(
                fresh, record_lines(outcome) if isinstance(outcome, Result) else None, None
            )
        changed += [
            [
                f"{row.model}@{row.sampling}",
                name,
                a.id,
                *(i.evidence["fault"] or "right" for i in (a, b)),
            ]
            for a, b in zip(before, sheet.result().items, strict=True)
            if a.value != b.value
        ]
    return changed


def run(options: Namespace) -> int:
    old, old_folder = read_report(options.report)
    suite = load_suite(find_suite(options.suite or old.suite), models_needed=False)
    if not (names := [name for name in suite.tasks if name in old.instrument.get("tasks", {})]):
        raise InputError(f"{options.report} has none of the tasks of {suite.name}")
    if options.out.resolve() == old_folder.resolve():
        raise InputError("--out would overwrite the report that is being judged again")
    instrument = {"method": old.instrument["method"], "seed": old.instrument["seed"], "tasks": {}}
    kept = old.model_dump(
        include={"suite", "kind", "complete", "date", "versions", "samplings", "models"}
    )
    new = Report(
        **kept, edition="", instrument=instrument, measurements=[], rescored_from=old.edition
    )
    folder = ReportFolder(options.out, uuid.uuid4().hex)
    try:
        changed = [
            c for name in names for c in _rescore_task(name, suite, (old, old_folder), new, folder)
        ]
        new.edition = edition_of(new.instrument)
        blocks: list[Block] = [*table([new]), Heading(f"{len(changed)} verdicts changed")]
        blocks += [Grid(["row", "task", "case", "was", "is"], changed)] if changed else []
        folder.publish(new, text := markdown(blocks))
    finally:
        folder.discard()
    print(text, end="")
    failed = (m for m in new.measurements if m.gate and m.gate.passed is False)
    return int(any(not row.expected_to_fail for row in failed))
