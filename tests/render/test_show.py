"""``pytest-rukh show``."""

import csv
import io
import json

import chess
import chess.pgn
import pytest
from drawn import HOSTILE, SECRET, Draft, passages
from support import command

from pytest_rukh._core.results.result import Item
from pytest_rukh._render.items.caption import tell


@pytest.fixture
def show(capsys, chess_run):
    def shown(metric, *options, row="late", folder=chess_run.folder):
        status, text = command(capsys, "show", folder, "--row", row, "--metric", metric, *options)
        assert status == 0, text
        return [json.loads(line) for line in text.splitlines()] if "--json" in options else text

    return shown


def ids(records):
    return [record["id"] for record in records]


def games_in(text):
    file = io.StringIO(text)
    games = list(iter(lambda: chess.pgn.read_game(file), None))
    assert not any(game.errors for game in games)
    return games


def test_all_items_those_that_failed_and_those_of_a_phase(show, chess_run):
    records = chess_run.records("legality", "late")
    assert ids(show("legality", "--json")) == ids(records)
    assert ids(show("legality", "--json", "--failed")) == ids(r for r in records if not r["value"])
    for phase in "opening", "middlegame", "endgame":  # top1's records have none of their own
        wanted = ids(r for r in records if r["evidence"]["phase"] == phase)
        assert ids(show("top1", "--json", f"--where=phase={phase}")) == wanted != []
    in_the_band = ids(chess_run.records("puzzles.2000+", "late"))
    assert ids(show("puzzles", "--json", "--where=band=2000+")) == in_the_band
    assert ids(show("top1", "--json", "--where", "value=0")) == ids(
        show("top1", "--json", "--failed")
    )


def test_a_theme_is_found_in_the_evidence_or_in_the_details(show, tmp_path):
    themes = {"a": ["fork", "pin"], "b": ["pin"], "c": []}
    labels = {"theme": {name: " ".join(own) for name, own in themes.items()}}
    draft = Draft(tmp_path)
    draft.add("m", "told", [Item(name, 1, None, {"themes": own}) for name, own in themes.items()])
    draft.add("m", "labelled", [Item(name, 1) for name in themes], details={"labels": labels})
    for row in "told", "labelled":
        found = show("m", "--json", "--where=theme=pin", row=row, folder=draft.save())
        assert ids(found) == ["a", "b"]


def test_two_rows_where_they_differ(show, chess_run):
    pairs = zip(chess_run.records("top1", "late"), chess_run.records("top1", HOSTILE), strict=True)
    other_moves = [(a, b) for a, b in pairs if a["evidence"]["said"] != b["evidence"]["said"]]
    assert ids(show("top1", "--json", "--versus", HOSTILE)) == ids(a for a, _ in other_moves)
    wanted = [(a["id"], a["value"], b["value"]) for a, b in other_moves if a["value"] != b["value"]]
    shown = show("top1", "--json", "--versus", HOSTILE, "--by=score")
    assert [(one["id"], one["value"], one["versus"]["value"]) for one in shown] == wanted


@pytest.mark.parametrize(("row", "metric"), [("late", "top3"), ("int8", "parity")])
def test_an_answer_is_called_illegal_exactly_when_it_is(show, row, metric):
    for one in show(metric, "--json", row=row):
        legal = {move.uci() for move in chess.Board(one["fen"]).legal_moves}
        assert ("is_illegal" in one) == (one["said"] not in legal)
        assert ("not legal" in one["sentence"]) != ({one["said"], one["expected"]} <= legal)


def test_an_exports_divergence_is_told_with_its_moves(show):
    one = show("parity.kl", "--json", row="int8")[0]
    assert one["said"] in one["sentence"] and f"{one['value']:.4g}" in one["sentence"]


def test_a_puzzle_is_rescued_exactly_when_its_attempt_is_illegal(show):
    shown = show("puzzles", "--json")
    for one in shown:
        legal = {move.uci() for move in chess.Board(one["fen"]).legal_moves}
        assert ("rescue" in one) == (one["said"] not in legal)
    assert any("rescue" in one for one in shown)


@pytest.mark.parametrize(
    ("said", "move", "is_rescue"),
    [
        ("Nf3", "g1f3", False),
        ("Bf3", "g1f3", True),
        ("O-O-O", "e1c1", False),
        ("O-O", "e1c1", True),
        ("e1a1", "e1c1", False),
        ("resign", "g1f3", True),
    ],
)
def test_another_spelling_is_no_rescue(tmp_path, said, move, is_rescue):
    last = {"fen": "4k3/8/8/8/8/8/8/R3K1N1 w Q - 0 1", "said": said, "move": move, "target": "a1a8"}
    [row] = Draft(tmp_path).add("m", "a", [0, 1]).rows
    assert bool(tell(row, Item("1", 0, None, {"last": last})).rescue) == is_rescue


@pytest.mark.slow
def test_positions_and_games_as_pgn(show, chess_run, tmp_path):
    show("puzzles", "--failed", "--out", tmp_path / "failed.pgn")
    games = games_in((tmp_path / "failed.pgn").read_text())
    failed = [r for r in chess_run.records("puzzles", "late") if not r["value"]]
    for game, record in zip(games, failed, strict=True):
        last = record["evidence"]["last"]
        assert (game.headers["Round"], game.board().fen()) == (record["id"], last["fen"])
        assert [line.move.uci() for line in game.variations] == [last["move"], last["target"]]
    lost = [r["evidence"]["moves"] for r in chess_run.records("elo", "late") if not r["value"]]
    games = games_in(show("elo", "--failed", "--format=pgn"))
    assert [" ".join(move.uci() for move in game.mainline_moves()) for game in games] == lost


def test_a_spreadsheet_and_a_terminal_run_nothing(show, tmp_path):
    [line, *_] = csv.DictReader(io.StringIO(show("top1", "--format=csv", row=HOSTILE)))
    assert line["row"] == f"'{HOSTILE}" and chess.Board(line["fen"]).is_valid()
    reply = {"prompt": "Hi", "text": "=1+1\x1b[2J"}
    folder = Draft(tmp_path).add("m", "a", [Item("1", 0, None, {"replies": [reply]})]).save()
    assert "'=1+1" in show("m", "--format=csv", row="a", folder=folder)
    assert "Generated: =1+1 [2J" in show("m", row="a", folder=folder)


def test_text_items_in_full_and_withheld(show, text_run, private_run):
    text = show("task.jobs", "--item=job8", row="clerk", folder=text_run.folder)
    for words in SECRET, "Reference calls: add(n=8)", "add returned: 7", "FAILED  right total":
        assert words in text
    of_a_part = show("task.calls.odd", "--failed", "--json", row="clerk", folder=text_run.folder)
    assert ids(of_a_part) == ["call5", "call9"] and of_a_part[0]["evidence"]["replies"]
    for format_ in "text", "json", "csv":
        text = show("task.jobs", f"--format={format_}", row="clerk", folder=private_run.folder)
        assert SECRET not in text and "right total" not in text


def test_each_step_shows_what_is_new_in_it():
    first = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Add."}]
    second = [*first, {"role": "assistant", "content": "add()"}, {"role": "user", "content": "3"}]
    replies = [{"prompt": first, "text": "add()"}, {"prompt": second, "text": "4"}]
    assert passages({"replies": replies, "failing_step": 2, "images": ["a.png"]}) == [
        ("Asked", "Add."),
        ("Images", '["a.png"]'),
        ("Step 1: Generated", "add()"),
        ("Step 2, which failed: Asked", "3"),
        ("Step 2, which failed: Generated", "4"),
        ("System prompt", "Be brief."),
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--metric=top1", "choose a row: late"),
        ("--metric=top1 --row=lat", "did you mean 'late'"),
        ("--metric=legality --row=random", "has no items: it only chooses"),
        ("--metric=top1 --row=late --where=colour=red", "the items have no 'colour'; they have"),
        ("--metric=top1 --row=late --where=phase", "write KEY=VALUE"),
        ("--metric=top1 --row=late --by=answer", "needs --versus"),
        ("--metric=top1 --row=late --item=0", "has no item '0'"),
        ("--metric=top1 --row=late --out=x.xlsx", "or give --format"),
        ("--metric=top1 --row=late --out={}/report.json", "would overwrite"),
        ("--metric=task.quiz --row=saved --format=pgn", "hold no positions"),
    ],
)
def test_show_refuses(chess_run, capsys, options, words):
    given = [option.format(chess_run.folder) for option in options.split()]
    status, text = command(capsys, "show", chess_run.folder, *given)
    assert status == 4 and words in text
