"""Which row is best on a metric, and which others a test cannot tell from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_rukh._core.errors import InputError, NotApplicable
from pytest_rukh._core.results.about import MATCHES, WITH_A_RIVAL
from pytest_rukh._core.results.difference import Trainings, contrast_trainings, exponentiated
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._core.stats.paired import (
    ALPHA,
    Difference,
    direction_if_apart,
    holm,
    independent_difference,
    normal_difference,
)
from pytest_rukh._render.detail_shapes import shaped
from pytest_rukh._render.layout import listed
from pytest_rukh._render.sources import Source, by_metric
from pytest_rukh._render.table.cells import Labels
from pytest_rukh._render.table.repeats import without_repeated_lines
from pytest_rukh._report.compare import is_exponential, measurement_to_test
from pytest_rukh._report.editions import shared_differences
from pytest_rukh._report.likeness import why_unlike
from pytest_rukh._report.numbers import with_interval

_OVER_SEEDS = "a test over seeds and items"


@dataclass
class Rival:
    """A row that is not the best, and how it tested against the best.

    ``gap`` is its value less the best's. Without a test, ``reason`` says why there is none.
    """

    source: Source
    gap: Estimate
    p: float | None = None
    is_behind: bool = False
    reason: str | None = None


@dataclass(frozen=True)
class Leadership:
    best: Source
    rivals: list[Rival]
    test: str

    @property
    def ties(self) -> list[Source]:
        return [rival.source for rival in self.rivals if not rival.is_behind]

    @property
    def sources(self) -> list[Source]:
        return [self.best, *(rival.source for rival in self.rivals)]


def like_for_like(sources: Sequence[Source]) -> list[list[Source]]:
    """Groups the rows that may compete: masked rows have it easier than unmasked ones."""
    groups: dict[str | None, list[Source]] = {}
    for source in sources:
        groups.setdefault(source.measurement.basis, []).append(source)
    return list(groups.values())


def unlike_in_words(groups: Sequence[Leadership]) -> str:
    kinds = (
        f"{one.best.label} {one.best.measurement.basis or 'has the usual rules'}" for one in groups
    )
    return f"Not like for like, so neither leads the other: {', but '.join(kinds)}"


def _matches(every: Sequence[Source]) -> Iterator[tuple[Source, str, Estimate]]:
    """Each match as either side sees it: its source, the other side's row, and the lead."""
    rows = {source.measurement.label: source for source in every}
    for source in every:
        if source.about.table != MATCHES or source.measurement.status != "measured":
            continue
        model, _, sampling = source.about.line.partition("@")
        own = [label for label, one in rows.items() if one.measurement.model == model]
        rival = own[0] if len(own) == 1 else f"{model}@{sampling or source.measurement.sampling}"
        if rival in rows and rival != source.measurement.label:
            value, low, high = (
                None if end is None else -end for end in source.measurement.estimate
            )
            yield source, rival, source.measurement.estimate
            yield rows[rival], source.measurement.label, Estimate(value, high, low)


def overruled(found: Leadership, every: Sequence[Source]) -> list[str]:
    """A sentence for each match that disagrees with the ratings beyond their intervals."""
    if found.best.measurement.scale != "ladder" or found.best.measurement.unit != "games":
        return []
    rated = {source.measurement.label: source for source in found.sources}
    names = {source.measurement.label: source.label for source in every}
    sentences = []
    for side, rival, lead in _matches(every):
        own = side.measurement.label
        size = f"{with_interval(lead, 'match')} Elo"
        if own in rated and rival in rated:
            gap = independent_difference(
                rated[rival].measurement.estimate, rated[own].measurement.estimate
            ).estimate
            if direction_if_apart(gap, lead) > 0:
                by_ratings = with_interval(gap, "match")
                sentences.append(
                    f"the ratings give {names[own]} {by_ratings} over {names[rival]}, but their "
                    f"match gives {size}, so go by the match"
                )
        elif rival == found.best.measurement.label and lead.low is not None and lead.low > 0:
            sentences.append(f"{names[own]} has no rating, and beat {names[rival]} by {size}")
    return list(dict.fromkeys(sentences))


def is_compared(source: Source) -> bool:
    """Whether rows compete on it. Matches and exports have an opponent or a source of their own."""
    about = source.about
    return about.role == "score" and about.table not in ("", *WITH_A_RIVAL)


def contestants(sources: Sequence[Source]) -> list[Source]:
    """The rows that compete. A recipe stands for its trainings, lest one lead by luck."""
    return [one for one in sources if has_a_value(one) and not one.is_a_training]


def has_a_value(source: Source) -> bool:
    return any(end is not None for end in source.measurement.estimate)


def _merit(source: Source) -> tuple[int, float]:
    """Sorts rows. One with only a bound won or lost everything, so it comes first or last."""
    value, low, high = source.measurement.estimate
    sign, assured = (1, low) if source.measurement.higher_is_better else (-1, high)
    known = next(end for end in (value, low, high) if end is not None)
    if value is not None:
        return 0, sign * known
    return (-1 if assured is None else 1), sign * known


def _to_test(source: Source) -> Trainings:
    try:
        return replace(
            source, measurement=measurement_to_test(source.report, source.measurement)
        ).trainings()
    except NotApplicable as reason:
        raise InputError(f"{source.measurement.metric}: {reason}") from None


def standing(sources: Sequence[Source]) -> Leadership:
    """The best of one metric's rows, tested against each other. Of equals, the first is best.

    The best was picked after seeing the results, so Holm's correction covers all its rivals.
    """
    best = max(sources, key=_merit)
    result = _to_test(best)
    rivals = [_tested(best, result, source) for source in sources if source is not best]
    with_p = [rival for rival in rivals if rival.p is not None]
    # A model that answers alike under two samplings is one rival, not two.
    raw = {_test_of(rival): rival.p or 0.0 for rival in with_p}
    adjusted = dict(zip(raw, holm(list(raw.values())), strict=True))
    for rival in with_p:
        rival.p = adjusted[_test_of(rival)]
        rival.is_behind = rival.is_behind and rival.p < ALPHA
    is_paired = bool(result.results[0].items) and best.measurement.scale not in ("ladder", "match")
    test = "a paired test" if is_paired else "an unpaired test"
    has_seeds = any(one.is_recipe or one.is_a_training for one in sources)
    return Leadership(best, rivals, _OVER_SEEDS if has_seeds else test)


def _test_of(rival: Rival) -> tuple[str, Estimate]:
    return rival.source.measurement.model, rival.gap


def unlike_across_reports(one: Source, other: Source) -> str | None:
    if one.report is other.report:
        return None
    if shared_differences(one.report, other.report):
        return "their editions differ"
    unlike = why_unlike(one.measurement, other.measurement)
    return unlike.reason if unlike else None


def _within_one_fit(best: Source, other: Source) -> Difference | None:
    """The gap between ratings that were fitted together, and so share their errors."""
    errors = shaped(dict[str, float], best.measurement.details.get("gap_errors")) or {}
    error = errors.get(other.measurement.label, 0)
    if (
        other.report is not best.report
        or best.measurement.value is None
        or other.measurement.value is None
    ):
        return None
    gap = other.measurement.value - best.measurement.value
    return normal_difference(gap, error, "one joint fit") if error > 0 else None


def _difference(best: Source, result: Trainings, other: Source) -> Difference:
    found = contrast_trainings(result, _to_test(other))
    if is_exponential(best.measurement) and best.measurement.value is not None:
        found = exponentiated(found, best.measurement.value)
    return found.difference


def _tested(best: Source, result: Trainings, other: Source) -> Rival:
    if why_unlike(best.measurement, other.measurement) or unlike_across_reports(best, other):
        return Rival(other, Estimate(None), reason="it was measured in another way")
    try:
        difference = _within_one_fit(best, other) or _difference(best, result, other)
    except NotApplicable as reason:
        return Rival(other, Estimate(None), reason=str(reason))
    # On the items that they share, a row with the lower mean may still be ahead.
    is_lower = (difference.estimate.value or difference.direction) < 0
    is_behind = difference.is_real(ALPHA) and is_lower == best.measurement.higher_is_better
    return Rival(other, difference.estimate, difference.p, is_behind)


def lead_sentences(sources: Sequence[Source], labels: Labels) -> Iterator[str]:
    """Who leads on each metric. Metrics with the same standing share a sentence."""
    metrics: dict[tuple[str, str], list[str]] = {}
    for group in by_metric(sources):
        distinct = without_repeated_lines(
            [source.measurement for source in group], labels
        ).measurements
        ranked = [source for source in contestants(group) if source.measurement in distinct]
        first = group[0]
        if not is_compared(first) or first.measurement.higher_is_better is None or len(ranked) < 2:
            continue
        try:
            groups = [standing(alike) for alike in like_for_like(ranked)]
        except InputError:
            keys = [("No test could be made", "the records are missing")]
        else:
            keys = list(_standings(groups, sources, _unranked(group, sources)))
        for key in keys:
            metrics.setdefault(key, []).append(first.measurement.metric)
    for (who, rest), names in metrics.items():
        yield f"{who} on {listed(names)}; {rest}."


def _standings(
    groups: Sequence[Leadership], every: Sequence[Source], unranked: list[str]
) -> Iterator[tuple[str, str]]:
    """Who leads, and the rest of the sentence."""
    contests = [one for one in groups if one.rivals]
    if len(groups) > 1:
        unranked = [*unranked, unlike_in_words(groups)]
    if not contests:
        yield "No row leads", "; ".join(unranked)
    for found in contests:
        rest = unranked if found is contests[-1] else []
        if against := overruled(found, every):
            yield "The ratings name no leader", "; ".join([*against, *rest])
        elif len(groups) > 1:
            who = f"Of {listed(one.label for one in found.sources)}, {_who_leads(found)}"
            yield who, "; ".join([_whom_it_beats(found, named=True), *rest])
        else:
            yield _who_leads(found), "; ".join([_whom_it_beats(found, named=bool(rest)), *rest])


def _unranked(measured: Sequence[Source], every: Sequence[Source]) -> list[str]:
    """Who has no value on this metric, and why."""
    metric, kind = measured[0].measurement.metric, measured[0].report.kind
    alike = [source for source in every if source.report.kind == kind]
    states = dict.fromkeys((source.label for source in alike), "not measured")
    states |= {
        one.label: one.measurement.status for one in alike if one.measurement.metric == metric
    }
    clauses = []
    for state, words in ("not measured", "not measured"), ("n/a", "n/a"), ("error", "in error"):
        if names := [label for label in states if states[label] == state]:
            clauses.append(f"{listed(names)} {'is' if len(names) == 1 else 'are'} {words}")
    return clauses


def _level_with_the_best(found: Leadership) -> list[str]:
    best = found.best.measurement
    if best.value is None:
        return []
    return [tie.label for tie in found.ties if tie.measurement.value == best.value]


def _who_leads(found: Leadership) -> str:
    if level := _level_with_the_best(found):
        return f"{listed([found.best.label, *level])} are level"
    return f"{found.best.label} leads"


def _whom_it_beats(found: Leadership, *, named: bool) -> str:
    """Whom the best row beats. ``named`` lists them, for a standing that leaves some out."""
    test, level = found.test, _level_with_the_best(found)
    others = [rival for rival in found.rivals if rival.source.label not in level]
    ties = [rival.source.label for rival in others if not rival.is_behind and not rival.reason]
    untested = [rival.source.label for rival in others if rival.reason]
    clauses = []
    if ties:
        clauses.append(f"{test} cannot tell {listed(ties)} from {found.best.label}")
    if untested:
        clauses.append(f"no test can compare {listed(untested)} with {found.best.label}")
    if not others:
        return "no row is behind"
    behind = listed(rival.source.label for rival in others) if named else "every other row"
    return ", and ".join(clauses) or f"{test} puts {behind} behind"
