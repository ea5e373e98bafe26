"""Tokens and money, for tasks and for chess alike."""

import dataclasses
import functools
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pytest_rukh._core.errors import MeasurementError, NotApplicable
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.store.jobs import Job
from pytest_rukh._models.context import RunContext
from pytest_rukh._models.language.base import LanguageModel, Usage
from pytest_rukh._models.language.cached import CachedModel, Expense
from pytest_rukh._suite.model_spec import ModelSpec
from pytest_rukh._suite.served_spec import Price, ServedSpec

T = TypeVar("T")
Bill = dict[str, Sequence[Usage]]  # by request, so that one that occurs twice counts once
USAGE_COSTS = (*Usage._fields, "money")


def price_of(spec: ModelSpec) -> Price | None:
    return spec.price if isinstance(spec, ServedSpec) else None


def bill_of(expenses: Iterable[Expense]) -> Bill:
    return {expense.key: expense.usages for expense in expenses}


def usages_in(bill: Bill) -> list[Usage]:
    return [Usage(*usage) for usages in bill.values() for usage in usages]


def _take_bill(model: LanguageModel) -> Bill:
    if not isinstance(model, CachedModel):
        return {uuid.uuid4().hex: [usage] for usage in model.take_usage()}
    bill, model.expenses = bill_of(model.expenses), []
    return bill


def with_receipt(
    job: Job[T], context: RunContext, models: Mapping[str, Callable[[], LanguageModel]]
) -> Job[T]:
    """The same job, which also leaves these models' bills in the store, in this order."""
    _payers(context)[digest(job.key)] = list(models)

    def compute() -> T:
        opened = [open_model() for open_model in models.values()]
        for model in opened:
            _take_bill(model)
        result = job.compute()
        context.store.get(_receipt(job, lambda: [*map(_take_bill, opened)]))
        return result

    return dataclasses.replace(job, compute=compute)


def billed(context: RunContext, name: str, jobs: Iterable[Job[Any]]) -> list[Usage]:
    """What these finished jobs asked of one model."""

    def lost() -> list[Bill]:
        raise MeasurementError("the store has lost a count of tokens; run with --rukh-fresh")

    total = Bill()
    for job in jobs:
        if name in (names := _payers(context).get(digest(job.key), [])):
            total |= context.store.get(_receipt(job, lost))[names.index(name)]
    return usages_in(total)


def _payers(context: RunContext) -> dict[str, list[str]]:
    return context.remember("payers", dict)


def _receipt(job: Job[Any], compute: Callable[[], list[Bill]]) -> Job[list[Bill]]:
    return Job({"receipt": job.key}, compute, job.this_run_only)


def usage_cost(quantity: str, usages: Sequence[Usage], price: Price | None) -> Result:
    """The total of all requests, whichever run paid for them. A partial count is no total."""
    total = functools.reduce(Usage.plus, usages, Usage(0, 0, 0))
    details: dict[str, object] = {"requests": len(usages)}
    if quantity != "money":
        value = getattr(total, quantity)
    elif not price:
        raise NotApplicable("it has no `price`")
    else:
        value, details["price"] = total.cost(price), price.model_dump()
    if value is None:
        raise NotApplicable("the model does not report these tokens for every request")
    return Result(Estimate(value), 1, "run", "number", None, details=details)
