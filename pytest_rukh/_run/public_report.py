"""The report as a caller sees it."""

import os
import shutil
import uuid
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import suggest
from pytest_rukh._core.results.result import Item
from pytest_rukh._render.outputs import drawings, notebook_html, terminal_summary
from pytest_rukh._render.sources import sources_of
from pytest_rukh._render.table.formats import as_records
from pytest_rukh._report import schema as stored
from pytest_rukh._report.folder import ReportFolder
from pytest_rukh._report.schema import Measurement
from pytest_rukh._report.verdict import verdict

_KEY = "metric", "model", "sampling"
_NO_FOLDER = Path()  # every row holds its own records


class Report:
    """What one run measured. A notebook shows it as a table, and so does ``print``."""

    def __init__(self, report: stored.Report) -> None:
        self._report = report

    @property
    def passed(self) -> bool:
        """Whether pytest would exit with status 0."""
        return not verdict(self._report)

    @property
    def problems(self) -> list[str]:
        """Why it did not pass, if it did not."""
        return [reason.text for reason in verdict(self._report)]

    @property
    def models(self) -> list[str]:
        """The names of its models and recipes."""
        return list(dict.fromkeys(one.model for one in self._report.measurements))

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(one.metric for one in self._report.measurements))

    def measurements(self) -> list[dict[str, Any]]:
        """A dictionary of the CSV's columns for each measurement, for ``pandas.DataFrame``."""
        return as_records(sources_of([(self._report, _NO_FOLDER)]))

    def items(self, metric: str | None = None, model: str | None = None) -> list[dict[str, Any]]:
        """The same for every item, or for those of one metric or model, each with its evidence."""
        measurements, found = self._report.measurements, []
        for key, name in ("metric", metric), ("model", model):
            measurements = _narrowed(measurements, key, name) if name else measurements
        for measurement in measurements:
            for item in measurement.result(_NO_FOLDER).items:
                own: dict[str, Any] = dict(zip(_KEY, measurement.key, strict=True))
                own |= {"id": item.id, "group": item.cluster, "value": item.value}
                for key, value in item.evidence.items():
                    own[f"evidence.{key}" if key in own else key] = value
                found.append(own)
        return found

    def get(
        self, metric: str, model: str | None = None, sampling: str | None = None
    ) -> Measurement:
        """One measurement, with its ``value``, ``low``, ``high``, ``n``, ``status`` and ``reason``.

        ``model`` and ``sampling`` may be left out where there is only one.
        """
        measurements = self._report.measurements
        for key, name in zip(_KEY, (metric, model, sampling), strict=True):
            measurements = _narrowed(measurements, key, name)
        return measurements[0]

    def records(
        self, metric: str, model: str | None = None, sampling: str | None = None
    ) -> list[Item]:
        """The items behind a measurement."""
        return list(self.get(metric, model, sampling).result(_NO_FOLDER).items)

    def flat(self) -> dict[str, float]:
        """Every value by ``model/sampling/metric``. What is n/a or only a bound is left out."""
        measurements = self._report.measurements
        return {
            f"{r.model}/{r.sampling}/{r.metric}": r.value
            for r in measurements
            if r.value is not None
        }

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the same files as pytest does, and gives the folder that holds them."""
        target = ReportFolder(Path(folder), uuid.uuid4().hex)
        try:
            target.check_kind(self._report)
            for measurement in self._report.measurements:
                target.attach(measurement, *measurement.texts(_NO_FOLDER))
            earlier = target.existing.errata if target.existing else []
            report = self._report.model_copy(update={"errata": self._report.errata or earlier})
            return target.publish(report, drawings(report, target.aside))
        finally:
            target.discard()

    def __repr__(self) -> str:
        width = shutil.get_terminal_size((100, 24)).columns
        return terminal_summary(self._report, _NO_FOLDER, width=width, verbose=False)

    def _repr_html_(self) -> str:
        return notebook_html(self._report, _NO_FOLDER)


def _narrowed(measurements: list[Measurement], key: str, name: str | None) -> list[Measurement]:
    known = list(dict.fromkeys(getattr(one, key) for one in measurements))
    if name is None and len(known) > 1:
        raise KeyError(f"give {key}=, one of {', '.join(known)}")
    if name is not None and name not in known:
        raise KeyError(f"the report has no {key} {name!r} here; {suggest(name, known)}")
    return [one for one in measurements if name in (None, getattr(one, key))]


def load_report(path: str | os.PathLike[str]) -> Report:
    """Reads a whole report, from its folder or its ``report.json``."""
    report, folder = stored.read_report(Path(path))
    for measurement in report.measurements:
        measurement.hold(*measurement.texts(folder))
    return Report(report)
