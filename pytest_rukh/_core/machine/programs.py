"""Other programs: the files that a command names, and child processes that never outlive us."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import psutil

from pytest_rukh._core.errors import InputError

_INTERPRETER = re.compile(r"(python|pypy|node|deno|bun|ruby|perl|java|uvx?|env|wine|\w*sh)[\d.]*")
_SCRIPT_SUFFIXES = (".bat", ".cmd", ".js", ".py", ".sh")
# Its input ends when we close it or die, and it then kills its own process group.
_KEEPER = """
import os, signal, subprocess, sys, threading
def end(): os.read(0, 1); os.killpg(0, signal.SIGKILL)
threading.Thread(target=end, daemon=True).start()
try: status = subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL)
except OSError as error: sys.exit(f"cannot start {sys.argv[1]}: {error.strerror}")
os._exit(status if status >= 0 else 128 - status)
"""


def files_named_by(words: Iterable[str]) -> list[Path]:
    """The files and folders that stand as a word, or after the ``=`` in one."""
    candidates = (text for word in words for text in (word, word.partition("=")[2]))
    return [Path(text) for text in candidates if text.strip("./") and os.path.exists(text)]


def runs_a_script(command: Sequence[str]) -> bool:
    program = Path(command[0])
    if _INTERPRETER.fullmatch(program.name.removesuffix(".exe")):
        return True
    if any(word.endswith(_SCRIPT_SUFFIXES) for word in command):
        return True
    with program.open("rb") as file:
        return file.read(2) == b"#!"


class Tethered:
    """A command and whatever it starts."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        if os.name != "posix":
            raise InputError("starting servers and running code needs Linux or macOS; try WSL")
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _KEEPER, *command],
            stdin=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **options,
        )
        self._root, self._seen = psutil.Process(self._keeper.pid), set[psutil.Process]()

    def status(self, wait_s: float = 0) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._keeper.wait(wait_s)
        return None

    def processes(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            found = self._root.children(recursive=True)
            self._seen.update(found)
            return found
        return []

    def close(self) -> None:
        self.processes()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._keeper.pid, signal.SIGKILL)
        for process in list(self._seen):  # some will have left the group
            with contextlib.suppress(psutil.Error):
                process.kill()
        assert self._keeper.stdin
        self._keeper.stdin.close()
        self._keeper.wait()
        deadline = time.monotonic() + 30  # a large model takes a while to give its memory back
        while any(map(is_alive, list(self._seen))) and time.monotonic() < deadline:
            time.sleep(0.01)


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
