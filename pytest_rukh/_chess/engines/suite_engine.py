"""The suite's Stockfish, started on demand, and what identifies it."""

import functools
from pathlib import Path

from pytest_rukh._chess.elo.calibration import ScaledCalibration
from pytest_rukh._chess.engines.stockfish import Engine, find_stockfish
from pytest_rukh._core.machine.cpu import own_cores
from pytest_rukh._core.machine.memory import may_use_gpu
from pytest_rukh._core.machine.programs import files_named_by
from pytest_rukh._core.store.hashing import path_sha256
from pytest_rukh._models.context import RunContext
from pytest_rukh._models.file_stamps import HOST


class SuiteEngine:
    """A run's one Stockfish. For the seeded ladder, ``calibration`` is set before any work."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        handed = context.handed.get("calibration")
        self.calibration = ScaledCalibration.model_validate_json(handed) if handed else None

    @classmethod
    def of(cls, context: RunContext) -> "SuiteEngine":
        return context.remember(cls, lambda: cls(context))

    @functools.cached_property
    def engine(self) -> Engine:
        suite = self._context.suite
        # A GPU holds fewer workers than there are cores, so the engines take the rest: one for
        # each bout of a ladder's shard at least, and each opening of a match's at most.
        at_once = min(max(own_cores(), 3), 8) if may_use_gpu(suite.device) else 1
        engine = Engine(find_stockfish(suite.engine), at_once)
        self._context.on_close(engine.close)
        return engine

    @functools.cached_property
    def identity(self) -> dict[str, object]:
        """`Engine.identity`, asked once a machine, so that an idle worker starts no engine."""
        engine = self.engine
        return self._context.kept(
            engine.identity, engine=engine.command, host=HOST, this_run_only=True
        )

    @functools.cached_property
    def job_key(self) -> dict[str, object]:
        """The identity and the files' hashes, since two builds or networks can share a name."""
        program, *arguments = self.engine.command
        files = [Path(program), *files_named_by(arguments)]
        hashes = self._context.from_files(
            files, lambda: [*map(path_sha256, files)], of="the engine"
        )
        return self.identity | {"files": hashes, "arguments": [Path(w).name for w in arguments]}
