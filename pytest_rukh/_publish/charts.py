"""Three kinds of chart as SVG. Text and axes take the page's colour, light or dark."""

import math
from collections.abc import Callable, Mapping, Sequence
from xml.etree import ElementTree

from pytest_rukh._report.layout import printable
from pytest_rukh._stats.intervals import Estimate

_WIDTH, _RIGHT, _TOP, _LINE, _LABELS = 420, 400, 40, 20, 130
_COLOURS = ("#2f7fc1", "#e69f00", "#cc79a7", "#8c8c8c", "#d55e00", "#56b4e9", "#a08a3c")
_GOOD = {"right": "#009e73", "passed": "#009e73"}
Scale = Callable[[float], float]


class _Canvas:
    def __init__(self, title: str, height: float) -> None:
        self.root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
        self.root.attrib |= {"viewBox": f"0 0 {_WIDTH} {height:g}", "fill": "currentColor"}
        self.root.attrib |= {"font-family": "system-ui, sans-serif", "font-size": "11"}
        self.add("title", title)
        self.add("text", _clipped(title, 58), x=4, y=16, font_size=13, font_weight=600)

    def add(self, tag: str, text: str = "", /, **attributes: object) -> None:
        element = ElementTree.SubElement(self.root, tag)
        element.text = printable(text)
        for name, x in attributes.items():
            element.set(name.replace("_", "-"), f"{x:.5g}" if isinstance(x, float) else str(x))

    def line(
        self, *points: tuple[float, float], colour: str = "currentColor", **more: object
    ) -> None:
        path = "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self.add("path", d=path, fill="none", stroke=colour, **more)

    def x_axis(self, values: Sequence[float], left: float, bottom: float, name: str) -> Scale:
        ticks = _ticks(min(values), max(values))

        def scale(x: float) -> float:
            return left + (x - ticks[0]) / (ticks[-1] - ticks[0]) * (_RIGHT - left)

        for tick in ticks:
            self.line((scale(tick), _TOP - 8), (scale(tick), bottom), opacity=0.15)
            self.add("text", f"{tick:g}", x=scale(tick), y=bottom + 14, text_anchor="middle")
        self.add("text", name, x=_RIGHT, y=bottom + 30, text_anchor="end", opacity=0.7)
        return scale

    def label(self, text: str, y: float) -> None:
        self.add("text", _clipped(text, 19), x=_LABELS - 8, y=y + 4, text_anchor="end")

    def svg(self) -> str:
        return ElementTree.tostring(self.root, encoding="unicode")


def _clipped(text: str, room: int) -> str:
    """In the middle, since checkpoints' names differ at their ends."""
    return text if len(text) <= room else f"{text[: room // 2]}…{text[-(room // 2) :]}"


def _ticks(low: float, high: float) -> list[float]:
    rough = (high - low or abs(high) or 1) / 5
    step = next(s for m in (1, 2, 5, 10) if (s := m * 10 ** math.floor(math.log10(rough))) >= rough)
    first = math.floor(low / step)
    return [n * step for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def whiskers(title: str, axis: str, rows: Sequence[tuple[str, Estimate]]) -> str:
    """An open end is dashed, out to the edge."""
    bottom = _TOP + _LINE * len(rows) - 8
    canvas = _Canvas(title, bottom + 38)
    known = [x for _, estimate in rows for x in estimate if x is not None]
    scale = canvas.x_axis(known, _LABELS, bottom, axis)
    for number, (name, (value, low, high)) in enumerate(rows):
        canvas.label(name, y := _TOP + _LINE * number)
        if (low, high) != (None, None):
            ends = _LABELS if low is None else scale(low), _RIGHT if high is None else scale(high)
            dashes = "3" if None in (low, high) else "none"
            line = (ends[0], y), (ends[1], y)
            canvas.line(*line, colour=_COLOURS[0], stroke_width=2, stroke_dasharray=dashes)
        if value is not None:
            canvas.add("circle", cx=scale(value), cy=y, r=3.5, fill=_COLOURS[0])
    return canvas.svg()


def rates(
    title: str,
    axis: str,
    points: Sequence[tuple[float, Estimate]],
    curve: Callable[[float], float] | None = None,
) -> str:
    left, bottom, xs = 44, 200, [x for x, _ in points]
    canvas = _Canvas(title, bottom + 38)
    across = canvas.x_axis(xs, left, bottom, axis)

    def at(x: float, rate: float | None) -> tuple[float, float]:
        return across(x), bottom - (rate or 0) * (bottom - _TOP)

    for percent in range(0, 101, 25):
        y = at(0, percent / 100)[1]
        canvas.line((left, y), (_RIGHT, y), opacity=0.15)
        canvas.add("text", f"{percent} %", x=left - 6, y=y + 4, text_anchor="end")
    if curve:
        steps = [min(xs) + (max(xs) - min(xs)) * n / 48 for n in range(49)]
        canvas.line(*(at(x, curve(x)) for x in steps), colour=_COLOURS[1], stroke_width=2)
    for x, (value, low, high) in points:
        canvas.line(at(x, low), at(x, high), colour=_COLOURS[0], opacity=0.6)
        canvas.add("circle", cx=across(x), cy=at(x, value)[1], r=3, fill=_COLOURS[0])
    return canvas.svg()


def bars(title: str, axis: str, rows: Mapping[str, Mapping[str, float]]) -> str:
    """Stacked. Parts that have a name get a legend."""
    parts = list(dict.fromkeys(part for row in rows.values() for part in row))
    parts.sort(key=lambda part: (part not in _GOOD, part))
    others = [part for part in parts if part not in _GOOD]
    colours = _GOOD | {part: _COLOURS[n % len(_COLOURS)] for n, part in enumerate(others)}
    bottom, legend = _TOP + _LINE * len(rows) - 8, [part for part in parts if part]
    canvas = _Canvas(title, bottom + 38 + 16 * math.ceil(len(legend) / 2))
    scale = canvas.x_axis([0, *(sum(row.values()) for row in rows.values())], _LABELS, bottom, axis)
    for number, (name, row) in enumerate(rows.items()):
        canvas.label(name, y := _TOP + _LINE * number)
        start = 0.0
        for part in (part for part in parts if part in row):
            width = scale(start + row[part]) - scale(start)
            canvas.add("rect", x=scale(start), y=y - 7, width=width, height=14, fill=colours[part])
            start += row[part]
    for number, part in enumerate(legend):
        x, y = 20 + 200 * (number % 2), bottom + 46 + 16 * (number // 2)
        canvas.add("rect", x=x, y=y - 9, width=10, height=10, fill=colours[part])
        canvas.add("text", _clipped(part, 30), x=x + 15, y=y)
    return canvas.svg()
