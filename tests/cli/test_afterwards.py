"""Commands that judge a finished report again fail closed, as a run does."""

import json

import pytest
import yaml
from support import command

from pytest_rukh import evaluate, load_report

CASES = [{"prompt": f"What is {n} + 0?", "accept": str(n)} for n in range(12)]


class Adder:
    def __init__(self, right=12):
        self.right = right

    def generate(self, prompts, sampling, rngs, max_tokens, stop):
        if self.right is None:
            raise RuntimeError("out of order")
        numbers = [int(prompt[-1]["content"].split()[2]) for prompt in prompts]
        return [str(n) if n < self.right else ("Well,", n % 2 == 0) for n in numbers]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "q.json").write_text(json.dumps(CASES))
    return tmp_path


def suite(here, gates, **more):
    keys = {"models": {"m": {"builtin": "random"}}, "tasks": {"q": {"path": "q.json"}}}
    (here / "s.yaml").write_text(yaml.safe_dump(keys | {"gates": gates} | more))


def run(model, folder, **more):
    report = evaluate("s.yaml", {"m": model}, **more)
    report.save(folder)
    return report


def test_rescore_judges_or_accounts_for_every_gate(here, capsys):
    def rescored():
        return command(capsys, "rescore", "out", "--out", "again")

    suite(here, {"cost.q.seconds": "<= 1000", "task.q": ">= 40%"}, evals={"cost": {}})
    assert run(Adder(6), "out").passed
    status, printed = rescored()
    assert status == 0 and "cost.q.seconds of m is not judged again" in printed
    for gates, words in [
        ({"cost.q.seconds": "<= -1"}, "does not show that it holds"),
        ({"task.qq": ">= 80%"}, "did you mean 'task.q'"),
    ]:
        suite(here, gates, evals={"cost": {}})
        status, printed = rescored()
        assert status == 1 and words in printed


def test_rescore_makes_a_recipes_row_from_its_trainings(here, capsys):
    models = {f"m-{n}": {"python": f"{__file__}:Adder", "options": {"right": n}} for n in (6, 9)}
    suite(here, {"task.q": ">= 45%"}, models=models, recipes={"m": "m-*"})
    assert load_report(evaluate("s.yaml").save("out")).get("task.q", "m").value == 15 / 24
    assert command(capsys, "rescore", "out", "--out", "same")[0] == 0
    (here / "q.json").write_text(json.dumps([CASES[0] | {"accept": "1"}, *CASES[1:]]))
    assert command(capsys, "rescore", "out", "--out", "again")[0] == 1
    assert load_report("again").get("task.q", "m").value == pytest.approx(13 / 24)


def test_rescore_keeps_a_locks_gates_and_a_runs_errors(here, capsys):
    suite(here, {})
    run(Adder(None), "broken")
    assert command(capsys, "rescore", "broken", "--out", "again")[0] == 1
    suite(here, {"task.q": ">= 80%"})
    assert command(capsys, "lock", "s.yaml")[0] == 0
    assert not run(Adder(6), "out").passed
    suite(here, {"task.q": ">= 40%"})
    status, printed = command(capsys, "rescore", "out", "--out", "again")
    assert status == 4 and "has changed since s.lock.json" in printed


def test_compare_fails_on_a_gate_that_it_could_not_judge(here, capsys):
    suite(here, {"task.q": "no regression"})
    for model, folder in (Adder(), "base"), (Adder(), "out"), (Adder(None), "out"):
        run(model, folder)
    rows, metric = ["--rows", "m", "m"], ["--metric", "task.q"]
    for words in ["base", "out"], ["base", "out", *rows], ["base", "out", *metric], ["out", *rows]:
        status, printed = command(capsys, "compare", *words)
        assert status == 1 and printed.count("a later run was incomplete") == 1
    assert command(capsys, "compare", "out", "base", *rows, *metric)[0] == 0
    status, printed = command(capsys, "compare", "base", "out/partial")
    assert status == 1 and "could not be measured" in printed


def test_the_result_names_an_ungated_fall_and_truncated_replies(here):
    suite(here, {"cost.q.seconds": "<= 1000"}, evals={"cost": {}})
    report = run(Adder(0), "out", baseline=run(Adder(), "base"))
    said = " ".join(repr(report).split())
    assert not report.passed and "task.q of m@greedy regressed by -100.0" in said
    assert "6 earned nothing because they looped, or ran out of room" in said


def test_copied_cases_and_a_spreadsheets_errors_are_noted(here):
    (here / "q.json").write_text(json.dumps([*CASES, CASES[0], CASES[1] | {"accept": "#N/A"}]))
    suite(here, {})
    notes = " ".join(run(Adder(), "out").get("task.q").notes)
    assert "1 cases are copies" in notes and "a spreadsheet's errors, as in case 14" in notes


def test_gates_that_cannot_be_meant_are_refused(here, capsys):
    words = "run", "--python=toys:Grabber", "--cases=q.json", "--set"
    status, printed = command(capsys, *words, "gates.task.q=<= 80")
    assert status == 4 and "a rate is a fraction" in printed
    status, printed = command(capsys, *words, "gates.task.q=>= 1", "--set", "gates.task.q=no flag")
    assert status == 4 and "would replace a gate" in printed


def test_compare_fails_on_a_gated_row_that_the_earlier_report_lacks(here, capsys):
    suite(here, {"task.q": "no regression"})
    evaluate("s.yaml", {"m": Adder(), "old": Adder()}).save("base")
    evaluate("s.yaml", {"m": Adder(), "new": Adder(3)}).save("out")
    status, printed = command(capsys, "compare", "base", "out")
    assert (
        status == 1
        and "task.q of new@greedy is gated on no regression, but the baseline has no such row"
        in printed
    )


def test_rescore_keeps_a_flag_on_how_the_model_was_asked(here, capsys):
    lines = [{"id": n + 1, "text": str(n)} for n in range(12)]
    lines[0]["finish_reason"] = "content_filter"
    (here / "said.jsonl").write_text("\n".join(map(json.dumps, lines)))
    suite(here, {"task.q": "no flag"}, models={"m": {"generations": "said.jsonl"}})
    evaluate("s.yaml").save("out")
    status, printed = command(capsys, "rescore", "out", "--out", "again")
    assert status == 1 and "a content filter refused" in printed


def test_rescore_fails_on_a_gated_task_that_was_never_asked(here, capsys):
    suite(here, {})
    run(Adder(), "out")
    suite(here, {"task.*": ">= 90%"}, tasks={name: {"path": "q.json"} for name in "qr"})
    status, printed = command(capsys, "rescore", "out", "--out", "again")
    assert status == 1 and "task r was not judged" in printed


def test_rescore_refuses_a_new_category_that_is_part_of_the_prompt(here, capsys):
    def write(category):
        (here / "q.json").write_text(json.dumps([case | {"category": category} for case in CASES]))

    write("law")
    model = {"python": f"{__file__}:Adder", "template": {"system": "About {category}."}}
    suite(here, {}, models={"m": model})
    evaluate("s.yaml").save("out")
    write("art")
    status, printed = command(capsys, "rescore", "out", "--out", "again")
    assert status == 4 and "has another category" in printed
