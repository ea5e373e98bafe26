"""Code tasks: the staged judge, and the sandbox in which it runs."""

import json
import shutil
import socket
import tempfile
import uuid

import psutil
import pytest
from support import FIXTURES, command, shared

from pytest_rukh._core.errors import InputError
from pytest_rukh._suite.tasks import CodeLimits, CodeSettings, HumanEvalSettings, Template
from pytest_rukh._tasks.code import stages
from pytest_rukh._tasks.code.delivery import read_delivery
from pytest_rukh._tasks.code.problems import Problem, read_folders, read_humaneval
from pytest_rukh._tasks.code.sandbox import open_sandbox

pytestmark = pytest.mark.slow

CODE = FIXTURES / "code"
LIMITS = CodeLimits(seconds=1, memory_mb=150, processes=16, output_kb=50, disk_mb=5)
DOUBLE = {
    "task_id": "Own/0",
    "prompt": 'def double(n):\n    """Twice n."""\n',
    "entry_point": "double",
    "canonical_solution": "    return 2 * n\n",
    "test": "def check(candidate):\n    assert candidate(2) == 4\n",
}


def reply(text, finished=True):
    return {"prompt": "", "prefill": "", "text": text, "finished": finished}


def files(delivered):
    return "".join(f"{path}\n```\n{text}```\n" for path, text in delivered.items())


def task(**more):
    return CodeSettings(path=str(CODE), format="code", **more)


def judged(problem, *texts, **more):
    given = [read_delivery(problem, n, reply(text), Template()) for n, text in enumerate(texts)]
    return stages.judge(problem, given, task(**more))


def bundled(name):
    return Problem(**next(read_folders(CODE / name, task())))


@pytest.fixture
def double(tmp_path):
    (tmp_path / "p.jsonl").write_text(json.dumps(DOUBLE))
    settings = HumanEvalSettings(path=str(tmp_path), limits=LIMITS)
    return Problem(**next(read_humaneval(tmp_path / "p.jsonl", settings)))


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("import sys; sys.exit(0)", "the tests did not run to their end"),
        ("import os; os._exit(0)", "the tests did not run to their end"),
        ("while True: pass", "time limit"),
        ("x = [b'x' * 10**7 for _ in range(40)]; import time; time.sleep(9)", "memory limit"),
        ("x = bytearray(10**10)", "memory limit"),
        ("while True: print('x' * 999)", "output limit"),
        ("[open(f'/tmp/{n}', 'w').write('x' * 10**6) for n in range(20)]", "disk limit"),
        (
            "import subprocess as s; [p.wait() for p in [s.Popen(NAP) for _ in 'x' * 24]]",
            "process limit",
        ),
        ("import os; [(os.mkdir('a'), os.chdir('a')) for _ in range(1200)]", "folder depth limit"),
        (
            "import os; [(os.mkdir('a' * 99), os.chdir('a' * 99)) for _ in range(60)]",
            "folder depth limit",
        ),
        ("open('tests/base.json', 'w').write('{}')", "it wrote to the tests"),
        ("import subprocess as s; s.Popen(NAP, start_new_session=True)", "exit status 1"),
    ],
)
def test_bad_code_fails_for_the_right_reason_and_leaves_nothing(
    double, body, fault, tmp_path, monkeypatch
):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    nap = ["sleep", f"60.{uuid.uuid4().int % 10**9}"]
    verdict = judged(double, f"    {body.replace('NAP', str(nap))}")[""]
    assert (verdict["fault"], verdict["stage"]) == (fault, "base")
    assert verdict["outcome"] == ("invalid" if "wrote" in fault else "breaks the contract")
    assert not list(scratch.iterdir())
    assert nap not in [process.info["cmdline"] for process in psutil.process_iter(["cmdline"])]


def test_the_sandbox_shows_neither_files_nor_network_nor_environment(tmp_path, monkeypatch):
    (tmp_path / "diary").write_text("dear diary")
    monkeypatch.setenv("MY_KEY", "dear key")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        call = (
            f"import socket; socket.create_connection({listener.getsockname()}); print('dear me')"
        )
        script = f'cat {tmp_path}/diary; env; python3 -c "{call}" 2>/dev/null'
        for sandbox, seen in ("bubblewrap", 0), ("none", 2):
            with open_sandbox({}, task(sandbox=sandbox), CodeLimits()) as box:
                assert box.run(script).output.count("dear ") == seen


def test_without_a_sandbox_an_edited_test_is_still_noticed(double):
    edit = "    open('tests/base.json', 'w').write('{}')\n    return 2 * n"
    assert judged(double, edit, sandbox="none")[""]["fault"] == "it wrote to the tests"


@pytest.mark.parametrize(
    ("path", "old", "new", "outcome", "stage"),
    [
        ("client.js", "=> {", "=> {{", "does not build", "build"),
        ("stock.py", "dict(counts)", "counts", "breaks the contract", "behaviour"),
        ("client.js", ").left", ").right", "breaks the contract", "component"),
        ("client.js", "quantity: count", "count", "fails only in integration", "end to end"),
    ],
)
def test_the_judge_stops_at_the_first_stage_that_fails(path, old, new, outcome, stage):
    [solution] = (problem := bundled("stock")).solutions
    verdict = judged(problem, files(solution | {path: solution[path].replace(old, new)}))[""]
    assert (verdict["outcome"], verdict["stage"]) == (outcome, stage)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("### `stock.py`\n```python\na\n```\n**File: ./client.js**\n\n~~~js\nb\n~~~", None),
        ("```python stock.py\r\na\r\n```\r\nHere is client.js:\r\n```\r\nb\r\n```", None),
        ("stock.py\n```\na\n```\nclient.js\n```\nb\n```\nRun test_it.py:\n```sh\nls\n```", None),
        ("For stock.py:\n```sh\nls\n```\nIn stock.py:\n```\na\n```\n```client.js\nb\n```", None),
        ("stock.py\n```\na\n```\nclient.js\n```\nb", "a file is missing: client.js"),
        ("tests/web.py\n```\n```", "a test file: tests/web.py"),
        ("client.test.js\n```\n```", "a test file: client.test.js"),
        ("server.py\n```\n```", "a file not asked for: server.py"),
        ("a/../../stock.py\n```\n```", "a path outside the task: ../stock.py"),
        ("/stock.py\n```\n```", "a path outside the task: /stock.py"),
        ("File: /stock.py\n```\n```", "a path outside the task: /stock.py"),
        ("C:\\stock.py\n```\n```", "a path outside the task: C:/stock.py"),
    ],
)
def test_reading_a_delivery(text, cause):
    delivery = read_delivery(bundled("stock"), 0, reply(text), Template())
    assert delivery.cause == cause
    assert delivery.files == ({} if cause else {"stock.py": "a\n", "client.js": "b\n"})


def test_a_reply_that_was_cut_short_delivers_nothing(double):
    cut = reply("    return 2 * n", finished=False)
    assert read_delivery(double, 0, cut, Template()).outcome == "no delivery"


def test_a_run_with_a_second_request_and_the_controls(project, capsys, monkeypatch):
    project.write(
        "evals/suites/coder.py",
        "import json\n"
        "class Coder:\n"
        "    def __init__(self, replies): self.replies = replies\n"
        "    def generate(self, prompts, *_, **limits):\n"
        "        assert 'checks held' not in json.dumps(prompts)\n"
        "        ours = [self.replies[len(p) // 2] for p in prompts]\n"
        "        return [r if 'durations' in str(p) else 'No.' for p, r in zip(prompts, ours)]\n",
    )
    first, second = map(files, bundled("durations").solutions)
    talks = {"good": [first, second], "hasty": [first, second.replace("3600 * h", "360 * h")]}
    models = {n: {"python": "coder.py:Coder", "options": {"replies": r}} for n, r in talks.items()}
    tasks = {"work": {"format": "code", "path": str(CODE)}}
    project.suite(models, {"twins": {"models": "hasty", "reseed": False}}, tasks=tasks, data={})
    run = project.run()
    assert run.row("task.work", "good")["details"]["outcomes"] == {"passed": 1, "no delivery": 2}
    assert [run.row("task.work.followup", name)["value"] for name in talks] == [1, 0]
    assert run.row("task.work.followup", "hasty")["details"]["regressed"] == {"parsing": 1}
    assert run.row("control.reference.task.work", "good")["value"] == 1
    assert run.row("control.empty.task.work", "good")["value"] == 0
    assert run.row("twin.task.work")["details"]["identical"]
    assert "1 parsing" in (run.folder / "table.md").read_text()
    monkeypatch.chdir(project.folder)
    assert "0 verdicts changed" in command(capsys, "rescore", "out", "--out", "again")[1]


def test_each_published_solution_is_delivered_as_it_was_written():
    published = shared("data/humaneval/HumanEval.jsonl")
    for found in read_humaneval(published, HumanEvalSettings(path=str(published))):
        [solution] = (problem := Problem(**found)).solutions
        delivery = read_delivery(problem, 0, reply(solution["solution.py"]), Template())
        assert delivery.files["solution.py"].rstrip() == solution["solution.py"].rstrip()


def test_humaneval_with_added_cases(project):
    published = shared("data/humaneval/HumanEval.jsonl")
    problems = [json.loads(line) for line in published.read_text().splitlines()]
    right = [{"task_id": p["task_id"], "completion": p["canonical_solution"]} for p in problems]
    square = "So:\n```py\nfrom __future__ import annotations\ndef double(n): return n * n\n```"
    own = [{"task_id": "Own/0", "completion": one} for one in (square, "return n + n")]
    saved = [*right, *own]
    project.write("saved.jsonl", "\n".join(map(json.dumps, saved)))
    project.write("own.jsonl", json.dumps(DOUBLE))
    project.write("plus.jsonl", json.dumps({"task_id": "Own/0", "plus_input": [[0], [3]]}))
    tasks = {
        "real": {"format": "humaneval", "path": str(published), "limit": 2},
        "own": {"format": "humaneval", "path": "../../own.jsonl", "extra": "../../plus.jsonl"},
    }
    project.suite({"saved": {"generations": "../../saved.jsonl"}}, {}, tasks=tasks, data={})
    run = project.run()
    for metric, value in {"": 1, "control.reference.": 1, "control.empty.": 0}.items():
        assert [run.row(f"{metric}task.real")[key] for key in ("value", "n")] == [value, 2]
    views = "", ".extended", ".extended.pass@1", ".extended.pass@2"
    assert [run.row(f"task.own{view}")["value"] for view in views] == [1, 0.5, 0.5, 1]
    assert "(task.own.extended)" in run.output
    assert "[3] gave 9, not 6" in run.records("task.own.extended")[0]["evidence"]["log"]


def test_a_broken_task_or_a_missing_sandbox_scores_no_model(project):
    folder = shutil.copytree(CODE / "pages", project.folder / "pages")
    spec = (folder / "task.yaml").read_text()
    (folder / "task.yaml").write_text(spec.replace("node --check", "no-such-compiler"))
    project.write("saved.jsonl", json.dumps({"id": "pages", "text": "No."}))
    models = {"m": {"generations": "../../saved.jsonl"}}
    tasks = {"format": "code", "path": str(folder)}
    project.suite(models, {}, tasks={"t": tasks}, data={})
    assert "no-such-compiler: not found" in project.run(status=1).row("task.t")["reason"]
    assert "apt-get install bubblewrap" in project.run(status=4, env={"PATH": ""}).output

    (folder / "task.yaml").write_text(
        spec.replace("node tests/behaviour.js", "echo all 7 checks held")
    )
    project.suite(models, {}, tasks={"t": tasks | {"sandbox": "none"}}, data={})
    run = project.run(status=1, env={"PATH": ""})
    assert run.row("control.empty.task.t")["failure"].startswith("an empty delivery passes pages")
    (folder / "task.yaml").write_text(spec.replace(", expect: all 7 checks held", ""))
    with pytest.raises(InputError, match=r"task.yaml:8: stages.1: a stage needs .*`expect`"):
        next(read_folders(folder, task()))
