"""Drawing from logits with an item's own generator."""

import random

import numpy as np
from numpy.typing import ArrayLike

from pytest_rukh._errors import MeasurementError
from pytest_rukh._suite.sampling import Sampling


def draw(logits: ArrayLike, sampling: Sampling, rng: random.Random) -> int:
    """Divide by the temperature, keep the top k with its ties, and draw from the softmax."""
    row = np.asarray(logits)
    best = int(row.argmax())
    if np.isnan(row[best]) or row[best] == np.inf:
        raise MeasurementError("the model gave NaN or infinite logits")
    if sampling.is_greedy or row[best] == -np.inf:
        return best
    weights = np.exp((row.astype(float) - row[best]) / sampling.temperature)
    if sampling.top_k and sampling.top_k < len(row):
        weights[row < np.partition(row, -sampling.top_k)[-sampling.top_k]] = 0
    totals = weights.cumsum()
    return int(totals.searchsorted(rng.random() * totals[-1], side="right"))
