"""A stored result is never stale, and is reused wherever it safely can be."""

import contextlib
import os
import shutil
import subprocess
import sys
import uuid

import chess
import onnx
import pytest
from support import EXPORTS, GAMES, PUZZLES, suite_keys, toy

from pytest_rukh import Position, Sampling, evaluate
from pytest_rukh._chess.engines.suite_engine import SuiteEngine
from pytest_rukh._chess.players.onnx import graph
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.store.jobs import MemoryStore
from pytest_rukh._models import model_cache
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._run.instrument import prepare
from pytest_rukh._run.public_model import Model
from pytest_rukh._run.registry import Registry, evals_of, for_validation
from pytest_rukh._suite.load import suite_from

CHOOSER = """
{top}
class Chooser:
    needs_history = False
    def __init__(self, path, **options):
        self.path, self.options = path, options
        {loading}
    def moves(self, positions, sampling, rngs):
        with open("asked.log", "a") as log:
            log.write("x")
        {answering}
        legal = {legal}
        return [min(m.uci() for m in p.board.legal_moves) if legal else "?" for p in positions]
"""
READ = "'True' in open({}).read()"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights").mkdir()
    before = set(sys.modules)
    yield tmp_path
    for name in set(sys.modules) - before:
        if str(tmp_path) in str(getattr(sys.modules[name], "__file__", "")):
            del sys.modules[name]


def chooser(folder, legal, top="", loading="", answering="", **entry):
    source = CHOOSER.format(top=top, loading=loading, answering=answering, legal=legal)
    (folder / "model.py").write_text(source)
    return {"python": "model.py:Chooser", "path": "weights", **entry}


def save(file, legal):
    """With the same size and time of change, as a careless cache would miss."""
    file.write_text(f"LEGAL = {legal!s:5}\n")
    os.utime(file, (0, 0))


def legality(folder, model):
    """Its value, and whether the model was asked."""
    log = folder / "asked.log"
    log.unlink(missing_ok=True)
    row = evaluate(
        suite_keys({"legality": {}}, positions={"count": 4, "pool": 4}), {"m": model}, store="store"
    ).get("legality")
    assert row.status == "measured", row.reason
    return row.value, log.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "how",
    [
        {"top": "import helper", "legal": "helper.LEGAL"},
        {"answering": "from helper import LEGAL", "legal": "LEGAL"},
        {"legal": READ.format("self.path / 'link/helper.py'")},
    ],
    ids=["an import", "a late import", "a linked folder under its path"],
)
def test_a_revision_still_leaves_a_python_model_keyed_on_its_source_and_path(here, how):
    helper = here / "helper.py"
    if "link" in how["legal"]:
        (here / "elsewhere").mkdir()
        (here / "weights/link").symlink_to(here / "elsewhere")
        (here / "elsewhere/circle").symlink_to(here / "weights")
        helper = here / "elsewhere/helper.py"
    model = chooser(here, **how, revision="1")
    save(helper, legal=True)
    assert legality(here, model) == (1, True)
    assert legality(here, model) == (1, False)
    save(helper, legal=False)
    assert legality(here, model) == (0, True)


def test_a_source_saved_during_the_run_poisons_nothing(here):
    save(here / "helper.py", legal=True)
    saving = "helper.LEGAL and open('helper.py', 'w').write('LEGAL = False')"
    model = chooser(here, "helper.LEGAL", top="import helper", loading=saving, revision="1")
    with pytest.raises(AssertionError, match=r"helper\.py changed during the run"):
        legality(here, model)
    assert legality(here, model) == (0, True)


def test_two_workers_never_mix_two_versions_of_a_source(here):
    save(here / "helper.py", legal=True)
    model = chooser(here, "helper.LEGAL", top="import helper")
    with context_for(suite_keys({}, models={"m": model}), MemoryStore()) as context:
        context.facts("m")
        context.models.unload("m")
        save(here / "helper.py", legal=False)
        with pytest.raises(Exception, match=r"helper\.py changed during the run"):
            Model(ModelUnderTest(context, "m", 1)).legality(Sampling())


ENGINE = """
#include <stdio.h>
#include <string.h>
int main(int count, char **words) {
    char line[4000], move[9];
    while (fgets(line, sizeof line, stdin)) {
        if (!strcmp(line, "uci\\n")) puts("uciok");
        if (!strcmp(line, "isready\\n")) puts("readyok");
        if (!strncmp(line, "go", 2) && fscanf(fopen(words[1] + 10, "r"), "%8s", move))
            printf("bestmove %s\\n", move);
        fflush(stdout);
    }
}
"""


def test_an_engines_weights_are_in_its_key(here):
    subprocess.run(["cc", "-xc", "-", "-o", "engine"], input=ENGINE, text=True, check=True)
    (here / "g.pgn").write_text("1. e4 e5 *\n")
    model = {"uci": ["./engine", "--weights=net.txt"], "depth": 1}
    keys, values = suite_keys({"accuracy": {}}, data={"games": "g.pgn"}), []
    for move in "e7e5", "c7c5":
        (here / "net.txt").write_text(move)
        values.append(evaluate(keys, {"m": model}, store="store").get("top1").value)
    assert values == [1, 0]


@pytest.mark.parametrize("name", ["model.onnx_data", "anything"])
def test_an_onnx_files_external_data_is_in_its_key(here, name):
    def export(scale):
        model = onnx.load(EXPORTS / "model.onnx")
        for tensor in model.graph.initializer:
            if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) == 2:
                tensor.raw_data = (scale * onnx.numpy_helper.to_array(tensor)).tobytes()
        (folder := here / uuid.uuid4().hex).mkdir()
        onnx.save(model, folder / "model.onnx", save_as_external_data=True, location=name)
        return folder

    folder, keys = export(1), {"evals": {"entropy": {}}}
    before = evaluate(keys, {"m": folder / "model.onnx"}, store="store").flat()
    shutil.copy(export(0.5) / name, folder)
    assert evaluate(keys, {"m": folder / "model.onnx"}, store="store").flat() != before


def test_int8_work_is_keyed_on_the_processor(monkeypatch):
    def identities(processor):
        for module in model_cache, graph:
            monkeypatch.setattr(module, "processor_id", lambda: processor)
        models = {n: {"path": EXPORTS / f"model{n}.onnx"} for n in ("-fp16", "-int8")}
        with context_for({"models": models, "evals": {}}, MemoryStore()) as context:
            return [context.facts(name) for name in models]

    (half, int8), (half_there, int8_there) = identities("one"), identities("another")
    assert half == half_there and int8 != int8_there


@contextlib.contextmanager
def context_for(keys, store):
    registry = Registry()
    context = RunContext(suite_from(keys, None, for_validation(registry)), store)
    with contextlib.closing(context):
        prepare(context, evals_of(registry), print)
        yield context


class AskedError(Exception):
    pass


class KeySpy(MemoryStore):
    """Stops at a model's first jobs, and gives their keys."""

    def gather(self, jobs):
        if "models" in jobs[0].key:
            raise AskedError({digest(job.key) for job in jobs})
        return super().gather(jobs)


START = [Position(chess.Board(), ())]
JOBS = {
    "answers": lambda model, sampling, _: model.answers(sampling),
    "moves": lambda model, sampling, _: model.moves(START, sampling),
    "policy": lambda model, *_: model.policy(START),
    "entropy": lambda model, sampling, _: model.first_move_entropy(sampling),
    "puzzles": lambda model, sampling, _: model.puzzles(sampling),
    "ladder": lambda model, sampling, _: model.elo(sampling),
    "match": lambda model, sampling, suite: model.match(suite.evals.matches[0], sampling),
    "parity": lambda model, sampling, _: model.parity(sampling),
    "peek": lambda model, sampling, _: model.peeking(sampling),
    "search": lambda model, *_: model.export_counterexample(),
}
UNSEEDED = {"policy", "entropy"}
DRAWN = {"answers", "moves", "ladder", "match"}
# Each input, and the jobs whose result it can change.
CHANGES = {
    "the model": ({"m": toy("Grabber", illegal=0.5)}, set(JOBS)),
    "the replica": ({"replica": 1}, set(JOBS)),
    "the seed": ({"seed": 7}, set(JOBS) - UNSEEDED),
    "the header": ({"sampling": {"header_elo": 900}}, set(JOBS) - {"policy", "search"}),
    "the temperature": ({"sampling": {"temperature": 2}}, DRAWN),
    "top-k": ({"sampling": {"top_k": 3}}, DRAWN),
    "top-p": ({"sampling": {"top_p": 0.5}}, DRAWN),
    "the opponent": ({"rival": toy("Grabber", illegal=0.5)}, {"match", "parity", "search"}),
    "the opponent's sampling": ({"b": "rival@hot"}, {"match"}),
    "the games": ({"pool": 50}, {"answers", "parity", "peek"}),
    "the puzzles": ({"puzzles": 30}, {"puzzles"}),
    "the engine": ({"engine": "another build"}, {"ladder", "match"}),
    "the ladder": ({"elo": {"ladder": "clock", "nodes": 9}}, {"ladder"}),
}


def keys_of_each_job(engine, change):
    models = {"m": change.get("m", toy("Grabber")) | {"export_of": "rival"}}
    models["rival"] = change.get("rival", toy("Grabber", illegal=0.1))
    evals = {
        "elo": change.get("elo", {"games_per_rung": 2}),
        "puzzles": {"pool": change.get("puzzles", 1)},
    }
    evals["matches"] = [{"a": "m", "b": change.get("b", "rival"), "games": 2}]
    keys = {"models": models, "evals": evals, "data": {"games": GAMES, "puzzles": PUZZLES}}
    keys["positions"] = {"count": 3, "pool": change.get("pool", 20)}
    keys["samplings"] = {"plain": {}, "hot": {"temperature": 9}}
    keys["engine"] = engine.command
    sampling, found = Sampling(**{"temperature": 1} | change.get("sampling", {})), {}
    with context_for(keys, KeySpy()) as context:
        if "engine" in change:
            SuiteEngine.of(context).job_key |= {"files": ["another build"]}
        under_test = ModelUnderTest(context, "m", change.get("seed", 1), change.get("replica", 0))
        model = Model(under_test, evals_of(Registry()))
        for name, ask in JOBS.items():
            with pytest.raises(AskedError) as asked:
                ask(model, sampling, context.suite)
            found[name] = asked.value.args[0]
    return found


@pytest.fixture(scope="module")
def plain_keys(engine):
    return keys_of_each_job(engine, {})


@pytest.mark.slow
@pytest.mark.parametrize("changed", CHANGES)
def test_each_jobs_key_holds_all_that_can_change_it_and_no_more(engine, plain_keys, changed):
    change, affected = CHANGES[changed]
    keys = keys_of_each_job(engine, change)
    assert {job for job in JOBS if keys[job].isdisjoint(plain_keys[job])} == affected


@pytest.mark.slow
def test_a_longer_match_plays_only_the_added_games(here):
    log = here / "starts.log"
    (here / "model.py").write_text(STARTS)

    def play(games):
        log.write_text("")
        models = {
            "m": {"python": "model.py:Counter", "path": "weights", "revision": "1"},
            "r": {"builtin": "random"},
        }
        keys = {"evals": {"matches": [{"a": "m", "b": "r", "games": games}]}}
        return evaluate(keys, models, store="store").records("match.r"), log.stat().st_size

    (first, played), (longer, added) = play(20), play(50)
    assert (played, added) == (20, 30) and longer[:10] == first


STARTS = """
class Counter:
    max_plies = 16
    def __init__(self, path): pass
    def moves(self, positions, sampling, rngs):
        with open("starts.log", "a") as log:
            log.write("x" * sum(len(p.moves) in (8, 9) for p in positions))
        return [min(m.uci() for m in p.board.legal_moves) for p in positions]
"""
