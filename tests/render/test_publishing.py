"""What is drawn from a report: other formats, cards and errata."""

import csv
import io
import json
import shutil
from xml.etree import ElementTree

import pytest
from drawn import HOSTILE, Draft
from huggingface_hub import ModelCard
from support import command

from pytest_rukh._core.results.about import About


@pytest.mark.slow
def test_the_other_formats(chess_run, tmp_path, capsys):
    def table(*options):
        status, text = command(capsys, "table", chess_run.folder, *options)
        assert status == 0, text
        return text

    assert table("--format=html") == (chess_run.folder / "index.html").read_text()
    lines = list(csv.DictReader(io.StringIO(table("--format=csv"))))
    for line, row in zip(lines, chess_run.report["measurements"], strict=True):
        assert line["model"] == "'" * (row["model"] == HOSTILE) + row["model"]
        assert (float(line["value"]) if line["value"] else None) == row["value"]
    latex = table("--format=latex")
    assert r"\input" not in latex and r"\textbackslash{}input\{x\}\textbar{}\&" in latex
    late, elo = json.loads(table("--format=rukh"))["rows"][0], chess_run.row("elo", "late")
    assert (late["stage"], late["elo_ci"]) == ("late-greedy", [elo["low"], elo["high"]])
    table("--figures", tmp_path)
    drawn = {file.stem: ElementTree.parse(file) for file in tmp_path.iterdir()}
    own = "elo", "puzzles", "legality", "first_move_entropy"
    assert {"elo", "saved-task.quiz", *(f"late-{name}" for name in own)} <= drawn.keys()


@pytest.mark.slow
def test_cards_load_with_their_results_and_spare_other_text(chess_run, tmp_path, capsys):
    (readme := tmp_path / "late/README.md").parent.mkdir()
    readme.write_text("---\nlanguage: en  # mine\n---\n# Mine\n\nBefore.\n")
    assert command(capsys, "card", chess_run.folder, "--out", tmp_path)[0] == 0
    assert (tmp_path / "index.html").exists()
    readme.write_text(text := readme.read_text() + "\nAfter.\n")
    assert command(capsys, "card", chess_run.folder, "--model", "late", "--out", readme)[0] == 0
    assert readme.read_text() == text and "language: en  # mine" in text and "Before." in text
    card = ModelCard.load(readme)
    results = {result.metric_type: result.metric_value for result in card.data.eval_results}
    for metric in "legality", "top1", "top3", "puzzles", "elo":
        assert results[metric] == pytest.approx(chess_run.row(metric, "late")["value"], abs=1e-6)
    facts, rescued = (
        chess_run.report["models"]["late"],
        chess_run.row("elo", "late")["details"]["rescued"],
    )
    stated = [facts["file_sha256"], facts["weights_sha256"], chess_run.report["edition"]]
    stated += ["no human rating", f"{rescued} of its", "optimizer.lr", "forbids commercial use"]
    stated += [
        chess_run.report["models"]["int8"]["file_sha256"],
        "--rukh-suite=s",
        "task.quiz: n/a",
    ]
    assert [words for words in stated if words not in card.text] == []
    assert card.data.license == "mit" and "better" not in card.text
    for file in tmp_path.glob("*/README.md"):
        assert "<img" not in ModelCard.load(file).text.partition("regenerate this section")[0]


@pytest.mark.slow
def test_an_erratum_shows_on_the_page_and_the_card(chess_run, tmp_path, capsys):
    folder = shutil.copytree(chess_run.folder, tmp_path / "report")
    words = ["--model=late", "--metric=top1", "--cause=Leaked games.", "--date=2026-03-01"]
    assert command(capsys, "erratum", folder, *words, "--old=51")[0] == 4
    for _ in range(2):
        assert command(capsys, "erratum", folder, *words, "--old=51%")[0] == 0
    command(capsys, "card", folder, "--model=late", "--out", folder / "README.md")
    new = 100 * chess_run.row("top1", "late")["value"]
    for name in "index.html", "table.md", "README.md":
        line = f"2026-03-01: top1 of late@greedy was published as 51.0 %, and replaced by {new:.1f}"
        assert (folder / name).read_text().count(line) == 1


@pytest.mark.parametrize("private", [False, True])
def test_a_card_names_the_benchmark_of_a_harness_task(tmp_path, capsys, private):
    draft, tasks = Draft(tmp_path), {"exam": {"lm_eval": "mmlu"}, "sums": {"lm_eval": "gsm8k"}}
    for task in *tasks, "own":
        draft.add(f"task.{task}", "a", [0, 1], about=About(task, eval="tasks"))
    draft.add("task.exam.law", "a", [1], about=About(eval="tasks", role="part", of="task.exam"))
    account = {"file": "f", "synthetic": False, "fingerprint": "", "unusable": 0, "used": 2}
    account["more_in_file"] = False
    data = {"cases of exam": account | {"read": 900}, "cases of sums": account | {"read": 2}}
    draft.save(instrument={"tasks": tasks}, data=data, private=private)
    assert command(capsys, "card", tmp_path, "--out", tmp_path / "README.md")[0] == 0
    results = {r.metric_type: r for r in ModelCard.load(tmp_path / "README.md").data.eval_results}
    named = {"task.exam": "mmlu", "task.exam.law": "mmlu", "task.sums": "gsm8k"}
    for metric, result in results.items():
        benchmark = None if private else named.get(metric)
        assert (result.dataset_name, result.dataset_type) == (
            benchmark or "s suite",
            benchmark or "s",
        )
        assert ("on only" in result.metric_name) == (benchmark == "mmlu")
    assert len(results) == 4
