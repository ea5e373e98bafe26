"""What a metric yields, before it is gated and filed under a model."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pytest_rukh._core.errors import MeasurementError, NotApplicable
from pytest_rukh._core.stats.intervals import (
    Estimate,
    is_binary,
    loss_estimate,
    mean_estimate,
    rate_estimate,
)

Scale = Literal["rate", "number", "ladder", "match"]
_NO_SPREAD = "no spread to make an interval from"


@dataclass(frozen=True, slots=True)
class Item:
    """One scored thing. Items that share a ``group``, such as a game, are not independent.

    ``chance`` gives the value to expect if the target were drawn at random.
    """

    id: str
    value: float
    group: str | None = None
    evidence: Mapping[str, Any] = field(default_factory=dict)
    chance: Callable[[], float] | None = field(default=None, compare=False, repr=False)

    @property
    def cluster(self) -> str:
        return self.id if self.group is None else self.group


@dataclass(frozen=True)
class Result:
    """A measured ``value``, its 95 % interval from ``low`` to ``high``, and its sample size ``n``.

    A ``flag`` warns and can be gated; a ``failure`` fails the test whatever the gates.
    ``method`` names whatever shapes this result alone, so that unlike ones are not compared.
    """

    estimate: Estimate
    n: int | None
    unit: str = "items"
    scale: Scale = "number"
    higher_is_better: bool | None = True
    items: Sequence[Item] = field(default=(), repr=False)
    details: Mapping[str, Any] = field(default_factory=dict, repr=False)
    reason: str | None = None
    notes: Sequence[str] = ()
    flag: str | None = None
    failure: str | None = None
    repeatable: bool = True
    method: str | None = None
    pgn: str | None = field(default=None, repr=False)
    # Of its judge, where an eval has several. Otherwise the eval's own counts.
    version: int | None = None
    # What makes it easier or harder than the same metric of another model, such as a mask.
    basis: str | None = None
    # Why its sample is too small a part of what was asked for to pass a gate.
    shortfall: str | None = None
    # Whether its test gave ``higher_is_better``, which a gate then cannot reverse.
    states_direction: bool = False

    @property
    def value(self) -> float | None:
        return self.estimate.value

    @property
    def low(self) -> float | None:
        return self.estimate.low

    @property
    def high(self) -> float | None:
        return self.estimate.high


def estimate_of(items: Sequence[Item]) -> Estimate:
    values, groups = [item.value for item in items], [item.cluster for item in items]
    return (rate_estimate if is_binary(values) else mean_estimate)(values, groups)


def from_items(items: Sequence[Item], unit: str = "items", **more: Any) -> Result:
    """The mean, with an interval over the groups."""
    if not items:
        raise NotApplicable(f"there are no {unit} to score")
    if len({item.id for item in items}) < len(items):
        raise MeasurementError("two items have the same id")
    for item in items:
        if not math.isfinite(item.value):
            raise MeasurementError(f"item {item.id} has the value {item.value}")
    estimate = estimate_of(items)
    return Result(
        estimate,
        len(items),
        unit,
        "rate" if is_binary([item.value for item in items]) else "number",
        items=items,
        reason=_NO_SPREAD if estimate.low is None else None,
        **more,
    )


def as_mean_loss(result: Result, most: float) -> Result:
    """The result as a mean of items that are mostly small, and now and then up to ``most``."""
    values, groups = [one.value for one in result.items], [one.cluster for one in result.items]
    estimate = loss_estimate(values, groups, most)
    reason = _NO_SPREAD if estimate.low is None else None
    return replace(result, estimate=estimate, scale="number", reason=reason)


def perplexity_of(log_loss: Result) -> Result:
    """The exponential of a log-loss. It is no mean of items, so it has none."""
    estimate = Estimate(*(None if end is None else math.exp(end) for end in log_loss.estimate))
    return replace(log_loss, estimate=estimate, items=(), details={"exp_of": "log_loss"})


def breakdown(items: Sequence[Item], key: str) -> dict[str, dict[str, float | None]]:
    """The estimate for each value of one field of the evidence."""
    parts = defaultdict(list)
    for item in items:
        parts[str(item.evidence[key])].append(item)
    return {
        name: estimate_of(part)._asdict() | {"n": len(part)} for name, part in sorted(parts.items())
    }
