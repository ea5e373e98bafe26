"""``pytest-rukh play``: a real server on loopback, and its page in Chromium."""

import http.client
import io
import json
import re
import socket
import threading

import chess
import chess.pgn
import pytest
import yaml
from drawn import arrows_on, pieces_of, pieces_on
from playwright.sync_api import expect
from support import FIXTURES, GAMES, command, toy

from pytest_rukh._chess.games.loop import Pairing, Side, play
from pytest_rukh._cli.commands.play import live_server
from pytest_rukh._suite.sampling import Sampling

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    models = {
        "grabber": toy("Grabber", illegal=0.2),
        "careless": toy("Grabber", illegal=0.5) | {"export_of": "grabber"},
        "strict": toy("Grabber", illegal=1.0) | {"on_illegal": {"retries": 1, "then": "forfeit"}},
        "broken": toy("Broken", how="raise"),
        "absent": toy("NoSuchPlayer"),
        "late": {"path": str(FIXTURES / "decoder-late")},
    }
    content = {"models": models, "data": {"games": str(GAMES)}, "evals": {"legality": {}}}
    content["samplings"] = {"greedy": {}, "warm": {"temperature": 0.5, "top_k": 3}}
    file = tmp_path_factory.mktemp("live") / "live.yaml"
    file.write_text(yaml.safe_dump(content, sort_keys=False))
    return file


@pytest.fixture
def server(suite):
    with live_server(str(suite), 0) as started:
        threading.Thread(target=started.serve_forever, args=[0.02], daemon=True).start()
        yield started
        started.shutdown()


def post(server, request, **headers):
    own = {"Origin": server.origin, "X-Token": server.token}
    headers = {name: value for name, value in (own | headers).items() if value}
    connection = http.client.HTTPConnection("127.0.0.1", server.server_port, timeout=120)
    body = request if isinstance(request, bytes) else json.dumps(request)
    connection.request("POST", "/game", body, headers)
    with connection.getresponse() as response:
        return response.status, json.load(response)


def new_game(white, black, **sampling):
    def side(name):
        kind = {"you": "person", "random": "rung"}.get(name, "model")
        return {"kind": kind, "name": name, "sampling": sampling}

    return {"action": "new", "white": side(white), "black": side(black)}


def start(page, white, black):
    page.get_by_label("White", exact=True).select_option(label=white)
    page.get_by_label("Black", exact=True).select_option(label=black)
    page.get_by_label("pace").select_option("0")


def set_up(server, moves):
    """Plays these moves in a game between two people, and gives them in SAN."""
    state = post(server, new_game("you", "you"))[1]
    for move in moves.split():
        state = post(server, {"action": "move", "turn": state["turn"], "move": move})[1]
    return state["san"]


def saved(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save PGN").click()
    return download.value.path().read_text()


def square(page, name):
    return page.locator(f"[data-square={name}]")


def centre_of(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def click_move(page, uci):
    expect(square(page, uci[:2])).to_contain_class("movable")
    square(page, uci[:2]).click()
    square(page, uci[2:4]).click()


def test_a_whole_game_is_the_one_that_the_evals_would_play(server, open_page, engine):
    page = open_page(server.url)
    start(page, "late", "grabber")
    page.get_by_label("White's sampling").select_option("warm")
    page.get_by_label("Black's header rating").fill("1200")
    page.get_by_role("button", name="New game").click()
    expect(page.get_by_role("status")).to_contain_text(",", timeout=240_000)
    text = saved(page)
    game = chess.pgn.read_game(io.StringIO(text))

    roster = server.session.roster
    white = Side(roster.model("late"), Sampling(temperature=0.5, top_k=3))
    black = Side(roster.model("grabber"), Sampling(header_elo=1200))
    [wanted] = play([Pairing("42/live/1", white=True)], white, black, engine)
    assert [move.uci() for move in game.mainline_moves()] == wanted["moves"]
    assert game.headers["Result"] == {1: "1-0", 0.5: "1/2-1/2", 0: "0-1"}[wanted["score"]]
    assert game.headers["BlackSampling"] == "temperature 0, header_elo 1200"
    expect(page.get_by_role("status")).to_contain_text(wanted["ending"])
    assert pieces_on(page.locator("#board")) == pieces_of(game.end().board())

    rescue = wanted["rescues"][0]
    assert text.count("{rescued") == len(wanted["rescues"])
    expect(page.locator("#players")).to_contain_text("late (warm: temperature 0.5, top-k 3)")
    expect(page.locator("#players")).to_contain_text("temperature 0, header rating 1200")
    page.locator(".attempt").first.click()
    expect(page.get_by_role("status")).to_contain_text(f"An earlier position: ply {rescue['ply']} ")
    assert arrows_on(page)["said"] == rescue["text"]
    expect(page.locator("#thoughts")).to_contain_text(f"It tried {rescue['text']}")
    expect(page.locator(".likeliest meter").first).to_be_visible()
    page.get_by_role("button", name="Back to the game").click()
    expect(page.get_by_role("status")).to_contain_text(wanted["ending"])


def test_a_person_drags_clicks_and_takes_back(server, open_page):
    page = open_page(server.url)
    start(page, "rung 1 of 23 (random)", "you")
    page.get_by_role("button", name="New game").click()
    moves = page.locator(".moves button")
    expect(square(page, "g8")).to_contain_class("movable")
    assert page.locator(".square").first.get_attribute("data-square") == "h1"
    square(page, "g8").drag_to(square(page, "g5"))  # a knight cannot go there
    square(page, "g8").drag_to(square(page, "f6"))
    expect(moves).to_have_count(3)
    click_move(page, "e7e6")
    expect(moves).to_have_count(5)
    assert moves.all_text_contents()[1::2] == ["Nf6", "e6"]
    page.get_by_role("button", name="Take back").click()
    expect(moves).to_have_count(3)
    page.reload()
    expect(square(page, "e7")).to_contain_class("movable")
    assert saved(page).endswith(" *\n\n")


def test_on_a_phone_a_tapped_pawn_waits_for_its_piece_and_mate_is_in_sight(server, open_page):
    size, touch = {"width": 390, "height": 664}, {"has_touch": True, "is_mobile": True}
    set_up(server, "a4 b5 axb5 a6 bxa6 Nf6 a7 Ng8 h4 g5 hxg5 h6 gxh6 Bb7 h7 Bc6")
    page = open_page(server.url, viewport=size, color_scheme="dark", own_tab=touch)
    moves, knight = page.locator(".moves button"), page.get_by_role("button", name="Knight")
    expect(moves).to_have_count(16)
    for origin, target in ("a7", "b8"), ("h7", "g8"):
        square(page, origin).tap()
        place = square(page, target).bounding_box()
        square(page, target).tap()
        expect(knight).to_be_visible()
        assert square(page, target).bounding_box() == place
    assert len(post(server, {"action": "look"})[1]["moves"]) == 16
    knight.tap()
    expect(square(page, "g8")).to_have_attribute("data-piece", "N")

    page.get_by_role("button", name="Take back").tap()
    click_move(page, "a7b8")
    square(page, "e2").hover()
    target = centre_of(square(page, "e4"))
    page.mouse.down()
    page.mouse.move(*target)
    page.mouse.up()
    expect(moves.last).to_have_text("9. e4")

    set_up(server, "f3 e5 g4")
    page.reload()
    click_move(page, "d8h4")
    expect(page.get_by_role("status")).to_have_text("0-1, checkmate: Black (you) wins.")
    expect(page.get_by_role("status")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_keys_move_the_pieces_and_nothing_but_new_game_ends_the_game(server, open_page):
    set_up(server, "")
    page = open_page(server.url)
    moves = page.locator(".moves button")
    expect(square(page, "e2")).to_contain_class("movable")
    page.locator("#board").focus()
    for key in "Enter", "ArrowUp", "ArrowUp", "Enter":
        page.keyboard.press(key)
    expect(moves).to_have_text(["1. e4"])
    page.keyboard.type("nf5\n")
    expect(page.get_by_role("alert")).to_have_text("'nf5' is not a legal move here")
    page.keyboard.press("Backspace")
    page.keyboard.type("6\n")
    expect(moves).to_have_text(["1. e4", "Nf6"])

    start(page, "absent", "you")
    page.get_by_label("White's temperature").press("Enter")
    page.get_by_label("type a move").fill("e5")
    page.keyboard.press("Enter")
    expect(moves).to_have_count(3)
    page.get_by_role("button", name="New game").click()
    expect(page.get_by_role("alert")).to_contain_text("NoSuchPlayer")
    click_move(page, "f6d5")
    expect(moves).to_have_text(["1. e4", "Nf6", "2. e5", "Nd5"])


def test_a_slow_model_is_seen_to_think_and_then_forfeits_as_in_a_match(server, open_page):
    post(server, new_game("you", "strict"))
    page, may_answer = open_page(server.url), threading.Event()
    expect(page.locator("#players")).to_contain_text("forfeits the game after 2 illegal tries")
    model = server.session.roster.model("strict")
    answer = model.answer
    model.answer = lambda *asked: may_answer.wait(120) and answer(*asked)
    click_move(page, "e2e4")
    expect(page.locator("#banner")).to_contain_text(re.compile(r"strict is thinking\. \d+ s"))
    may_answer.set()
    expect(page.get_by_role("status")).to_contain_text("1-0, forfeit: White (you) wins.")
    expect(page.locator(".attempt")).to_contain_text(re.compile("asked again.*forfeit"))
    assert '[Termination "rules infraction"]' in saved(page)
    page.get_by_role("button", name="Take back").click()
    expect(page.locator(".attempt")).to_have_count(0)


def test_an_export_says_where_it_plays_differently(server, open_page):
    state = post(server, new_game("careless", "random"))[1]
    while not any(thought["unlike_its_source"] for thought in state["thoughts"].values()):
        state = post(server, {"action": "reply", "turn": state["turn"]})[1]
    page = open_page(server.url)
    expect(page.locator("#thoughts")).to_contain_text("careless is an export of grabber")
    expect(page.locator("#thoughts .warn").last).to_contain_text("its first choice differed on")


def test_a_model_that_fails_ends_the_game_with_a_message(server, open_page):
    page = open_page(server.url)
    start(page, "broken", "late")
    page.get_by_role("button", name="New game").click()
    expect(page.get_by_role("status")).to_contain_text("broken failed, which ends the game")
    expect(page.get_by_role("status")).to_contain_text("out of cheese")
    assert '[Result "*"]' in saved(page)
    assert post(server, new_game("grabber", "you"))[1]["awaits_reply"]


def test_it_obeys_only_its_own_page(server):
    assert server.server_address[0] == "127.0.0.1"
    for headers in [
        {"X-Token": None},
        {"X-Token": "guessed é"},
        {"Origin": None},
        {"Origin": "http://other.example"},
        {"Host": "other.example", "Origin": "http://other.example"},
    ]:
        assert post(server, new_game("you", "you"), **headers)[0] == 403
    assert post(server, {"action": "look"}) == (200, None)
    connection = http.client.HTTPConnection("127.0.0.1", server.server_port, timeout=120)
    connection.request("GET", "/", headers={"Host": "other.example"})
    with connection.getresponse() as response:
        assert response.status == 403 and server.token.encode() not in response.read()


def test_a_bad_request_is_refused_and_changes_nothing(server):
    state = post(server, new_game("you", "random"))[1]
    turn = state["turn"]
    for request, words in [
        (new_game("random", "absent"), "NoSuchPlayer"),
        (new_game(str(FIXTURES / "decoder-early"), "you"), "the suite has no model"),
        (new_game("grabber", "you", temperature=-1), "temperature"),
        ({"action": "move", "turn": turn, "move": "e2e5"}, "not a legal move"),
        ({"action": "move", "turn": "0.0", "move": "e2e4"}, "has moved on"),
        ({"action": "reply", "turn": turn}, "no model is to move"),
        ({"action": "take back", "turn": turn}, "no move of yours"),
        (b"[", "Invalid JSON"),
    ]:
        status, answer = post(server, request)
        assert status == 400 and words in answer["error"]
    assert post(server, {"action": "look"})[1] == state
    for request in {"action": "move", "move": "e4"}, {"action": "reply"}:  # its engine still plays
        state = post(server, request | {"turn": state["turn"]})[1]
    assert len(state["moves"]) == 2


def test_a_typed_move_needs_no_capitals(server):
    assert set_up(server, "nf3 D5 G2G3 d4 bg2 NC6 o-o e5 c3 dxc3 bxc3")[::2] == [
        *("Nf3", "g3", "Bg2", "O-O", "c3", "bxc3")
    ]
    bishop_or_pawn = "d4 e6 Bd2 Bb4 Nc3 Bxc3"
    for typed, played in ("bxc3", "bxc3"), ("Bxc3", "Bxc3"), ("BXC3", "Bxc3"), ("b2c3", "bxc3"):
        assert set_up(server, f"{bishop_or_pawn} {typed}")[-1] == played


def test_a_port_that_is_taken(suite, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, said = command(capsys, "play", suite, "--port", taken.getsockname()[1])
    assert status == 4 and "choose another" in said
