"""Ratings of many players at once from the games among them (Bradley-Terry)."""

from collections.abc import Sequence

import numpy as np

from pytest_rukh._core.stats.intervals import Floats
from pytest_rukh._core.stats.rating.ladder import SLOPE, expected_score


def joint_fit(
    players: int, pairs: Sequence[tuple[int, int]], counts: Sequence[Sequence[int]]
) -> tuple[Floats, Floats]:
    """Ratings that average zero, and their covariance. Counts are the first player's [L, D, W]."""
    design = np.zeros((len(pairs), players))
    for row, (first, second) in zip(design, pairs, strict=True):
        row[first], row[second] = 1, -1
    # A quarter of a win and of a loss in each pair keeps a clean sweep finite.
    table = np.asarray(counts, dtype=float) + np.array([0.25, 0, 0.25])
    games, scores = table.sum(1), np.array([0, 0.5, 1])
    ratings = np.zeros(players)
    for _ in range(100):
        p = expected_score(design @ ratings)
        inverse = np.linalg.pinv(design.T * (SLOPE * games * p * (1 - p)) @ design, rcond=1e-10)
        step = inverse @ design.T @ (table @ scores - games * p)
        ratings += step
        if abs(step).max() < 1e-9:
            break
    # The sandwich form, because draws make the scores vary less than coin flips.
    scatter = (table * (scores - p[:, None]) ** 2).sum(1)
    return ratings, inverse @ (design.T * scatter @ design) @ inverse
