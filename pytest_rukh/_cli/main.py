"""The ``pytest-rukh`` command. A subcommand's module is imported only when it is chosen."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Collection, Sequence
from importlib.metadata import version

from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._core.machine.garbage import collecting_seldom

INTERRUPTED, BAD_INPUT = 2, 4  # as pytest has them
# Each is a module of this package, with `add_arguments(parser)` and `run(options)`.
COMMANDS = {
    "run": "measure models at once, with no suite file",
    "init": "copy the evals, the suites and the demo into a project",
    "table": "draw the table again from one report, or several",
    "best": "name the best row on a metric, and all that a test cannot tell from it",
    "show": "list the items behind a number",
    "compare": "compare two reports, or two rows, on the same items",
    "rate": "rate one player, or all, from any PGN file",
    "calibrate": "rate the seeded ladder's rungs for an engine version",
    "lock": "fix a suite's gates and instrument before measuring",
    "export": "write a Rukh decoder as ONNX in fp32, fp16 and int8",
    "predict": "show a model's exact prompt, tokens and top moves",
    "play": "watch a suite's rows and rungs play, or play one yourself, in a browser",
    "uci": "serve a model as a UCI engine",
    "probe": "see which call syntaxes a language model writes by itself",
    "rescore": "judge a report's saved generations again, with no model",
    "card": "write a model's card; or, into a folder, all cards and the page",
    "erratum": "record that a figure of this report replaces a published one",
    "publish": "upload the cards to the Hub, and keep the collection in step",
    "prune": "remove from the store what no run has used lately",
    "pull": "fetch a suite's Hub models and data, and record their revisions",
}


def _parser(chosen: Collection[str] = COMMANDS) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("pytest-rukh", description="Evaluate models.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('pytest-rukh')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        if name in chosen:
            module = importlib.import_module(f"pytest_rukh._cli.commands.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


@collecting_seldom()
def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    options = _parser(arguments[:1]).parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot take every name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int | None = options.run(options)
    except BrokenPipeError:  # as in `show | head`; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        print("pytest-rukh: interrupted; a new run goes on from what was kept", file=sys.stderr)
        return INTERRUPTED
    except (InputError, MeasurementError, OSError) as error:
        print(f"pytest-rukh: {error}", file=sys.stderr)
        return 1 if isinstance(error, MeasurementError) else BAD_INPUT
    return status or 0
