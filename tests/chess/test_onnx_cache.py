"""In games, a float export keeps its keys and values, and plays as the file itself does."""

import numpy as np
import onnx
import pytest
from support import EXPORTS, open_checkpoint, shared, turn_after

GAMES = [
    "e2e4 e7e5 g1f3 b8c6 f1b5 a7a6 b5a4 g8f6".split(),
    "d2d4 d7d5 c2c4 e7e6 b1c3 g8f6 c1g5 f8e7".split(),
    "c2c4 e7e5 b1c3 g8f6 g2g3 d7d5 c4d5 f6d5".split(),
]


def rukhs_own():
    return shared("reference/conformance/hub/onnx/model.onnx")


@pytest.mark.parametrize("name", ["model.onnx", "model-fp16.onnx", None])
def test_games_get_the_logits_of_the_file(name):
    player = open_checkpoint(EXPORTS / name if name else rukhs_own()).player
    in_games = player.for_games(3)
    assert in_games is not player
    # Games of unlike lengths, one that sits out, one asked twice, and a move taken back.
    for plies in {0: 0, 1: 1, 2: 1}, {0: 2, 2: 3}, {0: 2, 1: 5, 2: 5}, {1: 3, 2: 8, 0: 8}:
        turns = [turn_after(GAMES[game][:n])._replace(game=game) for game, n in plies.items()]
        np.testing.assert_allclose(in_games.logits(turns), player.logits(turns), atol=1e-4)


def test_an_int8_export_runs_as_it_is():
    player = open_checkpoint(EXPORTS / "model-int8.onnx").player
    assert player.for_games(2) is player


def test_an_export_with_a_broken_mask_keeps_its_fault(tmp_path):
    model = onnx.load(EXPORTS / "model.onnx")
    for node in model.graph.node:
        if node.op_type == "Trilu":  # every token now sees only those after it
            del node.attribute[:]
    onnx.save(model, tmp_path / "broken.onnx")
    player = open_checkpoint(tmp_path / "broken.onnx").player
    assert player.for_games(2) is player
