"""``pytest-rukh init``: copies the suites and the demo into a project."""

import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pytest_rukh._core.store.hashing import files_under
from pytest_rukh._evals.declarations import bundle

_FOR_CHESS = (
    *("evals/suites/gate.yaml", "evals/suites/quick.yaml", "fixtures/board_net.py"),
    *("fixtures/board-net.safetensors", "fixtures/decoder", "fixtures/decoder-late"),
    *("fixtures/synthetic-games.pgn.zst", "fixtures/synthetic-puzzles.csv.zst"),
)
_FOR_TEXT = ("evals/suites/text.yaml", "fixtures/text")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path())
    parser.add_argument("--chess", action="store_true", help="only what a chess model needs")
    parser.add_argument("--text", action="store_true", help="only what a language model needs")


def run(options: Namespace) -> None:
    wanted = [*(_FOR_CHESS if options.chess else ()), *(_FOR_TEXT if options.text else ())]
    wanted = ["evals/conftest.py", *(wanted or ["evals/suites", "fixtures"])]
    written = 0
    for source in (file for name in wanted for file in files_under(bundle() / name)):
        target = options.folder / source.relative_to(bundle())
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
            written += 1
        elif target.read_bytes() != source.read_bytes():
            print(f"kept your {target}, which differs from this version's")
    suite = "text" if options.text and not options.chess else "quick"
    print(f"Wrote {written} files. Next: pytest evals -n 8 --rukh-suite={suite}")
