"""``pytest-rukh rescore``: a report's saved generations under a new judge, with no model."""

import dataclasses
import uuid
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_rukh._core.errors import InputError, NotApplicable
from pytest_rukh._core.results.result import Item, Result
from pytest_rukh._models.context import RunContext
from pytest_rukh._render.layout import Block, Grid, Heading, markdown
from pytest_rukh._render.outputs import drawings
from pytest_rukh._report import locks
from pytest_rukh._report.baseline import Baseline, is_first_run
from pytest_rukh._report.editions import edition_of
from pytest_rukh._report.folder import ReportFolder, open_report
from pytest_rukh._report.gating import as_measurement
from pytest_rukh._report.recipes import add_recipes
from pytest_rukh._report.schema import Measurement, Reason, Report, record_lines
from pytest_rukh._report.verdict import baseline_reasons, reasons_against, verdict, write_down
from pytest_rukh._run import gate_audit
from pytest_rukh._run.registry import open_suite, scratch_context, suite_file
from pytest_rukh._suite.gates import is_exempt
from pytest_rukh._suite.suite import Suite
from pytest_rukh._suite.tasks import Template
from pytest_rukh._tasks.base import ASKING_KEYS, LoadedTask, task_named
from pytest_rukh._tasks.evals import about_score
from pytest_rukh._tasks.suite_tasks import TaskMetric, as_asked, describe, views_of

_KEPT = {"suite", "kind", "complete", "date", "versions", "samplings", "models", "about", "recipes"}


def _saved(measurement: Measurement, folder: Path, task: LoadedTask) -> list[Item]:
    items = {
        (item.id, item.evidence["question"]): item for item in measurement.result(folder).items
    }
    for name, question in task.questions.items():
        if (name, question) not in items:
            raise InputError(
                f"{measurement.metric}: case {name} is not one that {measurement.model} was asked"
            )
    return [items[key] for key in task.questions.items()]


def _check_categories(task: str, before: Sequence[Item], after: Sequence[Item]) -> None:
    for was, now in zip(before, after, strict=True):
        if was.evidence.get("category") != now.evidence.get("category"):
            change = f"case {was.id} has another category, which is part of its prompt"
            raise InputError(f"task {task}: {change}, so it needs the models")


def _fate(item: Item) -> str:
    if item.value == 1:
        return "right"
    fault = str(item.evidence["fault"] or item.evidence["outcome"])
    return f"{item.value:.0%} ({fault})" if item.value else fault


def _rescore_task(
    name: str, context: RunContext, old: tuple[Report, Path], new: Report, folder: ReportFolder
) -> list[list[str]]:
    """Adds the task's rows to the new report, and gives the verdicts that changed."""
    (old_report, old_folder), task = old, task_named(context, name)
    describe(task, new.instrument, new.data)
    was, now = old_report.instrument["tasks"][name], new.instrument["tasks"][name]
    if any(was.get(key) != now.get(key) for key in ASKING_KEYS):
        raise InputError(f"task {name} is now asked in another way, which needs the models")
    changed = []
    for measurement in old_report.measurements:
        if measurement.metric != TaskMetric(name).metric or measurement.model in old_report.recipes:
            continue
        if measurement.status != "measured":
            cause = (
                NotApplicable(measurement.reason)
                if measurement.status == "n/a"
                else str(measurement.reason)
            )
            about = about_score(task, "")
            new.measurements.append(as_measurement(context.suite, measurement.key, cause, about))
            continue
        before = _saved(measurement, old_folder, task)
        passes = [item.evidence.get("passes", [item.evidence]) for item in before]
        template = Template.model_validate(measurement.details["template"])
        flags = measurement.details.get("asking_flags", [])
        columns = measurement.details.get("columns_read", {})
        task.check_references(context)
        answers = [[task.answer_in(one) for one in case] for case in passes]
        result_of = task.judge(context, answers, template).result
        if "{category}" in template.model_dump_json():
            _check_categories(name, before, result_of("").items)
        for view in views_of(task, context, len(passes[0])):
            outcome: Result | NotApplicable
            try:
                outcome = dataclasses.replace(result_of(view.name), version=task.version)
                if not view.name:
                    outcome = as_asked(outcome, template, flags, columns)
            except NotApplicable as reason:
                outcome = reason
            about = about_score(task, view.name)
            fresh = as_measurement(
                context.suite,
                (view.metric, measurement.model, measurement.sampling),
                outcome,
                about,
            )
            new.measurements.append(fresh)
            if isinstance(outcome, Result):
                folder.attach(fresh, record_lines(outcome), None)
        changed += [
            [measurement.label, name, was.id, _fate(was), _fate(now)]
            for was, now in zip(before, result_of("").items, strict=True)
            if was.value != now.value
        ]
    return changed


def _suite_of(options: Namespace, old: Report) -> Suite:
    """The suite that holds the new checks. Its tasks may have changed, but not a lock's gates."""
    nearby = Path(f"{old.suite}.yaml")
    try:
        file = suite_file(options.suite or (str(nearby) if nearby.exists() else old.suite))
    except InputError as error:
        advice = "name it with --suite; `pytest-rukh run --save-suite` writes one"
        raise InputError(f"{error}. The new checks come from a suite: {advice}") from None
    series = {name: old.about.get(name, {}).get("series") for name in old.models}
    suite = open_suite(file, stand_ins=series)
    if lock := locks.read_lock(locks.lock_path(file), suite):
        locks.check_lock(locks.lock_path(file), suite, lock.instrument)
    return suite


def _faults(suite: Suite, old: Report, new: Report) -> Iterator[Reason]:
    """The new report's faults.

    Whatever is not judged again stands as the first report judged it.
    """
    again = {one.key for one in new.measurements}
    recorded = again | {one.key for one in old.measurements}
    texts = [
        *gate_audit.unknown_names(suite, recorded),
        *gate_audit.idle_gates(suite, new.measurements),
    ]
    for name in sorted(suite.tasks.keys() - new.instrument["tasks"].keys()):
        words = f"task {name} was not judged, since the first report has no replies to it"
        if any(_asks(suite.rule(model, TaskMetric(name).metric)) for model in suite.models):
            texts.append(f"{words}, and it has a gate")
        else:
            new.notices.append(f"{words}.")
    yield from old.faults
    for measurement in (one for one in old.measurements if one.key not in again):
        yield from reasons_against(measurement)
        rule = suite.rule(measurement.model, measurement.metric)
        words = f"the gate on {measurement.metric} of {measurement.model} is not judged again"
        if _asks(rule) and measurement.gate and measurement.gate.rule == rule:
            new.notices.append(f"{words}; the first report's verdict on it stands.")
        elif _asks(rule):
            texts.append(f"{words}, and the first report does not show that it holds")
    yield from (Reason(kind="unjudged", text=text) for text in texts)


def _asks(rule: str | None) -> bool:
    return bool(rule) and not is_exempt(rule)


def _compare(given: str | None, old: Report, new: Report, folder: Path, *, same: bool) -> None:
    """Compares with the given baseline, or keeps the old comparisons if no verdict changed."""
    new.first_run = is_first_run(given) if given else old.first_run
    again = {one.metric for one in new.measurements}
    if not given and same:
        new.baseline, new.baseline_edition = old.baseline, old.baseline_edition
        new.comparisons = [one for one in old.comparisons if one.metric in again]
    elif given and not new.first_run:
        baseline = Baseline(given, flag="`compare --mix-editions`")
        baseline.admit(new)
        baseline.compare(new, folder)
    elif not given:
        again = set()
    new.faults += [reason for reason in baseline_reasons(old) if reason.metric not in again]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--suite", metavar="NAME_OR_FILE", help="default: the report's, by name")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--baseline", metavar="REPORT", help="one judged by the same checks, or `none`"
    )
    parser.add_argument("report", type=Path, metavar="REPORT")


def run(options: Namespace) -> int:
    old, old_folder = open_report(options.report)
    suite = _suite_of(options, old)
    if not (names := [name for name in suite.tasks if name in old.instrument.get("tasks", {})]):
        raise InputError(f"{options.report} has none of the tasks of {suite.name}")
    if old.private or suite.private:
        raise InputError("a private report has no generations; run again, and the store gives them")
    if options.out.resolve() == old_folder.resolve():
        raise InputError("--out would overwrite the report that is being judged again")
    instrument = {"method": old.instrument["method"], "seed": old.instrument["seed"], "tasks": {}}
    kept = old.model_dump(include=_KEPT)
    new = Report(
        **kept, edition="", instrument=instrument, measurements=[], rescored_from=old.edition
    )
    folder = ReportFolder(options.out, uuid.uuid4().hex)
    try:
        with scratch_context(suite) as context:
            earlier = old, old_folder
            changed = [c for n in names for c in _rescore_task(n, context, earlier, new, folder)]
        add_recipes(new)
        new.edition = edition_of(new.instrument)
        new.faults = list(_faults(suite, old, new))
        _compare(options.baseline, old, new, folder.aside, same=not changed)
        write_down(new)
        blocks: list[Block] = [Heading(f"{len(changed)} verdicts changed")]
        if changed:
            blocks.append(Grid(["row", "task", "case", "was", "is"], changed))
        drawn = drawings(new, folder.aside)
        drawn["table.md"] += "\n" + markdown(blocks)
        folder.publish(new, drawn)
    finally:
        folder.discard()
    print(drawn["table.md"], end="")
    return 1 if verdict(new) else 0
