"""Setting a device up so that its results repeat, and how much work it takes at once."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from pytest_rukh._core.errors import InputError
from pytest_rukh._models.facts import CACHE_BYTES, GAMES_AT_ONCE, cache_bytes_on_gpu


@dataclass(frozen=True)
class Capacity:
    """How much work a device takes at once.

    ``least_fill`` is how short a prompt may be, beside the longest that it is padded to.
    """

    games: int
    cache_bytes: int
    tokens_a_pass: int
    least_fill: float


ONE_CORE = Capacity(GAMES_AT_ONCE, CACHE_BYTES, tokens_a_pass=1024, least_fill=0.85)


def gpu_capacity(total_bytes: int) -> Capacity:
    """A card's capacity. A pass costs much the same whatever it holds, so padding is cheap."""
    cache_bytes = cache_bytes_on_gpu(total_bytes)
    return Capacity(256, cache_bytes, tokens_a_pass=16_384, least_fill=0.5)


def capacity_of(device: torch.device) -> Capacity:
    """The capacity, from the card's whole memory: what is free varies, and batches must not."""
    if device.type != "cuda":
        return ONE_CORE
    return gpu_capacity(torch.cuda.get_device_properties(device).total_memory)


def use_device(device: str) -> None:
    """Sets one thread and no TF32, so that neither ``-n`` nor the machine's size moves a logit."""
    torch.set_num_threads(1)
    if device == "cpu":
        return
    if not torch.cuda.is_available():
        raise InputError(f"device {device!r}: this torch sees no CUDA device")
    torch.set_float32_matmul_precision("highest")
    # An operation with no deterministic form only warns, and a twin shows whether it matters.
    torch.set_deterministic_debug_mode("warn")


@contextlib.contextmanager
def distinct_writes() -> Iterator[None]:
    """Skips CUDA's sorting of writes by index, for writes that cannot collide."""
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("default")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)


def exact_convolutions(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """Switches off cuDNN's rounding to TF32, and its methods that do not repeat."""
    if device.type != "cuda":
        return contextlib.nullcontext()
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
