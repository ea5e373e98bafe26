"""A measurement together with its report, and the folder that holds its records."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._core.results.about import About
from pytest_rukh._core.results.difference import Trainings
from pytest_rukh._core.results.result import Item
from pytest_rukh._render.table.cells import Labels
from pytest_rukh._report.recipes import of_its_recipe, to_test
from pytest_rukh._report.schema import Measurement, Report

Reports = Sequence[tuple[Report, Path | None]]


@dataclass(frozen=True, eq=False)
class Source:
    report: Report
    folder: Path | None
    measurement: Measurement
    label: str

    @property
    def about(self) -> About:
        return self.measurement.about

    @property
    def is_baseline(self) -> bool:
        return self.report.models.get(self.measurement.model, {}).get("family") == "builtin"

    @property
    def series(self) -> str | None:
        return self.report.about.get(self.measurement.model, {}).get("series")

    @property
    def is_recipe(self) -> bool:
        return self.measurement.model in self.report.recipes

    @property
    def is_a_training(self) -> bool:
        """Whether a recipe's row stands for this one."""
        return of_its_recipe(self.report, self.measurement) is not None

    def items(self) -> Sequence[Item]:
        """Its items, read anew each time, so that few records are ever in memory together."""
        return self.measurement.result(self._folder()).items

    def trainings(self) -> Trainings:
        return to_test(self.report, self._folder(), self.measurement)

    def _folder(self) -> Path:
        if self.folder is None and (self.measurement.records or self.is_recipe):
            raise InputError(f"the records of {self.measurement.metric} are needed")
        return self.folder or Path()

    def whole(self) -> "Source | None":
        """The measurement that this one is a part of."""
        if self.about.role != "part":
            return None
        measurement = self.report.find(
            self.about.of, self.measurement.model, self.measurement.sampling
        )
        return self._beside(measurement) if measurement else None

    def parts(self) -> list["Source"]:
        if self.about.role == "part":
            return []
        own = (one for one in self.report.measurements if one.about.of == self.measurement.metric)
        parts = [
            one for one in own if one.about.role == "part" and one.label == self.measurement.label
        ]
        return [self._beside(one) for one in sorted(parts, key=lambda one: one.about.order)]

    def _beside(self, measurement: Measurement) -> "Source":
        return Source(self.report, self.folder, measurement, self.label)


def sources_of(reports: Reports) -> list[Source]:
    labels = Labels([report for report, _ in reports])
    several_kinds = len({(report.kind, report.diagnosed_variable) for report, _ in reports}) > 1
    sources = []
    for report, folder in reports:
        suffix = f" ({report.suite})" if several_kinds else ""
        for measurement in report.measurements:
            sources.append(Source(report, folder, measurement, labels.of(measurement) + suffix))
    return sources


def reports_of(sources: Sequence[Source]) -> list[Report]:
    return list({id(source.report): source.report for source in sources}.values())


def of_metric(sources: Sequence[Source], metric: str) -> list[Source]:
    """The rows of a metric that the user named."""
    if not (found := [source for source in sources if source.measurement.metric == metric]):
        advice = suggest(metric, {source.measurement.metric for source in sources})
        raise InputError(f"the report has no metric {metric!r}; {advice}")
    return found


def by_metric(sources: Sequence[Source]) -> list[list[Source]]:
    """The measured rows of each metric, in the metrics' order. Kinds of run are kept apart."""
    groups: dict[tuple[str, str], list[Source]] = {}
    for source in sorted(sources, key=lambda source: source.about.order):
        if source.measurement.status == "measured":
            groups.setdefault((source.report.kind, source.measurement.metric), []).append(source)
    return list(groups.values())
