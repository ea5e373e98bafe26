"""The plugin, run as a user runs it."""

import json
import os
from xml.etree import ElementTree

import chess
import pytest
from forked import run_module
from support import FIXTURES, GAMES, PUZZLES, ROOT, command, toy

LEGALITY, GATE = {"legality": {}}, {"legality": ">= 99%"}
FEW = {"positions": {"count": 10, "pool": 10}}
OWN_METRIC = """
import numpy as np

def test_captures(rukh_model, rukh_sampling, rukh_record):
    answers = rukh_model.answers(rukh_sampling)
    rukh_record("captures", [a.item(bool(a.move) and a.board.is_capture(a.board.parse_uci(a.move)))
                             for a in answers])
    rukh_record("answer", np.float64(42), details={"from": np.int64(7)})
"""


def test_an_unrelated_run_loads_nothing(pytester):
    pytester.makepyfile("""
        import sys
        def test_nothing(request):
            ours = sorted(name for name in sys.modules if name.startswith("pytest_rukh"))
            assert ours == ["pytest_rukh", "pytest_rukh.hooks", "pytest_rukh.plugin"]
            assert not {"torch", "chess", "numpy", "pydantic", "yaml"} & sys.modules.keys()
    """)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("*= rukh =*")
    assert not (pytester.path / ".rukh-store").exists()


@pytest.mark.slow
def test_a_gate_passes_fails_and_is_expected_to_fail(project):
    good, bad = toy("Grabber"), toy("Grabber", illegal=0.1)
    project.suite({"good": good, "bad": bad}, LEGALITY, gates=GATE)
    run = project.run(status=1)
    assert run.row("legality", "good")["gate"] == {"rule": ">= 99%", "passed": True}
    row, records = run.row("legality", "bad"), run.records("legality", "bad")
    illegal = [record["evidence"] for record in records if not record["value"]]
    assert row["value"] == 1 - len(illegal) / 150 and not row["gate"]["passed"]
    assert sum(row["details"]["by_cause"].values()) == len(illegal) > 0
    assert sum(phase["n"] for phase in row["details"]["by_phase"].values()) == 150
    for evidence in illegal:
        assert chess.Move.from_uci(evidence["said"]) not in chess.Board(evidence["fen"]).legal_moves
    for said in f"{100 * row['low']:.1f}", "150 positions", ">= 99%", illegal[0]["fen"]:
        assert said in run.output
    assert run.report["complete"]

    expecting = {"expect_fail": "legality"}
    project.suite({"good": good, "bad": bad | expecting}, LEGALITY, gates=GATE)
    assert "1 xfailed" in project.run().output
    project.suite({"good": good | expecting}, LEGALITY, gates=GATE)
    assert "remove it from expect_fail" in project.run(status=1).output


@pytest.mark.slow
def test_serial_and_parallel_runs_write_the_same_files(project):
    project.write("evals/test_mine.py", OWN_METRIC)
    project.suite(
        {"toy": toy("Grabber", illegal=0.05), "random": {"builtin": "random"}},
        {"legality": {}, "accuracy": {}, "puzzles": {"pool": 40}, "entropy": {}},
        samplings={"greedy": {}, "warm": {"temperature": 3}},
        data={"games": str(GAMES), "puzzles": str(PUZZLES), "synthetic": True},
        gates={"captures": "> 0", "answer": "<= 42"},
    )
    serial = project.run("-p", "no:xdist", "--junitxml=junit.xml")
    assert serial.files() == project.run("-n", "2", "--rukh-fresh", report="parallel").files()
    assert serial.row("legality_sampled", "toy", "warm")["value"] < 0.6
    assert serial.row("legality", "toy", "warm")["value"] > 0.85
    assert serial.row("legality", "random", "warm")["status"] == "n/a"
    assert serial.row("first_move_entropy", "random", "warm")["value"] == pytest.approx(
        4.3219, 1e-4
    )
    assert serial.row("answer", "toy", "warm")["details"] == {"from": 7}
    assert serial.row("captures", "toy", "greedy")["gate"]["passed"]
    assert "captures (n=150, synthetic)" in (serial.folder / "table.md").read_text()
    junit = ElementTree.parse(project.folder / "junit.xml")
    [case] = junit.findall(".//testcase[@name='test_top1[toy-greedy]']")
    values = {found.get("name"): float(found.get("value")) for found in case.iter("property")}
    assert values["top1"] == serial.row("top1", "toy", "greedy")["value"]


@pytest.mark.slow
def test_work_is_kept_until_something_changes(project, capsys):
    log, weights = project.write("log", ""), project.write("weights", "0.0")
    model = toy("Grabber", log=str(log)) | {"path": str(weights), "revision": "1"}

    def asked(*options):
        log.write_text("")
        run = project.run(*options)
        return log.stat().st_size > 100, run  # loading it asks a few dozen

    project.suite({"toy": model}, {"legality": {}, "accuracy": {}})
    (computed, first), (again, second) = asked(), asked()
    assert computed and not again and first.report == second.report
    assert command(capsys, "table", first.folder) == (0, (first.folder / "table.md").read_text())
    assert asked("--rukh-fresh")[0]
    for entry in (project.folder / ".rukh-store/v1").glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-3])
    computed, mended = asked()
    assert computed and mended.report == first.report
    weights.write_text("0.5")
    assert asked()[1].row("legality")["value"] < 0.7


@pytest.mark.slow
def test_a_partial_run_never_replaces_a_complete_report(project):
    project.suite({"a": toy("Grabber"), "b": toy("Mover")}, {"legality": {}, "accuracy": {}}, **FEW)
    first = project.run("-k", "top1 and a-greedy")
    assert [row["metric"] for row in first.report["measurements"]] == ["top1"]
    assert not first.report["complete"] and "INCOMPLETE" in first.output
    whole = project.run().report
    assert whole["complete"]
    for option in "-ktop1", "--ignore=evals/test_accuracy.py":
        assert project.run(option).report == whole
        assert not json.loads((project.folder / "out/partial/report.json").read_text())["complete"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": {"games": "gone.pgn"}}, "gone.pgn does not exist"),
        ({"evals": {"elo": {}}, "engine": "/no/stockfish"}, "apt-get install stockfish"),
        ({"gates": {"legality": ">= 99"}}, "a rate is a fraction"),
        ({"gates": {"elo": ">= 1200"}}, "no evals.elo"),
    ],
)
@pytest.mark.slow
def test_a_wrong_suite_stops_before_any_work(project, change, message):
    project.suite(**{"models": {"toy": toy("Grabber")}, "evals": LEGALITY} | change)
    run = project.run("-n", "2", status=4)
    assert message in run.output and "Traceback" not in run.output
    assert "session starts" not in run.output and not run.report


@pytest.mark.slow
def test_a_gate_that_judges_nothing_is_not_green(project):
    project.suite({"toy": toy("Grabber")}, LEGALITY, gates={"legalty": ">= 0.99"}, **FEW)
    assert "did you mean 'legality'" in project.run(status=4).said
    project.suite({"toy": {"builtin": "random"}}, LEGALITY, gates=GATE, **FEW)
    assert "judged nothing" in project.run(status=1).output


def test_a_users_folder_is_not_taken_for_a_report(project):
    (project.folder / "games").mkdir()
    project.suite({"toy": toy("Grabber")}, LEGALITY)
    assert "would be overwritten" in project.run(report=".", status=4).output


@pytest.mark.slow
def test_a_fault_is_an_error_on_its_own_row(project):
    models = {how: toy("Broken", how=how) for how in ("nan", "raise")}
    project.write("evals/test_mine.py", "def test_idle(rukh_record):\n    pass\n")
    project.suite(models | {"<b>|fine": toy("Grabber")}, LEGALITY, gates=GATE)
    run = project.run(status=1)
    for model, cause in ("nan", "NaN"), ("raise", "out of cheese"):
        row = run.row("legality", model)
        assert (row["status"], row["value"], row["gate"]["passed"]) == ("error", None, False)
        assert cause in row["reason"]
    assert run.row("legality", "<b>|fine")["value"] == 1 and not run.report["complete"]
    assert "recorded nothing" in run.row("idle", "nan")["reason"]
    assert r"| &lt;b>\|fine " in (run.folder / "table.md").read_text()


@pytest.mark.slow
def test_puzzle_rules(project):
    lines = [
        "FEN,Moves,Rating,PuzzleId",
        "r5k1/5ppp/8/8/8/8/1R3PPP/1R4K1 b - - 0 1,g8h8 b2b8 a8b8 b1b8,999,half",
        "7k/5ppp/8/8/8/8/8/RR4K1 b - - 0 1,h8g8 a1a8,1000,other mate",
        "r3k2r/8/8/8/8/8/8/R3K2R w KQkq - 0 1,a1b1 e8g8,1500,castles",
        "7k/8/8/8/8/8/r7/7K b - - 0 1,a2g2 h1g2,2000,forced",
    ]
    answers = {
        "r6k/5ppp/8/8/8/8/1R3PPP/1R4K1": "Rb8+",
        "6k1/5ppp/8/8/8/8/8/RR4K1": "b1b8",
        "r3k2r/8/8/8/8/8/8/1R2K2R": "e8h8",
    }
    models = {"toy": toy("Scripted", answers=answers), "reader": toy("Grabber", needs_history=True)}
    data = {"puzzles": str(project.write("p.csv", "\n".join(lines)))}
    for any_mate in True, False:
        project.suite(models, {"puzzles": {"alternative_mates": any_mate}}, data=data)
        run = project.run()
        solved = {record["id"]: record["value"] for record in run.records("puzzles", "toy")}
        # "forced" has one legal move, which a rescue by luck could not miss.
        assert solved == {"half": 0, "other mate": any_mate, "castles": 1, "forced": 0}
    assert run.row("puzzles.1000-1500", "toy")["n"] == 1
    assert "history" in run.row("puzzles", "reader")["reason"]


@pytest.mark.slow
def test_a_suite_must_be_chosen_and_takes_a_model_from_the_command_line(tmp_path, capsys):
    assert command(capsys, "init", tmp_path)[0] == 0

    gate = tmp_path / "evals/suites/gate.yaml"
    gate.write_text(gate.read_text().replace("{count: 1000}", "{count: 40, pool: 40}"))

    def pytest_evals(*options):
        return run_module(["pytest", "evals", *options], tmp_path, dict(os.environ), 120)

    assert pytest_evals().returncode == 4
    mine = pytest_evals("--rukh-suite=gate", f"--rukh-model=mine={FIXTURES / 'decoder-early'}")
    assert mine.returncode == 1 and "legality of mine" in mine.stdout


def test_the_demo_stays_under_twenty_megabytes():
    files = [file for file in (ROOT / "fixtures").rglob("*") if file.suffix != ".pyc"]
    assert sum(file.stat().st_size for file in files) < 20_000_000
