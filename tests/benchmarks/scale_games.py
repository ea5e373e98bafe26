"""Plays more of the games that the scale is fitted to, and rewrites its file.

    python tests/benchmarks/scale_games.py {ladder,matches,clock} GAMES [--clock-engine WORD...]

Every two players who have met in that part of calibrations/scale.json play GAMES more. The pool
needs Stockfish 15.1, ../shared, and Debian's toga2 and glaurung. A changed scale is a new edition
for every suite that has an Elo, so change it only for a release, and then run strength.py again.
"""

import argparse
import contextlib
import functools
import random
from pathlib import Path

from pytest_rukh._chess.chess_model import player_of
from pytest_rukh._chess.elo import rungs
from pytest_rukh._chess.elo.calibration_files import save
from pytest_rukh._chess.elo.calibration_games import merged
from pytest_rukh._chess.elo.forager import Forager
from pytest_rukh._chess.elo.scale import SCALE_FILE, Scale
from pytest_rukh._chess.engines.players import EnginePlayer
from pytest_rukh._chess.engines.stockfish import Engine, find_stockfish
from pytest_rukh._chess.engines.uci_client import UciProcess
from pytest_rukh._chess.games.loop import Side, play
from pytest_rukh._chess.games.openings import _balanced, _candidates
from pytest_rukh._core.stats.rating.match import tally
from pytest_rukh._run.registry import for_validation, registry_for, scratch_context
from pytest_rukh._suite.load import suite_from
from pytest_rukh._suite.sampling import Sampling

ROOT = Path(__file__).parents[2]
SHARD_GAMES = 32
NETWORKS = {
    "maia-1500": {"path": str(ROOT.parent / "shared/data/maia/maia-1500.pb.gz")},
    "decoder-late": {"path": str(ROOT / "fixtures/decoder-late")},
    "board-net": {
        "python": f"{ROOT}/fixtures/board_net.py:build",
        "path": str(ROOT / "fixtures/board-net.safetensors"),
    },
}
ENGINES = {
    "toga": ("/usr/games/toga2", {}),
    "glaurung": ("/usr/games/glaurung", {"Threads": 1}),
}


@contextlib.contextmanager
def side(context, name):
    """``maia-1500-t0.8`` is that network at temperature 0.8; ``toga-d3`` is Toga at depth 3."""
    network, _, temperature = name.partition("-t")
    if name == "forager":
        yield Side(Forager())
    elif network in NETWORKS:
        yield Side(player_of(context, network), Sampling(temperature=float(temperature or 0)))
    else:
        engine, depth = name.split("-d")
        program, options = ENGINES[engine]
        with contextlib.closing(UciProcess([program])) as process:
            process.configure({"OwnBook": False, "Hash": 16, **options})
            yield Side(EnginePlayer(process, f"depth {depth}", repeatable=True, remembers=True))


@functools.cache
def openings(engine):
    return _balanced(engine, _candidates(engine, 2048, 7))[:1024]


def shard_of(part, met, numbers, context, engine):
    pairings = rungs.alternate_colours(f"calibration/{met.a}/{met.b}", numbers)
    with side(context, met.a) as first:
        if part == "ladder":
            return rungs.play_seeded(engine, first, [(met.b, pairings)])[0]
        if part == "clock":
            limit = f"nodes {Scale.shipped().clock_nodes_a_move}"
            return rungs.play_clock(engine, met.b, limit, first, pairings)[0]
        book = random.Random(f"{met.a}/{met.b}").sample(openings(engine), 1024)
        pairings = [
            pairing._replace(opening=tuple(book[number // 2]["moves"]))
            for number, pairing in zip(numbers, pairings, strict=True)
        ]
        with side(context, met.b) as second:
            return play(pairings, first, second, engine)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["ladder", "matches", "clock"])
    parser.add_argument("games", type=int, help="an even number")
    parser.add_argument("--clock-engine", nargs="+", metavar="WORD", help="Stockfish 19")
    options = parser.parse_args()
    if (options.part == "clock") != bool(options.clock_engine):
        parser.error("--clock-engine goes with the clock part")
    scale, more = Scale.shipped(), []
    keys = {"models": NETWORKS, "evals": {"entropy": {}}}  # a suite must name some eval
    suite = suite_from(keys, None, for_validation(registry_for(None)))
    engine = Engine(find_stockfish(options.clock_engine))
    with scratch_context(suite) as context, contextlib.closing(engine):
        for met in getattr(scale, options.part):
            numbers = range(sum(met.counts), sum(met.counts) + options.games)
            for at in range(0, len(numbers), SHARD_GAMES):
                games = shard_of(options.part, met, numbers[at : at + SHARD_GAMES], context, engine)
                counts = tally([game["score"] for game in games], pairs=False)
                more.append(met.model_copy(update={"counts": counts}))
                print(met.a, met.b, counts, flush=True)
    played = merged(getattr(scale, options.part) + more)
    save(scale.model_copy(update={options.part: played}), SCALE_FILE)


if __name__ == "__main__":
    main()
