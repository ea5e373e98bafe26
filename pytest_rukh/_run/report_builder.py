"""Putting a run's report together: in the controller, or in the one process of a serial run."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import InputError, NotApplicable
from pytest_rukh._evals.cases import MeasurementKey, expected_measurements
from pytest_rukh._evals.declarations import Eval
from pytest_rukh._models.context import RunContext
from pytest_rukh._render.layout import printable
from pytest_rukh._render.outputs import drawings, terminal_summary
from pytest_rukh._report import compare, locks, redaction
from pytest_rukh._report.baseline import Baseline
from pytest_rukh._report.folder import ReportFolder, name_files
from pytest_rukh._report.gating import as_measurement
from pytest_rukh._report.recipes import add_recipes
from pytest_rukh._report.schema import Measurement, Reason
from pytest_rukh._report.verdict import write_down
from pytest_rukh._run import gate_audit
from pytest_rukh._run.instrument import opening_report, prepare
from pytest_rukh._run.measurements import Filed
from pytest_rukh._suite.gates import is_exempt

_NOT_KEPT = (
    "{} has no `revision`, so its answers will not be kept once a run is complete. "
    "Set it to any label to reuse them."
)


class ReportBuilder:
    """Gathers measurements into a report. Without a ``folder``, it stays in memory."""

    def __init__(
        self,
        context: RunContext,
        evals: Mapping[str, Eval],
        *,
        suite_file: Path | None,
        folder: ReportFolder | None,
        baseline: Baseline | None,
        say: Callable[[str], None],
    ) -> None:
        self._context, self._suite, self._evals = context, context.suite, evals
        self._folder, self._baseline = folder, baseline
        gate_audit.check_gates(self._suite, evals)
        self.preparation = prepare(context, evals, say)
        self.report = report = opening_report(self.preparation)
        if suite_file:
            lock_file = locks.lock_path(suite_file)
            report.locked = locks.check_lock(lock_file, self._suite, report.instrument)
        if folder:
            folder.check_kind(report)
            report.errata = folder.existing.errata if folder.existing else []
        if baseline:
            baseline.admit(report, folder.target if folder else None)
        report.notices += self._suite.notices
        for name, spec in self._suite.models.items():
            context.reply_log(name).begin()
            lacks_a_revision = spec.loaded_by.name == "url" and not getattr(spec, "revision", None)
            if context.store.root and lacks_a_revision:
                report.notices.append(_NOT_KEPT.format(name))
        self._expected = expected_measurements(context, evals)
        self._measurements: dict[MeasurementKey, Measurement] = {}
        self._recorded_by: dict[str, set[str]] = defaultdict(set)
        self._stand_ins: list[Filed] = []
        self._cases: set[MeasurementKey] = set()
        self._cut_short: set[MeasurementKey] = set()
        self._ran: dict[str, set[str]] = defaultdict(set)
        self._hashes: dict[str, dict[str, Any]] = {}
        self._is_whole = self._can_be_drawn = True
        self._models_were_asked = False
        self._finished_with: dict[str, set[str]] = {}
        self.written: Path | None = None

    def add(self, filed: Filed) -> None:
        measurement = filed.measurement
        self._ran["all"].add(filed.eval)
        self._ran[measurement.about.eval].add(filed.eval)
        if measurement.status != "measured":  # several tests may be known by one name
            self._stand_ins.append(filed)
            return
        try:
            if measurement.key in self._measurements:
                raise InputError("two tests record it; give each its own name")
            if self._folder:
                self._folder.attach(measurement, filed.records, filed.pgn)
            else:
                name_files(measurement, filed.records, filed.pgn)
                measurement.hold(filed.records, filed.pgn)
        except (InputError, OSError) as error:
            named = measurement.model_dump(include={"metric", "model", "sampling", "about", "gate"})
            measurement = Measurement(**named, status="error", reason=str(error))
        self._measurements[measurement.key] = measurement
        self._recorded_by[filed.by].add(measurement.metric)

    def note_facts(self, model: str, facts: Mapping[str, Any]) -> None:
        hashes = {name: value for name, value in facts.items() if name.endswith("_sha256")}
        hashes.pop("probe_sha256", None)  # of logits, which two processors round differently
        if self._hashes.setdefault(model, hashes) != hashes:
            self._is_whole = False
            self.note_fault("run", f"the workers' machines hold different files for {model}")
        self.report.models[model] = (
            redaction.public_facts(facts) if self.report.private else {**facts}
        )

    def note_case(self, key: MeasurementKey, *, ran_through: bool) -> None:
        """Notes a case, by the first metric that it is known to record."""
        (self._cases if ran_through else self._cut_short).add(key)
        self._models_were_asked |= ran_through

    def note_failed_test(self, name: str, problem: str, *, may_record: bool) -> None:
        """Notes a test that failed in a way that none of its measurements shows."""
        self._is_whole &= not may_record  # who knows what it would have gone on to record
        self.note_fault("test", f"{name} failed: {problem.strip().splitlines()[0][:300]}")

    def note_fault(self, kind: Any, text: str) -> None:
        if (fault := Reason(kind=kind, text=text)) not in self.report.faults:
            self.report.faults.append(fault)

    def finish(self, *, ran_to_the_end: bool, write: bool = True) -> None:
        """Adds what needs all the rows, and writes the report if it has a folder."""
        report = self.report
        report.faults.sort(key=lambda fault: fault.text)  # workers report in any order
        self._add_stand_ins()
        missing = set(self._missing()) - self._measurements.keys()
        self._account_for_replies(missing, cut_off=not ran_to_the_end)
        report.measurements = measurements = self._in_order()
        is_empty = not measurements and not self._models_were_asked
        any_error = any(one.status == "error" for one in measurements)
        report.complete = (
            ran_to_the_end and self._is_whole and not (missing or any_error or is_empty)
        )
        if not ran_to_the_end:
            self.note_fault("run", "the run was cut off before all its tests had run")
        elif not write:
            self.note_fault("run", "no test was called, so nothing was judged")
        else:
            self._audit(missing, is_empty=is_empty)
        add_recipes(report)
        try:
            if write and not is_empty:
                self._compare(self._folder.aside if self._folder else Path())
                write_down(report)
                if self._folder:
                    self._write(self._folder)
                for model, replies in self._finished_with.items():  # only now, in case of Ctrl-C
                    self._context.reply_log(model).finish(replies)
        except (InputError, OSError) as error:
            self.note_fault("run", f"no report was written: {error}")
        write_down(report)

    def summary(self, *, verbose: bool) -> str:
        """The text for the terminal."""
        report, lines = self.report, []
        if (report.measurements or report.complete) and self._can_be_drawn:
            width = shutil.get_terminal_size((140, 24)).columns
            text = terminal_summary(report, self.written, width=width, verbose=verbose)
            lines.append(text.rstrip("\n"))
        else:
            lines += [printable(f"PROBLEM: {problem}") for problem in report.problems]
        if self.written:
            lines.append(f"Report: {self.written}")
        return "\n".join(lines) + "\n"

    def _in_order(self) -> list[Measurement]:
        models, samplings = list(self._suite.models), list(self._suite.all_samplings())
        planned = {key[0]: number for number, key in reversed(list(enumerate(self._expected)))}

        def place(measurement: Measurement) -> tuple[int, int, float, int, str]:
            side = models.index(measurement.model), samplings.index(measurement.sampling)
            return (
                *side,
                measurement.about.order,
                planned.get(measurement.metric, len(planned)),
                measurement.metric,
            )

        return sorted(self._measurements.values(), key=place)

    def _add_stand_ins(self) -> None:
        """Adds what is n/a or an error, also under each metric that its test gave other rows."""
        abouts = {one.metric: one.about for one in self._measurements.values()}
        for filed in sorted(self._stand_ins, key=lambda filed: filed.measurement.status != "error"):
            measurement, elsewhere = filed.measurement, self._recorded_by[filed.by]
            if measurement.status == "error":
                self._measurements[measurement.key] = measurement
            elif (
                measurement.gate
                or not elsewhere
                or measurement.metric in elsewhere
                or measurement.metric != filed.by
            ):
                self._measurements.setdefault(measurement.key, measurement)
            cause = (
                NotApplicable(measurement.reason)
                if measurement.status == "n/a"
                else str(measurement.reason)
            )
            for metric in elsewhere:
                key = metric, measurement.model, measurement.sampling
                self._measurements.setdefault(
                    key, as_measurement(self._suite, key, cause, abouts[metric])
                )

    def _account_for_replies(self, missing: set[MeasurementKey], *, cut_off: bool) -> None:
        for model in self._suite.models:
            own = [one for one in self._measurements.values() if one.model == model]
            failed = cut_off or any(one.status == "error" for one in own)
            partial = any(key[1] == model for key in missing)
            reuse = self._context.reply_log(model).account(failed=failed, partial=partial)
            self.report.notices += reuse.notices
            if reuse.finished:
                self._finished_with[model] = reuse.finished
            for measurement in own if reuse.stale else ():
                self._measurements[measurement.key] = as_measurement(
                    self._suite, measurement.key, str(reuse.stale), measurement.about
                )

    def _missing(self) -> Iterator[MeasurementKey]:
        """What a test recorded for one row, it owes to the others, if it stopped or is gated."""
        yield from self._expected
        for known_by, model, sampling in self._cut_short:
            for metric in self._recorded_by.get(known_by) or {known_by}:
                yield metric, model, sampling
        for known_by, model, sampling in self._cases:
            for metric in self._recorded_by.get(known_by, ()):
                is_gated = not is_exempt(self._suite.rule(model, metric))
                if is_gated and self._suite.names_in_a_gate(model, metric):
                    yield metric, model, sampling

    def _audit(self, missing: set[MeasurementKey], *, is_empty: bool) -> None:
        suite, report = self._suite, self.report
        unknown = list(gate_audit.unknown_names(suite, {*self._measurements, *missing}))
        if report.complete:
            unknown += gate_audit.unknown_repeats(suite, self._ran)
            unknown += gate_audit.silent_evals(suite, self._evals, self._ran["all"])
        for text in unknown:
            self.note_fault("suite" if report.complete else "unjudged", text)
        for text in (
            *gate_audit.unjudged(suite, missing),
            *gate_audit.idle_gates(suite, report.measurements),
        ):
            self.note_fault("unjudged", text)
        if is_empty and not report.faults:
            self.note_fault("run", "nothing was measured: no test of this suite's evals ran")

    def _compare(self, folder: Path) -> None:
        report, suite = self.report, self._suite
        if self._baseline:
            self._baseline.compare(report, folder)
        for name, spec in suite.models.items():
            if spec.twin_of:
                for sampling in suite.samplings_of(name):
                    first = compare.Row(report, folder, spec.twin_of, sampling)
                    report.measurements += compare.training_twins(first, first._replace(model=name))
        report.sweeps = [compare.judge_sweep(report, sweep) for sweep in suite.evals.sweeps]

    def _write(self, folder: ReportFolder) -> None:
        try:
            drawn = drawings(self.report, folder.aside)
        except Exception as error:  # hours of numbers must not be lost to a fault in a plot
            self.note_fault("run", f"the table and the page could not be drawn: {error!r}")
            write_down(self.report)
            drawn, self._can_be_drawn = {}, False
        self.written = folder.publish(self.report, drawn)
