"""Projects whose tests, locks and baselines were written by earlier releases."""

import json
import shutil

import pytest
from support import FIXTURES, ROOT, Project, command
from text_support import Desk

from pytest_rukh import InputError, evaluate
from pytest_rukh._report import locks
from pytest_rukh._suite.secrets import hashed


@pytest.fixture
def released(request, tmp_path, monkeypatch):
    stored = ROOT / "tests/stored" / getattr(request, "param", "1") / "project"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "project"))
    return tmp_path / "project"


from_0_2 = pytest.mark.parametrize("released", ["2"], indirect=True)


@from_0_2
@pytest.mark.slow
def test_a_0_2_project_keeps_its_lock_its_baseline_and_its_copied_tests(released):
    run = Project(released).run("--rukh-baseline=baseline")
    assert run.report["locked"] and run.report["edition"] == run.report["baseline_edition"]
    assert {one["verdict"] for one in run.report["comparisons"]} == {"not distinguishable"}
    edit(released / "evals/test_accuracy.py", "top=1", "top=2")
    assert "its test or its settings have changed" in evaluate("s", baseline="baseline").problems[0]


@from_0_2
def test_a_0_2_task_keeps_its_lock_and_its_baseline(released):
    assert evaluate("text", baseline="text-baseline").passed
    edit(released / "evals/suites/text.yaml", "Give the sum", "Add")
    with pytest.raises(InputError, match="Give the sum"):
        evaluate("text")


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.slow
def test_its_lock_binds_and_its_baseline_gates_what_has_not_changed(released):
    run = Project(released).run("--rukh-baseline=baseline")
    compared = {c["metric"]: c for c in run.report["comparisons"] if c["after"] == "net@greedy"}
    assert run.report["locked"] and run.report["complete"]
    assert run.report["edition"] == run.report["baseline_edition"]
    for metric in "legality", "top1", "same_piece", "first_move_entropy":
        assert compared[metric]["verdict"] == "not distinguishable"
        assert run.row(metric, "net")["gate"]["passed"] and compared[metric]["difference"] == 0
    assert compared["match.random"]["verdict"] == "not comparable"
    assert (
        "match.random of net@greedy was not compared with the baseline: the way that it is"
        in run.said
    )
    assert "write the baseline again" in run.said


@pytest.mark.slow
def test_a_regression_against_it_still_fails(released):
    edit(released / "model.py", "LEGAL_UP_TO_PLY = 999", "LEGAL_UP_TO_PLY = 20")
    assert "legality of net@greedy regressed" in evaluate("s", baseline="baseline").problems[0]


@pytest.mark.slow
def test_a_metric_of_a_new_version_fails_only_under_no_regression(released):
    edit(released / "evals/suites/s.yaml", "high > -2000", "no regression")
    with pytest.raises(InputError, match=r"gates\.match\.random"):
        evaluate("s", baseline="baseline")
    (released / "evals/suites/s.lock.json").unlink()
    [problem] = evaluate("s", baseline="baseline").problems
    assert "match.random" in problem and "write the baseline again" in problem


@pytest.mark.slow
def test_a_table_with_its_report_says_what_does_not_compare(released, capsys):
    edit(released / "evals/suites/s.yaml", "net", "new")
    (released / "evals/suites/s.lock.json").unlink()
    evaluate("s").save("new")
    report = json.loads((released / "new/report.json").read_text())
    report["measurements"] = [row for row in report["measurements"] if row["model"] == "new"]
    (released / "new/report.json").write_text(json.dumps(report))
    status, printed = command(capsys, "table", "baseline", "new")
    assert status == 0 and printed.count("Do not compare") == 1
    assert "Do not compare match.random of net and new: the way that it is" in printed


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize(
    ("task", "asked"),
    [
        ({}, [False, 0, None]),
        ({"choose_by": "log_probability", "shuffle": False}, [True, 0, None, {"shuffle": False}]),
        (
            {"choose_by": "letter_probability", "max_tokens": 9, "instruction": "Say:"},
            [True, 0, 9, {"instruction": "Say:", "choose_by": "letter_probability"}],
        ),
        ({"format": "code", "passes": 2}, ["chat", None, {"passes": 2}]),
        (
            {"format": "agent", "environment": f"{FIXTURES}/office/office.py:Office", "limit": 1},
            {"max_turns": 12, "max_tokens": None, "instruction": None, "passes": 1},
        ),
    ],
)
def test_each_kind_of_task_keeps_the_lock_that_0_2_wrote(tmp_path, task, asked, private):
    paths = {"code": "code", "agent": "office/cases.yaml", None: "text/choices.yaml"}
    task = task | {"path": str(FIXTURES / paths[task.get("format")])}
    with Desk(tmp_path).run({"builtin": "random"}, {"t": task}, private=private) as run:
        suite, now, lock = run.context.suite, run.instrument["tasks"]["t"], tmp_path / "lock.json"
    locks.write_lock(lock, suite, run.instrument)
    if "environment" in now:
        asked = asked | {"environment": now["environment"]}
    old = {"asked": asked} | ({"rules": "strict"} if "rules" in now else {})
    content = json.loads(lock.read_text())
    content["terms"]["instrument"]["tasks"]["t"] = {"cases": now["cases"], "judge": 1} | {
        key: hashed(value) if private else value for key, value in old.items()
    }
    lock.write_text(json.dumps(content))
    assert locks.check_lock(lock, suite, run.instrument)
    with pytest.raises(InputError, match=r"tasks\.t\.asked" if private else r"t\.max_tokens: "):
        locks.check_lock(lock, suite, {"tasks": {"t": now | {"max_tokens": 7}}})
