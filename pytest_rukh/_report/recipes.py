"""Recipes: the rows that stand for several trainings. They are made from the report alone."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from pytest_rukh._core.results.difference import Trainings
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._core.stats.seeds import mean_over_seeds
from pytest_rukh._report.schema import Measurement, Report

# The fields that a recipe's row takes from its first training.
_SHARED = {"metric", "n", "unit", "scale", "higher_is_better", "version", "method", "helpers"}
_SHARED |= {"basis", "about", "synthetic"}
_GATING = {"gate", "exempt", "expected_to_fail", "gated_by_name"}
_DETAILS = "exp_of", "template"  # which comparisons go by
_TWICE = "two of its trainings are the same model, so its spread is too small"


def recipe_of(report: Report, model: str) -> str | None:
    return next((name for name, models in report.recipes.items() if model in models), None)


def _sampling_of(model: str, measurement: Measurement) -> str:
    """What this model calls the row's sampling. One of a model's own is named after it."""
    own = f"own-{measurement.model}"
    if not measurement.sampling.startswith(own):
        return measurement.sampling
    return f"own-{model}{measurement.sampling.removeprefix(own)}"


def _measurements_of(report: Report, models: Sequence[str], like: Measurement) -> list[Measurement]:
    found = (report.find(like.metric, model, _sampling_of(model, like)) for model in models)
    return [one for one in found if one]


def trainings_of(report: Report, measurement: Measurement) -> list[Measurement]:
    """The measurements behind a recipe's. Any other has none."""
    return _measurements_of(report, report.recipes.get(measurement.model, ()), measurement)


def of_its_recipe(report: Report, measurement: Measurement) -> Measurement | None:
    """The measured row of the recipe that this is a training of, if there is one."""
    recipe = recipe_of(report, measurement.model)
    found = recipe and report.find(measurement.metric, recipe, _sampling_of(recipe, measurement))
    return found if found and found.status == "measured" else None


def to_test(report: Report, folder: Path, measurement: Measurement) -> Trainings:
    whole = (
        measurement if measurement.model in report.recipes else of_its_recipe(report, measurement)
    )
    values = whole.details["seeds"].values() if whole else ()
    measurements = trainings_of(report, measurement) or [measurement]
    return Trainings([one.result(folder) for one in measurements], tuple(values))


def add_recipes(report: Report) -> None:
    """Gives each recipe its rows, which stand before those of its trainings."""
    measurements = [one for one in report.measurements if one.model not in report.recipes]
    for name, models in report.recipes.items():
        report.models[name] = {"family": "recipe", "file_sha256": None, "weights_sha256": None}
        own = []
        for first in (one for one in measurements if one.model == models[0] and one.is_headline):
            trainings = [
                one for one in _measurements_of(report, models, first) if one.status != "error"
            ]
            if len(trainings) == len(models):
                own.append(_combined(name, trainings, _repeated(report, models)))
                report.samplings.setdefault(own[-1].sampling, report.samplings[first.sampling])
        place = next((at for at, one in enumerate(measurements) if one.model in models), 0)
        measurements[place:place] = own
    report.measurements = measurements


def _repeated(report: Report, models: Sequence[str]) -> str | None:
    """A flag, if two trainings have the same weights and the same settings."""
    known = [
        repr([one.get("weights_sha256") or one["file_sha256"], one.get("settings")])
        for one in map(report.models.__getitem__, models)
        if one.get("weights_sha256") or one.get("file_sha256")
    ]
    return _TWICE if len(set(known)) < len(known) else None


def _combined(name: str, trainings: Sequence[Measurement], flag: str | None) -> Measurement:
    """A recipe's measurement. It has a gate if all its trainings have the same one."""
    first = trainings[0]
    keys = {key: getattr(first, key) for key in _SHARED}
    gating = first.model_dump(include=_GATING)
    if all(one.model_dump(include=_GATING) == gating for one in trainings):
        keys |= gating
    measurement = Measurement(**keys, model=name, sampling=_sampling_of(name, first), status="n/a")
    values = {one.model: one.value for one in trainings if one.value is not None}
    if lacking := next((one for one in trainings if one.value is None), None):
        is_common = lacking.status == "n/a" and not values
        reason = lacking.reason if is_common else f"its training {lacking.model} has no value"
        measurement.reason, measurement.n, measurement.unit = reason, None, None
    elif len({(one.method, one.basis) for one in trainings}) > 1:
        measurement.reason, measurement.n, measurement.unit = (
            "its trainings are not measured alike",
            None,
            None,
        )
    else:
        measurement.status, measurement.flag = (
            "measured",
            next((one.flag for one in trainings if one.flag), flag),
        )
        measurement.value, measurement.low, measurement.high = _within_its_range(trainings)
        measurement.notes = [
            note for note in first.notes if all(note in one.notes for one in trainings)
        ]
        measurement.details = {"seeds": values, "spread": statistics.stdev(values.values())}
        measurement.details |= {key: first.details[key] for key in _DETAILS if key in first.details}
    return measurement


def _within_its_range(trainings: Sequence[Measurement]) -> Estimate:
    value, low, high = mean_over_seeds([one.estimate for one in trainings])
    first = trainings[0]
    if low is None or high is None or any((one.low or 0) < 0 for one in trainings):
        return Estimate(value, low, high)
    if first.scale == "rate" and not first.about.signed:
        return Estimate(value, max(low, 0), min(high, 1))
    return Estimate(value, max(low, 0) if first.higher_is_better is False else low, high)
