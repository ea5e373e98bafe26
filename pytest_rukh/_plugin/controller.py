"""The half of the plugin that writes the report: in the controller, or a serial run."""

import json
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from pytest_rukh._core.machine.cpu import usable_cores
from pytest_rukh._plugin.distributed import worker_setup
from pytest_rukh._plugin.worker import WorkerMessage
from pytest_rukh._report.schema import Reason
from pytest_rukh._report.verdict import reasons_against, verdict
from pytest_rukh._run.measurements import Filed
from pytest_rukh._run.progress import Progress
from pytest_rukh._run.session import Session

TO_BE_RUN_AGAIN: str = "rerun"  # an outcome that pytest's other plugins know
_PHASES = "setup", "call", "teardown"
_VERDICT_FILE = "pytest-rukh/verdict"


class Controller:
    """Gathers what the tests recorded, and ends the run with a failed test for each reason.

    So pytest's own count of failures decides the exit status.
    """

    def __init__(self, config: pytest.Config, session: Session) -> None:
        self._config, self._session = config, session
        if getattr(config.option, "numprocesses", None) or session.request.spare_cores:
            session.context.cores = usable_cores()
        self.builder = session.start_report()
        self._fewer_workers = worker_setup.fit_to_machine(config, session.context)
        session.context.close()  # an idle engine in the controller is of no use to the workers
        self._has_lost_a_worker = self.is_finished = False
        self._tests_done = 0
        self._unrecorded: dict[str, list[dict[str, Any]]] = {}
        self._rows_of_failed_tests: set[object] = set()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        is_here = node.gateway.spec.popen and not node.gateway.spec.chdir
        setup = worker_setup.setup_of(self.builder.preparation, self._session.request.suite_file)
        node.workerinput["rukh"] = worker_setup.briefing_for(
            self._session,
            # A replacement may stand in for one that died helping, and would die in the same way.
            helps=not self._has_lost_a_worker,
            setup=None if is_here else json.dumps(setup),
        )

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        self._has_lost_a_worker |= error is not None

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        """Work stealing hands out runs of tests, so a worker stays with one model."""
        from xdist.scheduler import WorkStealingScheduling

        return WorkStealingScheduling(config, log) if config.getvalue("dist") == "load" else None

    def pytest_report_header(self) -> str:
        report = self.builder.report
        run = f"rukh: suite {report.suite}, edition {report.edition}"
        return f"{run}; {self._fewer_workers}" if self._fewer_workers else run

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        def count() -> tuple[int, int]:
            return self._tests_done, session.testscollected

        scratch, descriptor = self._session.store.scratch, self._session.request.progress_to
        if scratch and descriptor and not self._config.getoption("usepdb", default=False):
            self._config.add_cleanup(Progress(scratch, count, descriptor).stop)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            cause = report.longreprtext.strip().splitlines()[-1].removeprefix("E").strip()
            self.builder.note_failed_test(f"collecting {report.nodeid}", cause, may_record=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.is_finished or (report.outcome == TO_BE_RUN_AGAIN and report.when not in _PHASES):
            return
        # Taken off the report, which pytest keeps until the end, records and all.
        message: WorkerMessage = json.loads(vars(report).pop("rukh", "{}"))
        for key in message.get("deselected", ()):
            self.builder.note_case((key[0], key[1], key[2]), ran_through=False)
        for model, facts in message.get("facts", {}).items():
            self.builder.note_facts(model, facts)
        if message:
            self._unrecorded[report.nodeid] = message.get("unrecorded", [])
        if report.outcome != TO_BE_RUN_AGAIN:
            self._note_outcome(report, message)
        if report.when not in ("setup", "call"):  # teardown, or xdist's word of a dead worker
            self._unrecorded.pop(report.nodeid, None)
            self._tests_done += 1

    def _note_outcome(self, report: pytest.TestReport, message: WorkerMessage) -> None:
        sent = message.get("filed", [])
        if not report.passed:
            sent = [*sent, *self._unrecorded.pop(report.nodeid, ())]
        rows = [*map(Filed.from_json, sent)]
        for filed in rows:
            self.builder.add(filed)
        if (case := message.get("case")) and report.when == "call":
            is_cut_short = "problem" in message or any(
                one.measurement.status != "measured" for one in rows
            )
            if message["records"] or report.passed:
                self.builder.note_case((case[0], case[1], case[2]), ran_through=not is_cut_short)
        if not report.failed:
            return
        self._rows_of_failed_tests.update(filed.measurement.key for filed in rows)
        is_shown = any(any(reasons_against(filed.measurement)) for filed in rows)
        if "problem" in message or not is_shown:
            problem = message.get("problem") or report.longreprtext or "for no known reason"
            name = report.nodeid.partition("::")[2]
            self.builder.note_failed_test(name, problem, may_record=message.get("records", False))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if self._config.option.collectonly:
            return (yield)
        try:
            result = yield
        except session.Failed:  # by -x or --maxfail
            self._finish(session)
            raise
        except BaseException:
            if self._tests_done:
                self._finish(session, interrupted=True)
            raise
        self._finish(session)
        return result

    def _finish(self, session: pytest.Session, *, interrupted: bool = False) -> None:
        self.builder.finish(
            ran_to_the_end=self._tests_done >= session.testscollected and not interrupted,
            write=not self._config.getoption("setuponly", default=False),
        )
        self.is_finished = True
        reasons = [] if interrupted else list(self._reasons_without_a_test())
        session.testscollected += len(reasons)
        for number, reason in enumerate(reasons, 1):
            self._fail_a_test(reason, number)

    def _reasons_without_a_test(self) -> Iterator[Reason]:
        """Those that need all rows, and those whose test did not fail, as under ``xfail``."""
        report = self.builder.report
        of_failed_tests = {
            reason.text
            for one in report.measurements
            if one.key in self._rows_of_failed_tests
            for reason in reasons_against(one)
        }
        for reason in verdict(report):
            if reason.kind != "test" and reason.text not in of_failed_tests:
                yield reason

    def _fail_a_test(self, reason: Reason, number: int) -> None:
        row = "-".join(filter(None, (reason.metric, reason.model, reason.sampling)))
        name = f"test_{reason.kind.replace(' ', '_')}[{row or number}]"
        nodeid, location = f"{_VERDICT_FILE}::{name}", (_VERDICT_FILE, None, name)
        hook = self._config.hook
        hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
        for report in (
            pytest.TestReport(nodeid, location, {}, "passed", None, "setup"),
            pytest.TestReport(nodeid, location, {}, "failed", reason.text, "call"),
            pytest.TestReport(nodeid, location, {}, "passed", None, "teardown"),
        ):
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        is_misnamed = any(fault.kind == "suite" for fault in self.builder.report.faults)
        if exitstatus == pytest.ExitCode.TESTS_FAILED and is_misnamed:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.is_finished and self._session.request.tests is None:
            terminalreporter.section("rukh")
            terminalreporter.write(self.builder.summary(verbose=self._config.option.verbose > 0))
