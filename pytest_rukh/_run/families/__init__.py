"""The bundled families of model."""

from pytest_rukh._chess.players.blind import BlindPlayer
from pytest_rukh._core.hub import local_path
from pytest_rukh._models.language.recorded import RecordedModel
from pytest_rukh._models.loader import LoadedModel, ModelLoader
from pytest_rukh._run.families import checkpoints, functions, python_objects, served, uci_engines
from pytest_rukh._suite import model_entries
from pytest_rukh._suite.model_spec import ModelFamily


def _random_mover(_spec: model_entries.BuiltinSpec, _loader: ModelLoader) -> LoadedModel:
    return LoadedModel(BlindPlayer(), "builtin")


def _recorded(spec: model_entries.RecordedSpec, _loader: ModelLoader) -> LoadedModel:
    path = local_path(spec.generations)
    facts = checkpoints.file_facts(path)
    return LoadedModel(None, "recorded", lambda: facts, language=RecordedModel(path))


FAMILIES = [
    checkpoints.FILES,
    ModelFamily("generations", _recorded, model_entries.RecordedSpec),
    ModelFamily("builtin", _random_mover, model_entries.BuiltinSpec, files_tell_all=True),
    served.SERVED,
    served.LOCAL,
    uci_engines.ENGINES,
    functions.FUNCTIONS,
    python_objects.PYTHON,
    python_objects.REGISTERED,
    python_objects.LIVE,
]
