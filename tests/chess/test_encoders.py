"""Rukh's encoders and reward model against its own answers, and the figures that it publishes."""

import json
import math

import chess
import numpy as np
import pytest
import scipy
import torch
from pytest import approx
from safetensors.torch import load_file
from support import ROOT, open_checkpoint, shared, suite_keys, toy

from pytest_rukh import UCI_MOVES, Position, evaluate
from pytest_rukh._chess.evals import encoder_heads as heads
from pytest_rukh._chess.players.encoders import square_ids
from pytest_rukh._chess.players.logits import prompt_of
from pytest_rukh._render.table.formats import as_rukh_json


@pytest.fixture(scope="module")
def folder():
    return shared("reference/conformance/encoders")


@pytest.fixture(scope="module")
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.fixture(scope="module")
def positions(expected):
    return [
        Position(chess.Board(p["fen"]), tuple(p["moves"].split()), p["white_elo"], p["black_elo"])
        for p in expected["positions"]
    ]


@pytest.mark.parametrize("name", ["encoder-moves", "encoder-squares", "encoder-mmm", "reward"])
def test_the_conformance_answers(folder, expected, positions, name):
    model, known = open_checkpoint(folder / name).itself(), expected["models"][name]

    def agrees(given, key, change=np.array):
        theirs = [known["outputs"][one["name"]][key] for one in expected["positions"]]
        return np.array(given) == approx(change(theirs), abs=expected["tolerance"])

    assert list(map(square_ids, positions)) == [one["square_ids"] for one in expected["positions"]]
    assert sum(tensor.numel() for tensor in model.parameters()) == known["params"]
    assert agrees(model.hidden(positions).numpy(), "pooled")
    if name == "reward":
        assert agrees(model.value(positions), "reward") and model.value_for == "white"
    elif name == "encoder-mmm":
        masked = [torch.tensor([[*prompt_of(one, 200)[:-1], 3]]) for one in positions]
        best = [model(tokens)[0, -1].detach().topk(5) for tokens in masked]
        assert agrees([one.indices.tolist() for one in best], "masked_top5_ids")
        assert agrees([one.values.tolist() for one in best], "masked_top5_logits")
    else:
        assert agrees(model.value(positions), "value")
        assert agrees(model.blunder(positions), "blunder_probability")
        assert agrees(
            model.result(positions), "result_logits", lambda x: scipy.special.softmax(x, 1)
        )


def test_training_checkpoints_are_the_same_models(folder, positions, tmp_path):
    def parts(name):
        config = json.loads((folder / name / "config.json").read_text())
        return (
            open_checkpoint(folder / name),
            config,
            load_file(folder / name / "model.safetensors"),
        )

    hub, config, weights = parts("encoder-moves")
    weights["encoder.mlm_head.weight"] = weights["encoder.tokens.weight"]
    shape = {key: config[key] for key in ("input", "n_layer", "n_head", "d_model")}
    torch.save({"model_state": weights, "model_cfg": shape, "cfg": {}}, tmp_path / "best.pt")
    saved = open_checkpoint(tmp_path / "best.pt")
    assert saved.player.values(positions) == hub.player.values(positions)
    assert saved.facts()["weights_sha256"] == hub.facts()["weights_sha256"]

    hub, config, weights = parts("reward")
    reward = {"model": weights, "encoder_config": config["encoder"], "pooling": "mean"}
    torch.save(reward | {"config": {"point_of_view": "mover"}}, tmp_path / "reward.pt")
    for_the_side_to_move = open_checkpoint(tmp_path / "reward.pt").player.values(positions)
    assert for_the_side_to_move == [-one for one in hub.itself().value(positions)]


def test_the_figures_follow_their_definitions():
    rng = np.random.default_rng(0)
    labels = rng.random(80) < 0.3
    scores, once = (rng.random(80) + 0.4 * labels).round(1), np.ones(80)
    by_pairs = scipy.stats.mannwhitneyu(scores[labels], scores[~labels]).statistic
    assert heads.roc_auc(scores, labels, once) == approx(by_pairs / labels.sum() / (~labels).sum())
    precisions = [labels[scores >= score].mean() for score in scores[labels]]
    assert heads.average_precision(scores, labels, once) == approx(np.mean(precisions))
    f1s = {t: heads.f1(scores >= t, labels, once) for t in sorted({*scores, 0.5})}
    assert heads.best_threshold(scores, labels) == max(f1s, key=f1s.get)
    # Rukh's own counts: 298 flagged, 41 of them among the 144 blunders.
    flagged, blunders = np.arange(3660) < 298, np.roll(np.arange(3660) < 144, 257)
    assert heads.f1(flagged, blunders, np.ones(3660)) == approx(0.186, abs=0.0005)


@pytest.mark.parametrize(
    ("moves", "is_flagged"),
    [("e4", False), ("e4 d5", True), ("e4 d5 exd5", False), ("e4 e5 Qh5 Nc6 Qxf7+", True)],
)
def test_the_material_baseline(moves, is_flagged):
    board = chess.Board()
    for san in moves.split():
        before = board.copy()
        board.push_san(san)
    assert heads.loses_material(before, board) == is_flagged


class Oracle:
    """Its blunders are the engine's, but it takes every game for White's."""

    def __init__(self, engine):
        self.engine = engine

    def value(self, positions):
        return [0] * len(positions)

    def blunder(self, positions):
        flags = []
        for position in positions:
            board = chess.Board()
            for uci in position.moves[:-1]:
                board.push_uci(uci)
            change = self.engine.evaluate(position.board, 1) - self.engine.evaluate(board, 1)
            flags.append((change if position.board.turn else -change) >= 100)
        return 0.3 * np.array(flags)

    def result(self, positions):
        return torch.tensor([[0.5, 0.2, 0.3]] * len(positions))


@pytest.mark.slow
def test_blunder_detection_and_result_accuracy(folder, engine):
    evals = {"blunder_detection": {"depth": 1}, "result_accuracy": {}}
    models = {"oracle": Oracle(engine), "encoder": folder / "encoder-squares"}
    models |= {"bare": folder / "encoder-mmm", "reward": folder / "reward"}
    report = evaluate(suite_keys(evals, positions=100), models)
    assert report.passed
    for metric in "blunder.f1", "blunder.auc", "blunder.average_precision":
        guess = report.get(metric, "encoder")
        assert report.get(metric, "oracle").value == 1 and guess.low < guess.value < guess.high
        assert report.get(metric, "bare").status == report.get(metric, "reward").status == "n/a"
    assert 0 < report.get("blunder.material_f1", "oracle").value < 1
    results = [item.evidence["result"] for item in report.records("result_accuracy", "oracle")]
    assert report.get("result_accuracy", "oracle").value == results.count("1-0") / len(results)


def test_those_evals_use_only_the_public_api():
    assert "pytest_rukh._" not in (ROOT / heads.__file__).read_text()


class TwoOpenings:
    """It plays e4 or d4 alike, and from then on always the same move."""

    vocabulary, needs_history = UCI_MOVES, False

    def logits(self, positions):
        first = np.isin(UCI_MOVES, ["e2e4", "d2d4"]) * 1e6
        later = -100.0 * np.arange(len(UCI_MOVES))
        return np.array([later if position.board.ply() else first for position in positions])


def test_diversity():
    models = {"two": TwoOpenings(), "any": {"builtin": "random"}, "mover": toy("Mover")}
    report = evaluate({"evals": {"diversity": {"games": 64, "plies": 6}}}, models)
    two = report.get("diversity", "two")
    shares = np.array(list(two.details["commonest"].values())) / 64
    assert two.value == approx(scipy.stats.entropy(shares, base=2) / math.log2(64))
    assert two.details["distinct"] == 2 and two.low < 1 / 6 < two.high
    assert report.get("diversity", "any").value == approx(1)
    assert report.get("diversity", "mover").status == "n/a"
    assert json.loads(as_rukh_json([report._report]))["rows"][0]["diversity"] == two.value
