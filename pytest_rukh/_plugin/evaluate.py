"""``evaluate``, which runs pytest inside this process, as ``pytest-rukh run`` does."""

import contextlib
import dataclasses
import inspect
import io
import os
import random
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import pytest

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.hub import forget_lookups
from pytest_rukh._core.machine.cpu import usable_cores
from pytest_rukh._evals.declarations import bundle
from pytest_rukh._models.torch_modes import in_eval_mode, layers_of
from pytest_rukh._plugin.activate import CONTROLLER, REFUSAL, REQUEST
from pytest_rukh._plugin.collect import case_of
from pytest_rukh._run.public_report import Report
from pytest_rukh._run.registry import evals_folder, suite_file
from pytest_rukh._run.report_builder import ReportBuilder
from pytest_rukh._run.session import RunRequest
from pytest_rukh._suite.model_sources import Entry, entry_for
from pytest_rukh._user_code import sibling_imports
from pytest_rukh._user_code.source_files import callers_modules, is_users

# They write files, change the process, or take a second for nothing that a report holds.
_PLUGINS_LEFT_OUT = ("cacheprovider", "faulthandler", "hypothesispytest", "unraisableexception")
_VARIABLES = ("PYTEST_ADDOPTS", "PYTEST_CURRENT_TEST")
_MODEL_TEST = re.compile(rb"def test\w*\([^)]*\brukh_")
_OPTIONS = (
    "--rukh-suite=given",  # it only switches the plugin on; the request has the suite
    "--override-ini=addopts=",
    "--override-ini=log_file=",
    "--pythonwarnings=ignore::pytest.PytestAssertRewriteWarning",
    "--tb=short",
    *(f"-pno:{name}" for name in _PLUGINS_LEFT_OUT),
)
_OF_A_MODEL = ("forward", "generate", "logits", "moves", "value")
PathLike = str | os.PathLike[str]


class Finished(NamedTuple):
    """``errors`` holds the text of each failure that is not a gate's."""

    status: int
    builder: ReportBuilder
    errors: list[str]


class _Caller:
    """The plugin that hands the request to pytest, and takes back what came of it."""

    def __init__(self, request: RunRequest) -> None:
        self._request = request
        self._running = {frame.f_code for frame in _frames()}
        self.config: pytest.Config | None = None
        self.errors: dict[str, None] = {}
        self.uncollected: str | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        self.config, config.stash[REQUEST] = config, self._request

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.uncollected = f"{report.nodeid} cannot be collected:\n{report.longreprtext}"

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """A test that called us must not run again inside itself, nor its plain neighbours."""
        codes = [getattr(getattr(item, "function", None), "__code__", None) for item in items]
        if not self._running.isdisjoint(codes):
            pairs = zip(items, codes, strict=True)
            items[:] = [item for item, code in pairs if case_of(item) and code not in self._running]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and "\n" in report.longreprtext.strip():
            self.errors[report.longreprtext] = None


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        yield frame
        frame = frame.f_back


def run_pytest(request: RunRequest, options: Sequence[str]) -> Finished:
    """Raises what pytest would report as a usage error. Its terminal's text is thrown away."""
    tests = _own_tests(request.suite_file)
    caller, printed = _Caller(dataclasses.replace(request, tests=tests)), io.StringIO()
    with (
        _preserve_pytest_state(tests),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
    ):
        status = pytest.main([*_OPTIONS, *options, *_place(tests)], plugins=[caller])
    stash = caller.config.stash if caller.config else pytest.Stash()
    if REFUSAL in stash:
        raise stash[REFUSAL]
    if caller.uncollected:
        raise InputError(caller.uncollected)
    if status == pytest.ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    if status == pytest.ExitCode.INTERNAL_ERROR:
        raise RuntimeError(f"pytest failed:\n{printed.getvalue()[-3000:]}")
    if CONTROLLER not in stash or not stash[CONTROLLER].is_finished:
        raise InputError(printed.getvalue().strip()[-3000:].removeprefix("ERROR: "))
    return Finished(int(status), stash[CONTROLLER].builder, list(caller.errors))


def _own_tests(suite_file: Path | None) -> list[Path]:
    """Its ``evals/`` folder. Without one, the model tests beside it, and any ``conftest.py``."""
    if (folder := evals_folder(suite_file)) and not folder.is_relative_to(bundle() / "evals"):
        return [folder]
    if suite_file and not folder:
        beside = sorted(suite_file.parent.glob("test_*.py"))
        files = [file for file in beside if _MODEL_TEST.search(file.read_bytes())]
        if files := [*suite_file.parent.glob("conftest.py"), *files]:
            return files
    return list(Path.cwd().glob("conftest.py"))


def _place(tests: Sequence[Path]) -> list[str]:
    """The arguments from which pytest finds its settings and each ``conftest.py``."""
    here = Path.cwd()
    if not tests:
        return ["--noconftest", f"--rootdir={here}"]
    return [
        str(tests[0]),
        f"--rootdir={here if tests[0].is_relative_to(here) else tests[0].parent}",
    ]


@contextlib.contextmanager
def _preserve_pytest_state(tests: Sequence[Path]) -> Iterator[None]:
    """The caller may be a test itself, and the user may edit a file before the next call.

    So test modules of the same names make way, and the user's modules are forgotten afterwards.
    """
    files = [file for path in tests for file in (path.rglob("*.py") if path.is_dir() else [path])]
    names = {file.stem for file in files if file.stem.startswith("test_")} | {"conftest"}
    set_aside = {name: sys.modules.pop(name) for name in names & sys.modules.keys()}
    before, path = set(sys.modules), list(sys.path)
    callers_modules.update(before)
    forget_lookups()
    variables = {name: os.environ.pop(name, None) for name in _VARIABLES}
    try:
        yield
    finally:
        _forget_users_modules(sys.modules.keys() - before)
        sibling_imports.set_aside.clear()
        callers_modules.clear()
        sys.modules.update(set_aside)
        sys.path[:] = path
        os.environ.update({name: value for name, value in variables.items() if value is not None})


def _forget_users_modules(new: set[str]) -> None:
    """Only whole packages of plain Python: anything else cannot safely be imported twice."""
    packages: dict[str, list[str]] = {}
    for name in new:
        packages.setdefault(name.partition(".")[0], []).append(name)
    for package in packages.keys() & new:
        files = [getattr(sys.modules[name], "__file__", None) for name in packages[package]]
        if any(files) and all(file.endswith(".py") and is_users(file) for file in files if file):
            for name in packages[package]:
                del sys.modules[name]


def evaluate(
    suite: PathLike | Mapping[str, Any],
    models: Mapping[str, object] | None = None,
    *,
    baseline: PathLike | Report | None = None,
    store: PathLike | None = None,
) -> Report:
    """Runs a suite: a file, a suite's name, or a dictionary of its keys.

    ``models`` replaces the suite's own. Each is a path, a dictionary as in a suite, a function
    from prompt to reply, or a live object. ``baseline`` is a report or its folder, or "none" in a
    first run. Nothing is printed, and nothing is written unless ``store`` names a folder in which
    to keep finished work.
    """
    entries = _entries(models) if models is not None else None
    if isinstance(suite, Mapping) and entries is None and "models" in suite:
        suite = {**suite, "models": _entries(suite["models"])}
    every = entries or (suite.get("models", {}) if isinstance(suite, Mapping) else {})
    request = RunRequest(
        suite=suite if isinstance(suite, Mapping) else suite_file(os.fspath(suite)),
        models=entries,
        store=Path(store) if store else None,
        baseline=baseline._report if isinstance(baseline, Report) else baseline,
    )
    with _preserve_process_state([entry["live"] for entry in every.values() if "live" in entry]):
        finished = run_pytest(request, ["--capture=sys"])
    return Report(finished.builder.report)


@contextlib.contextmanager
def _preserve_process_state(live: Sequence[object]) -> Iterator[None]:
    """The caller may be a training loop. Its networks are asked in eval mode, without gradients."""
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(setattr, sys, "dont_write_bytecode", sys.dont_write_bytecode)
        sys.dont_write_bytecode = True
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
            undo.enter_context(in_eval_mode(layers_of(list(live))))
            undo.enter_context(torch.random.fork_rng(gpus))
            undo.enter_context(torch.no_grad())
            torch.set_num_threads(1)
        else:
            undo.callback(_give_torch_its_defaults)
        yield


def _give_torch_its_defaults() -> None:
    """For a torch that the run itself imported."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS") or usable_cores()))
        torch.set_deterministic_debug_mode("default")


def _entries(models: object) -> dict[str, Entry]:
    if not isinstance(models, Mapping) or not models:
        raise InputError("`models` maps each name to a path, a dictionary or a live object")
    return {str(name): _entry(model) for name, model in models.items()}


def _entry(model: object) -> Entry:
    if isinstance(model, str | os.PathLike):
        return entry_for(os.fspath(model))
    if not isinstance(model, Mapping):
        is_a_function = callable(model) and not any(hasattr(model, one) for one in _OF_A_MODEL)
        return {"function" if is_a_function else "live": model}
    entry = dict(model)
    if "tokenizer" in entry and "model" in entry:
        entry["live"] = entry.pop("model"), entry.pop("tokenizer")
    return entry
