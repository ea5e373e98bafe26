"""The columns that the bundled tables add from a row's details, each with its meaning."""

from collections.abc import Callable, Iterator, Mapping

from pytest_rukh._core import about as tables
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._render.details import MatchFacts, Repair, shaped
from pytest_rukh._report.numbers import number, plus_or_minus, with_interval
from pytest_rukh._report.report import Measurement

# A column's heading, and this row's text in it.
Facts = Iterator[tuple[str, str]]

MEANINGS = {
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
    "verdict": "Whether rounding can explain the moves that changed.",
    "largest logit difference": "Between the export and its source, on any position.",
    "its chance": "The score that shuffled answers should give.",
    "noise floor": "How far 95 % of such moves reach. A smaller difference means nothing.",
}


def facts_of(row: Measurement) -> Facts:
    read = _BY_TABLE.get(row.about.table)
    return read(row) if read else iter(())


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
        yield "verdict", str(verdict)
    if (largest := shaped(float, row.details.get("largest_logit_difference"))) is not None:
        yield "largest logit difference", f"{largest:.2g}"


def _control(row: Measurement) -> Facts:
    chance = shaped(float, row.details.get("chance"))
    if chance is not None and row.about.column == "shuffled":
        yield "its chance", with_interval(Estimate(chance), row.scale)


def _twin(row: Measurement) -> Facts:
    if "floor" in row.details:
        yield "noise floor", plus_or_minus(shaped(float, row.details["floor"]), row.scale)


_BY_TABLE: dict[str, Callable[[Measurement], Facts]] = {
    tables.MATCHES: _match,
    tables.TASKS: _task,
    tables.COSTS: _cost,
    tables.PROTOCOLS: _protocol,
    tables.EXPORTS: _export,
    tables.CONTROLS: _control,
    tables.TWINS: _twin,
}
