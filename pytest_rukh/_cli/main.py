"""The ``pytest-rukh`` command. Each subcommand's module is imported only when it runs."""

import argparse
import datetime
import importlib
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_rukh._errors import InputError, MeasurementError

BAD_INPUT = 4  # as pytest has it


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("pytest-rukh", description="Tools around `pytest evals`.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose)

    init = command("init", "copy the evals, the suites and the demo into a project")
    init.add_argument("folder", nargs="?", type=Path, default=Path())

    table = command("table", "draw the table again from one report, or several")
    table.add_argument("reports", nargs="+", type=Path, metavar="REPORT")
    table.add_argument("--format", choices=["markdown", "csv", "latex", "rukh", "html"])
    table.add_argument("--out", type=Path, metavar="FILE", help="its suffix chooses the format")
    table.add_argument("--figures", type=Path, metavar="DIR", help="also write the plots as SVG")

    compare = command("compare", "compare two reports, or two rows, on the same items")
    compare.add_argument("before", type=Path, metavar="REPORT")
    compare.add_argument("after", type=Path, metavar="LATER_REPORT", nargs="?")
    compare.add_argument("--rows", nargs=2, metavar=("BEFORE", "AFTER"), help="model[@sampling]")

    rate = command("rate", "estimate a player's Elo from any PGN file")
    rate.add_argument("games", type=Path, metavar="GAMES.pgn")
    rate.add_argument("--player", required=True, metavar="NAME")
    rate.add_argument("--against", metavar="NAME", help="give the difference to this opponent")
    rate.add_argument("--seed", type=int, default=42, help="of the bootstrap (default: 42)")

    calibrate = command("calibrate", "rate the seeded ladder's rungs for an engine version")
    calibrate.add_argument("--engine", nargs="+", metavar="WORD", help="the engine's command")
    calibrate.add_argument("--thorough", action="store_true", help="as shipped: over an hour")
    calibrate.add_argument(
        "--out", type=Path, help="write here, and not to the cache that runs read"
    )

    lock = command("lock", "fix a suite's gates and instrument before measuring")
    lock.add_argument("suite", metavar="NAME_OR_FILE")
    lock.add_argument("--replace", action="store_true", help="replace a lock that differs")

    export = command("export", "write a Rukh decoder as ONNX in fp32, fp16 and int8")
    export.add_argument("--out", type=Path, required=True, metavar="DIR")

    predict = command("predict", "show a model's exact prompt, tokens and top moves")
    predict.add_argument("--moves", default="", help="the game so far, in SAN or UCI")
    predict.add_argument("--fen", help="a position without a game")

    uci = command("uci", "serve a model as a UCI engine")

    probe = command("probe", "see which call syntaxes a language model writes by itself")
    probe.add_argument("--samples", type=int, default=24)
    probe.add_argument("--temperature", type=float, default=1.0)
    probe.add_argument("--seed", type=int, default=42)
    probe.add_argument("--chat", action="store_true", help="ask through its chat template")

    rescore = command("rescore", "judge a report's saved generations again, with no model")
    rescore.add_argument("--suite", metavar="NAME_OR_FILE", help="default: the report's, by name")
    rescore.add_argument("--out", type=Path, required=True, metavar="DIR")

    card = command("card", "write a model's card; or, into a folder, all cards and the page")
    card.add_argument("--model", metavar="NAME")
    card.add_argument("--out", type=Path, required=True, metavar="README.md|DIR")

    erratum = command("erratum", "record that a figure of this report replaces a published one")
    erratum.add_argument("--model", required=True, metavar="MODEL[@SAMPLING]")
    erratum.add_argument("--metric", required=True)
    erratum.add_argument("--old", required=True, metavar="VALUE|REPORT", help="what was published")
    erratum.add_argument("--cause", required=True, metavar="TEXT")
    erratum.add_argument("--date", type=datetime.date.fromisoformat, help="default: today")

    publish = command("publish", "upload the cards to the Hub, and keep the collection in step")
    publish.add_argument("--yes", action="store_true", help="go ahead; without it, show the diff")

    pull = command("pull", "fetch a suite's Hub models and data, and record their revisions")
    pull.add_argument("suite", nargs="?", metavar="NAME_OR_FILE")
    pull.add_argument("--list", action="store_true", help="only list them; without a suite, of all")
    pull.add_argument("--update", action="store_true", help="move on to the latest revisions")

    for one in rescore, card, erratum, publish:
        one.add_argument("report", type=Path, metavar="REPORT")
    for one in export, predict, uci, probe:
        one.add_argument("model", metavar="MODEL", help="a path or Hub id, or a name in --suite")
        one.add_argument("--suite", metavar="NAME_OR_FILE")
    for one in predict, uci:
        one.add_argument("--sampling", metavar="NAME", help="of the suite (default: greedy)")
    for one in table, compare:
        one.add_argument("--mix-editions", action="store_true", help="accept unlike instruments")
    for one in compare, rate, probe:
        one.add_argument("--json", action="store_true")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot take every name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int | None = importlib.import_module(f"pytest_rukh._cli.{options.command}").run(
            options
        )
    except (InputError, MeasurementError, OSError) as error:
        print(f"pytest-rukh: {error}", file=sys.stderr)
        return 1 if isinstance(error, MeasurementError) else BAD_INPUT
    return status or 0
