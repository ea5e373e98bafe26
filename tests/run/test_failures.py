"""What a user is told when a model, or what it needs, fails."""

import json
import subprocess
import sys
import venv

import chess
import pytest
from support import command, suite_keys, toy

from pytest_rukh import InputError, evaluate

LEGALITY = {"legality": {}}
FRAGILE = """
import time, warnings

class Fragile:
    def __init__(self, hangs=False):
        self.hangs = hangs
    def moves(self, positions, sampling, rngs):
        return [self.choose(position) for position in positions]
    def choose(self, position):
        print("SECRET", position.board.fen())
        warnings.warn("SECRET")
        while self.hangs:
            try:
                time.sleep(600)
            except Exception:
                pass
        the_ply = position.board.ply()
        return str(1 // (the_ply - 3))
"""


def fragile(project, **entry):
    games = project.write("g.pgn", "1. e4 e5 2. Nf3 Nc6 3. Bb5 *\n")
    model = {"python": f"{project.write('fragile.py', FRAGILE)}:Fragile", **entry}
    return {"m": model}, {"data": {"games": str(games)}, "positions": "all"}


@pytest.mark.slow
def test_an_exception_shows_its_traceback_and_position_and_opens_in_pdb(project):
    models, data = fragile(project)
    project.suite(models, LEGALITY, **data)
    run = project.run("--show-capture=no", status=1)
    fen = "rnbqkbnr/pppp1ppp/8/4p3/4P3/5N2/PPPP1PPP/RNBQKB1R b KQkq - 1 2"
    assert "line 18, in choose" in run.output and "1 // (the_ply - 3)" in run.output
    assert fen in run.row("legality")["reason"] and "File" not in run.row("legality")["reason"]
    debugged = subprocess.run(
        project.arguments("--pdb"),
        cwd=project.folder,
        input="p the_ply * 1111\nquit\n",
        capture_output=True,
        text=True,
        check=False,
    )
    assert "3333" in debugged.stdout


def test_a_private_suite_withholds_what_the_model_prints(project):
    models, data = fragile(project)
    project.suite(models, LEGALITY, private=True, **data)
    run = project.run("-rA", "--junitxml=junit.xml", "-o", "junit_logging=all", status=1)
    everything = run.output + (project.folder / "junit.xml").read_text() + str(run.files())
    assert "withheld" in everything and "SECRET" not in everything and "4P3" not in everything


def test_a_model_that_hangs_is_timed_out(project):
    models, data = fragile(project, options={"hangs": True}, timeout_s=0.3)
    report = evaluate(suite_keys(LEGALITY, **data), models | {"fine": toy("Mover")})
    assert "no answer within 0.3 s" in report.get("legality", "m").reason
    assert report.get("legality", "fine").value == 1 and not report.passed


@pytest.mark.parametrize(
    ("model", "hidden", "said"),
    [
        ({"uci": "no-such-engine", "depth": 1}, None, "not a program"),
        ({"serve": "no-such-server {port}"}, None, "not a program"),
        ({"path": "."}, "transformers", r"pytest-rukh\[transformers\]"),
    ],
)
def test_what_is_missing_is_said_once_before_any_work(tmp_path, monkeypatch, model, hidden, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    if hidden:
        monkeypatch.setitem(sys.modules, hidden, None)
    with pytest.raises(InputError, match=f"models.last: .*{said}"):
        evaluate(suite_keys(LEGALITY), {"first": toy("Grabber", log="log"), "last": model})
    assert not (tmp_path / "log").exists()


def test_a_command_keeps_its_symlinks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    venv.create(".venv", symlinks=True)
    [packages] = tmp_path.glob(".venv/lib/python*/site-packages")
    (packages / "only_here.py").write_text(ENGINE)
    (tmp_path / "g.pgn").write_text("1. e4 e5 *\n")
    model = {"uci": [".venv/bin/python", "-m", "only_here"], "depth": 1}
    report = evaluate(suite_keys({"accuracy": {}}, data={"games": "g.pgn"}), {"m": model})
    assert report.get("top1").value == 1


ENGINE = """
import sys
for line in sys.stdin:
    word = line.split()[0]
    print({"uci": "uciok", "isready": "readyok", "go": "bestmove e7e5"}.get(word, ""), flush=True)
"""


@pytest.mark.slow
def test_uci_elo_limits_the_engine_or_says_that_it_does_not(engine):
    def stockfish(**options):
        return {"uci": engine.command, "depth": 6, "options": options}

    models = {"full": stockfish(), "elo": stockfish(UCI_Elo=1350)}
    models["off"] = stockfish(UCI_Elo=1350, UCI_LimitStrength=False)
    report = evaluate(suite_keys({"accuracy": {}}, positions=30), models)
    said = {name: [i.evidence["said"] for i in report.records("top1", name)] for name in models}
    assert said["off"] == said["full"] != said["elo"]
    assert "has no effect" in report.get("top1", "off").flag
    assert any("switched on" in note for note in report.get("top1", "elo").notes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fen", "score"),
    [
        ("R5k1/5ppp/8/8/8/8/8/6K1 b - - 0 1", 10_000),
        ("6k1/8/8/8/8/8/5PPP/r5K1 w - - 0 1", -10_000),
        ("7k/5Q2/6K1/8/8/8/8/8 b - - 0 1", 0),
    ],
)
def test_the_engine_scores_a_finished_game(engine, fen, score):
    assert engine.evaluate(chess.Board(fen)) == score and engine.analyse(chess.Board(fen)) == {}


@pytest.mark.slow
def test_the_engine_scores_every_legal_move_for_the_mover(engine):
    board = chess.Board("r5k1/8/8/8/8/8/5PPP/1Q4K1 b - - 0 1")
    scores = engine.analyse(board, depth=6)
    assert set(scores) == {move.uci() for move in board.legal_moves} and scores["g8f8"] < -300
    assert scores == engine.analyse(board, depth=6)
    assert engine.analyse(chess.Board("r5k1/8/8/8/8/8/5PPP/6K1 b - - 0 1"))["a8a1"] > 9000


@pytest.mark.slow
def test_a_masked_top3_says_so_in_the_table_and_in_a_comparison(tmp_path, capsys):
    models = {"plain": toy("Grabber"), "masked": toy("SelfMasking")}
    report = evaluate(suite_keys({"accuracy": {}}), models)
    assert "legal moves only" in report.get("top3", "masked").notes[0]
    assert not report.get("top3", "plain").notes
    printed = command(capsys, "compare", report.save(tmp_path), "--rows", "plain", "masked")[1]
    assert "ranks the legal moves only" in printed


TWO_RECORDS = """
import os
def test_two(rukh_model, rukh_record):
    rukh_record("first", [1, 0])
    assert os.environ["MIDWAY"] != "assertion"
    assert os.environ["MIDWAY"] != "crash" or 1 / 0
    rukh_record("second", [1, 0])
"""


@pytest.mark.slow
def test_a_crash_between_two_records_leaves_the_complete_report_in_place(project, monkeypatch):
    project.suite({"m": {"builtin": "random"}}, LEGALITY)
    project.write("evals/test_two.py", TWO_RECORDS)
    whole = project.run(env={"MIDWAY": "nothing"})
    crashed = project.run(env={"MIDWAY": "crash"}, status=1)
    assert crashed.report == whole.report and "INCOMPLETE" in crashed.output
    for midway in "crash", "assertion":
        monkeypatch.setenv("MIDWAY", midway)
        report = evaluate(project.folder / "evals/suites/s.yaml")
        report.save(project.folder / midway)
        saved = json.loads((project.folder / midway / "report.json").read_text())
        assert (report.passed, saved["complete"]) == (False, False)
