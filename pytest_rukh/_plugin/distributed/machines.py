"""Workers on other machines: the defaults that xdist lacks, and going on when one is lost."""

import copy
import os
import shlex
import subprocess
import sys
from typing import Any

import pytest
from execnet import XSpec

from pytest_rukh._core.errors import InputError
from pytest_rukh._plugin.controller import TO_BE_RUN_AGAIN

# Without the first, ssh waits for hours on a machine that is gone. It gives up after three misses.
_PATIENCE_S = {"ServerAliveInterval": 10, "ConnectTimeout": 20}


def prepare(spec: XSpec) -> XSpec:
    """With this Python's path unless it names another, and time limits unless ssh has its own."""
    spec.python = spec.python or shlex.quote(sys.executable)
    settings = _run(spec, options=["-G"]).stdout.splitlines()
    for name, seconds in _PATIENCE_S.items():
        if f"{name.lower()} 0" in settings or f"{name.lower()} none" in settings:
            spec.ssh = f"-o {name}={seconds} {spec.ssh}"
    return spec


def fault_of(spec: XSpec) -> str | None:
    """Why no worker can start there, in the words of ssh or of that machine."""
    assert spec.chdir
    find = f'ls -d {shlex.quote(spec.chdir)} && {spec.python} -c "import pytest_rukh, xdist"'
    done = _run(spec, command=[find])
    if not done.returncode:
        return None
    return (done.stderr.strip() or f"exit status {done.returncode}").splitlines()[-1]


def host_of(spec: XSpec) -> str:
    return (spec.ssh or "").split()[-1]


def _run(
    spec: XSpec, options: list[str] | None = None, command: list[str] | None = None
) -> subprocess.CompletedProcess[str]:
    """As execnet calls it."""
    configuration = ["-F", spec.ssh_config] if spec.ssh_config else []
    words = ["ssh", *configuration, *(options or []), *(spec.ssh or "").split(), *(command or [])]
    try:
        return subprocess.run(
            words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except FileNotFoundError:
        raise InputError("--tx=ssh needs the program ssh, which is not on PATH") from None


class Machines:
    """In the controller, when some ``--tx`` is not a plain local worker."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._remote: list[XSpec] = []
        self._nodes: list[Any] = []
        self._lost: set[str] = set()
        self._stand_ins: list[XSpec] = []
        self._judged: set[str] = set()  # tests whose outcome has arrived
        self._has_moved_the_arguments = False
        if config.option.dist == "no":  # xdist would ignore --tx
            config.option.dist = "load"

    @pytest.hookimpl
    def pytest_xdist_setupnodes(self, specs: list[XSpec]) -> None:
        config = self._config
        if not config.option.rsyncdir and not config.getini("rsyncdirs"):
            self._use_their_copies(specs)
        try:
            self._remote = [prepare(spec) for spec in specs if spec.ssh]
            for spec in {str(spec): spec for spec in self._remote}.values():
                if self._has_moved_the_arguments and (fault := fault_of(spec)):
                    raise InputError(
                        f"no worker can start on {host_of(spec)}: {fault}. It needs the "
                        "project and its Python at the same paths as here, or at those that "
                        "//chdir= and //python= name"
                    )
        except InputError as error:
            raise pytest.UsageError(f"pytest-rukh: {error}") from None

    @pytest.hookimpl
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["rukh_arguments_moved"] = self._has_moved_the_arguments
        self._nodes.append(node)

    @pytest.hookimpl
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        """xdist will start another from the same spec, and end the run if that fails."""
        spec = node.gateway.spec
        if not error or not spec.ssh or self._answers(spec):
            return
        stand_in = XSpec("popen//execmodel=main_thread_only")
        stand_in.env = spec.env
        stand_in = copy.copy(next(filter(self._answers, self._remote), stand_in))
        self._stand_ins.append(stand_in)
        node.gateway.spec, node.was_lost = stand_in, True

    @pytest.hookimpl
    def pytest_testnodeready(self, node: Any) -> None:
        """A stand-in works only if nobody else can: no machine has room for twice its workers."""
        is_stand_in = any(node.gateway.spec is spec for spec in self._stand_ins)
        if is_stand_in and any(one is not node and not one.shutting_down for one in self._nodes):
            node.shutdown()

    @pytest.hookimpl
    def pytest_handlecrashitem(self, crashitem: str, report: Any, sched: Any) -> None:
        """A lost machine is no fault of its test. xdist's other schedulers cannot take one back."""
        can_take_it = self._config.option.dist in ("load", "worksteal")
        if can_take_it and hasattr(report.node, "was_lost") and crashitem not in self._judged:
            sched.mark_test_pending(crashitem)
            report.outcome = TO_BE_RUN_AGAIN

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or (report.when == "setup" and not report.passed):
            self._judged.add(report.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return (TO_BE_RUN_AGAIN, "R", "RERUN") if report.outcome == TO_BE_RUN_AGAIN else None

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for host in sorted(self._lost):
            terminalreporter.line(f"{host} stopped answering, and its tests were handed on.")

    def _answers(self, spec: XSpec) -> bool:
        if host_of(spec) not in self._lost and fault_of(spec):
            self._lost.add(host_of(spec))
        return host_of(spec) not in self._lost

    def _use_their_copies(self, specs: list[XSpec]) -> None:
        """xdist means to copy files: it starts in an empty folder, writes pytest's own source
        there, and refuses any path among the arguments. So those go in the environment.
        """
        config, given = self._config, self._config.invocation_params
        words = f"{os.environ.get('PYTEST_ADDOPTS', '')} {shlex.join(map(str, given.args))}"
        for spec in specs:
            spec.env["PYTEST_ADDOPTS"] = words
            if not spec.popen and "//chdir=" not in str(spec):
                spec.chdir = str(given.dir)
        config.invocation_params = pytest.Config.InvocationParams(
            args=(), plugins=given.plugins, dir=given.dir
        )
        session: Any = config.pluginmanager.getplugin("dsession")
        session.nodemanager.roots = []
        self._has_moved_the_arguments = True
