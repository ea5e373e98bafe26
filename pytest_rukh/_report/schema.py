"""The report's format. Fields may be added within a schema, never changed or removed."""

import functools
import itertools
import json
import math
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, field_serializer

from pytest_rukh._core.errors import InputError, first_line
from pytest_rukh._core.results.about import About
from pytest_rukh._core.results.result import Item, Result, Scale
from pytest_rukh._core.stats.intervals import Estimate, is_binary
from pytest_rukh._report.migrate import migrated

SCHEMA = 1
REPORT_FILE = "report.json"
# The test was changed by the user, or by a release; a side lacks a value; no test is possible.
Gap = Literal["changed", "new version", "lost", "untestable"]


class Record(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False, serialize_by_alias=True)


class Gate(Record):
    """A gate's ``rule``, which decides the verdict. ``passed`` is null if it judged nothing."""

    rule: str
    passed: bool | None


class Reason(Record):
    """Why a run fails. Each is a failed test."""

    kind: Literal[
        "gate",  # it does not hold
        "unexpected pass",  # of a gate that is listed in `expect_fail`
        "unjudged",  # a gate had nothing to judge
        "check",  # a control, a twin or parity found a fault
        "error",  # a model, engine or server failed
        "regression",
        "not compared",  # with the baseline
        "test",  # it failed by itself
        "suite",  # it names something that does not exist
        "run",
    ]
    text: str
    metric: str | None = None
    model: str | None = None
    sampling: str | None = None


class Measurement(Record):
    """One metric of one row. ``records`` and ``games`` are paths in the report's folder.

    Two measurements compare only if their ``version``, ``method`` and ``helpers`` agree.
    """

    metric: str
    model: str
    sampling: str
    status: Literal["measured", "n/a", "error"]
    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int | None = None
    reason: str | None = None
    gate: Gate | None = None
    details: dict[str, Any] = {}
    unit: str | None = None
    scale: Scale = "number"
    higher_is_better: bool | None = None
    expected_to_fail: bool = False
    exempt: bool = False  # from its gate, by the suite or by the model's nature
    gated_by_name: bool = False  # and not only by a pattern
    flag: str | None = None
    failure: str | None = None
    notes: list[str] = []
    version: int = 1
    method: str | None = None
    helpers: str | None = None
    basis: str | None = None
    about: About
    synthetic: bool = False
    date: str | None = None  # where reports were merged, that of its own
    records: str | None = None
    games: str | None = None
    # The text of those two files, for a report that is not in a folder.
    _held: tuple[str | None, str | None] | None = PrivateAttr(default=None)

    @field_serializer("about")
    def _about_in_brief(self, about: About) -> dict[str, Any]:
        return about.as_dict()

    @property
    def key(self) -> tuple[str, str, str]:
        return self.metric, self.model, self.sampling

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.low, self.high)

    @property
    def label(self) -> str:
        return f"{self.model}@{self.sampling}"

    @property
    def is_headline(self) -> bool:
        """Whether it says something of the model, and not of the instrument or of a single rung."""
        return self.about.role != "check" and bool(self.about.table)

    @property
    def question(self) -> str:
        return self.about.question or "The suite's own metric"

    def hold(self, records: str | None, pgn: str | None) -> None:
        self._held = records, pgn

    def texts(self, folder: Path) -> tuple[str | None, str | None]:
        """Its records as JSON Lines, and its games as PGN."""
        return self._held or (_text_in(folder, self.records), _text_in(folder, self.games))

    def result(self, folder: Path) -> Result:
        """The measurement with its items, read back from the report's folder."""
        lines = self._held[0] if self._held else _text_in(folder, self.records)
        path, items = folder / (self.records or ""), []
        try:
            for line in filter(None, (lines or "").split("\n")):
                row = json.loads(line)
                items.append(Item(row["id"], row["value"], row.get("group"), row["evidence"]))
        except (ValueError, KeyError) as error:
            raise InputError(f"{path}: its records are needed: {first_line(error)}") from None
        if self.records and self.scale != "match" and len(items) != self.n:
            raise InputError(f"{path}: holds {len(items)} records of the report's {self.n}")
        if not self._is_the_share_of(items):
            raise InputError(f"{path}: its records do not give the report's {self.value:.1%}")
        return Result(self.estimate, self.n, self.unit or "items", self.scale, items=items)

    def _is_the_share_of(self, items: list[Item]) -> bool:
        """Whether the items give its value. Another run's, left by a careless merge, do not."""
        values = [item.value for item in items]
        if self.scale != "rate" or self.value is None or not values or not is_binary(values):
            return True
        return math.isclose(sum(values) / len(values), self.value, abs_tol=1e-6)


def _text_in(folder: Path, name: str | None) -> str | None:
    if not name:
        return None
    path = folder / name
    try:
        if not path.resolve().is_relative_to(folder.resolve()):
            raise ValueError("it lies outside the report's folder")
        return path.read_text(encoding="utf-8")
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: its records are needed: {first_line(error)}") from None


def record_lines(result: Result) -> str:
    rows = (
        {"id": item.id, "value": item.value, "group": item.group, "evidence": dict(item.evidence)}
        for item in result.items
    )
    return "".join(json.dumps(row, default=plain, separators=(",", ":")) + "\n" for row in rows)


def plain(value: Any) -> Any:
    """For ``json.dumps``: NumPy's and torch's numbers as Python's, and anything else as text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


class Comparison(Record):
    """The second row less the first. ``p`` is raw; ``p_adjusted`` has Holm's correction.

    ``gated`` says whether it can fail the run. ``gap`` is the kind of ``reason`` for no test.
    """

    metric: str
    before: str
    after: str
    verdict: Literal[
        "better", "worse", "higher", "lower", "not distinguishable", "not comparable"
    ] = "not comparable"
    gated: bool = False
    scale: Scale = "number"
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    n: int | None = None
    p: float | None = None
    p_adjusted: float | None = None
    test: str | None = None
    rose: list[str] = []
    fell: list[str] = []
    n_to_settle: int | None = None
    reason: str | None = None
    gap: Gap | None = None
    note: str | None = None
    leans_worse: bool = False

    @property
    def is_regression(self) -> bool:
        return self.gated and self.verdict == "worse"


class SweepVerdict(Record):
    model: str
    metric: str
    samplings: list[str]
    monotonic: bool | None = None
    separated: bool | None = None
    span: float | None = None
    reason: str | None = None


class Erratum(Record):
    """A corrected figure. ``old`` and ``new`` are each a value and the ends of its interval."""

    date: str
    metric: str
    model: str
    sampling: str
    scale: Scale
    old: tuple[float | None, float | None, float | None]
    new: tuple[float | None, float | None, float | None]
    cause: str


class Report(Record):
    """One run. ``models`` holds what was found in each, and ``about`` what its suite declares.

    ``faults`` are the reasons to fail that no row shows. ``problems`` is the whole verdict in
    sentences, for other programs to read.
    """

    schema_version: int = Field(default=SCHEMA, alias="schema")
    suite: str
    kind: Literal["official", "probe", "diagnostic"]
    edition: str
    complete: bool
    date: str | None = None
    versions: dict[str, str] = {}
    locked: bool = False
    private: bool = False
    rescored_from: str | None = None
    diagnosed_variable: str | None = None
    instrument: dict[str, Any] = {}
    data: dict[str, Any] = {}
    samplings: dict[str, dict[str, Any]] = {}
    models: dict[str, dict[str, Any]]
    about: dict[str, dict[str, Any]] = {}
    recipes: dict[str, list[str]] = {}  # each with the models that are its trainings
    measurements: list[Measurement]
    baseline: str | None = None
    baseline_edition: str | None = None
    comparisons: list[Comparison] = []
    sweeps: list[SweepVerdict] = []
    first_run: bool = False
    faults: list[Reason] = []
    problems: list[str] = []
    notices: list[str] = []
    errata: list[Erratum] = []
    command: list[str] = []
    collection: str | None = None

    def as_json(self) -> str:
        return self.model_dump_json(indent=1) + "\n"

    def find(self, metric: str, model: str, sampling: str) -> Measurement | None:
        key, measurements = (metric, model, sampling), self.measurements
        last_seen = self._found_at.get(key, 0)  # each of a thousand parts asks for its whole
        for at in itertools.chain(
            range(last_seen, len(measurements)), range(min(last_seen, len(measurements)))
        ):
            if measurements[at].key == key:
                self._found_at[key] = at
                return measurements[at]
        return None

    @functools.cached_property
    def _found_at(self) -> dict[tuple[str, str, str], int]:
        return {}


def read_report(path: Path) -> tuple[Report, Path]:
    """The report, from its file or its folder, and that folder."""
    file = path / REPORT_FILE if path.is_dir() else path
    try:
        content = json.loads(file.read_bytes())
        if (schema := content["schema"]) != SCHEMA:
            raise InputError(f"{file}: schema {schema} needs a newer pytest-rukh")
        return Report.model_validate(migrated(content)), file.parent
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise InputError(f"{file}: not a report: {place}: {problem['msg']}") from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{file}: not readable as a report: {first_line(error)}") from None
