"""A report's folder: opening one, and writing one aside and then into place."""

import contextlib
import functools
import re
import sys
from pathlib import Path

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import refuse_to_replace
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.store.scratch import Scratch
from pytest_rukh._report.schema import REPORT_FILE, Measurement, Report, read_report

PARTIAL = "partial"
A_DRAWING = rb"run, edition \w+"  # the title of a table or a page
_DRAWINGS = ("table.md", "index.html")


def file_name(name: str) -> str:
    """A name that is safe everywhere, and distinct even on a disk that ignores letter case."""
    safe = re.sub(r"[^a-z0-9_+.-]", "_", name.lower()).strip(".")[:60]
    return safe if safe == name else f"{safe}-{digest(name)[:6]}"


def name_files(measurement: Measurement, records: str | None, pgn: str | None) -> None:
    stem = "/".join(map(file_name, (measurement.model, measurement.sampling, measurement.metric)))
    measurement.records = f"records/{stem}.jsonl" if records else None
    measurement.games = f"games/{stem}.pgn" if pgn else None


class ReportFolder:
    def __init__(self, target: Path, run_id: str) -> None:
        self.existing = _report_in(target)
        self.target, self._run_id = target, run_id

    @functools.cached_property
    def _run(self) -> Scratch:
        """The scratch folder. It is made on the first write, so that collecting leaves none."""
        return Scratch(self.target, self._run_id)

    @property
    def aside(self) -> Path:
        return self._run.path

    def check_kind(self, report: Report) -> None:
        if report.kind != "official" and self.existing and self.existing.kind == "official":
            advice = "give this suite another `name`, or the report another folder"
            raise InputError(f"{self.target} holds an official report; {advice}")

    def attach(self, measurement: Measurement, records: str | None, pgn: str | None) -> None:
        name_files(measurement, records, pgn)
        for name, text in (measurement.records, records), (measurement.games, pgn):
            if name and text:
                self._write(name, text)

    def publish(self, report: Report, drawings: dict[str, str]) -> Path:
        """Moves the report into place.

        An incomplete one goes beside a complete one, not over it.
        """
        for name, text in (drawings | {REPORT_FILE: report.as_json()}).items():
            self._write(name, text)
        with self._run.door:
            folder, old = self.target, _report_in(self.target)
            if not report.complete and old and old.complete:
                folder = folder / PARTIAL
                old = _report_in(folder)
            elif (folder / PARTIAL / REPORT_FILE).exists():
                with contextlib.suppress(InputError):
                    _remove(folder / PARTIAL, _files_of(_report_in(folder / PARTIAL)), folder)
            replaced = _files_of(old)
            new = [name for name in reversed(_files_of(report)) if (self.aside / name).exists()]
            for name in set(new).difference(replaced):
                refuse_to_replace(folder / name, rb"(?!)")
            # report.json is first out and last in: no report stands beside another run's records.
            _remove(folder, replaced, folder)
            for name in new:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.aside / name).rename(folder / name)
        return folder

    def discard(self) -> None:
        if "_run" in vars(self):
            self._run.close()

    def _write(self, name: str, text: str) -> None:
        (self.aside / name).parent.mkdir(parents=True, exist_ok=True)
        (self.aside / name).write_text(text, encoding="utf-8", errors="replace", newline="\n")


def _report_in(folder: Path) -> Report | None:
    """The folder's report, if any. Refuses one where other files have our files' names."""
    if not any((folder / part).exists() for part in ("records", "games", REPORT_FILE, *_DRAWINGS)):
        return None
    try:
        report, _ = read_report(folder)
    except InputError as error:
        advice = "choose another folder for the report, or move it away"
        raise InputError(f"{folder} would be overwritten, and {error}; {advice}") from None
    for name in _DRAWINGS:
        refuse_to_replace(folder / name, A_DRAWING)
    return report


def _files_of(report: Report | None) -> list[str]:
    """A report's files, by the names that we give them, whatever paths it claims."""
    if not report:
        return []
    measurements = [one.model_copy() for one in report.measurements]
    for measurement in measurements:
        name_files(measurement, measurement.records, measurement.games)
    return [
        REPORT_FILE,
        *_DRAWINGS,
        *(name for one in measurements for name in (one.records, one.games) if name),
    ]


def _remove(folder: Path, names: list[str], top: Path) -> None:
    """Removes these files, and the folders under ``top`` that this leaves empty."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for parent in (folder / name).relative_to(top).parents[:-1]:
                (top / parent).rmdir()


def later_incomplete_run(folder: Path) -> str | None:
    if not (folder / PARTIAL / REPORT_FILE).exists():
        return None
    return f"a later run was incomplete, and is in {folder / PARTIAL}"


def open_report(path: Path) -> tuple[Report, Path]:
    """The report and its folder, with a warning if a later run went wrong."""
    report, folder = read_report(path)
    if later := later_incomplete_run(folder):
        print(f"pytest-rukh: this is the last complete report; {later}", file=sys.stderr)
    return report, folder
