"""Runs that are killed, starved or crowded, and inputs that change under the store."""

import contextlib
import functools
import os
import shlex
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest
import torch
from support import FIXTURES, GAMES, Project, Run, eventually, suite_of, toy
from tiny_transformers import letters, tiny

from pytest_rukh._chess import answers
from pytest_rukh._chess.chess_model import ChessModel
from pytest_rukh._chess.evals import matches
from pytest_rukh._core.store.disk import Store
from pytest_rukh._models.context import RunContext
from pytest_rukh._suite.sampling import Sampling

pytestmark = pytest.mark.slow

LEGALITY = {"legality": {}}


def working_in(folder):
    every = psutil.process_iter(["cwd"])
    return [process for process in every if process.info["cwd"] == str(folder)]


def with_a_fuse(project, signal):
    """Under CUT_OFF its model sends itself the signal. The log grows by each position asked."""
    model = toy("Broken", how=signal, log="log") | {"revision": "1"}
    project.suite({"toy": model}, LEGALITY)
    return project.write("log", "")


@functools.cache
def undisturbed(signal):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        log = with_a_fuse(project, signal)
        return project.run().files(), log.stat().st_size


@pytest.mark.parametrize(
    ("signal", "options", "status"),
    [("SIGKILL", ["-n2"], 1), ("SIGKILL", [], -9), ("SIGINT", [], 2)],
    ids=["a worker", "the run", "ctrl-c"],
)
def test_a_run_that_is_cut_off_resumes(project, signal, options, status):
    log = with_a_fuse(project, signal)
    cut_off = project.run(*options, status=status, env={"CUT_OFF": "1"}).report
    assert not cut_off or not cut_off["complete"]
    log.write_text("")
    files, asked_in_all = undisturbed(signal)
    assert project.run().files() == files
    assert asked_in_all - log.stat().st_size >= 100  # two shards of the three were kept
    assert not list(project.folder.rglob(".run-*"))


def test_killing_the_controller_leaves_no_worker_or_engine(project):
    project.suite({"toy": toy("Grabber")}, {"elo": {"games_per_rung": 2000}}, data={})
    with subprocess.Popen(project.arguments("-n1"), cwd=project.folder) as run:
        children = psutil.Process(run.pid).children
        try:  # until a worker has started an engine
            eventually(lambda: len(children(recursive=True)) > len(children()) > 0)
        finally:
            run.kill()
    eventually(lambda: not working_in(project.folder))


def test_an_engine_that_dies_in_a_match_spoils_only_its_row(project):
    dying = project.write("dying.py", DYING_ENGINE)
    models = {"dying": {"uci": [sys.executable, str(dying)], "depth": 1}}
    models |= {"toy": toy("Grabber"), "random": {"builtin": "random"}}
    project.suite(models, {"matches": [{"a": a, "b": "random", "games": 4} for a in models]})
    run = project.run(status=1)
    row = run.row("match.random", "dying")
    assert (row["status"], row["value"], row["games"]) == ("error", None, None)
    assert run.row("match.random", "toy")["n"] == 4 and not working_in(project.folder)


DYING_ENGINE = """
import sys
for line in sys.stdin:
    if line.startswith("go"):
        sys.exit(1)
    print({"uci": "uciok", "isready": "readyok"}.get(line.strip(), ""), flush=True)
"""


@pytest.mark.parametrize("full", [".rukh-store", "out"])
def test_a_full_disk_gives_no_wrong_number_and_spares_the_last_report(project, full):
    project.suite({"toy": toy("Grabber")}, LEGALITY)
    good = project.run().files()
    project.suite({"toy": toy("Grabber", illegal=0.2)}, LEGALITY)
    fill = f"cp -r before/. {full}; cat /dev/zero > {full}/ballast; truncate -s -12K {full}/ballast"
    script = f"{fill}; {shlex.join(project.arguments())}; s=$?; rm {full}/ballast"
    (project.folder / full).rename(project.folder / "before")
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", "2000000", "--tmpfs"]
    process = subprocess.run(
        [*small_disk, project.folder / full, "sh", "-c", f"{script}; cp -r out after; exit $s"],
        cwd=project.folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    after = Run(process, project.folder / "after")
    assert after.status in (1, 4) and "No space left" in after.output, after.output
    assert "INTERNALERROR" not in after.output
    assert good.items() <= after.files().items()


def test_two_runs_share_one_store(project):
    project.suite({"a": toy("Grabber", illegal=0.1), "b": toy("Mover")}, LEGALITY)
    with subprocess.Popen(project.arguments(report="other"), cwd=project.folder) as other:
        ours = project.run()
    alone = project.run("--rukh-store=elsewhere", report="alone")
    assert other.returncode == 0
    assert ours.files() == Run(other, project.folder / "other").files() == alone.files()


def measured(store, sampling=None, **suite):
    keys = {"data": {"games": str(GAMES)}, "positions": {"count": 8, "pool": 20}}
    suite = suite_of(name="s", evals={}, **keys | suite)
    context = RunContext(suite, Store(store, uuid.uuid4().hex))
    with contextlib.closing(context.store), contextlib.closing(context):
        found = answers.answers(ChessModel(context, "m", suite.seed), sampling or Sampling())
        return [(answer, answer.top) for answer in found]


def test_no_change_of_weights_data_sampling_or_prompt_reuses_a_result(tmp_path):
    weights, games = tmp_path / "model", tmp_path / "g.pgn"
    weights.mkdir()
    torch.set_num_threads(1)  # as in a run; more only spin while other tests hold the cores

    def install(name):  # same size, same time of change
        for file in (FIXTURES / name).iterdir():
            (weights / file.name).write_bytes(file.read_bytes())
            os.utime(weights / file.name, (0, 0))

    def play(moves):
        games.write_text(f"{moves} *\n" * 8)
        os.utime(games, (0, 0))

    def results():
        decoder = {"m": {"path": str(weights)}}
        install("decoder-early")
        yield {"models": decoder}
        install("decoder-late")
        yield {"models": decoder}
        yield {"models": decoder, "seed": 1}
        yield {"models": decoder, "sampling": Sampling(temperature=2)}
        yield {"models": decoder, "sampling": Sampling(temperature=2, top_k=2)}
        yield {"models": decoder, "sampling": Sampling(header_elo=700)}
        for moves in "1. e4 e5 2. Nf3 Nc6", "1. d4 d5 2. Nf3 Nc6":
            play(moves)
            yield {"models": decoder, "data": {"games": str(games)}}
        for part in tiny(vocab_size=98), letters():
            part.save_pretrained(tmp_path / "reader")
        for prompt in "uci", "pgn":
            reader = {"path": str(tmp_path / "reader"), "prompt": prompt}
            yield {"models": {"m": reader}, "data": {"games": str(games)}}

    seen = []
    for suite in results():
        found = measured(tmp_path / "store", **suite)
        assert found not in seen, suite
        seen.append(found)


def test_no_change_of_engine_reuses_a_game(tmp_path, engine):
    renamed = tmp_path / "engine"
    renamed.write_text(f"#!/bin/sh\n{shlex.join(engine.command)} | sed -u 's/^id name/& new/'\n")
    renamed.chmod(0o755)

    def shards_kept(command):
        models, match = {"m": {"builtin": "random"}}, {"a": "m", "b": "m", "games": 2}
        suite = suite_of(name="s", models=models, evals={"matches": [match]}, engine=command)
        context = RunContext(suite, Store(tmp_path, uuid.uuid4().hex))
        with contextlib.closing(context.store), contextlib.closing(context):
            matches.match(ChessModel(context, "m", 1), Sampling(), suite.evals.matches[0])
        return sum(not file.suffix for file in tmp_path.glob("v1/*/*"))

    first, again, changed = map(shards_kept, (engine.command, engine.command, [str(renamed)]))
    assert first == again == changed - 4  # its hash, the openings, their balance, and the games
