"""The verdict on an export, from how it agrees with its source on moves or on tokens."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from pydantic import Field

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.result import Item, Result, as_mean_loss, from_items
from pytest_rukh._core.results.rounding import Drift, Rounding, mean_kl
from pytest_rukh._models.context import ModelUnderTest
from pytest_rukh._suite.fields import Section

M = TypeVar("M", bound=ModelUnderTest)
NEEDS_PROBABILITIES = "it needs probabilities from both the export and its source"
_DECLARE_IT = "If it is rounded further than its file shows, give its `precision`"
_WRECKED = Rounding("int8")  # the coarsest precision that is rounded a second time


class Parity(Section):
    games: int = Field(default=200, ge=0, multiple_of=2)
    wide_margin: float = Field(default=1.5, gt=0)  # it counts only where a suite gives it

    def fault_in_one(self, one: Drift) -> str | None:
        if "wide_margin" not in self.model_fields_set or one["margin"] < self.wide_margin:
            return None
        return f"a move changed at a margin of {one['margin']:.2f}, which is over `wide_margin`"


class Agreement(NamedTuple):
    """What the two said in one position. There is no ``drift`` without probabilities."""

    place: str
    source: str
    export: str
    drift: Drift | None

    def __str__(self) -> str:
        change = "" if self.source == self.export else f", where {self.source} became {self.export}"
        return f"in {self.place}{change}"

    def item(self, position: Item) -> Item:
        """Whether they agree, as an item with the id, group and evidence of ``position``."""
        evidence = {**position.evidence, "source": self.source, "export": self.export}
        for key in "kl", "margin", "largest_difference":
            evidence[key] = dict(self.drift or {}).get(key)
        return Item(position.id, float(self.source == self.export), position.group, evidence)


def source_of(model: M) -> M:
    if not (source := model.context.suite.models[model.name].export_of):
        raise NotApplicable("it is not declared `export_of` another model")
    return model.other(source)


def _fault(
    settings: Parity, rounding: Rounding, found: Sequence[Agreement], *, is_exact: bool
) -> str | None:
    drifts = [(one.drift, one) for one in found if one.drift]
    if not drifts:
        flips = [one for one in found if one.source != one.export]
        fault = rounding.fault_in_choices(len(flips), len(found)) if is_exact else None
        return fault and f"{fault}; for example {flips[0]}. {_DECLARE_IT}"
    if fault := rounding.fault_in([its for its, _ in drifts]):
        _, worst = max(drifts, key=lambda pair: pair[0]["kl"])
        return f"{fault}; it differs most {worst}" + ("" if rounding.own_kl else f". {_DECLARE_IT}")
    widest, place = max(drifts, key=lambda pair: pair[0]["margin"])
    fault = settings.fault_in_one(widest)
    return fault and f"{fault}, {place}"


def _damage(rounding: Rounding, drifts: Sequence[Drift], *, has_a_fault: bool) -> str | None:
    """Why its own rounding has made another model of it, if it has."""
    if not rounding.own_kl or not drifts:
        return None
    kl, most = mean_kl(drifts), _WRECKED.allowed_kl(len(drifts))
    if kl <= most or (has_a_fault and rounding.own_kl <= most):
        return None
    return (
        f"its mean KL divergence is {kl:.2g}, and a usable export stays under {most:.2g}. "
        f"Rounding to {rounding.precision} wrecks this model: a second rounding moves it by "
        f"{rounding.own_kl:.2g}. Round it more finely, or accept the loss with `precision: int4`"
    )


def with_its_verdict(
    model: ModelUnderTest,
    rounding: Rounding,
    found: Sequence[Agreement],
    items: Sequence[Item],
    *,
    is_exact: bool,
    known_fault: str | None = None,
) -> Result:
    """The share that agree. Changed choices alone show a fault only if both are ``is_exact``."""
    source, settings = source_of(model), model.context.suite.evals.settings("parity", Parity)
    result = from_items(items, "positions", repeatable=source.facts["repeatable"])
    flips = [{"id": item.id, **item.evidence} for item in items if not item.value]
    flips.sort(key=lambda flip: -(flip["margin"] or 0))
    drifts = [one.drift for one in found if one.drift]
    fault = known_fault or _fault(settings, rounding, found, is_exact=is_exact)
    verdict, failure, flag = "same moves", None, None
    if damage := _damage(rounding, drifts, has_a_fault=bool(fault)):
        verdict, failure = "damaged", f"damaged: {damage}"
    elif fault:
        verdict, failure = "broken", f"broken: {fault}"
    elif flips:
        verdict = "rounding" if drifts else "unknown without logits"
    usual = Rounding(rounding.precision)
    if not failure and drifts and mean_kl(drifts) > usual.allowed_kl(len(drifts)):
        flag = f"rounding harms it more than {usual.precision} usually does"
    details = {
        "source": source.name,
        "verdict": verdict,
        "precision": rounding.precision,
        "kl_of_a_second_rounding": rounding.own_kl,
        "allowed_kl": rounding.allowed_kl(len(found)),
        "largest_logit_difference": max(
            (one["largest_difference"] for one in drifts), default=None
        ),
        "flipped": len(flips),
        "widest_flips": flips[:50],
    }
    return dataclasses.replace(result, details=details, failure=failure, flag=flag)


def mean_divergence(model: ModelUnderTest, agreed: Sequence[Item]) -> Result:
    """The mean KL divergence, from the items of `Agreement.item`."""
    items = [dataclasses.replace(one, value=one.evidence["kl"]) for one in agreed]
    items = [one for one in items if one.value is not None]
    if not items:
        raise NotApplicable(NEEDS_PROBABILITIES)
    result = from_items(items, "positions", repeatable=source_of(model).facts["repeatable"])
    return as_mean_loss(result, math.inf)
