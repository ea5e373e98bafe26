"""The two sides of a change of protocol: their samplings, and recorded generations."""

import pytest
from stand_in_api import api, chat_reply
from support import command
from text_support import Desk

from pytest_rukh import evaluate
from pytest_rukh._core.errors import InputError


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def suite(desk, before, **more):
    cases = desk.write("q.jsonl", [{"prompt": f"q{n}", "accept": "a"} for n in range(8)])
    protocol = {"task": "t", "before": before, **more}
    return {"tasks": {"t": {"path": cases}}, "evals": {"protocols": [protocol]}}


@pytest.mark.slow
def test_before_and_the_control_have_their_own_samplings_and_rows_compare_by_name(desk, capsys):
    with api(lambda body: chat_reply("a" if body["temperature"] == 0.7 else "b")) as (url, _):
        temperatures = {"old": 0.2, "next": 0.7, "third": 1}
        models = {
            name: {"url": url, "model": "m", "sampling": {"temperature": temperature}}
            for name, temperature in temperatures.items()
        }
        keys = suite(desk, {"extends": "json", "sampling": "greedy"}, control="old")
        keys["evals"] |= {"twins": {}}
        report = evaluate(keys, models)
    assert [report.get("protocol.t", name).value for name in models] == [0, 1, 0]
    assert report.get("protocol.t.net", "next").value == 1
    report.save(desk.folder / "out")
    status, printed = command(capsys, "compare", desk.folder / "out", "--rows", "old", "next")
    assert status == 0 and "better" in printed
    _, printed = command(capsys, "compare", desk.folder / "out", "--rows", "old", "x")
    assert "known: next, old, third\n" in printed


def test_recorded_generations_are_compared_with_those_of_the_old_protocol(desk):
    def recorded(name, right):
        lines = [{"id": n + 1, "text": "a" if n < right else "b"} for n in range(8)]
        return {"generations": desk.write(f"{name}.jsonl", lines)}

    rights = {"new": 8, "new-0": 2, "other": 4, "other-0": 2}
    models = {name: recorded(name, right) for name, right in rights.items()}
    earlier = {"models": {"new": "new-0", "other": "other-0"}}
    report = evaluate(suite(desk, earlier, control="other"), models)
    assert [report.get(one, "new").value for one in ("protocol.t", "protocol.t.net")] == [0.75, 0.5]
    assert report.passed and report.get("protocol.t", "new-0").status == "n/a"
    assert (
        "cannot be asked again"
        in evaluate(suite(desk, "json"), models).get("protocol.t", "new").reason
    )
    with pytest.raises(InputError, match="there is no 'new-1'"):
        evaluate(suite(desk, {"models": {"new": "new-1"}}), models)
