"""How good are the model's moves, by the engine's judgement?"""

import pytest


@pytest.mark.rukh("move_quality", metric="centipawn_loss")
def test_centipawn_loss(rukh_model, rukh_sampling, rukh_record):
    rukh_record("centipawn_loss", rukh_model.measure("centipawn_loss", rukh_sampling))


@pytest.mark.rukh("move_quality", metric="blunder_rate")
def test_blunder_rate(rukh_model, rukh_sampling, rukh_record):
    rukh_record("blunder_rate", rukh_model.measure("blunder_rate", rukh_sampling))


@pytest.mark.rukh("move_quality", metric="best_move")
def test_best_move(rukh_model, rukh_sampling, rukh_record):
    rukh_record("best_move", rukh_model.measure("best_move", rukh_sampling))


@pytest.mark.rukh("move_quality", metric="kendall_tau")
def test_kendall_tau(rukh_model, rukh_sampling, rukh_record):
    rukh_record("kendall_tau", rukh_model.measure("kendall_tau", rukh_sampling))
