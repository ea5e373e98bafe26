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


def _sampling_of(model: str, row: Measurement) -> str:
    """What this model calls the row's sampling. One of a model's own is named after it."""
    own = f"own-{row.model}"
    if not row.sampling.startswith(own):
        return row.sampling
    return f"own-{model}{row.sampling.removeprefix(own)}"


def _rows_of(report: Report, models: Sequence[str], like: Measurement) -> list[Measurement]:
    found = (report.find(like.metric, model, _sampling_of(model, like)) for model in models)
    return [row for row in found if row]


def trainings_of(report: Report, row: Measurement) -> list[Measurement]:
    """The measurements behind a recipe's. Any other has none."""
    return _rows_of(report, report.recipes.get(row.model, ()), row)


def recipes_row(report: Report, row: Measurement) -> Measurement | None:
    """The measured row of the recipe that this is a training of, if there is one."""
    recipe = recipe_of(report, row.model)
    found = recipe and report.find(row.metric, recipe, _sampling_of(recipe, row))
    return found if found and found.status == "measured" else None


def to_test(report: Report, folder: Path, row: Measurement) -> Trainings:
    whole = row if row.model in report.recipes else recipes_row(report, row)
    values = whole.details["seeds"].values() if whole else ()
    rows = trainings_of(report, row) or [row]
    return Trainings([one.result(folder) for one in rows], tuple(values))


def add_recipes(report: Report) -> None:
    """Gives each recipe its rows, which stand before those of its trainings."""
    rows = [row for row in report.measurements if row.model not in report.recipes]
    for name, models in report.recipes.items():
        report.models[name] = {"family": "recipe", "file_sha256": None, "weights_sha256": None}
        own = []
        for first in (row for row in rows if row.model == models[0] and row.is_headline):
            trainings = [one for one in _rows_of(report, models, first) if one.status != "error"]
            if len(trainings) == len(models):
                own.append(_row_of(name, trainings, _repeated(report, models)))
                report.samplings.setdefault(own[-1].sampling, report.samplings[first.sampling])
        place = next((at for at, row in enumerate(rows) if row.model in models), 0)
        rows[place:place] = own
    report.measurements = rows


def _repeated(report: Report, models: Sequence[str]) -> str | None:
    """A flag, if two trainings have the same weights and the same settings."""
    known = [
        repr([one.get("weights_sha256") or one["file_sha256"], one.get("settings")])
        for one in map(report.models.__getitem__, models)
        if one.get("weights_sha256") or one.get("file_sha256")
    ]
    return _TWICE if len(set(known)) < len(known) else None


def _row_of(name: str, trainings: Sequence[Measurement], flag: str | None) -> Measurement:
    """A recipe's measurement. It has a gate if all its trainings have the same one."""
    first = trainings[0]
    keys = {key: getattr(first, key) for key in _SHARED}
    gating = first.model_dump(include=_GATING)
    if all(one.model_dump(include=_GATING) == gating for one in trainings):
        keys |= gating
    row = Measurement(**keys, model=name, sampling=_sampling_of(name, first), status="n/a")
    values = {one.model: one.value for one in trainings if one.value is not None}
    if lacking := next((one for one in trainings if one.value is None), None):
        is_common = lacking.status == "n/a" and not values
        reason = lacking.reason if is_common else f"its training {lacking.model} has no value"
        row.reason, row.n, row.unit = reason, None, None
    elif len({(one.method, one.basis) for one in trainings}) > 1:
        row.reason, row.n, row.unit = "its trainings are not measured alike", None, None
    else:
        row.status, row.flag = "measured", next((one.flag for one in trainings if one.flag), flag)
        row.value, row.low, row.high = _within_its_range(trainings)
        row.notes = [note for note in first.notes if all(note in one.notes for one in trainings)]
        row.details = {"seeds": values, "spread": statistics.stdev(values.values())}
        row.details |= {key: first.details[key] for key in _DETAILS if key in first.details}
    return row


def _within_its_range(trainings: Sequence[Measurement]) -> Estimate:
    value, low, high = mean_over_seeds([one.estimate for one in trainings])
    first = trainings[0]
    if low is None or high is None or any((one.low or 0) < 0 for one in trainings):
        return Estimate(value, low, high)
    if first.scale == "rate" and not first.about.signed:
        return Estimate(value, max(low, 0), min(high, 1))
    return Estimate(value, max(low, 0) if first.higher_is_better is False else low, high)
