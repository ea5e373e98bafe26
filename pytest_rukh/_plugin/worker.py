"""The half of the plugin that runs tests: in each worker, or in the one process of a serial run."""

import contextlib
import json
from collections.abc import Generator
from typing import Any, TypedDict

import pytest

from pytest_rukh._core.errors import MeasurementError, UsersCodeError
from pytest_rukh._evals.cases import Case, MeasurementKey
from pytest_rukh._models.facts import ModelFacts
from pytest_rukh._plugin.collect import Collecting, case_of
from pytest_rukh._run.case_runner import CaseOutcome, CaseRunner
from pytest_rukh._run.progress import reporting_activity
from pytest_rukh._suite.secrets import WITHHELD, muted

_OUTCOME = pytest.StashKey[CaseOutcome]()


class WorkerMessage(TypedDict, total=False):
    """What a test's report carries to the controller, as one JSON string."""

    case: MeasurementKey
    records: bool  # whether it takes `rukh_record`
    filed: list[dict[str, Any]]
    unrecorded: list[dict[str, Any]]  # the rows to file if the case ends without recording any
    problem: str  # a failure that its rows do not show
    facts: dict[str, ModelFacts]
    deselected: list[MeasurementKey]


class Worker:
    """Runs cases and sends what they record. ``refusal`` is why this machine may run none."""

    def __init__(self, runner: CaseRunner, collecting: Collecting, refusal: str | None) -> None:
        self._runner, self._collecting, self._refusal = runner, collecting, refusal
        self._context, self._suite = runner.context, runner.context.suite
        self._told_of: set[str] = set()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if not (case := case_of(item)):
            return (yield)
        store = self._context.store
        with contextlib.ExitStack() as stack:
            stack.enter_context(store.working(alone=self._suite.one_test_at_a_time))
            stack.enter_context(reporting_activity(store, case.activity))
            stack.enter_context(muted(self._suite.private))
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_pyfunc_call")
    def pytest_around_the_call(self, pyfuncitem: pytest.Function) -> Generator[None, Any, Any]:
        """pytest calls a test itself, so that classes and other plugins work as they always do."""
        if not (case := case_of(pyfuncitem)):
            return (yield)
        if case.variant or self._refusal:
            yield
        else:
            with self._runner.recording(case, pyfuncitem.funcargs) as (outcome, _):
                yield
            pyfuncitem.stash[_OUTCOME] = outcome
        outcome = pyfuncitem.stash[_OUTCOME]
        for row in (filed.measurement for filed in outcome.filed):
            numbers = {"": row.value, ".low": row.low, ".high": row.high, ".n": row.n}
            for suffix, number in numbers.items():
                if number is not None:
                    pyfuncitem.user_properties.append((row.metric + suffix, number))
        self._conclude(outcome, debugging=pyfuncitem.config.getoption("usepdb", default=False))
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        """A control or a twin calls the test several times, on changed models."""
        case = case_of(pyfuncitem)
        if case and self._refusal:
            pyfuncitem.stash[_OUTCOME] = CaseOutcome(error=MeasurementError(self._refusal))
        elif case and case.variant:
            pyfuncitem.stash[_OUTCOME] = self._runner.run(case, pyfuncitem.obj, pyfuncitem.funcargs)
        else:
            return None
        return True

    def _conclude(self, outcome: CaseOutcome, *, debugging: bool) -> None:
        __tracebackhide__ = True
        if outcome.raised and not (self._suite.private and isinstance(outcome.raised, Exception)):
            raise outcome.raised
        if isinstance(outcome.error, UsersCodeError) and debugging:
            raise outcome.error.error  # so that pdb opens in the model's own frame
        if problem := outcome.problem:
            pytest.fail(self._runner.shown(problem), pytrace=False)
        if outcome.failures:
            pytest.fail("\n".join(outcome.failures), pytrace=False)
        if outcome.expected:
            pytest.xfail("\n".join(outcome.expected))
        measurements = [filed.measurement for filed in outcome.filed]
        if measurements and all(one.status == "n/a" for one in measurements):
            pytest.skip(f"n/a: {measurements[0].reason}")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Sends a message on each report, since ``workeroutput`` is lost if the worker dies."""
        report = yield
        message = WorkerMessage(deselected=[case.keys[0] for case in self._collecting.deselected])
        self._collecting.deselected.clear()
        if case := case_of(item):
            message |= self._about(item, case, call, skipped=report.skipped)
            if self._suite.private:
                report.sections = []
                if report.failed and call.when != "call":  # a fixture's traceback shows arguments
                    report.longrepr = WITHHELD
        elif call.excinfo:
            message["problem"] = self._runner.shown(call.excinfo.value)
        vars(report)["rukh"] = json.dumps(message)
        return report

    def _about(
        self, item: pytest.Item, case: Case, call: pytest.CallInfo[None], *, skipped: bool
    ) -> WorkerMessage:
        outcome = item.stash.get(_OUTCOME, CaseOutcome())
        item.stash[_OUTCOME] = CaseOutcome()  # pytest keeps every item until the end
        known = self._context.models.known_facts
        message = WorkerMessage(
            case=case.keys[0],
            records="rukh_record" in getattr(item, "fixturenames", ()),
            filed=[filed.as_json() for filed in outcome.filed],
            facts={model: known[model] for model in known.keys() - self._told_of},
        )
        self._told_of.update(known)
        cause = outcome.problem
        if not outcome.filed and call.excinfo:
            cause = cause or call.excinfo.value
        problem = self._runner.shown(cause) if cause else "the worker running this test died"
        if message["records"] and not outcome.filed and call.when != "teardown":
            rows = self._runner.unrecorded(case, problem, skipped=skipped)
            message["unrecorded"] = [row.as_json() for row in rows]
        elif cause:
            message["problem"] = problem
        return message
