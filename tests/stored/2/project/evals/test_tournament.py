"""How do the models rank when each plays every other?"""

import pytest


@pytest.mark.rukh("tournament", metric="rating")
def test_rating(rukh_model, rukh_sampling, rukh_record):
    rukh_record("rating", rukh_model.measure("rating", rukh_sampling))
