"""Evals, families and formats of someone else's. ``.ci/check-install`` installs the example too."""

import contextlib
import json
import shutil
import sys

import pytest
from support import ROOT, Project, command, suite_keys, toy

from pytest_rukh import Eval, InputError, evaluate, load_report
from pytest_rukh._core.store.disk import Store
from pytest_rukh._run.progress import activity_text, progress_line, reporting_activity

EXAMPLE = ROOT / "examples/plugin"


@pytest.fixture
def demo(tmp_path, monkeypatch):
    folder = shutil.copytree(EXAMPLE / "demo", tmp_path / "demo")
    shutil.copy(EXAMPLE / "rukh_example.py", folder / "conftest.py")
    monkeypatch.chdir(folder)
    return folder


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.slow
def test_an_eval_a_family_and_a_format_come_through_all_three_doors(demo, capsys):
    report = evaluate("suite.yaml")
    # Two of four positions have a capture, whose count is 984.5 of 2 * 984 + 1968 / 2.
    assert report.get("appetite", "opener").value == pytest.approx(984.5 / 2952 / 2)
    assert report.get("task.capitals", "saved").value == 0.5 and report.passed
    assert report.get("twin.appetite", "opener").details["identical"]
    assert report.get("appetite", "saved").status == "n/a"
    words = [sys.executable, "-m", "pytest", "-v", "-n1", "--rukh-suite=suite.yaml"]
    assert "test_appetite[opener-greedy-twin]" in Project(demo).call(words).stdout
    assert load_report("reports/suite").flat() == report.flat()
    settings = ["--set", "positions=all", "--set", "models.opener.smoothing=0.5"]
    assert command(capsys, "run", "opener.counts", "--games", "games.pgn", *settings)[0] == 0
    assert load_report("reports/run").records("appetite") == report.records("appetite", "opener")


def test_its_question_plot_and_settings_reach_the_page_the_card_and_the_edition(demo, capsys):
    folder = evaluate("suite.yaml").save("one")
    assert "Appetite through the game" in (folder / "index.html").read_text()
    assert command(capsys, "card", folder, "--model", "opener", "--out", "card.md")[0] == 0
    assert "How much of its probability" in (demo / "card.md").read_text()
    assert load_report(folder).get("appetite", "opener").higher_is_better is None
    edit(demo / "suite.yaml", "pawns_count: true", "pawns_count: false")
    assert evaluate("suite.yaml").get("appetite", "opener").value == 0
    with pytest.raises(InputError, match=r"evals\.appetite\.pawns_count: true -> false"):
        evaluate("suite.yaml", baseline=folder)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("pawns_count", "pawn_count", r"suite.yaml:7: evals.appetite: .*'pawns_count'"),
        ("pawns_count: true", "pawns_count: 7", r"suite.yaml:7: evals.appetite.pawns_count"),
        ("  appetite: {", "  apetite: {", "did you mean 'appetite'"),
        ("smoothing: 0.5", "smooth: 0.5", r"suite.yaml:2: .*did you mean 'smoothing'"),
        ("smoothing: 0.5", "family: count", "did you mean 'counts'"),
        ("data: {games: games.pgn}", "", "evals.appetite needs data.games"),
    ],
)
def test_its_settings_are_validated(demo, old, new, said):
    edit(demo / "suite.yaml", old, new)
    with pytest.raises(InputError, match=said):
        evaluate("suite.yaml")


SQUARES = """
from pytest_rukh import Eval, Metric

def pytest_rukh_register(registry):
    metrics = [Metric("origin", "Same piece?"), Metric("goal", "Same square?")]
    registry.add_eval(Eval("squares", metrics=metrics, needs=["games"]))
"""
SQUARES_TEST = """
def test_squares(rukh_model, rukh_sampling, rukh_record):
    answers = rukh_model.answers(rukh_sampling)
    for name, part in ("origin", slice(0, 2)), ("goal", slice(2, 4)):
        rukh_record(name, [a.judged(lambda target: target[part] == a.said[part]) for a in answers])
"""


@pytest.mark.slow
def test_an_eval_as_one_module_and_one_test_gets_controls(project):
    project.write("evals/conftest.py", SQUARES)
    project.write("evals/test_squares.py", SQUARES_TEST)
    suite = project.folder / "evals/suites/s.yaml"
    project.suite({"m": toy("Grabber")}, {"squares": {}, "controls": {"baselines": ["random"]}})
    report = evaluate(suite)
    assert report.get("goal").about.question == "Same square?"
    assert report.get("control.shuffled.goal").value < report.get("goal").value
    project.suite({"m": toy("Grabber")}, {"legality": {}})
    assert "m/greedy/goal" not in evaluate(suite).flat()
    (project.folder / "evals/test_squares.py").unlink()
    project.suite({"m": toy("Grabber")}, {"legality": {}, "squares": {}})
    assert "no test recorded" in evaluate(suite).problems[0]


PHASES = """
from pytest_rukh import (
    About, ChessModel, Eval, Part, Preparation, RunContext, Settings, Suite,
)

class Phases(Settings):
    phases: list[str] = ["opening", "endgame"]

def phases_of(context: RunContext):
    return context.suite.evals.settings("phases", Phases).phases

def is_on_games(suite: Suite):
    return bool(suite.data.games)

def is_no_export(suite: Suite, metric, model):
    return not suite.models[model].export_of

def parts(context: RunContext, model, sampling):
    return [Part(phase, phase, whole=True) for phase in phases_of(context)]

def prepare(preparation: Preparation):
    preparation.instrument["rule"] = open("rule.txt").read()
    preparation.notices.append(f"Phases of seed {preparation.context.suite.seed}.")

def describe(context: RunContext, metric):
    return About(metric, f"Is it legal in one of {len(phases_of(context))} phases?")

def count(model, sampling):
    player: ChessModel = model.as_player("games")
    ask = lambda: open("counted", "a").write("x") and len(model.answers(sampling))
    return player.kept(ask, counted=player.seed)

def test_phases(rukh_model, rukh_sampling, rukh_part, rukh_record):
    assert rukh_model.context.suite.models[rukh_model.as_language_model().name]
    answers = [one for one in rukh_model.answers(rukh_sampling) if one.phase == rukh_part]
    details = {"of": count(rukh_model, rukh_sampling)}
    items = [one.item(bool(one.move)) for one in answers]
    rukh_record(f"legal.{rukh_part}", items, details=details)

def pytest_rukh_register(registry):
    hooks = dict(in_suite=is_on_games, applies=is_no_export, prepare=prepare, describe=describe)
    hooks["parts"] = {"rukh_part": parts}
    registry.add_eval(Eval("phases", test_phases, settings=Phases, **hooks))
"""


def test_an_eval_of_someone_elses_can_do_what_the_bundled_ones_do(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conftest.py").write_text(PHASES)
    (tmp_path / "rule.txt").write_text("old")
    models = {"m": toy("Mover"), "copy": toy("Mover") | {"export_of": "m"}}
    report = evaluate(suite_keys({"twins": {"reseed": False}}), models)
    parts = ["legal.endgame", "legal.opening", "twin.legal.endgame", "twin.legal.opening"]
    assert (report.passed, report.models, sorted(report.metrics)) == (True, ["m"], parts)
    opening = report.get("legal.opening")
    assert opening.about.question == "Is it legal in one of 2 phases?"
    assert opening.details == {"of": 60} and "Phases of seed 42." in repr(report)
    assert (tmp_path / "counted").read_text() == "xx"  # once, and once for its twin
    (tmp_path / "rule.txt").write_text("new")
    with pytest.raises(InputError, match=r"rule: .*old.* -> .*new"):
        evaluate(suite_keys({}), models, baseline=report)


def test_a_bundled_name_is_not_taken_silently(demo):
    edit(demo / "conftest.py", '    "appetite",\n    test_', '    "legality",\n    test_')
    with pytest.raises(InputError, match="'legality' is registered twice"):
        evaluate("suite.yaml")
    with pytest.raises(InputError, match="did you mean 'games'"):
        Eval("x", needs=["game"])


def test_a_model_with_its_own_sampling_is_a_row_that_says_so(tmp_path):
    models = {"plain": toy("Grabber"), "own": toy("Grabber") | {"sampling": {"temperature": 9}}}
    report = evaluate(suite_keys({"legality": {}}), models)
    row = report.get("legality_sampled", "own")
    assert row.value < 0.5 < report.get("legality_sampled", "plain").value
    written = json.loads((report.save(tmp_path) / "report.json").read_text())
    assert written["samplings"][row.sampling]["temperature"] == 9


def test_progress_names_the_work_and_the_time_left(tmp_path):
    assert activity_text("elo of é", 3, 12, 30) == "elo of é, 3 of 12 batches, about 1:30 left"
    with contextlib.closing(Store(tmp_path, "run")) as store:
        with reporting_activity(store, "elo of é"):
            line = progress_line(store.scratch, 75, 1, 4)
        assert line == "rukh 1:15, 1 of 4 tests done. Now: elo of é"
        assert progress_line(store.scratch, 0, 0, 4).endswith("Now: starting")
