"""What is drawn from a report: the page in a real browser, other formats, cards and errata."""

import csv
import io
import json
import shutil
from xml.etree import ElementTree

import chess
import pytest
from huggingface_hub import ModelCard
from playwright.sync_api import sync_playwright
from support import FIXTURES, GAMES, PUZZLES, Project, command, toy

HOSTILE = "=<img src=x onerror=alert(1)>\\input{x}|&"
GENERATION = "</script><script>alert(2)</script>"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("published"))
    project.write("cases.yaml", "- {prompt: Name the capital of France., accept: [Paris]}")
    saved = project.write("saved.jsonl", json.dumps({"id": "1", "text": GENERATION}))
    facts = project.write("run.json", '{"steps": 4000, "optimizer": {"lr": 0.001}}')
    trained_on = [{"origin": "a club's games", "licence": "CC-BY-NC-4.0"}]
    models = {
        "late": {
            "path": str(FIXTURES / "decoder-late"),
            "card": {"licence": "MIT", "run": str(facts), "trained_on": trained_on},
            "expect_fail": ["legality"],
        },
        HOSTILE: toy("Grabber"),
        "int8": {"path": str(FIXTURES / "exports/model-int8.onnx"), "export_of": "late"},
        "random": {"builtin": "random"},
        "saved": {"generations": str(saved)},
    }
    evals = {name: {} for name in ("legality", "accuracy", "puzzles", "entropy")}
    evals |= {"elo": {"games_per_rung": 2}, "parity": {"games": 4}}
    models["int8"]["expect_fail"] = ["legality"]
    project.suite(
        models,
        evals,
        data={"games": str(GAMES), "puzzles": str(PUZZLES), "synthetic": True},
        tasks={"quiz": {"path": "../../cases.yaml"}},
        gates={"legality": ">= 99%"},
    )
    return project.run()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser):
    """Opens a page, and fails on any script error, dialog or request for another file."""
    faults = []

    def opened(file, **options):
        page = browser.new_page(offline=True, **options)
        for event in "pageerror", "dialog", "console":
            page.on(event, lambda fault: faults.append(fault))
        page.on("request", lambda asked: asked.url == file.as_uri() or faults.append(asked.url))
        page.goto(file.as_uri())
        return page

    yield opened
    assert not faults


def cell_of(page, model, metric):
    table = page.locator("table").first
    names = [text.split()[0] for text in table.locator("thead th").all_text_contents()]
    row = table.locator("tr", has=page.get_by_role("rowheader", name=model))
    return row.locator("th, td").nth(names.index(metric))


def pieces_on(board):
    titles = board.locator("span").evaluate_all("spans => spans.map(span => span.title)")
    return dict(title.split() for title in titles if " " in title)


def pieces_of(board):
    return {chess.square_name(at): piece.symbol() for at, piece in board.piece_map().items()}


def test_the_table_sorts_and_keeps_baselines_apart(run, show):
    page = show(run.folder / "index.html")
    table = page.locator("table").first
    for falling in True, False:
        table.get_by_role("button", name="top1").click()
        names = table.locator("tbody").first.locator("th").all_text_contents()
        values = [run.row("top1", name)["value"] for name in names[:-1]]
        assert values == sorted(values, reverse=falling) and HOSTILE in names
        assert names[-1] == "saved"  # n/a stays last
    assert table.locator(".baselines th").all_text_contents() == ["random"]
    row, cell = run.row("legality", "late"), cell_of(page, "late", "legality")
    for shown in "value", "low", "high":
        assert f"{100 * row[shown]:.1f}" in cell.text_content()
    assert "xfail" in cell.text_content()
    assert "legal moves" in cell_of(page, "random", "legality").get_attribute("title")


def test_a_number_leads_to_its_evidence(run, show):
    page = show(run.folder / "index.html")
    cell_of(page, "late", "legality").get_by_role("button").click()
    first = next(r["evidence"] for r in run.records("legality", "late") if not r["value"])
    board = page.locator("dialog .board").first
    assert pieces_on(board) == pieces_of(chess.Board(first["fen"]))
    marked = {square.get_attribute("title")[:2] for square in board.locator(".wrong").all()}
    assert marked == {first["said"][:2], first["said"][2:4]}
    page.keyboard.press("Escape")
    tasks = page.locator("h2:text('Tasks') + div")
    tasks.locator("tr", has_text="saved").get_by_role("button").first.click()
    assert GENERATION in page.locator("dialog pre").all_text_contents()


def test_the_arena_plays_the_games_as_they_were_played(run, show):
    page = show(run.folder / "index.html")
    page.clock.install()
    page.select_option("#row", "int8")
    page.select_option("#rival", "late")
    games = [g for r in run.records("match.late") for g in r["evidence"]["games"]]
    for number, game in enumerate(games):
        page.select_option("#game", index=number)
        board, moves = chess.Board(), game["moves"].split()
        for uci in moves:
            board.push_uci(uci)
        page.fill("#ply", str(len(moves)))
        assert pieces_on(page.locator("#boards .board")) == pieces_of(board)
    page.fill("#ply", str(game["rescued_plies"][0]))
    page.click("#step")
    assert page.locator("#boards .rescued").count() == 1
    page.fill("#ply", "0")
    page.click("#play")
    page.clock.run_for(2000)
    page.click("#play")
    paused_at = page.input_value("#ply")
    page.clock.run_for(2000)
    assert page.input_value("#ply") == paused_at != "0"
    page.select_option("#rival", "random")  # they never met, so each is shown against one rung
    assert page.locator("#boards .board").count() == 2


def test_fifty_rows_on_a_phone_in_the_dark(run, show, tmp_path, capsys):
    many = shutil.copytree(run.folder, tmp_path / "many")
    own = [row for row in run.report["measurements"] if row["model"] == "late"]
    rows = [row | {"model": f"model {n}"} for n in range(50) for row in own]
    models = {row["model"]: run.report["models"]["late"] for row in rows}
    (many / "report.json").write_text(
        json.dumps(run.report | {"measurements": rows, "models": models})
    )
    assert command(capsys, "table", many, "--out", many / "index.html")[0] == 0
    assert (many / "index.html").stat().st_size < 5_000_000
    page = show(many / "index.html", viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert page.locator("table").first.locator("tbody tr").count() == 50
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 24, 28)"


def test_the_other_formats(run, tmp_path, capsys):
    def table(*options):
        status, text = command(capsys, "table", run.folder, *options)
        assert status == 0, text
        return text

    assert table("--format=html") == (run.folder / "index.html").read_text()
    lines = list(csv.DictReader(io.StringIO(table("--format=csv"))))
    for line, row in zip(lines, run.report["measurements"], strict=True):
        assert line["model"] == "'" * (row["model"] == HOSTILE) + row["model"]
        assert (float(line["value"]) if line["value"] else None) == row["value"]
    latex = table("--format=latex")
    assert r"\input" not in latex and r"\textbackslash{}input\{x\}\textbar{}\&" in latex
    late, elo = json.loads(table("--format=rukh"))["rows"][0], run.row("elo", "late")
    assert (late["stage"], late["elo_ci"]) == ("late-greedy", [elo["low"], elo["high"]])
    table("--figures", tmp_path)
    drawn = {file.stem: ElementTree.parse(file) for file in tmp_path.iterdir()}
    own = "elo", "puzzles", "legality", "first_move_entropy"
    assert {"elo", "saved-task.quiz", *(f"late-{name}" for name in own)} <= drawn.keys()


def test_cards_load_with_their_results_and_spare_other_text(run, tmp_path, capsys):
    (readme := tmp_path / "late/README.md").parent.mkdir()
    readme.write_text("---\nlanguage: en  # mine\n---\n# Mine\n\nBefore.\n")
    assert command(capsys, "card", run.folder, "--out", tmp_path)[0] == 0
    assert (tmp_path / "index.html").exists()
    readme.write_text(text := readme.read_text() + "\nAfter.\n")
    assert command(capsys, "card", run.folder, "--model", "late", "--out", readme)[0] == 0
    assert readme.read_text() == text and "language: en  # mine" in text and "Before." in text
    card = ModelCard.load(readme)
    results = {result.metric_type: result.metric_value for result in card.data.eval_results}
    for metric in "legality", "top1", "top3", "puzzles", "elo":
        assert results[metric] == pytest.approx(run.row(metric, "late")["value"], abs=1e-6)
    facts, rescued = run.report["models"]["late"], run.row("elo", "late")["details"]["rescued"]
    stated = [facts["file_sha256"], facts["weights_sha256"], run.report["edition"]]
    stated += ["no human rating", f"{rescued} of its", "optimizer.lr", "forbids commercial use"]
    stated += [run.report["models"]["int8"]["file_sha256"], "--rukh-suite=s", "task.quiz: n/a"]
    assert [words for words in stated if words not in card.text] == []
    assert card.data.license == "mit" and "better" not in card.text
    for file in tmp_path.glob("*/README.md"):
        assert "<img" not in ModelCard.load(file).text.partition("regenerate this section")[0]


def test_an_erratum_shows_on_the_page_and_the_card(run, tmp_path, capsys):
    folder = shutil.copytree(run.folder, tmp_path / "report")
    words = ["--model=late", "--metric=top1", "--cause=Leaked games.", "--date=2026-03-01"]
    assert command(capsys, "erratum", folder, *words, "--old=51")[0] == 4
    for _ in range(2):
        assert command(capsys, "erratum", folder, *words, "--old=51%")[0] == 0
    command(capsys, "card", folder, "--model=late", "--out", folder / "README.md")
    new = 100 * run.row("top1", "late")["value"]
    for name in "index.html", "table.md", "README.md":
        line = f"2026-03-01: top1 of late@greedy was published as 51.0 %, and replaced by {new:.1f}"
        assert (folder / name).read_text().count(line) == 1
