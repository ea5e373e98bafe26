"""Does the model name the move that was played?"""

import pytest


@pytest.mark.rukh("accuracy", metric="top1")
def test_top1(rukh_model, rukh_sampling, rukh_record):
    rukh_record("top1", rukh_model.accuracy(rukh_sampling, top=1))


@pytest.mark.rukh("accuracy", metric="top3")
def test_top3(rukh_model, rukh_sampling, rukh_record):
    rukh_record("top3", rukh_model.accuracy(rukh_sampling, top=3))


@pytest.mark.rukh("accuracy", metric="{}")
def test_top1_band(rukh_model, rukh_sampling, rukh_part, rukh_record):
    rukh_record(rukh_part, rukh_model.measure(rukh_part, rukh_sampling))
