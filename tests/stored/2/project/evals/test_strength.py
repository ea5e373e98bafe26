"""How well does the model play, against the ladder and against other rows?"""

import pytest


@pytest.mark.rukh("elo", metric="elo.{}")
def test_rung(rukh_model, rukh_sampling, rukh_rung, rukh_record):
    rukh_record(f"elo.{rukh_rung.name}", rukh_model.score_against(rukh_rung, rukh_sampling))


@pytest.mark.rukh("elo", metric="elo")
def test_elo(rukh_model, rukh_sampling, rukh_record):
    rukh_record("elo", rukh_model.elo(rukh_sampling))


@pytest.mark.rukh("matches", metric="match.{}")
def test_match(rukh_model, rukh_sampling, rukh_match, rukh_record):
    rukh_record(rukh_match.metric, rukh_model.match(rukh_match, rukh_sampling))
