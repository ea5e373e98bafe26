"""Finding the prompts that one pass of a causal network answers together."""

from collections.abc import Sequence
from typing import Any


def prefix_groups(prompts: Sequence[tuple[Any, ...]]) -> dict[tuple[Any, ...], list[int]]:
    """For each prompt that begins no other: its own index, and then those of its beginnings."""
    riders: dict[tuple[Any, ...], list[int]] = {}
    carrier: tuple[Any, ...] = ()
    for index in sorted(range(len(prompts)), key=prompts.__getitem__, reverse=True):
        if carrier[: len(prompts[index])] != prompts[index]:
            carrier = prompts[index]
        riders.setdefault(carrier, []).append(index)
    return riders
