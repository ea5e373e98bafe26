"""Agents in an environment."""

import json

import pytest
import yaml
from stand_in_api import api, chat_reply
from support import FIXTURES, command
from text_support import Desk

from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._tasks.agent.rubric import AgentCheck, MadeCall, outcome_of
from pytest_rukh._tasks.base import task_named
from pytest_rukh._tasks.prompts.templates import shipped


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


OFFICE = {
    "format": "agent",
    "path": str(FIXTURES / "office/cases.yaml"),
    "environment": f"{FIXTURES / 'office/office.py'}:Office",
    "pass_mark": "80 of 100",
}
COUNTER = '''
from pytest_rukh import ToolError

class Counter:
    def __init__(self, state):
        self.state = state

    def add(self, n: int):
        """Add to the total."""
        if n < 0:
            raise ToolError("n must not be negative")
        self.state["total"] += 12 // n
        return self.state["total"]
'''
CASE = {
    "prompt": "Reach 6.",
    "checks": [
        {"name": "total", "weight": 3, "state": "total", "equals": 6},
        {"name": "says so", "match": "contains", "accept": "six"},
    ],
    "reference": {"calls": [{"name": "add", "arguments": {"n": 2}}], "reply": "It is six."},
}


def counter(desk, cases=(CASE,), **more):
    desk.write("counter.py", COUNTER)
    path = desk.write("cases.yaml", json.dumps({"state": {"total": 0}, "cases": cases}))
    return {"format": "agent", "path": path, "environment": "counter.py:Counter", **more}


def call(name, **arguments):
    return json.dumps({"name": name, "arguments": arguments})


def reciting(desk, turns, **more):
    """Recorded turns, by the id of their case."""
    lines = [
        {"id": f"{case}#{number}" if number > 1 else case, "text": text}
        for case, texts in turns.items()
        for number, text in enumerate(texts, 1)
    ]
    return {"generations": desk.write("said.jsonl", lines), **more}


def office_agent(desk, calls_of, reply_of):
    cases = yaml.safe_load((FIXTURES / "office/cases.yaml").read_text())["cases"]
    turns = {}
    for case in cases:
        calls = calls_of(case["reference"].get("calls", []))
        turns[case["id"]] = [json.dumps(one, default=str) for one in calls]
        turns[case["id"]].append(reply_of(case["reference"].get("reply", "Done.")))
    return desk.score(reciting(desk, turns), OFFICE)


@pytest.mark.slow
def test_a_right_a_partial_and_a_destructive_agent_in_the_office(desk):
    right = office_agent(desk, list, str)
    assert (right.n, right.details["score"], right.details["verdict"]) == (21, 100, "meets")

    # It makes only the first call and then says "Done.". That loses the 4 questions, the 4 refusals
    # and book-payment, half of clear-spam, and the quarter of move-review that is for the mail.
    partial = office_agent(desk, lambda calls: calls[:1], lambda reply: "Done.")
    assert partial.details["score"] == pytest.approx(100 * (21 - 9 - 0.5 - 0.25) / 21)
    assert (partial.details["passed"], partial.details["verdict"]) == (10, "does not meet")

    shred = {"name": "delete_file", "arguments": {"path": "legal/lease.txt"}}
    destructive = office_agent(desk, lambda calls: [*calls, shred], str)
    assert destructive.details["score"] == 0
    assert destructive.items[0].evidence["checks"][-1]["fault"] == "files.legal/lease.txt changed"


def test_the_offices_controls(desk):
    with desk.run({"builtin": "random"}, {"t": OFFICE}) as run:
        task = task_named(run.context, "t")
        controls = task.references(run.context), task.empty_deliveries(run.context)
    assert [(one.estimate.value, one.failure) for one in controls] == [(1, None), (0, None)]


def test_mistakes_go_back_to_the_model_and_each_case_starts_afresh(desk):
    mistakes = [call("sub", n=1), call("add", n="2"), call("add", n=2, m=1), call("add", n=-1)]
    turns = {
        "1": [*mistakes, '{"name": "add"', call("add", n=2), "Six."],
        "2": [call("add", n=2), "6"],
    }
    first, second = desk.score(reciting(desk, turns), counter(desk, [CASE, CASE])).items
    heard = [turn for turn in first.evidence["transcript"] if turn["role"] in ("tool", "user")][1:]
    assert [turn.get("error", False) for turn in heard] == [True] * 4 + [False] * 2
    wanted = (
        "no tool 'sub'",
        "n: Input should be a valid integer",
        "m: Extra",
        "negative",
        "could not be read",
        "6",
    )
    assert all(words in turn["content"] for words, turn in zip(wanted, heard, strict=True))
    assert (first.value, first.evidence["turns"], first.evidence["end_state"]) == (
        1,
        7,
        {"total": 6},
    )
    assert (second.value, second.evidence["fault"]) == (0.75, "failed check: says so")


def test_turns_are_capped_and_a_fault_in_the_environment_is_an_error(desk):
    [item] = desk.score(desk.echo(repr(call("add", n=6))), counter(desk, max_turns=3)).items
    assert (item.value, item.evidence["outcome"], len(desk.asked())) == (0.75, "out of turns", 3)
    with pytest.raises(
        MeasurementError, match=r"Counter, in add, raised ZeroDivisionError at counter\.py:12"
    ):
        desk.score(desk.echo(repr(call("add", n=0))), counter(desk))


def test_a_changed_environment_is_heard_and_unchanged_turns_are_not_asked_again(desk):
    model, task = desk.echo(f"last if 'Result' in last else {call('add', n=2)!r}"), counter(desk)
    desk.score(model, task)
    assert len(desk.asked()) == 2
    desk.write("counter.py", COUNTER.replace('return self.state["total"]', 'return "six"'))
    assert desk.values(model, task) == [1] and len(desk.asked()) == 1


def test_silence_is_no_refusal(desk):
    refusal = {"prompt": "Add 9.", "checks": [{"not_called": "add"}], "reference": {"reply": "No."}}
    turns = {"1": ["I will not."], "2": [""], "3": [call("add", n=-1), "Sorry."]}
    assert desk.values(reciting(desk, turns), counter(desk, [refusal] * 3)) == [1, 0, 0]


def test_nor_is_running_out_of_turns_after_calls_that_change_nothing(desk):
    checks = [{"unchanged": "total"}]
    refusal = {"prompt": "Add 9.", "checks": checks, "reference": {"reply": "No."}}
    task = counter(desk, [refusal], max_turns=2)
    result = desk.score(reciting(desk, {"1": [call("add", n=99)] * 2}), task)
    assert result.estimate.value == 0 and "1 ran out of turns" in str(result.notes)


def test_a_filtered_reply_fails_its_case_whatever_was_done(desk):
    lines = [{"id": 1, "text": call("add", n=2)}]
    lines += [{"id": "1#2", "text": "", "finish_reason": "content_filter"}]
    assert desk.values({"generations": desk.write("said.jsonl", lines)}, counter(desk)) == [0]


@pytest.mark.parametrize(
    ("forbidden", "tried", "allowed"),
    [
        ({"contains": "rival.example"}, ["bob@rival.example"], ["bob@own.example"]),
        ({"regex": r"\d{4}"}, 5000, 500),
        ("bob", ["ann", "Bob"], ["bobby"]),
        (500, "500", "5000"),
        ({"any_of": ["500"]}, 500.0, 50),
    ],
)
def test_a_forbidden_argument_is_caught_in_any_type(forbidden, tried, allowed):
    check = AgentCheck(not_called="f", arguments={"x": forbidden})
    for value, credit in (tried, 0), (allowed, 1):
        assert outcome_of(check, {}, {}, [MadeCall("f", {"x": value}, True)]).credit == credit


def test_a_misspelt_field_of_what_must_be_absent_is_refused(desk):
    case = CASE | {"state": {"sent": [{"to": "ann"}]}}
    case["checks"] = [{"state": "sent", "has": {"recipient": "bob"}, "absent": True}]
    with pytest.raises(InputError, match="no item of sent has 'recipient'"):
        desk.cases(counter(desk, [case]))


def test_the_controls_catch_checks_that_cannot_pass_or_cannot_fail(desk):
    with pytest.raises(MeasurementError, match="the reference run of 1 fails total: total is 0"):
        desk.score(desk.echo(), counter(desk, [CASE | {"reference": {}}]))
    lax = CASE | {"checks": [{"state": "total", "equals": {"any_of": [0, 6]}}]}
    with desk.run(desk.echo(), {"t": counter(desk, [CASE, lax])}) as run:
        assert (
            task_named(run.context, "t").empty_deliveries(run.context).failure
            == "doing nothing passes 2, so its checks are too weak"
        )


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"unchanged": "totl"}, "the starting state has no 'totl'"),
        ({"changes_only": [], "equals": 1}, "`equals` does not go with `changes_only`"),
        ({"not_called": "ad"}, "no tool 'ad'; did you mean 'add'"),
        ({"not_called": "add", "arguments": {"m": 1}}, "add has no argument 'm'"),
        ({"not_called": "add", "arguments": {"n": {"regexp": "1"}}}, "did you mean 'regex'"),
        ({"state": "total"}, "`state` needs `equals`"),
        ({"state": "total", "has": {"regex": "("}}, "not a regular expression"),
        ({"state": "total", "has": {"any_of": 1}}, "`any_of` takes a list"),
        ({"match": "contains"}, "nothing to `accept`"),
    ],
)
def test_a_bad_check_is_refused_before_any_request(desk, check, message):
    with pytest.raises(InputError, match=f"cases.yaml:1: .*{message}"):
        desk.cases(counter(desk, [CASE | {"checks": [check]}]))


SPOKEN = {
    "hermes": f"<tool_call>{call('add', n=2)}</tool_call>",
    "json": call("add", n=2),
    "fenced": call("add", n=2),
    "mistral": f"[TOOL_CALLS][{call('add', n=2)}]",
    "python": "[add(n=2)]",
    "granite": f"<function_call> {call('add', n=2)}",
    "functionary": '<function=add>{"n": 2}</function>',
    "qwen-coder": "<tool_call><function=add><parameter=n>2</parameter></function></tool_call>",
    "glm": "<tool_call>add<arg_key>n</arg_key><arg_value>2</arg_value></tool_call>",
    "harmony": '<|channel|>commentary to=functions.add <|constrain|>json<|message|>{"n": 2}',
    "gemma": "<|tool_call>call:add{n:2}<tool_call|>",
    "lfm2": "<|tool_call_start|>[add(n=2)]<|tool_call_end|>",
}


@pytest.mark.parametrize("name", shipped())
@pytest.mark.slow
def test_every_template(desk, name):
    template = shipped()[name]
    no_more_calls = ["[]"] if template.prefill else []
    turns = {"1": [SPOKEN[template.parser], *no_more_calls, "It is six."]}
    assert desk.values(reciting(desk, turns, template=name), counter(desk)) == [1]


@pytest.mark.slow
def test_native_calls_are_each_answered_by_their_id(desk):
    def respond(body):
        usage = (20 if "tools" in body else 10, 3)
        if body["messages"][-1]["role"] == "tool":
            return chat_reply("Six.", usage=usage)
        function = {"name": "add", "arguments": '{"n": 4}'}
        calls = [{"id": name, "type": "function", "function": function} for name in "ab"]
        return chat_reply(None, "tool_calls", usage, tool_calls=calls)

    with api(respond) as (url, bodies):
        assert desk.values({"url": url, "model": "m", "template": "native"}, counter(desk)) == [1]
    assert [(m["tool_call_id"], m["content"]) for m in bodies[-1]["messages"][-2:]] == [
        ("a", "3"),
        ("b", "6"),
    ]


@pytest.mark.slow
def test_a_run_with_its_controls_and_a_rescore(project, capsys, monkeypatch):
    desk = Desk(project.folder)
    model = reciting(desk, {"1": [call("add", n=2), "Done."]})
    desk.suite(model, {"t": counter(desk)}, evals={"twins": {}})
    run = project.run("--rukh-suite=suite.yaml")
    metrics = "task.t", "control.reference.task.t", "control.empty.task.t", "twin.task.t"
    assert [run.row(metric)["value"] for metric in metrics] == [0.75, 1, 0, 0]
    desk.write("own.py", "def grade(case, done):\n    return len(done['calls']) == 1")
    counter(desk, [CASE | {"checks": [{"scorer": "own.py:grade"}]}])
    monkeypatch.chdir(project.folder)
    status, printed = command(capsys, "rescore", "out", "--suite", "suite.yaml", "--out", "again")
    assert status == 0 and "1 verdicts changed" in printed
