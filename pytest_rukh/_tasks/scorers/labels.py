"""``labels``: which one a reply gives, and macro F1, precision and recall from all of them."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.stats.intervals import Estimate, wilson
from pytest_rukh._tasks.aggregate import ScoredCase, mean_score
from pytest_rukh._tasks.parsing.final_answer import short_answer
from pytest_rukh._tasks.parsing.plain_text import bare, contains

NO_LABEL = "no label"
_RESAMPLES = 2000
_DENIAL = re.compile(
    r"\b(not|no|non|never|neither|nor|ni|tampoco|pas|nicht|keine?|não|не|nada|sin)\b|n['’]t\b|不"
)
_DENIED_AFTERWARDS = re.compile(r"\W*(?:(?:is|it is|es|lo es|ist) )?(?:not|no|nicht)\b|\W*isn't")
_DOUBT = re.compile(r"\b(unlikely|maybe|perhaps|quizás?|tal vez|unsure|not sure|no sé)\b|[?？]")
_NO_DOUBT = re.compile(r"\b(sin|no hay|no cabe) duda|\bno doubt")
_CLAUSE_END = re.compile(r"[.,;:(，。]|\s[-–—]\s|\b(?:but|pero|sino)\b")


def label_views(labels: Sequence[str]) -> list[str]:
    by_label = [f"{measure}.{label}" for measure in ("precision", "recall") for label in labels]
    return ["macro_f1", *by_label] if labels else []


def label_in(text: str, labels: Sequence[str]) -> str | None:
    """The label that a reply is, or else the only one that it names and does not deny."""
    if not (line := bare(short_answer(text) or "").replace("_", " ")):
        return None
    spelt = {bare(label).replace("_", " "): label for label in labels}
    for part in line, bare(line.rpartition(":")[2]):
        if part in spelt:
            return spelt[part]
    clauses = [clause.strip() for clause in _CLAUSE_END.split(_NO_DOUBT.sub("", line))]
    verdicts = [found for clause in clauses for found in _named_in(clause, list(spelt))]
    affirmed = {name for name, is_denied in verdicts if not is_denied}
    denied = {name for name, is_denied in verdicts if is_denied}
    if len(affirmed) != 1 or affirmed & denied:
        return None
    [name] = affirmed
    is_doubted = _DOUBT.search(line) or (clauses[1:] and _DENIAL.fullmatch(clauses[-1]))
    return None if is_doubted and bare(clauses[0]) != name else spelt[name]


def _named_in(clause: str, labels: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each label, and whether the clause denies it."""
    named = [one for one in labels if contains(clause, one)]
    for name in (one for one in named if not any(one != more and one in more for more in named)):
        before, _, after = clause.partition(name)
        yield name, bool(_DENIAL.search(before) or _DENIED_AFTERWARDS.match(after))


def label_result(view: str, cases: Sequence[ScoredCase], labels: Sequence[str]) -> Result:
    """Macro F1, or a label's precision or recall. A reply with no label lowers only recall."""
    measure, _, label = view.partition(".")
    if measure == "recall":
        if not (own := [case for case in cases if case.posed["label"] == label]):
            raise NotApplicable("no case has this label")
        return mean_score(own)
    # For each case and label: the shares of its passes that are hits, that say so, and that are so.
    counts = np.zeros((len(cases), 3, len(labels)))
    confusion = {one: dict.fromkeys([*labels, NO_LABEL], 0) for one in labels}
    for number, case in enumerate(cases):
        for score in case.scores:
            said, share = score.shown.get("predicted", NO_LABEL), 1 / len(case.scores)
            truth = said if score.value else case.posed["label"]  # a case may accept several
            confusion[truth][said] += 1
            counts[number, 2, labels.index(truth)] += share
            if said != NO_LABEL:
                counts[number, :2, labels.index(said)] += score.value * share, share
    if measure == "precision":
        hits, said_so, _ = counts[:, :, labels.index(label)].T
        if not (count := int(np.count_nonzero(said_so))):
            raise NotApplicable("it never gave this label")
        return Result(wilson(float(hits.sum() / said_so.sum()), count), count, "cases", "rate")
    return Result(_macro_f1(counts), len(cases), "cases", "rate", details={"confusion": confusion})


def _macro_f1(counts: np.ndarray) -> Estimate:
    """The mean F1 of the labels that occur, with a bootstrap over cases."""

    def f1(totals: np.ndarray) -> float:
        hits, sizes = totals[0], totals[1] + totals[2]
        return float(np.mean(2 * hits[sizes > 0] / sizes[sizes > 0]))

    kinds, sizes = np.unique(counts, axis=0, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(counts), sizes / len(counts), _RESAMPLES)
    low, high = np.quantile([*map(f1, np.tensordot(draws, kinds, 1))], [0.025, 0.975])
    # A bootstrap sees no doubt in a perfect score, so it is never narrower than Wilson's interval.
    value = f1(counts.sum(0))
    floor = wilson(value, len(counts))
    return Estimate(value, min(float(low), floor.low or 0), max(float(high), floor.high or 0))
