"""``pull`` and ``publish``, with the real client."""

import io
import json
import random
import re
import sys

import huggingface_hub
import onnx
import pyarrow
import pytest
import safetensors.torch
import torch
from pyarrow import parquet
from stand_in_hub import Hub
from support import EXPORTS, FIXTURES, ROOT, shared

pytestmark = pytest.mark.slow

LATE = {file.name: file.read_bytes() for file in (FIXTURES / "decoder-late").iterdir()}
EARLY = {file.name: file.read_bytes() for file in (FIXTURES / "decoder-early").iterdir()}


def pointed_at(hub, project):
    caches = {name: str(project.folder / name) for name in ("HF_HOME", "RUKH_CACHE")}
    return caches | {"HF_ENDPOINT": hub.url, "HF_TOKEN": "a-stand-in's", "NO_PROXY": "127.0.0.1"}


def test_a_real_model_is_pulled_at_a_recorded_revision(project):
    project.suite({"gpt2": {"path": "distilbert/distilgpt2"}}, {"entropy": {}}, data={})
    assert "not pulled" in project.command("pull", "s", "--list")
    project.command("pull", "s")
    [pin] = json.loads((project.folder / "evals/suites/s.hub.json").read_text())["sources"].values()
    assert pin.endswith("@" + huggingface_hub.model_info("distilbert/distilgpt2").sha)
    assert project.run(env={"HF_HUB_OFFLINE": "1"}).row("first_move_entropy")["value"] > 0


def test_files_come_with_what_they_cannot_be_read_without(project):
    graph = onnx.load(EXPORTS / "model.onnx")
    onnx.save(graph, project.folder / "m.onnx", save_as_external_data=True, location="m.weights")
    exported = {f"onnx/{n}": (project.folder / n).read_bytes() for n in ("m.onnx", "m.weights")}
    pickled = io.BytesIO()
    torch.save(safetensors.torch.load(LATE["model.safetensors"]), pickled)
    copies = ["pytorch_model.bin", "consolidated.safetensors", "original/model.safetensors"]
    copies += ["checkpoint-5/model.safetensors", "checkpoint-5/trainer_state.json"]
    repos = {
        "me/old": {"config.json": LATE["config.json"], "pytorch_model.bin": pickled.getvalue()},
        "me/new": LATE | exported | dict.fromkeys(copies, b"never fetched"),
        "me/run": {f"step-5/{name}": content for name, content in LATE.items()},
    }
    sources = ["me/old", "me/new/model.safetensors", "me/new/onnx/m.onnx", "me/new@my%2Fbranch"]
    sources += ["me/run@refs/pr/1/step-5"]
    models = {f"m{n}": {"path": f"hf://{source}"} for n, source in enumerate(sources)}
    project.suite(models, {"entropy": {}}, data={})
    with Hub(repos).serving() as hub:
        project.command("pull", "s", env=pointed_at(hub, project))
    run = project.run(env=pointed_at(hub, project) | {"HF_HUB_OFFLINE": "1"})
    values = [run.row("first_move_entropy", name)["value"] for name in models]
    assert values == pytest.approx([values[0]] * 5, abs=1e-3)
    [snapshot] = project.folder.glob("HF_HOME/hub/*new/snapshots/*")
    assert not [name for name in copies if (snapshot / name).exists()]


def test_the_published_suite_names_rukhs_row_for_each_of_its_repositories():
    table = shared("reference/rukh-formats.md").read_text(encoding="utf-8")
    lines = (ROOT / "evals/suites/published.yaml").read_text().splitlines()
    rows = re.findall(r"(?m)^\| `([\w-]+)` \| `(rukh-[\w-]+)`", table)
    assert len(rows) == 10
    for row, repo in rows:
        [line] = [line for line in lines if re.search(f"{repo}[,}}]", line)]
        assert line.endswith(f"# {row}") or line.startswith(f"  {row}:")


def games_with_noise(count):
    noise = [random.Random(number).randbytes(200).hex() for number in range(count)]
    packed, moves = io.BytesIO(), ["1. e4 e5 2. Nf3 1-0"] * count
    parquet.write_table(pyarrow.table({"Site": noise, "movetext": moves}), packed, 2000)
    text = "".join(f'[Event "{one}"]\n\n{moves[0]}\n\n' for one in noise)
    return {"data/a.parquet": packed.getvalue(), "data/a.pgn": text.encode()}


@pytest.mark.parametrize("suffix", ["parquet", "pgn"])
def test_only_the_head_of_a_dataset_is_fetched_and_runs_then_work_offline(project, suffix):
    files = games_with_noise(40_000)
    data = {"games": f"hf://datasets/me/games/data/*.{suffix}"}
    project.suite({"late": {"path": "me/late"}}, {"legality": {}}, data=data)
    with Hub({"me/late": LATE, "me/games": files}).serving() as hub:
        project.command("pull", "s", env=pointed_at(hub, project))
    assert hub.bytes_sent - len(LATE["model.safetensors"]) < len(files[f"data/a.{suffix}"]) / 4
    run = project.run(env=pointed_at(hub, project))  # nothing answers there now
    assert run.row("legality")["n"] == 150 and run.report["data"]["games"]["more_in_file"]


def test_publishing(project):
    models = {
        name: {"path": str(FIXTURES / f"decoder-{name}"), "card": {"repo": f"me/{name}"}}
        for name in ("early", "late")
    }
    project.suite(models, {"entropy": {}}, data={}, collection="me/My models")
    report = project.run().folder / "report.json"
    repos = {"me/early": dict(LATE), "me/late": LATE | {"README.md": b"My own words.\n"}}
    with Hub(repos).serving() as hub:

        def publish(*options, status=0):
            env = pointed_at(hub, project)
            return project.command("publish", "out", *options, status=status, env=env)

        assert "me/early does not hold the weights" in publish("--yes", status=4)
        repos["me/early"] = dict(EARLY)
        assert "+| first_move_entropy" in publish() and not hub.writes
        publish("--yes")
        assert hub.writes == ["me/early/README.md", "me/late/README.md", "create", "add", "add"]
        card = huggingface_hub.ModelCard(repos["me/late"]["README.md"].decode())
        assert "My own words." in card.text and card.data.eval_results
        assert "up to date" in publish("--yes") and len(hub.writes) == 5
        hub.collections["me/list-1"][1].append("me/retired")
        publish("--yes")
        assert hub.collections["me/list-1"] == ("My models", ["me/early", "me/late"])
        whole = json.loads(report.read_text())
        for licence, cause in ("Apache 2.0", "no id of the Hub's"), ("apache2", "must be one of"):
            about = whole["about"] | {"late": whole["about"]["late"] | {"licence": licence}}
            report.write_text(json.dumps(whole | {"about": about}))
            assert cause in publish(status=4)
        for change, cause in ({"complete": False}, "incomplete"), ({"kind": "probe"}, "a probe"):
            report.write_text(json.dumps(whole | change))
            assert cause in publish("--yes", status=4)
        assert len(hub.writes) == 6


MOVED = """
from pathlib import Path
from huggingface_hub import HfApi
from pytest_rukh import evaluate

def entropy():
    return evaluate({"evals": {"entropy": {}}}, {"m": "me/net"}, store="s").flat()

before = entropy()
head = HfApi().model_info("me/net").sha
HfApi().upload_file(path_or_fileobj=b"", path_in_repo="moved", repo_id="me/net", parent_commit=head)
assert entropy() != before
"""


def test_a_branch_that_moves_between_two_calls_is_measured_anew(project):
    class Moving(Hub):
        def commit(self, body, repo):
            answer = super().commit(body, repo)
            self.repos[repo] = dict(EARLY)
            return answer

    with Moving({"me/net": dict(LATE)}).serving() as hub:
        project.call([sys.executable, "-c", MOVED], 0, pointed_at(hub, project))
