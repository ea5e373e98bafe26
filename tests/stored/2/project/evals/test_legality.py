"""Is the model's first attempt, with no mask, a legal move?"""

import pytest


@pytest.mark.rukh("legality", metric="legality")
def test_legality(rukh_model, rukh_sampling, rukh_record):
    rukh_record("legality", rukh_model.legality(rukh_sampling.greedy()))


@pytest.mark.rukh("legality", metric="legality_sampled")
def test_legality_sampled(rukh_model, rukh_sampling, rukh_record):
    rukh_record("legality_sampled", rukh_model.legality(rukh_sampling))
