"""Collecting the rows that workers send on their test reports, and filing their records."""

import json
from typing import Any

import pytest

from pytest_rukh._errors import InputError
from pytest_rukh._report import private
from pytest_rukh._report.folder import ReportFolder
from pytest_rukh._report.report import Measurement, Report


class Gathering:
    """``in_doubt`` holds the models whose files were not the same for every worker."""

    def __init__(self, report: Report, folder: ReportFolder) -> None:
        self._report, self._folder = report, folder
        self.rows: dict[tuple[str, str, str], Measurement] = {}
        self.in_doubt: set[str] = set()
        self.finished = 0
        self._running: dict[str, dict[str, Any] | None] = {}
        self._hashes: dict[str, dict[str, Any]] = {}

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
            self.finished += 1

    def _note_facts(self, model: str, facts: dict[str, Any]) -> None:
        hashes = {name: value for name, value in facts.items() if name.endswith("_sha256")}
        hashes.pop("probe_sha256", None)  # of logits, which two processors round differently
        if self._hashes.setdefault(model, hashes) != hashes and model not in self.in_doubt:
            self.in_doubt.add(model)
            self._report.problems.append(f"the workers' machines hold different files for {model}")
        self._report.models[model] = private.public_facts(facts) if self._report.private else facts

    def _add(self, row: Measurement, records: str | None = None, pgn: str | None = None) -> None:
        try:
            if row.key in self.rows:
                raise InputError("two tests record it; give each its own name")
            self._folder.attach(row, records, pgn)
        except (InputError, OSError) as error:
            key = row.model_dump(include={"metric", "model", "sampling"})
            row = Measurement(**key, status="error", reason=str(error))
            self._report.problems.append(f"{row.metric} of {row.model}: {error}")
        self.rows[row.key] = row
