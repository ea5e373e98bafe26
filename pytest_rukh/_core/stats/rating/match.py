"""The Elo difference of a match. Counts run from worst to best: [L, D, W], or five for pairs."""

import math
from collections import Counter
from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from pytest_rukh._core.stats.intervals import Estimate, Floats, Z
from pytest_rukh._core.stats.rating.ladder import expected_score

NORMALIZED_SCALE = 800 / math.log(10)
_NEARLY_NOTHING = 1e-12
_SMALL_SAMPLE = 1.5  # Bartlett's correction, which is 1 + 1.5 / n for normal scores
EloModel = Literal["logistic", "normalized"]


def elo_of(score: float) -> float | None:
    return 400 * math.log10(score / (1 - score)) if 0 < score < 1 else None


def _outcome_scores(counts: Sized) -> Floats:
    return np.linspace(0, 1, len(counts))


def _games_per_count(counts: Sized) -> int:
    return len(counts) // 2


def tally(scores: Sequence[float], *, pairs: bool) -> list[int]:
    """Counts from mean scores: one for each game, or one for each pair."""
    steps = 4 if pairs else 2
    counts = Counter(round(score * steps) for score in scores)
    return [counts[step] for step in range(steps + 1)]


@dataclass(frozen=True)
class MatchSummary:
    elo: Estimate
    score: float
    los: float | None
    normalized_elo: Estimate


def _surprise(counts: Sequence[int], mean: float) -> float:
    """The log-likelihood ratio of these counts against the likeliest player with a lower mean.

    This is the dual form (Honda and Takemura, 2010). It lets that player have results that never
    came up, and it cannot fall when any result gets better.
    """
    best = len(counts) - 1  # plain numbers, which for five outcomes are far faster than arrays
    seen = [(count, outcome / best - mean) for outcome, count in enumerate(counts) if count]

    def slope(stake: float) -> float:
        return sum(count * excess / (1 + stake * excess) for count, excess in seen)

    stake = (1 - _NEARLY_NOTHING) / mean
    if slope(stake) < 0:
        stake = float(scipy.optimize.brentq(slope, 0, stake)) if slope(0) > 0 else 0
    return sum(count * math.log1p(stake * excess) for count, excess in seen)


def lower_bound(counts: Sequence[int]) -> float:
    """The mean score's lower bound at 97.5 %, by the likelihood ratio, as in fishtest's SPRT.

    It is at most what remains if results that never came up, which a share of 3.7 / n could be,
    are all losses. That keeps the coverage of a short, lopsided match.
    """
    n = sum(counts)
    mean = float(np.average(_outcome_scores(counts), weights=counts))
    limit = (Z**2 / 2) * (1 + _SMALL_SAMPLE / n)
    if mean == 0 or _surprise(counts, _NEARLY_NOTHING) <= limit:
        return 0.0
    bound = scipy.optimize.brentq(lambda m: _surprise(counts, m) - limit, _NEARLY_NOTHING, mean)
    return min(float(bound), mean * float(0.025 ** (1 / n)))


def summarize(counts: Sequence[int]) -> MatchSummary:
    """A match's figures. The LOS and the normalized Elo are fastchess's."""
    n, scores = sum(counts), _outcome_scores(counts)
    mean = float(np.average(scores, weights=counts))
    low, high = lower_bound(counts), 1 - lower_bound(counts[::-1])
    elo = Estimate(elo_of(mean), elo_of(low), elo_of(high))
    if np.count_nonzero(counts) == 1:
        return MatchSummary(elo, mean, 0.5 if mean == 0.5 else None, Estimate(None))
    sigma = math.sqrt(np.average((scores - mean) ** 2, weights=counts))
    games = _games_per_count(counts)
    normalized = NORMALIZED_SCALE * (mean - 0.5) / (sigma * math.sqrt(games))
    spread = Z * NORMALIZED_SCALE / math.sqrt(games * n)
    los = float(scipy.special.ndtr((mean - 0.5) * math.sqrt(n) / sigma))
    return MatchSummary(
        elo, mean, los, Estimate(normalized, normalized - spread, normalized + spread)
    )


def games_needed(elo: float) -> int:
    """Rukh's rule: the games at which a result of exactly this edge clears zero, with no draws."""
    p = float(expected_score(elo))
    return math.ceil(1.96**2 * p * (1 - p) / (p - 0.5) ** 2)


def _likeliest(seen: Floats, excess: Floats) -> Floats:
    """The distribution likeliest to give ``seen`` among those where ``excess`` averages zero."""

    def balance(theta: float) -> float:
        return float((seen * excess / (1 + theta * excess)).sum())

    theta = float(
        scipy.optimize.brentq(balance, -1 / excess.max() + 1e-9, -1 / excess.min() - 1e-9)
    )
    return seen / (1 + theta * excess)


def _under_hypothesis(seen: Floats, elo: float, model: EloModel) -> Floats:
    scores = _outcome_scores(seen)
    if model == "logistic":
        return _likeliest(seen, scores - expected_score(elo))
    t = elo * math.sqrt(_games_per_count(seen)) / NORMALIZED_SCALE
    fitted = np.full(len(seen), 1 / len(seen))
    for _ in range(50):
        mean = fitted @ scores
        sigma = math.sqrt(fitted @ (scores - mean) ** 2)
        excess = scores - 0.5 - t * sigma / 2 * (1 + ((scores - mean) / sigma) ** 2)
        previous, fitted = fitted, _likeliest(seen, excess)
        if np.abs(fitted - previous).max() < 1e-9:
            break
    return fitted


def log_likelihood_ratio(counts: Sequence[int], elo0: float, elo1: float, model: EloModel) -> float:
    padded = np.array([count or 0.001 for count in counts])
    null, alternative = (_under_hypothesis(padded / padded.sum(), e, model) for e in (elo0, elo1))
    return float(padded @ np.log(alternative / null))


def bounds(alpha: float, beta: float) -> tuple[float, float]:
    """The SPRT's bounds: it accepts H0 below the first, and H1 above the second."""
    return math.log(beta / (1 - alpha)), math.log((1 - beta) / alpha)
