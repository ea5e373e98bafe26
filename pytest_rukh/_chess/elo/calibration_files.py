"""Finding an engine's calibration: the user's own, a shipped one, or one that is played now."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from pytest_rukh._chess.elo import calibration_games
from pytest_rukh._chess.elo.calibration import ScaledCalibration
from pytest_rukh._chess.elo.calibration_games import Effort, KnownEngine, Say
from pytest_rukh._chess.elo.rungs import RUNG_NAMES
from pytest_rukh._chess.elo.scale import SCALE_FILE
from pytest_rukh._chess.engines.stockfish import Engine, answers_of, find_stockfish
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import write_atomically
from pytest_rukh._core.store.disk import cache_folder
from pytest_rukh._core.store.hashing import digest


def shipped_calibrations() -> list[ScaledCalibration]:
    files = sorted(SCALE_FILE.parent.glob("stockfish-*.json"))
    return [ScaledCalibration.model_validate_json(file.read_bytes()) for file in files]


def shipped_for(engine: Engine) -> ScaledCalibration | None:
    return next((one for one in shipped_calibrations() if one.answers == answers_of(engine)), None)


def cached_path(engine: Engine) -> Path:
    key = digest([answers_of(engine), RUNG_NAMES])[:16]
    return cache_folder() / f"calibration-{key}.json"


def calibration_for(engine: Engine, say: Say) -> ScaledCalibration:
    path = cached_path(engine)
    if not path.exists() and (shipped := shipped_for(engine)):
        return shipped
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        with contextlib.suppress(OSError, ValueError):
            return ScaledCalibration.model_validate_json(path.read_bytes())
        say(f"{engine.name} has no calibration yet: playing one, which takes a few minutes, once")
        calibration = play_calibration(engine, None, calibration_games.USUAL, say)
        save(calibration, path)
        return calibration


def play_calibration(
    engine: Engine, against: Sequence[str] | None, effort: Effort, say: Say
) -> ScaledCalibration:
    shipped = shipped_for(engine)
    if shipped and shipped.method == "reference":
        return shipped  # games against another engine could only blur it
    with _known_engine(against, engine) as known:
        if shipped and not known:
            say("keeping the shipped calibration: only games with --against could improve on it")
            return shipped
        if not known:
            say(
                "no Stockfish with a shipped calibration is installed to play against, "
                "so this one will be less precise; see `pytest-rukh calibrate --against`"
            )
        return calibration_games.calibrate(engine, known, effort, say)


def save(content: BaseModel, path: Path) -> None:
    text = content.model_dump_json(exclude_none=True).replace('{"a"', '\n{"a"')
    write_atomically(path, f"{text}\n".encode())


@contextlib.contextmanager
def _known_engine(named: Sequence[str] | None, new: Engine) -> Iterator[KnownEngine | None]:
    """The engine named, or else an installed Stockfish that has a shipped calibration."""
    for command in [find_stockfish(named)] if named else _installed_stockfishes():
        with contextlib.closing(Engine(command)) as engine:
            calibration = shipped_for(engine)
            if calibration and answers_of(engine) != answers_of(new):
                yield KnownEngine(engine, calibration)
                return
            if named:
                names = ", ".join(str(one.engine["name"]) for one in shipped_calibrations())
                raise InputError(f"--against needs another engine, and one of these: {names}")
    yield None


def _installed_stockfishes() -> list[list[str]]:
    found = shutil.which("stockfish"), shutil.which("stockfish", path="/usr/games")
    return [[program] for program in dict.fromkeys(found) if program]
