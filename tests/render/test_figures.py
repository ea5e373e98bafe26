"""What a reader of a figure, a finding or the terminal must be able to see."""

import re
from xml.etree import ElementTree

from pytest_rukh._core.results.about import About, Chart
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._render.figures import svg
from pytest_rukh._render.layout import markdown
from pytest_rukh._render.outputs import terminal_summary
from pytest_rukh._render.table.sections import blocks_of, chapters
from pytest_rukh._report.schema import Gate, Measurement, Report

NAMES = [f"WIDE-WARMUP-COSINE-lr{rate}e-4-step-1000" for rate in (1, 3)]


def two_identical_lines():
    points = [svg.Point(x, Estimate(y, y - 1, y + 1)) for x, y in ((0, 5), (10, 5), (20, 7.25))]
    lines = [svg.Line(name, colour, points) for name, colour in zip(NAMES, "ab", strict=True)]
    return ElementTree.fromstring(svg.lines("t", svg.Axes("ply", "%"), lines))


def test_a_line_shows_through_an_identical_one():
    stretches = [one for one in two_identical_lines() if one.get("stroke-width") == "1.8"]
    drawn = {(one.get("stroke"), one.get("stroke-dasharray")) for one in stretches}
    assert drawn == {("a", None), ("b", "5 5")}


def test_long_names_are_whole_in_the_key_and_each_has_its_line():
    assert len({one.get("y") for one in two_identical_lines() if one.text in NAMES}) == 2


def test_a_point_shows_its_value_on_hover():
    titles = [one[0].text for one in two_identical_lines() if one.tag.endswith("circle")]
    assert f"{NAMES[1]}, ply 20: 7.25 (6.25–8.25)" in titles


def report_of(rows, **more):
    models = {row.model: {} for row in rows}
    run = {"suite": "s", "kind": "official", "edition": "e", "complete": True}
    return Report(**run, models=models, measurements=rows, **more)


def table_of(report):
    return markdown(blocks_of(chapters([(report, None)])))


def measured(model, metric="m", **more):
    keys = {"value": 0.5, "low": 0.4, "high": 0.6, "about": About(metric)} | more
    return Measurement(metric=metric, model=model, sampling="s", status="measured", **keys)


def test_the_failed_checkpoints_of_a_series_take_one_line():
    gate = Gate(rule="> 0.9", passed=False)
    rows = [measured(name, gate=gate) for name in [*(f"run-{n}" for n in range(14)), "other"]]
    report = report_of(rows, about={row.model: {"series": "run"} for row in rows[:14]})
    failed = re.findall(r"Failed: (.*)", table_of(report))
    assert failed == [
        "run-13: m 0.5 is not over 0.9; likewise 13 more checkpoints of run (from run-0 to run-12)",
        "other: m 0.5 is not over 0.9",
    ]


def test_the_terminal_explains_a_term_once():
    rows = [measured("a", name, about=About(name, table=name)) for name in ("one", "two")]
    assert terminal_summary(report_of(rows), None, width=80, verbose=False).count("Brackets") == 1


def test_a_confusion_table_for_each_row():
    about = About("m", chart=Chart("confusion", "counts"))
    counts = {"spam": {"spam": 3, "other": 1}, "ham": {"spam": 2, "ham": 5}}
    rows = [measured(name, about=about, details={"counts": counts}) for name in "ab"]
    text = table_of(report_of([*rows, measured("c", about=about)]))
    assert re.findall(r"Confusion: m of (\w)", text) == ["a", "b"]
    cells = re.sub(r"[ |-]+", " ", text.partition("m of b")[2]).split()
    assert cells[:12] == "expected spam ham other spam 3 0 1 ham 2 5 0".split()
