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


@pytest.mark.rukh("tasks", metric="control.reference.task.{}")
def test_the_reference_solutions_pass(rukh_model, rukh_code_task, rukh_record):
    passed = rukh_model.reference_solutions(rukh_code_task)
    rukh_record(f"control.reference.task.{rukh_code_task}", passed)


@pytest.mark.rukh("tasks", metric="control.empty.task.{}")
def test_an_empty_delivery_fails(rukh_model, rukh_code_task, rukh_record):
    rukh_record(f"control.empty.task.{rukh_code_task}", rukh_model.empty_deliveries(rukh_code_task))


@pytest.mark.rukh("cost", metric="cost.{}")
def test_cost(rukh_model, rukh_sampling, rukh_cost, rukh_record):
    rukh_record(rukh_cost.metric, rukh_model.cost(rukh_cost, rukh_sampling))
