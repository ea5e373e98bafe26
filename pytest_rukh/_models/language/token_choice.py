"""Drawing from logits with an item's own generator."""

import random

import numpy as np
from numpy.typing import ArrayLike

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._suite.sampling import Sampling


def draw(logits: ArrayLike, sampling: Sampling, rng: random.Random) -> int:
    """Divide by the temperature, cut by top-k, top-p and min-p, and draw from the softmax.

    That is the order of ``transformers``. Each cut keeps whatever ties with the last that it keeps.
    """
    values = np.asarray(logits)
    best = int(values.argmax())
    if np.isnan(values[best]) or values[best] == np.inf:
        raise MeasurementError("the model gave NaN or infinite logits")
    if sampling.is_greedy or values[best] == -np.inf:
        return best
    weights = np.exp((values.astype(float) - values[best]) / sampling.temperature)
    if sampling.top_k and sampling.top_k < len(values):
        weights[values < np.partition(values, -sampling.top_k)[-sampling.top_k]] = 0
    if sampling.top_p is not None and sampling.top_p < 1:
        ranked = np.sort(weights)[::-1]
        mass = ranked.cumsum()
        weights[weights < ranked[mass.searchsorted(sampling.top_p * mass[-1])]] = 0
    if sampling.min_p:
        weights[weights < sampling.min_p] = 0  # the best has a weight of 1
    totals = weights.cumsum()
    return int(totals.searchsorted(rng.random() * totals[-1], side="right"))
