"""Does the model still answer the same once it is exported, or batched?"""

import pytest


@pytest.mark.rukh("parity", metric="parity")
def test_parity(rukh_model, rukh_sampling, rukh_record):
    rukh_record("parity", rukh_model.parity(rukh_sampling))


@pytest.mark.rukh("parity", metric="parity.kl")
def test_divergence(rukh_model, rukh_sampling, rukh_record):
    rukh_record("parity.kl", rukh_model.measure("parity.kl", rukh_sampling))


@pytest.mark.rukh("parity", metric="{}")
def test_parity_on_a_task(rukh_model, rukh_sampling, rukh_part, rukh_record):
    rukh_record(rukh_part, rukh_model.measure(rukh_part, rukh_sampling))


@pytest.mark.rukh("search", metric="search.export")
def test_no_game_breaks_the_export(rukh_model, rukh_record):
    rukh_record("search.export", rukh_model.export_counterexample())


@pytest.mark.rukh("search", metric="search.batch")
def test_no_answer_depends_on_its_batch(rukh_model, rukh_record):
    rukh_record("search.batch", rukh_model.batch_counterexample())
