"""Ladders and matches, with a real Stockfish."""

import contextlib
import io
import json
import sys

import chess
import chess.pgn
import psutil
import pytest
from support import TOYS, command, shared, toy, turn_after

from pytest_rukh import evaluate
from pytest_rukh._chess.elo import rungs
from pytest_rukh._chess.engines.players import EnginePlayer
from pytest_rukh._chess.engines.uci_client import UciProcess
from pytest_rukh._chess.games.loop import Pairing, Side, ending_of, play
from pytest_rukh._chess.players.base import Traits
from pytest_rukh._chess.players.blind import BlindPlayer
from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._core.machine.cpu import usable_cores
from pytest_rukh._suite.sampling import Sampling


def games_in(run, *row):
    text = io.StringIO((run.folder / run.row(*row)["games"]).read_text())
    games = list(iter(lambda: chess.pgn.read_game(text), None))
    assert not any(game.errors for game in games)
    return games


def brief(project, name, **options):
    """One of the toys, whose games are cut off and adjudicated after 30 plies."""
    file = project.write(
        "brief.py", f"{TOYS.read_text()}\nGrabber.max_plies = Mover.max_plies = 30"
    )
    return {"python": f"{file}:{name}", "options": options}


def estimate_of(row):
    return row["value"], row["low"], row["high"]


def rate(capsys, *words):
    status, printed = command(capsys, "rate", *words, "--json")
    assert status == 0, printed
    return json.loads(printed)


def test_a_draw_that_could_only_be_claimed_does_not_end_the_game():
    board = chess.Board("7k/8/6K1/8/8/8/8/R7 w - - 99 80")
    assert ending_of(board) is None
    board.push_uci("a1a8")
    assert ending_of(board) == "checkmate"
    board, endings = chess.Board(), []
    for uci in ["g1f3", "g8f6", "f3g1", "f6g8"] * 2:
        board.push_uci(uci)
        endings.append(ending_of(board))
    assert endings == [None] * 7 + ["repetition"]


@pytest.mark.slow
def test_a_game_cut_by_the_context_is_adjudicated(engine):
    short = BlindPlayer()
    short.traits = Traits(max_plies=6)
    queen_lost, level = "e2e4 e7e5 d1h5 b8c6 h5e5 c6e5", "e2e4 e7e5 g1f3 b8c6 f1c4 f8c5"
    pairings = [
        Pairing("", w, tuple(m.split())) for m in (queen_lost, level) for w in (True, False)
    ]
    games = play(pairings, Side(short), Side(BlindPlayer()), engine)
    assert [game["score"] for game in games] == [0, 1, 0.5, 0.5]
    assert {game["ending"] for game in games} == {"adjudicated"}


@pytest.mark.slow
def test_the_seeded_ladder_repeats_move_for_move(project, capsys):
    models = {"toy": brief(project, "Grabber", illegal=0.05)}
    project.suite(models, {"elo": {"games_per_rung": 2}}, data={})
    serial = project.run()
    assert serial.files() == project.run("-n2", "--rukh-fresh", report="parallel").files()
    row, games = serial.row("elo"), games_in(serial, "elo")
    assert row["n"] == len(games) == row["details"]["distinct_games"] == 2 * len(rungs.SEEDED)
    assert sum(game.headers["White"] == "toy" for game in games) == len(games) / 2
    rescued = sum("rescued" in str(node.comments) for game in games for node in game.mainline())
    assert rescued == row["details"]["rescued"] > 0
    assert "replaced illegal moves" in serial.said and row["details"]["calibration_margin"] > 0
    ended = [(game, end) for game in games if (end := game.end().board().outcome())]
    assert ended and all(end.result() == game.headers["Result"] for game, end in ended)
    recount = rate(capsys, serial.folder / row["games"], "--player", "toy")
    assert (recount["elo"], recount["low"], recount["high"]) == estimate_of(row)

    alone = project.run("-k", "d1t200r85", "--rukh-fresh", report="alone")
    assert alone.row("elo.d1t200r85") == serial.row("elo.d1t200r85")

    project.suite(models, {"elo": {"games_per_rung": 2}}, data={}, seed=1)
    other = games_in(project.run(report="other"), "elo")
    assert not {str(g.mainline_moves()) for g in games} & {str(g.mainline_moves()) for g in other}


@pytest.mark.slow
def test_the_default_sends_games_near_the_models_strength(tmp_path, capsys):
    suite = {"models": {"random": {"builtin": "random"}}, "evals": {"elo": {"max_games": 120}}}
    evaluate(suite).save(tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    [row] = [row for row in report["measurements"] if row["metric"] == "elo"]
    played = [rung["wins"] + rung["draws"] + rung["losses"] for rung in row["details"]["rungs"]]
    assert row["n"] == sum(played) == 120 and "±30 was not reached" in str(row["notes"])
    assert min(played[:2]) > 20 and set(played[5:]) == {2}
    assert report["instrument"]["elo"]["precision"] == 30
    # The random mover is also the lowest rung, so its right rating is known.
    lowest = row["details"]["rungs"][0]["opponent_elo"]
    assert row["low"] < lowest < row["high"]
    assert any("extrapolated" in note for note in row["notes"]) == (row["value"] < lowest)

    recount = rate(capsys, tmp_path / row["games"], "--player", "random")
    assert (recount["elo"], recount["low"], recount["high"]) == estimate_of(row)
    as_rukh = rate(capsys, tmp_path / row["games"], "--player", "random", "--fit", "rukh")
    assert as_rukh["elo"] != row["value"]

    sheets = io.StringIO((tmp_path / row["games"]).read_text())
    leads = [
        material_lead(game.end().board(), game.headers["White"] == "random")
        for game in iter(lambda: chess.pgn.read_game(sheets), None)
        if game.headers["Result"] == "1/2-1/2"
    ]
    drawn, failures = sum(lead >= 5 for lead in leads), row["details"]["unconverted"]
    assert failures["drawn"] == drawn > 0 and failures["n"] == drawn + row["details"]["wins"]
    assert f"failed to convert {drawn / failures['n']:.0%}" in str(row["notes"])


def material_lead(board, colour):
    worth = {"p": 1, "n": 3, "b": 3, "r": 5, "q": 9, "k": 0}
    return sum(
        worth[piece.symbol().lower()] * (1 if piece.color == colour else -1)
        for piece in board.piece_map().values()
    )


@pytest.mark.slow
def test_the_clock_ladder(project, engine):
    elo = {"ladder": "clock", "nodes": 300, "games_per_rung": 2}
    project.suite({"toy": toy("Mumbler")}, {"elo": elo}, data={}, gates={"elo": ">= 1200"})
    run = project.run(status=1)
    row, floor = run.row("elo"), max(1320, engine.greeting[1]["UCI_Elo"].low)
    ratings = [rung["opponent_elo"] for rung in row["details"]["rungs"]]
    assert ratings == [floor, 1381, 1467, 1500, 1589, 1678, 1800, 2000]
    assert floor == 1320 or f"its own floor, {floor}" in str(run.report)
    assert row["details"]["rescued"] == row["details"]["moves"] > 0
    assert all(250 < rung["nodes_a_move"] < 400 for rung in row["details"]["rungs"])
    assert len(games_in(run, "elo")) == 16 and not row["gate"]["passed"]


BUSY = """
import time

def test_busy(rukh_model, rukh_record):
    start = time.monotonic()
    time.sleep(0.3)
    with open("spans", "a") as spans:
        print(start, time.monotonic(), file=spans)
    rukh_record("busy", 1.0)
"""


@pytest.mark.slow
def test_no_more_tests_are_busy_than_there_are_cores(project):
    project.write("evals/test_busy.py", BUSY)
    project.suite({f"m{n}": {"builtin": "random"} for n in range(12)}, {}, data={})
    project.run("-n4")
    spans = [[*map(float, s.split())] for s in (project.folder / "spans").read_text().splitlines()]
    assert len(spans) == 12
    assert max(sum(a <= start < b for a, b in spans) for start, _ in spans) <= usable_cores()


@pytest.mark.slow
def test_matches(project, capsys, engine):
    models = {"toy": brief(project, "Grabber", illegal=0.1), "random": {"builtin": "random"}}
    models |= {
        "copy": brief(project, "Grabber", illegal=0.1),
        "fish": {"uci": engine.command, "depth": 1},
    }
    models["shuffler"] = toy("Mover")
    matches = [
        {"a": "toy@cold", "b": "random", "games": 20},
        {"a": "toy@cold", "b": "copy", "games": 6},
        {"a": "toy@cold", "b": "toy@rated", "games": 6},
        {"a": "shuffler@cold", "b": "shuffler", "games": 6},
        {"a": "fish@cold", "b": "random", "games": 60, "sprt": {"elo1": 200}},
    ]
    samplings, gates = {"cold": {}, "rated": {"header_elo": 1200}}, {"match.random": "low > 0"}
    project.suite(models, {"matches": matches}, data={}, samplings=samplings, gates=gates)
    run = project.run()
    row, games = run.row("match.random", "toy"), games_in(run, "match.random", "toy")
    openings = [tuple(game.mainline_moves())[:8] for game in games]
    assert openings[::2] == openings[1::2] and len(set(openings)) == 10
    assert [game.headers["White"] for game in games] == ["toy@cold", "random"] * 10
    assert row["details"]["a"]["rescued"] > row["details"]["b"]["rescued"] == 0
    recount = rate(capsys, run.folder / row["games"], "--player", "toy@cold", "--against", "random")
    assert (recount["elo"], recount["low"]) == (row["value"], row["low"])
    same = run.row("match.copy")
    assert same["details"]["pentanomial"] == [0, 0, 3, 0, 0] and same["low"] < 0 < same["high"]
    assert (same["details"]["distinct_games"], same["value"]) == (3, 0)
    assert "6 games were drawn by repetition" in str(run.row("match.shuffler")["notes"])
    assert run.row("match.toy@rated")["details"]["distinct_games"] == 6
    stopped = run.row("match.random", "fish")
    assert stopped["details"]["sprt"]["accepted"] == "H1" and stopped["n"] < 32
    assert stopped["value"] is None and stopped["low"] > 0 and "bound" in stopped["reason"]


@pytest.mark.slow
def test_matches_from_books(project):
    models = {"toy": brief(project, "Grabber"), "random": {"builtin": "random"}}
    book = str(shared("data/pgn-in-the-wild/bratko-kopec.epd"))
    project.suite(models, {"matches": [{"a": "toy", "b": "random", "games": 4, "openings": book}]})
    assert all("FEN" in game.headers for game in games_in(project.run(), "match.random"))
    project.suite(models, {"matches": [{"a": "toy", "b": "random", "games": 50, "openings": book}]})
    assert "24 distinct usable openings" in project.run(status=4).output


@pytest.mark.slow
def test_rate_pairs_games_as_fastchess_writes_them(tmp_path, capsys):
    pairs = [(0, 0.5)] * 4 + [(1, 0)] * 28 + [(0.5, 1)] * 15 + [(1, 1)] * 3
    results, text = {1: "1-0", 0.5: "1/2-1/2", 0: "0-1"}, []
    for number, (as_white, as_black) in enumerate(pairs, 1):
        for white, black, score in ("A", "B", as_white), ("B", "A", 1 - as_black):
            tags = f'[Round "{number}"]\n[White "{white}"]\n[Black "{black}"]\n'
            text.append(f'{tags}[Result "{results[score]}"]\n\n1. e4 {results[score]}\n\n')
    (path := tmp_path / "m.pgn").write_text("".join(sorted(text, key=lambda game: game[-9:])))
    found = rate(capsys, path, "--player", "A", "--against", "B")
    assert found["pentanomial"] == [0, 4, 28, 15, 3]
    margin = (found["high"] - found["low"]) / 2
    assert found["elo"] == pytest.approx(59.64, abs=0.01)
    assert margin == pytest.approx(35.35, rel=0.04)
    assert "Elo tag" in command(capsys, "rate", path, "--player", "A")[1]
    assert command(capsys, "rate", path, "--player", "C")[0] == 4


FAKE_ENGINE = """
import sys, time
for line in sys.stdin:
    if line.startswith("uci"):
        print("uciok", flush=True)
    elif line.startswith("go"):
        {}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("on_go", "message"),
    [
        ("sys.exit(1)", "stopped"),
        ("time.sleep(600)", "took over 3 s"),
        ("while True: print('la')", "talked nonsense|took over"),
        ("print('bestmove e2e5', flush=True)", "answered 'e2e5'"),
    ],
)
def test_a_faulty_engine_is_an_error_and_leaves_no_process(on_go, message):
    before = set(psutil.Process().children())
    process = UciProcess([sys.executable, "-c", FAKE_ENGINE.format(on_go)], timeout_s=3)
    player = EnginePlayer(process, "depth 1", repeatable=True, remembers=True)
    with contextlib.closing(player), pytest.raises(MeasurementError, match=message):
        player.answer([turn_after([])], Sampling())
    assert set(psutil.Process().children()) <= before


@pytest.mark.slow
def test_an_option_out_of_range_is_refused_and_not_ignored(engine):
    with pytest.raises(MeasurementError, match="allows UCI_Elo"), engine.lend() as process:
        process.configure({"UCI_Elo": 100})
