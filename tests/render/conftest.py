"""Four small real runs and one browser, shared by all the tests of what is drawn from a report."""

import contextlib
import json
import re
import shutil

import pytest
from drawn import GENERATION, HOSTILE, SECRET, Reader
from playwright.sync_api import sync_playwright
from support import EXPORTS, FIXTURES, GAMES, PUZZLES, Project, toy

LAPTOP = {"width": 1280, "height": 720}
TILL = '''
class Till:
    def __init__(self, state):
        self.state = state

    def add(self, n: int):
        """Adds n to the total."""
        self.state["total"] += n
        return self.state["total"]


class Clerk:
    """Adds seven, whatever it is asked."""

    def generate(self, prompts, sampling, rngs, **limits):
        call = '{"name": "add", "arguments": {"n": 7}}'
        return ["All done." if any(m["role"] == "assistant" for m in p) else call for p in prompts]
'''


@pytest.fixture(scope="package")
def chess_run(tmp_path_factory, pytestconfig):
    project = Project(tmp_path_factory.mktemp("chess"))
    project.write("cases.yaml", "- {prompt: Name the capital of France., accept: [Paris]}")
    saved = project.write("saved.jsonl", json.dumps({"id": "1", "text": GENERATION}))
    facts = project.write("run.json", '{"steps": 4000, "optimizer": {"lr": 0.001}}')
    trained_on = [{"origin": "a club's games", "licence": "CC-BY-NC-4.0"}]
    int8 = str(EXPORTS / "model-int8.onnx")
    models = {
        "late": {
            "path": str(FIXTURES / "decoder-late"),
            "card": {"licence": "MIT", "run": str(facts), "trained_on": trained_on},
        },
        HOSTILE: toy("Grabber"),
        "int8": {"path": int8, "export_of": "late", "expect_fail": ["legality"]},
        "random": {"builtin": "random"},
        "saved": {"generations": str(saved)},
    }
    evals = {name: {} for name in ("legality", "accuracy", "puzzles", "entropy")}
    evals |= {"elo": {"games_per_rung": 2, "models": ["late", "random"]}, "parity": {"games": 4}}
    project.suite(
        models,
        evals,
        data={"games": str(GAMES), "puzzles": str(PUZZLES), "synthetic": True},
        tasks={"quiz": {"path": "../../cases.yaml"}},
        gates={"legality": ">= 99%"},
    )
    if hasattr(pytestconfig, "workerinput"):  # each worker makes this report, so they share a store
        return project.run(f"--rukh-store={tmp_path_factory.getbasetemp().parent}/store", status=1)
    return project.run(status=1)


def _text_project(folder, **more):
    project = Project(folder)
    till = project.write("till.py", TILL)
    tool = {"name": "add", "description": "Adds n.", "parameters": {"type": "object"}}
    tool["parameters"]["properties"] = {"n": {"type": "integer"}}
    calls = [
        {
            "id": f"call{n}",
            "category": "odd" if n % 2 else "even",
            "prompt": f"Add {n}, {SECRET}.",
            "tools": [tool],
            "calls": [{"name": "add", "arguments": {"n": n}}],
        }
        for n in range(5, 11)
    ]
    jobs = [
        {
            "id": f"job{n}",
            "prompt": f"Put {n} in the till, {SECRET}.",
            "state": {"total": 0},
            "checks": [
                {"name": "used the till", "called": "add"},
                {"name": "right total", "weight": 3, "state": "total", "equals": n},
            ],
            "reference": {"calls": [{"name": "add", "arguments": {"n": n}}]},
        }
        for n in (7, 8)
    ]
    tasks = {
        "calls": {"path": str(project.write("calls.yaml", json.dumps(calls))), "pass_mark": 0.8},
        "jobs": {
            "format": "agent",
            "path": str(project.write("jobs.yaml", json.dumps(jobs))),
            "environment": f"{till}:Till",
            "max_turns": 3,
        },
    }
    models = {"clerk": {"python": f"{till}:Clerk"}, "adder": toy("Assistant", speaks="json")}
    project.suite(models, {"cost": {}}, data={}, tasks=tasks, **more)
    return project


@pytest.fixture(scope="package")
def text_run(tmp_path_factory):
    return _text_project(tmp_path_factory.mktemp("text")).run()


@pytest.fixture(scope="package")
def private_run(tmp_path_factory):
    return _text_project(tmp_path_factory.mktemp("private"), private=True).run()


@pytest.fixture(scope="package")
def series_run(tmp_path_factory):
    """Each checkpoint holds the share of positions in which it plays an illegal move."""
    project = Project(tmp_path_factory.mktemp("series"))
    for step, illegal in (500, 0.6), (1000, 0.3), (2000, 0.025), (10000, 0.0):
        project.write(f"step-{step}.txt", str(illegal))
    series = toy("Grabber") | {"path": str(project.folder / "step-*.txt")}
    project.suite({"run": series}, {"legality": {}})
    return project.run()


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="package")
def shared_tab(browser):
    """A new one costs more than most tests do."""
    return browser.new_page()


@pytest.fixture
def open_page(browser, shared_tab):
    """Opens an address, and fails on any script error, dialog or request to somewhere else.

    With ``own_tab``, the options of a browser's context, it does not use the shared tab.
    """
    faults = []

    def opened(url, viewport=LAPTOP, color_scheme="light", own_tab=None):
        cleanup.close()
        page = shared_tab
        if own_tab is not None:
            page = cleanup.enter_context(browser.new_page(**own_tab))
        page.set_default_timeout(60_000)
        page.set_viewport_size(viewport)
        page.emulate_media(color_scheme=color_scheme)
        page.context.set_offline(url.startswith("file:"))
        cleanup.callback(page.goto, "about:blank")
        home = re.split("[#?]", url)[0]
        for event, listener in {
            "pageerror": lambda error: faults.append(error),
            "dialog": lambda dialog: faults.append(dialog),
            # The server refuses a bad move or model with status 400, which the browser logs.
            "console": lambda said: "status of 400" in said.text or faults.append(said.text),
            "request": lambda asked: asked.url.startswith(home) or faults.append(asked.url),
        }.items():
            page.on(event, listener)
            cleanup.callback(page.remove_listener, event, listener)
        page.goto(url)
        return page

    with contextlib.ExitStack() as cleanup:
        yield opened
    assert not faults


@pytest.fixture
def read(open_page):
    def opened(folder, address="", **options):
        url = (folder / "index.html").as_uri() + address
        return Reader(open_page(url, **options))

    return opened
