"""A match's interval rises with its score, and holds in short, lopsided matches."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from pytest_rukh._core.stats import paired
from pytest_rukh._core.stats.intervals import Estimate, Z
from pytest_rukh._core.stats.rating import match


def test_the_better_of_two_short_matches_has_the_higher_bound():
    assert 0 < match.summarize([1, 4, 7]).elo.low < match.summarize([0, 2, 10]).elo.low


@given(
    st.sampled_from([3, 5]).flatmap(lambda n: st.lists(st.integers(0, 60), min_size=n, max_size=n)),
    st.data(),
)
@pytest.mark.slow
def test_a_better_result_never_lowers_either_end(counts, data):
    worse = data.draw(st.integers(0, len(counts) - 2))
    before, after = list(counts), list(counts)
    before[worse] += 1
    after[worse + 1] += 1
    assert match.lower_bound(after) >= match.lower_bound(before) - 1e-9
    assert match.lower_bound(after[::-1]) <= match.lower_bound(before[::-1]) + 1e-9


@pytest.mark.parametrize("games", [6, 12, 30])
@pytest.mark.slow
def test_its_exact_coverage_for_any_strength_and_share_of_draws(games):
    every = [(a, b, games - a - b) for a in range(games + 1) for b in range(games + 1 - a)]
    low = np.array([match.lower_bound(counts) for counts in every])
    high = 1 - np.array([match.lower_bound(counts[::-1]) for counts in every])
    coverages = []
    for wins in np.arange(0.1, 0.99, 0.04):
        for drawn in 0.01, 0.3, 0.6, 0.9:
            chances = [(1 - wins) * (1 - drawn), (1 - wins) * drawn, wins]
            truth = wins + chances[1] / 2
            covered = (low <= truth) & (truth <= high)
            coverages.append(stats.multinomial.pmf(every, games, chances)[covered].sum())
    assert min(coverages) > 0.925 and np.median(coverages) >= 0.95


def test_the_bound_is_the_likelihood_ratios_by_direct_search():
    counts = np.array([20, 30, 50])
    bound = match.lower_bound(counts.tolist())

    def deviance(wins):
        draws = 2 * (bound - wins)
        return 2 * counts @ np.log(counts / 100 / np.array([1 - wins - draws, draws, wins]))

    least = optimize.minimize_scalar(deviance, bounds=(2 * bound - 1, bound), method="bounded")
    assert least.fun == pytest.approx(Z**2 * 1.015, rel=1e-4)


def test_no_p_value_is_made_up():
    apart = paired.independent_difference(Estimate(None, None, -400), Estimate(10, -50, 70))
    few = paired.paired_difference([0.1, 0.2], [0.5, 0.7], "ab")
    assert (apart.p, apart.is_real(), few.p, few.is_real()) == (None, True, None, False)
