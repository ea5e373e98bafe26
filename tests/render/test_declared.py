"""A metric is drawn from what it declares, whatever its name and whatever else it records."""

from xml.etree import ElementTree

import pytest
from drawn import Draft
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, command

from pytest_rukh._core.results.about import About, Chart
from pytest_rukh._core.results.result import Item
from pytest_rukh._render.cards import section
from pytest_rukh._render.figures.of_report import figures
from pytest_rukh._render.sources import sources_of
from pytest_rukh._report.schema import read_report

BUNDLED_NAMES = """elo elo.x legality top1 puzzles puzzles.<1000 first_move_entropy parity match.x
task.mine task.mine.part cost.y cost.mine.seconds protocol.z control.shuffled.x twin.x noise.x
search.batch""".split()
KEYS = """fen said last target top games moves replies transcript checks passes columns outcome
category stage rating margin band expected before source export ending colour rungs outcomes a los
wins hardware ladder floor chance first_moves by_rating pass_mark passed memory adjudicated
games_needed prompt text role content""".split()
FEN = "4k3/8/8/8/8/8/8/4K3 w - - 0 1"
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 3) | st.sampled_from([0.5, "", "e1e2", "x", FEN]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=4,
)
FIELDS = st.dictionaries(st.sampled_from(KEYS), ANYTHING, min_size=8, max_size=25)


@pytest.mark.slow
@settings(max_examples=30)
@given(details=FIELDS, evidence=FIELDS)
def test_no_name_and_no_content_breaks_a_drawing(tmp_path_factory, details, evidence):
    draft = Draft(tmp_path_factory.mktemp("own"))
    items = [Item("1", 0, None, evidence), Item("2", 1, None, evidence | {"fen": FEN})]
    for metric in BUNDLED_NAMES:
        draft.add(metric, "a", items, details=details)
    assert "task.mine" in section(read_report(draft.save())[0], "a")


@pytest.mark.parametrize("metric", ["task.mine", "match.x", "elo", "cost.y", "cost.y.seconds"])
def test_a_users_metric_is_a_plain_column_whatever_its_name(tmp_path, metric):
    table = (Draft(tmp_path).add(metric, "a", [1, 0]).save() / "table.md").read_text()
    assert f"| model | {metric} (n=2)" in table and table.count("## ") == 3


@pytest.mark.slow
def test_what_is_declared_places_a_metric_and_survives_the_file(tmp_path):
    draft = Draft(tmp_path).add("elo", "a", value=3, about=About("Speed", unit="m/s", order=2))
    draft.add("x", "a", value=1, about=About("Speed", "How fast?", order=1))
    part = About("Fast", role="part", of="x", table="By gear", column="fifth", signed=True)
    table = (draft.add("y", "a", value=7, about=part).save() / "table.md").read_text()
    assert "| model | Speed (x) | Speed (elo, m/s) |" in table and "Speed: How fast?" in table
    assert "## By gear\n\n| model | fifth |" in table and "| +7 " in table
    assert read_report(tmp_path)[0].measurements == draft.rows


def drawn(draft, kind):
    found = {one.name: one.svg for one in figures(sources_of([(draft.report(), draft.folder)]))}
    svg = ElementTree.fromstring(found["m", kind])
    texts = [text.text for text in svg.iterfind("{*}text")]
    return texts, [(float(c.get("cx")), float(c.get("cy"))) for c in svg.iterfind("{*}circle")]


def test_accuracy_against_rating_has_one_line_a_model(tmp_path):
    draft = Draft(tmp_path)
    for model in "a", "b":
        draft.add("m", model, value=0.5, about=About("M", chart=Chart("parts", "band")))
        for order, band in enumerate(["900", "1100", "1300"]):
            part = About(band, role="part", of="m", split="band", table="Bands", order=order)
            draft.add(f"m.{band}", model, value=order / 4, scale="rate", about=part)
    texts, dots = drawn(draft, "parts")
    assert {"a", "b"} <= {*texts}
    assert texts.index("900") < texts.index("1100") < texts.index("1300")
    assert len(dots) == 6 and dots[0][1] - dots[1][1] == pytest.approx(dots[1][1] - dots[2][1])


def test_a_reliability_plot_and_bins_of_the_evidence(tmp_path):
    bins = [{"predicted": p, "observed": p, "n": 50} for p in (0.2, 0.5, 0.8)]
    about = About("M", chart=Chart("reliability", "bins"))
    draft = Draft(tmp_path).add("m", "a", value=0, details={"bins": bins}, about=about)
    texts, dots = drawn(draft, "reliability")
    assert "perfectly calibrated" in texts and len(dots) == 3

    items = [Item(str(n), float(n >= 10), None, {"length": n}) for n in range(30)]
    about = About("M", chart=Chart("binned", "length", width=10))
    _, [low, high, as_high] = drawn(Draft(tmp_path).add("m", "a", items, about=about), "binned")
    assert low[1] > high[1] == as_high[1]


def test_a_crosstable(tmp_path):
    draft, about = Draft(tmp_path), About("Rating", chart=Chart("crosstable", "against"))
    for model, rival, wins, losses in ("a", "b", 7, 1), ("b", "a", 1, 7):
        against = {rival: {"wins": wins, "draws": 3, "losses": losses}}
        draft.add("m", model, value=0, details={"against": against}, about=about)
    table = " ".join((draft.save() / "table.md").read_text().split())
    assert "| a | | 8.5/11 (+7 =3 -1) | | b | 2.5/11 (+1 =3 -7) | |" in table


def test_a_chart_of_no_known_kind_is_refused():
    with pytest.raises(ValueError, match="the kinds are binned"):
        Chart("pie", "x")


def test_a_released_report_is_drawn_as_its_metrics_were_known(capsys):
    status, table = command(capsys, "table", ROOT / "tests/stored/1/report")
    assert status == 0 and "Top-1 (top1" in table and "## Matches" in table
