"""Measurements as a grid: each goes on the line, and in the column, that it names."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from pydantic import NonNegativeInt

from pytest_rukh._core.results import about as tables
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._render.detail_shapes import MatchFacts, Repair, TallyShape, shaped
from pytest_rukh._render.layout import Cell, Grid
from pytest_rukh._render.table.cells import Cells
from pytest_rukh._report.numbers import number, plus_or_minus, with_interval
from pytest_rukh._report.schema import Measurement

# A column's heading, and this row's text in it.
Facts = Iterator[tuple[str, str]]

_MEANINGS = {
    "games": "Wins, draws and losses.",
    "LOS": "The likelihood of superiority: how likely it is to be the stronger, given the games.",
    "illegal": "Illegal attempts: its own, and the opponent's.",
    "forfeits": "Games lost by illegal moves: its own, and the opponent's.",
    "distinct": "How many of the games differ in their moves. A repeated game adds nothing.",
    "outcomes": "What its replies were read as.",
    "stopped at": "The stages at which deliveries failed.",
    "regressed": "The stages that passed until the second request broke them.",
    "rescued / regressed": "Cases that mending the wrapping made right, and made wrong.",
    "memory": "The kind of memory whose peak is given.",
    "context": "The server's context, in tokens.",
    "before": "Its score under the earlier protocol.",
    "after": "Its score under the later protocol.",
    "verdict": "Whether rounding to its precision explains how it differs from its source.",
    "its chance": "The score that shuffled answers should give.",
    "noise floor": "How far 95 % of such moves reach. A smaller difference means nothing.",
}
_LINE_HEADINGS = {
    tables.MATCHES: "against",
    tables.TASKS: "task",
    tables.COSTS: "task",
    tables.PROTOCOLS: "task",
    tables.EXPORTS_ON_TASKS: "task",
}


def _match(measurement: Measurement) -> Facts:
    if match := shaped(MatchFacts, measurement.details):
        yield "games", str(match)
        yield "LOS", "n/a" if match.los is None else f"{number(match.los, 'rate')} %"
        yield "illegal", f"{match.a.illegal_attempts} / {match.b.illegal_attempts}"
        if match.a.forfeits or match.b.forfeits:
            yield "forfeits", f"{match.a.forfeits} / {match.b.forfeits}"
        yield "distinct", str(match.distinct_games)


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))


def _task(measurement: Measurement) -> Facts:
    if measurement.about.role == "score":
        for heading, key in ("outcomes", "outcomes"), ("stopped at", "stopped_at"):
            if counts := shaped(dict[str, int], measurement.details.get(key)):
                yield heading, _counted(counts)
    if (regressed := shaped(dict[str, int], measurement.details.get("regressed"))) is not None:
        yield "regressed", _counted(regressed) or "none"
    if repair := shaped(Repair, measurement.details):
        yield "rescued / regressed", f"{repair.rescued} / {repair.regressions}"


def _cost(measurement: Measurement) -> Facts:
    if kind := measurement.details.get("memory"):
        yield "memory", str(kind)
        yield "context", str(measurement.details.get("context") or "")


def _protocol(measurement: Measurement) -> Facts:
    for when in "before", "after":
        if (score := shaped(float, measurement.details.get(when))) is not None:
            yield when, with_interval(Estimate(score), "rate")


def _export(measurement: Measurement) -> Facts:
    if verdict := measurement.details.get("verdict"):
        precision = measurement.details.get("precision")
        yield "verdict", f"{verdict} ({precision})" if precision else str(verdict)


def _control(measurement: Measurement) -> Facts:
    chance = shaped(float, measurement.details.get("chance"))
    if chance is not None and measurement.about.column == "shuffled":
        yield "its chance", with_interval(Estimate(chance), measurement.scale)


def _twin(measurement: Measurement) -> Facts:
    if "floor" in measurement.details:
        yield (
            "noise floor",
            plus_or_minus(shaped(float, measurement.details["floor"]), measurement.scale),
        )


_FACTS_BY_TABLE: dict[str, Callable[[Measurement], Facts]] = {
    tables.MATCHES: _match,
    tables.TASKS: _task,
    tables.COSTS: _cost,
    tables.PROTOCOLS: _protocol,
    tables.EXPORTS: _export,
    tables.CONTROLS: _control,
    tables.TWINS: _twin,
}


def grid_of(measurements: Sequence[Measurement], cells: Cells) -> Grid:
    """The grid of one table's measurements."""
    facts_of = _FACTS_BY_TABLE.get(measurements[0].about.table)
    has_lines = any(one.about.line for one in measurements)
    columns: dict[str, list[Measurement]] = {}
    for measurement in sorted(measurements, key=lambda one: one.about.order):
        # Two metrics may share a title, and must not then share a cell.
        columns.setdefault(measurement.about.column or measurement.metric, []).append(measurement)

    headings: dict[str, Cell] = {}
    lines: dict[tuple[str, str], dict[str, Cell]] = {
        _line_of(one, cells): {} for one in measurements
    }
    for key, column in columns.items():
        headings[key] = heading_of(column)
        with_n = len(_sizes(column)) > 1
        for measurement in column:
            line = lines[_line_of(measurement, cells)]
            line[key] = _cell(measurement, cells, with_n=with_n)
            for fact, text in facts_of(measurement) if facts_of else ():
                headings.setdefault(f"fact {fact}", Cell(fact, meaning=_MEANINGS[fact]))
                line[f"fact {fact}"] = Cell(text)

    if any(one.date for one in measurements):
        headings["fact date"] = Cell("date")
        for line in lines.values():
            line["fact date"] = Cell(
                span_of(cell.measurement.date for cell in line.values() if cell.measurement)
            )

    names = {cells.labels.of(one): cells.name(one) for one in measurements}
    places = {label: place for place, label in enumerate(names)}
    header: list[str | Cell] = ["model"]
    if has_lines:
        header.append(_LINE_HEADINGS.get(measurements[0].about.table, "metric"))
    body = []
    for label, line_name in sorted(lines, key=lambda line: places[line[0]]):
        start = [names[label], Cell(line_name)] if has_lines else [names[label]]
        body.append([*start, *(lines[label, line_name].get(key, Cell("")) for key in headings)])
    return Grid([*header, *headings.values()], body, labels=len(header))


def span_of(dates: Iterable[str | None]) -> str:
    days = sorted(set(filter(None, dates)))
    return " to ".join(dict.fromkeys(days[:1] + days[-1:]))


def _line_of(measurement: Measurement, cells: Cells) -> tuple[str, str]:
    return cells.labels.of(measurement), measurement.about.line


def _sizes(column: Sequence[Measurement]) -> set[int | None]:
    return {one.n for one in column if one.status == "measured"}


def _cell(measurement: Measurement, cells: Cells, *, with_n: bool) -> Cell:
    cell = cells.of(measurement, with_n=with_n and measurement.n != 1)
    if measurement.about.table == tables.TWINS and measurement.details.get("identical"):
        return dataclasses.replace(cell, main="identical")
    return cell


def heading_of(column: Sequence[Measurement]) -> Cell:
    """A column's heading, with the name that gates go by, and what its cells share."""
    first, about = column[0], column[0].about
    aside = []
    if not about.column and about.title != first.metric:
        aside.append(first.metric)
    if about.unit and all(one.about.unit == about.unit for one in column):
        aside.append(about.unit)
    if about.role == "score" and {one.higher_is_better for one in column} - {None} == {False}:
        aside.append("lower is better")
    sizes = _sizes(column)
    if len(sizes) == 1 and (size := sizes.pop()) and size > 1:
        aside.append(f"n={size}")
    if any(one.synthetic for one in column):
        aside.append("synthetic")
    differs = about.role == "score" and any(one.about.question != about.question for one in column)
    meaning = "" if differs else about.question
    return Cell(about.heading, f"({', '.join(aside)})" if aside else "", meaning=meaning)


def crosstable(measurements: Sequence[Measurement], key: str, cells: Cells) -> Grid:
    """Each row's games against each opponent, from that entry of its details."""
    met = [(one, shaped(dict[str, TallyShape], one.details.get(key))) for one in measurements]
    results = [(one, tallies) for one, tallies in met if tallies]
    named = dict.fromkeys(name for _, tallies in results for name in tallies)
    own = [cells.labels.of(one) for one, _ in results]
    opponents = [name for name in dict.fromkeys([*own, *named]) if name in named]
    lines = [
        [cells.name(one), *(_meeting(tallies.get(name)) for name in opponents)]
        for one, tallies in results
    ]
    return Grid([Cell("model", meaning="Its points against each opponent."), *opponents], lines)


def confusion(measurement: Measurement, key: str) -> Grid:
    """The confusion table in that entry of a row's details. The diagonal is what was right."""
    counts = shaped(dict[str, dict[str, NonNegativeInt]], measurement.details.get(key)) or {}
    given = dict.fromkeys([*counts, *(label for own in counts.values() for label in own)])
    lines = [
        [Cell(expected), *(Cell(str(n), amount=n) for n in (own.get(label, 0) for label in given))]
        for expected, own in counts.items()
    ]
    return Grid(
        [Cell("expected", meaning="Each column counts an answer that it gave."), *given], lines
    )


def _meeting(tally: TallyShape | None) -> Cell:
    if not tally or not tally.games:
        return Cell("")
    return Cell(f"{tally.wins + tally.draws / 2:g}/{tally.games}", f"({tally})")
