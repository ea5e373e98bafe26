"""Running work in a checkout, and timing it from outside."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

ROOT = Path(__file__).resolve().parents[2]


class CannotRun(Exception):  # noqa: N818
    """This machine lacks something that a row needs."""


class Timing(NamedTuple):
    """CPU time includes engines and workers. The peak is of the largest process."""

    seconds: float
    cpu_seconds: float
    peak_mb: float | None = None


class Run(NamedTuple):
    timing: Timing
    output: Any
    folder: Path | None = None  # of a report


class Comparison(NamedTuple):
    """A line of the table. ``target`` is how many times faster ``ours`` must be, if that is set."""

    work: str
    against: str
    theirs: Timing
    ours: Timing
    target: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Tree:
    """A checkout of the project. Each run has an empty folder and cores of its own."""

    folder: Path
    scratch: Path

    def suite(self, content, *options, cores=1):
        """A whole ``pytest`` run, start-up included, of a suite's keys or bundled name."""
        here = Path(tempfile.mkdtemp(dir=self.scratch))
        if isinstance(content, str):
            file = self.folder / f"evals/suites/{content}.yaml"
        else:
            file = here / "s.yaml"
            file.write_text(yaml.safe_dump(content, sort_keys=False))
        words = ["-m", "pytest", self.folder / "evals", "-p", "no:cacheprovider"]
        words += [f"--rukh-suite={file}", "--rukh-report=out", f"--rukh-store={here / 'store'}"]
        timing, _ = self._run([*words, *options], here, cores)
        report = here / "out/report.json"
        return Run(
            timing, json.loads(report.read_text()) if report.exists() else None, report.parent
        )

    def command(self, *words, cores=1):
        here = Path(tempfile.mkdtemp(dir=self.scratch))
        return self._run(["-m", "pytest_rukh", *words], here, cores)[0]

    def python(self, *words, cores=1):
        """Python with this checkout's package. Gives the last line that it printed, as JSON."""
        timing, printed = self._run(words, Path(tempfile.mkdtemp(dir=self.scratch)), cores)
        return Run(timing, json.loads(printed.splitlines()[-1]))

    def _run(self, words, here, cores):
        usable = sorted(os.sched_getaffinity(0))
        if len(usable) < cores:
            raise CannotRun(f"it needs {cores} cores")
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, words)],
            cwd=here,
            env=os.environ | {"PYTHONPATH": f"{self.folder}:{os.environ.get('PYTHONPATH', '')}"},
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: os.sched_setaffinity(0, usable[-cores:]),
        )
        with process.stdout:
            printed = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        if status:
            raise RuntimeError(f"{words} failed in {self.folder}:\n{printed[-4000:]}")
        return Timing(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000), printed


class Trees(NamedTuple):
    ours: Tree


def check_out(scratch):
    compileall.compile_dir(ROOT / "pytest_rukh", quiet=1)  # or the first row would pay for it
    return Trees(Tree(ROOT, scratch))


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        raise CannotRun(f"../shared/{name} is not here")
    return path
