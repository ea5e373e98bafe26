"""Running one case: giving the test its arguments, filing what it records, and how it ended."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pytest

from pytest_rukh._chess.engines.suite_engine import SuiteEngine
from pytest_rukh._core.errors import (
    InputError,
    MeasurementError,
    NotApplicable,
)
from pytest_rukh._core.results.result import Result
from pytest_rukh._evals.cases import Case
from pytest_rukh._evals.declarations import Eval
from pytest_rukh._evals.recorder import Recorder
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._report.gating import gate_message
from pytest_rukh._report.verdict import holds, reasons_against
from pytest_rukh._run.chess_cost import chess_cost
from pytest_rukh._run.measurements import Filed, file_measurement, finished
from pytest_rukh._run.public_model import Model
from pytest_rukh._run.variants import Outcomes, run_variant
from pytest_rukh._suite.fields import Section
from pytest_rukh._suite.secrets import WITHHELD, hidden


@dataclass
class CaseOutcome:
    """What a case recorded, and how it ended.

    ``error`` is a fault of the model, the data or the machine. ``raised`` is whatever else the
    test raised, such as its own assertion. ``failures`` are its measurements' reasons to fail,
    and ``expected`` the gates that failed as declared.
    """

    filed: list[Filed] = field(default_factory=list)
    error: Exception | None = None
    raised: BaseException | None = None
    failures: list[str] = field(default_factory=list)
    expected: list[str] = field(default_factory=list)

    @property
    def problem(self) -> BaseException | None:
        return self.error or self.raised


class CaseRunner:
    """Runs the cases of one process."""

    def __init__(self, context: RunContext, evals: Mapping[str, Eval]) -> None:
        self.context, self.evals = context, evals
        self._selected: frozenset[str] = frozenset()

    def select(self, cases: Collection[Case]) -> None:
        self._selected = frozenset(metric for case in cases for metric in case.metrics)

    def fixture(self, name: str, case: Case) -> Any:
        suite, declared = self.context.suite, case.test.declared
        match name:
            case "rukh_model":
                costs = functools.partial(chess_cost, self.context, self.evals, self.fixture, case)
                return Model(self._under_test(case), self.evals, costs)
            case "rukh_sampling":
                return suite.samplings_of(case.model)[case.sampling]
            case "rukh_record":
                return Recorder(declared)
            case "rukh_settings":
                kind = declared.settings if declared else Section
                return suite.evals.settings(case.test.name, kind)
            case "rukh_engine":
                return SuiteEngine.of(self.context).engine
        return case.part.value

    def run(self, case: Case, test: Callable[..., object], fixtures: dict[str, Any]) -> CaseOutcome:
        """Calls the test here and now: a variant, or a share of another worker's case."""
        arguments = {name: fixtures[name] for name in case.test.parameters if name in fixtures}
        with self.recording(case, fixtures) as (outcome, more):
            if case.variant:
                more |= self._variant(case, functools.partial(test, **arguments), _used(fixtures))
            else:
                test(**arguments)
        return outcome

    @contextlib.contextmanager
    def recording(
        self, case: Case, fixtures: dict[str, Any]
    ) -> Iterator[tuple[CaseOutcome, Outcomes]]:
        """Goes round a test's call, and fills the outcome in afterwards.

        ``fixtures`` also holds those that the test has only through another fixture.
        """
        recorder = fixtures.get("rukh_record") or Recorder()
        outcome, more = CaseOutcome(), Outcomes()
        try:
            yield outcome, more
        except NotApplicable as reason:
            more |= {one: reason for one in case.metrics if one not in recorder._results}
        except (MeasurementError, InputError) as error:
            outcome.error = error
        except (KeyboardInterrupt, pytest.exit.Exception):
            raise
        except BaseException as raised:  # pytest's own outcomes are no Exceptions
            outcome.raised = raised
        finally:
            self.context.models.stop_servers()
        # What was recorded stands, even if the test's own assertion then failed.
        for metric, result in (recorder._results | more).items():
            if isinstance(result, Result):
                result = finished(self.context, case, result, _used(fixtures))
            outcome.filed.append(
                file_measurement(self.context, case, metric, result, _used(fixtures))
            )
            _judge(outcome, result)
        if "rukh_record" in case.test.parameters and not (outcome.filed or outcome.problem):
            outcome.error = MeasurementError("the test took rukh_record and recorded nothing")

    def shown(self, error: BaseException) -> str:
        """An error's text without secrets. A private suite's is withheld: it could quote a case."""
        suite, is_ours = self.context.suite, isinstance(error, MeasurementError | InputError)
        text = WITHHELD if suite.private else hidden(str(error), suite.secrets())
        return text if is_ours else f"{type(error).__name__}: {text}"

    def unrecorded(self, case: Case, problem: str, *, skipped: bool) -> list[Filed]:
        """What to file for a case that ended before it recorded anything, less any traceback."""
        reason = problem.partition('\n  File "')[0][:2000]
        cause = NotApplicable(reason) if skipped else reason
        return [file_measurement(self.context, case, metric, cause) for metric in case.metrics]

    def _under_test(self, case: Case) -> ModelUnderTest:
        return ModelUnderTest(
            self.context, case.model, self.context.suite.seed, selected=self._selected
        )

    def _variant(self, case: Case, test: Callable[..., object], used: set[str]) -> Outcomes:
        if used:
            raise NotApplicable("a fixture asks the model, so calling the test again asks nothing")

        def recorded(model: Model) -> dict[str, Result]:
            recorder = Recorder(case.test.declared)
            try:
                test(rukh_model=model, rukh_record=recorder)
            except AssertionError:  # what the test asserts is about the real model
                if not recorder._results:
                    raise
            used.update(model._used)
            return recorder._results

        outcomes = run_variant(case, self._under_test(case), self.evals, recorded)
        return {case.named(metric): outcome for metric, outcome in outcomes.items()}


def _used(fixtures: dict[str, Any]) -> set[str]:
    used: set[str] = fixtures["rukh_model"]._used if "rukh_model" in fixtures else set()
    return used


def _judge(outcome: CaseOutcome, result: Result | NotApplicable) -> None:
    measurement = outcome.filed[-1].measurement
    reasons = [reason.text for reason in reasons_against(measurement)]
    if not isinstance(result, Result) or measurement.failure or holds(measurement) is not False:
        outcome.failures += reasons
    elif reasons:
        outcome.failures.append(gate_message(measurement, result))
    else:
        outcome.expected.append(gate_message(measurement, result))
