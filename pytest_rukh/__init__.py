"""Evaluate models with pytest. This module loads in every pytest run, so it imports lazily."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_rukh._chess.answers import GamePosition, PositionAnswer
    from pytest_rukh._chess.players.base import Position
    from pytest_rukh._chess.players.causal_model import CausalModel
    from pytest_rukh._chess.players.vocabulary import UCI_MOVES
    from pytest_rukh._core.errors import InputError, NotApplicable
    from pytest_rukh._core.results.about import Chart
    from pytest_rukh._core.results.result import Item, Result
    from pytest_rukh._evals.declarations import Eval, Metric, Part, Preparation
    from pytest_rukh._evals.recorder import Recorder
    from pytest_rukh._plugin.evaluate import evaluate
    from pytest_rukh._run.public_model import Model
    from pytest_rukh._run.public_report import Report, load_report
    from pytest_rukh._run.registry import Registry
    from pytest_rukh._suite.fields import Settings
    from pytest_rukh._suite.model_spec import ModelFamily
    from pytest_rukh._suite.sampling import Sampling
    from pytest_rukh._suite.tasks import TaskFormat, TaskSettings
    from pytest_rukh._tasks.agent.environment import ToolError

__all__ = [
    "UCI_MOVES",
    "CausalModel",
    "Chart",
    "Eval",
    "GamePosition",
    "InputError",
    "Item",
    "Metric",
    "Model",
    "ModelFamily",
    "NotApplicable",
    "Part",
    "Position",
    "PositionAnswer",
    "Preparation",
    "Recorder",
    "Registry",
    "Report",
    "Result",
    "Sampling",
    "Settings",
    "TaskFormat",
    "TaskSettings",
    "ToolError",
    "evaluate",
    "load_report",
]

_HOMES = {
    "ToolError": "_tasks.agent.environment",
    "UCI_MOVES": "_chess.players.vocabulary",
    "CausalModel": "_chess.players.causal_model",
    "Chart": "_core.results.about",
    "Eval": "_evals.declarations",
    "GamePosition": "_chess.answers",
    "InputError": "_core.errors",
    "Item": "_core.results.result",
    "Metric": "_evals.declarations",
    "Model": "_run.public_model",
    "ModelFamily": "_suite.model_spec",
    "NotApplicable": "_core.errors",
    "Part": "_evals.declarations",
    "Position": "_chess.players.base",
    "PositionAnswer": "_chess.answers",
    "Preparation": "_evals.declarations",
    "Recorder": "_evals.recorder",
    "Registry": "_run.registry",
    "Report": "_run.public_report",
    "Result": "_core.results.result",
    "Sampling": "_suite.sampling",
    "Settings": "_suite.fields",
    "TaskFormat": "_suite.tasks",
    "TaskSettings": "_suite.tasks",
    "evaluate": "_plugin.evaluate",
    "load_report": "_run.public_report",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
