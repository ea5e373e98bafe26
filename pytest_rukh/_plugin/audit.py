"""Checks on the gates themselves: one that can never fail must not look green."""

from collections.abc import Iterator, Sequence

from pytest_rukh._chess.prepare import EVAL_OF, RATES
from pytest_rukh._errors import InputError, suggest
from pytest_rukh._report.report import Measurement
from pytest_rukh._suite.gates import Rule, matches
from pytest_rukh._suite.suite import Suite


def _gates(suite: Suite) -> Iterator[tuple[str | None, str, str]]:
    yield from ((None, *gate) for gate in suite.gates.items())
    for model, spec in suite.models.items():
        yield from ((model, *gate) for gate in spec.gates.items())


def check_gates(suite: Suite) -> None:
    """What can be told before the run. Users' own metrics are known only after it."""
    for _, metric, rule in _gates(suite):
        if metric in EVAL_OF and EVAL_OF[metric] not in suite.evals.named():
            raise InputError(f"{metric} has a gate, but the suite has no evals.{EVAL_OF[metric]}")
        for threshold in Rule.parse(rule).thresholds:
            if metric in RATES and not 0 <= threshold.number <= 1:
                raise InputError(f"{metric} {rule}: a rate is a fraction; write 0.99 or 99%")
    for model, spec in suite.models.items():
        for metric in spec.expect_fail:
            if "*" not in metric and not suite.rule(model, metric):
                raise InputError(f"models.{model} expects to fail {metric}, which has no gate")


def unknown_names(suite: Suite, rows: Sequence[Measurement], *, all_models: bool) -> list[str]:
    """``all_models`` is false under ``--rukh-model``, which leaves out matches and exports."""
    recorded = {row.metric for row in rows}
    named = [(model, metric, "a gate") for model, metric, _ in _gates(suite)]
    named += [(sweep.model, sweep.metric, "a sweep") for sweep in suite.evals.sweeps]
    return [
        f"{user} names {name!r}, which no test recorded; {suggest(name, recorded)}"
        for model, name, user in named
        if not any(matches(name, row.metric) and model in (None, row.model) for row in rows)
        and (all_models or not name.startswith(("match.", "parity")))
    ]


def idle_gates(suite: Suite, rows: Sequence[Measurement]) -> list[str]:
    problems = []
    for model, name, _ in _gates(suite):
        gated = [row for row in rows if matches(name, row.metric) and model in (None, row.model)]
        if gated and all(row.status == "n/a" for row in gated):
            problems.append(
                f"the gate on {name} judged nothing: every row is n/a ({gated[0].reason})"
            )
    return problems
