"""Every expected figure comes from outside this project, or is a simulation's known truth."""

import json
import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from support import shared

from pytest_rukh._chess.elo.joint_calibration import joint_fit
from pytest_rukh._core.stats import intervals, paired
from pytest_rukh._core.stats.rating import ladder, match


def games_of(rungs):
    opponents, scores = [], []
    for rating, wins, draws, losses in rungs:
        opponents += [rating] * (wins + draws + losses)
        scores += [1.0] * wins + [0.5] * draws + [0.0] * losses
    return opponents, scores


def half_width(estimate):
    return (estimate.high - estimate.low) / 2


@pytest.mark.parametrize(
    ("counts", "elo", "margin", "normalized", "normalized_margin", "los"),
    [
        ([96, 111, 136], 40.70, 30.43, 49.77, 36.77, 99.60),
        ([356, 0, 34], -407.99, 63.16, -508.44, 34.48, 0.00),
        ([34, 54, 63, 64, 75], 55.58, 27.65, 57.94, 28.28, 100.00),
        ([0, 4, 28, 15, 3], 59.64, 35.35, 117.61, 68.10, 99.96),
        ([0, 140, 4678, 182, 0], 1.46, 1.22, 8.14, 6.81, 99.04),
        ([4598, 762, 4640], 1.46, 6.55, 1.52, 6.81, 66.89),
    ],
)
def test_a_match_reads_as_in_fastchess(counts, elo, margin, normalized, normalized_margin, los):
    summary = match.summarize(counts)
    found = [summary.elo.value, summary.normalized_elo.value]
    found += [half_width(summary.normalized_elo), 100 * summary.los]
    assert found == approx([elo, normalized, normalized_margin, los], abs=0.0051)
    assert half_width(summary.elo) == approx(margin, rel=0.04)  # ours is by likelihood ratio


def test_the_scale_is_not_ordos_and_the_los_is_not_cute_chesss():
    assert match.elo_of(0.76) == approx(200.24, abs=0.005)
    cute_chess = 100 * stats.norm.cdf((136 - 96) / math.sqrt(136 + 96))
    assert cute_chess == approx(99.57, abs=0.005)
    assert 100 * match.summarize([96, 111, 136]).los != approx(cute_chess, abs=0.01)


@pytest.mark.parametrize(
    ("counts", "model", "elo0", "elo1", "llr"),
    [
        ([36027, 68692, 36433], "normalized", 0, 2, 0.92),
        ([21184, 40708, 21404], "logistic", 0.5, 2.5, -1.57),
        ([365, 16618, 36229, 16974, 390], "normalized", 0, 2, 2.25),
        ([0, 0, 0, 0, 5550], "normalized", 0, 5, 111.80),
        ([223, 9863, 21279, 10037, 246], "logistic", 0.5, 2.5, -3.07),
        ([210, 9236, 25655, 9432, 187], "normalized", -1.75, 0.25, 2.93),
        ([0, 4, 28, 15, 3], "logistic", 0, 50, 5.23),
        ([0, 0, 0, 0, 10], "logistic", 0, 50, 1.34),
    ],
)
def test_the_sprt_reads_as_in_fishtest(counts, model, elo0, elo1, llr):
    assert match.log_likelihood_ratio(counts, elo0, elo1, model) == approx(llr, abs=0.0051)


def test_sprt_bounds_and_games_needed():
    assert match.bounds(0.05, 0.05) == approx((-2.944, 2.944), abs=0.0005)
    assert match.games_needed(50) == 185


def test_forty_losses_are_a_bound():
    assert match.summarize([40, 0, 0]).elo == (None, None, approx(-406, abs=0.5))


@pytest.mark.parametrize("counts", [[0, 0, 50, 0, 0], [0, 0, 0, 9, 0], [0, 0, 1, 0, 0], [1, 0, 1]])
def test_a_uniform_or_tiny_match_has_a_finite_interval_with_width(counts):
    value, low, high = match.summarize(counts).elo
    assert -2000 < low < value < high < 2000


def test_the_ladder_fit_is_not_the_pooled_score():
    games = games_of([(1350, 12, 4, 4), (1500, 8, 4, 8), (1800, 2, 2, 16)])
    assert ladder.fit(*games) == approx(1498.7, abs=0.05)


@pytest.mark.slow
def test_every_ladder_that_rukh_published():
    published = json.loads(shared("reference/rukh-published.json").read_text())
    runs = published["runs"] + published["twin_runs"]
    assert len(runs) == 12
    for run in runs:
        rungs = [(r["opponent_elo"], r["wins"], r["draws"], r["losses"]) for r in run["rungs"]]
        value, low, high = ladder.rating_estimate(*games_of(rungs))
        if run["elo_upper"]:
            assert (value, low, high) == (None, None, approx(run["elo_upper"], abs=0.1))
        else:
            assert value == approx(run["elo"], abs=0.1), run["name"]
            assert [low, high] == approx([run["ci_low"], run["ci_high"]], abs=15), run["name"]
    for played in published["matches"]:
        counts = [played["losses"], played["draws"], played["wins"]]
        assert match.summarize(counts).elo.value == approx(played["elo"])


def test_ladders_with_no_spread():
    # Ten wins have chance 5 % where each has 0.05 ** 0.1.
    assert ladder.rating_estimate([1500] * 10, [1] * 10) == (
        None,
        approx(1500 + match.elo_of(0.05**0.1)),
        None,
    )
    value, low, high = ladder.rating_estimate([1500] * 10, [0.5] * 10)
    assert low < value - 100 and value == approx(1500) and high > value + 100
    assert ladder.rating_estimate([1500] * 40, [0.5] + [0] * 39).low is None


def test_results_that_fit_no_single_rating_are_noticed():
    flat = games_of([(rating, 20, 0, 20) for rating in (1200, 1500, 1800)])
    sloped = games_of([(1200, 34, 0, 6), (1500, 20, 0, 20), (1800, 6, 0, 34)])
    assert ladder.misfit_p(*flat, 1500) < 0.001 < 0.9 < ladder.misfit_p(*sloped, 1500)


def simulated_scores(rng, advantages):
    expected = ladder.expected_score(advantages)
    draw = 0.6 * expected * (1 - expected)  # 15 % between equals
    luck = rng.random(np.shape(advantages))
    return np.where(luck < expected - draw / 2, 1, np.where(luck < expected + draw / 2, 0.5, 0))


RUNGS, RUNS = np.arange(-400, 2500, 150), 2000


def fixed_ladder(rng, truth):
    opponents = np.repeat(RUNGS, 20)
    return ladder.rating_estimate(opponents, simulated_scores(rng, truth - opponents), 500, rng)


@pytest.mark.slow
def test_the_intervals_of_rukhs_fit_cover_the_truth():
    rng = np.random.default_rng(1)
    estimates = [(truth, fixed_ladder(rng, truth)) for truth in rng.uniform(0, 2200, RUNS)]
    covered = np.mean([found.low <= truth <= found.high for truth, found in estimates])
    print(f"Rukh's fit: {covered:.2%}")
    assert 0.93 <= covered <= 0.97


@pytest.mark.slow
def test_match_intervals_cover_the_truth_when_openings_favour_a_colour():
    rng, covered = np.random.default_rng(1), []
    biases = np.linspace(-250, 250, 51)
    for edge in rng.uniform(-200, 200, RUNS):
        truth = match.elo_of(ladder.expected_score(edge + biases).mean())
        drawn = rng.choice(biases, 100)
        pairs = (simulated_scores(rng, edge + drawn) + simulated_scores(rng, edge - drawn)) / 2
        found = match.summarize(match.tally(pairs.tolist(), pairs=True)).elo
        covered.append(found.low <= truth <= found.high)
    print(f"matches: {np.mean(covered):.2%}")
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.slow
def test_the_joint_fit_knows_its_own_error():
    rng, truth = np.random.default_rng(2), np.array([-200, -50, 50, 200])
    pairs, misses = [(0, 1), (1, 2), (2, 3), (0, 2)], []
    for _ in range(300):
        scores = (simulated_scores(rng, np.full(200, truth[a] - truth[b])) for a, b in pairs)
        counts = [np.bincount((2 * played).astype(int), minlength=3) for played in scores]
        ratings, covariance = joint_fit(4, pairs, counts)
        misses.append((ratings - truth) / np.sqrt(covariance.diagonal()))
    assert np.std(misses) == approx(1, abs=0.08)


@pytest.mark.parametrize(("hits", "n"), [(994, 1000), (0, 20), (20, 20), (3, 7)])
def test_wilsons_interval_is_scipys(hits, n):
    found = intervals.rate_estimate([1] * hits + [0] * (n - hits), range(n))
    assert found[1:] == approx(stats.binomtest(hits, n).proportion_ci(method="wilson"), abs=1e-6)


def test_positions_of_one_game_are_not_counted_as_independent():
    rng, covered = np.random.default_rng(3), []
    games = np.repeat(np.arange(60), 30).tolist()
    for _ in range(500):
        hits = rng.random(1800) < np.repeat(rng.beta(3, 3, 60), 30)
        found = intervals.rate_estimate(hits.tolist(), games)
        covered.append(found.low <= 0.5 <= found.high)
    assert 0.93 <= np.mean(covered) <= 0.975
    assert intervals.rate_estimate([1] * 1800, games).low == approx(60 / (60 + 1.96**2), abs=1e-4)


def test_a_mean_has_students_interval():
    values = [1.5, 2.0, 4.0, 7.5, 3.0]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert intervals.mean_estimate(values, range(5))[1:] == approx(expected)


def test_one_flip_against_ten():
    before, after = [0] + [1] * 10 + [1] * 71, [1] + [0] * 10 + [1] * 71
    assert paired.paired_difference(before, after, range(82)).p == approx(0.0117, abs=5e-5)


def test_flips_within_one_game_are_one_piece_of_evidence():
    before, after, games = [1] * 40, [0] * 20 + [1] * 20, [0] * 10 + [1] * 10 + [*range(2, 22)]
    assert paired.paired_difference(before, after, games).p == 0.5


def test_the_bootstrap_agrees_with_a_paired_t_test():
    rng = np.random.default_rng(4)
    before = rng.normal(size=200)
    after = before + rng.normal(0.1, 0.6, 200)
    found = paired.paired_difference(before.tolist(), after.tolist(), range(200))
    assert found.estimate[1:] == approx(
        stats.ttest_rel(after, before).confidence_interval(), abs=0.01
    )


def test_holm():
    assert paired.holm([0.01, 0.04, 0.03, 0.005]) == approx([0.03, 0.06, 0.06, 0.02])


def test_a_difference_of_rates_never_reaches_past_a_hundred_points():
    for groups in "a", "aab":
        size = len(groups)
        assert paired.paired_difference([1] * size, [0] * size, groups).estimate[:2] == (-1, -1)
