"""Rukh's own answers, for every model in ``../shared/reference/conformance``."""

import json

import numpy as np
import pytest
from pytest import approx
from scipy.special import logsumexp
from support import open_checkpoint, shared, turn_after

from pytest_rukh._chess.data.drawn_games import draw_positions
from pytest_rukh._chess.players import vocabulary
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Positions


@pytest.fixture(scope="module")
def folder():
    return shared("reference/conformance")


@pytest.fixture(scope="module")
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.slow
def test_vocabulary(expected):
    assert expected["vocab_hash"] == vocabulary.VOCAB_HASH
    for case in expected["elo_tokens"]:
        found = [vocabulary.rating_token(side, case["elo"]) for side in "wb"]
        assert found == [case["white"], case["black"]]
    for game in expected["encodings"]:
        ratings = game["white_elo"], game["black_elo"]
        ids = vocabulary.encode_prompt(game["moves"].split(), *ratings, 1000)
        assert list(ids) == game["ids"][:-2]


@pytest.mark.parametrize(
    ("key", "file"),
    [
        ("base", "hub"),
        ("base", "train.pt"),
        ("base", "hub/onnx/model.onnx"),
        ("rope", "hub-rope"),
        ("adapter-hub", "adapter-hub"),
        ("adapter-local", "adapter-local"),
    ],
)
def test_logits_alone_in_a_batch_and_from_the_cache(folder, expected, key, file):
    base = {"base": "hub"} if "adapter" in key else {}
    opened = open_checkpoint(folder / file, {"hub": {"path": folder / "hub"}}, **base)
    player, answers, prompts = opened.player, expected["models"][key], expected["prompts"]
    turns = [
        turn_after(prompt["moves"].split(), prompt["white_elo"], prompt["black_elo"], game)
        for game, prompt in enumerate(prompts)
    ]
    alone = np.concatenate([player.logits([turn]) for turn in turns])
    for rows in alone, player.logits(turns), player.for_games(len(turns)).logits(turns):
        for prompt, row in zip(prompts, rows, strict=True):
            wanted = answers["logits"][prompt["name"]]
            assert np.argsort(-row)[:5].tolist() == wanted["top5_ids"]
            found = [*row[wanted["top5_ids"]], logsumexp(row)]
            tolerance = expected["logit_tolerance"]
            assert found == approx([*wanted["top5_logits"], wanted["logsumexp"]], abs=tolerance)
    best = [answer.intended(Sampling()).uci() for answer in player.answer(turns, Sampling())]
    assert best == [answers["logits"][prompt["name"]]["best_legal_move"] for prompt in prompts]
    facts = opened.facts()
    assert facts["file_sha256"] in [sha for f, sha in expected["file_sha"].items() if file in f]
    if opened.family == "rukh":
        assert facts["weights_sha256"] == answers["weights_sha"]
        assert player.traits.parameters == answers["params"]


def test_the_draw_of_positions(folder, expected):
    wanted = expected["games_parquet"]
    games = draw_positions(folder / "games.parquet", Positions(count=30, pool=40), 42)["games"]
    assert [game["plies"] for game in games] == [[ply] for ply in wanted["plies"]]
    assert [game["moves"][game["plies"][0]] for game in games] == wanted["targets"]


@pytest.mark.slow
def test_the_metrics_end_to_end(project, folder, expected):
    models = {
        "base": {"path": str(folder / "train.pt")},
        "rope": {"path": str(folder / "hub-rope")},
    }
    for name in "adapter-hub", "adapter-local":
        models[name] = {"path": str(folder / name), "base": "base"}
    project.suite(
        models,
        {"legality": {}, "accuracy": {}, "entropy": {}, "puzzles": {"alternative_mates": False}},
        data={"games": str(folder / "games.parquet"), "puzzles": str(folder / "puzzles.parquet")},
        positions={"count": 30, "pool": 40},
        samplings={"1800": {"temperature": 0.05, "top_k": 1}, "1200": {"header_elo": 1200}},
    )
    run, games, puzzles = project.run(), expected["games_parquet"], expected["puzzles_parquet"]
    for metric, key in ("legality", "legal_argmax"), ("top1", "top1_hits"), ("top3", "top3_hits"):
        assert run.row(metric, "base", "1800")["value"] == games[key] / 30
    bands = run.row("top1", "base", "1800")["details"]["by_rating"]
    assert {band: found["n"] for band, found in bands.items()} == games["band_positions"]
    attempts = {r["id"]: r["evidence"] for r in run.records("puzzles", "base", "1800")}
    assert {name: [e["found"], e["required"]] for name, e in attempts.items()} == puzzles[
        "attempts"
    ]
    for band, (solved, n) in puzzles["solved_by_band"].items():
        row = run.row(f"puzzles.{band}", "base", "1800")
        assert (row["value"], row["n"]) == (solved / n, n)
    assert run.row("puzzles.<1000", "base", "1800")["status"] == "n/a"
    for name in models:
        for header, bits in expected["models"][name]["first_move_entropy_bits"].items():
            found = run.row("first_move_entropy", name, header)["value"]
            assert found == approx(bits, abs=expected["logit_tolerance"])
    assert run.report["models"]["base"]["file_sha256"] == expected["file_sha"]["train.pt"]
