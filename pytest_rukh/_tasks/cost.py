"""What a task cost a model: time, speed and memory."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pytest_rukh._errors import NotApplicable
from pytest_rukh._measure.result import Result, Scale
from pytest_rukh._stats.intervals import Estimate, clustered_variance, student
from pytest_rukh._text.generations import Spent

# The server's names for what is counted, and for what it is divided by.
_RATIOS = {
    "prompt_speed": ("prompt_n", "prompt_ms"),
    "generation_speed": ("predicted_n", "predicted_ms"),
    "draft_acceptance": ("draft_n_accepted", "draft_n"),
}
COSTS = ("seconds", "prompt_speed", "generation_speed", "memory_mb", "draft_acceptance")


def cost(quantity: str, spent: Sequence[Spent], facts: dict[str, Any]) -> Result:
    """No direction is better by default, so that a slower day is never taken for a regression."""
    details: dict[str, Any] = {"hardware": spent[0]["hardware"]}
    if quantity == "seconds":
        seconds = math.fsum(shard["seconds"] for shard in spent)
        return Result(Estimate(seconds), 1, "run", "number", None, details=details)
    if quantity == "memory_mb":
        if not (peaks := [peak for shard in spent if (peak := shard["peak_memory"])]):
            raise NotApplicable("memory is read only from a server that the suite starts")
        kind, size = max(peaks, key=lambda peak: peak[1])
        details |= {"memory": kind, "context": facts.get("context")}
        return Result(Estimate(round(size / 1e6)), 1, "run", "number", None, details=details)
    counted, per = _RATIOS[quantity]
    drafts = quantity == "draft_acceptance"
    timings = [timing for shard in spent for timing in shard["timings"] if timing.get(per)]
    # One token takes no step of its own, and llama.cpp reports it at a million a second.
    if not (timings := [t for t in timings if drafts or t.get(counted, 0) > 1]):
        raise NotApplicable("no tokens were drafted" if drafts else "no server reported its speed")
    sums, sizes = (np.array([t.get(name, 0) for t in timings], float) for name in (counted, per))
    estimate = _ratio(sums, sizes if drafts else sizes / 1000, 1 if drafts else math.inf)
    details["tokens"] = int((sizes if drafts else sums).sum())
    details["cached_tokens"] = int(sum(timing.get("cache_n", 0) for timing in timings))
    details |= {"drafting": facts.get("drafting")} if drafts else {}
    flag = "the prompt cache was on" if details["cached_tokens"] else None
    scale: Scale = "rate" if drafts else "number"
    return Result(estimate, len(timings), "requests", scale, None, details=details, flag=flag)


def _ratio(sums: Any, sizes: Any, ceiling: float) -> Estimate:
    value = float(sums.sum() / sizes.sum())
    if len(sums) < 2 or not (variance := clustered_variance(sums, sizes)):
        return Estimate(value)
    spread = student(len(sums)) * math.sqrt(variance)
    return Estimate(value, max(0, value - spread), min(ceiling, value + spread))
