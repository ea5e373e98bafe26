"""The ``rukh_*`` fixtures."""

from typing import Any

import pytest

from pytest_rukh._evals.cases import Case
from pytest_rukh._run.case_runner import CaseRunner


def _fixture(summary: str) -> Any:
    """A fixture whose value the runner gives, by the name that it has in `Fixtures`."""

    def value(self: "Fixtures", request: pytest.FixtureRequest, _rukh_case: Case) -> Any:
        return self.runner.fixture(str(request.fixturename), _rukh_case)

    value.__doc__ = summary  # for `pytest --fixtures`
    return pytest.fixture(value)


class Fixtures:
    def __init__(self, runner: CaseRunner) -> None:
        self.runner = runner

    @pytest.fixture
    def _rukh_case(self, request: pytest.FixtureRequest) -> Any:
        return request.param

    rukh_model = _fixture("Each of the suite's models in turn.")
    rukh_sampling = _fixture("Each of the suite's samplings in turn.")
    rukh_record = _fixture("Call it with a metric's name and its value or items.")
    rukh_settings = _fixture("What the suite says under this test's eval, validated.")
    rukh_engine = _fixture("The suite's Stockfish: its ``name``, ``evaluate`` and ``analyse``.")
    rukh_band = _fixture("Each band of puzzle ratings in turn.")
    rukh_part = _fixture(
        "The metric of each part of this test's eval in turn, such as ``puzzles.fork``."
    )
    rukh_rung = _fixture("Each rung of the ladder in turn, with its ``name`` and ``rating``.")
    rukh_match = _fixture("Each of the model's matches in turn.")
    rukh_task = _fixture("Each score of each text task in turn, with its ``metric``.")
    rukh_protocol = _fixture("Each change of protocol in turn, with its ``task``.")
    rukh_cost = _fixture("Each cost of each task in turn, with its ``metric``.")
    rukh_code_task = _fixture("The name of each code task in turn.")
