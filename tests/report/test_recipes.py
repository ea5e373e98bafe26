"""A recipe is one row of several trainings, and every verdict on it allows for their seeds."""

import json
import re
import statistics

import numpy as np
import pytest
import scipy
from pytest import approx
from seed_simulation import World, simulate
from support import command, suite_of

from pytest_rukh import InputError, evaluate
from pytest_rukh._core.results.difference import Trainings, contrast_trainings
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.stats.intervals import Estimate

CASES = 200


class Pupil:
    """A language model that knows the first so many cases."""

    def __init__(self, knows):
        self.knows = knows

    def generate(self, prompts, sampling, rngs, **limits):
        numbers = [int(re.search(r"Say (\d+)", str(prompt))[1]) for prompt in prompts]
        return ["yes" if number < self.knows else "no" for number in numbers]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    file = tmp_path_factory.mktemp("cases") / "quiz.jsonl"
    file.write_text("".join(f'{{"prompt": "Say {n}", "answer": "yes"}}\n' for n in range(CASES)))

    def run(recipes, baseline=None, **more):
        models = {
            f"{name}-{seed}": Pupil(knows)
            for name, own in recipes.items()
            for seed, knows in enumerate(own)
        }
        suite = {"tasks": {"quiz": {"path": file}}, "recipes": {n: f"{n}-*" for n in recipes}}
        return evaluate(suite | more, models, baseline=baseline)

    return run


@pytest.fixture(scope="module")
def saved(run, tmp_path_factory):
    recipes = {"base": [80, 100, 120], "wide": [85, 105, 125], "deep": [160, 170, 180]}
    report = run(recipes, gates={"task.quiz": "low > 30%"})
    return report, report.save(tmp_path_factory.mktemp("report"))


@pytest.mark.slow
def test_its_row_has_the_mean_the_spread_and_an_interval_for_seeds_and_items(saved):
    report, _ = saved
    row, one = report.get("task.quiz", "base"), report.get("task.quiz", "base-1")
    assert (row.value, row.n, row.details["spread"]) == (0.5, CASES, approx(0.1))
    of_seeds = scipy.stats.t.ppf(0.975, 2) * 0.1 / 3**0.5
    assert row.high - row.value == approx(np.hypot(of_seeds, one.high - one.value), abs=0.001)
    assert report.models[:2] == ["base", "base-0"]


def test_gates_and_the_summary_go_by_it(saved):
    report, _ = saved
    assert [problem.split()[2] for problem in report.problems] == ["base@greedy", "wide@greedy"]
    said = " ".join(repr(report).split())
    assert "deep leads on task.quiz; a test over seeds and items puts every other row" in said
    assert "sd 10.0, 3 seeds" in said and "base-0" not in said


def test_best_and_compare_allow_for_seeds(saved, capsys):
    _, folder = saved
    best = command(capsys, "best", folder, "--metric=task.quiz", "--json")[1]
    assert json.loads(best) == {"best": "deep", "ties": []}
    for rows in ("base-2", "base-0"), ("wide-2", "base-0"), ("base", "wide"):
        printed = command(capsys, "compare", folder, "--rows", *rows)[1]
        assert "not distinguishable" in printed and "REGRESSION" not in printed
    printed = command(capsys, "compare", folder, "--rows", "base", "deep")[1]
    assert "The difference is +35.0 pts" in printed and "so deep is better" in printed


@pytest.mark.slow
def test_against_a_baseline_the_recipe_is_judged_and_not_its_seeds(run, saved):
    gates = {"task.quiz": "no regression"}
    before = run({"base": [80, 100, 120]}, "none", gates=gates)
    assert before.passed and run({"base": [115, 85]}, before, gates=gates).passed
    [problem] = run({"base": [10, 20, 30]}, before, gates=gates).problems
    assert problem.startswith("task.quiz of base@greedy regressed")
    [problem] = run({"base": [80, 100]}, gates=gates).problems
    assert "no baseline was given" in problem


def test_with_exact_values_it_is_welchs_test():
    values = [0.31, 0.35, 0.30], [0.36, 0.48, 0.37]
    sides = [Trainings([Result(Estimate(v, v, v), 1) for v in own], tuple(own)) for own in values]
    found = contrast_trainings(*sides).difference
    assert found.p == approx(scipy.stats.ttest_ind(*values, equal_var=False).pvalue)
    assert found.estimate.value == approx(statistics.fmean(values[1]) - 0.32)


@pytest.mark.parametrize("counts", [(2, 2), (5, 5), (2, 5)])
@pytest.mark.slow
def test_equal_recipes_are_seldom_told_apart(counts):
    """tests/benchmarks/seeds.py has more kinds of recipe, and more runs."""
    told_apart, by_one_seed, covered = simulate(World(seeds=1, items=60), counts, runs=120)
    assert told_apart <= 0.05 < 0.15 < by_one_seed and covered >= 0.95


@pytest.mark.parametrize(
    ("recipes", "cause"),
    [
        ({"a": ["a", "b"]}, "a model has that name"),
        ({"r": ["a", "z*"]}, "'z\\*' names none of the `models`"),
        ({"r": "a"}, "two trainings or more"),
        ({"r": ["a", "b"], "s": ["b", "c"]}, "b is a training of r too"),
        ({"r": ["a", "hot"]}, "the same samplings"),
    ],
)
def test_a_recipe_that_makes_no_sense_is_refused(recipes, cause):
    models = {name: {"builtin": "random"} for name in ("a", "b", "c", "hot")}
    models["hot"]["sampling"] = {"temperature": 1}
    with pytest.raises(InputError, match=cause):
        suite_of(models=models, evals={}, recipes=recipes)
