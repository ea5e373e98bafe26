"""Evaluate models with pytest. This module loads in every pytest run, so it imports lazily."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_rukh._chess.positions import PositionAnswer
    from pytest_rukh._errors import NotApplicable
    from pytest_rukh._measure.result import Item
    from pytest_rukh._model import Model
    from pytest_rukh._players.base import Position
    from pytest_rukh._players.vocabulary import UCI_MOVES
    from pytest_rukh._plugin.recorder import Recorder
    from pytest_rukh._suite.sampling import Sampling

__all__ = [
    "UCI_MOVES",
    "Item",
    "Model",
    "NotApplicable",
    "Position",
    "PositionAnswer",
    "Recorder",
    "Sampling",
]

_HOMES = {
    "UCI_MOVES": "_players.vocabulary",
    "Item": "_measure.result",
    "Model": "_model",
    "NotApplicable": "_errors",
    "Position": "_players.base",
    "PositionAnswer": "_chess.positions",
    "Recorder": "_plugin.recorder",
    "Sampling": "_suite.sampling",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
