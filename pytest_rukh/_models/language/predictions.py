"""How likely a model finds given tokens, and how far two models' predictions lie apart."""

import base64
import math
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._core.results.rounding import LEAST_LOG, Drift, sampled_drift
from pytest_rukh._core.stats.intervals import Floats

Continuations = tuple[str, Sequence[str]]  # a raw context, and texts that may follow it
Branches = tuple[list[int], list[list[int]]]  # the same in tokens
_SKETCH = np.dtype([("token", "<u4"), ("log_prob", "<f4"), ("weight", "<f4")])
_LEAST_WEIGHT = 1 / 256
_FAR_APART = 0.1  # nats


class Likelihood(NamedTuple):
    """How likely a continuation is. ``is_greedy`` is None where the model cannot tell."""

    log_prob: float
    is_greedy: bool | None
    was_cut: bool = False  # its context lost its beginning, to fit


class Window(NamedTuple):
    """Tokens that are read from their start. Each from ``first`` on is predicted.

    To compare two models, have the windows of one ``sketched``, and give those of the other its
    sketches as their ``source``: one for each predicted token.
    """

    tokens: Sequence[int]
    first: int = 1
    sketched: bool = False
    source: Sequence[str] = ()

    @property
    def positions(self) -> range:
        if not 0 < self.first < len(self.tokens):
            raise ValueError("a window needs a token to read, and one to predict")
        return range(self.first, len(self.tokens))

    def needed(self, at: int) -> set[int]:
        """The tokens whose chances a prediction needs, besides the likeliest."""
        sketched = _unpacked(self.source[at - self.first])["token"].tolist() if self.source else []
        return {self.tokens[at], *sketched}

    def rng(self, at: int, purpose: str) -> random.Random:
        return random.Random(f"{purpose}/{at}/{self.tokens[at - 1]}/{self.tokens[at]}")


class Prediction(NamedTuple):
    """How a model predicted one token. A field is None if it was not asked for, or is unknown."""

    log_prob: float
    best: int | None  # the likeliest token
    sketch: str | None = None  # of the whole distribution, in about a kilobyte
    drift: Drift | None = None  # from its source's


def predicted(
    window: Window, at: int, tokens: ArrayLike, log_probs: ArrayLike, stands_for: ArrayLike = 1
) -> Prediction:
    """A prediction from the chances of some ``tokens``, in order. Each ``stands_for`` so many."""
    ids, logs = np.asarray(tokens), np.asarray(log_probs, float)
    if np.isnan(logs).any():
        raise MeasurementError("the model gave NaN probabilities")

    def of(wanted: ArrayLike) -> NDArray[np.float64]:
        places = ids.searchsorted(wanted).clip(max=len(ids) - 1)
        if (ids[places] != wanted).any():
            raise MeasurementError("it was asked about a token that its vocabulary lacks")
        return logs.take(places)

    best, sketch, drift = int(ids[logs.argmax()]), None, None
    if window.sketched:
        sketch = _sketch(ids, logs, np.exp(logs) * stands_for, window.rng(at, "sketch"))
    if window.source:
        source = _unpacked(window.source[at - window.first])
        drift = _drift(source, of(source["token"]), best)
    return Prediction(float(of([window.tokens[at]])[0]), best, sketch, drift)


def _sketch(
    tokens: NDArray[np.int_],
    log_probs: NDArray[np.float64],
    shares: NDArray[np.float64],
    rng: random.Random,
) -> str:
    """The likely tokens, and a systematic sample of the others in proportion to their chances.

    Any weighted sum over it is unbiased. The top 128 tokens alone miss a fifth of a KL divergence.
    """
    is_likely = shares >= _LEAST_WEIGHT
    draws = np.floor(rng.random() + np.where(is_likely, 0, shares / _LEAST_WEIGHT).cumsum())
    kept = is_likely | (np.diff(draws, prepend=0) > 0)
    columns = tokens[kept], log_probs[kept], shares[kept].clip(min=_LEAST_WEIGHT)
    return base64.b64encode(np.rec.fromarrays(columns, dtype=_SKETCH).tobytes()).decode()


def _unpacked(sketch: str) -> NDArray[np.void]:
    return np.frombuffer(base64.b64decode(sketch), _SKETCH)


def _drift(source: NDArray[np.void], log_probs: Floats, best: int) -> Drift:
    """How a model's distribution differs from its source's sketch.

    A choice that the sketch lacks is at most as likely as its least weight, or as its best. The
    usual terms of the KL hold q/p - 1, which steadies the sample only while q is near p. Only the
    likely tokens say whether it is: to ask the sampled ones too would bias the sum.
    """
    before, weights = source["log_prob"].astype(float), source["weight"].astype(float)
    after, least = log_probs.clip(min=LEAST_LOG), min(math.log(_LEAST_WEIGHT), before.max())
    chosen = next(iter(before[source["token"] == best]), least)
    found, change = sampled_drift(before, after, weights, chosen), after - before
    is_likely = before >= math.log(_LEAST_WEIGHT)
    if weights[is_likely] @ (np.expm1(change) - change)[is_likely] > _FAR_APART:
        found["kl"] = float(weights @ -change)
    return found
