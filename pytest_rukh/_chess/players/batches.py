"""Cutting work into batches, and finding the prompts that one pass answers together."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)


def in_batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def indices_by(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """Where each distinct key occurs."""
    indices = defaultdict(list)
    for index, key in enumerate(keys):
        indices[key].append(index)
    return indices


def prefix_groups(prompts: Sequence[tuple[Any, ...]]) -> dict[tuple[Any, ...], list[int]]:
    """For each prompt that begins no other: its own index, and then those of its prefixes."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    longest: tuple[Any, ...] = ()
    for index in sorted(range(len(prompts)), key=prompts.__getitem__, reverse=True):
        if longest[: len(prompts[index])] != prompts[index]:
            longest = prompts[index]
        groups.setdefault(longest, []).append(index)
    return groups
