"""One test's work on several cores, with the same result as on one."""

import contextlib
import json
import os
import sys
from functools import partial

import psutil
import pytest
from support import TOYS, suite_of

from pytest_rukh._chess.elo import rungs
from pytest_rukh._chess.elo.forager import Forager
from pytest_rukh._chess.engines.stockfish import Engine
from pytest_rukh._chess.games import openings
from pytest_rukh._chess.games.loop import Side
from pytest_rukh._core.machine.cpu import computed_ahead, usable_cores
from pytest_rukh._core.machine.programs import is_alive
from pytest_rukh._core.store.disk import Store
from pytest_rukh._core.store.jobs import Job, MemoryStore, growing_shards
from pytest_rukh._models.context import RunContext
from pytest_rukh._plugin.distributed import spare_cores, worker_setup

pytestmark = pytest.mark.slow

SHARED = {"SHARED": "1"}
PATIENT = """
import os, time
from toys import Grabber

class Patient(Grabber):
    '''Under SHARED, it answers only once a second worker has been asked too.'''

    max_plies = 20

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


EAGER = """
from pytest_rukh._plugin.distributed import spare_cores

spare_cores._PATIENCE_S, spare_cores._ONE_BUSY_CORE = 0.1, (-1, 99)
"""
IN_COMPANY = """
import os, time
from toys import Grabber

def load(second_copy):
    first = not os.path.exists("loaded")
    open("loaded", "a").write(f"{os.getpid()} ")
    assert first or second_copy == "works"
    return InCompany() if first else Brief()

class Brief(Grabber):
    max_plies = 20

class InCompany(Brief):
    def logits(self, positions):
        while positions[0].board.ply() >= 8 and len(open("loaded").read().split()) < 2:
            time.sleep(0.02)
        return super().logits(positions)
"""


@pytest.mark.parametrize("second_copy", ["works", "fails"])
def test_run_starts_a_helper_for_long_work_and_gives_the_same_report(project, second_copy):
    if usable_cores() < 2:
        pytest.skip("it needs two cores")
    for name, text in {"toys": TOYS.read_text(), "conftest": EAGER, "toy": IN_COMPANY}.items():
        project.write(f"{name}.py", text)
    words = ["run", "--python=toy.py:load", f"--set=models.load.options.second_copy={second_copy}"]
    words += ["--set=evals.matches=[{a: load, b: load, games: 24}]", "--fresh"]
    project.command(*words, "--report=helped")
    helpers = (project.folder / "loaded").read_text().split()[1:]
    assert helpers and not any(
        psutil.pid_exists(int(pid)) and is_alive(psutil.Process(int(pid))) for pid in helpers
    )
    if second_copy == "works":
        project.command(*words, "--report=alone", "-n1")
        [helped], [alone] = (
            project.folder.glob(f"{name}/**/*.pgn") for name in ("helped", "alone")
        )
        assert helped.read_text() == alone.read_text()


@pytest.mark.parametrize(
    ("family", "reads_text", "parameters", "copied"),
    [
        ("rukh", False, 115e6, True),
        ("transformers", True, 4e6, True),
        ("transformers", True, 135e6, False),
        ("python", True, None, False),
    ],
)
def test_no_helper_copies_a_large_language_model_or_a_service(
    family, reads_text, parameters, copied
):
    facts = {"family": family, "reads_text": reads_text, "traits": {"parameters": parameters}}
    assert spare_cores._can_be_copied(facts | {"repeatable": True}) == copied


def test_helpers_together_get_a_quarter_of_the_free_memory(monkeypatch):
    suite = suite_of(name="s", models={"m": {"builtin": "random"}}, evals={}, device="cpu")
    context, own = RunContext(suite, MemoryStore()), psutil.Process().memory_info().rss
    monkeypatch.setattr(worker_setup, "usable_cores", lambda: 16)
    for times_our_size, helpers in (3, 0), (10, 2), (1000, 15):
        monkeypatch.setattr(worker_setup, "free_ram", lambda free=times_our_size * own: free)
        assert worker_setup.room_for_helpers(context, 0) == helpers


def test_calls_made_ahead_give_and_raise_what_they_would_have():
    calls = computed_ahead([*(partial(divmod, 7, n) for n in range(400)), os.getpid], cores=2)
    assert [call() for call in calls[1:-1]] == [divmod(7, n) for n in range(1, 400)]
    assert (calls[-1]() != os.getpid()) == (sys.platform == "linux")
    with pytest.raises(ZeroDivisionError):
        calls[0]()


KILLED = """
import os
from pytest_rukh._core.machine.cpu import computed_ahead

def kill(parent=os.getpid()):
    os.kill(parent, 9)

computed_ahead([kill] + [os.getpid] * 400, cores=2)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_forks_end_when_their_parent_is_killed(project):
    project.call([sys.executable, "-c", KILLED], status=-9)  # they would hold its output open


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
    with contextlib.closing(Engine(engine.command, at_once=2)) as threaded:
        assert rungs.play_seeded(threaded, Side(Forager()), bouts) == in_turn
        candidates = openings._candidates(engine, 6, 42)
        assert openings._balanced(threaded, candidates) == openings._balanced(engine, candidates)


def test_a_matchs_shards_grow_to_a_gpus_batch():
    assert [len(shard) for shard in growing_shards(110, 32)] == [10, 15, 25, 25, 25, 10]
    assert [len(shard) for shard in growing_shards(512, 112)] == [10, 15, 25, 50, *[100] * 4, 12]
    assert growing_shards(300, 112) == growing_shards(512, 112)[:6]
