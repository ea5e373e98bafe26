"""The report's page, in Chromium."""

import json
import re

import chess
import chess.pgn
import pytest
from drawn import GENERATION, HOSTILE, SECRET, Draft, arrows_on, pieces_of, pieces_on
from playwright.sync_api import expect
from support import GAMES, TOYS, command

from pytest_rukh._core.results.result import Item
from pytest_rukh._render.items import packing

pytestmark = pytest.mark.slow

PAPER = {"light": "rgb(253, 253, 251)", "dark": "rgb(21, 24, 28)"}
SUMMARY = "Summary of the tasks"


def ids(records):
    return [record["id"] for record in records]


@pytest.mark.parametrize(
    ("run", "cell"),
    [
        ("chess_run", ("late", "Puzzles")),
        ("text_run", ("clerk", "jobs", SUMMARY)),
        ("series_run", ("run-500", "Legal moves")),
        ("private_run", ("clerk", "calls", SUMMARY)),
    ],
)
def test_every_report_on_every_screen(request, read, run, cell):
    """From the result to a list and to one item, by links, and back again."""
    folder = request.getfixturevalue(run).folder
    for width, scheme in (1280, "light"), (390, "dark"):
        reader = read(folder, viewport={"width": width, "height": 800}, color_scheme=scheme)
        page = reader.page
        expect(page.locator("body")).to_have_css("background-color", PAPER[scheme])
        expect(page.locator(".result")).to_be_in_viewport()
        assert reader.fits()
        if width == 1280:
            main = page.locator(".scroll").first
            assert main.evaluate("box => box.scrollWidth <= box.clientWidth")

        reader.open(*cell)
        first = reader.listed()[0]
        assert reader.fits()
        reader.view.locator(".card h3 a").first.click()
        expect(reader.view.locator("h2")).to_contain_text(first)
        page.reload()
        expect(reader.view.locator("h2")).to_contain_text(first)
        expect(reader.view.locator(".fields")).to_be_visible()
        assert reader.fits()

        page.go_back()
        expect(reader.view.locator(".card h3").first).to_have_text(first)
        page.go_back()
        expect(reader.view).to_be_hidden()


def test_the_result_comes_first_and_leads_to_its_cause(chess_run, read):
    reader = read(chess_run.folder)
    result, value = reader.page.locator(".result"), chess_run.row("legality", "late")["value"]
    expect(result.locator("dd").first).to_contain_text(
        f"late: legality {100 * value:.1f} % is under 99 %"
    )
    expect(result).to_contain_text(re.compile("int8: legality .* as the suite expects"))
    expect(result).to_contain_text(f"{HOSTILE} leads on legality")
    for title, term in ("Scores", "xfail: its gate"), ("Matches (Elo difference)", "LOS: The"):
        expect(reader.table(title).locator("xpath=ancestor::section")).to_contain_text(term)
    expect(reader.table()).not_to_contain_text("sampled")
    result.get_by_role("link").first.click()
    expect(reader.view).to_be_visible()
    assert reader.count() == round(150 * (1 - value))


def test_the_table_sorts_and_says_that_baselines_stay_apart(chess_run, read):
    reader = read(chess_run.folder)
    table = reader.table()
    for falling in True, False:
        table.get_by_role("button", name="Top-1").click()
        reader.page.reload()
        names = table.locator("tbody").first.locator("th").all_text_contents()
        values = [chess_run.row("top1", name)["value"] for name in names[:-1]]
        assert values == sorted(values, reverse=falling) and HOSTILE in names
        assert names[-1] == "saved"  # n/a stays last
    assert table.locator(".baselines th").all_text_contents() == ["random"]
    expect(table.locator(".baselines tr").first).to_have_text("Baselines, sorted apart")
    row, cell = chess_run.row("legality", "int8"), reader.cell("int8", "Legal moves")
    for shown in "value", "low", "high":
        expect(cell).to_contain_text(f"{100 * row[shown]:.1f}")


def test_sorts_outlive_other_clicks_and_back_does_not_undo_close(chess_run, read):
    reader = read(chess_run.folder)
    page, sorted_by = reader.page, reader.page.locator("th[aria-sort] button")
    page.get_by_role("link", name="Figures").click()
    page.get_by_role("link", name="Arena").click()
    reader.table().get_by_role("button", name="Top-1").click()
    reader.table("Matches (Elo difference)").get_by_role("button", name="Elo").click()
    page.get_by_role("link", name="Notes").click()
    reader.open("late", "Top-3").locator(".card h3 a").first.click()
    expect(reader.view.locator(".fields")).to_be_visible()
    page.reload()
    reader.view.get_by_role("button", name="Close").click()
    expect(page).to_have_url(re.compile("#section-notes$"))
    expect(sorted_by).to_have_text(["Top-1", "Elo"])
    page.go_back()
    expect(page).to_have_url(re.compile("#sort="))
    expect(reader.view).to_be_hidden()

    linked = read(chess_run.folder, "#view=items&row=late&metric=top1")
    linked.settled().locator(".card h3 a").first.click()
    expect(linked.view.locator(".fields")).to_be_visible()
    linked.page.keyboard.press("Escape")
    linked.page.wait_for_function("() => history.state.steps === 0 && !location.hash")
    linked.page.go_back()
    expect(linked.page).to_have_url("about:blank")


def test_names_stay_whole_and_under_their_heading(tmp_path, read):
    draft = Draft(tmp_path)
    for number in range(12):
        for sampling in "greedy", "warm":
            draft.add(f"metric{number}", "early", sampling=sampling, value=len(sampling))
    reader = read(draft.save(), viewport={"width": 390, "height": 700})
    reader.page.locator(".scroll").first.evaluate("box => box.scrollLeft = 300")
    name = reader.page.get_by_role("rowheader", name="early@greedy").first
    lines = "th => { const r = new Range(); r.selectNodeContents(th); return r.getClientRects() }"
    assert len(name.evaluate(f"th => [...({lines})(th)]")) == 1
    box = name.bounding_box()
    above = [box["x"] + box["width"] / 2, box["y"] - 8]
    heading = "([x, y]) => document.elementFromPoint(x, y).closest('th').textContent"
    assert reader.page.evaluate(heading, above) == "model"


def test_many_metrics_or_tasks_still_fit_a_laptop(tmp_path, text_run, read):
    draft = Draft(tmp_path)
    for number in range(17):
        draft.add(f"centipawn_loss{number}", "maia-1500", [0, 1, 1] * 30)
    marked = {"pass_mark": 0.8, "verdict": "does not meet", "passes": 3}
    for number in range(8):
        name = f"high_school_government_{number}"
        about = text_run.row("task.calls", "clerk")["about"] | {"title": name, "line": name}
        row = {"details": marked, "about": about}
        draft.add(f"task.{name}", "SmolLM2-135M-Instruct-Q4_K_M", [0, 1, 1] * 400, **row)
    page = read(draft.save(), viewport={"width": 1280, "height": 800}).page
    assert page.locator("section", has_text=SUMMARY).locator("td[data-order]").count() == 8
    assert page.locator(".sortable td[data-order]").count() >= 17 + 8
    overflows = "boxes => boxes.some((box) => box.scrollWidth > box.clientWidth)"
    assert not page.locator(".scroll").evaluate_all(overflows)


def test_every_item_can_be_paged_filtered_and_searched(chess_run, read):
    reader, records = read(chess_run.folder), chess_run.records("legality", "late")
    failed = [record for record in records if not record["value"]]
    reader.open("late", "Legal moves")
    seen = reader.listed()
    while reader.view.get_by_label("Next").first.is_enabled():
        reader.view.get_by_label("Next").last.click()
        seen += reader.listed()
    assert seen == ids(failed) and len(failed) > 24

    wanted = {field: failed[-1]["evidence"][field] for field in ("phase", "verdict")}
    for field, value in wanted.items():
        reader.choose(field, value)
    reader.page.reload()
    assert reader.listed() == ids(r for r in failed if wanted.items() <= r["evidence"].items())

    of_the_verdict = [r for r in failed if r["evidence"]["verdict"] == wanted["verdict"]]
    for choice in reader.choices("phase")[1:]:  # each count heeds the other filters
        phase = choice.split()[0]
        assert choice == f"{phase} ({sum(r['evidence']['phase'] == phase for r in of_the_verdict)})"

    for field in "result", *wanted:
        reader.choose(field, "")
    assert reader.count() == len(records)
    reader.view.get_by_label("search").fill(records[70]["evidence"]["fen"])
    assert reader.listed() == [records[70]["id"]]
    reader.page.go_back()  # the filters were no steps of their own
    expect(reader.view).to_be_hidden()


def test_search_finds_a_move_however_it_is_spelt(chess_run, read, capsys):
    records, reader = chess_run.records("top1", "late"), read(chess_run.folder)

    def having(piece, is_the_move):
        def has_it(evidence):
            board = chess.Board(evidence["fen"])
            moves = (chess.Move.from_uci(evidence[key]) for key in ("said", "target"))
            return any(
                board.piece_type_at(m.from_square) == piece and is_the_move(m.uci()) for m in moves
            )

        return ids(r for r in records if has_it(r["evidence"]))

    targets = (record["evidence"]["target"] for record in records)
    uci = next(target for target in targets if having(chess.KING, target.__eq__))
    longer = next(r for r in chess_run.records("puzzles", "late") if r["evidence"]["found"] > 0)
    for metric, words, wanted in [
        ("top1", "Nf3", having(chess.KNIGHT, lambda move: move[2:] == "f3")),
        ("top1", "O-O", having(chess.KING, lambda move: move in ("e1g1", "e8g8"))),
        ("top1", "h4", having(chess.PAWN, lambda move: move[0] + move[2:] == "hh4")),
        ("top1", f"K{uci[:2]}-{uci[2:]}", having(chess.KING, lambda move: move == uci)),
        ("puzzles", longer["evidence"]["last"]["fen"], [longer["id"]]),
    ]:
        reader.visit(row="late", metric=metric, search=words)
        options = f"--metric={metric}", "--row=late", f"--search={words}", "--json"
        lines = command(capsys, "show", chess_run.folder, *options)[1].splitlines()
        assert reader.listed() == [json.loads(line)["id"] for line in lines] == wanted != [], words


def test_an_illegal_answer_is_called_illegal_on_every_card(chess_run, read):
    reader = read(chess_run.folder)
    for row, metric, field in ("late", "top1", "said"), ("int8", "parity", "export"):
        cards = reader.visit(row=row, metric=metric).locator(".card").all()
        legal = [
            chess.Move.from_uci(evidence[field]) in chess.Board(evidence["fen"]).legal_moves
            for evidence in (record["evidence"] for record in chess_run.records(metric, row)[:24])
        ]
        assert [not card.locator("polygon.illegal").count() for card in cards] == legal
        expect(cards[legal.index(False)]).to_contain_text("which is not legal")


def test_a_board_tells_its_item(chess_run, read):
    record = next(r for r in chess_run.records("top1", "late") if not r["value"])
    evidence, board = record["evidence"], chess.Board(record["evidence"]["fen"])
    address = f"#view=items&row=late&metric=top1&item={record['id']}"
    clipboard = {"permissions": ["clipboard-read", "clipboard-write"]}
    reader = read(chess_run.folder, address, own_tab=clipboard)
    view = reader.settled()
    assert pieces_on(view) == pieces_of(board)
    assert arrows_on(view) == {"said": evidence["said"], "expected": evidence["target"]}
    assert view.locator("[data-file], [data-rank]").count() == 15
    expect(view).to_contain_text(f"{'White' if board.turn else 'Black'} to move")
    expect(view).to_contain_text(re.compile(f"The move to find was .?{evidence['target'][:2]}–"))
    link = view.get_by_role("link", name="Analyse on Lichess").get_attribute("href")
    assert link == "https://lichess.org/analysis/" + board.fen().replace(" ", "_")
    view.get_by_role("button", name="Copy").click()
    expect(view.get_by_role("button", name="Copied")).to_be_visible()
    assert reader.page.evaluate("navigator.clipboard.readText()") == board.fen()


def test_a_failed_puzzle_shows_the_attempt_and_the_rescue(chess_run, read):
    def is_rescued(record):
        last = record["evidence"]["last"]
        return not record["value"] and len({last["said"], last["move"], last["target"]}) == 3

    record = next(filter(is_rescued, chess_run.records("puzzles", "late")))
    last = record["evidence"]["last"]
    address = f"#view=items&row=late&metric=puzzles&item={record['id']}"
    view = read(chess_run.folder, address).settled()
    assert pieces_on(view) == pieces_of(chess.Board(last["fen"]))
    moves = {"said": last["said"], "rescue": last["move"], "expected": last["target"]}
    assert arrows_on(view) == moves
    expect(view).to_contain_text("which is not legal, and the rescue played")


def test_puzzles_are_filtered_by_the_parts_that_they_are_in(chess_run, read):
    reader = read(chess_run.folder, "#view=items&row=late&metric=puzzles")
    reader.choose("band", "1500-2000")
    assert reader.listed() == ids(chess_run.records("puzzles.1500-2000", "late"))[:24]


def test_two_rows_stand_side_by_side_where_they_differ(chess_run, read):
    reader = read(chess_run.folder)
    reader.open("late", "Top-1")
    reader.choose("differs from", HOSTILE)
    pairs = zip(chess_run.records("top1", "late"), chess_run.records("top1", HOSTILE), strict=True)
    differing = [(a, b) for a, b in pairs if a["evidence"]["said"] != b["evidence"]["said"]]
    assert reader.count() == len(differing)
    assert reader.listed() == ids(own for own, _ in differing)[:24]
    sides = reader.view.locator(".card").first.locator(".side").all()
    for side, record in zip(sides, differing[0], strict=True):
        assert record["evidence"]["said"] in arrows_on(side).values()
    reader.choose("in its", "score")
    assert reader.count() == sum(a["value"] != b["value"] for a, b in differing) < len(differing)


def test_a_view_opens_at_its_top_and_a_list_where_it_was_left(chess_run, read):
    reader = read(chess_run.folder)
    link = reader.open("late", "Top-1").locator(".card h3 a").last
    link.scroll_into_view_if_needed()
    left_at = reader.view.evaluate("view => view.scrollTop")
    link.click()
    expect(reader.view.locator(".fields")).to_be_visible()
    reader.page.go_back()
    expect(reader.view).to_have_js_property("scrollTop", left_at)
    reader.page.keyboard.press("Escape")
    reader.page.wait_for_function("() => history.state.steps === 0")
    assert reader.open("late", "Top-3").evaluate("view => view.scrollTop") == 0 < left_at


def test_an_address_of_something_else_gets_a_message(chess_run, read):
    reader = read(chess_run.folder)
    for address, words in [
        ({"row": "nobody", "metric": "top1"}, "no items of top1 for nobody"),
        ({"metric": "top1", "item": "0:0"}, "no such item"),
        ({"metric": "top1", "page": "x", "versus": "y"}, "150 of 150"),
        ({"metric": "top1", "where.fase": "endgame"}, re.compile(r"(?<!\d)0 of 150")),
        ({"view": "games", "metric": "elo", "game": 999, "ply": -4, "sort": 9.9}, "Ply 0 of"),
    ]:
        expect(reader.visit(**{"row": "late"} | address)).to_contain_text(words)


def test_a_generation_stays_text(chess_run, read):
    view = read(chess_run.folder).open("saved", "quiz", SUMMARY)
    assert GENERATION in view.locator("pre").all_text_contents()


def test_a_text_item_shows_what_was_expected_and_all_that_was_asked(text_run, read):
    reader = read(text_run.folder)
    expect(reader.cell("clerk", "calls", SUMMARY)).to_contain_text("1/6")
    reader.open("clerk", "calls", SUMMARY)
    reader.choose("category", "odd")
    assert reader.listed() == ["call5", "call9"]
    reader.view.get_by_role("link", name="call9").click()
    for title, words in {"Expected": "add(n=9)", "Generated": '"n": 7'}.items():
        expect(reader.view.locator(f"small:text-is('{title}') + pre")).to_contain_text(words)
    expect(reader.view.locator("details", has_text="System prompt")).to_contain_text("Adds n.")

    reader.visit(row="clerk", metric="task.calls.odd", search="Add 9")
    assert reader.listed() == ["call9"]


def test_an_agents_whole_transcript_and_its_checks(text_run, read):
    view = read(text_run.folder, "#view=items&row=clerk&metric=task.jobs&item=job8").settled()
    turns = ["Turn 1: Called", "Turn 1: add returned", "Turn 2: Generated"]
    assert view.locator(".passages > small").all_text_contents()[3:] == turns
    for words in "25 % of the credit", "All done.", "FAILED  right total (weight 3)":
        expect(view).to_contain_text(words)


def test_a_private_page_holds_kinds_of_failure_and_nothing_else(private_run, text_run, read):
    for run, matches in (text_run, 6), (private_run, 0):
        reader = read(run.folder, f"#view=items&row=clerk&metric=task.calls&search={SECRET}")
        assert reader.count() == matches
    reader.visit(row="clerk", metric="task.jobs")
    expect(reader.view).to_contain_text("withheld")
    assert reader.count() == 2 and reader.view.locator("pre").count() == 0


def test_the_arena_replays_the_games_as_they_were_played(chess_run, read):
    reader = read(chess_run.folder)
    view = reader.open("int8", "Elo", "Matches (Elo difference)")
    with (chess_run.folder / chess_run.row("match.late")["games"]).open() as file:
        games = list(iter(lambda: chess.pgn.read_game(file), None))
    labels = view.get_by_label("game", exact=True).locator("option").all_text_contents()
    for number, (game, label) in enumerate(zip(games, labels, strict=True), 1):
        assert game.headers["Result"].replace("1/2", "½").replace("-", "–") in label
        reader.choose("game", str(number))
        reader.page.keyboard.press("End")
        expect(view.get_by_label("FEN")).to_have_value(game.end().board().fen(en_passant="fen"))
        assert pieces_on(view) == pieces_of(game.end().board())
        written = view.locator(".moves button").all_text_contents()
        assert [words.split()[-1] for words in written] == [move.san() for move in game.mainline()]

    sheet = chess_run.records("match.late")[-1]["evidence"]["games"][1]
    ply = sheet["rescued_plies"][0]
    assert view.locator(".moves .rescued").count() == len(sheet["rescued_plies"])
    own = sum((at % 2 == 0) == (sheet["colour"] == "white") for at in sheet["rescued_plies"])
    assert labels[-1].endswith(f", {own} of its moves rescued") and own < len(
        sheet["rescued_plies"]
    )
    view.locator(".attempt").first.click()
    reader.page.reload()
    expect(view).to_contain_text(f"Ply {ply} of")  # the position in which it was tried
    expect(view.get_by_label("game", exact=True)).to_have_value("4")
    arrows = arrows_on(view)
    assert arrows["rescue"] == sheet["moves"].split()[ply]
    expect(view.locator(".attempt").first).to_contain_text(f"illegal: {arrows['said']}")

    view.get_by_label("game", exact=True).focus()
    reader.page.keyboard.press("ArrowLeft")
    expect(view).to_contain_text(f"Ply {ply - 1} of")
    expect(view.get_by_label("game", exact=True)).to_have_value("4")


def test_the_pickers_and_the_board_agree_after_back(chess_run, read):
    reader = read(chess_run.folder)
    view = reader.open("late", "Elo")
    reader.choose("game", "3")
    reader.choose("beside", "random")
    assert view.locator(".board").count() == 2
    shown = view.locator(".game h3").all_text_contents()
    view.get_by_label("games of").select_option(label="int8: Match against late")
    expect(view.locator(".board")).to_have_count(1)
    reader.page.go_back()
    expect(view.locator(".game h3")).to_have_text(shown)
    expect(view.get_by_label("game", exact=True)).to_have_value("3")


def test_a_game_plays_by_itself_and_pauses(chess_run, read):
    reader = read(chess_run.folder, "#view=games&row=int8&metric=match.late", own_tab={})
    reader.page.clock.install()
    reader.settled().get_by_role("button", name="Play").click()
    reader.page.clock.run_for(2000)
    reader.view.get_by_role("button", name="Pause").click()
    paused_at = reader.settled().get_by_label("Ply").input_value()
    reader.page.clock.run_for(2000)
    assert reader.settled().get_by_label("Ply").input_value() == paused_at != "0"


def test_the_board_follows_castling_promotion_and_en_passant(chess_run, read):
    moves = "e2e4 g8f6 e4e5 d7d5 e5d6 g7g6 d6c7 f8g7 c7b8n e8g8 b1c3 a8b8 d2d3 a7a5 c1e3 a5a4"
    moves = [*moves.split(), "d1d2", "a4a3", "e1c1", "a3b2", "c1b1"]
    board, fens = chess.Board(), []
    for uci in moves:
        board.push_uci(uci)
        fens.append(board.fen(en_passant="fen"))
    script = "moves => moves.map((_, ply) => fenAfter(null, moves.slice(0, ply + 1)))"
    assert read(chess_run.folder).page.evaluate(script, moves) == fens


def test_a_series_is_a_curve_with_its_intervals(series_run, read):
    curve = read(series_run.folder).page.locator("svg", has_text="Legal moves by step")
    dots = curve.locator("circle").evaluate_all(
        "dots => dots.map((dot) => [dot.cx.baseVal.value, dot.cy.baseVal.value])"
    )
    steps = [500, 1000, 2000, 10000]
    values = [series_run.row("legality", f"run-{step}")["value"] for step in steps]
    for axis, numbers in enumerate([steps, values]):
        places = [dot[axis] for dot in dots]
        shares = [(place - places[0]) / (places[-1] - places[0]) for place in places]
        wanted = [(number - numbers[0]) / (numbers[-1] - numbers[0]) for number in numbers]
        assert shares == pytest.approx(wanted, abs=0.001)
    assert curve.locator("path[opacity='0.55']").count() == len(steps)


def test_two_runs_are_two_curves(project, read):
    for rate, step in ("1e-4", 1), ("1e-4", 4), ("3e-4", 1), ("3e-4", 4):
        project.write(f"lr{rate}-step-{step}", str(int(rate[0]) / 4 / step))
    options = "--python", f"{TOYS}:Grabber", "--games", GAMES, "--evals", "legality"
    few = "--set", "positions={count: 20, pool: 40}"
    project.command("run", "lr1e-4-step-*", "lr3e-4-step-*", *options, *few)
    curve = read(project.folder / "reports/run").page.locator("svg", has_text="moves by step")
    names = [text for text in curve.locator("text").all_text_contents() if text.startswith("lr")]
    assert names == ["lr1e-4-step", "lr3e-4-step"]


def test_a_row_keeps_its_colour(chess_run, read):
    page, colours = read(chess_run.folder).page, set()
    for title in "Score by rung", "Puzzles solved", "through the game":
        key = page.locator("svg", has_text=title).locator("path:has(+ text:text-is('late'))")
        colours.add(key.get_attribute("stroke"))
    assert len(colours) == 1


def test_a_share_that_is_neither_good_nor_bad_opens_the_items_that_it_counts(tmp_path, read):
    reader = read(Draft(tmp_path).add("gained", "a", [0, 1, 0, 1], higher_is_better=None).save())
    reader.open("a", "gained")
    assert reader.listed() == ["1", "3"]
    reader.choose("value", "")
    assert reader.count() == 4


def test_dashes_have_a_key(tmp_path, read):
    draft = Draft(tmp_path)
    draft.add("elo", "rated", value=900, low=850, high=950, scale="ladder")
    draft.add("elo", "unbeaten", value=None, low=2400, scale="ladder")
    page = read(draft.save()).page
    dashed = page.locator(".figures svg:has([stroke-dasharray='3'])").all_text_contents()
    assert dashed and all("an open end" in text for text in dashed)


def test_rows_share_their_positions_and_the_page_keeps_to_its_size(tmp_path, read, monkeypatch):
    def items(model):
        for number in range(3000):
            fen = f"4k3/8/8/8/8/8/8/4K3 w - - {number * 7919 % 99} {number * 104729 % 9973}"
            yield Item(str(number), (number + model) % 2, None, {"fen": fen})

    def size_with(models):
        draft = Draft(tmp_path)
        for model in range(models):
            draft.add("own", f"model {model}", items(model))
        return (draft.save() / "index.html").stat().st_size

    assert size_with(4) < 1.1 * size_with(1)
    reader = read(tmp_path, "#view=items&row=model+0&metric=own&page=125")
    assert reader.listed()[-1] == "2999"
    monkeypatch.setattr(packing, "MOST_BYTES", 1000)
    size_with(1)
    expect(read(tmp_path).open("model 0", "own")).to_contain_text("these did not fit")
