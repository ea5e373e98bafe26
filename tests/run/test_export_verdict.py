"""An honest export that its own rounding wrecks fails, and is not called broken."""

import pytest
from planted import Planted, exported
from support import FIXTURES, open_checkpoint, suite_keys

from pytest_rukh import evaluate
from pytest_rukh._chess.players.decoder.tensors import plain_copies


def with_an_outlier(factor):
    """The same function, with one activation so large that 8 bits lose the others."""
    network = open_checkpoint(FIXTURES / "decoder-late").player.network
    weights = plain_copies(network)
    for block in (f"blocks.{layer}" for layer in range(network.shape.n_layer)):
        weights[f"{block}.ln2.weight"][0] *= factor
        weights[f"{block}.ln2.bias"][0] *= factor
        weights[f"{block}.mlp.fc.weight"][:, 0] /= factor
    return Planted(network.shape, weights)


@pytest.mark.slow
def test_an_export_that_rounding_wrecks_fails_unless_the_loss_is_accepted(tmp_path):
    mild, wrecked, ruined = (
        exported(with_an_outlier(factor), tmp_path / str(factor)) for factor in (20, 100, 400)
    )
    exports = {
        "float32": {"path": ruined["float32"]},
        "mild": {"path": mild["int8"]},
        "wrecked": {"path": wrecked["int8"]},
        "ruined": {"path": ruined["int8"]},
        "accepted": {"path": wrecked["int8"], "precision": "int4"},
    }
    models = {name: entry | {"export_of": "source"} for name, entry in exports.items()}
    models["source"] = FIXTURES / "decoder-late"
    report = evaluate(suite_keys({"parity": {"games": 0}}), models)
    verdicts = [report.get("parity", name).details["verdict"] for name in exports]
    assert verdicts == ["same moves", "rounding", "damaged", "damaged", "rounding"]
    assert len(report.problems) == 2 and "int8 wrecks this model" in report.problems[0]
    explained = report.get("parity", "wrecked").details["allowed_kl"]
    assert report.get("parity.kl", "wrecked").value < explained
