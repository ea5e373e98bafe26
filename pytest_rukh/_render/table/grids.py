"""Measurements as a grid: each goes on the line, and in the column, that it names."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from pydantic import NonNegativeInt

from pytest_rukh._core.results import about as tables
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._render.detail_shapes import MatchFacts, Repair, Tally, shaped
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


def _match(row: Measurement) -> Facts:
    if match := shaped(MatchFacts, row.details):
        yield "games", str(match)
        yield "LOS", "n/a" if match.los is None else f"{number(match.los, 'rate')} %"
        yield "illegal", f"{match.a.illegal_attempts} / {match.b.illegal_attempts}"
        if match.a.forfeits or match.b.forfeits:
            yield "forfeits", f"{match.a.forfeits} / {match.b.forfeits}"
        yield "distinct", str(match.distinct_games)


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))


def _task(row: Measurement) -> Facts:
    if row.about.role == "score":
        for heading, key in ("outcomes", "outcomes"), ("stopped at", "stopped_at"):
            if counts := shaped(dict[str, int], row.details.get(key)):
                yield heading, _counted(counts)
    if (regressed := shaped(dict[str, int], row.details.get("regressed"))) is not None:
        yield "regressed", _counted(regressed) or "none"
    if repair := shaped(Repair, row.details):
        yield "rescued / regressed", f"{repair.rescued} / {repair.regressions}"


def _cost(row: Measurement) -> Facts:
    if kind := row.details.get("memory"):
        yield "memory", str(kind)
        yield "context", str(row.details.get("context") or "")


def _protocol(row: Measurement) -> Facts:
    for when in "before", "after":
        if (score := shaped(float, row.details.get(when))) is not None:
            yield when, with_interval(Estimate(score), "rate")


def _export(row: Measurement) -> Facts:
    if verdict := row.details.get("verdict"):
        precision = row.details.get("precision")
        yield "verdict", f"{verdict} ({precision})" if precision else str(verdict)


def _control(row: Measurement) -> Facts:
    chance = shaped(float, row.details.get("chance"))
    if chance is not None and row.about.column == "shuffled":
        yield "its chance", with_interval(Estimate(chance), row.scale)


def _twin(row: Measurement) -> Facts:
    if "floor" in row.details:
        yield "noise floor", plus_or_minus(shaped(float, row.details["floor"]), row.scale)


_FACTS_BY_TABLE: dict[str, Callable[[Measurement], Facts]] = {
    tables.MATCHES: _match,
    tables.TASKS: _task,
    tables.COSTS: _cost,
    tables.PROTOCOLS: _protocol,
    tables.EXPORTS: _export,
    tables.CONTROLS: _control,
    tables.TWINS: _twin,
}


def grid_of(rows: Sequence[Measurement], cells: Cells) -> Grid:
    """The grid of one table's measurements."""
    facts_of = _FACTS_BY_TABLE.get(rows[0].about.table)
    has_lines = any(row.about.line for row in rows)
    columns: dict[str, list[Measurement]] = {}
    for row in sorted(rows, key=lambda row: row.about.order):
        # Two metrics may share a title, and must not then share a cell.
        columns.setdefault(row.about.column or row.metric, []).append(row)

    headings: dict[str, Cell] = {}
    lines: dict[tuple[str, str], dict[str, Cell]] = {_line_of(row, cells): {} for row in rows}
    for key, column in columns.items():
        headings[key] = heading_of(column)
        with_n = len(_sizes(column)) > 1
        for row in column:
            line = lines[_line_of(row, cells)]
            line[key] = _cell(row, cells, with_n=with_n)
            for fact, text in facts_of(row) if facts_of else ():
                headings.setdefault(f"fact {fact}", Cell(fact, meaning=_MEANINGS[fact]))
                line[f"fact {fact}"] = Cell(text)

    if any(row.date for row in rows):
        headings["fact date"] = Cell("date")
        for line in lines.values():
            line["fact date"] = Cell(span_of(cell.row.date for cell in line.values() if cell.row))

    names = {cells.labels.of(row): cells.name(row) for row in rows}
    places = {label: place for place, label in enumerate(names)}
    header: list[str | Cell] = ["model"]
    if has_lines:
        header.append(_LINE_HEADINGS.get(rows[0].about.table, "metric"))
    body = []
    for label, line_name in sorted(lines, key=lambda line: places[line[0]]):
        start = [names[label], Cell(line_name)] if has_lines else [names[label]]
        body.append([*start, *(lines[label, line_name].get(key, Cell("")) for key in headings)])
    return Grid([*header, *headings.values()], body, labels=len(header))


def span_of(dates: Iterable[str | None]) -> str:
    days = sorted(set(filter(None, dates)))
    return " to ".join(dict.fromkeys(days[:1] + days[-1:]))


def _line_of(row: Measurement, cells: Cells) -> tuple[str, str]:
    return cells.labels.of(row), row.about.line


def _sizes(column: Sequence[Measurement]) -> set[int | None]:
    return {row.n for row in column if row.status == "measured"}


def _cell(row: Measurement, cells: Cells, *, with_n: bool) -> Cell:
    cell = cells.of(row, with_n=with_n and row.n != 1)
    if row.about.table == tables.TWINS and row.details.get("identical"):
        return dataclasses.replace(cell, main="identical")
    return cell


def heading_of(column: Sequence[Measurement]) -> Cell:
    """A column's heading, with the name that gates go by, and what its cells share."""
    first, about = column[0], column[0].about
    aside = []
    if not about.column and about.title != first.metric:
        aside.append(first.metric)
    if about.unit and all(row.about.unit == about.unit for row in column):
        aside.append(about.unit)
    if about.role == "score" and {row.higher_is_better for row in column} - {None} == {False}:
        aside.append("lower is better")
    sizes = _sizes(column)
    if len(sizes) == 1 and (size := sizes.pop()) and size > 1:
        aside.append(f"n={size}")
    if any(row.synthetic for row in column):
        aside.append("synthetic")
    differs = about.role == "score" and any(row.about.question != about.question for row in column)
    meaning = "" if differs else about.question
    return Cell(about.heading, f"({', '.join(aside)})" if aside else "", meaning=meaning)


def crosstable(rows: Sequence[Measurement], key: str, cells: Cells) -> Grid:
    """Each row's games against each opponent, from that entry of its details."""
    met = [(row, shaped(dict[str, Tally], row.details.get(key))) for row in rows]
    results = [(row, tallies) for row, tallies in met if tallies]
    named = dict.fromkeys(name for _, tallies in results for name in tallies)
    own = [cells.labels.of(row) for row, _ in results]
    opponents = [name for name in dict.fromkeys([*own, *named]) if name in named]
    lines = [
        [cells.name(row), *(_meeting(tallies.get(name)) for name in opponents)]
        for row, tallies in results
    ]
    return Grid([Cell("model", meaning="Its points against each opponent."), *opponents], lines)


def confusion(row: Measurement, key: str) -> Grid:
    """The confusion table in that entry of a row's details. The diagonal is what was right."""
    counts = shaped(dict[str, dict[str, NonNegativeInt]], row.details.get(key)) or {}
    given = dict.fromkeys([*counts, *(label for own in counts.values() for label in own)])
    lines = [
        [Cell(expected), *(Cell(str(n), amount=n) for n in (own.get(label, 0) for label in given))]
        for expected, own in counts.items()
    ]
    return Grid(
        [Cell("expected", meaning="Each column counts an answer that it gave."), *given], lines
    )


def _meeting(tally: Tally | None) -> Cell:
    if not tally or not tally.games:
        return Cell("")
    return Cell(f"{tally.wins + tally.draws / 2:g}/{tally.games}", f"({tally})")
