"""``pytest-rukh lock``: fixes a suite's terms before anything is measured."""

from argparse import ArgumentParser, Namespace

from pytest_rukh._core.errors import InputError
from pytest_rukh._report import editions, locks
from pytest_rukh._run.instrument import prepare
from pytest_rukh._run.progress import say_on_stderr
from pytest_rukh._run.registry import (
    evals_of,
    for_validation,
    registry_for,
    scratch_context,
    suite_file,
)
from pytest_rukh._suite.load import load_suite


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("suite", metavar="NAME_OR_FILE")
    parser.add_argument("--replace", action="store_true", help="replace a lock that differs")


def run(options: Namespace) -> None:
    file = suite_file(options.suite)
    registry, path = registry_for(file), locks.lock_path(file)
    suite = load_suite(file, None, for_validation(registry))
    if suite.kind != "official":
        raise InputError(f"only an official suite is locked, and this is a {suite.kind}")
    if "_bundle" in file.parts:
        raise InputError(f"{options.suite} is a bundled suite; `pytest-rukh init` copies it here")
    with scratch_context(suite) as context:
        instrument = prepare(context, evals_of(registry), say_on_stderr).instrument
    if not options.replace:
        locks.check_lock(path, suite, instrument)
    locks.write_lock(path, suite, instrument)
    print(f"Locked edition {editions.edition_of(instrument)} in {path}. Commit it with the suite.")
