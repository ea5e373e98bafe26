"""Could the model have seen the answers? The other controls are variants of each test."""

import pytest


@pytest.mark.rukh("controls", metric="control.peek.top1")
def test_targets_do_not_leak(rukh_model, rukh_sampling, rukh_record):
    rukh_record("control.peek.top1", rukh_model.peeking(rukh_sampling))


@pytest.mark.rukh("controls", metric="control.leakage.games")
def test_games_seen_in_training(rukh_model, rukh_record):
    rukh_record("control.leakage.games", rukh_model.leakage("games"))


@pytest.mark.rukh("controls", metric="control.leakage.positions")
def test_positions_seen_in_training(rukh_model, rukh_record):
    rukh_record("control.leakage.positions", rukh_model.leakage("positions"))
