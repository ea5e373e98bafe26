"""Turning tests into cases, and collecting the evals that the user's folder lacks."""

from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_rukh._evals.cases import (
    Case,
    EvalTest,
    cases_for,
    eval_test,
    marker_names,
    tests_in_suite,
)
from pytest_rukh._run.case_runner import CaseRunner
from pytest_rukh._suite.secrets import muted

_CASE = "_rukh_case"
_PACKAGE = "pytest-rukh"


def case_of(item: object) -> Case | None:
    case = item.callspec.params.get(_CASE) if hasattr(item, "callspec") else None
    return case if isinstance(case, Case) else None


class _DeclaredTests(pytest.Collector):
    """Collects the declared tests of which the user has no copy. That is known only at the end."""

    lacking: Callable[[], list[EvalTest]]
    home: Callable[[], pytest.Collector | None]  # whose conftest.py's fixtures they get

    def collect(self) -> Iterator[pytest.Item]:
        for test in self.lacking():
            function = test.function
            is_named_as_a_test = function.__name__.startswith("test")
            name = function.__name__ if is_named_as_a_test else f"test_{test.name}"
            file = Path(function.__code__.co_filename)
            module = pytest.Module.from_parent(
                self.home() or self, path=file, nodeid=f"{_PACKAGE}/{file.name}"
            )
            module.obj = ModuleType(function.__module__)
            setattr(module.obj, name, function)
            vars(function)["__test__"] = True  # whatever `python_functions` says
            yield from self.ihook.pytest_pycollect_makeitem(
                collector=module, name=name, obj=function
            )


class Collecting:
    """Collection's hooks. ``folder`` has the suite's tests; ``only`` limits what is collected."""

    def __init__(
        self, runner: CaseRunner, folder: Path | None, only: Sequence[Path] | None
    ) -> None:
        self._runner, self._folder, self._only = runner, folder, only
        self._directories: dict[Path, pytest.Collector] = {}
        self._context, self._evals = runner.context, runner.evals
        self._roles: set[tuple[str, str]] = set()
        self._files: set[Path] = set()
        self.deselected: list[Case] = []

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        path = collection_path
        if self._only is not None:
            is_wanted = (path.is_relative_to(one) or one.is_relative_to(path) for one in self._only)
            if not any(is_wanted):
                return True
        # A code task's hidden tests are for the model's code, in the sandbox.
        return ((path / "task.yaml").is_file() and (path / "solution").is_dir()) or None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if _CASE not in metafunc.fixturenames:
            return
        mark = metafunc.definition.get_closest_marker("rukh")
        marked = marker_names(mark.args, mark.kwargs) if mark else None
        test = eval_test(metafunc.function, self._evals, marked)
        if test.declared:
            self._roles.add(test.role)
        with muted(self._context.suite.private):  # a worker imports a task's code here
            cases = list(cases_for(self._context, self._evals, test, metafunc.fixturenames))
        metafunc.parametrize(_CASE, cases, indirect=True, ids=[case.id for case in cases])

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        """Drops pytest's stand-in for an eval with no cases, which would show as skipped."""
        made = yield
        if not isinstance(made, list):
            return made
        return [
            one for one in made if case_of(one) or _CASE not in getattr(one, "fixturenames", ())
        ]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Module):
            self._files.add(collector.path)
        elif isinstance(collector, pytest.Directory):
            self._directories[collector.path] = collector
        elif isinstance(collector, pytest.Session) and not _names_single_files(collector.config):
            declared = _DeclaredTests.from_parent(collector, name=_PACKAGE, nodeid=_PACKAGE)
            declared.lacking, declared.home = self._lacking, self._home
            report.result.append(declared)
        return report

    def _home(self) -> pytest.Collector | None:
        folder = self._folder or self._context.suite.folder
        return self._directories.get(folder)

    def _lacking(self) -> list[EvalTest]:
        wanted = tests_in_suite(self._context, self._evals)
        return [one for one in wanted if one.role not in self._roles and not self._was_ignored(one)]

    def _was_ignored(self, test: EvalTest) -> bool:
        """Whether the user has a copy of its file, and told pytest to pass it by."""
        if not self._folder:
            return False
        copy = self._folder / Path(test.function.__code__.co_filename).name
        return copy.name.startswith("test_") and copy.exists() and self._files_beside(copy)

    def _files_beside(self, copy: Path) -> bool:
        collected = {file.resolve() for file in self._files}
        return copy not in collected and any(file.parent == copy.parent for file in collected)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Keeps a model's tests together, so that it is loaded once."""
        order = {name: number for number, name in enumerate(self._context.suite.models)}

        def place(item: pytest.Item) -> int:
            case = case_of(item)
            return order[case.model] if case else -1

        items.sort(key=place)

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self.deselected += filter(None, map(case_of, items))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._runner.select([*filter(None, map(case_of, session.items))])


def _names_single_files(config: pytest.Config) -> bool:
    paths = [config.invocation_params.dir / word.partition("::")[0] for word in config.args]
    return bool(paths) and all(path.is_file() for path in paths)
