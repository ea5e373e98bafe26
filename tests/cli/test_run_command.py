"""``pytest-rukh run``, series of checkpoints, and the three doors side by side."""

import json
import os
import shutil
from importlib.metadata import version

import pytest
import yaml
from forked import run_module
from support import FIXTURES, GAMES, PUZZLES, RUN_TIMEOUT_S, TOYS, command, suite_keys

from pytest_rukh import InputError, evaluate, load_report
from pytest_rukh._run.registry import open_suite
from pytest_rukh._suite.model_sources import checkpoints, expanded, named_models

GRABBER = [
    "--python",
    f"{TOYS}:Grabber",
    "--games",
    GAMES,
    "--set",
    "positions={count: 60, pool: 99}",
]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write(files):
    for name, text in files.items():
        os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
        with open(name, "w") as file:
            file.write(text)


def records_in(folder):
    return {f.relative_to(folder): f.read_bytes() for f in (folder / "records").rglob("*.jsonl")}


@pytest.mark.slow
def test_the_three_doors_give_the_same_records(here, capsys, project):
    shutil.copytree(FIXTURES / "decoder-late", "late")
    data = ["--games", GAMES, "--puzzles", PUZZLES]
    sizes = [
        "--set",
        "positions={count: 40, pool: 40}",
        "--set",
        "evals.puzzles.pool=20",
        "--set",
        "evals.twins={}",
    ]
    status, printed = command(capsys, "run", "late", *data, *sizes, "--save-suite", "suites/s.yaml")
    assert status == 0 and "Legal moves" in printed and "Report: reports/run" in printed
    assert yaml.safe_load((here / "suites/s.yaml").read_text())["models"]["late"] == {
        "path": "../late"
    }
    by_command = records_in(here / "reports/run")
    assert {"legality", "top1", "puzzles"} <= {file.stem for file in by_command}
    assert records_in(evaluate("suites/s.yaml").save(here / "python")) == by_command
    shutil.rmtree(project.folder / "evals")
    by_pytest = ["pytest", f"--rukh-suite={here / 'suites/s.yaml'}"]
    assert run_module(by_pytest, project.folder, dict(os.environ), RUN_TIMEOUT_S).returncode == 0
    assert records_in(project.folder / "reports/s") == by_command
    assert load_report(project.folder / "reports/s").flat() == load_report("reports/run").flat()


@pytest.mark.slow
def test_its_exit_status_and_its_settings(here, capsys):
    write({"bad.v1.txt": "0.5"})

    def run(*more):
        return command(capsys, "run", "bad.v1.txt", *GRABBER, "--evals", "legality", *more)

    assert run("--set", "models.bad.v1.options.needs_history=true")[0] == 0
    assert run("--set", "gates.legality=>= 99%")[0] == 1
    assert run("--set", "gates.puzzles.2000+=> 0")[0] == 4
    assert run("--set", "gates.legalty=> 0")[0] == 4
    assert "did you mean 'positions'" in run("--set", "postions=3")[1]
    assert "nothing to measure" in command(capsys, "run", "bad.v1.txt")[1]
    assert "`pytest --rukh-suite=s.yaml`" in command(capsys, "run", "s.yaml")[1]
    write({"mine.yaml": "keep me"})
    assert (
        run("--save-suite", "mine.yaml")[0] == 4 and (here / "mine.yaml").read_text() == "keep me"
    )


@pytest.mark.slow
def test_a_series_is_in_numeric_order_and_a_new_checkpoint_costs_only_its_own_work(here, capsys):
    write({"runs/step-500.txt": "0.6", "runs/step-1000.txt": "0.02", "runs/step-20.txt": "0.9"})
    keys = suite_keys({"legality": {}})
    model = {"python": f"{TOYS}:Grabber", "path": "runs/step-*.txt", "options": {"log": "log"}}
    model["revision"] = "1"

    def asked():
        write({"log": ""})
        report = evaluate(keys, {"run": model}, store="store")
        return json.loads((report.save("out") / "report.json").read_text()), os.path.getsize("log")

    report, first = asked()
    assert [(name, about["step"]) for name, about in report["about"].items()] == [
        ("run-20", 20),
        ("run-500", 500),
        ("run-1000", 1000),
    ]
    write({"runs/step-2000.txt": "0"})
    on_loading = first // 3 - 60
    assert asked()[1] == 4 * on_loading + 60
    printed = command(capsys, "best", "out", "--metric", "legality", "--json")[1]
    assert json.loads(printed).items() >= {"best": "run-2000", "ties": ["run-1000"]}.items()


@pytest.mark.parametrize(
    ("files", "pattern", "steps"),
    [
        (
            ["c-10k.pt", "c-900.pt", "c-last.pt"],
            "c-*.pt",
            {"m-900": 900, "m-10000": 10000, "m-last": None},
        ),
        (["s10.pt", "s100.pt", "s2.pt"], "s1*.pt", {"m-10": 10, "m-100": 100}),
        (["epoch=1-step=90.pt", "epoch=0-step=8.pt"], "*.pt", {"m-8": 8, "m-90": 90}),
        (["v2/checkpoint-010/w", "v2/checkpoint-9/w"], "v2/checkpoint-*", {"m-9": 9, "m-10": 10}),
        (["a/s5", "b/s5"], "*/s5", {"m-a": None, "m-b": None}),
    ],
)
def test_the_step_of_each_checkpoint(here, files, pattern, steps):
    write(dict.fromkeys(files, ""))
    rows = expanded({"m": {"path": pattern}}, here)
    assert [(name, row["step"]) for name, row in rows.items()] == list(steps.items())


def test_models_as_a_command_line_names_them(here):
    files = ["r/step-1000.pt", "r/step-50.pt", "a/best.pt", "b/best.pt", "maia.pb.gz", "e=3.ckpt"]
    write(dict.fromkeys(files, ""))
    by_shell = named_models(files)
    assert list(by_shell) == ["step-50", "step-1000", "a", "b", "maia", "e=3"]
    assert named_models(["r/step-*.pt"]) == {
        name: by_shell[name] for name in ("step-50", "step-1000")
    }
    assert by_shell["step-50"] == {"path": "r/step-50.pt", "series": "step", "step": 50}
    assert list(named_models(["org/Qwen3-0.6B@v1", "x=a/best.pt"])) == ["x", "Qwen3-0.6B"]
    served = {"url": "http://127.0.0.1:9/v1", "model": "q:7b"}
    assert list(named_models(["org/net@refs/pr/1"])) == ["net"]
    assert named_models(["app.py:answer"]) == {"answer": {"function": "app.py:answer"}}
    assert named_models(["http://127.0.0.1:9#q:7b"]) == {"q:7b": served}
    assert named_models(["http://127.0.0.1:9?k=1#q"])["q"]["url"] == "http://127.0.0.1:9/v1?k=1"
    with pytest.raises(InputError, match="no file matches"):
        named_models(["r/none-*.pt"])


def test_a_model_from_the_command_line_keeps_the_suites_loader_and_gates(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    write({"evals/loader.py": "def build(path): ...", "old": "", "new": ""})
    entry = {"python": "../loader.py:build", "path": "../../old", "gates": {"legality": ">= 1"}}
    project.suite({"net": entry}, {"legality": {}})
    for name in "net", "other":
        suite = open_suite(project.folder / "evals/suites/s.yaml", named_models([f"{name}=new"]))
        spec = suite.models[name]
        assert spec.python == f"{project.folder}/evals/loader.py:build"
        assert (spec.path, spec.gates) == (str(project.folder / "new"), {"legality": ">= 1"})


@pytest.mark.slow
def test_a_gguf_is_served_and_a_url_names_its_own_model(
    here, capsys, monkeypatch, llama_files, llama_server
):
    program, gguf = llama_files
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    write({"q.csv": "prompt,accept\nWhat is the capital of France?,Paris\n"})
    loose = ["--set", "tasks.q.match=contains", "--set", "tasks.q.max_tokens=16"]
    status, printed = command(
        capsys, "run", f"file={gguf}", llama_server, "--cases", "q.csv", *loose
    )
    flat = load_report("reports/run").flat()
    assert status == 0 and flat["file/greedy/task.q"] == flat["smollm2/greedy/task.q"] == 1, printed
    assert "has no model" not in printed
    printed = command(capsys, "run", f"{llama_server}#qwen3-32b", "--cases", "q.csv", *loose)[1]
    assert "has no model 'qwen3-32b', and answered with smollm2.gguf" in " ".join(printed.split())


@pytest.mark.parametrize(
    ("option", "suite", "most"), [("--chess", "gate", 11), ("--text", "text", 10)]
)
def test_init_writes_only_what_that_user_needs(here, capsys, option, suite, most):
    assert command(capsys, "init", option)[0] == 0
    assert len([file for file in here.rglob("*") if file.is_file()]) <= most
    for file in here.glob("evals/suites/*.yaml"):
        assert open_suite(file).models
    assert (here / f"evals/suites/{suite}.yaml").exists()


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        command(capsys, "--version")
    assert capsys.readouterr().out.split() == ["pytest-rukh", version("pytest-rukh")]


@pytest.mark.parametrize("pattern", ["step_*.pt", "*.pt"])
def test_steps_as_people_abbreviate_them(tmp_path, pattern):
    for step in "2M", "900k", "1.5k", "1_000", "7":
        (tmp_path / f"step_{step}.pt").touch()
    steps = [one.step for one in checkpoints(pattern, tmp_path)]
    assert steps == [7, 1000, 1500, 900_000, 2_000_000]
