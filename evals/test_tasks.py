"""Does the model do the text tasks, and how much of its score is the way it is asked?"""

import pytest


@pytest.mark.rukh("tasks", metric="task.{}")
def test_task(rukh_model, rukh_sampling, rukh_task, rukh_record):
    rukh_record(rukh_task.metric, rukh_model.task(rukh_task, rukh_sampling))


@pytest.mark.rukh("protocols", metric="protocol.{}")
def test_protocol_change(rukh_model, rukh_sampling, rukh_protocol, rukh_record):
    change = rukh_model.protocol_change(rukh_protocol, rukh_sampling)
    rukh_record(f"protocol.{rukh_protocol.task}", change)


@pytest.mark.rukh("protocols", metric="protocol.{}.net")
def test_protocol_change_net_of_the_control(rukh_model, rukh_sampling, rukh_protocol, rukh_record):
    change = rukh_model.protocol_net_change(rukh_protocol, rukh_sampling)
    rukh_record(f"protocol.{rukh_protocol.task}.net", change)
