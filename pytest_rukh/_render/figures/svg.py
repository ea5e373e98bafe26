"""Three kinds of chart as SVG, with axes and a key: intervals, lines and stacked bars."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree import ElementTree

from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._render.layout import printable
from pytest_rukh._report.numbers import with_interval

WIDTH, RIGHT, TOP = 420, 400, 40
_KEY_LINE, _KEY_LEFT, _SWATCH, _KEY_GAP = 16, 12, 19, 14
_LINE_HEIGHT, _MOST_FOR_LABELS, _AXIS_WIDTH, _PLOT_BOTTOM = 20, 220, 48, 200
_DASH = 5
Scale = Callable[[float], float]


class KeyEntry(NamedTuple):
    text: str
    colour: str = "currentColor"
    dashed: bool = False


class Canvas:
    """An SVG being drawn. Under the plot's ``bottom`` come the horizontal axis and the key."""

    def __init__(self, title: str, left: float, bottom: float, key: Sequence[KeyEntry]) -> None:
        self.left, self.bottom = left, bottom
        places = _key_places(key)
        height = bottom + 38 + _KEY_LINE * len({line for _, line in places})
        self._root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
        self._root.attrib |= {"viewBox": f"0 0 {WIDTH} {height:g}", "fill": "currentColor"}
        self._root.attrib |= {"font-family": "system-ui, sans-serif", "font-size": "11"}
        self.add("title", title)
        self.add("text", clipped(title, WIDTH * 0.78), x=4, y=16, font_size=13, font_weight=600)
        for entry, (x, line) in zip(key, places, strict=True):
            y = bottom + 46 + _KEY_LINE * line
            style = {"stroke_dasharray": "3"} if entry.dashed else {"stroke_width": 8}
            self.line((x, y - 4), (x + 14, y - 4), colour=entry.colour, **style)
            self.text(entry.text, RIGHT - _KEY_LEFT - _SWATCH, x=x + _SWATCH, y=y)

    def add(self, tag: str, text: str = "", /, **attributes: object) -> None:
        """Adds an element. The attribute ``hover`` is what a pointer shows."""
        element = ElementTree.SubElement(self._root, tag)
        element.text = printable(text)
        if hover := attributes.pop("hover", None):
            ElementTree.SubElement(element, "title").text = printable(str(hover))
        for name, value in attributes.items():
            written = f"{value:.5g}" if isinstance(value, float) else str(value)
            element.set(name.replace("_", "-"), written)

    def text(self, text: str, room: float, **attributes: object) -> None:
        shown = clipped(text, room)
        self.add("text", shown, hover=shown != text and text, **attributes)

    def line(
        self, *points: tuple[float, float], colour: str = "currentColor", **more: object
    ) -> None:
        path = "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self.add("path", d=path, fill="none", stroke=colour, **more)

    def x_axis(self, values: Sequence[float], name: str) -> Scale:
        ticks = _ticks(min(values), max(values))
        scale = _linear(ticks, self.left, RIGHT)
        self._mark_across([(scale(tick), _tick_text(tick)) for tick in ticks], name)
        return scale

    def x_labels(self, labels: Sequence[str], name: str) -> Scale:
        """Draws an axis of labels. The first is at 0, the second at 1, and so on."""
        scale = _linear([-0.5, len(labels) - 0.5], self.left, RIGHT)
        step = math.ceil(len(labels) / 12)
        room = (RIGHT - self.left) * step / len(labels) * 1.1  # their font is smaller
        marks = [(scale(place), clipped(label, room)) for place, label in enumerate(labels)]
        self._mark_across(marks[::step], name)
        return scale

    def y_axis(self, values: Sequence[float], unit: str) -> Scale:
        ticks = _ticks(min(values), max(values))
        scale = _linear(ticks, self.bottom, TOP)
        for tick in ticks:
            self.line((self.left, scale(tick)), (RIGHT, scale(tick)), opacity=0.15)
            self.add(
                "text", _tick_text(tick), x=self.left - 6, y=scale(tick) + 4, text_anchor="end"
            )
        self.add("text", clipped(unit, RIGHT), x=4, y=TOP - 10, opacity=0.7)
        return scale

    def label(self, text: str, y: float) -> None:
        self.text(text, self.left - 10, x=self.left - 8, y=y + 4, text_anchor="end")

    def svg(self) -> str:
        return ElementTree.tostring(self._root, encoding="unicode")

    def _mark_across(self, marks: Sequence[tuple[float, str]], name: str) -> None:
        for x, text in marks:
            self.line((x, TOP - 8), (x, self.bottom), opacity=0.15)
            self.add("text", text, x=x, y=self.bottom + 14, text_anchor="middle", font_size=10)
        self.add("text", name, x=RIGHT, y=self.bottom + 29, text_anchor="end", opacity=0.7)


def _width(text: str) -> float:
    """A text's width in the widest of the usual fonts, since the reader's is not known."""
    widths = {**dict.fromkeys("fijlrt.,:;-()I' ", 4.6), **dict.fromkeys("mwMW@%…", 11)}
    usual = (8.6 if letter.isupper() else 7 if letter.isascii() else 11 for letter in text)
    return sum(map(widths.get, text, usual))


def clipped(text: str, room: float) -> str:
    """A text cut to fit. It loses its middle, since checkpoints' names differ at their ends."""
    shown, half = text, min(len(text) // 2, int(room / 9))
    while _width(shown) > room and half:
        shown, half = f"{text[:half]}…{text[-half:]}", half - 1
    return shown


def _key_places(key: Sequence[KeyEntry]) -> list[tuple[float, int]]:
    """Where each entry starts, and on which line. They follow each other like words."""
    places, x, line = [], float(_KEY_LEFT), 0
    for entry in key:
        width = _SWATCH + _width(entry.text)
        if x + width > RIGHT and x > _KEY_LEFT:
            x, line = _KEY_LEFT, line + 1
        places.append((x, line))
        x += width + _KEY_GAP
    return places


def _room_for(labels: Iterable[str]) -> float:
    return min(max(map(_width, labels), default=0) + 14, _MOST_FOR_LABELS)


def _in_words(estimate: Estimate) -> str:
    return with_interval(estimate, "number")


def _linear(ticks: Sequence[float], start: float, end: float) -> Scale:
    low, high = ticks[0], ticks[-1]
    return lambda value: start + (value - low) / (high - low) * (end - start)


def _ticks(low: float, high: float) -> list[float]:
    """About five round numbers that cover the range."""
    spread = high - low
    if spread <= 1e-9 * abs(high):
        spread = abs(high) or 1
    rough = spread / 5
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * multiple for multiple in (1, 2, 5, 10, 20) if power * multiple >= rough)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return [number * step for number in range(first, last + 1)]


def _tick_text(tick: float) -> str:
    return f"{tick / 1000:g}k" if 10_000 <= abs(tick) < 1e6 else f"{tick:g}"


_OPEN_END = KeyEntry("an open end: only a bound", dashed=True)


class Interval(NamedTuple):
    name: str
    colour: str
    estimate: Estimate
    seeds: Mapping[str, float] = {}


class Point(NamedTuple):
    x: float
    estimate: Estimate


@dataclass(frozen=True)
class Line:
    """One row's points. A ``fit`` is drawn in place of a line through them."""

    name: str
    colour: str
    points: Sequence[Point]
    fit: Sequence[tuple[float, float]] | None = None


@dataclass(frozen=True)
class Axes:
    """The names of two axes. With ``labels``, a point's x is its label's place among them."""

    across: str
    upward: str
    labels: Sequence[str] = ()
    diagonal: str = ""


def _known(estimates: Sequence[Estimate]) -> list[float]:
    return [end for estimate in estimates for end in estimate if end is not None]


def _is_open(estimate: Estimate) -> bool:
    return (estimate.low is None) != (estimate.high is None)


def _bottom(rows: int) -> int:
    return TOP + _LINE_HEIGHT * rows - 8


def intervals(title: str, axis: str, rows: Sequence[Interval]) -> str:
    estimates = [row.estimate for row in rows]
    key = [_OPEN_END] if any(map(_is_open, estimates)) else []
    seeds = [value for row in rows for value in row.seeds.values()]
    canvas = Canvas(title, _room_for(row.name for row in rows), _bottom(len(rows)), key)
    if seeds:
        axis += "; a ring is a seed"
    across = canvas.x_axis([*_known(estimates), *seeds], axis)
    for number, (name, colour, estimate, own) in enumerate(rows):
        y, hover = TOP + _LINE_HEIGHT * number, f"{name}: {_in_words(estimate)}"
        canvas.label(name, y)
        if estimate.low is not None or estimate.high is not None:
            start = canvas.left if estimate.low is None else across(estimate.low)
            end = RIGHT if estimate.high is None else across(estimate.high)
            style = {"stroke_width": 2, "stroke_dasharray": "3" if _is_open(estimate) else "none"}
            canvas.line((start, y), (end, y), colour=colour, hover=hover, **style)
        for seed, value in own.items():
            ring = {"r": 2, "fill": "transparent", "stroke": colour}
            canvas.add("circle", cx=across(value), cy=y - 6, hover=f"{seed}: {value:.4g}", **ring)
        if estimate.value is not None:
            canvas.add("circle", cx=across(estimate.value), cy=y, r=3.5, fill=colour, hover=hover)
    return canvas.svg()


def lines(title: str, axes: Axes, drawn: Sequence[Line]) -> str:
    points = [point for line in drawn for point in line.points]
    estimates = [point.estimate for point in points]
    key = [KeyEntry(line.name, line.colour) for line in drawn]
    if any(map(_is_open, estimates)):
        key.append(_OPEN_END)
    xs, ys = [point.x for point in points], _known(estimates)
    ys += [y for line in drawn for _, y in line.fit or ()]
    if axes.diagonal:
        key.append(KeyEntry(axes.diagonal, dashed=True))
        xs = ys = [*xs, *ys]

    canvas = Canvas(title, _AXIS_WIDTH, _PLOT_BOTTOM, key)
    upward = canvas.y_axis(ys, axes.upward)
    if axes.labels:
        across = canvas.x_labels(axes.labels, axes.across)
    else:
        across = canvas.x_axis(xs, axes.across)
    if axes.diagonal:
        ends = [(across(end), upward(end)) for end in (min(xs), max(xs))]
        canvas.line(*ends, stroke_dasharray="3", opacity=0.7)
    _draw_paths(canvas, drawn, across, upward)
    for number, line in enumerate(drawn):
        nudge = min(3, 18 / len(drawn)) * (number - (len(drawn) - 1) / 2)  # so that none is hidden
        for x, estimate in line.points:
            place = axes.labels[int(x)] if axes.labels else f"{x:.6g}"
            hover = f"{line.name}, {axes.across} {place}: {_in_words(estimate)}"
            _draw_point(canvas, line, across(x) + nudge, estimate, upward, hover)
    return canvas.svg()


def _draw_paths(canvas: Canvas, drawn: Sequence[Line], across: Scale, upward: Scale) -> None:
    """Draws the lines. Those that share a stretch take turns on it, in dashes."""
    stretches: dict[object, list[tuple[Line, Sequence[tuple[float, float]]]]] = {}
    for line in drawn:
        dots = [(x, estimate.value) for x, estimate in line.points if estimate.value is not None]
        places = [(across(x), upward(y)) for x, y in (dots if line.fit is None else line.fit)]
        for stretch in [places] if line.fit else itertools.pairwise(places):
            roughly = tuple(round(one / 2) for place in stretch for one in place)
            stretches.setdefault(roughly, []).append((line, stretch))
    for sharing in stretches.values():
        for turn, (line, points) in enumerate(sharing):
            style: dict[str, object] = {"stroke_width": 1.8, "hover": line.name}
            if turn:
                style["stroke_dasharray"] = f"{_DASH} {_DASH * (len(sharing) - 1)}"
                style["stroke_dashoffset"] = -_DASH * turn
            canvas.line(*points, colour=line.colour, **style)


def _draw_point(
    canvas: Canvas, line: Line, x: float, estimate: Estimate, upward: Scale, hover: str
) -> None:
    if estimate.low is not None or estimate.high is not None:
        bottom = canvas.bottom if estimate.low is None else upward(estimate.low)
        top = TOP if estimate.high is None else upward(estimate.high)
        style = {"opacity": 0.55 if line.fit is None else 0.2, "hover": hover}
        dashes = "3" if _is_open(estimate) else "none"
        canvas.line((x, bottom), (x, top), colour=line.colour, stroke_dasharray=dashes, **style)
    if estimate.value is not None:
        canvas.add("circle", cx=x, cy=upward(estimate.value), r=2.6, fill=line.colour, hover=hover)


def bars(
    title: str, axis: str, rows: Mapping[str, Mapping[str, float]], colours: Mapping[str, str]
) -> str:
    """A bar for each row, stacked in the order of ``colours``."""
    used = [part for part in colours if any(row.get(part) for row in rows.values())]
    key = [KeyEntry(part, colours[part]) for part in used]
    canvas = Canvas(title, _room_for(rows), _bottom(len(rows)), key)
    across = canvas.x_axis([0, *(sum(row.values()) for row in rows.values())], axis)
    for number, (name, row) in enumerate(rows.items()):
        y = TOP + _LINE_HEIGHT * number
        canvas.label(name, y)
        start = 0.0
        for part in filter(row.get, used):
            width = across(start + row[part]) - across(start)
            style = {"fill": colours[part], "hover": f"{name}, {part}: {row[part]:.6g} {axis}"}
            canvas.add("rect", x=across(start), y=y - 7, width=width, height=14, **style)
            start += row[part]
    return canvas.svg()
