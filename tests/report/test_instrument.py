"""Each planted fault must be caught by the check that is meant for it."""

import itertools
import json

import chess
import numpy as np
import pytest
from benchmarks.regression_power import failure_rate
from support import GAMES, PUZZLES, command, toy

import pytest_rukh
from pytest_rukh._chess.data.drawn_games import read_games
from pytest_rukh._core.results import controls_and_twins
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.stats.intervals import Estimate

SCORERS = """
def test_same_square(rukh_model, rukh_sampling, rukh_record):
    answers = rukh_model.answers(rukh_sampling)
    rukh_record("square", [a.judged(lambda target: target[2:4] == a.said[2:4]) for a in answers])

def test_yes_man(rukh_model, rukh_sampling, rukh_record):
    rukh_record("yes", [a.judged(lambda target: True) for a in rukh_model.answers(rukh_sampling)])
"""
AGREEABLE = """
import dataclasses
from pytest_rukh._chess.evals import accuracy
honest = accuracy._ranked_item
accuracy._ranked_item = lambda *given: dataclasses.replace(honest(*given), value=1.0)
"""
ACCURACY, REGRESSION = {"accuracy": {}}, {"top1": "no regression"}


POSITIONS = {"count": 150, "pool": 150}


@pytest.fixture(scope="module")
def crammer(tmp_path_factory):
    """It learns only the games that positions are drawn from."""
    file = tmp_path_factory.mktemp("learnt") / "games.pgn"
    games = itertools.islice(read_games(GAMES), POSITIONS["pool"])
    file.write_text("".join(f'[Event ""]\n\n{" ".join(game.moves())} *\n\n' for game in games))
    return lambda share: toy("Crammer", share=share) | {"path": str(file)}


@pytest.mark.slow
def test_controls_on_honest_models_and_on_users_metrics(project, crammer):
    project.write("evals/test_mine.py", SCORERS)
    project.suite(
        {"good": crammer(0.5), "random": {"builtin": "random"}},
        {"accuracy": {}, "puzzles": {}, "controls": {}},
        data={"games": str(GAMES), "puzzles": str(PUZZLES)},
        positions=POSITIONS,
        gates={"control.margin.top1": "no flag"},
    )
    run = project.run(status=1)
    failed = {(r["metric"], r["model"]) for r in run.report["measurements"] if r["failure"]}
    assert failed == {("control.shuffled.yes", "good"), ("control.shuffled.yes", "random")}
    for metric in "top1", "square":
        shuffled = run.row(f"control.shuffled.{metric}", "good")
        assert 0 < shuffled["value"] < 0.2 < run.row(metric, "good")["low"]
    boards = [chess.Board(record["evidence"]["fen"]) for record in run.records("top1", "good")]
    chance = np.mean([1 / board.legal_moves.count() for board in boards])
    assert run.row("control.shuffled.top1", "good")["details"]["chance"] == pytest.approx(chance)
    assert "shortcut" in run.row("control.longest.puzzles", "good")["flag"]
    assert not run.row("control.random.puzzles", "good")["flag"]
    assert run.row("control.margin.top1", "good")["gate"]["passed"]
    assert "does not beat" in run.row("control.margin.top1", "random")["flag"]
    assert not run.row("control.margin.top1", "random")["gate"]["passed"]


@pytest.mark.slow
def test_a_bundled_scorer_that_always_agrees(project):
    project.write("conftest.py", AGREEABLE)
    project.suite({"toy": toy("Grabber")}, {"accuracy": {}, "controls": {"baselines": []}})
    run = project.run(status=1)
    assert run.row("top1")["value"] == 1
    assert "on shuffled labels" in run.row("control.shuffled.top1")["failure"]


@pytest.mark.slow
def test_targets_leaked_to_the_player(project, crammer):
    peeker = toy("Peeker")
    models = {"honest": toy("Grabber"), "peeker": peeker, "crammer": crammer(1)}
    project.suite(models, {"accuracy": {}, "controls": {"baselines": []}}, positions=POSITIONS)
    run = project.run(status=1)
    assert not run.row("control.peek.top1", "honest")["failure"]
    assert "next in its batch" in run.row("control.peek.top1", "peeker")["failure"]
    assert "no model names" in run.row("control.peek.top1", "crammer")["failure"]


def test_training_games_in_the_test_set(project):
    shuffle = " ".join(["Nc3 Nc6 Nb1 Nb8"] * 8)
    copied = f"1. e4 e5 {shuffle} *\n"
    test = project.write("test.pgn", f"{copied}1. Nf3 Nf6 2. c4 e6 3. h4 *\n")
    train = project.write("train.pgn", f"1. c4 Nf6 2. Nf3 g6 *\n{copied}")
    project.suite(
        {"toy": toy("Grabber")},
        {"accuracy": {}, "controls": {"baselines": []}},
        data={"games": str(test), "train": str(train)},
        positions="all",
        gates={"control.leakage.*": "no flag"},
    )
    run = project.run(status=1)
    games = run.row("control.leakage.games")
    assert games["value"] == 0.5 and "1 test games are training games" in games["flag"]
    seen = {record["id"] for record in run.records("control.leakage.positions") if record["value"]}
    assert seen == {f"1:{ply}" for ply in range(1, 34)} | {"2:3"}  # 2:3 by transposition
    assert (run.row("control.seen.top1")["n"], run.row("control.unseen.top1")["n"]) == (34, 3)


@pytest.mark.slow
def test_twins_are_recomputed_and_catch_an_unseeded_player(project):
    project.write("evals/test_mine.py", SCORERS)
    models = {"steady": toy("Grabber"), "unseeded": toy("Unseeded")}
    models["retrained"] = toy("Grabber", illegal=0.2) | {"twin_of": "steady"}
    project.suite(
        models,
        {"accuracy": {}, "twins": {"evals": ["accuracy", "same_square"]}},
        positions=POSITIONS,
    )
    run = project.run(status=1)
    for metric in "twin.top1", "twin.square":
        assert run.row(metric, "steady")["value"] == 0 and not run.row(metric, "steady")["failure"]
        assert "should repeat exactly, but item " in run.row(metric, "unseeded")["failure"]
    moved, first = run.row("noise.top1", "steady"), run.row("top1", "steady")
    assert moved["details"]["first"] == first["value"] != moved["details"]["second"]
    assert moved["details"]["floor"] > (first["high"] - first["low"]) / 2
    gap = run.row("top1", "retrained")["value"] - first["value"]
    assert run.row("twin.training.top1", "retrained")["value"] == pytest.approx(gap)
    assert "noise floor" in (run.folder / "table.md").read_text()


def test_twins_on_the_clock_need_only_agree_within_noise():
    def ladder(elo):
        return Result(Estimate(elo, elo - 58, elo + 58), 160, "games", "ladder", repeatable=False)

    assert not controls_and_twins.twin(ladder(1498), ladder(1558), repeatable=True).failure
    assert (
        "beyond noise"
        in controls_and_twins.twin(ladder(1498), ladder(1698), repeatable=True).failure
    )


@pytest.mark.slow
def test_only_a_real_regression_fails(project, capsys, crammer):
    def against_baseline(model, status, **more):
        project.suite({"net": model}, ACCURACY, positions=POSITIONS, gates=REGRESSION, **more)
        return project.run("--rukh-baseline=base/report.json", status=status)

    project.suite({"net": crammer(0.5)}, ACCURACY, positions=POSITIONS, gates=REGRESSION)
    base = project.run("--rukh-baseline=none", report="base")
    [close] = against_baseline(crammer(0.48), 0).report["comparisons"]
    assert close["verdict"] == "not distinguishable" and close["n_to_settle"] > 150
    assert against_baseline(crammer(0.7), 0).report["comparisons"][0]["verdict"] == "better"
    run = against_baseline(crammer(0.3), 1)
    [worse], now = run.report["comparisons"], {r["id"]: r["value"] for r in run.records("top1")}
    assert worse["fell"] == [r["id"] for r in base.records("top1") if r["value"] > now[r["id"]]]
    assert worse["p"] == pytest.approx(2 * 0.5 ** len(worse["fell"])) and worse["high"] < 0
    assert "REGRESSION" in run.output and run.row("top1")["gate"]["passed"] is False
    assert command(capsys, "compare", base.folder, run.folder)[0] == 1
    status, printed = command(capsys, "compare", run.folder, base.folder, "--json")
    assert (status, json.loads(printed)["comparisons"][0]["verdict"]) == (0, "better")
    assert "seed: 42 -> 1" in against_baseline(crammer(0.5), 4, seed=1).output


@pytest.mark.slow
def test_equal_models_seldom_fail_the_regression_gate(tmp_path):
    rate = failure_rate(tmp_path, n=100, drop=0, metrics=2, runs=300)
    assert rate <= 0.05
    assert failure_rate(tmp_path, n=300, drop=0.08, metrics=2, runs=20) > 0.8


@pytest.mark.slow
def test_editions_and_kinds_of_run(project, capsys):
    project.suite({"a": toy("Grabber")}, ACCURACY)
    official = project.run(report="official")
    project.suite({"b": toy("Mover"), "c": toy("Grabber")}, ACCURACY)
    added = project.run(report="added")
    assert added.report["edition"] == official.report["edition"]
    status, merged = command(capsys, "table", official.folder, added.folder)
    assert status == 0 and merged.count("official run") == 1 and "| c " in merged
    assert command(capsys, "compare", added.folder, "--rows", "b", "c")[0] == 0

    project.suite({"b": toy("Mover")}, ACCURACY, positions={"count": 30, "pool": 40})
    other = project.run(report="other")
    for words in ["table"], ["compare"]:
        status, printed = command(capsys, *words, official.folder, other.folder)
        assert status == 4 and "positions: 40 -> 30" in printed
        _, printed = command(capsys, *words, official.folder, other.folder, "--mix-editions")
        assert "Mixed on request" in printed and "positions: 40 -> 30" in printed

    diagnostic = {"kind": "diagnostic", "diagnoses": str(official.folder / "report.json")}
    project.suite({"a": toy("Grabber")}, ACCURACY, seed=1, **diagnostic)
    assert project.run().report["diagnosed_variable"] == "seed: 42 -> 1"
    assert "holds an official report" in project.run(report="added", status=4).output
    printed = command(capsys, "table", official.folder, project.folder / "out")[1]
    assert "official run" in printed and "diagnostic run" in printed
    project.suite(
        {"a": toy("Grabber")}, ACCURACY, seed=1, samplings={"x": {"top_k": 2}}, **diagnostic
    )
    assert "2 differ" in project.run(status=4).output

    project.suite({"a": toy("Grabber")}, ACCURACY, kind="probe")
    assert "no verdict" in command(capsys, "compare", official.folder, project.run().folder)[1]


@pytest.mark.slow
def test_a_gate_edited_after_the_lock(project, capsys, monkeypatch):
    monkeypatch.chdir(project.folder)
    models, gate = {"a": toy("Grabber")}, {"legality": ">= 0.99"}
    project.suite(models, {"legality": {}}, gates=gate)
    assert not project.run().report["locked"]
    assert command(capsys, "lock", "s")[0] == 0
    project.suite(models | {"added": toy("Mover")}, {"legality": {}}, gates=gate)
    assert project.run().report["locked"]
    project.suite(models, {"legality": {}}, gates={"legality": ">= 0.9"})
    assert 'gates.legality: ">= 0.99" -> ">= 0.9"' in project.run(status=4).output
    project.suite({"a": models["a"] | {"expect_fail": "legality"}}, {"legality": {}}, gates=gate)
    assert "expect_fail.a" in project.run(status=4).output
    assert [command(capsys, "lock", "s", *more)[0] for more in ([], ["--replace"])] == [4, 0]


@pytest.mark.slow
def test_sweeps(project):
    samplings = {"hot": {"temperature": 9}, "warm": {"temperature": 3}, "cold": {}, "same": {}}
    sweeps = [
        {"model": "a", "metric": "legality_sampled", "samplings": names}
        for names in (["hot", "warm", "cold"], ["warm", "cold", "same"])
    ]
    project.suite(
        {"a": toy("Grabber")},
        {"legality": {}, "sweeps": sweeps},
        samplings=samplings,
        positions=POSITIONS,
    )
    run = project.run()
    rising, flat = run.report["sweeps"]
    span = 1 - run.row("legality_sampled", "a", "hot")["value"]
    assert (rising["monotonic"], rising["separated"], rising["span"]) == (True, True, span)
    assert (flat["monotonic"], flat["separated"]) == (False, False)


def test_the_initial_position_counts_as_seen_in_training(tmp_path):
    (games := tmp_path / "g.pgn").write_text("1. e4 e5 2. Nf3 Nc6 1-0\n")
    suite = {"data": {"games": str(games), "train": str(games), "synthetic": True}}
    suite |= {"positions": {"count": "all", "min_ply": 0}, "evals": ACCURACY | {"controls": {}}}
    report = pytest_rukh.evaluate(suite, {"m": {"builtin": "random"}})
    assert report.get("control.leakage.positions").value == 1
