"""How likely a language model finds the suite's text."""

import contextlib
import dataclasses
import math

import numpy as np

from pytest_rukh._core.errors import MeasurementError, NotApplicable
from pytest_rukh._core.results.result import Item, Result, as_mean_loss, from_items
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._evals.export_verdict import source_of
from pytest_rukh._models.context import ModelUnderTest
from pytest_rukh._models.language.predictions import Prediction
from pytest_rukh._tasks.corpus.reading import Reading


def _predictions(reading: Reading) -> list[Prediction]:
    """The predictions, asked for just as parity asks, so that the text is read only once."""
    model, suite = reading.model, reading.model.context.suite
    if suite.evals.settings_of("parity") is None:
        return reading.predictions(model)
    with contextlib.suppress(NotApplicable, MeasurementError):  # parity's own test says so
        source = Reading(source_of(model))
        if (source.tokens, source.window) == (reading.tokens, reading.window):
            return source.predictions(model, source=source.predictions(source.model, sketched=True))
    is_a_source = any(spec.export_of == model.name for spec in suite.models.values())
    return reading.predictions(model, sketched=is_a_source)


def _mean_of(reading: Reading, items: list[Item], unit: str, basis: str | None = None) -> Result:
    notes = []
    if reading.window < reading.model.context.suite.positions.window:
        notes.append(f"its context holds windows of only {reading.window} tokens, which is harder")
    result = from_items(items, unit, basis=basis, notes=notes, flag=reading.flag)
    return as_mean_loss(result, math.inf)


def log_loss(model: ModelUnderTest) -> Result:
    reading = Reading(model)
    pairs = zip(reading.positions, _predictions(reading), strict=True)
    items = [dataclasses.replace(position, value=0 - one.log_prob) for position, one in pairs]
    return _mean_of(reading, items, "tokens", f"cuts the text into {len(reading.tokens):,} tokens")


def bits_per_byte(model: ModelUnderTest) -> Result:
    """Its items are equal parts of the text's bytes, so that two tokenizers' can be paired."""
    reading = Reading(model)
    bits = np.cumsum([0, *(-one.log_prob / math.log(2) for one in _predictions(reading))])
    lines = [reading.line_at(at) for at in reading.places]
    read = np.cumsum([0, *(len(line.encode()) for line in lines)])  # in proportion to the bytes
    size = reading.bytes_scored()
    span = len(reading.text.encode()) if reading.is_whole else size
    count = math.isqrt(span // 4) or 1  # about as many as the tokens have groups
    edges = np.linspace(0, read[-1], count + 1)
    parts = np.diff(np.interp(edges, read, bits)) * count / size
    firsts = read.searchsorted(edges[:-1], "right") - 1
    question = digest([reading.text, span])[:12]
    items = [
        Item(str(number), float(part), None, {"passage": lines[first], "question": question})
        for number, (part, first) in enumerate(zip(parts, firsts, strict=True), 1)
    ]
    basis = None if reading.is_whole else f"is scored on {size:,} of the text's bytes"
    return dataclasses.replace(_mean_of(reading, items, "passages", basis), details={"bytes": size})
