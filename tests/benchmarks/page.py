"""How large and how quick the page is with many items: ``python tests/benchmarks/page.py``.

The positions come from random games. They share less than real ones, and so pack worse.
"""

import argparse
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

import chess
from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1] / "render"))
from drawn import Draft, Reader

from pytest_rukh._core.results.result import Item

PLIES_A_GAME = 80


def positions(count):
    rng, board = random.Random(0), chess.Board()
    for number in range(count):
        if number % PLIES_A_GAME == 0 or not any(board.legal_moves):
            board = chess.Board()
        moves = list(board.legal_moves)
        played = rng.choice(moves)
        yield board.fen(), [move.uci() for move in moves], played.uci()
        board.push(played)


def top1_items(posed, seed):
    rng = random.Random(seed)
    for number, (fen, moves, target) in enumerate(posed):
        said = target if rng.random() < 0.4 else rng.choice(moves)
        game, ply = divmod(number, PLIES_A_GAME)
        evidence = {"fen": fen, "said": said, "target": target, "band": f"{game % 5}"}
        yield Item(f"{game}:{ply}", float(said == target), str(game), evidence)


def timed(what, action):
    started = time.perf_counter()
    action()
    print(f"{what}: {time.perf_counter() - started:.2f} s")


def browse(folder):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        reader = Reader(page)

        def turn_the_page():
            reader.view.get_by_label("Next").first.click()
            reader.settled()

        def search(words):
            reader.view.get_by_label("search").fill(words)
            reader.settled()

        timed("load the page", lambda: page.goto((folder / "index.html").as_uri()))
        timed("open the failures", lambda: reader.open("model 0", "Top-1"))
        timed("turn the page", turn_the_page)
        timed("filter by phase", lambda: reader.choose("phase", "middlegame"))
        timed("search for the first time", lambda: search("g1f3"))
        timed("search again", lambda: search("Nf3"))
        timed("set another row beside it", lambda: reader.choose("differs from", "model 1"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--rows", type=int, default=2)
    options = parser.parse_args()
    posed = list(positions(options.items))
    with tempfile.TemporaryDirectory() as name:
        draft = Draft(Path(name))
        for row in range(options.rows):
            draft.add("top1", f"model {row}", top1_items(posed, row))
        started = time.process_time()
        folder = draft.save()
        print(f"draw the report: {time.process_time() - started:.1f} CPU seconds")
        print(f"index.html: {(folder / 'index.html').stat().st_size / 1e6:.1f} MB")
        browse(folder)


if __name__ == "__main__":
    main()
