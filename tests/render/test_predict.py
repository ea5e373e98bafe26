"""``pytest-rukh predict --item``: a report's item, asked again through its suite."""

import re

import pytest
from drawn import SECRET
from support import command


@pytest.fixture
def predict(capsys):
    def asked(run, model, *options, status=0):
        suite = run.folder.parent / "evals/suites/s.yaml"
        found, text = command(capsys, "predict", model, "--suite", suite, *options)
        assert found == status, text
        return text

    return asked


def lines_of(text, name):
    return re.findall(f'(?m)^{name}: "?([^"\\n]*)', text)


def test_a_position_gets_its_history_and_the_recorded_answer(chess_run, predict):
    for record in chess_run.records("top1", "late")[:3]:
        text, evidence = predict(chess_run, "late", "--item", record["id"]), record["evidence"]
        for name, field in ("position", "fen"), ("answer", "said"), ("expected", "target"):
            assert lines_of(text, name) == [evidence[field]]
        [history], [prompt] = lines_of(text, "history"), lines_of(text, "prompt")
        assert prompt.endswith(history) and len(history.split()) == int(record["id"].split(":")[1])


def test_a_puzzle_is_asked_move_by_move(chess_run, predict):
    record = next(r for r in chess_run.records("puzzles", "late") if r["evidence"]["required"] > 1)
    text, evidence = predict(chess_run, "late", "--item", record["id"]), record["evidence"]
    answers = dict(zip(lines_of(text, "position"), lines_of(text, "answer"), strict=True))
    assert len(answers) == evidence["required"]
    assert answers[evidence["last"]["fen"]] == evidence["last"]["said"]


def test_a_case_and_an_agents_job(text_run, predict):
    text = predict(text_run, "adder", "--item=call9")
    assert f"Add 9, {SECRET}." in text and '{"n": 9}' in text and "Add 8" not in text
    assert "add returned:\n  7" in predict(text_run, "clerk", "--item=job8", "--task=jobs")


def test_what_cannot_be_asked(chess_run, predict, capsys):
    assert "has no item '0:0'" in predict(chess_run, "late", "--item=0:0", status=4)
    assert "only a language model" in predict(chess_run, "late", "--item=1", status=4)
    assert "only one of" in predict(chess_run, "late", "--item=1", "--moves=e4", status=4)
    assert "needs the --suite" in command(capsys, "predict", "late", "--item=1:2")[1]
