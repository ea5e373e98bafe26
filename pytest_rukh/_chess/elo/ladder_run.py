"""One row's games against a ladder, and the rating that they give."""

import functools
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Literal, NamedTuple, Self, TypedDict

from pydantic import Field, model_validator

from pytest_rukh._chess.chess_model import ChessModel
from pytest_rukh._chess.elo import rungs
from pytest_rukh._chess.elo.rungs import Rung
from pytest_rukh._chess.engines.suite_engine import SuiteEngine
from pytest_rukh._chess.games import scoresheet
from pytest_rukh._chess.games.loop import Game, Side
from pytest_rukh._chess.games.scoresheet import WrittenGame
from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._core.stats.rating import ladder
from pytest_rukh._core.stats.rating.even_point import even_point, next_round
from pytest_rukh._core.store.jobs import Job, even_shards
from pytest_rukh._models.context import RunContext
from pytest_rukh._suite.fields import EvenGames, Names, Section
from pytest_rukh._suite.sampling import Sampling

_BOUT_GAMES = {"seeded": 32, "clock": 4}
_SHARD_BOUTS = {"seeded": 3, "clock": 1}  # each bout takes an engine process


DEFAULT_PRECISION = 30.0


class Elo(Section):
    """The suite's ``evals.elo``."""

    ladder: Literal["seeded", "clock"] = "seeded"
    games_per_rung: EvenGames = 20
    precision: float | None = Field(default=None, gt=0)
    max_games: int = Field(default=4000, ge=120)
    bootstrap: int = Field(default=500, ge=100, le=10_000)
    move_time_s: float = Field(default=0.1, ge=0.001)
    nodes: int | None = Field(default=None, ge=1)
    # Who is rated changes no rating, so it stays out of the instrument and of the store's keys.
    models: Names | None = Field(default=None, min_length=1, exclude=True)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = self.model_fields_set
        for first, second in ("precision", "games_per_rung"), ("nodes", "move_time_s"):
            if {first, second} <= given:
                raise ValueError(f"give {first} or {second}, not both")
        if "max_games" in given and not self.with_default_precision().precision:
            raise ValueError("max_games caps a `precision`; give one")
        other = {"precision"} if self.ladder == "clock" else {"nodes", "move_time_s"}
        if stray := given & other:
            raise ValueError(f"`{min(stray)}` does not go with the {self.ladder} ladder")
        return self

    def with_default_precision(self) -> Self:
        """The seeded ladder is adaptive unless it is given ``games_per_rung``."""
        if self.ladder == "clock" or self.precision or "games_per_rung" in self.model_fields_set:
            return self
        return self.model_copy(update={"precision": DEFAULT_PRECISION})


class _Bout(NamedTuple):
    """Games against one rung."""

    rung: Rung
    numbers: range


class _Outcome(TypedDict):
    games: list[WrittenGame]
    nodes_a_move: int | None


def ladder_rungs(context: RunContext) -> list[Rung]:
    if not context.suite.evals.settings_of("elo"):
        return []
    stockfish = SuiteEngine.of(context)
    if stockfish.calibration:
        return stockfish.calibration.rungs()
    return rungs.clock_rungs(stockfish.engine)


def ladder_settings(context: RunContext) -> Elo:
    settings: Elo | None = context.suite.evals.settings_of("elo")
    if not settings:
        raise NotApplicable("the suite has no evals.elo")
    return settings.with_default_precision()


class LadderRun:
    """The games that a row has played against each rung."""

    def __init__(self, model: ChessModel, sampling: Sampling) -> None:
        self.model, self.sampling = model, sampling.canonical()
        self.settings = ladder_settings(model.context)
        self.played: dict[Rung, list[WrittenGame]] = {r: [] for r in ladder_rungs(model.context)}
        self.nodes: dict[str, list[int]] = {}

    @property
    def fits_as_rukh(self) -> bool:
        return self.settings.ladder == "clock"

    @property
    def games(self) -> list[WrittenGame]:
        return [*chain(*self.played.values())]

    def play(self, only: Rung | None = None) -> None:
        """Plays the ladder. A round depends only on the earlier ones, so it repeats."""
        settings, every = self.settings, list(self.played)
        if not settings.precision:
            self._add(dict.fromkeys(every, settings.games_per_rung), only)
            return
        ratings, estimate = [rung.rating for rung in every], Estimate(None)
        while wanted := next_round(
            ratings,
            len(self.games),
            estimate,
            precision=settings.precision,
            max_games=settings.max_games,
        ):
            self._add({every[index]: games for index, games in wanted.items()})
            estimate = self.estimate()

    def outcomes(self) -> tuple[list[float], list[float]]:
        """The opponent's rating and the score of each game."""
        opponents = [rung.rating for rung, games in self.played.items() for _ in games]
        return opponents, [game["score"] for game in self.games]

    def estimate(self) -> Estimate:
        if self.fits_as_rukh:
            resamples, seed = self.settings.bootstrap, self.model.seed
            return ladder.rating_estimate(*self.outcomes(), resamples, seed)
        return even_point(*self.outcomes())

    def _add(self, wanted: Mapping[Rung, int], only: Rung | None = None) -> None:
        """Plays more games. For ``only`` one rung, the shards are still the whole ladder's."""
        shards = [shard for shard in self._shards(wanted) if not only or only in dict(shard)]
        sizes = [sum(len(bout.numbers) for bout in shard) for shard in shards]
        outcomes = self.model.context.store.largest_first([*map(self._job, shards)], sizes)
        for (rung, _), outcome in zip(chain(*shards), chain(*outcomes), strict=True):
            self.played[rung] += outcome["games"]
            if outcome["nodes_a_move"] is not None:
                self.nodes.setdefault(rung.name, []).append(outcome["nodes_a_move"])

    def _shards(self, wanted: Mapping[Rung, int]) -> list[list[_Bout]]:
        kind, room = self.settings.ladder, self.model.traits.games_at_once
        shards: list[list[_Bout]] = [[]]
        for rung, count in wanted.items():
            for numbers in even_shards(count, min(_BOUT_GAMES[kind], room), len(self.played[rung])):
                games = len(numbers) + sum(len(bout.numbers) for bout in shards[-1])
                if games > room or len(shards[-1]) == _SHARD_BOUTS[kind]:
                    shards.append([])
                shards[-1].append(_Bout(rung, numbers))
        return shards

    def _job(self, shard: Sequence[_Bout]) -> Job[list[_Outcome]]:
        settings, engine = self.settings, self.model.stockfish.engine
        bouts = [
            (rung.name, rungs.alternate_colours(f"{self.model.seed}/{rung.name}", numbers))
            for rung, numbers in shard
        ]
        limit = f"movetime {round(1000 * settings.move_time_s)}"
        if settings.nodes:
            limit = f"nodes {settings.nodes}"

        def play() -> list[_Outcome]:
            side = Side(self.model.player, self.sampling)
            played: Sequence[tuple[list[Game], int | None]]
            if settings.ladder == "seeded":
                played = [(games, None) for games in rungs.play_seeded(engine, side, bouts)]
            else:
                played = [rungs.play_clock(engine, r, limit, side, games) for r, games in bouts]
            return [_Outcome(games=scoresheet.written(g), nodes_a_move=n) for g, n in played]

        return self.model.job(
            play,
            ladder=[settings.ladder, limit],
            games=bouts,
            sampling=self.sampling.model_dump(),
            engine=self.model.stockfish.job_key,
        )


@functools.lru_cache(maxsize=1)
def played_ladder(model: ChessModel, sampling: Sampling, only: Rung | None) -> LadderRun:
    run = LadderRun(model, sampling)
    run.play(only)
    return run
