"""Recipes whose truth is known: how often are they told apart, and does the interval hold?"""

from typing import NamedTuple

import numpy as np

from pytest_rukh._core.results.difference import Trainings, contrast_trainings
from pytest_rukh._core.results.result import Item, from_items
from pytest_rukh._core.stats.seeds import mean_over_seeds


class World(NamedTuple):
    """On the logistic scale: how far seeds differ, and how far recipes differ item by item."""

    seeds: float
    tastes: float = 0
    lead: float = 0
    items: int = 200


def trained(rng, world, ease, count):
    ease = ease + world.tastes * rng.normal(size=world.items)
    results = []
    for skill in world.seeds * rng.normal(size=count):
        right = rng.logistic(size=world.items) < ease + skill
        results.append(from_items([Item(str(n), float(one)) for n, one in enumerate(right)]))
    return Trainings(results, tuple(result.value for result in results))


def simulate(world, counts, runs):
    """The shares of runs that tell the two apart, that do so by one seed each, and that cover."""
    rng, found = np.random.default_rng(0), []
    for _ in range(runs):
        ease = 3 * rng.normal(size=world.items)
        first = trained(rng, world, ease, counts[0])
        second = trained(rng, world, ease + world.lead, counts[1])
        by_one_seed = contrast_trainings(*(Trainings(one.results[:1]) for one in (first, second)))
        _, low, high = mean_over_seeds([result.estimate for result in first.results])
        is_real = contrast_trainings(first, second).difference.is_real()
        found.append([is_real, by_one_seed.difference.is_real(), low <= 0.5 <= high])
    return np.mean(found, axis=0)
