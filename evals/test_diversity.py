"""How varied are the model's openings against itself?"""

import pytest


@pytest.mark.rukh("diversity", metric="diversity")
def test_diversity(rukh_model, rukh_sampling, rukh_record):
    rukh_record("diversity", rukh_model.measure("diversity", rukh_sampling))
