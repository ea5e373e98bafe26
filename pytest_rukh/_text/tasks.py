"""Text tasks as jobs for the store, with their blind baselines and the protocol control."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._bench.bench import Bench, Subject
from pytest_rukh._data.hub import local_path
from pytest_rukh._errors import InputError, NotApplicable
from pytest_rukh._language.recorded import RecordedModel
from pytest_rukh._measure.difference import contrast
from pytest_rukh._measure.result import Item, Result
from pytest_rukh._stats.paired import paired_difference
from pytest_rukh._store.hashing import digest
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite
from pytest_rukh._suite.tasks import Protocol, Template
from pytest_rukh._text import judge
from pytest_rukh._text.asking import ask
from pytest_rukh._text.case_files import read_cases
from pytest_rukh._text.cases import Case
from pytest_rukh._text.judge import Reading, Reply
from pytest_rukh._text.scoring import Sheet, View, views_of
from pytest_rukh._text.templates import find_template, shuffled_options

_SHARD_CASES = 16
BASELINES = {
    "choice": ("random", "longest", "first"),
    "tools": ("frequent",),
    "answer": ("frequent",),
}


def cases_of(bench: Bench, name: str) -> list[Case]:
    """Read once a run, so that every worker has the cases that the edition names."""
    task = bench.suite.tasks[name]
    job = bench.job(
        lambda: [case.model_dump() for case in read_cases(task, local_path(task.path))],
        cases=name,
        this_run_only=True,
    )
    return bench.remember(
        ("cases", name), lambda: [*map(Case.model_validate, bench.store.get(job))]
    )


def all_views(bench: Bench) -> list[View]:
    tasks = bench.suite.tasks.items()
    return [view for name, task in tasks for view in views_of(name, task, cases_of(bench, name))]


def expected_rows(bench: Bench) -> list[tuple[str, str, str]]:
    suite = bench.suite
    sides = [side for model in suite.models for side in suite.sides(model)]
    return [(view.metric, *side) for view in all_views(bench) for side in sides]


def describe_task(
    suite: Suite, name: str, cases: Sequence[Case]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its part of the instrument, and an account of its data."""
    task, fingerprint = suite.tasks[name], digest([case.model_dump() for case in cases])[:16]
    instrument = {"cases": fingerprint, "judge": judge.JUDGE, "rules": task.rules}
    instrument |= {"by_letter": task.by_letter, "retries": task.retries}
    file = Path(task.path).name + (f", {task.origin}" if task.origin else "")
    account = {"file": file, "synthetic": False, "fingerprint": fingerprint, "unusable": 0}
    return instrument, account | {"read": len(cases), "used": len(cases), "more_in_file": False}


def prepare(bench: Bench, instrument: dict[str, Any], data: dict[str, Any]) -> None:
    """Adds the tasks to what the chess side has described."""
    suite = bench.suite
    named = [spec.template for spec in suite.models.values()]
    for given in named + [t for one in suite.evals.protocols for t in (one.before, one.after)]:
        find_template(given, suite.folder)
    for spec in suite.models.values():
        if spec.generations:
            RecordedModel(local_path(spec.generations))
            if len(suite.samplings) > 1:
                raise InputError("recorded generations have one sampling; the suite names several")
    for name in suite.tasks:
        part, data[f"cases of {name}"] = describe_task(suite, name, cases_of(bench, name))
        instrument.setdefault("tasks", {})[name] = part


def _sheet(subject: Subject, name: str, sampling: Sampling, template: Template) -> Sheet:
    bench = subject.bench
    task, cases = bench.suite.tasks[name], cases_of(bench, name)
    if subject.blind:
        readings = [[_blind_reading(subject, case, cases)] for case in cases]
        return Sheet(task, cases, [[] for _ in cases], readings, readings)
    if not bench.facts(subject.name)["reads_text"]:
        raise NotApplicable("it is no language model")
    weighs = cases[0].kind == "choice" and not task.by_letter
    sampling = Sampling() if weighs or sampling.is_greedy else sampling

    def compute(shard: Sequence[Case]) -> list[list[Reply]]:
        if isinstance(model := bench.language_model(subject.name), RecordedModel):
            model.check_covers([case.id for case in cases])
        return ask(model, shard, task, template, sampling, subject.seed)

    key: dict[str, Any] = {"template": template.model_dump(), "sampling": sampling.model_dump()}
    key |= {"seed": subject.seed, "task": [weighs, task.retries, judge.JUDGE]}
    shards = [cases[at : at + _SHARD_CASES] for at in range(0, len(cases), _SHARD_CASES)]
    jobs = [
        subject.job(
            functools.partial(compute, s), cases=digest([[c.id, c.question()] for c in s]), **key
        )
        for s in shards
    ]
    replies = [steps for shard in bench.store.gather(jobs) for steps in shard]
    return Sheet.of(task, cases, replies, template)


def _blind_reading(subject: Subject, case: Case, cases: Sequence[Case]) -> Reading:
    """A baseline shares its point among the options that it cannot tell apart."""
    if subject.blind not in BASELINES.get(case.kind, ()):
        raise NotApplicable(f"there is no {subject.blind} baseline for {case.kind} cases")
    if case.kind == "tools":
        return Reading(judge.ABSTENTION, [])  # the one answer that many cases can share
    if case.kind == "answer":
        others = Counter(other.accept[0] for other in cases if other is not case)
        return Reading(judge.ANSWER, max(others, key=others.__getitem__, default=""))
    options = shuffled_options(case, subject.seed)
    if subject.blind == "longest":
        options = [option for option in options if len(option) == max(map(len, options))]
    return Reading(judge.ANSWER, options[:1] if subject.blind == "first" else options)


def _own_template(subject: Subject) -> Template:
    suite = subject.bench.suite
    return find_template(suite.models[subject.name].template, suite.folder)


def with_template(result: Result, view: View, template: Template) -> Result:
    """The headline row says how the model was asked, and lets ``rescore`` read its replies."""
    details = {**result.details, "template": template.model_dump(exclude_defaults=True)}
    return result if view.name else dataclasses.replace(result, details=details)


def task_score(subject: Subject, view: View, sampling: Sampling) -> Result:
    template = _own_template(subject)
    sheet = _sheet(subject, view.task, sampling, template)
    result = sheet.result(view.name, subject.seed if subject.shuffled else None)
    if (
        not view.name
        and sheet.cases[0].kind == "tools"
        and not subject.bench.suite.models[subject.name].template
    ):
        result = dataclasses.replace(result, notes=["asked in the `json` template: it names none"])
    return with_template(result, view, template)


def _under_both(
    subject: Subject, protocol: Protocol, sampling: Sampling
) -> tuple[Result, Result, str]:
    suite = subject.bench.suite
    if suite.models[subject.name].generations:
        raise NotApplicable("recorded generations cannot be asked in another way")
    before = find_template(protocol.before, suite.folder)
    after = (
        find_template(protocol.after, suite.folder) if protocol.after else _own_template(subject)
    )
    old, new = (_sheet(subject, protocol.task, sampling, t).result() for t in (before, after))
    return old, new, digest([before.model_dump(), after.model_dump()])[:12]


def protocol_change(subject: Subject, protocol: Protocol, sampling: Sampling) -> Result:
    before, after, method = _under_both(subject, protocol, sampling)
    found = contrast(before, after)
    details = {"before": before.estimate.value, "after": after.estimate.value}
    details |= {"p": found.difference.p, "gained": len(found.rose), "lost": len(found.fell)}
    items = [
        Item(new.id, new.value - old.value, None, {"before": old.evidence, "after": new.evidence})
        for old, new in zip(before.items, after.items, strict=True)
    ]
    note = f"{len(found.rose)} gained and {len(found.fell)} lost, p = {found.difference.p:.2g}"
    estimate = found.difference.estimate
    return Result(
        estimate, found.n, "cases", "rate", None, items, details, notes=[note], method=method
    )


def protocol_net_change(subject: Subject, protocol: Protocol, sampling: Sampling) -> Result:
    """Its change less the control's, case by case: what the new protocol did for it alone."""
    if not protocol.control:
        raise NotApplicable("without a control model, no conclusion is drawn")
    if protocol.control == subject.name:
        raise NotApplicable("it is the control")
    control, own = (
        [item.value for item in protocol_change(one, protocol, sampling).items]
        for one in (subject.other(protocol.control), subject)
    )
    net = paired_difference(control, own, range(len(own)))
    verdict = "gains more than" if (net.estimate.value or 0) > 0 else "gains less than"
    verdict = verdict if net.p < 0.05 else "is not distinguishable from"
    details = {"control": protocol.control, "p": net.p, "test": net.method}
    note = f"{subject.name} {verdict} the control, {protocol.control} (p = {net.p:.2g})"
    return Result(net.estimate, len(own), "cases", "rate", None, details=details, notes=[note])
