"""A blocking UCI client with a watchdog.

python-chess's client sets no timeout under a depth or node limit, and its event loop costs more
than the search of a low rung.
"""

import contextlib
import re
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import psutil

from pytest_rukh._core.errors import MeasurementError

TIMEOUT_S = 60.0
MATE_CP = 10_000

_OPTION = re.compile(
    r"option name (.+?) type \w+(?: default ?(.*?))?(?: min (\S+) max (\S+))?(?: var .*)?\s*$"
)
_SCORED = re.compile(r" score (cp|mate) (-?\d+) (?:.*? )?pv (\S+)")
_LINE_NUMBER = re.compile(r" multipv (\d+)")
_NODES = re.compile(r" nodes (\d+)")


@dataclass(frozen=True)
class Option:
    default: str
    low: int | None = None
    high: int | None = None

    def allows(self, text: str) -> bool:
        if self.low is None or self.high is None:
            return True
        return text.removeprefix("-").isdecimal() and self.low <= int(text) <= self.high


@dataclass(frozen=True)
class Search:
    best: str
    output: list[str]

    def scores(self) -> dict[str, int]:
        """The first move of each line searched, best first, in centipawns for the mover."""
        lines: dict[int, tuple[str, int]] = {}
        for text in reversed(self.output):
            if scored := _SCORED.search(text):
                number = int(found[1]) if (found := _LINE_NUMBER.search(text)) else 1
                value = int(scored[2])
                if scored[1] == "mate":
                    value = (MATE_CP if value > 0 else -MATE_CP) - 100 * value
                lines.setdefault(number, (scored[3], value))
                if number == 1:
                    break
        return dict(lines[number] for number in sorted(lines))

    def nodes(self) -> int:
        return next((int(m[1]) for text in reversed(self.output) if (m := _NODES.search(text))), 0)


class UciProcess:
    def __init__(self, command: Sequence[str], timeout_s: float = TIMEOUT_S) -> None:
        self.name, self._timeout_s = command[-1], timeout_s
        self.options: dict[str, Option] = {}
        self._values: dict[str, str] = {}
        self._deadline: float | None = None
        self._closed = threading.Event()
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise MeasurementError(f"cannot start {command[0]}: {error.strerror}") from error
        threading.Thread(target=self._watch, daemon=True).start()
        for line in self._ask("uci", "uciok"):
            if line.startswith("id name "):
                self.name = line.removeprefix("id name ").strip()
            elif found := _OPTION.match(line):
                limits = (int(limit) for limit in found.groups()[2:] if limit)
                self.options[found[1]] = Option(found[2] or "", *limits)

    def value(self, option: str) -> str:
        return self._values.get(option, self.options[option].default)

    def configure(self, values: Mapping[str, object]) -> None:
        """Sets options. Each is checked here, since an engine ignores what it does not accept."""
        for name, value in values.items():
            text = str(value).lower() if isinstance(value, bool) else str(value)
            if name not in self.options:
                raise MeasurementError(f"{self.name} has no option {name!r}")
            option = self.options[name]
            if self.value(name) == text:
                continue
            if not option.allows(text):
                allowed = f"{option.low} to {option.high}"
                raise MeasurementError(f"{self.name} allows {name} {allowed}, not {text}")
            self._ask(f"setoption name {name} value {text}\nisready", "readyok")
            self._values[name] = text

    def forget(self) -> None:
        self._ask("ucinewgame\nisready", "readyok")

    def search(self, position: str, limit: str) -> Search:
        *output, last = self._ask(f"position {position}\ngo {limit}", "bestmove")
        return Search([*last.split(), ""][1], output)

    def close(self) -> None:
        self._closed.set()
        self._kill()
        self._process.wait()
        for pipe in self._process.stdin, self._process.stdout:
            with contextlib.suppress(OSError):
                assert pipe
                pipe.close()

    def _ask(self, command: str, last_word: str) -> list[str]:
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        deadline = self._deadline = time.monotonic() + self._timeout_s
        lines: list[str] = []
        try:
            with contextlib.suppress(BrokenPipeError):
                stdin.write(command + "\n")
                stdin.flush()
            while len(lines) < 100_000 and (line := stdout.readline(100_000)):
                lines.append(line)
                if line.startswith(last_word):
                    self._deadline = None
                    return lines
            late = time.monotonic() >= deadline
            cause = f"took over {self._timeout_s:g} s" if late else "stopped or talked nonsense"
            raise MeasurementError(f"engine {self.name} {cause} instead of saying {last_word!r}")
        except BaseException:  # also on Ctrl-C: a half-read reply would answer the next question
            self.close()
            raise

    def _watch(self) -> None:
        while not self._closed.wait(0.25):
            if (deadline := self._deadline) and time.monotonic() > deadline:
                self._kill()

    def _kill(self) -> None:
        """Kills it with its children, which would hold the pipe open if it is a script."""
        if self._process.poll() is None:
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    child.kill()
            self._process.kill()
