"""A worker that has run out of tests takes shards of those that its neighbours are running.

A job is a closure and cannot be sent. But every worker has collected every test, so the idle one
calls the same test function and throws its result away, and the store deals the jobs between them.
"""

import contextlib
import functools
import os
import time
import warnings
from collections.abc import Generator
from pathlib import Path

import pytest
from filelock import FileLock, Timeout

from pytest_rukh._core.store.disk import Store
from pytest_rukh._evals.cases import Case
from pytest_rukh._models.file_stamps import HOST
from pytest_rukh._plugin.collect import case_of
from pytest_rukh._plugin.distributed import spare_cores
from pytest_rukh._run.case_runner import CaseRunner
from pytest_rukh._suite.served_spec import ServedSpec
from pytest_rukh._suite.suite import Suite

_POLL_S = 0.1


def can_share_tests(suite: Suite) -> bool:
    """Not if that would crowd a server, or let a private suite's model print outside a test."""
    has_a_server = any(isinstance(spec, ServedSpec) for spec in suite.models.values())
    return not (has_a_server or suite.one_test_at_a_time or suite.private)


class ShardStealer:
    """While it has tests, a worker holds its ``.busy`` lock and names its test in a file beside it.

    The system frees the lock of a worker that dies, so nobody waits for one.
    """

    def __init__(self, runner: CaseRunner, *, helps: bool) -> None:
        store = runner.context.store
        assert isinstance(store, Store)
        self._runner, self._store, self._helps = runner, store, helps
        self._own = store.scratch / f"{HOST}-{os.getpid()}.busy"
        self._busy = FileLock(self._own)
        store.looks_ahead = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self) -> None:
        """Before xdist's own: it deals no test until every worker has been here."""
        self._busy.acquire()

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._load_while_waiting(case_of(item))
        with contextlib.suppress(OSError):  # on a full disk, the work itself will say so
            _test_file(self._own).write_text(item.nodeid, encoding="utf-8")

    def _load_while_waiting(self, case: Case | None) -> None:
        load = self._runner.context.models.load_ahead
        self._store.meanwhile = functools.partial(load, case.model) if case else None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            result = yield
        finally:
            self._busy.release()
        if self._helps and not (session.shouldfail or session.shouldstop):
            self._help({item.nodeid: item for item in session.items})
        return result

    def _help(self, items: dict[str, pytest.Item]) -> None:
        """Joins a test once it has been seen twice, since a short one is not worth starting."""
        seen: list[str] = []
        while running := self._running():
            lasting = [name for name in running if name in seen and name in items]
            seen = running
            if lasting:
                self._join(items.pop(lasting[0]))
            else:
                time.sleep(_POLL_S)

    def _takes(self, case: Case) -> bool:  # noqa: ARG002
        return True

    def _running(self) -> list[str]:
        """The test of each busy worker on this machine, or "" for one that has begun none."""
        names = []
        for lock in filter(_is_held, self._store.scratch.glob(f"{HOST}-*.busy")):
            try:
                names.append(_test_file(lock).read_text(encoding="utf-8", errors="replace"))
            except OSError:
                names.append("")
        return names

    def _join(self, item: pytest.Item) -> None:
        """Only a bundled test as it came: a user's own may have effects, or need fixtures."""
        case = case_of(item)
        if not case or case.test.source is not None or _has_other_fixtures(item):
            return
        with (
            contextlib.suppress(Exception),  # the test's owner meets it too, and reports it
            warnings.catch_warnings(action="ignore"),
            self._store.working(alone=False),
        ):
            if not self._takes(case):
                return
            self._load_while_waiting(case)
            arguments = {name: self._runner.fixture(name, case) for name in case.test.parameters}
            self._runner.run(case, case.test.function, arguments)


class SpareCoreStealer(ShardStealer):
    """A process on a spare core. It has no tests, so it also works ahead, from the last model."""

    @pytest.hookimpl(tryfirst=True, specname="pytest_runtestloop")
    def pytest_run_no_test(self) -> bool:
        return True

    def _takes(self, case: Case) -> bool:
        return spare_cores.takes(self._runner.context, case)

    def _help(self, items: dict[str, pytest.Item]) -> None:
        """A model's tests go to whoever claims them, until the first process reaches that model."""
        self._store.shares_failures = False  # it may fail only because it is a second copy
        by_model: dict[str, list[str]] = {}
        for name, item in items.items():
            if case := case_of(item):
                by_model.setdefault(case.model, []).append(name)
        ahead: set[str] = set()
        for number, names in enumerate(reversed(by_model.values())):
            ahead.update(names)
            if not ahead.isdisjoint(self._running()):
                break
            with contextlib.suppress(FileExistsError):
                (self._store.scratch / f"{number}.claimed").touch(exist_ok=False)
                for name in names:
                    self._join(items.pop(name))
        super()._help(items)


def _has_other_fixtures(item: pytest.Item) -> bool:
    """An autouse fixture might change how a model answers, and none runs outside a test."""
    names = getattr(item, "fixturenames", ())
    return not all(name == "request" or name.startswith(("rukh_", "_rukh_")) for name in names)


def _test_file(lock: Path) -> Path:
    return lock.with_suffix(".test")


def _is_held(lock: Path) -> bool:
    try:
        with FileLock(lock, blocking=False):
            return False
    except Timeout:
        return True
