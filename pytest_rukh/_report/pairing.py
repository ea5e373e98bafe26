"""Which row of an earlier report each later row is compared with, and which have gone."""

from collections.abc import Iterator

from pytest_rukh._core.errors import InputError
from pytest_rukh._report.recipes import recipe_of
from pytest_rukh._report.schema import Comparison, Report


def _latest_of(series: str | None, report: Report) -> str | None:
    steps = {
        name: about.get("step", -1)
        for name, about in report.about.items()
        if series and about.get("series") == series
    }
    return max(steps, key=steps.__getitem__, default=None)


def _counterpart(model: str, before: Report, after: Report) -> str | None:
    """The earlier model to compare with: its namesake, its series' latest, or the only one."""
    if model in before.models:
        return model
    only = next(iter(before.models)) if len(before.models) == 1 else None
    return _latest_of(after.about.get(model, {}).get("series"), before) or only


def paired_names(before: Report, after: Report) -> list[tuple[str, str, str]]:
    """Each (earlier model, later model, sampling). A recipe stands for its trainings."""
    pairs = [
        (old, new, sampling)
        for new in after.models
        if recipe_of(after, new) not in before.recipes
        if (old := _counterpart(new, before, after))
        for sampling in after.samplings
        if sampling in before.samplings
    ]
    if not pairs:
        rows = f"models {', '.join(before.models)} and samplings {', '.join(before.samplings)}"
        raise InputError(f"no row to compare: the earlier report has {rows}")
    return pairs


def lost_scores(before: Report, after: Report, kept: set[tuple[str, str]]) -> Iterator[Comparison]:
    """Each gated score whose (metric, row) is not ``kept``. Old checkpoints and seeds may go."""
    series = {about.get("series") for about in after.about.values()} - {None}
    may_go = {
        model
        for model in before.models.keys() - after.models.keys()
        if (own := before.about.get(model, {}).get("series")) in series
        and model != _latest_of(own, before)
    }
    for measurement in before.measurements:
        is_lost = (
            measurement.metric,
            measurement.label,
        ) not in kept and measurement.model not in may_go
        is_lost &= recipe_of(before, measurement.model) not in after.recipes
        if is_lost and measurement.gate and not measurement.exempt and measurement.is_headline:
            yield Comparison(
                metric=measurement.metric,
                before=measurement.label,
                after=measurement.label,
                gated=True,
                gap="lost",
                reason="it has a gate there, and the later run does not have it",
            )
