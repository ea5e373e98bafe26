"""The grids that make up the table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pytest_rukh._report.cells import Cells
from pytest_rukh._report.compare import INSTRUMENT_CHECKS
from pytest_rukh._report.layout import Grid
from pytest_rukh._report.metrics import metric_order
from pytest_rukh._report.numbers import number, with_interval
from pytest_rukh._report.report import Measurement
from pytest_rukh._stats.intervals import Estimate

Lines = dict[tuple[str, str], dict[str, str]]
_APART = (*INSTRUMENT_CHECKS, "match.", "parity", "task.", "cost.")
_CONTROLS = ("shuffled", "its chance", "peek", "random", "frequent", "longest", "first", "margin")
_TWINS = {"twin.training.": "other training", "twin.": "same seed", "noise.": "other seed"}
_COSTS = {
    "seconds": "seconds",
    "prompt_speed": "prompt tok/s",
    "generation_speed": "generation tok/s",
    "memory_mb": "peak MB",
    "draft_acceptance": "draft accepted",
}


def scores(cells: Cells) -> Grid:
    rows = [row for row in cells.rows if not row.metric.startswith(_APART)]
    columns: dict[str, dict[str, Measurement]] = defaultdict(dict)
    for row in sorted(rows, key=lambda row: metric_order(row.metric)):
        columns[row.metric][cells.label(row)] = row
    header, varying = ["model"], set()
    for metric, column in columns.items():
        sizes = {row.n for row in column.values() if row.status == "measured"}
        varying |= {metric} if len(sizes) > 1 else set()
        extras = [f"n={n}" for n in sizes if len(sizes) == 1 and n and n > 1]
        extras += ["synthetic"] if any(row.synthetic for row in column.values()) else []
        header.append(f"{metric} ({', '.join(extras)})" if extras else metric)
    lines = [
        [label, *(cells.of(column.get(label), own_n=m in varying) for m, column in columns.items())]
        for label in dict.fromkeys(map(cells.label, rows))
    ]
    return Grid(header, lines)


def titled_grids(cells: Cells) -> Iterator[tuple[str, Grid]]:
    yield "Matches (Elo difference)", _matches(cells)
    yield "Tasks", _tasks(cells)
    # Speed depends on the sampling, so two samplings never share a column.
    for sampling in dict.fromkeys(row.sampling for row in cells.starting("cost.")):
        yield f"Cost under sampling {sampling}", _costs(cells, sampling)
    yield "Changes of protocol", _protocols(cells)
    yield "Exports", _exports(cells)
    yield "Controls", _controls(cells)
    yield "Twins (second run less first)", _twins(cells)


def _matches(cells: Cells) -> Grid:
    def facts(details: dict[str, Any]) -> list[str]:
        if "a" not in details:
            return [""] * 4
        return [
            "+{wins} ={draws} -{losses}".format(**details),
            "n/a" if details["los"] is None else f"{number(details['los'], 'rate')} %",
            f"{details['a']['rescued']} / {details['b']['rescued']}",
            str(details["distinct_games"]),
        ]

    lines = [
        [cells.label(row), row.metric.removeprefix("match."), cells.of(row), *facts(row.details)]
        for row in cells.starting("match.")
    ]
    return Grid(["model", "against", "Elo", "games", "LOS", "illegal", "distinct"], lines, 2)


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))


def _tasks(cells: Cells) -> Grid:
    lines: Lines = defaultdict(dict)
    for row in cells.starting("task."):
        task, _, view = row.metric.removeprefix("task.").partition(".")
        line, details = lines[cells.label(row), task], row.details
        line[view or "score"] = cells.of(row, own_n=view not in ("repaired", "readable"))
        if not view and "outcomes" in details:
            line["outcomes"] = _counted(details["outcomes"])
        if not view and details.get("stopped_at"):
            line["stopped at"] = _counted(details["stopped_at"])
        if "regressed" in details:
            line["regressed"] = _counted(details["regressed"]) or "none"
        if "rescued" in details:
            line["rescued / regressed"] = "{rescued} / {regressions}".format(**details)
    order = ["score", "extended", "outcomes", "stopped at", "followup", "regressed", "repaired"]
    return _pivot(lines, [*order, "rescued / regressed"], "task")


def _costs(cells: Cells, sampling: str) -> Grid:
    lines: Lines = defaultdict(dict)
    own = {row.key[:2]: row for row in cells.rows if row.sampling == sampling}
    for row in (row for row in own.values() if row.metric.startswith("cost.")):
        task, _, quantity = row.metric.removeprefix("cost.").partition(".")
        line = lines[row.model, task]
        line["completed"] = cells.of(own.get((f"task.{task}", row.model)))
        line[_COSTS.get(quantity, quantity)] = cells.of(row)
        if kind := row.details.get("memory"):
            line["memory"], line["context"] = kind, str(row.details["context"] or "")
    return _pivot(lines, ["completed", *_COSTS.values()], "task")


def _protocols(cells: Cells) -> Grid:
    lines: Lines = defaultdict(dict)
    for row in cells.starting("protocol."):
        task, _, net = row.metric.removeprefix("protocol.").partition(".")
        line = lines[cells.label(row), task]
        line["net of the control" if net else "change"] = cells.of(row, own_n=not net)
        for when in row.details.keys() & {"before", "after"}:
            line[when] = with_interval(Estimate(row.details[when]), "rate")
    return _pivot(lines, ["before", "after", "change"], "task")


def _exports(cells: Cells) -> Grid:
    lines, rows = [], cells.starting("parity")
    for row in rows:
        largest = row.details.get("largest_logit_difference")
        facts = row.details.get("verdict", ""), "" if largest is None else f"{largest:.2g}"
        lines.append([cells.label(row), cells.of(row, own_n=True), *facts])
    title = "parity" + " (synthetic)" * any(row.synthetic for row in rows)
    return Grid(["model", title, "verdict", "largest logit difference"], lines)


def _controls(cells: Cells) -> Grid:
    lines: Lines = defaultdict(dict)
    for row in cells.starting("control."):
        control, _, metric = row.metric.removeprefix("control.").partition(".")
        line = lines[cells.label(row), metric + " (synthetic)" * row.synthetic]
        line[control] = cells.of(row)
        if control == "shuffled" and "chance" in row.details:
            line["its chance"] = with_interval(Estimate(row.details["chance"]), row.scale)
    return _pivot(lines, [*_CONTROLS, "leakage", "seen", "unseen", "reference", "empty"])


def _twins(cells: Cells) -> Grid:
    lines: Lines = defaultdict(dict)
    for row in cells.starting(*_TWINS, "search."):
        prefix = next((prefix for prefix in _TWINS if row.metric.startswith(prefix)), "")
        line = lines[cells.label(row), row.metric.removeprefix(prefix)]
        line[_TWINS.get(prefix, "counterexamples")] = cells.of(row, own_n=not prefix)
        if row.details.get("identical"):
            line["same seed"] = "identical"
        if "floor" in row.details:
            line["noise floor"] = plus_or_minus(row.details["floor"], row)
    return _pivot(lines, ["same seed", "other seed", "noise floor", "other training"])


def plus_or_minus(size: float | None, row: Measurement) -> str:
    if size is None:
        return "unknown"
    return "±" + with_interval(Estimate(size), row.scale, signed=True).lstrip("+")


def _pivot(lines: Lines, order: Iterable[str], label: str = "metric") -> Grid:
    used = dict.fromkeys(column for line in lines.values() for column in line)
    columns = [column for column in dict.fromkeys([*order, *used]) if column in used]
    labels = list(dict.fromkeys(model for model, _ in lines))
    keys = sorted(lines, key=lambda key: (labels.index(key[0]), metric_order(key[1].split(" ")[0])))
    rows = [[*key, *(lines[key].get(column, "") for column in columns)] for key in keys]
    return Grid(["model", label, *columns], rows, 2)
