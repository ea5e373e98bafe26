"""The Elo difference of a match. Counts run from worst to best: [L, D, W], or five for pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from pytest_rukh._stats.intervals import Estimate, Floats, Z
from pytest_rukh._stats.ladder import expected_score

NORMALIZED_SCALE = 800 / math.log(10)


def elo_of(score: float) -> float | None:
    return 400 * math.log10(score / (1 - score)) if 0 < score < 1 else None


def outcome_scores(counts: Sequence[float]) -> Floats:
    return np.linspace(0, 1, len(counts))


def games_per_count(counts: Sequence[float]) -> int:
    return len(counts) // 2


def tally(scores: Sequence[float], *, pairs: bool) -> list[int]:
    """Counts from mean scores: one for each game, or one for each pair."""
    steps = 4 if pairs else 2
    return [sum(round(score * steps) == step for score in scores) for step in range(steps + 1)]


@dataclass(frozen=True)
class MatchSummary:
    elo: Estimate
    score: float
    los: float | None
    normalized_elo: Estimate


def summarize(counts: Sequence[int]) -> MatchSummary:
    n, scores = sum(counts), outcome_scores(counts)
    mean = float(np.average(scores, weights=counts))
    if sum(map(bool, counts)) == 1:
        # With no spread, bound the chance of any other outcome, and let it be the extreme one.
        other = 1 - 0.025 ** (1 / n)
        elo = Estimate(elo_of(mean), elo_of(mean * (1 - other)), elo_of(mean + (1 - mean) * other))
        return MatchSummary(elo, mean, 0.5 if mean == 0.5 else None, Estimate(None))
    sigma = math.sqrt(np.average((scores - mean) ** 2, weights=counts))
    error = sigma / math.sqrt(n)
    low, high = mean - Z * error, mean + Z * error
    if low <= 0 or high >= 1:  # too lopsided for a normal curve: a Clopper-Pearson bound
        points = mean * n
        low = float(scipy.special.betaincinv(points, n - points + 1, 0.025)) if mean >= 0.5 else 0
        high = float(scipy.special.betaincinv(points + 1, n - points, 0.975)) if mean <= 0.5 else 1
    games = games_per_count(counts)
    normalized = NORMALIZED_SCALE * (mean - 0.5) / (sigma * math.sqrt(games))
    spread = Z * NORMALIZED_SCALE / math.sqrt(games * n)
    return MatchSummary(
        Estimate(elo_of(mean), elo_of(low), elo_of(high)),
        mean,
        float(scipy.special.ndtr((mean - 0.5) / error)),
        Estimate(normalized, normalized - spread, normalized + spread),
    )


def games_needed(elo: float) -> int:
    """Rukh's rule: the games at which a result of exactly this edge clears zero, with no draws."""
    p = float(expected_score(elo))
    return math.ceil(1.96**2 * p * (1 - p) / (p - 0.5) ** 2)
