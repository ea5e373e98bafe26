"""What a task cost a model: time, tokens, money, speed and memory."""

import contextlib
import dataclasses
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from pytest_rukh._core.errors import MeasurementError, NotApplicable
from pytest_rukh._core.results.result import Item, Result, Scale, from_items
from pytest_rukh._core.stats.intervals import Estimate, clustered_variance, student
from pytest_rukh._models.context import ModelUnderTest
from pytest_rukh._models.language.base import Timing, Usage
from pytest_rukh._models.language.recorded import case_of
from pytest_rukh._models.usage import USAGE_COSTS, bill_of, price_of, usage_cost, usages_in
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._tasks.aggregate import TaskScores, with_remarks
from pytest_rukh._tasks.base import Asking, LoadedTask, task_named
from pytest_rukh._tasks.generate import Generations, generations
from pytest_rukh._tasks.suite_tasks import TaskMetric, scores_of

# The server's names for what is counted, and for what it is divided by.
_RATIOS = {
    "prompt_speed": ("prompt_n", "prompt_ms"),
    "generation_speed": ("predicted_n", "predicted_ms"),
    "draft_acceptance": ("draft_n_accepted", "draft_n"),
}
_LATENCIES = {"latency_median": 0.5, "latency_p95": 0.95}
TO_SOLVE = "seconds_to_solve"
# The evals that are no tasks have their cost together, under this name.
CHESS = "chess"
NOT_CHESS = {"tasks", "cost", "protocols", "controls", "twins", "sweeps"}


def cost_of(model: ModelUnderTest, metric: TaskMetric, sampling: Sampling) -> Result:
    """One of a task's costs. No direction is better, so that a slow day is no regression."""
    task = task_named(model.context, metric.task)
    result = _cost(task, Asking.of(model, sampling), metric)
    return dataclasses.replace(result, version=task.version)


def _cost(task: LoadedTask, asking: Asking, metric: TaskMetric) -> Result:
    model = asking.model
    if asking.is_recorded:
        raise NotApplicable("the cost of recorded generations is unknown")
    spent = generations(task, asking)
    if metric.name == TO_SOLVE:
        return _seconds_to_solve(scores_of(task, asking), spent)
    if metric.name in _LATENCIES:
        if model.facts["family"] not in ("served", "function"):
            raise NotApplicable("it answers cases in batches, so none has a time of its own")
        return latency(_LATENCIES[metric.name], spent, task.questions)
    if metric.name not in USAGE_COSTS:
        return _machine_cost(metric.name, spent, model.facts)
    price = price_of(model.context.suite.models[model.name])
    result = usage_cost(metric.name, usages_in(bill_of(spent.requests)), price)
    if shared := _billed_earlier(task, asking, spent):
        amount = usage_cost(metric.name, shared, price).value
        return with_remarks(result, {"in_earlier_tasks": amount})
    return result


def _billed_earlier(task: LoadedTask, asking: Asking, spent: Generations) -> list[Usage]:
    """The usage of the requests that it shares with earlier tasks, which are paid for once."""
    context, earlier = asking.model.context, set[str]()
    names = list(context.suite.tasks) if asking.model.facts["family"] == "served" else [task.name]
    for other in (task_named(context, name) for name in names[: names.index(task.name)]):
        if not set(other.questions.values()).isdisjoint(task.questions.values()):
            with contextlib.suppress(NotApplicable, MeasurementError):
                earlier.update(bill_of(generations(other, asking).requests))
    return usages_in(bill_of(one for one in spent.requests if one.key in earlier))


def _machine_cost(quantity: str, spent: Generations, facts: Mapping[str, Any]) -> Result:
    timings = [request.timing for request in spent.requests]
    if quantity == "seconds":
        seconds = math.fsum(timing.get("seconds", 0) for timing in timings)
        return Result(Estimate(seconds), 1, "run", "number", None, details=_machine())
    if quantity != "memory_mb":
        return speed(quantity, timings, facts)
    if not (peaks := [one.peak_memory for one in spent.requests if one.peak_memory]):
        raise NotApplicable("memory is read only from a server that the suite starts")
    kind, size = max(peaks, key=lambda peak: peak[1])
    details = _machine() | {"memory": kind, "context": facts.get("context")}
    return Result(Estimate(round(size / 1e6)), 1, "run", "number", None, details=details)


def speed(quantity: str, timings: Sequence[Timing], facts: Mapping[str, Any]) -> Result:
    counted, per = _RATIOS[quantity]
    drafts = quantity == "draft_acceptance"
    # One token takes no step of its own, and llama.cpp reports it at a million a second.
    timings = [one for one in timings if one.get(per) and (drafts or one.get(counted, 0) > 1)]
    if not timings:
        raise NotApplicable("no tokens were drafted" if drafts else "no server reported its speed")
    sums, sizes = (np.array([t.get(name, 0) for t in timings], float) for name in (counted, per))
    estimate = _ratio(sums, sizes if drafts else sizes / 1000, 1 if drafts else math.inf)
    details = _machine() | {"tokens": int((sizes if drafts else sums).sum())}
    details["cached_tokens"] = int(sum(timing.get("cache_n", 0) for timing in timings))
    details |= {"drafting": facts.get("drafting")} if drafts else {}
    flag = "the prompt cache was on" if details["cached_tokens"] else None
    scale: Scale = "rate" if drafts else "number"
    return Result(estimate, len(timings), "requests", scale, None, details=details, flag=flag)


def latency(share: float, spent: Generations, case_ids: Collection[str]) -> Result:
    """A quantile of the time of all that a case asks in one pass. Its interval counts cases."""
    from scipy.stats import binom

    seconds = defaultdict[tuple[int, str], float](float)
    for number, one_pass in enumerate(spent.expenses):
        for request in one_pass:
            case = request.name if request.name in case_ids else case_of(request.name)
            if case not in case_ids:
                raise NotApplicable("its requests are not told apart by case")
            seconds[number, case] += request.timing.get("seconds", 0)
    if not (count := len({case for _, case in seconds})):
        raise NotApplicable("no case was timed")
    times = list(seconds.values())
    estimate = Estimate(float(np.quantile(times, share)))
    low, high = binom.interval(0.95, count, share)  # how many cases lie under the true quantile
    if low > 0 and high < count:
        ends = np.quantile(times, [(low - 1) / (count - 1), high / (count - 1)])
        estimate = Estimate(estimate.value, *map(float, ends))
    return Result(estimate, count, "cases", "number", None, details=_machine())


def _seconds_to_solve(scores: TaskScores, spent: Generations) -> Result:
    """For each problem that some pass solved, the time of its passes up to that one."""
    items = []
    seconds = [
        {request.name: request.timing.get("seconds", 0) for request in one_pass}
        for one_pass in spent.expenses
    ]
    for case in scores.cases:
        values = [score.value for score in case.scores]
        if 1 in values:
            needed = values.index(1) + 1
            taken = math.fsum(one_pass[case.id] for one_pass in seconds[:needed])
            items.append(Item(case.id, taken, None, {"passes_needed": needed}))
    if not items:
        raise NotApplicable("it solved no problem")
    return from_items(items, "solved problems", higher_is_better=None, details=_machine())


def _ratio(sums: Any, sizes: Any, ceiling: float) -> Estimate:
    value = float(sums.sum() / sizes.sum())
    if len(sums) < 2 or not (variance := clustered_variance(sums, sizes)):
        return Estimate(value)
    spread = student(len(sums)) * math.sqrt(variance)
    return Estimate(value, max(0, value - spread), min(ceiling, value + spread))


def _machine() -> dict[str, Any]:
    from pytest_rukh._core.machine.memory import hardware

    return {"hardware": hardware()}
