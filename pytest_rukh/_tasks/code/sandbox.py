"""Running a command on generated code: apart from the machine, and within limits."""

import contextlib
import errno
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._core.machine.programs import Tethered
from pytest_rukh._suite.tasks import CodeLimits, CodeSettings
from pytest_rukh._tasks.code.problems import MAX_DEPTH, TESTS, Files

_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_PYTHON = [str(Path(sys.base_prefix, part)) for part in ("bin", "lib", "lib64", "include")]
_WALL_TIMES_CPU, _POLL_S, _MB = 5, 0.02, 1_000_000
# What runtimes say when the kernel's limit refuses them before our own reading sees it.
_REFUSALS = {
    "memory limit": r"MemoryError|bad_alloc|(?i:out of memory)|Cannot allocate memory",
    "process limit": r"Resource temporarily unavailable|can't start new thread|Cannot fork",
    "disk limit": r"File too large|File size limit exceeded",
}


class Ended(NamedTuple):
    status: int | None
    output: str
    limit: str | None


@dataclass(frozen=True)
class Sandbox:
    """A folder that lasts from one stage to the next. Generated code can write nowhere else."""

    folder: Path
    task: CodeSettings
    limits: CodeLimits

    @property
    def work(self) -> Path:
        return self.folder / "work"

    def run(self, command: str) -> Ended:
        log = self.folder / "output"
        homes = [*self.task.toolchains, sys.base_prefix, "/usr/local", "/usr", ""]
        temporary = "/tmp" if self.task.sandbox == "bubblewrap" else str(self.folder / "tmp")
        environment = {"PATH": ":".join(f"{home}/bin" for home in homes), "LANG": "C.UTF-8"}
        environment |= {"HOME": temporary, "TMPDIR": temporary, "PYTHONHASHSEED": "0"}
        environment["PYTHONDONTWRITEBYTECODE"] = "1"
        words = [*self._confining_words(), "/bin/sh", "-c", command]
        with log.open("wb") as output:
            process = Tethered(words, stdout=output, cwd=self.work, env=environment)
        with contextlib.closing(process):
            started, limit = time.monotonic(), None
            while (status := process.status(_POLL_S)) is None and not limit:
                limit = self._limit_exceeded(process.processes(), time.monotonic() - started)
        limit = limit or self._limit_exceeded([], 0)
        with log.open("rb") as written:
            text = written.read(self.limits.output_kb * 1000).decode(errors="replace")
        if status and text.startswith("bwrap: "):
            raise MeasurementError(f"the sandbox did not start: {text.strip()[:300]}")
        refused = (name for name, words in _REFUSALS.items() if re.search(words, text[-2000:]))
        return Ended(status, text, limit or (next(refused, None) if status else None))

    def _confining_words(self) -> list[str]:
        if self.task.sandbox == "none":
            return []
        words = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent"]
        words += ["--new-session", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
        for name, inside in {"work": "/work", "tmp": "/tmp", "shm": "/dev/shm"}.items():
            words += ["--bind", str(self.folder / name), inside]
        for path in (*_SYSTEM, *_PYTHON, *self.task.toolchains):
            words += ["--ro-bind-try", path, path]
        words += ["--ro-bind", str(self.work / TESTS), f"/work/{TESTS}", "--chdir", "/work"]
        # The kernel's limits are a backstop between two readings. A limit on address space
        # would stop Node and Java, which reserve far more than they use.
        limits = self.limits
        return [
            *words,
            *("--remount-ro", "/dev", "--remount-ro", "/", "prlimit", "--core=0"),
            f"--data={4 * limits.memory_mb * _MB}",
            f"--nproc={2 * limits.processes}",
            f"--fsize={2 * max(limits.disk_mb * _MB, limits.output_kb * 1000)}",
        ]

    def _limit_exceeded(self, processes: Sequence[psutil.Process], wall_s: float) -> str | None:
        """The first such limit. Time is the processor's, so a busy machine fails no answer."""
        seconds, memory, threads, limits = 0.0, 0, 0, self.limits
        for process in processes:
            with contextlib.suppress(psutil.Error), process.oneshot():
                seconds += sum(process.cpu_times()[:4])
                memory += process.memory_info().rss
                threads += process.num_threads()
        tree = _measured(self.folder)
        over = {
            "process limit": threads > limits.processes,
            "memory limit": memory > limits.memory_mb * _MB,
            "output limit": (self.folder / "output").stat().st_size > limits.output_kb * 1000,
            "folder depth limit": tree.depth > MAX_DEPTH,
            "disk limit": tree.size > limits.disk_mb * _MB,
            "time limit": max(seconds, wall_s / _WALL_TIMES_CPU) > limits.seconds,
        }
        return next((name for name, passed in over.items() if passed), None)


class _Tree(NamedTuple):
    size: int
    depth: int


def _measured(folder: Path) -> _Tree:
    """A folder's size and depth. ``os.walk`` recurses, and code can nest folders without end."""
    size, depth, level = 0, 0, [str(folder)]
    while level and depth <= MAX_DEPTH:
        below = []
        for parent in level:
            try:
                entries = list(os.scandir(parent))
            except OSError as error:  # the code is still running, and may have removed it
                if error.errno == errno.ENAMETOOLONG:
                    return _Tree(size, MAX_DEPTH + 1)
                continue
            for entry in entries:
                with contextlib.suppress(OSError):
                    if entry.is_dir(follow_symlinks=False):
                        below.append(entry.path)
                    size += max(4096, entry.stat(follow_symlinks=False).st_size)
        level, depth = below, depth + 1
    return _Tree(size, depth)


@contextlib.contextmanager
def _temporary_folder() -> Iterator[Path]:
    """A folder that the system's tools remove, since they take any depth and permissions."""
    name = tempfile.mkdtemp(prefix="rukh-code-")
    try:
        yield Path(name)
    finally:
        for command in ["chmod", "-R", "u+rwX"], ["rm", "-rf"]:
            subprocess.call([*command, name], stderr=subprocess.DEVNULL, env={"PATH": os.defpath})


@contextlib.contextmanager
def open_sandbox(files: Files, task: CodeSettings, limits: CodeLimits) -> Iterator[Sandbox]:
    with _temporary_folder() as temporary:
        box = Sandbox(temporary, task, limits)
        for folder in box.work / TESTS, box.folder / "tmp", box.folder / "shm":
            folder.mkdir(parents=True)
        for path, text in files.items():
            (box.work / path).parent.mkdir(parents=True, exist_ok=True)
            (box.work / path).write_bytes(text.encode(errors="replace"))
        yield box


def check_sandbox(name: str, task: CodeSettings) -> None:
    if task.sandbox == "none":
        return
    opt_out = f"`sandbox: none` under tasks.{name} runs generated code with your own rights"
    if not shutil.which("bwrap"):
        install = "`apt-get install bubblewrap` (Linux only)"
        raise InputError(f"task {name} needs a sandbox: {install}. {opt_out}")
    try:
        with open_sandbox({}, task, CodeLimits()) as box:
            if (ended := box.run("true")).status:
                raise MeasurementError(f"the sandbox cannot run programs: {ended.output[:300]}")
    except MeasurementError as error:
        raise InputError(f"task {name}: {error}. {opt_out}") from None
