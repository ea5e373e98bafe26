"""Does a value model judge positions as the engine does?"""

import pytest


@pytest.mark.rukh("value", metric="value.correlation")
def test_value_correlation(rukh_model, rukh_sampling, rukh_record):
    rukh_record("value.correlation", rukh_model.measure("value.correlation", rukh_sampling))


@pytest.mark.rukh("value", metric="value.pairs")
def test_value_pairs(rukh_model, rukh_sampling, rukh_record):
    rukh_record("value.pairs", rukh_model.measure("value.pairs", rukh_sampling))
