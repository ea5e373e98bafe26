"""Under default settings nothing is deleted, stale, leaked or paid for twice, and nothing hangs."""

import base64
import gzip
import http.client
import json
import os
import re
import shutil
import sqlite3
import sys
import threading
import time
import zlib

import pytest
import yaml
from stand_in_api import api, chat_reply
from support import FIXTURES, GAMES, ROOT, TOYS, command, suite_keys

from pytest_rukh import evaluate, load_report
from pytest_rukh._cli.commands.play import live_server
from pytest_rukh._run import report_builder

FEW = {"count": 6, "pool": 10}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return str(folder / name)


def questions(folder, name="q", count=6, **more):
    lines = [{"id": n, "prompt": f"{name}{n}?", "accept": "yes"} for n in range(count)]
    return {"path": write(folder, f"{name}.jsonl", "\n".join(map(json.dumps, lines))), **more}


def said(report):
    return " ".join(repr(report).split())


@pytest.mark.slow
def test_a_run_removes_only_the_files_that_it_wrote(here, capsys):
    def run(games, *more):
        words = ["--python", f"{TOYS}:Grabber", "--games", games, f"--set=positions={FEW}", *more]
        return command(capsys, "run", *words, "--report", ".")[0]

    assert run(GAMES) == 0
    mine = ["games/valid.pgn", "records/mine.txt", "records/Grabber/x", ".lock", "partial/notes"]
    mine += [".run-7/log", f".run-{'a' * 32}/log", ".rukh-store/.run-1/log"]
    for name in mine:
        write(here, name, "1. e4 e5 2. Nf3 *\n")
    old = here / load_report(".").get("top3").records
    assert run("games/valid.pgn", "--evals=legality") == 0
    assert all((here / name).read_text() == "1. e4 e5 2. Nf3 *\n" for name in mine)
    assert not old.exists()
    write(here, "index.html", "my site")
    assert run(GAMES) == 4 and (here / "index.html").read_text() == "my site"


@pytest.fixture(scope="module")
def report():
    return evaluate(suite_keys({"legality": {}}), {"m": FIXTURES / "decoder-early"})


@pytest.mark.parametrize(
    ("words", "mine"),
    [
        (["card", "report", "--out", "site"], "site/index.html"),
        (["export", FIXTURES / "decoder-late", "--out", "onnx"], "onnx/model.onnx"),
        (["table", "report", "--figures", "plots"], "plots/legality.svg"),
        (["table", "report", "--out", "cases.csv"], "cases.csv"),
        *(
            (["show", "report", "--metric", "legality", "--out", name], name)
            for name in ["cases.csv", "cases.jsonl", "games.pgn"]
        ),
    ],
)
@pytest.mark.slow
def test_no_command_replaces_a_file_that_it_did_not_write(here, capsys, report, words, mine):
    report.save("report")
    write(here, mine, "<svg>mine</svg>")
    assert command(capsys, *words)[0] == 4 and (here / mine).read_text() == "<svg>mine</svg>"
    if words[0] != "export":
        (here / mine).unlink()
        assert [command(capsys, *words)[0] for _ in range(2)] == [0, 0]


FROM_A_DATABASE = """
import sqlite3

class Model:
    def __init__(self, path):
        [(self.says,)] = sqlite3.connect(path.with_name("w.db")).execute("select says from w")

    def generate(self, prompts, sampling, rngs, **limits):
        return [self.says] * len(prompts)
"""


@pytest.mark.slow
def test_a_python_model_is_reused_only_under_a_revision(here):
    def score(says, **more):
        with sqlite3.connect(here / "w.db") as weights:
            weights.executescript(f"drop table if exists w; create table w as select '{says}' says")
        model = {"python": "m.py:Model", "path": "m.bin", **more}
        return evaluate({"tasks": {"q": questions(here)}}, {"m": model}, store="store")

    write(here, "m.py", FROM_A_DATABASE)
    write(here, "m.bin", "")
    assert [score(says).get("task.q").value for says in ("yes", "no")] == [1, 0]
    assert "reused" not in said(score("yes", revision="1"))
    again = score("no", revision="1")
    assert again.get("task.q").value == 1 and "6 replies were reused" in said(again)
    assert time.strftime("%Y-%m-%d") in said(again)
    assert score("no", revision="2").get("task.q").value == 0
    write(here, "m.py", FROM_A_DATABASE + "# edited")
    assert score("no", revision="1").get("task.q").value == 0


class Server:
    """Answers rightly as ``first``, and wrongly under any other name."""

    def __init__(self, field="model"):
        self.field, self.name, self.fails = field, "first", None

    def __call__(self, body):
        if self.fails and self.fails in json.dumps(body):
            return 400, {"error": "not now"}
        return chat_reply("yes" if self.name == "first" else "no") | {self.field: self.name}


@pytest.mark.parametrize("revision", [{}, {"revision": "1"}])
@pytest.mark.parametrize("field", ["model", "system_fingerprint"])
@pytest.mark.slow
def test_kept_replies_are_dropped_when_the_server_names_another_model(here, field, revision):
    keys, server = {"tasks": {name: questions(here, name) for name in "ab"}}, Server(field)
    with api(server) as (url, bodies):
        models = {"m": {"url": url, "model": "app", **revision}}
        server.fails = "b5?"
        assert not evaluate(keys, models, store="store").passed
        server.name, server.fails = "second", None
        bodies.clear()
        report = evaluate(keys, models, store="store")
    assert report.flat() == {"m/greedy/task.a": 0, "m/greedy/task.b": 0} and len(bodies) == 12
    assert "its kept replies were dropped" in said(report)


@pytest.mark.slow
def test_a_server_that_lists_another_model_is_asked_again(here):
    server, pages = Server(), {"/v1/models": {"data": [{"id": "first"}]}}
    with api(server, pages) as (url, _):
        models = {"m": {"url": url, "model": "app", "revision": "1"}}
        keys = {"tasks": {"q": questions(here)}}
        assert evaluate(keys, models, store="store").get("task.q").value == 1
        server.name = pages["/v1/models"]["data"][0]["id"] = "second"
        assert evaluate(keys, models, store="store").get("task.q").value == 0


@pytest.mark.slow
def test_chess_replies_of_another_model_are_never_scored(here):
    names = ["first"]

    def respond(body):
        return {"choices": [{"text": " e5", "finish_reason": "stop"}], "model": names[0]}

    with api(respond) as (url, _):
        models = {"m": {"url": url, "model": "app", "revision": "1"}}
        keys = suite_keys({"legality": {}}, samplings={"greedy": {}}, positions=FEW)
        assert evaluate(keys, models, store="store").passed
        names[0] = "second"
        keys["samplings"]["warm"] = {"temperature": 1}
        assert "run it again" in evaluate(keys, models, store="store").problems[0]
        assert evaluate(keys, models, store="store").passed


@pytest.mark.slow
def test_a_selected_run_keeps_nothing_of_a_live_application(project):
    tasks, server = {name: questions(project.folder, name) for name in ("one", "two")}, Server("x")
    with api(server) as (url, _):
        project.suite({"m": {"url": url, "model": "app"}}, {}, tasks=tasks, data={})
        assert project.run("-k", "one").row("task.one")["value"] == 1
        server.name = "second"
        assert project.run().row("task.one")["value"] == 0


@pytest.mark.slow
def test_nothing_is_paid_for_twice(here, monkeypatch, capsys):
    def interrupted(*_):
        raise KeyboardInterrupt

    with api(Server()) as (url, bodies):

        def run(cases, *more):
            return command(capsys, "run", f"m={url}#app", "--cases", cases, *more)[0]

        first, other = questions(here)["path"], questions(here, "other", 3)["path"]
        with monkeypatch.context() as patch:
            patch.setattr(report_builder, "drawings", interrupted)
            assert run(first) == 2
        assert run(other) == 0 and len(bodies) == 9
        assert run(first, "--set=models.m.prompt=uci", "--set=models.m.max_plies=50") == 0
        assert len(bodies) == 9
        # That run finished, and nothing vouches for its replies.
        assert run(first) == 0 and len(bodies) == 15


def test_a_billed_empty_reply_is_kept_until_it_is_pruned(here, capsys):
    with api(lambda body: chat_reply("" if "q2?" in str(body) else "yes")) as (url, bodies):

        def run():
            keys = {"tasks": {"q": questions(here, count=3)}}
            return evaluate(keys, {"m": {"url": url, "model": "app"}}, store="store")

        assert "empty message" in run().problems[0] and "prune --errors" in run().problems[0]
        assert len(bodies) == 3
        assert "Removed 1 entries" in command(capsys, "prune", "--store=store", "--errors")[1]
        assert not run().passed and len(bodies) == 4


PRICE = {"price": {"input": 100_000, "output": 0}}  # 1 for a reply of `chat_reply`


def test_a_request_that_times_out_counts_against_the_budget(here):
    def respond(body):
        time.sleep(0.4 if "q2?" in str(body) else 0)
        return chat_reply("yes")

    with api(respond) as (url, bodies):
        model = {"url": url, "model": "app", "timeout_s": 0.2, "budget": 4, "retries": 9, **PRICE}
        report = evaluate({"tasks": {"q": questions(here)}}, {"m": model})
    assert len(bodies) == 4 and "stopped at its budget" in report.problems[0]


KILLS_ITS_WORKER = """
import os, pathlib, threading, time

def pytest_runtest_call(item):
    def watch():
        while not (pathlib.Path("kill").exists() and not pathlib.Path("killed").exists()):
            time.sleep(0.005)
        pathlib.Path("killed").touch()
        os._exit(1)
    threading.Thread(target=watch, daemon=True).start()
"""


@pytest.mark.slow
def test_a_worker_that_dies_leaves_its_spending_counted(project):
    def respond(body):
        if len(bodies) == 10:
            project.write("kill", "")
            time.sleep(0.5)
        return chat_reply("yes")

    project.write("evals/conftest.py", KILLS_ITS_WORKER)
    tasks = {name: questions(project.folder, name, count=20) for name in "ab"}
    with api(respond) as (url, bodies):
        project.suite(
            {"m": {"url": url, "model": "app", "budget": 14, **PRICE}}, {}, tasks=tasks, data={}
        )
        project.run("-n1", status=1)
    assert (project.folder / "killed").exists() and len(bodies) == 14


@pytest.mark.slow
def test_prune_removes_what_was_not_used_lately_and_nothing_else(here, capsys):
    with api(Server()) as (url, bodies):

        def run(name):
            model = {"url": url, "model": "app", "revision": "1"}
            evaluate({"tasks": {name: questions(here, name)}}, {"m": model}, store="store")

        run("old"), run("used")
        mine = write(here, f"store/v1/aa/{'a' * 64}", "mine")
        for file in (here / "store").rglob("*"):
            os.utime(file, (0, 0))
        run("used")
        assert "Removed 6 entries" in command(capsys, "prune", "--store=store")[1]
        run("used")
        assert len(bodies) == 12 and os.path.exists(mine)


def test_a_changed_data_file_of_a_scorer_is_not_blamed_on_the_model(here):
    write(here, "s.py", "def grade(case, reply): return reply == open('key.txt').read()")
    replies = write(
        here, "r.jsonl", "\n".join(json.dumps({"id": n, "text": "yes"}) for n in range(40))
    )
    for private in False, True:
        keys = {"tasks": {"q": questions(here, count=40, scorer="s.py:grade")}, "private": private}
        write(here, "key.txt", "yes")
        base = evaluate(keys, {"m": {"generations": replies}})
        write(here, "key.txt", "no")
        [problem] = evaluate(keys, {"m": {"generations": replies}}, baseline=base).problems
        assert "the judge changed, and not the model" in problem and "regressed" not in problem


WORLD = """
import pathlib

class World:
    def __init__(self, state):
        self.state = state

    def look(self):
        "Look."
        return pathlib.Path("view.txt").read_text()
"""


def test_a_changed_data_file_of_an_environment_is_not_blamed_on_the_model(here):
    case = {"prompt": "Look", "state": {}, "checks": [{"accept": "sea"}]}
    case["reference"] = {"calls": [{"name": "look", "arguments": {}}], "reply": "sea"}
    task = {"format": "agent", "environment": "world.py:World"}
    task["path"] = write(
        here, "a.jsonl", "\n".join(json.dumps({"id": n} | case) for n in range(12))
    )
    write(here, "world.py", WORLD)

    def respond(body):
        usage, last = (20 if "tools" in body else 10, 3), body["messages"][-1]
        if last["role"] == "tool":
            return chat_reply(last["content"], usage=usage)
        call = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
        return chat_reply(None, "tool_calls", usage, tool_calls=[call])

    with api(respond) as (url, _):
        model = {"m": {"url": url, "model": "m", "template": "native"}}
        write(here, "view.txt", "sea")
        before = evaluate({"tasks": {"a": task}}, model)
        write(here, "view.txt", "land")
        after = evaluate({"tasks": {"a": task}}, model, baseline=before)
    assert (before.get("task.a").value, after.get("task.a").value) == (1, 0)
    assert all("the judge changed" in problem for problem in after.problems) and not after.passed


def test_only_the_key_of_key_env_is_sent_and_never_to_a_proxy(here, monkeypatch):
    seen, parse = [], http.client.parse_headers
    monkeypatch.setattr(
        http.client, "parse_headers", lambda *a, **k: seen.append(parse(*a, **k)) or seen[-1]
    )
    with (
        api(Server()) as (proxy, proxied),
        api(Server(), {"/v1/models": {"data": [{"id": "app"}]}}) as (url, _),
    ):
        for name in "OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID":
            monkeypatch.setenv(name, "not-for-you")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: not-for-you")
        monkeypatch.setenv("MY_KEY", "for-this-server")
        for name in "HTTP_PROXY", "http_proxy":
            monkeypatch.setenv(name, proxy.removesuffix("/v1"))
        for name in "NO_PROXY", "no_proxy":
            monkeypatch.delenv(name, raising=False)
        models = {"m": {"url": url, "model": "app", "key_env": "MY_KEY"}, "by url": url}
        assert evaluate({"tasks": {"q": questions(here, count=1)}}, models).passed
    assert not proxied and "not-for-you" not in str([*map(str, seen)])
    assert {one["Authorization"] for one in seen} == {"Bearer for-this-server", None}


def test_the_play_server_gives_its_token_to_nobody(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.suite({"m": {"builtin": "random"}}, {"legality": {}})
    with live_server("s", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for path, status in (
            ("/", 403),
            ("/?token=guess", 403),
            (server.url.removeprefix(server.origin), 200),
        ):
            connection = http.client.HTTPConnection("127.0.0.1", server.server_port)
            connection.request("GET", path)
            response = connection.getresponse()
            assert response.status == status
            assert (server.token.encode() in response.read()) == (status == 200)
        server.shutdown()


MARKER = "Zqxmarker"
OWN_CODE = """
import logging, os, warnings
from pytest_rukh import Eval, Settings

class Model:
    def __init__(self, api_key, headers, fails=False):
        self.key, self.fails = api_key, fails

    def generate(self, prompts, sampling, rngs, **limits):
        if self.fails:
            raise ValueError(f"the key {self.key} is wrong")
        return [os.environ["REPLY"]] * len(prompts)

def grade(case, reply):
    print(case), logging.warning(case), warnings.warn(str(case)), os.write(2, str(case).encode())
    return 0

class Judge(Settings):
    token: str

def test_judged(rukh_model, rukh_record):
    rukh_record("judged", [1, 0])

def pytest_rukh_register(registry):
    registry.add_eval(Eval("judged", test_judged, settings=Judge))
"""


def everything_written(folder, *but):
    """The text of each file, and of whatever is packed inside it."""
    for file in folder.rglob("*"):
        if file.is_file() and not any(part in file.parts for part in but):
            yield file, (text := file.read_text(errors="replace"))
            for packed in re.findall(r"[A-Za-z0-9+/]{24,}={0,2}", text):
                for unpack in (
                    gzip.decompress,
                    zlib.decompress,
                    lambda raw: zlib.decompress(raw, -15),
                ):
                    try:
                        yield file, unpack(base64.b64decode(packed)).decode()
                    except (ValueError, OSError, EOFError, zlib.error):
                        continue


def by_pytest(project, *options, status, env):
    options = "--rukh-suite=s.yaml", "--junitxml=shown/junit.xml", *options
    return project.run(*options, report="shown/pytest", status=status, env=env).output


def assert_nothing_shows_it(project, *printed):
    assert all(MARKER not in text for text in printed), printed
    for file, text in everything_written(project.folder / "shown"):
        assert MARKER not in text, file


@pytest.mark.slow
def test_no_output_shows_a_secret(project):
    project.write("conftest.py", OWN_CODE)
    cases = questions(project.folder, count=2)["path"]
    server = f"{sys.executable} {ROOT / 'tests/stand_in_server.py'}"
    options = {"api_key": f"{MARKER}1", "headers": {"Authorization": f"Bearer {MARKER}2"}}
    with api(lambda body: (400, {"error": f"bad request {body}"})) as (url, _):
        models = {
            "own": {"python": "conftest.py:Model", "options": options},
            "fails": {"python": "conftest.py:Model", "options": options | {"fails": True}},
            "api": {"url": f"{url}/{MARKER}3", "model": "app", "options": options},
            "key": {"url": url, "model": "app", "key_env": "KEY"},
            "flag": {"serve": f"{server} --port {{port}} --password {MARKER}4 --api-key={MARKER}5"},
            "env": {"serve": f"env HF_TOKEN={MARKER}6 sh -c 'echo $HF_TOKEN {{port}}; exit 1'"},
        }
        words = [
            f"--set=models.{n}.{k}={json.dumps(v)}" for n, m in models.items() for k, v in m.items()
        ]
        words += [f"--set=evals.judged.token={MARKER}7", f"--cases={cases}", "--save-suite=s.yaml"]
        env = {"KEY": f"{MARKER}8", "REPLY": "yes"}
        printed = [
            project.command(
                "run", f"{url}/{MARKER}9#app", *words, "-v", "--report=shown/run", status=1, env=env
            )
        ]
        printed.append(by_pytest(project, status=1, env=env))
    printed.append(project.command("card", "shown/run", "--out", "shown/cards"))
    project.command("lock", "s.yaml", env=env)
    shutil.copy(project.folder / "s.lock.json", project.folder / "shown")
    assert load_report(project.folder / "shown/run").get("task.q", "own").value == 1
    assert_nothing_shows_it(project, *printed)


@pytest.mark.slow
def test_no_output_of_a_private_suite_shows_a_case(project):
    project.write("conftest.py", OWN_CODE)
    case = {"id": f"{MARKER}id", "prompt": f"{MARKER}?", "accept": MARKER, "note": MARKER}
    path = str(project.write("q.jsonl", json.dumps(case)))
    check = {"name": MARKER, "accept": MARKER, "match": "contains", "extract": f"({MARKER})"}
    tasks = {
        "plain": {"path": path, "instruction": MARKER, "extract": f"{MARKER}(.*)"},
        "checks": {"path": path, "checks": [check, {"match": "exact"}]},
        "scored": {"path": path, "scorer": "conftest.py:grade"},
    }
    model = {"python": "conftest.py:Model", "options": {"api_key": "", "headers": ""}}
    keys = {
        "private": True,
        "models": {"m": model | {"template": {"system": MARKER}}},
        "tasks": tasks,
    }
    keys["gates"] = {"task.*": ">= 1"}
    env = {"REPLY": f"not {MARKER}"}

    def run(status, *more):
        project.write("s.yaml", yaml.safe_dump(keys))
        words = [f"--set={key}={json.dumps(value)}" for key, value in keys.items()]
        options = [word.replace("--", "--rukh-") for word in more]
        return [
            project.command(
                "run", *words, *more, "-v", "--report=shown/run", status=status, env=env
            ),
            by_pytest(project, "-rA", *options, status=status, env=env),
        ]

    printed = [*run(1), project.command("card", "shown/run", "--out", "shown/cards")]
    printed.append(project.command("lock", "s.yaml", env=env))
    shutil.move(project.folder / "s.lock.json", project.folder / "shown")
    shutil.copytree(project.folder / "shown/run", project.folder / "shown/base")
    tasks["plain"]["instruction"] += "2"
    printed += run(4, "--baseline=shown/base")
    tasks["plain"] |= {"match": "number"}
    printed += run(4)
    assert "q.jsonl:1" in printed[-1]
    tasks["plain"] |= {"extract": f"({MARKER}"}
    assert_nothing_shows_it(project, *printed, *run(4))


def test_the_search_for_a_marker_looks_inside_the_page(here):
    replies = write(here, "r.jsonl", json.dumps({"id": 0, "text": MARKER}))
    evaluate({"tasks": {"q": questions(here, count=1)}}, {"m": {"generations": replies}}).save(
        "out"
    )
    assert MARKER not in (here / "out/index.html").read_text()
    assert any(
        MARKER in text for file, text in everything_written(here / "out") if file.suffix == ".html"
    )


HANGS = """
import time

def grade(case, reply):
    time.sleep(99)

class World:
    def __init__(self, state):
        self.state = state

    def wait(self, long: bool):
        "Wait."
        time.sleep(99 * long)
"""


def test_a_scorer_or_a_tool_that_hangs_is_an_error_that_names_it(here):
    write(here, "own.py", HANGS)
    case = {"prompt": "Wait.", "checks": [{"called": "wait"}]}
    case["reference"] = {"calls": [{"name": "wait", "arguments": {"long": False}}]}
    call = json.dumps({"name": "wait", "arguments": {"long": True}})
    tasks = {
        "q": questions(here, count=1, scorer="own.py:grade", timeout_s=0.2),
        "a": {
            "format": "agent",
            "path": write(here, "a.jsonl", json.dumps(case)),
            "environment": "own.py:World",
            "timeout_s": 0.2,
        },
    }
    lines = [{"task": "q", "id": 0, "text": "yes"}, {"task": "a", "id": 1, "text": call}]
    replies = write(here, "r.jsonl", "\n".join(map(json.dumps, lines)))
    report = evaluate({"tasks": tasks}, {"m": {"generations": replies}})
    assert re.search("the scorer grade .* no answer within 0.2 s", report.get("task.q").reason)
    assert re.search("World, in wait, .* no answer within 0.2 s", report.get("task.a").reason)


@pytest.mark.parametrize(
    ("pattern", "reply"),
    [
        (
            r"((?:\w+\s?)+)\.$",
            "The capital of the country that you are asking me about is of course the city",
        ),
        (r"(.*) is the answer", "word " * 20_000),
        (r"(a|aa)+$", "a" * 80 + "!"),
    ],
    ids=["nested", "quadratic", "overlapping"],
)
def test_no_pattern_runs_for_ever(here, monkeypatch, pattern, reply):
    monkeypatch.setattr("pytest_rukh._user_code.patterns._SECONDS", 0.3)
    replies = write(here, "r.jsonl", json.dumps({"id": 0, "text": reply}))
    keys = {"tasks": {"q": questions(here, count=1, extract=pattern)}}
    row = evaluate(keys, {"m": {"generations": replies}}).get("task.q")
    assert row.value == 0 or repr(pattern) in row.reason


@pytest.mark.parametrize("megabytes", [2, 50])
@pytest.mark.slow
def test_a_huge_reply_counts_as_truncated(here, megabytes):
    with api(lambda _: chat_reply("yes\n" + "x" * megabytes * 10**6)) as (url, _):
        report = evaluate(
            {"tasks": {"q": questions(here, count=1)}}, {"m": {"url": url, "model": "app"}}
        )
    [item] = report.records("task.q")
    assert item.evidence["outcome"] == "truncated" and len(json.dumps(item.evidence)) < 5000
