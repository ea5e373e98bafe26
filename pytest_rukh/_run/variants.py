"""Twins and controls of any test: its function is called again, on a changed model."""

import dataclasses
from collections.abc import Callable, Sequence

from pytest_rukh._chess.metrics.controls import seen_ids
from pytest_rukh._core.errors import MeasurementError, NotApplicable, NotApplicableByNature
from pytest_rukh._core.results import controls, twins
from pytest_rukh._core.results.result import Result
from pytest_rukh._models.bench import ModelUnderTest

Measure = Callable[[ModelUnderTest], dict[str, Result]]


def run_variant(
    variant: str, baselines: Sequence[str], model: ModelUnderTest, measure: Measure
) -> dict[str, Result | NotApplicable]:
    """For each metric that the test records, the variant's result or why there is none."""
    measured: dict[str, dict[str, Result]] = {}

    def again(metric: str, label: str, changed: ModelUnderTest) -> Result:
        if label not in measured:
            measured[label] = measure(changed)
        if metric not in measured[label]:
            raise MeasurementError(f"{metric} was not recorded when the test ran again")
        return measured[label][metric]

    def blind(metric: str, name: str) -> Result:
        return again(metric, name, dataclasses.replace(model, blind=name))

    def derive(metric: str, first: Result) -> Result:
        if variant == "twin":
            second = again(metric, variant, dataclasses.replace(model, replica=1))
            return twins.twin(first, second, repeatable=model.facts["repeatable"])
        if variant == "noise":
            reseeded = dataclasses.replace(model, seed=model.seed + 1)
            return twins.noise(first, again(metric, variant, reseeded))
        if variant in ("seen", "unseen"):
            return controls.part(first, seen_ids(model.context, first), inside=variant == "seen")
        if not controls.has_targets(first):
            raise NotApplicableByNature("it is not scored against a target")
        if variant == "shuffled":
            shuffled = dataclasses.replace(model, shuffled=True)
            return controls.shuffled(again(metric, variant, shuffled))
        if variant == "margin":
            return controls.margin(first, {name: blind(metric, name) for name in baselines})
        return controls.blind(first, variant)

    outcomes: dict[str, Result | NotApplicable] = {}
    # A baseline speaks of the data, so it is measured even where the model is n/a.
    start = dataclasses.replace(model, blind=variant) if variant in baselines else model
    for metric, first in measure(start).items():
        try:
            outcomes[metric] = derive(metric, first)
        except NotApplicable as reason:
            outcomes[metric] = reason
    return outcomes
