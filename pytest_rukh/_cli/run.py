"""``pytest-rukh run``: a suite made from the command line, and run at once."""

import functools
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pytest_rukh._cli.run_suite import save_suite, suite_keys
from pytest_rukh._core.store.store import DEFAULT_STORE
from pytest_rukh._plugin.in_process import run_pytest
from pytest_rukh._run.registry import evals_of, for_validation
from pytest_rukh._run.session import RunRequest
from pytest_rukh._run.suites import registry_for
from pytest_rukh._suite.load import suite_from


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="[NAME=] a file, folder, glob, Hub id or URL")
    add("--games", metavar="FILE", help="games to draw positions from")
    add("--puzzles", metavar="FILE")
    add("--cases", metavar="FILE", action="append", default=[], help="a task; may be repeated")
    add("--python", metavar="MODULE:FUNCTION", help="your own loader, called with each MODEL")
    add("--evals", metavar="A,B", help="default: all that the data allows and that play no games")
    add("--set", metavar="KEY=VALUE", action="append", default=[], help="any suite key, dotted")
    add("--report", metavar="DIR", type=Path, help="default: reports/run/")
    add(
        "--baseline",
        metavar="REPORT",
        help="fail on a regression against it; `none` in a first run",
    )
    add("-n", type=int, default=1, metavar="N", dest="workers", help="how many workers")
    add("--fresh", action="store_true", help="ignore the work that the store holds")
    add("--save-suite", metavar="FILE", type=Path, help="also write the suite that this is")
    add("-v", "--verbose", action="store_true", help="print the whole table")


def _command(options: Namespace) -> list[str]:
    words = list(options.models)
    for name in "games", "puzzles", "python", "evals":
        if value := getattr(options, name):
            words.append(f"--{name}={value}")
    words += [f"--cases={file}" for file in options.cases]
    words += [f"--set={setting}" for setting in options.set]
    return ["pytest-rukh", "run", *words]


def run(options: Namespace) -> int:
    registry = registry_for(None)
    keys = suite_keys(options, evals_of(registry))
    if options.save_suite:
        suite_from(keys, None, for_validation(registry))
        save_suite(keys, options.save_suite)
    say = functools.partial(print, file=sys.stderr)
    request = RunRequest(
        suite=keys,
        store=Path(DEFAULT_STORE),
        fresh=options.fresh,
        report=options.report or Path("reports", "run"),
        baseline=options.baseline,
        command=_command(options),
        progress_to=2,
        say=say,
    )
    for_workers = [f"-n{options.workers}"] + (["--rukh-fresh"] if options.fresh else [])
    finished = run_pytest(request, for_workers if options.workers > 1 else [])
    for error in finished.errors:
        say(error)
    print(finished.builder.summary(verbose=options.verbose), end="")
    return finished.status
