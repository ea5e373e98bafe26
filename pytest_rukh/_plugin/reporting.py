"""The half of the plugin that gathers rows into the report: in the controller, or a serial run."""

import json
import shutil
from pathlib import Path
from typing import Any

import pytest

from pytest_rukh._bench.bench import Bench
from pytest_rukh._chess.prepare import expected_rows
from pytest_rukh._errors import InputError
from pytest_rukh._plugin import audit, workers
from pytest_rukh._plugin.opening import opening_report
from pytest_rukh._plugin.progress import Progress
from pytest_rukh._publish.drawings import drawings
from pytest_rukh._report import compare, editions, layout, private
from pytest_rukh._report.folder import ReportFolder, file_name
from pytest_rukh._report.metrics import metric_order
from pytest_rukh._report.report import Measurement, Report, read_report
from pytest_rukh._report.table import table
from pytest_rukh._suite.gates import NO_REGRESSION
from pytest_rukh._tasks import rows as tasks

_MIX = "--rukh-mix-editions"
_RAN_TO_THE_END = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)


class Reporting:
    def __init__(self, config: pytest.Config, bench: Bench, suite_file: Path, run_id: str) -> None:
        self._config, self._bench, self._run_id = config, bench, run_id
        suite, here = bench.suite, config.invocation_params.dir
        audit.check_gates(suite)
        default = Path("reports", file_name(suite.name))
        self._folder = ReportFolder(here / (config.option.rukh_report or default), run_id)
        config.add_cleanup(self._folder.discard)
        self._report = opening_report(bench, suite_file, config.option)
        self._report.errata = self._folder.existing.errata if self._folder.existing else []
        self._setup = workers.setup_of(bench, suite_file, self._report.instrument)
        self._fewer_workers = workers.fit_to_machine(config, bench)
        self._guard_kind()
        self._baseline = self._read_baseline(here)
        self._expected = expected_rows(bench) + tasks.expected_rows(bench)
        bench.close()  # an idle engine in the controller is of no use to the workers
        self._rows: dict[tuple[str, str, str], Measurement] = {}
        self._running: dict[str, dict[str, Any] | None] = {}
        self._hashes: dict[str, dict[str, Any]] = {}
        self._in_doubt: set[str] = set()
        self._finished = 0
        self._written: Path | None = None

    def _guard_kind(self) -> None:
        existing = self._folder.existing
        if self._report.kind != "official" and existing and existing.kind == "official":
            advice = "give this suite another `name`, or --rukh-report"
            raise InputError(f"{self._folder.target} holds an official report; {advice}")

    def _read_baseline(self, here: Path) -> tuple[Report, Path] | None:
        option, report = self._config.option, self._report
        if not option.rukh_baseline:
            return None
        baseline, folder = read_report(here / option.rukh_baseline)
        for one in baseline, report:
            compare.check_comparable(one)
        mixed = editions.check_editions(
            baseline.instrument, report.instrument, allowed=option.rukh_mix_editions, flag=_MIX
        )
        if not option.rukh_mix_editions:
            compare.check_samplings(baseline, report.samplings, _MIX)
        compare.paired_names(*((list(r.models), list(r.samplings)) for r in (baseline, report)))
        if folder.resolve() == self._folder.target.resolve():
            raise InputError("this run would overwrite its baseline; give another --rukh-report")
        title = f"Against the {baseline.kind} run of {baseline.suite} of {baseline.date}."
        report.baseline = f"{title} {mixed}" if mixed else title
        report.baseline_edition = baseline.edition
        return baseline, folder

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        calibration = self._bench.calibration and self._bench.calibration.model_dump_json()
        here = node.gateway.spec.popen and not node.gateway.spec.chdir
        setup = None if here else json.dumps(self._setup)
        node.workerinput["rukh"] = {
            "run_id": self._run_id,
            "calibration": calibration,
            "setup": setup,
        }

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        """Work stealing hands out runs of tests, so a worker stays with one model."""
        from xdist.scheduler import WorkStealingScheduling

        return WorkStealingScheduling(config, log) if config.getvalue("dist") == "load" else None

    def pytest_report_header(self) -> str:
        run = f"rukh: suite {self._report.suite}, edition {self._report.edition}"
        return f"{run}; {self._fewer_workers}" if self._fewer_workers else run

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        def describe() -> str:
            tests = f"{self._finished} of {session.testscollected} tests"
            return f"{tests}, {self._bench.store.jobs_done()} shards computed"

        self._config.add_cleanup(Progress(describe).stop)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # Taken off the report, which pytest keeps until the end, records and all.
        message = json.loads(vars(report).pop("rukh", "{}"))
        if report.when == "setup":
            self._running[report.nodeid] = message.get("fallback")
        for model, facts in message.get("facts", {}).items():
            self._note_facts(model, facts)
        for entry in message.get("filed", ()):
            self._add(Measurement(**entry["row"]), entry["records"], entry["pgn"])
            self._running[report.nodeid] = None
        if not report.passed and (waiting := self._running.get(report.nodeid)):
            row = Measurement(**message.get("fallback") or waiting)
            if report.skipped and not row.gate:  # by the user's own pytest.skip
                row.status = "n/a"
            self._add(row)
            self._running[report.nodeid] = None
        if report.when not in ("setup", "call"):  # teardown, or xdist's word of a dead worker
            self._finished += 1

    def _note_facts(self, model: str, facts: dict[str, Any]) -> None:
        hashes = {name: value for name, value in facts.items() if name.endswith("_sha256")}
        hashes.pop("probe_sha256", None)  # of logits, which two processors round differently
        if self._hashes.setdefault(model, hashes) != hashes:
            self._in_doubt.add(model)
        self._report.models[model] = private.public_facts(facts) if self._report.private else facts

    def _add(self, row: Measurement, records: str | None = None, pgn: str | None = None) -> None:
        try:
            if row.key in self._rows:
                raise InputError("two tests record it; give each its own name")
            self._folder.attach(row, records, pgn)
        except (InputError, OSError) as error:
            row = Measurement(
                **row.model_dump(include={"metric", "model", "sampling"}), status="error"
            )
            row.reason = str(error)
            self._report.problems.append(f"{row.metric} of {row.model}: {error}")
        self._rows[row.key] = row

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        report, suite, option = self._report, self._bench.suite, self._config.option
        for model in sorted(self._in_doubt):
            report.problems.append(f"the workers' machines hold different files for {model}")
        if not self._rows:
            return
        models, samplings = list(suite.models), list(suite.samplings)
        expected = {key[0]: number for number, key in enumerate(self._expected)}
        report.measurements = rows = sorted(
            self._rows.values(),
            key=lambda row: (
                models.index(row.model),
                samplings.index(row.sampling),
                expected.get(row.metric, len(expected)),
                metric_order(row.metric),
            ),
        )
        selected = any(getattr(option, n, None) for n in ("keyword", "markexpr", "deselect", "lf"))
        whole = exitstatus in _RAN_TO_THE_END and self._finished >= session.testscollected
        whole = whole and not selected and self._rows.keys() >= set(self._expected)
        unknown = []
        report.complete = whole and not self._in_doubt and all(r.status != "error" for r in rows)
        if report.complete:
            unknown = audit.unknown_names(suite, rows, all_models=not option.rukh_model)
            report.problems += unknown + audit.idle_gates(suite, rows)
        try:
            self._draw_verdicts()
            self._written = self._folder.publish(report, drawings(report, self._folder.aside))
        except (InputError, OSError) as error:
            report.problems.append(f"no report was written: {error}")
        failed = any(c.is_regression for c in report.comparisons) or (whole and not report.complete)
        if exitstatus in _RAN_TO_THE_END and (report.problems or failed):
            session.exitstatus = (
                pytest.ExitCode.USAGE_ERROR if unknown else pytest.ExitCode.TESTS_FAILED
            )

    def _draw_verdicts(self) -> None:
        report, suite, here = self._report, self._bench.suite, self._folder.aside
        if self._baseline:
            report.comparisons = compare.compare_reports(self._baseline, (report, here))
            for c in report.comparisons:
                if c.gated and c.verdict == "not comparable":
                    report.problems.append(f"{c.metric} of {c.after} has a gate, but {c.reason}")
                row = report.find(c.metric, *c.after.rsplit("@", 1))
                if row and row.gate and NO_REGRESSION in row.gate.rule.lower() and c.p is not None:
                    row.gate.passed = row.gate.passed is not False and not c.is_regression
        for name, spec in suite.models.items():
            for sampling in suite.samplings if spec.twin_of else ():
                pair = (compare.Row(report, here, str(m), sampling) for m in (spec.twin_of, name))
                report.measurements += compare.training_twins(*pair)
        report.sweeps = [compare.judge_sweep(report, sweep) for sweep in suite.evals.sweeps]

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._report.measurements:
            width = shutil.get_terminal_size((140, 24)).columns
            terminalreporter.section("rukh")
            terminalreporter.write(layout.terminal(table([self._report]), width))
        if self._written:
            terminalreporter.line(f"Report: {self._written}")
