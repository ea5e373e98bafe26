"""What a server holds in memory, against what the machine had free before it started."""

import contextlib
import functools
import importlib.util
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import psutil
import pynvml

MB = 1_000_000
_GPU_NOISE = 50 * MB  # a desktop's own use moves by less


@functools.cache
def _gpus() -> list[Any]:
    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return [*map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))]
    return []


def may_use_gpu(device: str) -> bool:
    """As far as can be told without torch, which takes seconds to import."""
    if device != "auto":
        return device != "cpu"
    torch = importlib.util.find_spec("torch")
    has_cuda = torch and torch.origin and any(Path(torch.origin).parent.glob("lib/*c10_cuda.*"))
    return bool(has_cuda and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and _gpus())


def free_on_gpus() -> list[int]:
    return [pynvml.nvmlDeviceGetMemoryInfo(gpu).free for gpu in _gpus()]


def total_on_gpus() -> list[int]:
    return [pynvml.nvmlDeviceGetMemoryInfo(gpu).total for gpu in _gpus()]


def cards_id() -> list[str]:
    """Which GPUs these are, since a model's batches are sized by its card."""
    return [*map(pynvml.nvmlDeviceGetName, _gpus()), os.environ.get("CUDA_VISIBLE_DEVICES", "")]


def free_ram() -> int:
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # a container's limit, if it has one
        group = Path("/sys/fs/cgroup")
        held = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        return min(free, int((group / "memory.max").read_text()) - int(held["anon"]))
    return free


def _highest_resident(process: psutil.Process) -> int:
    """Linux keeps the peak. Elsewhere it is the highest of our readings."""
    with contextlib.suppress(OSError):
        if peak := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            return 1024 * int(peak[1])
    with contextlib.suppress(psutil.Error):
        return process.memory_info().rss
    return 0


def hardware() -> dict[str, Any]:
    name = platform.machine()
    with contextlib.suppress(OSError):
        found = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
        name = found[1] if found else name
    gpus = [pynvml.nvmlDeviceGetName(gpu) for gpu in _gpus()]
    return {"cpu": name, "cores": os.cpu_count(), "gpus": gpus}


class MemoryLimits(Protocol):
    @property
    def margin_mb(self) -> float: ...

    @property
    def cap_mb(self) -> float | None: ...


class MemoryGuard:
    """Made while the machine is idle. A server may use what was free then, less the margin."""

    def __init__(self, settings: MemoryLimits, share: float = 1) -> None:
        self._share, self._settings = share, settings
        self._idle_ram, self._idle_gpus = free_ram(), free_on_gpus()
        self._resident, self._taken = 0, [0] * len(self._idle_gpus)

    def peak(self) -> tuple[str, int]:
        on_gpus = sum(taken for taken in self._taken if taken > _GPU_NOISE)
        return ("GPU", on_gpus) if on_gpus else ("resident", self._resident)

    def breach(self, processes: Sequence[psutil.Process]) -> str | None:
        """Takes a reading, and says which cap it has passed."""
        self._resident = max(self._resident, sum(map(_highest_resident, processes)))
        readings = zip(self._taken, self._idle_gpus, free_on_gpus(), strict=True)
        self._taken = [max(taken, idle - free) for taken, idle, free in readings]
        margin = self._settings.margin_mb * MB
        caps = [("resident", self._resident, self._idle_ram - margin)]
        caps += [
            ("GPU", taken, idle - margin)
            for taken, idle in zip(self._taken, self._idle_gpus, strict=True)
            if taken > _GPU_NOISE
        ]
        caps += [(*self.peak(), self._settings.cap_mb * MB)] if self._settings.cap_mb else []
        for kind, used, cap in caps:
            if used > self._share * cap:
                return f"it took {used / MB:.0f} MB of {kind} memory, and the cap is {cap / MB:.0f}"
        return None
