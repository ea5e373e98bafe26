"""A test can reach the network itself, and an eval can put another in its place."""

import pytest
import torch
from pytest import approx
from support import FIXTURES, open_checkpoint, suite_keys, turn_after
from tiny_transformers import letters, tiny

from pytest_rukh import Eval, InputError, evaluate

LATE = FIXTURES / "decoder-late"
CONFTEST = """
from pytest_rukh import Eval

def untrained(network):
    "What does a network that has learnt nothing score?"
    for layer in network.modules():
        getattr(layer, "reset_parameters", int)()

def test_reach(rukh_model, rukh_sampling, rukh_record):
    network = rukh_model.loaded
    assert not network.training
    rukh_record("scale", sum(float(one.detach().norm()) for one in network.parameters()))
    if hasattr(network, "hidden"):
        answers = rukh_model.answers(rukh_sampling)
        asked = rukh_model.positions(rukh_sampling)
        assert [one.position for one in asked] == [one.position for one in answers]
        rukh_record("legal", [one.item(one.verdict == "legal") for one in answers])
    else:
        [reply] = rukh_model.generate(["a b c"], rukh_sampling, max_tokens=6)
        rukh_record("letters", sum(reply.encode()))

def pytest_rukh_register(registry):
    controls = {"untrained": untrained, "same": lambda network: network}
    registry.add_eval(Eval("reach", test_reach, controls=False, own_controls=controls))
"""


def test_the_torch_network_is_the_one_that_plays():
    loaded, turns = open_checkpoint(LATE), [turn_after(["e2e4"]), turn_after(["d2d4", "d7d5"])]
    network, positions, seen = loaded.itself(), [turn.position for turn in turns], []
    network.blocks[1].ln1.register_forward_hook(lambda _, given, __: seen.append(given[0]))
    assert network.logits(positions).numpy() == approx(loaded.player.logits(turns), abs=1e-4)
    assert torch.equal(seen[0][1, -1], network.hidden(positions, layer=1)[1])
    assert network.state_dict().keys() == loaded.player.network.weights.keys()


@pytest.mark.slow
def test_an_evals_own_control_takes_the_models_place_and_leaves_it_unspoilt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conftest.py").write_text(CONFTEST)
    live = tiny(), letters()
    models = {"late": LATE, "text": live, "random": {"builtin": "random"}}
    report = evaluate(suite_keys({"reach": {}, "controls": {}, "twins": {"reseed": False}}), models)
    assert report.passed, report.problems
    real, untrained = report.get("legal", "late"), report.get("control.untrained.legal", "late")
    assert untrained.value < 0.1 < 0.5 < real.value and not untrained.flag
    assert untrained.question.startswith("What does a network")
    same = report.get("control.same.legal", "late")
    assert same.value == real.value and same.flag == "does not beat the same baseline"
    for metric in "scale", "letters":
        values = [
            report.get(one + metric, "text").value
            for one in ("", "control.same.", "control.untrained.")
        ]
        assert values[0] == values[1] != values[2]
    assert "has no network" in report.get("scale", "random").reason


def test_a_control_cannot_take_a_bundled_ones_name():
    with pytest.raises(InputError, match="cannot name a control"):
        Eval("probe", own_controls={"shuffled": id})
