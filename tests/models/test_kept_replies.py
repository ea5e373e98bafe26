"""No reply is paid for twice, none is stale, and what they cost is counted."""

import json

import pytest
from stand_in_api import api, chat_reply
from text_support import Desk

from pytest_rukh._core.errors import MeasurementError, NotApplicable
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Template
from pytest_rukh._tasks.generate import reply_to_prompts


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


WARM = {"temperature": 1}
PRICE = {"input": 2000, "output": 10_000}  # so that a reply of 10 and 3 tokens costs 0.05
TOOL_CASE = {"prompt": "Q", "tools": [{"name": "f"}], "calls": []}


def questions(desk, count, first=()):
    texts = [*first, *(f"Q{n}" for n in range(count))]
    return {"path": desk.write("q.jsonl", [{"prompt": text, "accept": "yes"} for text in texts])}


def function(desk, stub="def f():\n"):
    line = {
        "task_id": "f",
        "prompt": stub,
        "entry_point": "f",
        "canonical_solution": "    return 1",
    }
    line["test"] = "def check(f):\n    assert f() == 1"
    return {"format": "humaneval", "path": desk.write("f.jsonl", [line]), "sandbox": "none"}


def generate(desk, kind, setting):
    """Asks for a task's replies, in a run of their own."""
    if "weights" in setting:
        desk.write("weights", setting["weights"])
    case = {
        "answer": {"prompt": "Q", "accept": "x"},
        "letter": {"prompt": "Q", "options": ["x", "y"], "answer": "x"},
        "weighed": {"prompt": "Q", "options": ["x", "y"], "answer": "x"},
        "tools": TOOL_CASE,
        "code": {},
    }[kind] | setting.get("case", {})
    task = {"path": desk.write("q.jsonl", [case])}
    task = function(desk, **setting.get("case", {})) if kind == "code" else task
    task |= {"choose_by": "log_probability"} if kind == "weighed" else {}
    model = desk.echo(setting.get("says", "'x'"), template=setting.get("template"))
    suite = {"seed": setting.get("seed", 1), "samplings": {"s": setting.get("sampling", WARM)}}
    with desk.run(model, {"t": task | setting.get("task", {})}, **suite) as run:
        run.generations(replica=setting.get("replica", 0))
    return len(desk.asked())


ANY_MODEL = [{"weights": "new"}, {"says": "'y'"}, {"replica": 1}, {"template": {"raw": {}}}]
ANY_MODEL += [{"template": {"reasoning": {"chat_options": {"a": 1}}}}]
GENERATED = [*ANY_MODEL, {"seed": 2}, {"task": {"max_tokens": 7}}, {"task": {"passes": 2}}]
GENERATED += [
    {"sampling": one}
    for one in ({}, {"temperature": 2}, WARM | {"top_k": 5}, WARM | {"top_p": 0.5})
]
GENERATED += [{"template": {key: 1}} for key in ("presence_penalty", "frequency_penalty")]
ASKED = [{"case": {"prompt": "R"}}, {"case": {"document": "echo.py"}}]
CHANGES = {
    "answer": [
        *GENERATED,
        *ASKED,
        {"task": {"instruction": "Say:"}},
        {"template": {"stop": ["."]}},
    ],
    "letter": [*GENERATED, *ASKED, {"case": {"options": ["x", "z"]}}],
    "weighed": [*ANY_MODEL, *ASKED, {"case": {"options": ["x", "z"]}}],
    "tools": [
        *GENERATED,
        *ASKED,
        {"case": {"tools": [{"name": "g"}]}},
        {"template": {"prefill": "["}},
    ],
    "code": [*GENERATED, {"case": {"stub": "def f(): #\n"}}, {"task": {"style": "completion"}}],
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", CHANGES)
def test_every_input_that_can_change_a_reply_asks_again(desk, kind):
    assert (generate(desk, kind, {}), generate(desk, kind, {"task": {"pass_mark": 1}})) == (1, 0)
    for change in CHANGES[kind]:
        assert generate(desk, kind, change) == 1, change
        desk.write("weights", "")
    assert generate(desk, kind, {}) == 0


@pytest.mark.parametrize("kind", ["answer", "code"])
def test_nor_are_two_rows_of_one_run_mixed_up(desk, kind):
    task = function(desk) if kind == "code" else questions(desk, 1)
    with desk.run(desk.echo(), {"t": task, "u": task | {"max_tokens": 9}}) as run:
        for name, changes in [
            ("t", {}),
            ("u", {}),
            ("t", {"seed": 7}),
            ("t", {"replica": 1}),
            ("t", {"sampling": Sampling()}),
            ("t", {"template": Template(presence_penalty=1)}),
        ]:
            run.generations(name, **{"sampling": Sampling(**WARM)} | changes)
            assert len(desk.asked()) == 1


def test_a_served_reply_is_kept_by_its_request_and_its_model(desk):
    with api(lambda body: chat_reply("yes")) as (url, bodies):
        model, task = {"url": url, "model": "m", "revision": "1"}, questions(desk, 1)

        def sent(changes, **suite):
            bodies.clear()
            desk.score(model | changes, task, **{"samplings": {"s": WARM}} | suite)
            return len(bodies)

        assert [sent({}), sent({"price": PRICE, "concurrency": 2}, evals={"cost": {}})] == [1, 0]
        assert sent({"revision": "2"}) == sent({"options": {"user": "a"}}) == 1
        assert sent({}, seed=2) == sent({}, samplings={"s": {"temperature": 2}}) == 1


@pytest.mark.parametrize("sampling", [{}, WARM])
@pytest.mark.slow
def test_a_case_inserted_at_the_top_costs_one_request(desk, sampling):
    def quiz(numbers):
        cases = [{"prompt": f"Q{n}", "options": list("wxyz"), "answer": "w"} for n in numbers]
        return {"path": desk.write("q.jsonl", cases)}

    with api(lambda body: chat_reply("A")) as (url, bodies):
        for model in desk.echo("'A'"), {"url": url, "model": "m", "revision": "1"}:
            for numbers in range(1, 41), range(41):
                desk.score(model, quiz(numbers), samplings={"s": sampling})
        assert len(desk.asked()) == len(bodies) == 41


def test_an_unfinished_run_is_resumed_without_a_revision_and_a_finished_one_is_not(desk):
    def respond(body):
        return (400, {"error": "down"}) if len(bodies) == 34 else chat_reply("yes")

    with api(respond) as (url, bodies):
        model, tasks = {"url": url, "model": "m"}, {"t": questions(desk, 40)}
        with pytest.raises(MeasurementError, match="down"):
            desk.score(model, tasks["t"])
        with desk.run(model, tasks) as run:
            assert run.score().estimate.value == 1 and len(bodies) == 41
        desk.score(model, tasks["t"])
        assert len(bodies) == 81


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.slow
def test_a_budget_stops_the_run_and_keeps_what_was_paid_for(desk, concurrency):
    with api(lambda body: chat_reply("yes")) as (url, bodies):
        model = {"url": url, "model": "m", "price": PRICE, "concurrency": concurrency}
        tasks = {"t": questions(desk, 20), "u": questions(desk, 20) | {"max_tokens": 9}}
        stopped = pytest.raises(MeasurementError, match=r"budget of 1\.26, with 1\.25 spent")
        with stopped, desk.run(model | {"budget": 1.26}, tasks) as run:
            assert run.score().estimate.value == 1
            run.score(task="u")
        assert len(bodies) == 25
        with desk.run(model | {"budget": 0.75}, tasks) as run:
            assert run.cost("money") == run.cost("money", "u") == pytest.approx(1)
        assert len(bodies) == 40


def test_tokens_money_and_reasoning(desk):
    def respond(body):
        reply = chat_reply("yes", usage=(10, 30), reasoning_content="Let me see.")
        reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": 25}
        return reply

    with api(respond) as (url, _):
        model, task = {"url": url, "model": "m", "price": PRICE}, questions(desk, 3) | {"passes": 2}
        with desk.run(model, {"t": task}, samplings={"s": WARM}) as run:
            tokens = [run.cost(f"{kind}_tokens") for kind in ("input", "output", "reasoning")]
            assert tokens == [60, 180, 150] and run.cost("money") == pytest.approx(6 * 0.32)
            assert run.score().items[0].evidence["replies"][0]["reasoning"] == "Let me see."
    with desk.run(desk.echo(), {"t": task}) as run:
        for quantity, reason in ("money", "no `price`"), ("input_tokens", "does not report"):
            with pytest.raises(NotApplicable, match=reason):
                run.cost(quantity)


def test_concurrency_changes_no_record_and_a_refusal_voids_only_its_case(desk):
    def respond(body):
        if body["messages"][0]["content"].startswith("Q3\n"):
            return chat_reply("", "content_filter")
        return chat_reply("yes" if body["seed"] % 2 else "no")

    with api(respond) as (url, _):
        task, model = questions(desk, 40), {"url": url, "model": "m"}
        one, many = (
            desk.score(model | {"concurrency": n}, task, samplings={"s": WARM}) for n in (1, 16)
        )
    assert one == many and 0 < one.estimate.value < 1
    assert one.flag == "requests that a content filter refused count as failed (1): 4"


@pytest.mark.slow
def test_code_gets_passes_and_the_time_to_a_right_solution(desk):
    answers = iter(["    return 0", "    return 1", "    return 2"])
    with api(lambda body: chat_reply(next(answers))) as (url, _):
        tasks = {"t": function(desk) | {"passes": 3}}
        with desk.run({"url": url, "model": "m"}, tasks, samplings={"s": WARM}) as run:
            values = [run.score(view).estimate.value for view in ("", "any", "all", "majority")]
            assert values == [1 / 3, 1, 0, 0]
            seconds = [request.timing["seconds"] for request in run.generations().requests]
            assert run.cost("seconds_to_solve") == pytest.approx(sum(seconds[:2]))


def test_a_tests_own_prompts_are_answered_once(desk):
    chat = [{"role": "user", "content": "b"}]
    for asked, new in (["a", chat], 2), (["c", "a", chat], 1):
        with desk.run(desk.echo("json.dumps(prompt)"), {"t": questions(desk, 1)}) as run:
            replies = reply_to_prompts(run.subject(), asked, Sampling())
        assert [json.loads(reply) for reply in replies] == asked and len(desk.asked()) == new


@pytest.mark.slow
def test_chess_is_kept_and_costs_what_the_server_billed(project):
    def respond(body):
        return chat_reply("Final Answer: e4", usage=(len(body["messages"][-1]["content"]), 3))

    with api(respond) as (url, bodies):
        served = {"url": url, "model": "m", "api": "chat", "price": {"input": 1, "output": 2}}
        served |= {"revision": "1", "max_plies": 20, "concurrency": 4}
        models = {"api": served | {"budget": 0.002}, "random": {"builtin": "random"}}
        evals = {"accuracy": {}, "cost": {}, "matches": [{"a": "random", "b": "api", "games": 2}]}
        positions = {"count": 20, "pool": 30}
        project.suite(models, evals, positions=positions)
        assert "stopped at its budget" in project.run("-n2", "-k", "match", status=1).output
        assert 0 < sum(len(body["messages"][-1]["content"]) + 6 for body in bodies) <= 2200
        project.suite(models | {"api": served}, evals, positions=positions)
        run = project.run()
    assert len({json.dumps(body) for body in bodies}) == len(bodies) > 20
    read = sum(len(body["messages"][-1]["content"]) for body in bodies)
    assert run.row("cost.chess.input_tokens", "api")["value"] == read
    assert run.row("cost.chess.money", "api")["value"] == pytest.approx(
        (read + 6 * len(bodies)) / 1e6
    )
    assert run.row("cost.chess.money", "random")["status"] == "n/a"


def test_a_reply_that_a_filter_ends_counts_against_the_budget(desk):
    with api(lambda body: chat_reply("", "content_filter")) as (url, bodies):
        model = {"url": url, "model": "m", "price": PRICE, "budget": 0.2}
        with pytest.raises(MeasurementError, match="stopped at its budget"):
            desk.score(model, questions(desk, 20))
    assert len(bodies) == 4
