"""The one set-up of a run, whether pytest, ``pytest-rukh run`` or ``evaluate`` asked for it."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_rukh._core.store.disk import Store
from pytest_rukh._core.store.jobs import JobStore, MemoryStore
from pytest_rukh._models.context import RunContext
from pytest_rukh._report.baseline import Baseline, GivenBaseline, is_first_run
from pytest_rukh._report.folder import ReportFolder, file_name
from pytest_rukh._report.redaction import public_command
from pytest_rukh._run.registry import Registry, evals_of, for_validation
from pytest_rukh._run.report_builder import ReportBuilder
from pytest_rukh._suite.load import load_suite, suite_from
from pytest_rukh._suite.model_sources import Entry, Globs


@dataclass(frozen=True)
class RunRequest:
    """What is to be run, and where its work and its report go."""

    suite: Path | Mapping[str, Any]
    models: Mapping[str, Entry] | None = None  # in place of the suite's
    store: Path | None = None  # without one, finished work stays in memory
    fresh: bool = False
    reports: Path | None = None  # the folder in which the report gets its suite's name
    report: Path | None = None  # or its very folder; with neither, it stays in memory
    baseline: GivenBaseline = None
    mix_editions: bool = False
    command: Sequence[str] = ()  # for model cards
    # The user's tests, where they are not pytest's arguments: a folder, or some files of one.
    tests: Sequence[Path] | None = None
    spare_cores: bool = False  # whether more processes may start, if the work proves long
    progress_to: int | None = None  # a file descriptor
    say: Callable[[str], None] = lambda _text: None

    @property
    def suite_file(self) -> Path | None:
        return self.suite if isinstance(self.suite, Path) else None


@dataclass
class Settled:
    """What the controller decides once, for all its workers."""

    run_id: str
    globs: Globs = field(default_factory=dict)  # one more checkpoint may match by now
    handed: dict[str, str] = field(default_factory=dict)


class Session:
    """A suite with its models and its store, in one process."""

    def __init__(self, request: RunRequest, registry: Registry, settled: Settled) -> None:
        self.request, self.settled, self.evals = request, settled, evals_of(registry)
        # Read as torch is imported. Its threads would spin for milliseconds at each operation,
        # which on a busy machine keeps the thread that they wait for from running.
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
        context = for_validation(registry) | {"globs": settled.globs}
        if isinstance(request.suite, Path):
            self.suite = load_suite(request.suite, request.models, context)
        else:
            self.suite = suite_from(request.suite, request.models, context)
        self._closing = contextlib.ExitStack()
        self.store: JobStore = MemoryStore()
        if request.store:
            self.store = Store(request.store, settled.run_id, fresh=request.fresh)
        self._closing.callback(self.store.close)
        self.context = RunContext(self.suite, self.store, settled.handed)
        self._closing.callback(self.context.close)

    def start_report(self) -> ReportBuilder:
        """Reads the data, and refuses whatever can be found wrong before any work."""
        request, folder, baseline = self.request, None, None
        by_name = request.reports and request.reports / file_name(self.suite.name)
        if target := request.report or by_name:
            folder = ReportFolder(target, self.settled.run_id)
            self._closing.callback(folder.discard)
        first_run = is_first_run(request.baseline)
        if request.baseline and not first_run:
            baseline = Baseline(
                request.baseline, mix_editions=request.mix_editions, flag="--rukh-mix-editions"
            )
        builder = ReportBuilder(
            self.context,
            self.evals,
            suite_file=request.suite_file,
            folder=folder,
            baseline=baseline,
            say=request.say,
        )
        builder.report.first_run = first_run
        builder.report.command = [] if self.suite.private else public_command(request.command)
        self.settled.handed = builder.preparation.handed
        return builder

    def close(self) -> None:
        self._closing.close()
