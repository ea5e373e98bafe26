"""Does the model find the right move in a file of test positions?"""

import pytest


@pytest.mark.rukh("test_positions", metric="test_positions")
def test_positions(rukh_model, rukh_sampling, rukh_record):
    rukh_record("test_positions", rukh_model.measure("test_positions", rukh_sampling))
