"""Setting a device up so that its results repeat, and how much work it takes at once."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from pytest_rukh._core.errors import InputError
from pytest_rukh._models.facts import CACHE_BYTES, GAMES_AT_ONCE, cache_bytes_on_gpu


@dataclass(frozen=True)
class Capacity:
    """``least_fill`` is how short a prompt may be, beside the longest that it is padded to."""

    games: int
    cache_bytes: int
    tokens_a_pass: int
    least_fill: float


ONE_CORE = Capacity(GAMES_AT_ONCE, CACHE_BYTES, tokens_a_pass=1024, least_fill=0.85)


def gpu_capacity(total_bytes: int) -> Capacity:
    """On a GPU a pass costs much the same whatever it holds, so padding is cheap."""
    cache_bytes = cache_bytes_on_gpu(total_bytes)
    return Capacity(256, cache_bytes, tokens_a_pass=16_384, least_fill=0.5)


def capacity_of(device: torch.device) -> Capacity:
    """By the card's whole memory. What is free changes from run to run, and batches must not."""
    if device.type != "cuda":
        return ONE_CORE
    return gpu_capacity(torch.cuda.get_device_properties(device).total_memory)


def use_device(device: str) -> None:
    """One thread and no TF32, so that neither ``-n`` nor the machine's size moves a logit."""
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
    """For writes by index that cannot collide. To make sure of that, CUDA would sort them."""
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("default")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)


def exact_convolutions(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """cuDNN's defaults round to TF32, and allow methods that do not repeat."""
    if device.type != "cuda":
        return contextlib.nullcontext()
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
