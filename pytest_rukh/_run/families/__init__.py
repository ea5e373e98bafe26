"""The bundled families of model."""

from pytest_rukh._chess.players.blind import BlindPlayer
from pytest_rukh._core.hub import local_path
from pytest_rukh._core.store.hashing import file_sha256
from pytest_rukh._models.language.recorded import RecordedModel
from pytest_rukh._models.loading import LoadedModel, ModelLoader
from pytest_rukh._run.families import checkpoints, engines, live, prompted, python_objects, servers
from pytest_rukh._suite import models
from pytest_rukh._suite.model import ModelFamily


def _random_mover(_spec: models.BuiltinSpec, _loader: ModelLoader) -> LoadedModel:
    return LoadedModel(BlindPlayer(), "builtin")


def _recorded(spec: models.RecordedSpec, _loader: ModelLoader) -> LoadedModel:
    path = local_path(spec.generations)
    facts = {"file": path.name, "file_sha256": file_sha256(path)}
    return LoadedModel(None, "recorded", lambda: facts, language=RecordedModel(path))


FAMILIES = [
    checkpoints.FILES,
    ModelFamily("generations", _recorded, models.RecordedSpec),
    ModelFamily("builtin", _random_mover, models.BuiltinSpec, files_tell_all=True),
    prompted.SERVED,
    servers.LOCAL,
    engines.ENGINES,
    python_objects.PYTHON,
    python_objects.REGISTERED,
    live.LIVE,
]
