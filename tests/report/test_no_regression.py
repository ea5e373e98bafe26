"""`no regression` holds only where a test could have found one."""

import shutil

import pytest
import yaml
from support import GAMES, command

from pytest_rukh import evaluate

OWN_TEST = """
import os, re
import numpy
from pytest_rukh import Item
{constants}
def test_q(rukh_model, rukh_record):
    v = float(os.environ["V"])
    {body}
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "evals/suites").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)

    def running(body, v, baseline=None, gate="no regression", constants="", **more):
        keys = {"models": {"m": {"builtin": "random"}}, "evals": {"entropy": {}}}
        keys |= {"gates": {"q": gate}} | more
        (tmp_path / "evals/suites/s.yaml").write_text(yaml.safe_dump(keys))
        (tmp_path / "evals/test_own.py").write_text(OWN_TEST.format(body=body, constants=constants))
        monkeypatch.setenv("V", str(v))
        return evaluate("evals/suites/s.yaml", baseline=baseline)

    return running


@pytest.mark.parametrize(
    ("recorded", "cause"),
    [
        ("[Item(str(n), v + n / 1e4, str(n % 5)) for n in range(500)]", "and it has 5"),
        ("[Item(str(n), v, str(n % 5)) for n in range(500)]", "and it has 5"),
        ("v, **(dict(low=0.9, high=1.1) if v else {})", "has no interval"),
    ],
)
@pytest.mark.slow
def test_a_fall_that_no_test_could_find_fails_and_a_rise_does_not(run, recorded, cause):
    body = f"rukh_record('q', {recorded})"
    fell = run(body, 0, baseline=run(body, 1))
    assert not fell.passed and cause in fell.problems[0]
    assert run(body, 1, baseline=run(body, 0)).passed


def test_a_sample_that_shrank_cannot_show_that_nothing_fell(run):
    body = "rukh_record('q', [1] * int(v))"
    assert "only 20 of the earlier 150" in run(body, 20, baseline=run(body, 150)).problems[0]


def test_a_score_that_a_pattern_gated_may_not_go_missing(run):
    body = "[rukh_record(name, [1] * 9) for name in ['q.a', 'q.b'][: int(v)]]"
    gates = {"gates": {"q.*": ">= 50%"}}
    [problem] = run(body, 1, baseline=run(body, 2, **gates), **gates).problems
    assert problem.startswith("q.b of m@greedy was not compared")


def test_per_cent_is_refused_on_a_score_out_of_100(run):
    body = "rukh_record('q', [v, v + 0.1])"
    assert "leave out the %" in run(body, 24, gate=">= 50%").problems[0]
    assert run(body, 0.6, gate=">= 50%").passed


def test_rounding_is_no_regression(run):
    body = "rukh_record('q', [n / 7 + v for n in range(50)])"
    baseline = run(body, 0)
    assert run(body, -1e-9, baseline).passed and not run(body, -0.1, baseline).passed


@pytest.mark.slow
def test_a_threshold_gives_a_direction_but_does_not_reverse_one(run):
    body = "rukh_record('q', [n < v for n in range(100)]{})"
    for stated, gate, falls, rises in [
        ("", "<= 1 and no regression", True, False),
        (", higher_is_better=False", ">= 0 and no regression", False, False),
        (", higher_is_better=True", "<= 1 and no regression", False, False),
    ]:
        test = body.format(stated)
        baseline = run(test, 50, gate=gate)
        assert [run(test, v, baseline, gate).passed for v in (10, 90)] == [falls, rises]


@pytest.mark.slow
def test_a_pattern_that_names_only_checks_judges_nothing(run):
    more = {"data": {"games": str(GAMES)}, "positions": {"count": 20, "pool": 20}}
    more["evals"] = {"accuracy": {}, "controls": {"evals": ["accuracy"]}}
    more["gates"] = {"control.margin.*": "no regression"}
    body = "rukh_record('q', [1, 0])"
    assert "never compared" in run(body, 0, run(body, 0, **more), **more).problems[0]


@pytest.mark.parametrize(
    ("constant", "use"),
    [("re.compile('{}')", "C.search(str(n)) is None"), ("numpy.array([{}])", "n > C[0]")],
)
def test_an_edited_constant_is_a_changed_test(run, constant, use):
    body = f"rukh_record('q', [{use} for n in range(50)])"
    baseline = run(body, 0, constants="C = " + constant.format(1))
    after = run(body, 0, baseline, constants="C = " + constant.format(22))
    assert "its test or its settings have changed" in after.problems[0]


def test_a_moved_indent_is_a_changed_test(run):
    body = "if v:\n        pass\n{}v = 1\n    rukh_record('q', [v] * 9)"
    after = run(body.format(" " * 4), 0, run(body.format(" " * 8), 0))
    assert "its test or its settings have changed" in after.problems[0]


@pytest.mark.slow
def test_a_lock_holds_a_books_content_and_not_its_place(tmp_path, capsys):
    models = {name: {"builtin": "random"} for name in "ab"}
    match = {"a": "a", "b": "b", "games": 2, "openings": "book.pgn"}
    evals = {"matches": [match], "tournament": {"games": 2, "openings": "other.pgn"}}
    (home := tmp_path / "home").mkdir()
    (home / "s.yaml").write_text(yaml.safe_dump({"models": models, "evals": evals}))
    for book in "book.pgn", "other.pgn":
        (home / book).write_text("1. e4 e5 *\n")
    assert command(capsys, "lock", home / "s.yaml")[0] == 0
    moved = shutil.copytree(home, tmp_path / "moved")
    assert command(capsys, "lock", moved / "s.yaml")[0] == 0
    (moved / "book.pgn").write_text("1. f3 e5 *\n")
    status, printed = command(capsys, "lock", moved / "s.yaml")
    assert status == 4 and "a v b.openings" in printed
