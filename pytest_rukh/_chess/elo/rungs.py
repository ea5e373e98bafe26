"""The opponents of the two ladders."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_rukh._chess.engines.players import EnginePlayer, SeededPlayer, Team, Weakening
from pytest_rukh._chess.engines.stockfish import Engine
from pytest_rukh._chess.games.loop import Game, Pairing, Side, play

# Weakest first. Depth 1 with a wide softmax already plays fairly, so below it moves are thrown.
SEEDED = (
    Weakening(1, 200, 100),
    *(Weakening(1, 200, percent) for percent in (93, 85, 76, 66, 55, 44, 33, 23, 14, 8, 3)),
    *(Weakening(1, temperature) for temperature in (160, 95, 52, 25, 0)),
    *(Weakening(nodes=nodes) for nodes in (420, 700, 1000, 1450, 2050, 3500)),
)
SEEDED_BY_NAME = {weakening.name: weakening for weakening in SEEDED}
RUNG_NAMES = list(SEEDED_BY_NAME)
RANDOM_RUNG = RUNG_NAMES[0]

RUKH_FLOOR = 1320
_SKILL_RATINGS = (1381, 1467, 1589, 1678)


@dataclass(frozen=True)
class Rung:
    """An opponent and the rating that it has in the fit."""

    name: str
    rating: float


def clock_rungs(engine: Engine) -> list[Rung]:
    """Rukh's eight rungs. The lowest is raised if the engine's ``UCI_Elo`` cannot go to 1320."""
    option = engine.greeting[1].get("UCI_Elo")
    floor = max(RUKH_FLOOR, option.low or 0) if option else RUKH_FLOOR
    rungs = [Rung(f"uci-{elo}", elo) for elo in (floor, 1500, 1800, 2000)]
    rungs += [Rung(f"skill-{level}", rating) for level, rating in enumerate(_SKILL_RATINGS)]
    return sorted(rungs, key=lambda rung: rung.rating)


def play_seeded(
    engine: Engine, side: Side, bouts: Sequence[tuple[str, Sequence[Pairing]]]
) -> list[list[Game]]:
    """Plays several rungs at once, so that the model gets a larger batch.

    Each bout has a cleared engine to itself: in a shared hash table, a strong rung's search would
    lend its strength to a weak one.
    """
    with contextlib.ExitStack() as stack:
        seats: list[SeededPlayer] = []
        for rung, pairings in bouts:
            player = SeededPlayer(stack.enter_context(engine.lend()), SEEDED_BY_NAME[rung])
            seats += [player] * len(pairings)
        every = [pairing for _, pairings in bouts for pairing in pairings]
        games = iter(play(every, side, Side(Team(seats, engine.map)), engine))
    return [list(itertools.islice(games, len(pairings))) for _, pairings in bouts]


def play_clock(
    engine: Engine, rung: str, limit: str, side: Side, pairings: Sequence[Pairing]
) -> tuple[list[Game], int]:
    """The games, one by one with a hash table each, and the mean nodes that a move searched."""
    kind, number = rung.split("-")
    options: dict[str, object] = {"UCI_LimitStrength": kind == "uci"}
    options["UCI_Elo" if kind == "uci" else "Skill Level"] = number
    games = []
    with engine.lend() as process:
        process.configure(options)
        player = EnginePlayer(process, limit, repeatable=False, remembers=True)
        for pairing in pairings:
            process.forget()
            games += play([pairing], side, Side(player), engine)
    return games, player.nodes // max(player.searches, 1)


def alternate_colours(seed: str, numbers: range) -> list[Pairing]:
    return [Pairing(f"{seed}/{number}", white=number % 2 == 0) for number in numbers]
