"""The statistics behind likelihood, move quality and values."""

import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from pytest_rukh._core.results import controls_and_twins
from pytest_rukh._core.results.result import Item, from_items
from pytest_rukh._core.stats import reliability
from pytest_rukh._core.stats.intervals import loss_estimate, mean_estimate
from pytest_rukh._core.stats.ranks import kendall_tau, rank_contributions, rank_correlation
from pytest_rukh._core.stats.rating.ladder import expected_score, puzzle_rating


def coverage(truth, estimate_from, runs):
    rng = np.random.default_rng(0)
    estimates = [estimate_from(rng) for _ in range(runs)]
    return np.mean([one.low <= truth <= one.high for one in estimates])


def test_tau_is_not_that_of_the_sorting_orders():
    assert kendall_tau([0.2, 0.3, 0.1], [0.2, 0.1, 0.3]) == -1


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=2, max_size=12))
def test_tau_is_scipys_tau_b(pairs):
    first, second = zip(*pairs, strict=True)
    wanted = scipy.stats.kendalltau(first, second)[0]
    assert kendall_tau(first, second) == (None if math.isnan(wanted) else pytest.approx(wanted))


def test_calibration_error_on_a_worked_example():
    stated = [0.25] * 40 + [0.95] * 5 + [1.0] * 5
    happened = [True] * 20 + [False] * 20 + [True] * 7 + [False] * 3
    found = reliability.calibration_error(stated, happened, range(50))
    assert found.value == pytest.approx(0.8 * 0.25 + 0.2 * 0.275)
    assert [one["observed"] for one in reliability.reliability(stated, happened)] == [0.5, 0.7]


@pytest.mark.slow
@pytest.mark.parametrize("earned", [1, 0.8])
def test_the_calibration_interval_covers(earned, monkeypatch):
    monkeypatch.setattr(reliability, "_DRAWS", 200)
    monkeypatch.setattr(reliability, "_CANDIDATES", 60)

    def estimate(rng):
        stated = rng.beta(2, 2.5, 500)
        return reliability.calibration_error(stated, rng.random(500) < earned * stated, range(500))

    assert 0.93 <= coverage((1 - earned) * 2 / 4.5, estimate, 600) <= 0.97


@pytest.mark.slow
def test_the_interval_of_a_skewed_loss_covers_where_games_give_several_positions():
    def estimate(rng):
        losses = rng.exponential(np.repeat(rng.gamma(4, 15, 200), 3))
        return loss_estimate(losses, np.repeat(range(200), 3).tolist(), 2000)

    assert 0.93 <= coverage(60, estimate, 1000) <= 0.97


@pytest.mark.slow
def test_the_interval_of_a_loss_covers_where_a_few_blunders_carry_it():
    def estimate(rng):
        sizes = rng.choice([0, 45, 400], 300, p=[0.45, 0.49, 0.06])
        return loss_estimate(rng.exponential(sizes), range(300), 2000)

    assert 0.93 <= coverage(0.49 * 45 + 0.06 * 400, estimate, 2000) <= 0.97


@pytest.mark.slow
def test_two_equally_good_correlations_differ_no_more_often_than_chance():
    def estimate(rng):
        truth = rng.normal(size=200)
        one, other = (np.round(truth + rng.normal(0, 0.7, 200)) for _ in range(2))
        gaps = np.subtract(rank_contributions(one, truth), rank_contributions(other, truth))
        return mean_estimate(gaps, range(200))

    assert 0.93 <= coverage(0, estimate, 1000) <= 0.97


@pytest.mark.slow
def test_the_correlations_interval_covers_where_games_give_several_positions():
    def estimate(rng):
        covariance = [[1, 0.7], [0.7, 1]]
        of_games = np.repeat(rng.multivariate_normal([0, 0], covariance, 40), 3, axis=0)
        pairs = of_games + rng.multivariate_normal([0, 0], covariance, 120)
        return rank_correlation(*pairs.T, np.repeat(range(40), 3).tolist())

    assert 0.93 <= coverage(6 / math.pi * math.asin(0.35), estimate, 500) <= 0.97


@pytest.mark.parametrize("steepness", [1, 0.4])
@pytest.mark.slow
def test_the_puzzle_ratings_interval_covers(steepness):
    def estimate(rng):
        ratings = rng.choice(range(400, 3001, 200), 300)
        solved = rng.random(300) < expected_score(steepness * (1700 - ratings))
        return puzzle_rating(ratings, solved.astype(float))

    assert 0.93 <= coverage(1700, estimate, 1000) <= 0.97


def losses(mean, chance=50.0):
    values = np.random.default_rng(0).normal(0, 10, 100)
    items = [Item(str(n), mean + x, chance=lambda: chance) for n, x in enumerate(values)]
    return from_items(items, higher_is_better=False)


def test_controls_know_that_a_lower_loss_is_better():
    assert (
        not controls_and_twins.shuffled(losses(50)).failure
        and controls_and_twins.shuffled(losses(40)).failure
    )
    assert controls_and_twins.blind(losses(40), "longest").flag
    assert not controls_and_twins.blind(losses(60), "longest").flag
    baselines = {"random": losses(50), "longest": losses(30)}
    assert (
        controls_and_twins.margin(losses(40), baselines).flag
        == "does not beat the longest baseline"
    )
    assert not controls_and_twins.margin(losses(20), baselines).flag
