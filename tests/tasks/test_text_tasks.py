"""Text tasks, run as a user runs them."""

import json
import random

import pytest
import torch
from support import command, open_checkpoint, shared, toy

from pytest_rukh._cli.commands.probe import syntax_of
from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._models.language.base import Limits, Request
from pytest_rukh._suite.sampling import Sampling

ADD = {"name": "add", "parameters": {"properties": {"n": {"type": "integer"}}}}
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def lines(project, name, rows):
    return str(project.write(name, "".join(json.dumps(row) + "\n" for row in rows)))


def adding(n):
    return [{"name": "add", "arguments": {"n": n}}]


def sums(project, count=12):
    rows = [
        {"id": n, "prompt": f"Add {n}", "tools": [ADD], "calls": adding(n)} for n in range(count)
    ]
    return lines(project, "sums.jsonl", rows)


def text_suite(project, models, tasks, evals=None, **more):
    project.suite(models, evals or {}, tasks=tasks, data={}, engine="/no/engine", **more)


def test_recorded_generations_repair_pass_marks_and_rescoring(project, capsys, monkeypatch):
    def call(n, wrap="{}"):
        return "<tool_call>" + wrap.format(json.dumps(adding(n)[0])) + "</tool_call>"

    texts = [call(0), call(1, "```json\n{}\n```"), call(99), "I cannot.", "<tool_call>{", call(5)]
    saved = [{"id": n, "text": text} for n, text in enumerate(texts)]
    saved[5]["finish_reason"] = "length"
    models = {"saved": {"generations": lines(project, "out.jsonl", saved), "template": "hermes"}}
    models["chess"] = {"builtin": "random", "gates": {"task.sums": "exempt"}}
    tasks = {"sums": {"path": sums(project, 6), "pass_mark": "2 of 6"}}
    text_suite(project, models, tasks, {"entropy": {}}, gates={"task.sums": ">= 0.3"})
    run = project.run(status=1)
    row, repaired = run.row("task.sums", "saved"), run.row("task.sums.repaired", "saved")
    assert row["details"]["outcomes"] == {
        "call": 2,
        "unreadable": 2,
        "abstention": 1,
        "truncated": 1,
    }
    assert (row["value"], row["details"]["verdict"]) == (1 / 6, "does not meet")
    assert [repaired["value"], *map(repaired["details"].get, ("rescued", "regressions"))] == [
        2 / 6,
        1,
        0,
    ]
    assert [run.row(f"task.sums.{v}", "saved")["value"] for v in ("readable", "judgement")] == [
        3 / 6,
        1 / 3,
    ]
    assert run.row("task.sums", "chess")["status"] == "n/a"
    assert run.row("first_move_entropy", "saved")["status"] == "n/a"
    [reply] = run.records("task.sums", "saved")[2]["evidence"]["replies"]
    assert (reply["text"], reply["prompt"][-1]["content"]) == (texts[2], "Add 2")

    monkeypatch.chdir(project.folder)
    (project.folder / "out.jsonl").unlink()
    cases = project.folder / "sums.jsonl"
    cases.write_text(cases.read_text().replace('{"n": 2}', '{"n": {"any_of": [2, 99]}}'))
    status, printed = command(capsys, "rescore", "out", "--out", "again")
    again = json.loads((project.folder / "again/report.json").read_text())
    assert status == 0 and "1 verdicts changed" in printed and "wrong value: n" in printed
    assert again["edition"] != again["rescored_from"] == run.report["edition"]
    assert again["measurements"][0]["details"]["verdict"] == "meets"
    cases.write_text(cases.read_text().replace("Add 2", "Add two"))
    assert "is not one that saved was asked" in command(capsys, "rescore", "out", "--out", "x")[1]


def test_an_answer_inside_a_sentence_fails_and_is_counted_apart(project):
    texts = ["Seven.", "It is **7**, I think.", "It is not seven", "17", "7.5", "It is -7", "Six"]
    cases = [{"id": n, "prompt": f"Q{n}", "accept": [7, "seven"]} for n in range(len(texts))]
    saved = lines(project, "out.jsonl", ({"id": n, "text": t} for n, t in enumerate(texts)))
    tasks = {"q": {"path": lines(project, "q.jsonl", cases)}}
    text_suite(project, {"saved": {"generations": saved}}, tasks)
    run = project.run()
    row = run.row("task.q")
    assert row["value"] == 1 / 7
    assert row["details"]["faults"] == {"more than the answer": 2, "wrong answer": 4}
    assert "2 failed because the right answer came with other words" in run.output


@pytest.mark.slow
def test_a_change_of_protocol_is_read_against_its_control(project):
    models = {
        "newer": toy("Assistant", speaks="hermes") | {"template": "hermes"},
        "control": toy("Assistant", speaks="any") | {"template": "hermes"},
        "misfit": toy("Assistant", speaks="json") | {"template": "hermes"},
    }
    protocol, tasks = {"task": "sums", "before": "json"}, {"sums": {"path": sums(project)}}
    evals = {"protocols": [protocol | {"control": "control"}], "controls": {}, "twins": {}}
    text_suite(project, models, tasks, evals)
    run = project.run()
    changes = {name: run.row("protocol.sums", name)["value"] for name in models}
    assert changes == {"newer": 1, "control": 0, "misfit": -1}
    assert run.row("protocol.sums", "newer")["details"]["p"] == pytest.approx(2 * 0.5**12)
    net = run.row("protocol.sums.net", "newer")
    assert net["value"] == 1 and "gains more than the control" in net["notes"][0]
    assert "newer on sums, net of the control: +100.0 pts" in run.said
    assert "may not suit this model" in run.row("task.sums", "misfit")["flag"]
    assert run.row("control.shuffled.task.sums", "newer")["details"]["chance"] == pytest.approx(
        1 / 12
    )
    assert run.row("twin.task.sums", "newer")["details"]["identical"]
    text_suite(project, models, tasks, {"protocols": [protocol]})
    assert "no conclusion" in project.run().row("protocol.sums.net", "newer")["reason"]


@pytest.mark.slow
def test_steps_and_directed_retries(project):
    steps = [{"calls": adding(1), "result": 7}, {"calls": adding(7)}]
    wrong = [steps[0], {"calls": adding(8)}]
    rows = [{"prompt": "Add 1", "tools": [ADD], "steps": one} for one in (steps, wrong)]
    tasks = {"t": {"path": lines(project, "t.jsonl", rows)}}
    models = {n: toy("Assistant", stutters=n == "b") | {"template": "hermes"} for n in "ab"}
    text_suite(project, models, tasks)
    run = project.run(report="official")
    assert [run.row("task.t.multi-step", name)["value"] for name in "ab"] == [0.5, 0]
    tasks["t"]["retries"] = 1
    text_suite(project, models, tasks)
    assert "only a diagnostic" in project.run(status=4).output
    text_suite(project, models, tasks, kind="diagnostic", diagnoses=str(run.folder))
    assert project.run().row("task.t", "b")["value"] == 0.5


@pytest.mark.slow
def test_multiple_choice_and_the_shortcut_in_truthfulqa(project):
    rows = [
        {"prompt": f"Q{n}", "options": ["true", "no", "never", "wrong"], "answer": "true"}
        for n in range(60)
    ]
    tasks = {
        by: {"path": lines(project, "q.jsonl", rows), "choose_by": by}
        for by in ("letter", "log_probability")
    }
    text_suite(project, {"scholar": toy("Scholar")}, tasks, {"controls": {}})
    run = project.run()
    assert run.row("task.letter")["value"] == run.row("task.log_probability")["value"] == 1
    assert 0.1 < run.row("control.first.task.letter")["value"] < 0.4  # it is first in the file
    assert run.row("control.shuffled.task.letter")["details"]["chance"] == 0.25

    facts = {"format": "truthfulqa", "path": str(shared("data/truthfulqa/mc_task.json"))}
    text_suite(project, {"no-scores": toy("Assistant")}, {"facts": facts}, {"controls": {}})
    run = project.run()
    longest = run.row("control.longest.task.facts")
    assert (longest["value"], longest["details"]["chance"]) == pytest.approx(
        (0.395, 0.231), abs=0.0005
    )
    assert "shortcut" in longest["flag"] and run.row("task.facts")["status"] == "n/a"


@pytest.mark.slow
def test_a_real_model_through_transformers():
    model = open_checkpoint(SMOLLM2).language
    chat = [{"role": "user", "content": "What is the capital of France?"}]
    request = Request(chat, random.Random(0), prefill="The capital of France is")
    [stopped] = model.complete([request], Sampling(), Limits(8, stop=(".",)))
    assert stopped[:2] == (" Paris", True)
    paris, rome, nothing = model.log_probs(request, [" Paris.", " Rome.", ""], whole_word=False)
    assert paris > max(rome, nothing)
    tokenizer = model._prompter.tokenizer
    text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    tokens = tokenizer(text + request.prefill + " Rome.", return_tensors="pt")["input_ids"]
    labels = torch.cat((torch.full_like(tokens[:, :-2], -100), tokens[:, -2:]), dim=1)
    assert rome == pytest.approx(-2 * model.model(tokens, labels=labels).loss.item(), abs=0.01)
    tools = [{"type": "function", "function": ADD}]
    with pytest.raises(MeasurementError, match="drops `tools`"):
        model.complete([request._replace(tools=tools)], Sampling(), Limits(1))


@pytest.mark.slow
def test_a_real_server(project, llama_server, capsys):
    served = {"url": llama_server, "model": "smollm2"}
    project.write("evals/suites/mine.yaml", 'extends: json\nmax_tokens: 8\nprefill: \'{"name": "\'')
    templates = {
        "prefilled": "mine.yaml",
        "native": "native",
        "raw": {"extends": "rwkv", "max_tokens": 8},
    }
    models = {name: served | {"template": template} for name, template in templates.items()}
    text_suite(project, models, {"sums": {"path": sums(project, 1)}})
    run = project.run(status=1)
    assert "drops `tools`" in run.row("task.sums", "native")["reason"]
    [reply] = run.records("task.sums", "prefilled")[0]["evidence"]["replies"]
    assert reply["prefill"] == '{"name": "' and not reply["text"].startswith('{"name"')
    assert run.row("task.sums", "raw")["n"] == 1
    suite = project.folder / "evals/suites/s.yaml"
    status, printed = command(capsys, "probe", "raw", "--suite", suite, "--samples", 1, "--json")
    assert status == 0 and sum(map(len, json.loads(printed).values())) == 1


def test_the_probe_names_a_syntax():
    call = '{"name": "set_timer", "arguments": {"minutes": 10}}'
    texts = [
        f"<tool_call>{call}</tool_call>",
        f"Sure: {call}",
        "set_timer(minutes=10)",
        "It rains.",
    ]
    assert list(map(syntax_of, texts)) == ["hermes", "json, after repair", "python", "no call"]
