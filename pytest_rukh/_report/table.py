"""The table, drawn from a report alone. Rows keep the suite's order: nothing is ranked."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pytest_rukh._errors import InputError
from pytest_rukh._report.compare import INSTRUMENT_CHECKS
from pytest_rukh._report.editions import check_editions
from pytest_rukh._report.layout import Block, Grid, Heading
from pytest_rukh._report.numbers import number, with_interval
from pytest_rukh._report.report import Comparison, Measurement, Report
from pytest_rukh._stats.intervals import Estimate

_LEGALITY_BAR = 0.99
_FIRST = ("legality", "legality_sampled", "top1", "top3", "puzzles", "puzzles.<1000")
_CONTROLS = (
    "shuffled",
    "peek",
    "random",
    "frequent",
    "longest",
    "first",
    "margin",
    "leakage",
    "seen",
    "unseen",
)
_DIFFERENCES = ("twin.", "noise.", "control.margin.", "protocol.")


def metric_order(metric: str) -> tuple[int, str]:
    if metric in _FIRST:
        return _FIRST.index(metric), ""
    later = ("puzzles.", "first_move_entropy", "elo")
    return len(_FIRST) + next((n for n, p in enumerate(later) if metric.startswith(p)), 9), metric


def table(reports: Sequence[Report], *, mix_editions: bool = False) -> list[Block]:
    """Each kind of run has tables of its own, and so has each diagnostic."""
    groups = defaultdict(list)
    for report in reports:
        groups[report.kind, report.diagnosed_variable].append(report)
    return [block for group in groups.values() for block in _Table(group, mix_editions).blocks()]


def value_text(row: Measurement) -> str:
    if row.status != "measured":
        return row.status
    return with_interval(row.estimate, row.scale, signed=row.metric.startswith(_DIFFERENCES))


class _Table:
    def __init__(self, reports: Sequence[Report], mix_editions: bool) -> None:
        self.reports, self.first = reports, reports[0]
        self.rows = [row for report in reports for row in report.measurements]
        self.mixed = [
            check_editions(
                self.first.instrument, r.instrument, allowed=mix_editions, flag="--mix-editions"
            )
            for r in reports[1:]
        ]
        self.samplings: dict[str, dict[str, Any]] = {}
        seen = set[tuple[str, str]]()
        for report in reports:
            for name, sampling in report.samplings.items():
                if self.samplings.setdefault(name, sampling) != sampling:
                    raise InputError(f"sampling {name!r} means different things in these reports")
            if twice := seen & (own := {row.key[1:] for row in report.measurements}):
                raise InputError(f"row {'@'.join(min(twice))} is in two of these reports")
            seen |= own
        self.notes: dict[str, int] = {}
        legality = (row for row in self.rows if row.metric == "legality" and row.value is not None)
        self.often_illegal = {row.model for row in legality if (row.value or 0) < _LEGALITY_BAR}

    def blocks(self) -> Iterator[Block]:
        report = self.first
        suites = ", ".join(dict.fromkeys(r.suite for r in self.reports))
        editions = " + ".join(dict.fromkeys(r.edition for r in self.reports))
        states = [f"{report.kind} run", f"edition {editions}"]
        states += ["locked" if all(r.locked for r in self.reports) else "not locked"]
        states += [] if all(r.complete for r in self.reports) else ["INCOMPLETE"]
        yield Heading(f"{suites}: {', '.join(states)}")
        apart = (*INSTRUMENT_CHECKS, "match.", "parity", "task.")
        yield from self._scores([row for row in self.rows if not row.metric.startswith(apart)])
        yield from self._section("Matches (Elo difference)", self._matches)
        yield from self._section("Tasks", self._tasks)
        yield from self._section("Changes of protocol", self._protocols)
        yield from self._section("Exports", self._exports)
        yield from self._section("Controls", self._controls)
        yield from self._section("Twins (second run less first)", self._twins)
        yield from self._section("Sweeps", self._sweeps)
        for report in self.reports:
            if report.baseline:
                yield from comparison_blocks(report.comparisons, report.baseline)
        yield Heading("Notes")
        yield from (f"({number}) {note}" for note, number in self.notes.items())
        yield from dict.fromkeys(self._provenance())

    def _section(self, title: str, grid_of: Callable[[], Grid]) -> Iterator[Block]:
        if (grid := grid_of()).rows:
            yield from (Heading(title), grid)

    def _label(self, row: Measurement) -> str:
        return f"{row.model}@{row.sampling}" if len(self.samplings) > 1 else row.model

    def _cell(self, row: Measurement | None, *, own_n: bool = False) -> str:
        if not row:
            return ""
        words = [value_text(row)]
        if (margin := row.details.get("calibration_margin")) and row.scale == "ladder":
            words.append(f"cal. ±{margin:.0f}")
        if own_n and row.status == "measured" and row.n:
            words.append(f"n={row.n}")
        if "pass_mark" in row.details:
            words.append(f"{row.details['verdict']} {100 * row.details['pass_mark']:g} %")
        if row.gate and row.gate.passed is not None:
            failed = "xfail" if row.expected_to_fail else "FAIL"
            words.append("pass" if row.gate.passed else failed)
        notes = [
            row.reason,
            row.flag and f"flag: {row.flag}",
            row.failure and f"FAILED: {row.failure}",
        ]
        notes += row.notes
        unmarked = row.scale == "ladder" and not any("rescue" in note for note in row.notes)
        if unmarked and row.model in self.often_illegal:
            notes.append("partly the rescue's: legality is under 99 %")
        words += ["FAILED"] if row.failure else ["flag"] if row.flag else []
        marks = [self.notes.setdefault(note, len(self.notes) + 1) for note in notes if note]
        return " ".join(words + [f"({','.join(map(str, marks))})"] * bool(marks))

    def _scores(self, rows: Sequence[Measurement]) -> Iterator[Block]:
        columns: dict[str, dict[str, Measurement]] = defaultdict(dict)
        for row in sorted(rows, key=lambda row: metric_order(row.metric)):
            columns[row.metric][self._label(row)] = row
        header, varying = ["model"], set()
        for metric, column in columns.items():
            sizes = {row.n for row in column.values() if row.status == "measured"}
            varying |= {metric} if len(sizes) > 1 else set()
            extras = [f"n={n}" for n in sizes if len(sizes) == 1 and n and n > 1]
            extras += ["synthetic"] if any(row.synthetic for row in column.values()) else []
            header.append(f"{metric} ({', '.join(extras)})" if extras else metric)
        lines = [
            [label, *(self._cell(col.get(label), own_n=m in varying) for m, col in columns.items())]
            for label in dict.fromkeys(map(self._label, rows))
        ]
        if lines:
            yield Grid(header, lines)

    def _matches(self) -> Grid:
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
            [
                self._label(row),
                row.metric.removeprefix("match."),
                self._cell(row),
                *facts(row.details),
            ]
            for row in self._starting("match.")
        ]
        return Grid(["model", "against", "Elo", "games", "LOS", "illegal", "distinct"], lines, 2)

    def _tasks(self) -> Grid:
        cells: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for row in self._starting("task."):
            task, _, view = row.metric.removeprefix("task.").partition(".")
            line, details = cells[self._label(row), task], row.details
            line[view or "score"] = self._cell(row, own_n=view not in ("repaired", "readable"))
            if not view and "outcomes" in details:
                line["outcomes"] = ", ".join(
                    f"{n} {o}" for o, n in sorted(details["outcomes"].items())
                )
            if "rescued" in details:
                line["rescued / regressed"] = "{rescued} / {regressions}".format(**details)
        return _pivot(cells, ["score", "outcomes", "repaired", "rescued / regressed"], "task")

    def _protocols(self) -> Grid:
        cells: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for row in self._starting("protocol."):
            task, _, net = row.metric.removeprefix("protocol.").partition(".")
            line = cells[self._label(row), task]
            line["net of the control" if net else "change"] = self._cell(row, own_n=not net)
            for when in row.details.keys() & {"before", "after"}:
                line[when] = with_interval(Estimate(row.details[when]), "rate")
        return _pivot(cells, ["before", "after", "change"], "task")

    def _exports(self) -> Grid:
        lines = []
        for row in self._starting("parity"):
            largest = row.details.get("largest_logit_difference")
            facts = row.details.get("verdict", ""), "" if largest is None else f"{largest:.2g}"
            lines.append([self._label(row), self._cell(row, own_n=True), *facts])
        header = ["model", self._titled("parity", "parity"), "verdict", "largest logit difference"]
        return Grid(header, lines)

    def _controls(self) -> Grid:
        cells: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for row in self._starting("control."):
            control, _, metric = row.metric.removeprefix("control.").partition(".")
            line = cells[self._label(row), metric + " (synthetic)" * row.synthetic]
            line[control] = self._cell(row)
            if control == "shuffled" and "chance" in row.details:
                line["its chance"] = with_interval(Estimate(row.details["chance"]), row.scale)
        return _pivot(cells, ["shuffled", "its chance", *_CONTROLS[1:]])

    def _twins(self) -> Grid:
        cells: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        titles = {"twin.training.": "other training", "twin.": "same seed", "noise.": "other seed"}
        for row in self._starting(*titles, "search."):
            prefix = next((prefix for prefix in titles if row.metric.startswith(prefix)), "")
            line = cells[self._label(row), row.metric.removeprefix(prefix)]
            line[titles.get(prefix, "counterexamples")] = self._cell(row, own_n=not prefix)
            if row.details.get("identical"):
                line["same seed"] = "identical"
            if (floor := row.details.get("floor")) is not None:
                size = with_interval(Estimate(floor), row.scale, signed=True)
                line["noise floor"] = "±" + size.lstrip("+")
        return _pivot(cells, ["same seed", "other seed", "noise floor", "other training"])

    def _sweeps(self) -> Grid:
        words = {True: "yes", False: "no", None: "n/a"}
        lines = [
            [
                s.model,
                s.metric,
                ", ".join(s.samplings),
                words[s.monotonic],
                words[s.separated],
                s.reason or f"{s.span:.4g}",
            ]
            for report in self.reports
            for s in report.sweeps
        ]
        return Grid(["model", "metric", "over", "monotonic", "separated", "span"], lines, 2)

    def _starting(self, *prefixes: str) -> list[Measurement]:
        return [row for row in self.rows if row.metric.startswith(prefixes)]

    def _titled(self, title: str, metric: str) -> str:
        return title + " (synthetic)" * any(row.synthetic for row in self._starting(metric))

    def _provenance(self) -> Iterator[str]:
        yield from filter(None, self.mixed)
        yield "Brackets are 95 % intervals."
        for name, sampling in self.samplings.items():
            settings = ", ".join(f"{k} {v:g}" for k, v in sampling.items() if v is not None)
            yield f"Sampling {name}: {settings}."
        for report in self.reports:
            if report.rescored_from:
                yield f"The generations of edition {report.rescored_from}, judged again."
            if report.diagnosed_variable:
                yield f"Diagnostic: the one variable changed is {report.diagnosed_variable}."
            yield from (_data_line(kind, account) for kind, account in report.data.items())
            yield from (f"PROBLEM: {problem}" for problem in report.problems)
        for row in self.rows:
            if needed := row.details.get("games_needed"):
                sizes = ", ".join(f"{games} for {elo} Elo" for elo, games in needed.items())
                yield f"Games that a match needs to show an edge: {sizes}."
            if row.metric == "elo" and "ladder" in row.details:
                against = "Elo is estimated against the {ladder} ladder of {engine}".format(
                    **row.details
                )
                cal = " The brackets come from the games; cal. is the ladder's own 95 % margin."
                yield f"{against}, and is no human rating." + cal * ("calibration" in row.details)
        gates = ((row.metric, row.gate.rule) for row in self.rows if row.gate)
        if rules := [f"{metric} {rule}" for metric, rule in dict.fromkeys(gates)]:
            yield f"Gates: {'; '.join(rules)}."


def _pivot(
    cells: dict[tuple[str, str], dict[str, str]], order: Iterable[str], label: str = "metric"
) -> Grid:
    used = dict.fromkeys(column for line in cells.values() for column in line)
    columns = [column for column in dict.fromkeys([*order, *used]) if column in used]
    labels = list(dict.fromkeys(model for model, _ in cells))
    keys = sorted(cells, key=lambda key: (labels.index(key[0]), metric_order(key[1].split(" ")[0])))
    lines = [[*key, *(cells[key].get(column, "") for column in columns)] for key in keys]
    return Grid(["model", label, *columns], lines, 2)


def _data_line(kind: str, account: dict[str, Any]) -> str:
    source = account["file"] + (", synthetic" if account["synthetic"] else "")
    read = f"{'the first ' if account['more_in_file'] else ''}{account['read']}"
    line = (
        f"{kind.capitalize()}: {account['used']} of {read} in {source} ({account['fingerprint']})"
    )
    if "positions" in account:
        line += f", {account['positions']} positions"
    if account.get("unrated"):
        line += f"; {account['unrated']} lack a rating, and 1800 stands in"
    if account["unusable"]:
        causes = ", ".join(f"{n} {cause}" for cause, n in account["unusable_by_cause"].items())
        line += f"; {account['unusable']} unusable ({causes}), first {account['unusable_named'][0]}"
    return line + "."


def comparison_blocks(comparisons: Sequence[Comparison], title: str) -> Iterator[Block]:
    lines = []
    for c in comparisons:
        change = with_interval(Estimate(c.difference, c.low, c.high), c.scale, signed=True)
        lines.append(
            [
                c.after if c.after == c.before else f"{c.after} less {c.before}",
                c.metric + " (gated)" * c.gated,
                "REGRESSION: worse" if c.is_regression else c.verdict,
                c.reason or change,
                "" if c.p_adjusted is None else f"{c.p_adjusted:.3g}",
                f"{len(c.rose)} / {len(c.fell)}" if c.rose or c.fell else "",
                str(c.n_to_settle or ""),
            ]
        )
    yield Heading(title)
    header = ["row", "metric", "verdict", "difference", "p (Holm)", "rose / fell", "n to settle"]
    yield Grid(header, lines, 2)
    for c in comparisons:
        if c.is_regression and c.fell:
            yield f"{c.metric} of {c.after} fell on items {', '.join(c.fell[:10])}."
