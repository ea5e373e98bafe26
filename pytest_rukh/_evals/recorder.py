"""The ``rukh_record`` fixture."""

import dataclasses
import enum
import math
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import Any, SupportsFloat

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._core.results.result import Item, Result, from_items
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._evals.declarations import Eval


class _Unsaid(enum.Enum):
    AS_DECLARED = enum.auto()


class Recorder:
    """Files a measurement under the test's model and sampling, for the gates and the report."""

    def __init__(self, declared: Eval | None = None) -> None:
        self._declared = declared
        self._results: dict[str, Result] = {}

    def __call__(
        self,
        metric: str,
        value: Result | Iterable[Item | SupportsFloat] | SupportsFloat,
        *,
        low: float | None = None,
        high: float | None = None,
        n: int | None = None,
        higher_is_better: bool | _Unsaid | None = _Unsaid.AS_DECLARED,
        details: Mapping[str, Any] | None = None,
    ) -> Result:
        """Items, or plain scores, get their mean and its interval. A lone number brings its own."""
        if not re.fullmatch(r"[^\x00-\x1f*]{1,200}", metric):
            raise MeasurementError(f"{metric!r} cannot name a metric")
        if metric in self._results:
            raise MeasurementError(f"{metric} is recorded twice in one test")
        result = _as_result(metric, value, low, high, n)
        declared = self._declared.metric(metric) if self._declared else None
        if not isinstance(higher_is_better, _Unsaid):
            result = dataclasses.replace(
                result, higher_is_better=higher_is_better, states_direction=True
            )
        elif declared and declared.higher_is_better is not True:
            result = dataclasses.replace(result, higher_is_better=declared.higher_is_better)
        if details:
            result = dataclasses.replace(result, details={**result.details, **details})
        self._results[metric] = result
        return result


def _as_result(
    metric: str, value: Any, low: float | None, high: float | None, n: int | None
) -> Result:
    if isinstance(value, Result):
        return value
    if isinstance(value, numbers.Real) or getattr(value, "ndim", None) == 0:
        return _single(float(value), low, high, n)
    if not isinstance(value, Iterable) or isinstance(value, str | Mapping):
        raise MeasurementError(f"{metric}: expected a number or items, not {value!r:.60}")
    if (low, high, n) != (None, None, None):
        raise MeasurementError("low, high and n go with a single number, not with items")
    return from_items([_item(index, given) for index, given in enumerate(value, 1)])


def _item(index: int, given: Item | SupportsFloat) -> Item:
    if not isinstance(given, Item):
        return Item(str(index), float(given))
    group = None if given.group is None else str(given.group)
    return dataclasses.replace(given, id=str(given.id), value=float(given.value), group=group)


def _single(value: float, low: float | None, high: float | None, n: int | None) -> Result:
    low, high = (None if end is None else float(end) for end in (low, high))
    ends = [number for number in (low, value, high) if number is not None]
    if not all(map(math.isfinite, ends)) or ends != sorted(ends):
        raise MeasurementError(f"expected finite numbers with low <= value <= high, not {ends}")
    reason = "recorded as one value, with no interval" if len(ends) == 1 else None
    return Result(Estimate(value, low, high), None if n is None else int(n), reason=reason)
