"""Whether an export still predicts its source's tokens."""

import dataclasses
from collections import Counter

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.result import Item, Result
from pytest_rukh._core.results.rounding import Rounding
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._evals.export_verdict import (
    Agreement,
    mean_divergence,
    source_of,
    with_its_verdict,
)
from pytest_rukh._models.context import ModelUnderTest
from pytest_rukh._models.precision import precision_of
from pytest_rukh._tasks.corpus.reading import Reading

_OTHER_TOKENS = "it cuts the text into other tokens than its source does"
_IN_COMMON = 0.5  # of their tokens. Two vocabularies share next to none by number.


class _OtherVocabulary(NotApplicable):
    pass


def _compared(source: Reading, export: Reading) -> tuple[list[Agreement], list[Item]]:
    """How the two agree at each place, when both read the source's tokens."""
    if (Counter(source.tokens) & Counter(export.tokens)).total() < _IN_COMMON * len(source.tokens):
        raise _OtherVocabulary(_OTHER_TOKENS)
    if export.window < source.window:
        raise NotApplicable(f"its context is short; set `positions: {{window: {export.window}}}`")
    expected = source.predictions(source.model, sketched=True)
    actual = source.predictions(export.model, source=expected)

    def name(token: int | None) -> str:
        if token is None:
            raise NotApplicable("a server does not say which token is the likeliest")
        return f"{source.spelt(token)!r} ({token})"

    found, items = [], []
    for position, ours, theirs in zip(source.positions, expected, actual, strict=True):
        place = f"{position.evidence['passage']!r}, at token {position.id}"
        found.append(Agreement(place, name(ours.best), name(theirs.best), theirs.drift))
        items.append(found[-1].item(position))
    return found, items


def _letters(speller: Reading, read: Reading) -> str:
    return "".join(speller.spelt(*read.tokens[len(read.start) :]).split())


def parity(model: ModelUnderTest) -> Result:
    source, export = Reading(source_of(model)), Reading(model)
    try:
        found, items = _compared(source, export)
    except _OtherVocabulary as fault:
        details = {"source": source.model.name, "verdict": "broken"}
        broken = Result(Estimate(None), None, "positions", "rate", details=details)
        return dataclasses.replace(broken, reason=str(fault), failure=f"broken: {fault}")
    rounding = Rounding(precision_of(model.context, model.name))
    # Another size of one family can be as near as the limit for four bits.
    ours, theirs, other = source.cached.width(), export.cached.width(), None
    if ours and theirs and ours != theirs:
        other = f"it is another model: its hidden size is {theirs}, and its source's {ours}"
    elif source.tokens != export.tokens and _letters(source, source) != _letters(export, source):
        other = "it has another vocabulary: its source's tokens spell another text in it"
    result = with_its_verdict(model, rounding, found, items, is_exact=True, known_fault=other)
    if source.tokens == export.tokens:
        return result
    return dataclasses.replace(result, flag=f"{_OTHER_TOKENS}; both were given the source's")


def divergence(model: ModelUnderTest) -> Result:
    _, items = _compared(Reading(source_of(model)), Reading(model))
    return mean_divergence(model, items)
