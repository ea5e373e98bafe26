"""Evaluate models with pytest. This module loads in every pytest run, so it imports lazily."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_rukh._chess.answers import GamePosition as GamePosition
    from pytest_rukh._chess.answers import PositionAnswer as PositionAnswer
    from pytest_rukh._chess.chess_model import ChessModel as ChessModel
    from pytest_rukh._chess.players.base import Position as Position
    from pytest_rukh._chess.players.causal_model import CausalModel as CausalModel
    from pytest_rukh._chess.players.vocabulary import UCI_MOVES as UCI_MOVES
    from pytest_rukh._core.errors import InputError as InputError
    from pytest_rukh._core.errors import NotApplicable as NotApplicable
    from pytest_rukh._core.results.about import About as About
    from pytest_rukh._core.results.about import Chart as Chart
    from pytest_rukh._core.results.result import Item as Item
    from pytest_rukh._core.results.result import Result as Result
    from pytest_rukh._evals.declarations import Eval as Eval
    from pytest_rukh._evals.declarations import Metric as Metric
    from pytest_rukh._evals.declarations import Part as Part
    from pytest_rukh._evals.declarations import Preparation as Preparation
    from pytest_rukh._evals.recorder import Recorder as Recorder
    from pytest_rukh._models.context import ModelUnderTest as ModelUnderTest
    from pytest_rukh._models.context import RunContext as RunContext
    from pytest_rukh._plugin.evaluate import evaluate as evaluate
    from pytest_rukh._run.public_model import Model as Model
    from pytest_rukh._run.public_report import Report as Report
    from pytest_rukh._run.public_report import load_report as load_report
    from pytest_rukh._run.registry import Registry as Registry
    from pytest_rukh._suite.fields import Settings as Settings
    from pytest_rukh._suite.model_spec import ModelFamily as ModelFamily
    from pytest_rukh._suite.sampling import Sampling as Sampling
    from pytest_rukh._suite.suite import Suite as Suite
    from pytest_rukh._suite.tasks import TaskFormat as TaskFormat
    from pytest_rukh._suite.tasks import TaskSettings as TaskSettings
    from pytest_rukh._tasks.agent.environment import ToolError as ToolError

_NAMES_BY_MODULE = {
    "_chess.answers": ["GamePosition", "PositionAnswer"],
    "_chess.chess_model": ["ChessModel"],
    "_chess.players.base": ["Position"],
    "_chess.players.causal_model": ["CausalModel"],
    "_chess.players.vocabulary": ["UCI_MOVES"],
    "_core.errors": ["InputError", "NotApplicable"],
    "_core.results.about": ["About", "Chart"],
    "_core.results.result": ["Item", "Result"],
    "_evals.declarations": ["Eval", "Metric", "Part", "Preparation"],
    "_evals.recorder": ["Recorder"],
    "_models.context": ["ModelUnderTest", "RunContext"],
    "_plugin.evaluate": ["evaluate"],
    "_run.public_model": ["Model"],
    "_run.public_report": ["Report", "load_report"],
    "_run.registry": ["Registry"],
    "_suite.fields": ["Settings"],
    "_suite.model_spec": ["ModelFamily"],
    "_suite.sampling": ["Sampling"],
    "_suite.suite": ["Suite"],
    "_suite.tasks": ["TaskFormat", "TaskSettings"],
    "_tasks.agent.environment": ["ToolError"],
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
