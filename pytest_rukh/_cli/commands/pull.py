"""``pytest-rukh pull``: fetches a suite's models and data from the Hub, and pins them."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from pytest_rukh._chess.data.chess_files import data_file
from pytest_rukh._chess.suite_data import pool_of
from pytest_rukh._core import hub
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.hub import HUB_SCHEME
from pytest_rukh._evals.declarations import bundle
from pytest_rukh._render.layout import Grid, markdown
from pytest_rukh._run.registry import open_suite, suite_file
from pytest_rukh._suite.load import read_pins, write_pins
from pytest_rukh._suite.suite import Suite


def _hub_sources(suite: Suite) -> Iterator[tuple[str, str]]:
    named = [(name, spec.weights) for name, spec in suite.models.items()]
    named += [(kind, getattr(suite.data, kind)) for kind in suite.data.kinds()]
    named += [(name, path) for name, task in suite.tasks.items() for path in task.files]
    named += [("openings", match.openings) for match in suite.evals.matches]
    return ((name, source) for name, source in named if source and source.startswith(HUB_SCHEME))


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("suite", nargs="?", metavar="NAME_OR_FILE")
    parser.add_argument(
        "--list", action="store_true", help="only list them; without a suite, of all"
    )
    parser.add_argument("--update", action="store_true", help="move on to the latest revisions")


def run(options: Namespace) -> None:
    if not options.suite and not options.list:
        raise InputError("name a suite to pull; --list shows what the suites would fetch")
    own = Path("evals", "suites")
    every = sorted((own if own.is_dir() else bundle() / own).glob("*.y*ml"))
    lines = []
    for file in [suite_file(options.suite)] if options.suite else every:
        suite, pins = open_suite(file, pinned=False), {} if options.update else read_pins(file)
        sources = list(_hub_sources(suite))
        if not options.list:
            pins = {source: pins.get(source) or hub.pinned(source) for _, source in sources}
            heads = {getattr(suite.data, kind): kind for kind in ("games", "puzzles")}
            for source, pin in pins.items():
                if source in heads:
                    data_file(pin, pool_of(suite, heads[source]))
                if source not in heads or source == suite.data.train:
                    hub.local_path(pin)
            write_pins(file, pins)
        for name, source in sources:
            revision = hub.Address.of(pins[source]).revision if source in pins else None
            lines.append([suite.name, name, source[len(HUB_SCHEME) :], revision or "not pulled"])
    grid = Grid(["suite", "as", "on the Hub", "revision"], lines)
    print(markdown([grid]) if lines else "Nothing here comes from the Hub.\n", end="")
