"""How a server's faults are met. A real server is used in ``test_families.py``."""

import json

import pytest
from stand_in_api import said, server

pytestmark = pytest.mark.slow

KEY = "sk-0123456789-not-a-real-key"


def ask(project, script, status=0, **more):
    games = project.write("g.pgn", "1. e4 e5 2. Nf3 Nc6 3. Bb5 *\n")
    with server(script) as (url, requests):
        model = {"url": url, "model": "m", "retries": 2, "timeout_s": 1.5, **more}
        project.suite({"api": model}, {"legality": {}}, data={"games": str(games)}, positions="all")
        return project.run(status=status, env={"MY_KEY": KEY, "OPENAI_API_KEY": KEY}), requests


def test_limits_and_timeouts_are_retried_but_a_wrong_answer_is_not(project):
    script = [(429, {}), None, said(" e5 2."), said(" Ke3"), said(" N", "length"), said(" 1-0")]
    run, requests = ask(project, script)
    verdicts = [record["evidence"]["verdict"] for record in run.records("legality")]
    assert verdicts == ["legal", "illegal", "cut short", "not a move"] and len(requests) == 6
    assert all(header is None and body["temperature"] == 0 for header, body in requests)


def test_a_chat_answer_is_read_after_its_marker(project):
    replies = ["Not d5. **Final Answer:** e5", "Final Answer: Nf3.", "Nc6", "Let me think"]
    run, requests = ask(project, [*map(said, replies[:3]), said(replies[3], "length")], api="chat")
    verdicts = [record["evidence"]["verdict"] for record in run.records("legality")]
    assert verdicts == ["legal", "legal", "not a move", "cut short"]
    assert "You play Black" in requests[0][1]["messages"][0]["content"]


@pytest.mark.parametrize("fault", [(429, {}), (401, {"error": f"bad key {KEY}"}), {"choices": []}])
def test_a_failing_server_is_an_error_and_never_an_illegal_move(project, fault):
    run, requests = ask(project, [said(" e5"), fault], status=1, key_env="MY_KEY")
    assert (run.row("legality")["status"], run.row("legality")["value"]) == ("error", None)
    assert requests[0][0] == f"Bearer {KEY}" and len(requests) <= 4
    assert KEY not in run.output and KEY.encode() not in b"".join(run.files().values())


def test_native_tool_calls_over_two_steps(project):
    def called(tokens):
        call = {"id": "1", "function": {"name": "math_add", "arguments": '{"n": 1}'}}
        choice = {"message": {"content": None, "tool_calls": [call]}, "finish_reason": "tool_calls"}
        return {"choices": [choice], "usage": {"prompt_tokens": tokens}}

    steps = [{"calls": [{"name": "math.add", "arguments": {"n": 1}}], "result": 2}, {"calls": []}]
    case = {"prompt": "Add 1", "tools": [{"name": "math.add"}], "steps": steps}
    tasks = {"t": {"path": str(project.write("t.jsonl", json.dumps(case)))}}
    with server([called(50), called(9), called(50), said("It is 2.")]) as (url, requests):
        project.suite({"api": {"url": url, "model": "m", "template": "native"}}, {}, tasks=tasks)
        assert project.run().row("task.t")["value"] == 1
    last = requests[-1][1]
    assert last["tools"][0]["function"]["name"] == "math_add"
    assert last["messages"][-1] == {"role": "tool", "tool_call_id": "1", "content": "2"}
