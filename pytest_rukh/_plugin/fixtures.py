"""The ``rukh_*`` fixtures."""

from typing import Any

import pytest

from pytest_rukh._evals.cases import Case
from pytest_rukh._run.case_runner import CaseRunner


class Fixtures:
    def __init__(self, runner: CaseRunner) -> None:
        self._value = runner.fixture

    @pytest.fixture
    def _rukh_case(self, request: pytest.FixtureRequest) -> Any:
        return request.param

    @pytest.fixture
    def rukh_model(self, _rukh_case: Case) -> Any:
        """Each of the suite's models in turn."""
        return self._value("rukh_model", _rukh_case)

    @pytest.fixture
    def rukh_sampling(self, _rukh_case: Case) -> Any:
        """Each of the suite's samplings in turn."""
        return self._value("rukh_sampling", _rukh_case)

    @pytest.fixture
    def rukh_record(self, _rukh_case: Case) -> Any:
        """Call it with a metric's name and its value or items."""
        return self._value("rukh_record", _rukh_case)

    @pytest.fixture
    def rukh_settings(self, _rukh_case: Case) -> Any:
        """What the suite says under this test's eval, validated."""
        return self._value("rukh_settings", _rukh_case)

    @pytest.fixture
    def rukh_engine(self, _rukh_case: Case) -> Any:
        """The suite's Stockfish: its ``name``, ``evaluate`` and ``analyse``."""
        return self._value("rukh_engine", _rukh_case)

    @pytest.fixture
    def rukh_band(self, _rukh_case: Case) -> Any:
        """Each band of puzzle ratings in turn."""
        return self._value("rukh_band", _rukh_case)

    @pytest.fixture
    def rukh_part(self, _rukh_case: Case) -> Any:
        """The metric of each part of this test's eval in turn, such as ``puzzles.fork``."""
        return self._value("rukh_part", _rukh_case)

    @pytest.fixture
    def rukh_rung(self, _rukh_case: Case) -> Any:
        """Each rung of the ladder in turn, with its ``name`` and ``rating``."""
        return self._value("rukh_rung", _rukh_case)

    @pytest.fixture
    def rukh_match(self, _rukh_case: Case) -> Any:
        """Each of the model's matches in turn."""
        return self._value("rukh_match", _rukh_case)

    @pytest.fixture
    def rukh_task(self, _rukh_case: Case) -> Any:
        """Each score of each text task in turn, with its ``metric``."""
        return self._value("rukh_task", _rukh_case)

    @pytest.fixture
    def rukh_protocol(self, _rukh_case: Case) -> Any:
        """Each change of protocol in turn, with its ``task``."""
        return self._value("rukh_protocol", _rukh_case)

    @pytest.fixture
    def rukh_cost(self, _rukh_case: Case) -> Any:
        """Each cost of each task in turn, with its ``metric``."""
        return self._value("rukh_cost", _rukh_case)

    @pytest.fixture
    def rukh_code_task(self, _rukh_case: Case) -> Any:
        """The name of each code task in turn."""
        return self._value("rukh_code_task", _rukh_case)
