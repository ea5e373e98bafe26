"""Who can play: a person, the suite's models and the ladder's rungs. Nobody else is ever loaded."""

import contextlib
from argparse import Namespace
from collections.abc import Collection, Iterator
from typing import Literal

from pydantic import BaseModel

from pytest_rukh._chess.elo import rungs
from pytest_rukh._chess.elo.ladder_run import Elo
from pytest_rukh._chess.engines.players import EnginePlayer, SeededPlayer
from pytest_rukh._chess.engines.stockfish import Engine, find_stockfish
from pytest_rukh._chess.players.base import Player
from pytest_rukh._cli.chosen_model import chosen_row
from pytest_rukh._core.errors import InputError
from pytest_rukh._run.registry import open_suite, suite_file
from pytest_rukh._suite.sampling import Sampling


class Entrant(BaseModel):
    kind: Literal["person", "model", "rung"]
    name: str
    label: str
    samplings: dict[str, Sampling] = {}
    export_of: str | None = None


class Roster:
    def __init__(self, suite_name: str) -> None:
        self._suite_name = suite_name
        self.suite = suite = open_suite(suite_file(suite_name))
        self._models: dict[str, tuple[Player, contextlib.ExitStack]] = {}
        self._lent = contextlib.ExitStack()
        self.remarks: list[str] = []
        person = Entrant(kind="person", name="you", label="you")
        self.entrants = [person, *map(self._model_entrant, suite.models)]
        try:
            self.engine = Engine(find_stockfish(suite.engine))
        except InputError as error:  # models and people can still play
            self.engine = Engine(suite.engine or ["stockfish"])
            self.remarks.append(f"No rung can play, and no long game be adjudicated: {error}.")
        else:
            self.entrants += self._rung_entrants()

    def entrant(self, kind: str, name: str) -> Entrant:
        for entrant in self.entrants:
            if (entrant.kind, entrant.name) == (kind, name):
                return entrant
        raise InputError(f"the suite has no {kind} {name!r}")

    def model(self, name: str) -> Player:
        if name not in self._models:
            stack = contextlib.ExitStack()
            player, _ = stack.enter_context(
                chosen_row(Namespace(model=name, suite=self._suite_name))
            )
            player.on_illegal = self.suite.models[name].on_illegal
            self._models[name] = player, stack
        return self._models[name][0]

    def rung(self, name: str) -> Player:
        """A rung as a player, with an engine process of its own until `release`."""
        process = self._lent.enter_context(self.engine.lend())
        if name in rungs.SEEDED_BY_NAME:
            return SeededPlayer(process, rungs.SEEDED_BY_NAME[name])
        settings = self.suite.evals.settings_of("elo")
        assert settings, "a clock rung is offered only by a suite with that ladder"
        kind, number = name.split("-")
        option = "UCI_Elo" if kind == "uci" else "Skill Level"
        process.configure({"UCI_LimitStrength": kind == "uci", option: number})
        limit = f"movetime {round(1000 * settings.move_time_s)}"
        if settings.nodes:
            limit = f"nodes {settings.nodes}"
        return EnginePlayer(process, limit, repeatable=False, remembers=True)

    @contextlib.contextmanager
    def changing_players(self, needed: Collection[str | None]) -> Iterator[None]:
        """Releases the players so far, but only once the next ones have loaded."""
        lent, loaded = self._lent.pop_all(), list(self._models)
        try:
            yield
        except BaseException:
            self.release(keep=loaded)
            self._lent = lent
            raise
        lent.close()
        self._close_models(keep=needed)

    def release(self, keep: Collection[str | None] = ()) -> None:
        """Gives back the rungs' engines, and closes every model but these."""
        self._lent.close()
        self._close_models(keep)

    def _close_models(self, keep: Collection[str | None]) -> None:
        for name in [name for name in self._models if name not in keep]:
            self._models.pop(name)[1].close()

    def close(self) -> None:
        self.release()
        self.engine.close()

    def _model_entrant(self, name: str) -> Entrant:
        spec = self.suite.models[name]
        samplings = self.suite.samplings_of(name)
        samplings.setdefault("greedy", Sampling())
        return Entrant(
            kind="model", name=name, label=name, samplings=samplings, export_of=spec.export_of
        )

    def _rung_entrants(self) -> list[Entrant]:
        names = list(rungs.SEEDED_BY_NAME)
        if self.suite.evals.settings("elo", Elo).ladder == "clock":
            names = [rung.name for rung in rungs.clock_rungs(self.engine)]
        return [
            Entrant(kind="rung", name=name, label=f"rung {place} of {len(names)} ({name})")
            for place, name in enumerate(names, 1)
        ]
