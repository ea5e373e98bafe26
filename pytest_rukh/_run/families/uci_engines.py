"""Any UCI engine as a model."""

import shutil
from pathlib import Path

from pydantic import JsonValue

from pytest_rukh._chess.engines.players import EnginePlayer
from pytest_rukh._chess.engines.uci_client import UciProcess
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.machine.programs import files_named_by, runs_a_script
from pytest_rukh._core.store.hashing import digest, file_sha256, path_sha256
from pytest_rukh._models.facts import FamilyFacts
from pytest_rukh._models.loader import LoadedModel, ModelLoader
from pytest_rukh._suite.model_entries import EngineSpec
from pytest_rukh._suite.model_spec import ModelFamily

_LIMIT, _ELO, _SKILL = "UCI_LimitStrength", "UCI_Elo", "Skill Level"
# Any other value brings in the clock, directly or as the seed of the engine's own draws.
_STEADY = {"Threads": "1", _LIMIT: "false", _SKILL: "20"}
_PROBES = ("e2e4 c7c5 g1f3 d7d6 d2d4", "d2d4 g8f6 c2c4 e7e6 b1c3 f8b4", "c2c4 e7e5 g2g3")


def _program(spec: EngineSpec) -> str:
    if not (program := shutil.which(spec.uci[0])):
        hint = "; one with arguments is written [PROGRAM, ARGUMENT]" if " " in spec.uci[0] else ""
        raise InputError(f"uci: {spec.uci[0]} is not a program that can be run{hint}")
    return program


def _search_limit(spec: EngineSpec) -> str:
    if spec.move_time_s:
        return f"movetime {round(1000 * spec.move_time_s)}"
    return f"nodes {spec.nodes}" if spec.nodes else f"depth {spec.depth}"


def _options(spec: EngineSpec, process: UciProcess) -> dict[str, JsonValue]:
    """The options to set, with `UCI_LimitStrength`, without which `UCI_Elo` does nothing."""
    if _ELO in spec.options and _LIMIT in process.options:
        return {_LIMIT: True} | spec.options
    return spec.options


class _EngineModel(EnginePlayer):
    def __init__(self, spec: EngineSpec, process: UciProcess) -> None:
        self.settings = {name: process.value(name) for name in process.options}
        self._given, self._is_limited = spec.options, self.settings.get(_LIMIT) == "true"
        self._limited_by_us = self._is_limited and _ELO in self._given and _LIMIT not in self._given
        steady = all(self.settings.get(name, value) == value for name, value in _STEADY.items())
        repeatable = steady and not spec.move_time_s
        super().__init__(process, _search_limit(spec), repeatable=repeatable, remembers=False)

    @property
    def notes(self) -> list[str]:
        note = f"`{_LIMIT}` was switched on, since `{_ELO}` does nothing without it"
        return [note] if self._limited_by_us else []

    @property
    def flag(self) -> str | None:
        if _ELO in self._given and self.settings.get(_LIMIT) == "false":
            return f"`{_ELO}` has no effect, because `{_LIMIT}` is off"
        if _SKILL in self._given and self._is_limited:
            return f"`{_SKILL}` has no effect, because `{_LIMIT}` is on"
        return None


def _load(spec: EngineSpec, _loader: ModelLoader) -> LoadedModel:
    command = [_program(spec), *spec.uci[1:]]
    process = UciProcess(command, spec.timeout_s)
    try:
        process.configure(_options(spec, process))
    except BaseException:
        process.close()
        raise
    player = _EngineModel(spec, process)
    is_script = runs_a_script(command)  # which may read anything

    def facts() -> FamilyFacts:
        named = files_named_by([*command[1:], *player.settings.values()])
        return {
            "engine": process.name,
            "file": Path(command[0]).name,
            "file_sha256": file_sha256(Path(command[0])),
            "arguments": [path_sha256(path) for path in named],
            "command": digest(command[1:])[:12],
            "probe_sha256": None if is_script else _probe(process),
        }

    return LoadedModel(player, "uci", facts, volatile=is_script)


def _probe(process: UciProcess) -> str:
    """A hash of its scores in fixed positions, which notices a network that it found itself."""
    scores = []
    for moves in _PROBES:
        process.forget()
        scores.append(sorted(process.search(f"startpos moves {moves}", "depth 1").scores().items()))
    return digest(scores)


ENGINES = ModelFamily("uci", _load, EngineSpec, check=_program)
