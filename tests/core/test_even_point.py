"""The even point and the adaptive ladder, on simulated players whose truth is known."""

import functools
from typing import NamedTuple

import numpy as np
import pytest
from pytest import approx
from scipy import optimize

from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._core.stats.rating import ladder
from pytest_rukh._core.stats.rating.even_point import even_point, misfit_p, next_round, reach

RUNGS = np.arange(-200, 2600, 120)


class Simulated(NamedTuple):
    """``slope`` is a multiple of Elo's, and ``unconverted`` the share of won games it draws."""

    slope: float = 1
    unconverted: float = 0

    def chances(self, advantage):
        """Of a win and of a loss. Equals draw 15 % of their games."""
        due = 1 / (1 + 10 ** (-self.slope * advantage / 400))
        drawn = 0.6 * due * (1 - due)
        return (due - drawn / 2) * (1 - self.unconverted), 1 - due - drawn / 2

    def scores(self, rng, even, opponents):
        win, loss = self.chances(even + handicap(self) - opponents)
        luck = rng.random(len(opponents))
        return np.where(luck < win, 1, np.where(luck < 1 - loss, 0.5, 0))


@functools.cache
def handicap(player):
    """The advantage at which its wins equal its losses."""
    return optimize.brentq(lambda edge: np.subtract(*player.chances(edge)), -500, 500)


PLAYERS = {
    "on Elo's curve": Simulated(),
    "draws a third of its won games": Simulated(unconverted=1 / 3),
    "scores flat": Simulated(slope=0.7),
}


def forty_a_rung(rng, player, even):
    opponents = np.repeat(RUNGS, 40)
    scores = player.scores(rng, even, opponents)
    return even_point(opponents, scores), opponents, scores


def to_a_precision(rng, player, even, precision=30):
    opponents, scores, found = [], [], Estimate(None)
    limits = {"precision": precision, "max_games": 4000}
    while wanted := next_round(RUNGS, len(scores), found, **limits):
        new = np.repeat(RUNGS[list(wanted)], list(wanted.values()))
        opponents = np.append(opponents, new)
        scores = np.append(scores, player.scores(rng, even, new))
        found = even_point(opponents, scores)
    return found, opponents, scores


@pytest.mark.slow
@pytest.mark.parametrize("player", PLAYERS)
@pytest.mark.parametrize("climb", [forty_a_rung, to_a_precision])
def test_intervals_cover_the_truth(climb, player):
    rng, covered, games, flagged = np.random.default_rng(1), [], [], []
    for run, even in enumerate(rng.uniform(300, 2200, 1000)):
        found, opponents, scores = climb(rng, PLAYERS[player], even)
        covered.append(found.low <= even <= found.high)
        games.append(len(scores))
        assert climb is forty_a_rung or reach(found) <= 30
        if run < 100:
            flagged.append(misfit_p(opponents, scores, found.value) < 0.01)
    print(f"{climb.__name__}, {player}: {np.mean(covered):.1%} in {np.mean(games):.0f} games")
    assert 0.93 <= np.mean(covered) <= 0.97
    assert not any(flagged)


def games_of(results):
    opponents, scores = [], []
    for rating, (wins, draws, losses) in results.items():
        opponents += [rating] * (wins + draws + losses)
        scores += [1] * wins + [0.5] * draws + [0] * losses
    return opponents, scores


EVEN_AT_1500 = {1300: (70, 8, 22), 1500: (45, 10, 45), 1700: (22, 8, 70)}


def test_draws_against_much_weaker_rungs_do_not_move_the_rating():
    opponents, scores = games_of(EVEN_AT_1500 | {500: (50, 50, 0), 300: (50, 50, 0)})
    assert even_point(opponents, scores).value == approx(1500, abs=1)
    assert even_point(opponents[::-1], scores[::-1]) == even_point(opponents, scores)
    assert misfit_p(opponents, scores, 1500) > 0.9
    assert ladder.fit(opponents, scores) < 1400


@pytest.mark.parametrize(
    "results",
    [
        EVEN_AT_1500 | {500: (10, 0, 10)},
        dict.fromkeys((900, 1200, 1500, 1800, 2100), (20, 0, 20)),
        {1300: (20, 0, 60), 1400: (60, 0, 20), 1600: (60, 0, 20), 1700: (10, 0, 70)},
    ],
)
def test_results_that_fit_no_rating_are_noticed(results):
    games = games_of(results)
    assert misfit_p(*games, even_point(*games).value) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("even", [RUNGS[0] - 200, RUNGS[0], RUNGS[-1] + 200])
def test_a_precision_is_reached_at_and_past_the_ends_of_the_ladder(even):
    rng = np.random.default_rng(1)
    estimates = [to_a_precision(rng, Simulated(), even, 50)[0] for _ in range(60)]
    assert all(reach(found) <= 50 for found in estimates)
    assert sum(found.low <= even <= found.high for found in estimates) >= 54


def test_a_sweep_is_a_bound_and_ends_the_games():
    found, _, scores = to_a_precision(np.random.default_rng(1), Simulated(), 9000)
    assert found.value is found.high is None and found.low > RUNGS[-1] and len(scores) < 500
    one_upset = games_of({0: (1, 0, 1), 1500: (2, 0, 0), 2000: (2, 0, 0), 2200: (20, 0, 0)})
    assert even_point(*one_upset).value is None
    assert even_point(*games_of({0: (0, 0, 9), 200: (0, 0, 9)})).high < 0


def test_nothing_but_draws_gives_a_wide_interval():
    value, low, high = even_point(*games_of(dict.fromkeys((1400, 1500, 1600), (0, 10, 0))))
    assert value == approx(1500, abs=1) and low < 1400 and high > 1600


@pytest.mark.parametrize(("played", "more"), [(115, 4), (119, 0), (120, 0)])
def test_the_cap_on_games_holds(played, more):
    found = Estimate(900, 700, 1100)
    wanted = next_round(RUNGS, played, found, precision=5, max_games=120)
    assert sum(wanted.values()) == more
