"""A table that grows from several reports, and goes into a paper."""

import json
import shutil
import subprocess
from pathlib import Path

import pandas
import pypdf
import pytest
from support import FIXTURES, command, suite_keys, toy

from pytest_rukh import evaluate, load_report

MODELS = {"grabber": toy("Grabber"), "sloppy": toy("Grabber", illegal=0.5)}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Week by week: an eval is added, then a model, and then two things that do not fit."""
    folder, few = tmp_path_factory.mktemp("weeks"), {"count": 40, "pool": 50}
    legality, both = (
        {"legality": {}},
        {"legality": {}, "likelihood": {}, "accuracy": {"bands": [1800]}},
    )
    weeks = {
        "first": (legality, MODELS, {"gates": {"legality": "> 90%"}}),
        "eval": (both, {"grabber": MODELS["grabber"]}, {}),
        "model": (both, {"late_1": FIXTURES / "decoder-late"}, {}),
        "impostor": (legality, {"grabber": toy("Grabber", illegal=0.1)}, {}),
        "fewer": (legality, {"other": toy("Grabber")}, {"positions": 20}),
    }
    for day, (name, (evals, models, more)) in enumerate(weeks.items(), 1):
        report = evaluate(suite_keys(evals, positions=few) | more, models)
        report._report.date = f"2026-01-0{day}"
        report.save(folder / name)
    return folder


@pytest.fixture
def table(reports, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(reports, tmp_path / "weeks"))
    return lambda words: command(capsys, "table", *words.split())


def line_of(printed, model):
    return next(line for line in printed.splitlines() if line.startswith(f"| {model} "))


@pytest.mark.slow
def test_reports_merge_where_what_they_share_agrees(table):
    status, printed = table("first eval model")
    assert status == 0 and "Mixed" not in printed
    assert "2026-01-01" in line_of(printed, "sloppy") and "2026-01-02" in line_of(
        printed, "grabber"
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("first impostor --mix-editions", "grabber is two models"),
        ("first fewer", "differ in games"),
        ("first fewer --mix-editions --save all", "cannot hold editions that differ"),
        ("first --rows grabber --save first", "by a part of itself"),
        ("first --rows grabbr", "did you mean 'grabber'"),
        ("first --out table.docx", "no format ends in .docx"),
    ],
)
def test_what_is_refused(table, words, cause):
    status, printed = table(words)
    assert status == 4 and cause in printed


def test_mixed_editions_get_no_leader(table):
    printed = table("first fewer --mix-editions --metrics legality")[1]
    assert "**" not in printed and "Mixed on request" in printed


def test_a_saved_table_is_a_report_that_goes_on_growing(table, capsys):
    assert table("first eval --save all")[0] == table("all model --save all")[0] == 0
    shutil.rmtree("first")
    report = load_report("all")
    assert report.models == ["sloppy", "grabber", "late_1"]
    assert report.get("legality", "sloppy").date == "2026-01-01"
    assert [problem.split()[2] for problem in report.problems] == ["sloppy@greedy"]
    best = command(capsys, "best", "all", "--metric=legality", "--json")[1]
    assert json.loads(best)["best"] == "grabber"
    assert "better" in command(capsys, "compare", "all", "--rows", "sloppy", "grabber")[1]
    assert command(capsys, "card", "all", "--out", "cards")[0] == 0


def test_choosing_metrics_hides_no_failure(table):
    table("first --metrics legality_sampled --save part")
    table("first --rows grabber --save one")
    assert not load_report("part").passed and load_report("one").passed


def test_one_booktabs_table_with_the_best_marked(table):
    printed = table(
        "first eval model --rows late_1,grabber --metrics perplexity,legality --format latex"
    )[1]
    lines = printed.partition("\\midrule\n")[2].partition("\\bottomrule")[0].splitlines()
    assert [line.split(" & ")[0] for line in lines] == [r"late\_1", "grabber"]
    assert [line.count("textbf") for line in lines] == [0, 2]
    assert printed.index("Perplexity") < printed.index("(legality")
    assert printed.count(r"\toprule") == 1 and "Bold: the best" in printed


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_no_latex_table_is_wider_than_an_article(table):
    six = "legality,top1,top3,log_loss,perplexity,legality_sampled"
    for number, chosen in enumerate([f"--metrics {six}", "--metrics *", ""]):
        assert table(f"eval model {chosen} --out {number}.tex")[0] == 0
    assert Path("1.tex").read_text().count(r"\toprule") > 1
    # Ragged, so that only a table can be too wide.
    inputs = r"\raggedright\input{0}\input{1}\input{2}"
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{inputs}\end{{document}}"
    )
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "paper"], stdin=subprocess.DEVNULL)
    assert rb"Overfull \hbox" not in log


def test_a_figure_as_pdf(table):
    assert table("first model --metrics legality --out figure.pdf")[0] == 0
    text = pypdf.PdfReader("figure.pdf").pages[0].extract_text()
    assert all(name in text for name in ("grabber", "sloppy", "late_1"))


def test_a_report_as_data_frames(reports):
    report = load_report(reports / "first")
    assert (report.models, report.metrics) == (list(MODELS), ["legality", "legality_sampled"])
    measured = pandas.DataFrame(report.measurements()).set_index(["metric", "model"])
    items = pandas.DataFrame(report.items())
    assert items.groupby(["metric", "model"]).value.mean().to_dict() == measured.value.to_dict()
    assert items.fen.notna().all() and len(report.items("legality", "sloppy")) == 40
