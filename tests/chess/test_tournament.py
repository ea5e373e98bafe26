"""Round robins, and games under a leaderboard's rule for illegal moves."""

import io
import json
import math
import re

import chess
import chess.pgn
import pytest
from stand_in_api import api, chat_reply
from support import FIXTURES, command, suite_keys
from toys import Grabber

from pytest_rukh import evaluate
from pytest_rukh._core.errors import InputError

RANDOM = {"builtin": "random"}


class Brief(Grabber):
    max_plies = 24


class Mute:
    needs_history = False

    def moves(self, positions, sampling, rngs):
        return ["Ke9"] * len(positions)


class Shuffler:
    needs_history, max_plies = False, 24

    def moves(self, positions, sampling, rngs):
        legal = [sorted(move.uci() for move in one.board.legal_moves) for one in positions]
        return [rng.choice(moves) for rng, moves in zip(rngs, legal, strict=True)]


@pytest.mark.slow
def test_a_round_robin_gives_the_ratings_that_expect_each_players_points(tmp_path, capsys):
    models = {"a": Brief(), "b": Shuffler(), "c": RANDOM, "out": RANDOM}
    models["mute"] = {"live": Mute(), "on_illegal": "forfeit"}
    settings = {"games": 10, "anchor": {"b": 1500}, "models": ["a", "b", "c", "mute"]}
    report = evaluate({"evals": {"tournament": settings}}, models)
    rows = {name: report.get("rating", name) for name in "abc"}
    assert rows["b"].value == 1500 and "out/greedy/rating" not in report.flat()
    for name, row in rows.items():
        games = [
            item for item in report.records("rating", name) if item.evidence["against"] in rows
        ]
        gaps = [rows[item.evidence["against"]].value - row.value for item in games]
        expected = math.fsum(1 / (1 + 10 ** (gap / 400)) for gap in gaps)
        assert (row.n, len(games)) == (30, 20)
        assert expected == pytest.approx(sum(item.value for item in games), abs=1e-3)
    assert rows["a"].details["against"]["c"]["wins"] == rows["c"].details["against"]["a"]["losses"]
    mute = report.get("rating", "mute")
    assert mute.value is None and mute.high and "lost every game" in mute.reason
    assert mute.details["forfeits"] == 30 and rows["a"].details["forfeits"] == 0
    folder = report.save(tmp_path / "report")
    assert "Crosstable" in (folder / "table.md").read_text()
    joined = tmp_path / "joined.pgn"  # which has every game twice
    joined.write_text("".join(file.read_text() for file in folder.glob("games/*/*/rating.pgn")))
    recount = json.loads(command(capsys, "rate", joined, "--anchor=b=1500", "--json")[1])
    assert recount["games"] == 60
    assert recount["ratings"]["a"]["elo"] == pytest.approx(rows["a"].value, abs=0.01)
    text = io.StringIO((folder / "games/mute/greedy/rating.pgn").read_text())
    for _ in range(30):
        game = chess.pgn.read_game(text)
        assert not game.errors and game.headers["Termination"] == "rules infraction"
        assert game.headers["Result"] == ("0-1" if game.headers["White"] == "mute" else "1-0")


@pytest.mark.slow
def test_samplings_of_one_model_are_players_of_their_own():
    keys = {"samplings": {"cold": {}, "hot": {"temperature": 2}}}
    keys["evals"] = {"tournament": {"games": 2, "anchor": {"m@hot": 1000}}}
    report = evaluate(keys, {"m": Brief()})
    assert report.get("rating", sampling="hot").value == 1000
    assert list(report.get("rating", sampling="cold").details["against"]) == ["m@hot"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"anchor": {"frist": 0}}, "no model 'frist'"),
        ({"models": "first"}, "takes 2 to 200 rows, not 1"),
        ({"models": ["first", "second"], "anchor": {"third": 0}}, "not among `models`"),
        ({"models": ["first@hot", "second"]}, "no sampling 'hot'"),
    ],
)
def test_a_tournament_that_cannot_be_played_is_refused_at_once(settings, message):
    models = dict.fromkeys(["first", "second", "third"], RANDOM)
    with pytest.raises(InputError, match=message):
        evaluate({"evals": {"tournament": settings}}, models)


def legal_when_told(times):
    def respond(body):
        messages = body["messages"]
        fen = re.search(r"FEN\): (.*)", messages[0]["content"])
        move = "Qa1a1"
        if fen and len(messages) > 2 * times:
            move = min(one.uci() for one in chess.Board(fen[1]).legal_moves)
        return chat_reply(f"Final Answer: {move}", reasoning_content="Let me see.")

    return respond


def play(times, on_illegal, evals=None):
    evals = evals or {"matches": [{"a": "m", "b": "r", "games": 2}]}
    with api(legal_when_told(times)) as (url, bodies):
        model = {"url": url, "model": "m", "api": "chat", "max_plies": 20, "on_illegal": on_illegal}
        report = evaluate(suite_keys(evals, positions=3), {"m": model, "r": RANDOM})
    assert report.passed, report.problems
    return report, bodies


def games_of(report):
    return report.records("match.r", "m")[0].evidence["games"]


@pytest.mark.slow
def test_a_language_model_is_told_of_its_illegal_move_and_tries_again():
    report, bodies = play(2, {"retries": 2, "then": "forfeit"})
    own = report.get("match.r", "m").details["a"]
    assert (own["forfeits"], own["rescued"], own["illegal"]) == (0, 0, 2 * own["moves"])
    assert own["games_without_illegal"]["value"] == 0
    roles = [message["role"] for message in bodies[-1]["messages"]]
    assert roles == ["user", "assistant", "user", "assistant", "user"]
    assert "Qa1a1 is not a legal move" in bodies[-1]["messages"][-1]["content"]
    first, _, third = games_of(report)[0]["replies"][:3]
    assert first["text"] == "Final Answer: Qa1a1" and first["reasoning"] == "Let me see."
    assert (first["ply"], third["ply"], third["verdict"]) == (8, 8, "legal")


def test_it_forfeits_when_its_tries_are_spent_and_the_row_says_so():
    report, _ = play(2, {"retries": 1, "then": "forfeit"})
    assert [(game["ending"], game["score"]) for game in games_of(report)] == [("forfeit", 0)] * 2
    row = report.get("match.r", "m")
    assert row.basis == "forfeits the game after 2 illegal tries at one move"
    assert "0% (0% to 66%) of its games had no illegal move, and it forfeited 2" in row.notes[0]


@pytest.mark.slow
def test_rescue_is_the_default():
    report, _ = play(1, {})
    own = report.get("match.r", "m").details["a"]
    assert own["rescued"] == own["illegal"] == own["moves"] > 0
    clean = play(0, {})[0].get("match.r", "m").details["a"]
    assert clean["games_without_illegal"]["value"] == 1


def test_retries_never_raise_legality_and_each_reply_is_kept():
    report, _ = play(1, {"retries": 3}, {"legality": {}})
    assert report.get("legality", "m").value == 0
    reply = {"text": "Final Answer: Qa1a1", "finished": True, "reasoning": "Let me see."}
    assert report.records("legality", "m")[0].evidence["replies"] == [reply]


@pytest.mark.slow
def test_a_decoder_is_asked_again_in_the_same_position():
    def games(on_illegal):
        models = {"m": {"path": FIXTURES / "decoder-early", "on_illegal": on_illegal}, "r": Brief()}
        return games_of(
            evaluate({"evals": {"matches": [{"a": "m", "b": "r", "games": 2}]}}, models)
        )

    plain, asked_again = games({}), games({"retries": 1})
    assert any(game.get("refused") for game in asked_again)
    assert [game["moves"] for game in asked_again] == [game["moves"] for game in plain]
    assert not any("replies" in game or "refused" in game for game in plain)


@pytest.mark.slow
def test_two_ratings_of_one_fit_are_compared_alike_whatever_the_anchor(tmp_path, capsys):
    def verdict(anchor):
        evals = {"tournament": {"games": 10, "anchor": anchor}}
        report = evaluate({"evals": evals}, {"a": RANDOM, "b": Shuffler()})
        folder = report.save(tmp_path / str(len(anchor)))
        last_line = command(capsys, "best", folder, "--metric", "rating")[1].splitlines()[-1]
        return re.search(r"\S+ \(-\d+ to \S+\) +[\d.e-]+ +(behind|not dist)", last_line)[0]

    assert verdict({}) == verdict({"b": 1500})


@pytest.mark.slow
def test_a_model_that_forfeits_is_not_said_to_be_rescued(tmp_path):
    models = {"m": {"live": Mute(), "on_illegal": "forfeit"}, "r": RANDOM}
    evals = {"legality": {}, "tournament": {"games": 2, "anchor": {"r": 0}}}
    report = evaluate(suite_keys(evals, positions=5), models)
    table = (report.save(tmp_path / "report") / "table.md").read_text()
    assert "forfeited 2 of 2" in table and "partly" not in table
