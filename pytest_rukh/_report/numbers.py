"""How numbers are written for people."""

import math

from pytest_rukh._core.results.result import Scale
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._report.schema import Comparison, Measurement


def number(value: float, scale: Scale, *, signed: bool = False) -> str:
    sign = "+" if signed or scale == "match" else ""
    if scale == "rate":
        percent = 100 * value
        if not signed and percent != 100 and round(percent, 1) == 100:
            return f"{math.floor(percent * 100) / 100:.2f}"  # nearly all must not read as all
        precision = ".1f" if round(percent, 1) or not percent else ".1g"
        text = f"{percent:{sign}{precision}}"
    elif scale == "number" and abs(value) < 1000:
        text = f"{value:{sign}.4g}"
    else:
        text = f"{round(value):{sign}}"
    return text.lstrip("+-") if float(text) == 0 else text


def with_interval(estimate: Estimate, scale: Scale, *, signed: bool = False) -> str:
    value, low, high = (x if x is None else number(x, scale, signed=signed) for x in estimate)
    unit = "" if scale != "rate" else " pts" if signed else " %"
    if value is None:
        return f"> {low}{unit}" if low else f"< {high}{unit}" if high else "no estimate"
    if estimate.low == estimate.high:
        return f"{value}{unit}"
    if low is None or high is None:
        return f"{value}{unit} ({f'over {low}' if low else f'under {high}'})"
    joint = " to " if signed or scale == "match" or low.startswith("-") else "–"
    return f"{value}{unit} ({low}{joint}{high})"


def value_text(measurement: Measurement) -> str:
    if measurement.status != "measured":
        return measurement.status
    return with_interval(measurement.estimate, measurement.scale, signed=measurement.about.signed)


def change_text(change: Comparison) -> str:
    difference = Estimate(change.difference, change.low, change.high)
    return with_interval(difference, change.scale, signed=True)


def plus_or_minus(size: float | None, scale: Scale) -> str:
    if size is None:
        return "unknown"
    return "±" + with_interval(Estimate(size), scale, signed=True).lstrip("+")
