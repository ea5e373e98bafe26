"""From what a case recorded to the report's measurements, with all that is said about them."""

import dataclasses
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from pytest_rukh._chess.suite_data import SuiteData
from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.about import About, about_control, about_twin
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._evals.cases import Case
from pytest_rukh._models.context import RunContext
from pytest_rukh._models.facts import Remarks
from pytest_rukh._report import redaction
from pytest_rukh._report.gating import as_measurement
from pytest_rukh._report.schema import Measurement, record_lines
from pytest_rukh._run.instrument import settings_values
from pytest_rukh._suite.secrets import WITHHELD
from pytest_rukh._suite.suite import Data

_EDITED = "its test was edited in evals/, so it may not be the bundled metric of this name"


@dataclass(frozen=True)
class Filed:
    """A measurement with its records and games. ``by`` is its case's first metric."""

    measurement: Measurement
    by: str
    eval: str
    records: str | None = None
    pgn: str | None = None

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"measurement": self.measurement.model_dump(mode="json")}

    @classmethod
    def from_json(cls, sent: dict[str, Any]) -> "Filed":
        measurement = Measurement(**sent["measurement"])
        return cls(measurement, sent["by"], sent["eval"], sent["records"], sent["pgn"])


def finished(context: RunContext, case: Case, result: Result, used: Set[str]) -> Result:
    """The result, with what is known of its model and of the data that the test ``used``."""
    shortfalls = (SuiteData.of(context).shortfall(kind) for kind in sorted(used))
    shortfall = result.shortfall or next(filter(None, shortfalls), None)
    result = dataclasses.replace(result, shortfall=shortfall)
    if not case.variant:
        for remarks in _remarks(context, case, used):
            result = dataclasses.replace(
                result,
                notes=list(dict.fromkeys([*result.notes, *remarks["notes"]])),
                flag=result.flag or remarks["flag"],
            )
        if case.test.is_edited:
            result = dataclasses.replace(result, notes=[*result.notes, _EDITED])
    if context.suite.private:
        return redaction.public_result(result, is_ours=not case.test.source)
    return result


def _remarks(context: RunContext, case: Case, used: Set[str]) -> list[Remarks]:
    facts = context.models.known_facts.get(case.model)
    if not facts or used.isdisjoint({"chess", "text"}):
        return []
    for_chess = facts.get("chess_remarks") if "chess" in used else None
    return [remarks for remarks in (facts.get("text_remarks"), for_chess) if remarks]


def file_measurement(
    context: RunContext,
    case: Case,
    metric: str,
    outcome: Result | NotApplicable | str,
    used: Set[str] = frozenset(),
) -> Filed:
    """The measurement for an outcome, which as a string is the message of an error."""
    suite, test = context.suite, case.test
    about = _about(context, case, metric)
    if suite.private and test.source and isinstance(outcome, NotApplicable):
        outcome = type(outcome)(WITHHELD)
    measurement = as_measurement(suite, (metric, case.model, case.sampling), outcome, about)
    data = {*used, *(test.declared.needs if test.declared else ())}
    measurement.synthetic = suite.data.synthetic and not data.isdisjoint(Data.kinds())
    measurement.helpers = test.helpers
    parts = [part for part in (measurement.method, test.source, _settings(context, case)) if part]
    if len(parts) > 1 and test.declared:
        measurement.method = digest(parts)[:12]
    elif parts:
        measurement.method = parts[0]
    if not isinstance(outcome, Result):
        return Filed(measurement, case.metrics[0], test.name)
    if test.declared and not outcome.version:
        measurement.version = test.declared.version or 1
    if outcome.states_direction and outcome.higher_is_better:
        measurement.about = dataclasses.replace(about, states_direction=True)
    return Filed(measurement, case.metrics[0], test.name, record_lines(outcome), outcome.pgn)


def _settings(context: RunContext, case: Case) -> str | None:
    declared = case.test.declared
    if not declared or not declared.settings_in_edition:
        return None
    settings = context.suite.evals.settings(declared.name, declared.settings)
    return digest(values)[:12] if (values := settings_values(settings)) else None


def _about(context: RunContext, case: Case, metric: str) -> About:
    name, declared = metric.removeprefix(case.named("")), case.test.declared
    about = declared.describe(context, name) if declared else None
    if not about and declared and (found := declared.metric(name)):
        about = found.about(name, declared.name)
    about = about or About(name, eval=case.test.name)
    if case.variant in ("twin", "noise"):
        return about_twin("same seed" if case.variant == "twin" else "other seed", name, about.unit)
    if not case.variant:
        return about
    about = about_control(case.variant, name, about.unit)
    if declared and (change := declared.own_controls.get(case.variant)):
        return dataclasses.replace(about, question=(change.__doc__ or "").partition("\n")[0])
    return about
