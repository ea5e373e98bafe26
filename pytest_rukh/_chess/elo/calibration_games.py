"""The games that calibrate an engine: which to play, and playing them on every core."""

import atexit
import contextlib
import functools
import multiprocessing
import statistics
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from typing import NamedTuple

from pytest_rukh._chess.elo import rungs
from pytest_rukh._chess.elo.calibration import ScaledCalibration
from pytest_rukh._chess.elo.forager import Forager
from pytest_rukh._chess.elo.joint_calibration import CARRIER, Encounter, by_player, fixed_fit
from pytest_rukh._chess.elo.rungs import RANDOM_RUNG, RUNG_NAMES, SEEDED_BY_NAME
from pytest_rukh._chess.elo.scale import Scale
from pytest_rukh._chess.engines.players import SeededPlayer
from pytest_rukh._chess.engines.stockfish import Engine, answers_of
from pytest_rukh._chess.games.loop import Side
from pytest_rukh._core.machine.cpu import usable_cores
from pytest_rukh._core.stats.intervals import Z
from pytest_rukh._core.stats.rating.match import tally
from pytest_rukh._core.store.disk import Store, cache_folder
from pytest_rukh._core.store.jobs import Job, even_shards

_SHARD_GAMES = 32
Say = Callable[[str], None]
_NEAR_CARRIER = ("d1t200r33", "d1t200r23", "d1t200r14")
# Rungs in this range of Elo are played to the margin. The others get twice that: few models meet
# them, and the strongest are slow.
_WHERE_MODELS_PLAY = 400, 2100
_ROUND_GAMES = 32


class Bout(NamedTuple):
    """Games of ``a``, a rung or the carrier, against the rung ``b``, numbered from ``first``."""

    a: str
    b: str
    games: int
    first: int = 0


PlayBouts = Callable[[Sequence[Bout]], list[Encounter]]


@contextlib.contextmanager
def playing_bouts(a: Engine, b: Engine, say: Say) -> Iterator[PlayBouts]:
    """Gives a function that plays bouts. Its workers and engines stay up between calls."""
    run_id = uuid.uuid4().hex
    play_shard = functools.partial(_play_shard, [tuple(a.command), tuple(b.command)], run_id)

    def play(plan: Sequence[Bout]) -> list[Encounter]:
        work = [
            (bout, shard)
            for bout in plan
            for shard in even_shards(bout.games, _SHARD_GAMES, bout.first)
        ]
        scores: dict[Bout, list[float]] = {bout: [] for bout in plan}
        results = zip(work, pool.map(play_shard, work), strict=True)
        for done, ((bout, _), shard_scores) in enumerate(results, 1):
            scores[bout] += shard_scores
            if done % 20 == 0 or done == len(work):
                say(f"calibrating: {done} of this round's {len(work)} shards")
        return [
            Encounter(a=bout.a, b=bout.b, counts=tally(played, pairs=False))
            for bout, played in scores.items()
        ]

    store = _store(run_id)
    pool = ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn"))
    try:
        yield play
    finally:
        pool.shutdown(cancel_futures=True)
        store.close()


@functools.cache
def _store(run_id: str) -> Store:
    return Store(cache_folder() / "calibration-games", run_id)


@functools.cache
def _worker_engine(command: tuple[str, ...]) -> Engine:
    engine = Engine(command)
    atexit.register(engine.close)
    return engine


@contextlib.contextmanager
def _side(engine: Engine, name: str) -> Iterator[Side]:
    if name == CARRIER:
        yield Side(Forager())
    else:
        with engine.lend() as process:
            yield Side(SeededPlayer(process, SEEDED_BY_NAME[name]))


def _play_shard(
    commands: list[tuple[str, ...]], run_id: str, work: tuple[Bout, range]
) -> list[float]:
    bout, shard = work
    engine_a, engine_b = map(_worker_engine, commands)
    pairings = rungs.alternate_colours(f"calibration/{bout.a}/{bout.b}", shard)

    def compute() -> list[float]:
        with _side(engine_a, bout.a) as side:
            [games] = rungs.play_seeded(engine_b, side, [(bout.b, pairings)])
        return [game["score"] for game in games]

    key = {
        "engines": [answers_of(engine_a), answers_of(engine_b)],
        "games": [pairing.seed for pairing in pairings],
    }
    return _store(run_id).get(Job(key, compute))


class Effort(NamedTuple):
    """The margin that direct play reaches, and how often the chain of rungs is played."""

    margin: float
    chain_repeats: int


USUAL, THOROUGH = Effort(60, 3), Effort(30, 12)


class KnownEngine(NamedTuple):
    engine: Engine
    calibration: ScaledCalibration


def calibrate(
    engine: Engine, known: KnownEngine | None, effort: Effort, say: Say
) -> ScaledCalibration:
    if known:
        return _by_direct_play(engine, known, effort.margin, say)
    with playing_bouts(engine, engine, say) as play:
        encounters = play(chain_plan(effort.chain_repeats))
    return ScaledCalibration(
        engine=engine.identity(),
        answers=answers_of(engine),
        method="carried",
        encounters=encounters,
    )


def chain_plan(repeats: int) -> list[Bout]:
    """Bouts along the rungs. Most go to the cheap ones between the carrier and the models."""
    first = RUNG_NAMES.index(_NEAR_CARRIER[0])
    shallow = [name for name in RUNG_NAMES[first:] if SEEDED_BY_NAME[name].depth == 1]
    plan = [Bout(b, a, 64 if b in shallow else 32) for a, b in pairwise(RUNG_NAMES)]
    plan += [Bout(b, a, 96) for a, b in zip(shallow, shallow[2:], strict=False)]
    plan += [Bout(CARRIER, rung, 64) for rung in _NEAR_CARRIER]
    return [bout._replace(games=repeats * bout.games) for bout in plan]


def _by_direct_play(
    engine: Engine, known: KnownEngine, margin: float, say: Say
) -> ScaledCalibration:
    """Rates each rung against known ones of its own strength, so that no errors add up."""
    units = {name: round(known.calibration.units(name)) for name in RUNG_NAMES}
    encounters: list[Encounter] = []
    with playing_bouts(engine, known.engine, say) as play:
        while plan := next_bouts(encounters, units, margin):
            played = [met.model_copy(update={"b_rating": units[met.b]}) for met in play(plan)]
            encounters = merged(encounters + played)
    return ScaledCalibration(
        engine=engine.identity(),
        answers=answers_of(engine),
        method="direct",
        known_engine=known.engine.name,
        known_margin=round(statistics.median(map(known.calibration.units_margin, RUNG_NAMES))),
        encounters=encounters,
    )


def next_bouts(
    encounters: Sequence[Encounter], known: Mapping[str, float], margin: float
) -> list[Bout]:
    """A round for each rung that still needs one, against the known rung that is nearest to it."""
    scale, games, plan = Scale.shipped(), by_player(encounters), []
    for name in RUNG_NAMES:
        if name == RANDOM_RUNG:
            continue
        if name not in games:
            plan.append(Bout(name, name, _ROUND_GAMES))
            continue
        units, variance = fixed_fit(games[name])
        weakest, strongest = _WHERE_MODELS_PLAY
        wanted = margin if weakest <= scale.elo(units) <= strongest else 2 * margin
        played = {met.b: sum(met.counts) for met in games[name]}
        # A rung far past the known ones would never reach the margin.
        hopeless = sum(played.values()) >= 3 * (700 / wanted) ** 2
        if Z * variance**0.5 * scale.slope(units) > wanted and not hopeless:
            nearest = min(known, key=lambda rung: abs(known[rung] - units))
            plan.append(Bout(name, nearest, _ROUND_GAMES, played.get(nearest, 0)))
    return plan


def merged(encounters: Sequence[Encounter]) -> list[Encounter]:
    """One entry for each two players."""
    totals: dict[tuple[str, str], Encounter] = {}
    for met in encounters:
        before = totals.get((met.a, met.b))
        counts = [*map(sum, zip(met.counts, before.counts, strict=True))] if before else met.counts
        totals[met.a, met.b] = met.model_copy(update={"counts": counts})
    return list(totals.values())
