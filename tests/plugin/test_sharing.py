"""One test's work on several cores, with the same result as on one."""

import json

import pytest
from support import TOYS, suite_of

from pytest_rukh._chess.elo import rungs
from pytest_rukh._chess.elo.forager import Forager
from pytest_rukh._chess.games import openings
from pytest_rukh._chess.games.loop import Side
from pytest_rukh._core.machine.cpu import usable_cores
from pytest_rukh._core.store.disk import Store
from pytest_rukh._core.store.jobs import Job, MemoryStore, growing_shards
from pytest_rukh._models.context import RunContext

pytestmark = pytest.mark.slow

SHARED = {"SHARED": "1"}
PATIENT = """
import os, time
from toys import Grabber

class Patient(Grabber):
    '''Under SHARED, it answers only once a second worker has been asked too.'''

    def logits(self, positions):
        worker = os.environ.get("PYTEST_XDIST_WORKER")
        if "SHARED" in os.environ and positions[0].board.ply() >= 8:  # past the check at loading
            os.makedirs(f"asked/{worker}", exist_ok=True)
            deadline = time.monotonic() + 120
            while not (os.path.isdir("asked/gw0") and os.path.isdir("asked/gw1")):
                assert time.monotonic() < deadline
                time.sleep(0.02)
            owns_the_test = "test_match[" in os.environ.get("PYTEST_CURRENT_TEST", "")
            if "HELPER_DIES" in os.environ and not owns_the_test:
                os._exit(1)
        return super().logits(positions)
"""
OWN_TEST = """
import time

def test_own(rukh_model, rukh_record):
    with open("calls", "a") as calls:
        calls.write("x")
    time.sleep(0.5)
    rukh_record("own", 1.0)
"""


def one_match(project):
    if usable_cores() < 2:
        pytest.skip("it needs two cores")
    project.write("toys.py", TOYS.read_text())
    patient = project.write("patient.py", PATIENT)
    models = {"toy": {"python": f"{patient}:Patient"}, "random": {"builtin": "random"}}
    project.suite(models, {"matches": [{"a": "toy", "b": "random", "games": 24}]}, data={})


def test_an_idle_worker_takes_shards_of_a_match_but_never_calls_a_users_test(project):
    one_match(project)
    project.write("evals/test_own.py", OWN_TEST)
    shared = project.run(
        "-n2", "-k", "test_match or (test_own and toy)", "--rukh-fresh", env=SHARED
    )
    assert (project.folder / "calls").read_text() == "x"
    alone = project.run("-k", "test_match", "--rukh-fresh", report="alone")
    assert shared.records("match.random") == alone.records("match.random")
    assert shared.row("match.random") == alone.row("match.random")


def test_a_worker_that_dies_helping_costs_nothing(project):
    one_match(project)
    run = project.run("-n2", env=SHARED | {"HELPER_DIES": "1"})
    assert "node down" in run.output and run.row("match.random")["n"] == 24


def test_a_sequential_test_plays_on_while_another_worker_has_its_next_shard(tmp_path):
    first, second, done = Store(tmp_path, "run"), Store(tmp_path, "run"), []
    second.looks_ahead = True
    later = [Job({"n": n}, lambda n=n: done.append(n) or n) for n in (1, 2)]

    def while_claimed():
        second._work_ahead(wanted, later[:1])
        return 0

    wanted = Job({"n": 0}, while_claimed)
    assert first.get(wanted) == 0 and done == [1]
    results = second.one_by_one([wanted, *later])
    assert [next(results), next(results)] == [0, 1] and done == [1]


@pytest.mark.parametrize("spare", [0.7, 0])
def test_openings_judged_in_shards_are_the_first_balanced_ones(engine, monkeypatch, spare):
    monkeypatch.setattr(openings, "_SPARE", spare)
    suite = suite_of(name="s", models={"m": {"builtin": "random"}}, evals={})
    context = RunContext(suite, MemoryStore())
    found = openings._generated(context, 17, 42)
    context.close()
    expected = openings._balanced(engine, openings._candidates(engine, 40, 42))[:17]
    assert len(found) == 17 and found == json.loads(json.dumps(expected))


def test_engines_that_think_side_by_side_play_the_same_games(engine):
    bouts = [(rung, rungs.alternate_colours(rung, range(3))) for rung in ("d1t95", "n420")]
    in_turn = rungs.play_seeded(engine, Side(Forager()), bouts)
    assert rungs.play_seeded(engine, Side(Forager()), bouts, side_by_side=True) == in_turn


def test_a_matchs_shards_grow_to_a_gpus_batch():
    assert [len(shard) for shard in growing_shards(110, 32)] == [10, 15, 25, 25, 25, 10]
    assert [len(shard) for shard in growing_shards(512, 112)] == [10, 15, 25, 50, *[100] * 4, 12]
    assert growing_shards(300, 112) == growing_shards(512, 112)[:6]
