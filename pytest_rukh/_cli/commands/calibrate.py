"""``pytest-rukh calibrate``: rates the seeded ladder's rungs for an engine."""

import contextlib
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pytest_rukh._chess.elo import calibration_files
from pytest_rukh._chess.elo.calibration import ScaledCalibration
from pytest_rukh._chess.elo.calibration_games import THOROUGH, USUAL
from pytest_rukh._chess.engines.stockfish import Engine, find_stockfish
from pytest_rukh._render.layout import Block, Grid, markdown
from pytest_rukh._run.progress import say_on_stderr

_HOW = {
    "reference": "These rungs are the reference that other engines' are played against.",
    "direct": "The rungs were rated by {games:,} games against those of {known}.",
    "carried": "The rungs were rated by {games:,} games against each other, so errors add up.",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--engine", nargs="+", metavar="WORD", help="the engine's command")
    parser.add_argument(
        "--against",
        nargs="+",
        metavar="WORD",
        help="play against this Stockfish, which has a shipped calibration",
    )
    parser.add_argument("--thorough", action="store_true", help="four times the games")
    parser.add_argument("--out", type=Path, help="write here, and not to the cache that runs read")


def run(options: Namespace) -> None:
    with contextlib.closing(Engine(find_stockfish(options.engine))) as engine:
        if options.thorough or options.out or options.against:
            effort = THOROUGH if options.thorough else USUAL
            calibration = calibration_files.play_calibration(
                engine, options.against, effort, say_on_stderr
            )
            path = options.out or calibration_files.cached_path(engine)
            calibration_files.save(calibration, path)
            say_on_stderr(f"wrote {path}")
        else:  # never a coarse one in place of a better one
            calibration = calibration_files.calibration_for(engine, say_on_stderr)
        print(f"{engine.name}\n\n{markdown(_blocks(calibration))}", end="")


def _blocks(calibration: ScaledCalibration) -> list[Block]:
    lines = []
    for rung in calibration.rungs():
        own, in_all = calibration.own_margin({rung.name: 1}), calibration.margin({rung.name: 1})
        lines.append([rung.name, f"{rung.rating:.0f} ± {own:.0f}", f"± {in_all:.0f}"])
    games = sum(sum(met.counts) for met in calibration.encounters)
    return [
        Grid(["rung", "rating (95 %)", "with the scale's own error"], lines),
        _HOW[calibration.method].format(games=games, known=calibration.known_engine),
    ]
