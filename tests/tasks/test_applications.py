"""The prompt, or the application, as the thing under test."""

import asyncio
import json

import pytest
from support import command
from text_support import Desk

from pytest_rukh import evaluate
from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._models.language.cached import Expense
from pytest_rukh._tasks.cost import latency
from pytest_rukh._tasks.generate import Generations

CITIES = "City,Country\nOslo,Norway\nLima,Peru\n"
TASK = {"path": "cities.csv", "columns": {"accept": "Country"}}
APP = """
import json, pathlib, sys

{kind} answer(prompt):
    with pathlib.Path(__file__).with_name("asked.log").open("a") as log:
        print(json.dumps(prompt), file=log)
    return {reply}
"""


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    desk = Desk(tmp_path)
    desk.write("cities.csv", CITIES)
    return desk


def app(desk, reply="'Norway'", kind="def", **more):
    desk.write("app.py", APP.format(kind=kind, reply=reply))
    return {"function": "app.py:answer", "wording": "Country of {City}?", **more}


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_gets_its_wording_and_is_reused_only_under_a_revision(desk, kind):
    for revision, asked in (None, 2), (None, 2), ("1", 2), ("1", 0), ("2", 2):
        assert desk.values(app(desk, kind=kind, revision=revision), TASK) == [1, 0]
        assert desk.asked() == ["Country of Oslo?", "Country of Lima?"][:asked]
    assert desk.values(app(desk, "'Peru'", kind, revision="2"), TASK) == [0, 1]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("None", "on case 1, the function gave a NoneType"),
        ("1 / 0", r"on case 1, the function raised ZeroDivisionError at app\.py:7"),
        ("sys.exit(3)", r"it called exit\(3\)"),
        ("await __import__('asyncio').Event().wait()", "no answer within 0.5 s"),
    ],
)
def test_a_function_that_fails_is_an_error_and_no_wrong_answer(desk, reply, message):
    with pytest.raises(MeasurementError, match=message):
        desk.score(app(desk, reply, "async def", timeout_s=0.5 if "await" in reply else 60), TASK)


def test_a_function_is_asked_in_every_pass_and_hears_a_chat_as_text(desk):
    chat = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
    task = {"path": desk.write("chat.jsonl", [{"prompt": chat, "accept": "x"}]), "passes": 2}
    desk.score(app(desk, wording="{prompt}!"), task)
    assert desk.asked() == ["User: Hi\n\nAssistant: Hi\n\nUser: Hi!\n\nAssistant:"] * 2


def test_evaluate_takes_functions_also_inside_a_running_loop_and_times_each_case(desk):
    loops = set()

    async def peru(prompt):
        loops.add(asyncio.get_running_loop())
        return "Peru" if prompt == "Lima?" else "Norway"

    async def notebook():
        suite = {"tasks": {"t": TASK | {"wording": "{city}?"}}, "evals": {"cost": {}}}
        return evaluate(suite, {"a": peru, "b": lambda _: "Chile", "c": desk.echo()})

    report = asyncio.run(notebook())
    assert [report.get("task.t", name).value for name in "ab"] == [1, 0] and len(loops) == 1
    assert report.get("cost.t.latency_p95", "a").n == 2
    assert "in batches" in report.get("cost.t.latency_median", "c").reason


def test_a_changed_wording_keeps_the_edition_and_is_gated_case_by_case(desk):
    desk.write("cities.csv", "City,Country\n" + "".join(f"c{n},x{n}\n" for n in range(12)))

    def run(wording, baseline):
        model = app(desk, "prompt.replace('Country of c', 'x')", wording=wording)
        suite = {"tasks": {"t": TASK}, "gates": {"task.t": "no regression"}}
        return evaluate(suite, {"app": model}, baseline=baseline)

    [problem] = run("Where is {City}", run("Country of {City}", "none")).problems
    assert "task.t of app@greedy regressed by" in problem


def test_an_edited_column_that_only_a_wording_shows_is_no_change_of_the_model(desk):
    def run(hint, baseline):
        desk.write("q.csv", f"prompt,Hint,accept\nWhere?,{hint},Peru\n")
        model = {"function": str.title, "wording": "{Hint}"}
        return evaluate({"tasks": {"t": {"path": "q.csv"}}}, {"m": model}, baseline=baseline)

    [problem] = run("peru", run("Lima", None)).problems
    assert "the column 'hint', which its wording shows, has changed" in problem


def test_a_rescored_baseline_still_shows_an_edited_column(desk, capsys):
    suite = {"models": {"m": app(desk, wording="{Hint}")}, "tasks": {"t": {"path": "q.csv"}}}
    desk.write("s.yaml", json.dumps(suite))
    desk.write("q.csv", "prompt,Hint,accept\nWhere?,Lima,Peru\n")
    evaluate("s.yaml").save("first")
    assert command(capsys, "rescore", "first", "--out", "again")[0] == 0
    desk.write("q.csv", "prompt,Hint,accept\nWhere?,peru,Peru\n")
    [problem] = evaluate("s.yaml", baseline="again").problems
    assert "the column 'hint', which its wording shows, has changed" in problem


def test_a_wording_reaches_examples_and_mapped_columns_and_leaves_json_alone(desk):
    desk.write("q.csv", "Question,Unit,Answer\nFar?,km,1\nLong?,,2\n")
    wording = '{question} [{Unit}] {"n": {"m": 1}} {{x}}'
    task = {"path": "q.csv", "few_shot": {"path": "q.csv", "count": 1}, "limit": 1}
    desk.score(desk.echo(wording={"t": wording}), task)
    rest = ' {"n": {"m": 1}} {x}'
    assert [m["content"] for m in desk.asked()[0]] == ["Long? []" + rest, "2", "Far? [km]" + rest]


def test_the_edition_holds_a_tasks_wording_and_the_columns_of_a_file_without_prompts(desk):
    def instrument(task, wording):
        with desk.run(app(desk, wording=wording), {"t": task}) as run:
            return run.instrument

    first = instrument(TASK, "{City}?")
    assert first == instrument(TASK, "In {City}?") != instrument(TASK | {"wording": "{City}"}, None)
    desk.write("cities.csv", CITIES.replace("Oslo", "Bergen"))
    assert first != instrument(TASK, "{City}?")


@pytest.mark.parametrize(
    ("wording", "message"),
    [
        ("{Cty}?", "no column 'Cty'.*known: City, prompt"),
        ("{City} is in {Country}", "'Country', or it holds the answer"),
        ("{{City}}", "names no column"),
        ({"tt": "{City}"}, "no prompt.*or give a `wording`; the columns found are 'City'"),
        ({"t": "{City}", "tt": "{City}"}, "'tt' is no task"),
    ],
)
def test_a_bad_wording_is_refused_before_any_work(desk, wording, message):
    with pytest.raises(InputError, match=message):
        desk.score(app(desk, wording=wording), TASK)
    assert not desk.asked()


def test_latency_adds_up_a_cases_turns_and_its_interval_is_of_order_statistics():
    names = [str(n) for n in range(1, 101)]
    spent = [
        Expense(n + turn, "", [], {"seconds": int(n) / 2}) for n in names for turn in ("", "#2")
    ]
    assert latency(0.5, Generations([], [spent]), names).estimate == pytest.approx((50.5, 40, 61))
    assert latency(0.95, Generations([], [spent]), names).value == pytest.approx(95.05)
    assert latency(0.95, Generations([], [spent[:20]]), names).low is None
