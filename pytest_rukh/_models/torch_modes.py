"""Networks are measured in eval mode, and left in the mode that they were in."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

_DEEPEST = 3


def torch_modules(value: object, depth: int = 0) -> Iterator[Any]:
    """The networks that an object is or holds, as a wrapper holds the one that it calls."""
    if not (torch := sys.modules.get("torch")):
        return
    if isinstance(value, torch.nn.Module):
        yield value
        return
    if depth == _DEEPEST:
        return
    if isinstance(value, dict):
        held = list(value.values())
    elif isinstance(value, list | tuple):
        held = list(value)
    else:
        held = list(getattr(value, "__dict__", {}).values())
    for inner in held:
        if not isinstance(inner, str | int | float | type | type(sys)):
            yield from torch_modules(inner, depth + 1)


def layers_of(value: object) -> list[Any]:
    return [layer for network in torch_modules(value) for layer in network.modules()]


@contextlib.contextmanager
def in_eval_mode(layers: Sequence[Any]) -> Iterator[None]:
    """Switches layers to eval mode one by one, as a frozen part may be in it already."""
    training = [layer for layer in layers if layer.training]
    for layer in training:
        layer.training = False
    try:
        yield
    finally:
        for layer in training:
            layer.training = True
