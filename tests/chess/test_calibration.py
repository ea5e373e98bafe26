"""The rungs' ratings: the scale, the shipped calibrations, and those that are played on demand."""

import shutil
import sys
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx
from support import ROOT, command

from pytest_rukh import InputError, evaluate
from pytest_rukh._chess.elo import calibration_files, calibration_games, rungs
from pytest_rukh._chess.elo.calibration import ScaledCalibration
from pytest_rukh._chess.elo.calibration_games import Bout, playing_bouts
from pytest_rukh._chess.elo.forager import Forager
from pytest_rukh._chess.elo.joint_calibration import (
    CARRIER,
    Calibration,
    Encounter,
    by_player,
    fixed_fit,
)
from pytest_rukh._chess.elo.scale import Scale
from pytest_rukh._chess.engines.stockfish import Engine, answers_of
from pytest_rukh._chess.games.loop import Side
from pytest_rukh._core.stats.rating.ladder import expected_score
from pytest_rukh._core.store.hashing import digest

STORED = ROOT / "tests/stored/2"
NAMES = list(rungs.SEEDED_BY_NAME)
UNITS = {name: Calibration.shipped().rating(name) for name in NAMES}
SHIPPED = {one.engine["name"]: one for one in calibration_files.shipped_calibrations()}

# Stockfish behind a filter, which may change its name or the depth of its searches.
DISGUISE = """
import re, subprocess, sys, threading
engine = subprocess.Popen(sys.argv[2:], stdin=-1, stdout=-1, text=True, bufsize=1)
def relay():
    for line in engine.stdout:
        print(re.sub("^id name .*", "id name Haddock", line), end="", flush=True)
threading.Thread(target=relay, daemon=True).start()
for line in sys.stdin:
    engine.stdin.write(line.replace("depth 1\\n", f"depth {sys.argv[1]}\\n"))
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RUKH_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def reference(engine):
    if answers_of(engine) != SHIPPED["Stockfish 15.1"].answers:
        pytest.skip(f"this needs Stockfish 15.1, not {engine.name}")
    return engine


@pytest.fixture
def disguised(reference):
    engines = []

    def start(depth):
        engines.append(Engine([sys.executable, "-c", DISGUISE, str(depth), *reference.command]))
        return engines[-1]

    yield start
    for engine in engines:
        engine.close()


def expected_games(a, b, advantage, games, **more):
    wins = round(games * float(expected_score(advantage)))
    return Encounter(a=a, b=b, counts=[games - wins, 0, wins], **more)


def test_the_scale_finds_a_planted_stretch_and_level():
    def truth(units):
        return 1500 + np.interp(units, [0, 1632, 2632], [-1000, 0, 1000])

    pool = {str(units): units for units in range(200, 2000, 200)}
    scale = Scale(
        clock_engine="",
        clock_nodes_a_move=0,
        ladder=[
            expected_games(name, rung, units - UNITS[rung], 1000)
            for name, units in pool.items()
            for rung in NAMES
        ],
        matches=[
            expected_games(a, b, truth(pool[a]) - truth(pool[b]), 1000) for a, b in pairwise(pool)
        ],
        clock=[
            expected_games(name, "clock", truth(pool[name]) - 1500, 1000, b_rating=1500)
            for name in ("1400", "1800")
        ],
    )
    assert [scale.elo(units) for units in (0, 700, 1632, 2400)] == approx(
        truth([0, 700, 1632, 2400]), abs=10
    )
    assert scale.variance([2400], [1]) > scale.variance([1600], [1]) > 0


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_calibration_covers_the_range_that_models_play_in(name):
    ladder = SHIPPED[name].rungs()
    assert ladder[0].rating < 0 and ladder[-1].rating > 2400
    assert SHIPPED[name].rating("random") == SHIPPED["Stockfish 15.1"].rating("random")
    assert all(upper.rating - lower.rating < 500 for lower, upper in pairwise(ladder))


def test_shipped_calibrations_are_told_apart():
    assert len({one.answers for one in calibration_files.shipped_calibrations()}) == len(SHIPPED)


def test_an_engine_is_known_by_its_answers_and_not_by_its_name(disguised):
    renamed, changed = disguised(depth=1), disguised(depth=2)
    assert renamed.name == changed.name == "Haddock"
    assert calibration_files.calibration_for(renamed, print) == SHIPPED["Stockfish 15.1"]
    assert calibration_files.shipped_for(changed) is None


@pytest.mark.slow
def test_the_rungs_and_the_carrier_still_play_as_they_were_calibrated(reference):
    """A change to the rungs, the carrier or the game loop must come with a new calibration."""
    with playing_bouts(reference, reference, print) as play:
        played = play([Bout(CARRIER, "d1t200r55", 4), Bout("n420", "d1", 4)])
    assert [met.counts for met in played] == [[0, 1, 3], [1, 0, 3]]
    pairings = rungs.alternate_colours("pinned", range(2))
    bouts = [(rung, pairings) for rung in ("d1t200r55", "n420")]
    games = rungs.play_seeded(reference, Side(Forager()), bouts)
    assert digest([game["moves"] for pair in games for game in pair])[:12] == "5e1e67310bce"


def test_direct_play_reaches_its_margin_and_the_margin_holds():
    rng, covered = np.random.default_rng(1), []
    for _ in range(10):
        truth, encounters = {name: UNITS[name] + rng.uniform(-100, 300) for name in NAMES}, []
        while plan := calibration_games.next_bouts(encounters, UNITS, 60):
            for a, b, games, _ in plan:
                wins = int(rng.binomial(games, expected_score(truth[a] - UNITS[b])))
                met = Encounter(a=a, b=b, counts=[games - wins, 0, wins], b_rating=UNITS[b])
                encounters = calibration_games.merged([*encounters, met])
        found = ScaledCalibration(engine={}, answers="", method="direct", encounters=encounters)
        for name in NAMES[1:]:
            covered.append(abs(found.units(name) - truth[name]) <= found.units_margin(name))
            assert found.own_margin({name: 1}) <= 60 or not 500 <= found.rating(name) <= 2000
    assert 0.91 <= np.mean(covered) <= 0.99


@pytest.mark.slow
def test_an_unknown_engine_plays_a_known_one_once(disguised, monkeypatch, capsys):
    """Two games a rung stand in for the plan, which takes minutes."""

    def one_short_round(encounters, known, margin):
        return [] if encounters else [Bout(name, "random", 2) for name in NAMES[1:]]

    monkeypatch.setattr(calibration_games, "next_bouts", one_short_round)
    monkeypatch.setattr(calibration_games, "usable_cores", lambda: 1)
    engine, said = disguised(depth=2), []
    found = calibration_files.calibration_for(engine, said.append)
    assert (found.method, found.known_engine) == ("direct", "Stockfish 15.1")
    assert {met.b_rating for met in found.encounters} == {UNITS["random"]}
    assert by_player(found.encounters)["n3500"][0].counts == [0, 0, 2]
    assert "no calibration yet" in said[0]
    assert calibration_files.calibration_for(engine, pytest.fail) == found
    status, printed = command(capsys, "calibrate")
    assert status == 0 and "the reference" in printed


def test_calibrate_refuses_an_opponent_that_is_not_known(reference, tmp_path, capsys):
    (script := tmp_path / "disguise.py").write_text(DISGUISE)
    unknown = [sys.executable, script, "2", *reference.command]
    status, printed = command(capsys, "calibrate", "--engine", *unknown, "--against", *unknown)
    assert status == 4 and "Stockfish 15.1" in printed


def test_the_carrier_brings_the_same_games_back_to_the_same_scale():
    games = Calibration.shipped().encounters
    carried = ScaledCalibration(engine={}, answers="", method="carried", encounters=games)
    for rung in SHIPPED["Stockfish 15.1"].rungs():
        assert carried.rating(rung.name) == approx(rung.rating, abs=2)
    assert carried.own_margin({"d1": 1}) > 2 * carried.own_margin({"d1t200r23": 1})
    assert {name for bout in calibration_games.chain_plan(1) for name in bout[:2]} == {
        *NAMES,
        CARRIER,
    }


def test_a_sweep_still_has_a_rating():
    rating, variance = fixed_fit([Encounter(a="a", b="b", counts=[0, 0, 32], b_rating=1000)])
    assert 1500 < rating < 1800 and variance > 200**2


def test_a_stored_calibration_opens():
    calibration = ScaledCalibration.model_validate_json((STORED / "calibration.json").read_bytes())
    assert [round(calibration.units(name)) for name in ("random", "d1")] == [-730, 1755]


def test_a_lock_on_the_old_scale_says_what_to_do(reference, tmp_path):
    for name in "elo.yaml", "elo.lock.json":
        shutil.copy(STORED / f"first-release-{name}", tmp_path / name)
    with pytest.raises(InputError, match=r"calibration: .*lock --replace"):
        evaluate(tmp_path / "elo.yaml")
