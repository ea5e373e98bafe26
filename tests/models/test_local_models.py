"""Servers that the suite starts, what they cost, long and pictured cases, and private benches."""

import base64
import json
import signal
import subprocess
import sys
import types

import psutil
import pytest
from stand_in_api import said, server
from support import FIXTURES, ROOT, eventually, running, toy

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._core.machine import memory
from pytest_rukh._models.language.servers.started import largest_context
from pytest_rukh._suite.served_spec import Memory
from pytest_rukh._tasks.cost import speed

pytestmark = pytest.mark.slow

STAND_IN = str(ROOT / "tests/stand_in_server.py")
# Reading a probe's usual prompt is most of what a start costs. The cases here are shorter still.
SHORT_PROBES = """
from pytest_rukh._models.language.servers import started
started._PROBE_TOKENS = 48
"""


def questions(project, *cases, name="q"):
    lines = "".join(json.dumps({"prompt": "Say yes.", "accept": "yes"} | c) + "\n" for c in cases)
    return {name: {"path": str(project.write(f"{name}.jsonl", lines)), "max_tokens": 8}}


def stand_in(project, *words):
    command = [sys.executable, STAND_IN, "{port}", str(project.folder / "log"), *words]
    return {"serve": command, "retries": 0}


def test_a_real_server_is_started_fitted_measured_and_stopped(project, llama_files):
    program, weights = llama_files
    serve = f"{program} -m {weights} -c {{context}} --port {{port}} -t 1 -np 1 --offline"
    serve += f" -a {project.folder.parent.name}"
    project.write("conftest.py", SHORT_PROBES)
    project.write("long.txt", "The lamp is green. " * 2000)
    project.write("short.txt", "The lamp is green.")
    tasks = questions(project, {"document": "long.txt"}, {"document": "short.txt"}, {})
    models = {"small": {"serve": serve, "context": 512}}
    project.suite(models, {"cost": {}}, tasks=tasks, data={})
    run = project.run()
    peak = run.row("cost.q.memory_mb")["value"]
    assert peak > weights.stat().st_size / 1e6 and run.report["models"]["small"]["context"] == 512
    assert 0 < run.row("cost.q.prompt_speed")["value"] < 100_000
    long, short, _ = (record["evidence"] for record in run.records("task.q"))
    assert (long["outcome"], short["replies"][0]["document_tokens"]) == ("does not fit", 5)
    assert long["replies"][0]["document_tokens"] >= 10_000
    assert "1 of 3 do not fit the model's context" in run.output

    models["small"]["context"] = 4096  # 23 MB for each 1,000 tokens
    project.suite(models, {"cost": {}}, tasks=tasks, data={}, memory={"cap_mb": peak + 50})
    run = project.run()
    assert 512 <= run.report["models"]["small"]["context"] < 4096
    assert run.row("cost.q.memory_mb")["value"] <= peak + 50 and "4096 does not fit" in run.output
    assert not running(project.folder.parent.name)


@pytest.mark.parametrize("limit", [256, 300, 4096, 8191, 9000])
def test_bisection_finds_the_largest_context(limit):
    fit = largest_context(8200, lambda context: "too big" if context > limit else None)
    assert fit["context"] == (8200 if limit > 8200 else limit // 256 * 256)
    assert len(fit["probes"]) <= 8
    with pytest.raises(MeasurementError, match="even with a context of 256: too big"):
        largest_context(8200, lambda context: "too big")


def test_servers_run_one_at_a_time_and_a_bad_one_is_an_error_on_its_row(project):
    models = {name: stand_in(project, name) for name in ("a", "b", "crash", "hog")}
    tasks = questions(project, {}, {}) | questions(project, {}, name="r")
    project.suite(models, {}, tasks=tasks, data={}, memory={"cap_mb": 150})
    run = project.run("-n2", status=1)
    assert [run.row(f"task.{task}", name)["value"] for task in "qr" for name in "ab"] == [1] * 4
    assert "status 1: no such tensor" in run.row("task.q", "crash")["reason"]
    assert "the memory guard stopped the server" in run.row("task.q", "hog")["reason"]
    assert set((project.folder / "log").read_text().split()) == {"alone"}
    assert not running(str(project.folder / "log"))


def test_a_server_does_not_outlive_a_run_that_is_killed(project):
    project.suite({"m": stand_in(project, "hang")}, {}, tasks=questions(project, {}), data={})
    with subprocess.Popen(
        project.arguments(), cwd=project.folder, stdout=subprocess.DEVNULL
    ) as run:
        eventually((project.folder / "log").exists)
        run.send_signal(signal.SIGKILL)
    eventually(lambda: not running(str(project.folder / "log")))


def test_the_guard_is_a_margin_over_the_idle_state_of_a_gpu(monkeypatch):
    gpu = types.SimpleNamespace(free=7000 * memory.MB)  # a desktop holds the rest
    monkeypatch.setattr(memory, "_gpus", lambda: [gpu])
    monkeypatch.setattr(memory.pynvml, "nvmlDeviceGetMemoryInfo", lambda handle: handle)
    guard = memory.MemoryGuard(Memory())
    assert not guard.breach([psutil.Process()]) and guard.peak()[0] == "resident"
    gpu.free = 101 * memory.MB
    assert not guard.breach([]) and guard.peak() == ("GPU", 6899 * memory.MB)
    gpu.free = 99 * memory.MB
    assert guard.breach([]) == "it took 6901 MB of GPU memory, and the cap is 6900"


def test_speeds_are_tokens_over_time_and_leave_out_one_token_replies():
    timings = [
        {"predicted_n": 10, "predicted_ms": 1000, "draft_n": 56, "draft_n_accepted": 33},
        {"predicted_n": 90, "predicted_ms": 3000, "draft_n": 51, "draft_n_accepted": 33},
        {"predicted_n": 1, "predicted_ms": 0.001},
    ]
    assert speed("generation_speed", timings, {}).estimate.value == 25
    assert speed("draft_acceptance", timings, {}).estimate.value == 66 / 107


def test_each_image_goes_beside_its_questions_and_a_blind_model_is_not_asked(project):
    for name in "ab":
        (project.folder / f"{name}.png").write_bytes(name.encode() * 30)
    images = [{"file": f"{name}.png", "questions": f"Is {name} red?"} for name in "ab"]
    with server([said("yes")]) as (url, requests):
        models = {
            "sees": {"url": url, "model": "m", "vision": True},
            "blind": {"url": url, "model": "m"},
        }
        project.suite(models, {}, tasks=questions(project, {"images": images}), data={})
        run = project.run()
    [(_, body)] = requests
    parts = [p.get("text") or p["image_url"]["url"] for p in body["messages"][0]["content"]]
    a, b = (f"data:image/png;base64,{base64.b64encode(n * 30).decode()}" for n in (b"a", b"b"))
    assert parts[:5] == ["Say yes.", a, "Is a red?", b, "Is b red?"]
    assert (run.row("task.q", "sees")["value"], run.row("task.q", "blind")["status"]) == (1, "n/a")
    assert a.encode() not in b"".join(run.files().values())


@pytest.mark.parametrize(("padded", "outcome"), [(2048, "does not fit"), (2112, "answer")])
def test_a_server_that_cuts_a_document_without_a_word_is_found_out(project, padded, outcome):
    project.write("long.txt", "word " * 5000)
    script = [said("yes") | {"usage": {"prompt_tokens": count}} for count in (2048, padded, 9)]
    with server(script) as (url, _):
        tasks = questions(project, {"document": "long.txt"})
        project.suite({"m": {"url": url, "model": "m"}}, {}, tasks=tasks, data={})
        assert project.run().row("task.q")["details"]["outcomes"] == {outcome: 1}


def test_a_private_bench_keeps_its_scores_and_shows_no_marker(project):
    tool = {
        "name": "add",
        "description": "MARK tool",
        "parameters": {"properties": {"MARKarg": {}}},
    }
    calls = [{"name": "add", "arguments": {"MARKarg": "MARK answer"}}]
    case = {"id": "MARK id", "prompt": "MARK case 1", "tools": [tool], "calls": calls}
    project.write("MARK.txt", "MARK document")
    tasks = questions(project, {"accept": "MARK accepted", "document": "MARK.txt"})
    tasks["tools"] = {"path": str(project.write("MARK.jsonl", json.dumps(case)))}
    tasks["code"] = {"format": "code", "path": str(FIXTURES / "code/pages")}
    template = {"extends": "hermes", "system": "MARK setting {tools}"}
    models = {
        "served": stand_in(project, "MARK") | {"template": template, "options": {"user": "MARK"}},
        "raises": toy("Assistant", speaks="MARK"),
    }
    evals = {"cost": {}, "twins": {"reseed": False, "models": "raises"}, "controls": {}}
    evals["protocols"] = [{"task": "tools", "before": "json", "models": "raises"}]
    for private in False, True:
        project.suite(models, evals, tasks=tasks, data={}, private=private, gates={"task.*": "> 0"})
        run = project.run("--junitxml=out/junit.xml", "--showlocals", "-rA", status=1)
        outputs = b"".join([run.output.encode(), *run.files().values()])
        planted = ["case", "document", "setting", "generation", " id"]
        leaked = [word for word in planted if f"MARK {word.strip()}".encode() in outputs]
        assert (b"MARK" not in outputs) if private else (leaked == planted)
    assert run.row("task.code", "served")["details"]["outcomes"] == {"no delivery": 1}
    assert run.row("task.q", "served")["details"]["faults"] == {"wrong answer": 1}
    assert run.row("cost.q.memory_mb", "served")["value"] > 0
