"""A rating list: every player's rating at once, from the games among them.

The ratings are the joint maximum likelihood, a draw being half a point. That exists only among
players who have each taken points from the others, directly or through third players. Anyone else
gets a bound, or no number, and a sentence that says why.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
import scipy
from numpy.typing import NDArray

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._core.stats.intervals import Estimate, Floats
from pytest_rukh._core.stats.rating.ladder import SLOPE

_RESAMPLES, _CELLS_AT_ONCE = 1000, 2_000_000
_BOUND_CHANCE = 0.025  # one end of a 95 % interval
_BRACKET_STEP = 4.0  # in log odds
Mask = NDArray[np.bool_]
MAX_PLAYERS = 200
_NO_SCALE = "no two players took points from each other; with an anchor there would be bounds"


class Meeting(NamedTuple):
    """Games that are resampled together: a pair on one opening, or a single game.

    ``scores`` are ``first``'s, one for each game.
    """

    first: str
    second: str
    scores: tuple[float, ...]


class Fit(NamedTuple):
    """Each player's rating, and the standard error of each rated player's lead over another."""

    estimates: list[Estimate]
    gap_errors: Floats


class League:
    """The joint fit, in log odds. ``points[i, j]`` are those that player i took from player j."""

    def __init__(
        self, names: Sequence[str], meetings: Sequence[Meeting], anchors: Mapping[str, float]
    ) -> None:
        self._size = len(names)
        self._kinds, self._counts = _kinds_of_meeting(names, meetings)
        self._points = self._points_of(self._counts[None])[0]
        self._fixed = np.array([name in anchors for name in names])
        self._anchors = [anchors.get(name) for name in names]
        middle = sum(anchors.values()) / max(len(anchors), 1)
        self._start = SLOPE * np.array([anchors.get(name, middle) for name in names], dtype=float)
        self._centred = not anchors

        # Anchors are tied to each other by their given ratings.
        links = (self._points > 0) | np.outer(self._fixed, self._fixed)
        self._reaches = np.isfinite(scipy.sparse.csgraph.shortest_path(links, unweighted=True))
        groups = self._reaches & self._reaches.T
        self._root = int(self._fixed.argmax() if anchors else groups.sum(1).argmax())
        self._fixed[self._root] = True
        self._rated = groups[self._root]

    def fit(self, rng: np.random.Generator) -> Fit:
        if self._centred and self._rated.sum() == 1:  # nobody to take an average of
            return Fit([Estimate(None)] * self._size, np.zeros_like(self._points))
        among_rated = np.outer(self._rated, self._rated)
        held = self._fixed | ~self._rated
        fitted = _maximise((self._points * among_rated)[None], self._start, held)[0]
        resampled = np.concatenate(
            [
                _maximise(self._resampled_points(rows, rng) * among_rated, fitted, held)
                for rows in self._batches()
            ]
        )
        if self._centred:
            fitted -= fitted[self._rated].mean()
            resampled -= resampled[:, self._rated].mean(1, keepdims=True)
        lows, highs = np.percentile(resampled, [2.5, 97.5], axis=0) / SLOPE

        estimates = []
        for player, anchor in enumerate(self._anchors):
            if anchor is not None:
                estimates.append(Estimate(anchor, anchor, anchor))
            elif self._rated[player]:
                ends = float(lows[player]), float(highs[player])
                estimates.append(Estimate(float(fitted[player] / SLOPE), *ends))
            elif self._reaches[player, self._root]:
                estimates.append(Estimate(None, self._bound(player, fitted, -1), None))
            elif self._reaches[self._root, player]:
                estimates.append(Estimate(None, None, self._bound(player, fitted, +1)))
            else:
                estimates.append(Estimate(None))
        gap_errors = [(resampled - own[:, None]).std(0) / SLOPE for own in resampled.T]
        return Fit(estimates, np.array(gap_errors))

    def _batches(self) -> list[int]:
        rows = max(_CELLS_AT_ONCE // self._size**2, 1)
        return [min(rows, _RESAMPLES - done) for done in range(0, _RESAMPLES, rows)]

    def _points_of(self, weights: Floats) -> Floats:
        """(rows, kinds of meeting) to (rows, players, players)."""
        return np.asarray(weights @ self._kinds).reshape(-1, self._size, self._size)

    def _resampled_points(self, rows: int, rng: np.random.Generator) -> Floats:
        """Tables of points from randomly weighted meetings (Rubin's bootstrap): none loses a link.

        Each player also has half a pair won and half a pair lost, shared among its opponents:
        without them, a few equal results would show no spread.
        """
        points = self._points_of(rng.gamma(self._counts, size=(rows, len(self._counts))))
        met = (self._points + self._points.T) > 0
        opponents = met.sum(1)
        share = met / (opponents[:, None] + opponents)
        return points + 2 * rng.gamma(share, size=points.shape)

    def _bound(self, player: int, fitted: Floats, direction: int) -> float:
        """The rating at which its results become too unlikely, however the others are rated."""

        def log_likelihood(start: Floats, held: Mask) -> float:
            strengths = _maximise(self._points[None], start, held)[0]
            edges = strengths[:, None] - strengths
            return float((self._points * scipy.special.log_expit(edges)).sum())

        least = log_likelihood(fitted, self._fixed) + math.log(_BOUND_CHANCE)
        is_player = np.arange(self._size) == player

        def slack(strength: float) -> float:
            start = np.where(is_player, strength, fitted)
            return log_likelihood(start, self._fixed | is_player) - least

        likely = unlikely = float(fitted[self._root])
        while slack(likely) < 0:
            likely -= direction * _BRACKET_STEP
        while slack(unlikely) > 0:
            unlikely += direction * _BRACKET_STEP
        return float(scipy.optimize.brentq(slack, likely, unlikely, xtol=1e-4)) / SLOPE


def _kinds_of_meeting(
    names: Sequence[str], meetings: Sequence[Meeting]
) -> tuple["scipy.sparse.csr_array", Floats]:
    """The points table that each distinct meeting adds, flattened, and how often it occurs."""
    number, size = {name: index for index, name in enumerate(names)}, len(names)
    kinds = Counter[tuple[tuple[int, float], ...]]()
    for first, second, scores in meetings:
        won = number[first] * size + number[second], sum(scores)
        lost = number[second] * size + number[first], len(scores) - sum(scores)
        kinds[tuple(sorted((won, lost)))] += 1
    tables = scipy.sparse.dok_array((len(kinds), size * size))
    for row, kind in enumerate(sorted(kinds)):
        for cell, points in kind:
            tables[row, cell] = points
    return tables.tocsr(), np.array([kinds[kind] for kind in sorted(kinds)], dtype=float)


def _maximise(points: Floats, start: Floats, held: Mask) -> Floats:
    """Newton's method on (rows, players, players) points, moving the players not ``held``."""
    strengths, free = np.tile(start, (len(points), 1)), np.flatnonzero(~held)
    games = points + points.transpose(0, 2, 1)
    diagonal = np.arange(len(start))
    for _ in range(200 if free.size else 0):
        chances = scipy.special.expit(strengths[:, :, None] - strengths[:, None, :])
        surplus = (points - games * chances).sum(2)
        curvature = -games * chances * (1 - chances)
        # The small ridge stops a player whose best rating is infinite.
        curvature[:, diagonal, diagonal] = 1e-7 - curvature.sum(2)
        step = np.linalg.solve(curvature[:, free][:, :, free], surplus[:, free, None])[..., 0]
        # A full step overshoots where results are lopsided.
        strengths[:, free] += step / np.maximum(abs(step).max(1, keepdims=True), 1)
        if abs(surplus[:, free]).max() < 1e-5:
            break
    return strengths


class Tally(TypedDict):
    wins: int
    draws: int
    losses: int


@dataclass(frozen=True)
class Standing:
    """One player's line of the list. ``reason`` says why a rating is only a bound, or missing.

    Ratings of one fit are not independent, so ``gap_errors`` has the standard error of the
    difference from each other rated player.
    """

    rating: Estimate
    reason: str | None
    anchor: bool
    against: dict[str, Tally]
    gap_errors: dict[str, float]

    @property
    def games(self) -> int:
        return sum(t["wins"] + t["draws"] + t["losses"] for t in self.against.values())

    @property
    def points(self) -> float:
        return sum(tally["wins"] + tally["draws"] / 2 for tally in self.against.values())


def rating_list(
    meetings: Sequence[Meeting], anchors: Mapping[str, float], seed: int
) -> dict[str, Standing]:
    """The standings, best first. Anchors keep their ratings; with none, the rated average zero."""
    crosstable = _crosstable(meetings)
    names = sorted(crosstable)
    _check(names, anchors)
    league = League(names, meetings, anchors)
    estimates, gap_errors = league.fit(np.random.default_rng(seed))
    rated = [player for player, estimate in enumerate(estimates) if estimate.value is not None]
    standings = {}
    for player, (name, estimate) in enumerate(zip(names, estimates, strict=True)):
        reason = _reason(estimate, crosstable[name], anchors) if rated else _NO_SCALE
        others = [other for other in rated if other != player] if player in rated else []
        errors = {names[other]: float(gap_errors[player, other]) for other in others}
        standings[name] = Standing(estimate, reason, name in anchors, crosstable[name], errors)
    return dict(sorted(standings.items(), key=lambda entry: _rank(entry[1].rating)))


def _check(names: Sequence[str], anchors: Mapping[str, float]) -> None:
    if not names:
        raise InputError("there is no finished game between two players")
    if len(names) > MAX_PLAYERS:
        raise InputError(f"a rating list takes at most {MAX_PLAYERS} players, not {len(names):,}")
    for anchor in anchors:
        if anchor not in names:
            raise InputError(f"the anchor {anchor!r} finished no game; {suggest(anchor, names)}")


def _crosstable(meetings: Sequence[Meeting]) -> dict[str, dict[str, Tally]]:
    scores: dict[str, dict[str, Counter[float]]] = defaultdict(lambda: defaultdict(Counter))
    for first, second, played in meetings:
        scores[first][second].update(played)
        scores[second][first].update(1 - score for score in played)
    return {
        name: {
            opponent: Tally(wins=counts[1], draws=counts[0.5], losses=counts[0])
            for opponent, counts in sorted(row.items())
        }
        for name, row in scores.items()
    }


def _rank(rating: Estimate) -> tuple[int, float]:
    if rating.value is not None:
        return 1, -rating.value
    if rating.low is not None:
        return 0, -rating.low
    return (3, 0) if rating.high is None else (2, -rating.high)


def _reason(
    rating: Estimate, against: Mapping[str, Tally], anchors: Mapping[str, float]
) -> str | None:
    if rating.value is not None:
        return None
    rated = "the anchor" if anchors else "the rated players"
    if rating.low is not None:
        if not any(tally["draws"] or tally["losses"] for tally in against.values()):
            return "it won every game, which gives only a lower bound"
        return f"its group won every game that links it to {rated}: only a lower bound"
    if rating.high is not None:
        if not any(tally["draws"] or tally["wins"] for tally in against.values()):
            return "it lost every game, which gives only an upper bound"
        return f"its group lost every game that links it to {rated}: only an upper bound"
    return f"no chain of results links it to {rated}, so it has no rating on this scale"
