"""Workers on other machines, played here by folders of their own, and on a GPU."""

import contextlib
import shutil
import socket
import subprocess
import sys
import types

import pytest
import zstandard
from support import GAMES, suite_of, toy

from pytest_rukh._core.store.jobs import MemoryStore
from pytest_rukh._models.context import RunContext
from pytest_rukh._plugin.distributed import worker_setup

pytestmark = pytest.mark.slow

EVALS = {"legality": {}, "accuracy": {}, "matches": [{"a": "toy", "b": "random", "games": 2}]}


@pytest.fixture
def machines(project, tmp_path):
    shutil.copy(GAMES, project.folder / "games.pgn.zst")
    project.write("weights", "0.1")
    models = {"toy": toy("Grabber") | {"path": "../../weights"}, "random": {"builtin": "random"}}
    positions = {"count": 20, "pool": 20}
    project.suite(models, EVALS, data={"games": "../../games.pgn.zst"}, positions=positions)
    return [shutil.copytree(project.folder, tmp_path / name) for name in ("one", "two")]


@contextlib.contextmanager
def gateway(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    words = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout if "Accept" in line)
            yield f"--tx=socket={address}//chdir={folder}"
        finally:
            server.kill()


def test_the_controller_ends_with_the_whole_report(project, machines):
    """Each machine has a store of its own. In test_ssh.py they share one."""
    local = project.run().files()
    assert any(name.endswith(".pgn") for name in local)
    with gateway(machines[0]) as one, gateway(machines[1]) as two:
        assert project.run(one, two, "--dist=load", report="far", remote=True).files() == local
    assert all((folder / ".rukh-store/v1").is_dir() for folder in machines)
    assert not (machines[0] / "_pytest").exists()


def test_a_machine_with_other_data_or_weights_is_found_out(project, machines):
    options = "--dist=each", *(f"--tx=popen//chdir={folder}" for folder in machines)
    (machines[1] / "weights").write_text("0.2")
    run = project.run(*options, status=1)
    assert "different files for toy" in run.output and not run.report["complete"]
    (machines[0] / "games.pgn.zst").write_bytes(zstandard.compress(b"1. e4 e5 *"))
    run = project.run("--dist=load", options[1], "-klegality", status=1)
    assert {row["status"] for row in run.report["measurements"]} == {"error"}
    assert "a worker's machine differs in games" in run.output


@pytest.mark.parametrize(
    ("card_gb", "free_gb", "files", "evals", "started"),
    [
        (80, 80, {"model.safetensors": 8}, {}, 8),
        (80, 80, {"model.safetensors": 460}, {}, 5),
        (80, 80, {"model.safetensors": 460}, {"matches": [{"a": "m", "b": "m"}]}, 3),
        (80, 80, {"model.safetensors": 14_000, "tokenizer.json": 1}, {}, 1),
        (8, 1, {"model.safetensors": 8}, {}, 1),
        (8, 1, {"model.onnx": 460}, {}, 8),
    ],
)
def test_no_more_workers_start_than_the_gpu_holds(
    tmp_path, monkeypatch, card_gb, free_gb, files, evals, started
):
    monkeypatch.setattr(worker_setup, "total_on_gpus", lambda: [card_gb * 10**9])
    monkeypatch.setattr(worker_setup, "free_on_gpus", lambda: [free_gb * 10**9])
    monkeypatch.setattr(worker_setup, "usable_cores", lambda: 16)
    for name, megabytes in files.items():
        with (tmp_path / name).open("wb") as file:
            file.truncate(megabytes * 10**6)
    models = {"m": {"path": str(tmp_path / next(iter(files)))}}
    suite = suite_of(name="s", models=models, evals=evals, device="cuda")
    context = RunContext(suite, MemoryStore())
    monkeypatch.setattr(context.models, "files", lambda _name: [tmp_path])
    config = types.SimpleNamespace(option=types.SimpleNamespace(tx=["popen"] * 8, numprocesses=8))
    said = worker_setup.fit_to_machine(config, context)
    assert len(config.option.tx) == started and bool(said) == (started < 8)
