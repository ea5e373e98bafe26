"""``run`` without ``-n``: once the work proves long, more processes start and take its shards.

Nothing waits for them, so a short run loses no time. They only fill the store: the first process
still runs every test, and writes the report.
"""

import contextlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from pytest_rukh._core.machine.memory import free_on_gpus
from pytest_rukh._core.machine.programs import Tethered
from pytest_rukh._evals.cases import Case
from pytest_rukh._models.context import RunContext
from pytest_rukh._models.facts import ModelFacts
from pytest_rukh._plugin.collect import case_of
from pytest_rukh._plugin.distributed import worker_setup
from pytest_rukh._run.session import Session
from pytest_rukh._suite.suite import Suite

BRIEFING = "PYTEST_RUKH_BRIEFING"
_PATIENCE_S = 1.5
# With fewer cores busy it is waiting for something else, and with more it has threads of its own.
_ONE_BUSY_CORE = 0.5, 1.5
_THREADED_PARAMETERS = 40_000_000  # a larger language model is held once, and given threads


def _is_for_helpers(case: Case | None, suite: Suite) -> bool:
    """Chess, but not on the clock. A task may run users' scorers and tools, or time code."""
    on_the_clock = getattr(suite.evals.settings_of("elo"), "ladder", None) == "clock"
    return bool(case and case.test.declared and case.test.declared.needs and not on_the_clock)


def _can_be_copied(facts: ModelFacts) -> bool:
    """Any other model of text may stand for a service, which must not be flooded."""
    if facts["family"] == "transformers" and facts["traits"]:
        return bool(facts["traits"]["parameters"] < _THREADED_PARAMETERS)
    return facts["repeatable"] and not facts["reads_text"]


def takes(context: RunContext, case: Case) -> bool:
    """Whether a helper joins this test. Any model that is no file may be the opponent."""
    if not _is_for_helpers(case, context.suite):
        return False
    specs = context.suite.models
    names = [case.model, *(name for name in specs if not specs[name].loaded_by.files_tell_all)]
    if all(_can_be_copied(context.facts(name)) for name in names):
        return True
    context.models.close()
    return False


def _cpu_seconds() -> float:
    """Of this process and its engines."""
    this, seconds = psutil.Process(), 0.0
    for process in this, *this.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def _dismiss(helper: Tethered) -> None:
    """Before its keeper, which then reaps it, so that ``time`` counts its work."""
    for process in helper.processes()[:1]:
        with contextlib.suppress(psutil.Error):
            process.kill()
        helper.status(wait_s=1)
    helper.close()


class SpareCores:
    def __init__(self, config: pytest.Config, session: Session) -> None:
        self._config, self._session = config, session
        self._helpers: list[Tethered] = []
        self._idle_gpus = sum(free_on_gpus())
        self._ended = threading.Event()
        self._could_use_help = False

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._could_use_help = _is_for_helpers(case_of(item), self._session.suite)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        with ThreadPoolExecutor() as threads:
            watching = threads.submit(self._watch)
            try:
                return (yield)
            finally:
                self._ended.set()
                watching.exception()  # without helpers, the run has only been slower
                threads.map(_dismiss, self._helpers)

    def _watch(self) -> None:
        """Until a model that can be copied has kept one core busy for a while."""
        models, before = self._session.context.models, None
        while not self._ended.wait(_PATIENCE_S if before else _PATIENCE_S / 10):
            facts = models.facts_in_use()
            if not (self._could_use_help and facts and _can_be_copied(facts)):
                before = None
                continue
            now = _cpu_seconds()
            if before and _ONE_BUSY_CORE[0] < (now - before) / _PATIENCE_S < _ONE_BUSY_CORE[1]:
                self._start()
                return
            before = now

    def _start(self) -> None:
        session, given = self._session, self._config.invocation_params
        briefing = worker_setup.briefing_for(session, helps=True, setup=None)
        variables = os.environ | {BRIEFING: json.dumps(briefing), "OMP_NUM_THREADS": "1"}
        variables["PYTHONPATH"] = os.pathsep.join(sys.path)
        command = [sys.executable, "-P", "-m", "pytest", *given.args]
        taken = max(0, self._idle_gpus - sum(free_on_gpus()))  # a user's own model may be there
        for _ in range(worker_setup.room_for_helpers(session.context, taken)):
            helper = Tethered(command, env=variables, cwd=given.dir, stdout=subprocess.DEVNULL)
            self._helpers.append(helper)
