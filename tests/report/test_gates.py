"""Exit status 0 means that every gate judged what it names."""

import json

import pytest
from support import GAMES, PUZZLES, ROOT, command, suite_keys, toy

from pytest_rukh import InputError, evaluate
from pytest_rukh._suite.gates import rule_for

LEGALITY, GATE = {"legality": {}}, {"legality": ">= 0.99"}
FEW = {"count": 40, "pool": 40}
GOOD, BAD = toy("Grabber"), toy("Grabber", illegal=0.3)
SAME_PIECE = (ROOT / "tests/stored/1/project/evals/test_same_piece.py").read_text()


def copy_into(project, built_in_test):
    return project.write(f"evals/{built_in_test}", (ROOT / "evals" / built_in_test).read_text())


@pytest.mark.slow
def test_a_deleted_test_is_collected_from_the_package(project):
    project.suite({"bad": BAD}, LEGALITY, gates=GATE)
    copy_into(project, "test_accuracy.py")
    run = project.run("-n1", status=1)
    assert run.report["complete"] and run.row("legality")["gate"]["passed"] is False
    assert "pytest-rukh/test_legality.py::test_legality[bad-greedy]" in run.output


@pytest.mark.slow
def test_testpaths_do_not_hide_the_evals(project):
    (project.folder / "tests").mkdir()
    project.write("tests/test_other.py", "def test_fine():\n    assert 1 + 1 == 2\n")
    project.write("pytest.ini", "[pytest]\ntestpaths = tests\n")
    project.write("evals/test_same_piece.py", SAME_PIECE)
    copy_into(project, "test_legality.py")
    project.suite({"bad": BAD}, LEGALITY, gates=GATE | {"same_piece": ">= 0"})
    words = [word for word in project.arguments() if word != "evals"]
    assert "legality of bad" in project.call(words, status=1).stdout
    assert "same_piece" in (project.folder / "out/table.md").read_text()
    alone = project.call([*words, "tests/test_other.py"], status=1).stdout
    assert "the gate on legality did not judge bad" in alone


@pytest.mark.slow
def test_selection_is_judged_by_what_was_deselected(project):
    project.suite({"good": GOOD}, LEGALITY, gates={"legalty": ">= 0.99"})
    assert "did you mean 'legality'" in project.run("-m", "not slow", status=4).said
    project.write("evals/test_mine.py", SAME_PIECE.replace("def test_same_piece", "def test_x"))
    project.suite({"good": GOOD, "bad": BAD}, LEGALITY, gates={"same_piece": ">= 0"})
    assert project.run("--lf").report["complete"]
    assert "INCOMPLETE" in project.run("-k", "test_x").said
    run = project.run("-n1", "-k", "not (test_x and bad)", status=1)
    assert "the gate on same_piece did not judge bad" in run.said


@pytest.mark.slow
def test_marking_a_test_xfail_does_not_open_its_gate(project):
    file = copy_into(project, "test_legality.py")
    file.write_text(file.read_text() + "\npytestmark = pytest.mark.xfail\n")
    project.suite({"bad": BAD}, LEGALITY, gates=GATE)
    assert "1 xfailed" in project.run(status=1).output


@pytest.mark.parametrize(
    ("gates", "own", "rule"),
    [
        ({"legality*": ">= 0.99", "*": "no flag"}, {}, ">= 0.99 and no flag"),
        ({"*": "no flag", "legality": ">= 0.99"}, {}, "no flag and >= 0.99"),
        ({"legality*": ">= 0.99", "*": ">= 0"}, {}, ">= 0.99"),
        ({"leg*": ">= 0.99", "*ity": ">= 0"}, {}, ">= 0.99 and >= 0"),
        (GATE, {"*": "no flag"}, ">= 0.99 and no flag"),
        ({"legality": ">= 0.99 and no flag"}, {"leg*": ">= 0.5"}, "no flag and >= 0.5"),
        (GATE, {"legality": ">= 0.5"}, ">= 0.5"),
    ],
)
def test_no_gate_hides_another(gates, own, rule):
    assert rule_for(gates, "legality", own) == rule


@pytest.mark.slow
def test_a_second_pattern_does_not_let_a_broken_model_through():
    gates = {"legality*": ">= 0.99", "*": "no flag"}
    assert not evaluate(suite_keys(LEGALITY, positions=FEW, gates=gates), {"m": BAD}).passed
    assert evaluate(suite_keys(LEGALITY, positions=FEW, gates=gates), {"m": GOOD}).passed
    hidden = evaluate(
        suite_keys(LEGALITY, positions=FEW, gates={"*": ">= 1", "leg*": ">= 0"}), {"m": BAD}
    )
    assert "the gate on * judged nothing" in hidden.problems[0]


@pytest.mark.slow
def test_no_regression_needs_the_row_in_the_baseline(tmp_path):
    keys = suite_keys(LEGALITY, positions=FEW, gates={"legality": "no regression"})
    assert "no baseline was given" in evaluate(keys, {"a": GOOD}).problems[0]
    first = evaluate(keys, {"a": GOOD}, baseline="none")
    assert first.passed and "judged nothing" in " ".join(str(first).split())
    base = first.save(tmp_path)
    assert evaluate(keys, {"a": GOOD}, baseline=base).get("legality").gate.passed
    two = evaluate(keys, {"a": GOOD, "c": GOOD}, baseline="none")
    added = evaluate(keys, {"a": GOOD, "b": BAD, "c": GOOD}, baseline=two)
    assert not added.passed and "b@greedy is gated on no regression" in added.problems[0]
    warm = keys | {"samplings": {"greedy": {}, "warm": {"temperature": 1}}}
    assert "a@warm" in evaluate(warm, {"a": GOOD}, baseline=base).problems[0]


@pytest.mark.slow
def test_adding_data_or_an_eval_does_not_refuse_the_baseline(tmp_path):
    keys = suite_keys(LEGALITY, positions=FEW, gates={"legality": "no regression"})
    base = evaluate(keys, {"a": GOOD}).save(tmp_path)
    keys |= {
        "evals": LEGALITY | {"puzzles": {"pool": 5}},
        "data": {"games": GAMES, "puzzles": PUZZLES},
    }
    assert evaluate(keys, {"a": GOOD}, baseline=base).passed
    assert not evaluate(keys, {"a": BAD}, baseline=base).passed


@pytest.mark.parametrize("rule", [">= 1", "no regression", ">= 1 and no regression"])
@pytest.mark.slow
def test_an_exact_metric_passes_against_its_own_baseline(tmp_path, rule):
    keys = {"evals": {"entropy": {}}, "gates": {"first_move_entropy": rule}}
    base = evaluate(keys, {"m": {"builtin": "random"}}).save(tmp_path)
    assert evaluate(keys, {"m": {"builtin": "random"}}, baseline=base).passed
    assert evaluate(keys, {"m": GOOD}, baseline=base).passed == (rule == ">= 1")


def test_a_gate_does_not_pass_on_what_unusable_data_leaves(tmp_path):
    games = tmp_path / "g.pgn"
    games.write_text("1. e4 e5 2. Nf3 *\n" * 2 + "1. e4 e5 2. Sf3 *\n" * 98)
    keys = suite_keys(LEGALITY, data={"games": games}, positions=100)
    assert "only 2 of the 100 games" in evaluate(keys, {"m": GOOD}).get("legality").flag
    report = evaluate(keys | {"gates": GATE}, {"m": GOOD})
    assert not report.passed and "98 are unusable" in report.problems[0]
    assert evaluate(keys | {"gates": GATE, "positions": 2}, {"m": GOOD}).passed


@pytest.mark.parametrize(
    ("kind", "name", "said"),
    [
        ("twins", "legalty", "did you mean 'legality'"),
        ("controls", "acuracy", "did not run"),
        ("controls", "legality", "takes no controls"),
    ],
)
@pytest.mark.slow
def test_controls_and_twins_of_an_eval_that_does_not_run(kind, name, said):
    report = evaluate(suite_keys(LEGALITY | {kind: {"evals": [name]}}, positions=FEW), {"m": GOOD})
    assert not report.passed and said in report.problems[0]


OWN_TESTS = """
import pytest

@pytest.mark.rukh("mine", metric="mine")
def test_marked(rukh_model, rukh_record):
    rukh_record("mine", [0, 0, 1])

@pytest.mark.rukh
def test_bare(rukh_record):
    for name in "task.mine", "match.x", "cost.y.seconds", "elo", "control.a":
        rukh_record(name, [1, 0])
"""


@pytest.mark.slow
def test_own_markers_and_names_that_look_like_ours(project):
    project.write("evals/test_mine.py", OWN_TESTS)
    project.suite({"m": GOOD}, {}, gates={"mine": ">= 0.5"})
    run = project.run(status=1)
    assert run.row("mine")["value"] == 1 / 3 and run.row("task.mine")["value"] == 0.5
    assert len(run.report["problems"]) == 1 and (run.folder / "index.html").exists()


@pytest.mark.slow
def test_a_chess_metric_of_ones_own_is_not_applicable_in_a_text_suite(project):
    project.write("evals/test_same_piece.py", SAME_PIECE)
    cases = project.write(
        "q.jsonl", json.dumps({"prompt": "Q", "options": ["true", "no"], "answer": "true"})
    )
    project.suite({"m": toy("Scholar")}, {}, data={}, tasks={"q": {"path": str(cases)}})
    run = project.run()
    assert run.row("same_piece")["status"] == "n/a" and run.row("task.q")["value"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("gates", [{}, {"top1": "no regression"}, {"top1": ">= 0"}])
def test_an_edited_test_is_not_compared_with_the_original(project, gates):
    project.suite({"m": GOOD}, {"accuracy": {}}, gates=gates)
    suite, file = project.folder / "evals/suites/s.yaml", copy_into(project, "test_accuracy.py")
    base = evaluate(suite).save(project.folder / "base")
    file.write_text(file.read_text().replace("\n    rukh_record", "\n    # why\n    rukh_record"))
    assert evaluate(suite, baseline=base).passed
    file.write_text(file.read_text().replace("top=1", "top=3"))
    report = evaluate(suite, baseline=base)
    assert not report.passed and "its test or its settings have changed" in report.problems[0]
    assert "was edited" in report.get("top1").notes[0]


@pytest.mark.slow
def test_a_changed_helper_of_ones_own_test_is_noticed(project):
    test = "TOP = {}\ndef test_x(rukh_record): rukh_record('x', [n < TOP for n in range(50)])"
    project.suite({"m": GOOD}, {}, gates={"x": "no regression"})
    project.write("evals/test_x.py", test.format(10))
    suite = project.folder / "evals/suites/s.yaml"
    base = evaluate(suite).save(project.folder / "base")
    assert evaluate(suite, baseline=base).passed
    project.write("evals/test_x.py", test.format(40))
    assert not evaluate(suite, baseline=base).passed


@pytest.mark.slow
@pytest.mark.parametrize(
    "later",
    [
        {"legality": {}, "accuracy": {}},
        {"legality": {}, "twins": {}},
        {"legality": {}, "accuracy": {}, "twins": {"reseed": False}},
        {"legality": {}, "accuracy": {}, "twins": {"models": ["a"]}},
    ],
)
def test_a_lock_holds_the_evals_and_their_twins(project, capsys, monkeypatch, later):
    monkeypatch.chdir(project.folder)
    locked, models = {"legality": {}, "accuracy": {}, "twins": {}}, {"a": GOOD, "b": GOOD}
    project.suite(models, locked)
    assert command(capsys, "lock", "s")[0] == 0
    project.suite(models, locked | {"entropy": {}})
    assert command(capsys, "lock", "s")[0] == 0
    project.suite(models, later | {"entropy": {}})
    with pytest.raises(InputError, match=r"has changed since s\.lock\.json: evals\."):
        evaluate("s")


@pytest.mark.slow
def test_holms_correction_spares_one_chance_finding_among_many(project, capsys):
    """Six losses and no gain is p = 1/32 alone, and 1/8 among four scores, gated or not."""
    test = """
import os
def test_x(rukh_record):
    for name in "abcd":
        lost = int(os.environ["LOST"]) if name == "a" else 0
        rukh_record(name, [n >= lost for n in range(40)])
"""
    project.write("evals/test_x.py", test)
    suite = project.folder / "evals/suites/s.yaml"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOST", "0")
        project.suite({"m": GOOD}, {})
        base = evaluate(suite).save(project.folder / "base")
        patch.setenv("LOST", "6")
        for names, adjusted in ("a", 1 / 8), ("abcd", 1 / 8):
            project.suite({"m": GOOD}, {}, gates=dict.fromkeys(names, "no regression"))
            later = evaluate(suite, baseline=base).save(project.folder / names)
            written = json.loads((later / "report.json").read_text())
            assert written["comparisons"][0]["p_adjusted"] == pytest.approx(adjusted)
            assert command(capsys, "compare", base, later)[0] == (adjusted < 0.05)
