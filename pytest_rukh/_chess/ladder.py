"""Estimated Elo: games against a ladder of rungs, and the rating that fits them."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from pytest_rukh._bench.bench import Bench, Subject
from pytest_rukh._chess import scoresheet
from pytest_rukh._chess.scoresheet import WrittenGame
from pytest_rukh._engine import rungs
from pytest_rukh._engine.games import Side
from pytest_rukh._engine.rungs import Rung
from pytest_rukh._errors import NotApplicable
from pytest_rukh._measure.result import Item, Result
from pytest_rukh._players.base import MAX_PLIES
from pytest_rukh._stats import ladder
from pytest_rukh._stats.intervals import Estimate, wilson
from pytest_rukh._store.store import Job
from pytest_rukh._suite.evals import Elo
from pytest_rukh._suite.sampling import Sampling

_SHARD_GAMES = {"seeded": 32, "clock": 4}
_MISFIT_P = 0.01
Played = dict[Rung, list[WrittenGame]]


class _Shard(TypedDict):
    games: list[WrittenGame]
    nodes_a_move: int | None


def ladder_rungs(bench: Bench) -> list[Rung]:
    if not bench.suite.evals.elo:
        return []
    return bench.calibration.rungs() if bench.calibration else rungs.clock_rungs(bench.engine)


class _Climb:
    """One row's games so far."""

    def __init__(self, subject: Subject, sampling: Sampling) -> None:
        self.subject, self.sampling, self.bench = subject, sampling.canonical(), subject.bench
        if not self.bench.suite.evals.elo:
            raise NotApplicable("the suite has no evals.elo")
        self.settings: Elo = self.bench.suite.evals.elo
        self.played: Played = {rung: [] for rung in ladder_rungs(self.bench)}
        self.nodes: dict[str, list[int]] = {}

    def play(self, only: Rung | None = None) -> None:
        """With a precision, each round depends only on the finished ones, so it repeats."""
        settings, every = self.settings, list(self.played)
        if not settings.precision:
            self._add(dict.fromkeys([only] if only else every, settings.games_per_rung))
            return
        ratings, estimate = [rung.rating for rung in every], Estimate(None)
        while wanted := ladder.next_round(
            ratings, estimate, len(self.outcomes()[1]), settings.precision, settings.max_games
        ):
            self._add({every[index]: games for index, games in wanted.items()})
            estimate = self.estimate()

    def outcomes(self) -> tuple[list[float], list[float]]:
        games = [(rung.rating, g["score"]) for rung, games in self.played.items() for g in games]
        return [rating for rating, _ in games], [score for _, score in games]

    def estimate(self) -> Estimate:
        return ladder.rating_estimate(*self.outcomes(), self.settings.bootstrap, self.subject.seed)

    def _add(self, wanted: Mapping[Rung, int]) -> None:
        size = _SHARD_GAMES[self.settings.ladder]
        work = [
            (rung, numbers)
            for rung, count in wanted.items()
            for numbers in rungs.shards(count, size, start=len(self.played[rung]))
        ]
        shards = self.bench.store.gather([self._job(*one) for one in work])
        for (rung, _), shard in zip(work, shards, strict=True):
            self.played[rung] += shard["games"]
            if shard["nodes_a_move"] is not None:
                self.nodes.setdefault(rung.name, []).append(shard["nodes_a_move"])

    def _job(self, rung: Rung, numbers: range) -> Job[_Shard]:
        settings, engine = self.settings, self.bench.engine
        pairings = rungs.alternate_colours(f"{self.subject.seed}/{rung.name}", numbers)
        limit = f"movetime {round(1000 * settings.move_time_s)}"
        limit = f"nodes {settings.nodes}" if settings.nodes else limit

        def play() -> _Shard:
            side, nodes = Side(self.subject.player, self.sampling), None
            if settings.ladder == "seeded":
                games = rungs.play_seeded(engine, rung.name, side, pairings)
            else:
                games, nodes = rungs.play_clock(engine, rung.name, limit, side, pairings)
            return _Shard(games=scoresheet.written(games), nodes_a_move=nodes)

        return self.subject.job(
            play,
            ladder=[settings.ladder, rung.name, limit],
            games=pairings,
            sampling=self.sampling.model_dump(),
            engine=self.bench.engine_identity,
        )


def _items(rung: Rung, games: Sequence[WrittenGame]) -> list[Item]:
    opponent = {"rung": rung.name, "opponent_elo": rung.rating}
    return [
        Item(f"{rung.name}/{number}", game["score"], None, scoresheet.evidence(game) | opponent)
        for number, game in enumerate(games, 1)
    ]


def rung_score(subject: Subject, sampling: Sampling, rung: Rung) -> Result:
    climb = _Climb(subject, sampling)
    climb.play(only=rung)
    games = climb.played[rung]
    return Result(
        wilson(sum(game["score"] for game in games) / len(games), len(games)),
        len(games),
        "games",
        "rate",
        details={"opponent_elo": rung.rating, **scoresheet.counts(games)},
        repeatable=climb.settings.ladder == "seeded",
    )


def elo(subject: Subject, sampling: Sampling) -> Result:
    climb = _Climb(subject, sampling)
    climb.play()
    bench, settings, estimate = climb.bench, climb.settings, climb.estimate()
    games = [game for games in climb.played.values() for game in games]
    chosen = scoresheet.proposals(games)
    details: dict[str, Any] = {
        "ladder": settings.ladder,
        "engine": bench.engine_identity["name"],
        "max_plies": min(subject.traits.max_plies, MAX_PLIES),
        **scoresheet.counts(games),
        **chosen,
        "rungs": [
            {"name": rung.name, "opponent_elo": rung.rating, **scoresheet.counts(played)}
            | ({"nodes_a_move": sum(n) // len(n)} if (n := climb.nodes.get(rung.name)) else {})
            for rung, played in climb.played.items()
        ],
    }
    notes, flag = scoresheet.rescue_notes(subject.name, chosen), None
    if estimate.value is not None:
        details["fit_p"] = ladder.misfit_p(*climb.outcomes(), estimate.value)
        if details["fit_p"] < _MISFIT_P:
            flag = f"results by rung do not fit a single rating (p = {details['fit_p']:.1g})"
    if settings.precision and ladder.reach(estimate) > settings.precision:
        notes.append(f"±{settings.precision:g} was not reached within {settings.max_games} games")
    if bench.calibration:
        details["calibration_margin"] = bench.calibration.margin(_weights(climb.played, estimate))
        details["calibration"] = (
            "tied to the clock ladder" if bench.calibration.clock else "carried"
        )
    else:
        notes.append(_clock_note(next(iter(climb.played)), details["engine"]))
    sheet = functools.partial(scoresheet.pgn, event=f"{settings.ladder} ladder")
    return Result(
        estimate,
        len(games),
        "games",
        "ladder",
        items=[item for rung, played in climb.played.items() for item in _items(rung, played)],
        details=details,
        reason=scoresheet.bound_reason(estimate),
        notes=notes,
        flag=flag,
        repeatable=settings.ladder == "seeded",
        pgn="".join(
            sheet(game, round_=n, names=(subject.name, f"rung {rung.name}"), Elo=rung.rating)
            for rung, played in climb.played.items()
            for n, game in enumerate(played, 1)
        ),
    )


def _weights(played: Played, estimate: Estimate) -> dict[str, float]:
    """How far an error in each rung's rating carries into the model's."""
    centre = next(x for x in estimate if x is not None)
    weights = {
        r.name: len(g) * float(ladder.information(r.rating, centre)) for r, g in played.items()
    }
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def _clock_note(lowest: Rung, engine: str) -> str:
    if lowest.rating > rungs.RUKH_FLOOR:
        floor = f"{engine} refuses UCI_Elo {rungs.RUKH_FLOOR}"
        return f"{floor}, so the lowest rung is its own floor, {lowest.rating}"
    return "from Stockfish 16, uci-1320 and skill-0 are one player; Rukh's two ratings are kept"
