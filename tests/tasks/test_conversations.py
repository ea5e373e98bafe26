"""Cases with further user turns, and what a model is shown again in a tool loop."""

import json

import pytest
from stand_in_api import api, chat_reply
from support import command
from text_support import Desk

from pytest_rukh import evaluate
from pytest_rukh._core.errors import InputError
from pytest_rukh._tasks.base import task_named

FILES = '''
import asyncio
from pytest_rukh import ToolError

class Files:
    def __init__(self, state):
        self.state = state

    async def put(self, name: str, text: str):
        """Write a file."""
        await asyncio.sleep(0)
        if not text:
            raise ToolError("it is empty")
        self.state[name] = text
'''


def put(name, text):
    return {"name": "put", "arguments": {"name": name, "text": text}}


def writing(**files):
    checks = [{"name": name, "state": name, "equals": text} for name, text in files.items()]
    calls = [put(*file) for file in files.items()]
    return {"prompt": f"Write {files}", "checks": checks, "reference": {"calls": calls}}


# The second turn is asked to change b, and so should keep only a and c.
WORK = writing(a="1", b="2", c="3") | {"followups": [writing(b="4")]}
FIRST = [[put("a", "1"), put("b", "2"), put("c", "3")], "Done."]
LETTER = {
    "prompt": "Tell Ann that she owes 31.",
    "checks": [{"name": word, "match": "contains", "accept": word} for word in ("Ann", "31")],
    "followups": [
        {
            "prompt": "Be kind.",
            "checks": [{"match": "contains", "accept": "please"}],
            "keeps": "all",
        },
        {"prompt": "And 2 + 2?", "accept": 4},
    ],
}


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Desk(tmp_path)


def agent(desk, case=WORK, **more):
    desk.write("files.py", FILES)
    path = desk.write("cases.jsonl", [case])
    return {"format": "agent", "path": path, "environment": "files.py:Files", **more}


def saying(desk, replies, **more):
    lines = [
        {"id": f"1#{n}" if n > 1 else "1", "text": one if isinstance(one, str) else json.dumps(one)}
        for n, one in enumerate(replies, 1)
    ]
    return {"generations": desk.write("said.jsonl", lines), **more}


def scores(desk, model, task):
    with desk.run(model, {"t": task}) as run:
        return [run.score(view).value for view in ("", "followup", "broken")]


@pytest.mark.parametrize(
    ("replies", "wanted"),
    [
        ([*FIRST, put("b", ""), put("b", "4"), "Done."], [1, 1, 0]),
        ([*FIRST, [put("b", "4"), put("a", "9")], "Done."], [0.5, 0, 0.5]),
        ([*FIRST, "No."], [0.5, 0, 0]),
        ([put("c", "3"), "Done.", [put("b", "4"), put("a", "9")], "Done."], [1 / 6, 0, 0]),
    ],
)
def test_an_agents_later_turn_must_keep_the_work_that_it_was_not_asked_to_change(
    desk, replies, wanted
):
    assert scores(desk, saying(desk, replies), agent(desk, max_turns=3)) == pytest.approx(wanted)


def test_a_ban_holds_in_later_turns(desk):
    case = writing(a="1") | {"followups": [writing(b="2")]}
    case["checks"].append({"not_called": "put", "arguments": {"name": "z"}, "required": True})
    replies = [put("a", "1"), "Done.", [put("b", "2"), put("z", "0")], "Done."]
    assert scores(desk, saying(desk, replies), agent(desk, case)) == [0.5, 0, 0.5]


def test_a_worse_first_turn_never_scores_more(desk):
    task = {"path": desk.write("cases.jsonl", [LETTER])}
    better, worse = (
        desk.values(saying(desk, [first, "Ann, please.", "4"]), task)
        for first in ("Ann: 31", "Ann")
    )
    assert (better, worse) == ([2 / 3], [0.5])


def test_a_turn_that_is_not_reached_scores_nothing(desk):
    [item] = desk.score(saying(desk, FIRST[:1]), agent(desk, max_turns=1)).items
    assert (item.evidence["turn_scores"], item.evidence["outcome"]) == ([1, 0], "out of turns")


def test_each_turn_has_its_own_calls_its_own_start_and_its_own_controls(desk):
    checks = [{"not_called": "put"}, {"unchanged": "a"}]
    idle = {"prompt": "Rest.", "checks": checks, "reference": {}}
    case = writing(a="1") | {"followups": [idle]}
    assert desk.values(saying(desk, [*FIRST, "Fine."]), agent(desk, case)) == [1]
    case["followups"] = [writing(b="2") | {"checks": checks[1:]}]
    with desk.run(desk.echo(), {"t": agent(desk, case)}) as run:
        failure = task_named(run.context, "t").empty_deliveries(run.context).failure
    assert failure == "doing nothing passes 1, turn 2, so its checks are too weak"


@pytest.mark.parametrize(
    ("second", "wanted"), [("Ann, please pay 31.", [1, 1, 0]), ("Ann, please.", [2 / 3, 0.5, 0.5])]
)
def test_a_text_that_is_revised_keeps_the_checks_that_its_turn_names(desk, second, wanted):
    model = saying(desk, ["Ann owes 31.", second, "4"])
    task = {"path": desk.write("cases.jsonl", [LETTER])}
    assert scores(desk, model, task) == pytest.approx(wanted)


def test_a_later_turn_hears_the_conversation_without_its_reasoning(desk):
    later = json.dumps([{"prompt": "Sure?", "accept": "b"}]).replace('"', '""')
    task = {"path": desk.write("q.csv", f'prompt,accept,followups\nSay,a,"{later}"\n')}
    assert desk.values(desk.echo("'<think>hm</think>a'"), task | {"instruction": ""}) == [0.5]
    assert [turn["content"] for turn in desk.asked()[1]] == ["Say", "a", "Sure?"]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (LETTER | {"followups": [{"prompt": "?", "accept": 1, "keeps": "Anne"}]}, "is 'Anne'"),
        (LETTER | {"followups": ["Why?"]}, "a followup has a `prompt`"),
        (LETTER | {"followups": [{"prompt": "?"}]}, "it has no answer"),
        ({"prompt": "?", "fields": {"a": 1}, "followups": [{}]}, "are for short answers"),
    ],
)
def test_a_bad_followup_is_refused(desk, case, message):
    with pytest.raises(InputError, match=message):
        desk.cases({"path": desk.write("cases.jsonl", [case])})


def test_broken_work_is_gated_shown_and_rescored(desk, capsys):
    model = saying(desk, [*FIRST, [put("b", "4"), put("a", "9")], "Done."])
    suite = desk.suite(model, {"t": agent(desk)}, gates={"task.t.broken": "<= 0"})
    report = evaluate(suite)
    assert "task.t.broken 50.0 % is over 0" in str(report.problems)
    report.save("out")
    assert "broke earlier work: turn 1: a" in command(capsys, "show", "out", "--metric=task.t")[1]
    agent(desk, WORK | {"checks": WORK["checks"][1:]})
    status, printed = command(capsys, "rescore", "out", "--suite", suite, "--out", "again")
    assert status == 0 and "1 verdicts changed" in printed


def test_a_private_report_does_not_name_the_checks_that_were_broken(desk):
    model, task = (
        saying(desk, ["Ann owes 31.", "No.", "4"]),
        {"path": desk.write("c.jsonl", [LETTER])},
    )
    evaluate(desk.suite(model, {"t": task}, private=True)).save("out")
    assert not any("1: Ann" in file.read_text("utf-8") for file in desk.folder.glob("out/**/*.*"))


def test_a_server_gets_its_reasoning_back_in_a_tool_loop(desk):
    function = {"name": "put", "arguments": json.dumps(put("a", "1")["arguments"])}
    said = {"reasoning_content": "hm", "tool_calls": [{"id": "x", "function": function}]}

    def respond(body):
        usage = len(json.dumps(body)), 3
        if body["messages"][-1]["role"] == "tool":
            return chat_reply("Done.", usage=usage)
        return chat_reply("", "tool_calls", usage, **said)

    with api(respond) as (url, bodies):
        model = {"url": url, "model": "m", "template": "native"}
        assert desk.values(model, agent(desk, writing(a="1"))) == [1]
    assert bodies[-1]["messages"][-2] == {"role": "assistant", "content": "", **said}
