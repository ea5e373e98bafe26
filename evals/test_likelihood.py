"""How likely does the model find the move that was played, or the text?"""

import pytest


@pytest.mark.rukh("likelihood", metric="log_loss")
def test_log_loss(rukh_model, rukh_sampling, rukh_record):
    rukh_record("log_loss", rukh_model.measure("log_loss", rukh_sampling))


@pytest.mark.rukh("likelihood", metric="perplexity")
def test_perplexity(rukh_model, rukh_sampling, rukh_record):
    rukh_record("perplexity", rukh_model.measure("perplexity", rukh_sampling))


@pytest.mark.rukh("likelihood", metric="calibration")
def test_calibration(rukh_model, rukh_sampling, rukh_record):
    rukh_record("calibration", rukh_model.measure("calibration", rukh_sampling))


@pytest.mark.rukh("likelihood", metric="bits_per_byte")
def test_bits_per_byte(rukh_model, rukh_sampling, rukh_record):
    rukh_record("bits_per_byte", rukh_model.measure("bits_per_byte", rukh_sampling))
