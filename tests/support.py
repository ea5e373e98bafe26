"""What the tests share: real files, and a user's project to run pytest in."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import chess
import psutil
import pytest
import yaml
from forked import run_module

from pytest_rukh._chess.players.base import Position, Turn
from pytest_rukh._cli.main import main
from pytest_rukh._models.loader import ModelLoader
from pytest_rukh._run.registry import Registry, for_validation
from pytest_rukh._suite.load import model_specs, suite_from

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "fixtures"
GAMES = FIXTURES / "synthetic-games.pgn.zst"
PUZZLES = FIXTURES / "synthetic-puzzles.csv.zst"
EXPORTS = ROOT / "tests/exports"  # `pytest-rukh export` of fixtures/decoder-late
TOYS = Path(__file__).with_name("toys.py")
RUN_TIMEOUT_S = 300


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"the reference file ../shared/{name} is not here")
    return path


def toy(factory, **options):
    return {"python": f"{TOYS}:{factory}", "options": options}


def suite_keys(evals, **more):
    return {
        "data": {"games": str(GAMES)},
        "positions": {"count": 60, "pool": 100},
        "evals": evals,
    } | more


def suite_of(**keys):
    return suite_from(keys, None, for_validation(Registry()))


def open_checkpoint(path, others=(), **more):
    """``others`` are the entries that it may name as its base."""
    specs = model_specs({"it": {"path": path, **more}, **dict(others)}, for_validation(Registry()))
    return ModelLoader(specs).open(specs["it"])


def turn_after(moves, white_elo=1800, black_elo=1800, game=0):
    board = chess.Board()
    for uci in moves:
        board.push_uci(uci)
    return Turn(Position(board, tuple(moves), white_elo, black_elo), random.Random(0), game)


def command(capsys, *words):
    """Runs ``pytest-rukh`` and gives its exit status and what it printed."""
    status = main([str(word) for word in words])
    printed = capsys.readouterr()
    return status, printed.out + printed.err


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def running(word):
    """The processes that have this word in their command."""
    every = psutil.process_iter(["cmdline"])
    return [process for process in every if word in (process.info["cmdline"] or ())]


class Run:
    def __init__(self, process, folder):
        self.status, self.output, self.folder = process.returncode, process.stdout, folder
        self.said = " ".join((self.output or "").split())  # whatever the terminal's width
        file = folder / "report.json"
        self.report = json.loads(file.read_text()) if file.exists() else None

    def row(self, metric, model=None, sampling=None):
        [row] = [
            row
            for row in self.report["measurements"]
            if row["metric"] == metric
            and model in (None, row["model"])
            and sampling in (None, row["sampling"])
        ]
        return row

    def records(self, *row):
        lines = (self.folder / self.row(*row)["records"]).read_text().splitlines()
        return [json.loads(line) for line in lines]

    def files(self):
        found = (file for file in self.folder.rglob("*") if file.is_file())
        return {str(file.relative_to(self.folder)): file.read_bytes() for file in found}


class Project:
    def __init__(self, folder):
        self.folder = folder
        if not (folder / "evals").exists():
            shutil.copytree(ROOT / "evals", folder / "evals", ignore=shutil.ignore_patterns("__*"))

    def suite(self, models, evals, **more):
        content = {
            "models": models,
            "data": {"games": str(GAMES)},
            "positions": {"count": 150, "pool": 300},
            "evals": evals,
        }
        self.write("evals/suites/s.yaml", yaml.safe_dump(content | more, sort_keys=False))

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def arguments(self, *options, report="out", remote=False):
        own = ["--rukh-suite=s", f"--rukh-report={report}"]
        own += ["-p", "no:hypothesispytest", "-p", "no:unraisableexception"]  # a second each run
        where = ["-o", "testpaths=evals"] if remote else ["evals"]
        return [sys.executable, "-m", "pytest", *where, *own, *options]

    def run(self, *options, report="out", status=0, env=None, remote=False):
        words = self.arguments(*options, report=report, remote=remote)
        return Run(self._forked(words[2:], status, env), self.folder / report)

    def command(self, *words, status=0, env=None):
        return self._forked(["pytest_rukh", *words], status, env).stdout

    def _forked(self, words, status, env):
        words = [str(word) for word in words]
        if any(name.startswith(("PYTHON", "LC_", "LANG")) for name in env or ()):  # read at start
            return self.call([sys.executable, "-m", *words], status, env)
        process = run_module(words, self.folder, dict(os.environ) | (env or {}), RUN_TIMEOUT_S)
        assert process.returncode == status, process.stdout[-6000:]
        return process

    def call(self, words, status=0, env=None):
        process = subprocess.run(
            words,
            cwd=self.folder,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=RUN_TIMEOUT_S,
            check=False,
        )
        assert process.returncode == status, process.stdout[-6000:]
        return process
