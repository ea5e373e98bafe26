"""The staged judge: from a model's replies to where each problem stopped."""

import re
from collections.abc import Sequence
from typing import NotRequired, TypedDict

from pytest_rukh._suite.tasks import CodeSettings
from pytest_rukh._tasks.code.delivery import INVALID, NO_DELIVERY, Delivery
from pytest_rukh._tasks.code.problems import Files, Problem, Stage
from pytest_rukh._tasks.code.sandbox import Sandbox, open_sandbox

PASSED = "passed"
_FAILS_AS = {
    "build": "does not build",
    "contract": "breaks the contract",
    "integration": "fails only in integration",
}
_FUTURE = re.compile(r"(?m)^from __future__ import .*\n")


class Verdict(TypedDict):
    """How a delivery fared: the ``stage`` where it stopped, and the end of that one's ``log``."""

    outcome: str
    stage: str | None
    fault: str | None
    log: str
    regressed: NotRequired[list[str]]


def _verdict(outcome: str, fault: str | None = None) -> Verdict:
    return Verdict(outcome=outcome, stage=None, fault=fault, log="")


def _failure(box: Sandbox, stage: Stage, tests: Files) -> Verdict | None:
    ended, outcome = box.run(stage.run), _FAILS_AS[stage.kind]
    fault = ended.limit or (f"exit status {ended.status}" if ended.status else None)
    if not fault and stage.expect not in ended.output:
        fault = "the tests did not run to their end"
    refused = ended.status and re.search(r"(?i)read-only file system.*\btests/", ended.output)
    if refused or (box.task.sandbox == "none" and _edited(box, tests)):
        outcome, fault = INVALID, "it wrote to the tests"
    if not fault:
        return None
    return Verdict(outcome=outcome, stage=stage.name, fault=fault, log=ended.output[-1500:])


def _edited(box: Sandbox, tests: Files) -> bool:
    files = ((box.work / path, text.encode()) for path, text in tests.items())
    return any(not file.is_file() or file.read_bytes() != content for file, content in files)


def _first_failure(box: Sandbox, stages: Sequence[Stage], tests: Files) -> Verdict | None:
    return next(filter(None, (_failure(box, stage, tests) for stage in stages)), None)


def _laid_out(problem: Problem, delivered: Files) -> Files:
    if problem.stub:  # a whole function replaces the stub's, and a bare body continues it
        [(path, code)] = delivered.items()
        future = "".join(_FUTURE.findall(code))
        delivered = {path: future + problem.stub.rstrip("\n") + "\n" + _FUTURE.sub("", code)}
    return problem.start | delivered | problem.tests


def judge(
    problem: Problem, deliveries: Sequence[Delivery], task: CodeSettings
) -> dict[str, Verdict]:
    """A problem's verdicts: "" for its first request, and perhaps "extended" and "followup"."""
    first, stages = deliveries[0], problem.rounds[0].stages
    if first.outcome:
        base = extended = _verdict(first.outcome, first.cause)
    else:
        with open_sandbox(_laid_out(problem, first.files), task, problem.limits) as box:
            failure = _first_failure(box, stages, problem.tests)
            base = failure or _verdict(PASSED)
            extended = failure or _first_failure(box, problem.extended, problem.tests) or base
    verdicts = {"": base} | ({"extended": extended} if problem.extended else {})
    if len(problem.rounds) > 1:
        verdicts["followup"] = _follow_up(problem, deliveries, task, base)
    return verdicts


def _follow_up(
    problem: Problem, deliveries: Sequence[Delivery], task: CodeSettings, before: Verdict
) -> Verdict:
    """The second request's verdict. Each stage that passed runs again, to name regressions."""
    if deliveries[0].outcome:
        return _verdict(NO_DELIVERY, "nothing was delivered to build on")
    first, second = deliveries
    if second.outcome:
        return _verdict(second.outcome, second.cause)
    stages = [*problem.rounds[0].stages, *problem.rounds[1].stages]
    stop = before["stage"] or problem.rounds[1].stages[0].name
    reached = [stage.name for stage in stages].index(stop)
    with open_sandbox(_laid_out(problem, first.files | second.files), task, problem.limits) as box:
        again = (_failure(box, stage, problem.tests) for stage in stages[:reached])
        broken = list(filter(None, again))
        failure = broken[0] if broken else _first_failure(box, stages[reached:], problem.tests)
    verdict = failure or _verdict(PASSED)
    return {**verdict, "regressed": [str(one["stage"]) for one in broken]}
