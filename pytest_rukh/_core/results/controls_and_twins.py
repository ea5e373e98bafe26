"""What a negative control, or a twin run, makes of any metric's results."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Set
from typing import NamedTuple

import scipy

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.difference import contrast
from pytest_rukh._core.results.result import Item, Result, Scale, from_items
from pytest_rukh._core.stats.intervals import Estimate, Z, clustered_variance, group_totals
from pytest_rukh._core.stats.paired import binomial_tails, independent_difference

# A report holds dozens of controls, so each may cry wolf only once in a thousand.
SURPRISE = 0.001
_TOO_EASY = 0.9
_ROUNDING = 1e-6  # probabilities are stored as 32-bit floats
# An honest twin then fails once in a hundred runs, at about 2.6 standard errors.
_BEYOND_NOISE = 0.01


def has_targets(result: Result) -> bool:
    return bool(result.items) and all(item.chance for item in result.items)


class _AgainstChance(NamedTuple):
    """A result as a control, and how likely luck is to score as low, and as high."""

    control: Result
    chance: float
    p_as_low: float
    p_as_high: float


def _against_chance(result: Result) -> _AgainstChance:
    chances = [item.chance() for item in result.items if item.chance]
    chance = math.fsum(chances) / len(result.items)
    if result.scale == "rate":
        hits = round(math.fsum(item.value for item in result.items))
        as_low, as_high = binomial_tails(hits, len(result.items), min(chance, 1))
    else:
        as_low, as_high = _student_tails(result, chances)
    details = {"chance": chance, "p_above_chance": as_high}
    control = Result(result.estimate, result.n, result.unit, result.scale, None, details=details)
    return _AgainstChance(control, chance, as_low, as_high)


def _student_tails(result: Result, chances: list[float]) -> tuple[float, float]:
    excess = [item.value - chance for item, chance in zip(result.items, chances, strict=True)]
    sums, sizes = group_totals(excess, [item.cluster for item in result.items])
    mean = float(sums.sum() / sizes.sum())
    if len(sums) < 2 or abs(mean) < _ROUNDING:
        return 1.0, 1.0
    error = max(math.sqrt(clustered_variance(sums, sizes)), _ROUNDING)
    as_low = float(scipy.special.stdtr(len(sums) - 1, mean / error))
    return as_low, 1 - as_low


def _written(value: float | None, result: Result) -> str:
    return f"{value:.1%}" if result.scale == "rate" else f"{value:.4g}"


def shuffled(result: Result) -> Result:
    """The control made of a result that was scored against permuted targets."""
    control, chance, as_low, as_high = _against_chance(result)
    failure = None
    if chance > _TOO_EASY and result.scale == "rate" and result.higher_is_better is not False:
        failure = f"the scorer accepts {chance:.0%} of all possible targets, so it tells nothing"
    elif min(as_low, as_high) < SURPRISE / 2:
        score = f"{_written(result.value, result)} on shuffled labels"
        failure = f"{score}, and chance is {_written(chance, result)}"
        failure += ": the scorer does not depend on the target as it should"
    return dataclasses.replace(control, failure=failure)


def blind(result: Result, name: str) -> Result:
    """The control made of a blind baseline's result."""
    control, chance, as_low, as_high = _against_chance(result)
    as_good = as_low if result.higher_is_better is False else as_high
    level = f"the chance level of {_written(chance, result)}"
    shortcut = f"a shortcut in the data: the {name} baseline beats {level}"
    return dataclasses.replace(control, flag=shortcut if as_good < SURPRISE else None)


def margin(model: Result, baselines: Mapping[str, Result]) -> Result:
    """The model's score less that of the baseline that does best on the same items."""
    better = -1 if model.higher_is_better is False else 1
    leads = {name: contrast(result, model) for name, result in baselines.items()}
    best = min(leads, key=lambda name: better * (leads[name].difference.estimate.value or 0))
    lead = leads[best].difference
    beats = lead.is_real() and better * (lead.estimate.value or 0) > 0
    theirs, notes = baselines[best].basis, []
    if model.basis and theirs and model.basis != theirs:
        notes.append(f"the model {model.basis}, but the baseline {theirs}")
    return Result(
        lead.estimate,
        leads[best].n,
        model.unit,
        model.scale,
        details={"baseline": best, "p": lead.p, "test": lead.method},
        notes=notes,
        flag=None if beats else f"does not beat the {best} baseline",
    )


def own(model: Result | None, control: Result, name: str) -> Result:
    """The control made of the result of what an eval put in the model's place."""
    plain = Result(
        control.estimate, control.n, control.unit, control.scale, None, reason=control.reason
    )
    if not model or model.higher_is_better is None:
        return plain
    try:
        lead = margin(model, {name: control})
    except NotApplicable as reason:
        return dataclasses.replace(
            plain, flag=f"is not shown to beat the {name} baseline: {reason}"
        )
    details = {**lead.details, "lead": lead.estimate._asdict()}
    return dataclasses.replace(plain, flag=lead.flag, details=details)


def part(result: Result, ids: Set[str], *, inside: bool) -> Result:
    items = [item for item in result.items if (item.id in ids) == inside]
    if not items:
        raise NotApplicable(f"{'none' if inside else 'all'} of the {result.unit} were in training")
    found = from_items(items, result.unit)
    scale = result.scale if result.scale in ("rate", "number") else found.scale
    return dataclasses.replace(found, scale=scale, items=(), higher_is_better=None)


def _as_twin(first: Result, second: Result, estimate: Estimate, **details: object) -> Result:
    scale: Scale = "match" if first.scale == "ladder" else first.scale
    values = {"first": first.estimate.value, "second": second.estimate.value}
    reason = "one of the two is only a bound" if estimate.value is None else None
    return Result(
        estimate, first.n, first.unit, scale, None, details=values | details, reason=reason
    )


def twin(first: Result, second: Result, *, repeatable: bool) -> Result:
    if repeatable and first.repeatable:
        difference = _first_difference(first, second)
        change = independent_difference(first.estimate, second.estimate).estimate.value
        estimate = Estimate(change) if difference else Estimate(0.0, 0.0, 0.0)
        failure = f"it should repeat exactly, but {difference}" if difference else None
        result = _as_twin(first, second, estimate, identical=not difference)
    else:
        noisy = contrast(first, second).difference
        failure = f"the two runs differ beyond noise ({noisy.evidence()})"
        failure = failure if noisy.is_real(_BEYOND_NOISE) else None
        result = _as_twin(first, second, noisy.estimate, p=noisy.p, test=noisy.method)
    return dataclasses.replace(result, failure=failure)


def _first_difference(first: Result, second: Result) -> str | None:
    if first.items and all("replies" in item.evidence for item in first.items):
        # Kept replies may have been weighed beside other prompts, or by more threads.
        records = ([(i.id, i.value, dict(i.evidence)) for i in r.items] for r in (first, second))
        if _is_rounding(*records):
            return None
    for old, new in itertools.zip_longest(first.items, second.items):
        if _without_log(old) != _without_log(new):
            return f"item {(old or new).id} differs: {_what_differs(old, new)}"
    if first.estimate != second.estimate:
        return f"it gave {first.estimate.value} and then {second.estimate.value}"
    return None


def _is_rounding(old: object, new: object) -> bool:
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=1e-4, abs_tol=1e-4)
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_is_rounding(old[key], new[key]) for key in old)
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_is_rounding, old, new))
    return old == new


def _without_log(item: Item | None) -> Item | None:
    """The item without what a test runner printed, which holds its own timings."""
    return item and dataclasses.replace(item, evidence={**item.evidence, "log": None})


def _what_differs(old: Item | None, new: Item | None) -> str:
    if not old or not new or old.id != new.id:
        return "only one run has it"
    before, after = ({**item.evidence, "log": None, "value": item.value} for item in (old, new))
    key = next((key for key in before | after if before.get(key) != after.get(key)), "group")
    place = f" in {before['fen']}" if before.get("fen") else ""
    return f"{key} was {str(before.get(key))[:200]} and then {str(after.get(key))[:200]}{place}"


def noise(first: Result, reseeded: Result) -> Result:
    """How far the number moved. ``floor`` is how far 95 % of such moves reach."""
    errors = first.estimate.standard_error, reseeded.estimate.standard_error
    floor = None
    if first.items and first.items == reseeded.items:
        return _as_twin(first, reseeded, Estimate(0.0, 0.0, 0.0), floor=0.0)  # no seed is involved
    if errors[0] is not None and errors[1] is not None:
        floor = Z * math.hypot(errors[0], errors[1])
    moved = independent_difference(first.estimate, reseeded.estimate).estimate
    return _as_twin(first, reseeded, moved, floor=floor)
