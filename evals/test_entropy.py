"""How varied is the model's first move?"""

import pytest


@pytest.mark.rukh("entropy", metric="first_move_entropy")
def test_first_move_entropy(rukh_model, rukh_sampling, rukh_record):
    rukh_record("first_move_entropy", rukh_model.first_move_entropy(rukh_sampling))
