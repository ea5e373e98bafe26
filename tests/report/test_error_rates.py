"""Where nothing has changed, each paired test finds a change at most 5 % of the time."""

import numpy as np
import pytest

from pytest_rukh._core.stats.paired import paired_difference

RUNS = 1000
ALLOWED = 0.05 + 2 * (0.05 * 0.95 / RUNS) ** 0.5  # with the simulation's own error
SCORES = {
    "pass or fail": lambda rng, n: rng.random(n) < 0.8,
    "changes of protocol": lambda rng, n: rng.choice([-1, 0, 1], n, p=[0.1, 0.8, 0.1]),
    "means of four passes": lambda rng, n: rng.binomial(4, 0.9, n) / 4,
    "skewed losses": lambda rng, n: rng.lognormal(0, 1.5, n),
}


@pytest.mark.slow
@pytest.mark.parametrize("group", [1, 3])
@pytest.mark.parametrize("n", [8, 24, 60, 900])
@pytest.mark.parametrize("kind", SCORES)
def test_false_alarms(kind, n, group):
    rng, groups = np.random.default_rng(n), [number // group for number in range(n)]
    alarms = 0
    for _ in range(RUNS):
        before, after = (SCORES[kind](rng, n).astype(float).tolist() for _ in range(2))
        alarms += paired_difference(before, after, groups).is_real()
    print(f"{kind}, n={n}, groups of {group}: {alarms / RUNS:.1%}")
    assert alarms / RUNS <= ALLOWED


def test_two_cases_against_two_is_one_chance_in_eight():
    control, own = [-1, -1, 0, 0, *[0] * 18], [0, 0, 1, 1, *[0] * 18]
    found = paired_difference(control, own, range(22))
    assert found.p == 0.125 and found.estimate.low <= 0
