"""The scripts that trained the demo's decoder, on the CPU."""

import random
import sys

import chess
import pytest
import torch
from support import FIXTURES, GAMES, suite_keys

from fixtures.scripts.distil import lessons, teacher, teacher_games, train
from fixtures.scripts.distil.boards import Boards
from fixtures.scripts.distil.move_tables import MIRRORED_MOVE, MOVE_INDEX
from fixtures.scripts.distil.student import Student
from pytest_rukh import UCI_MOVES, evaluate
from pytest_rukh._chess.data.chess_files import chess_lines
from pytest_rukh._chess.players.vocabulary import TOKENS

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def one_thread():
    """More would wait on each other while other tests use the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def _preferring_the_rare(board, rng):
    moves = list(board.legal_moves)
    rare = [m for m in moves if board.is_castling(m) or board.is_en_passant(m) or m.promotion]
    return rng.choice(rare or moves)


def test_the_tensor_boards_have_python_chess_s_legal_moves():
    rng, games = random.Random(0), [chess.Board() for _ in range(30)]
    boards, played = Boards.initial(len(games)), set()
    for ply in range(120):
        legal = boards.legal()[:, MIRRORED_MOVE] if ply % 2 else boards.legal()
        for game, row in zip(games, legal, strict=True):
            assert {UCI_MOVES[i] for i in row.nonzero()} == {m.uci() for m in game.legal_moves}
        boards = boards[legal.any(1)]
        games = [game for game in games if any(game.legal_moves)]
        for game in games:
            move = _preferring_the_rare(game, rng)
            played.add("en passant" if game.is_en_passant(move) else game.san(move))
            game.push(move)
        moves = torch.tensor([MOVE_INDEX[game.peek().uci()] for game in games])
        boards = boards.push(MIRRORED_MOVE[moves] if ply % 2 else moves)
    assert {"en passant", "O-O", "O-O-O"} <= played and any("=" in san for san in played)


def test_the_student_is_taught_real_games_and_knows_the_demo_s_weights():
    torch.manual_seed(0)
    games = teacher_games.play(teacher.Teacher().eval(), 1).part(slice(None), plies=30)
    board = chess.Board()
    for ply, token in enumerate(games.tokens[0, 3:]):
        legal = {UCI_MOVES[index] for index in games.legal()[0, ply].nonzero()}
        assert legal == {move.uci() for move in board.legal_moves}
        assert games.squares[0, ply, board.king(chess.BLACK)] == 12
        board.push_uci(TOKENS[token])
    with torch.no_grad():
        _, untrained, _ = Student().losses(games)
        _, trained, _ = Student(FIXTURES / "decoder").losses(games)
    assert trained < 0.5 < 3 < untrained  # minus the log of the probability on legal moves


def test_the_three_steps_make_a_decoder_that_can_be_measured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(train, "GAMES_A_ROUND", 1)
    first_games = "\n".join(line.rstrip() for line in chess_lines(GAMES)).split("[Event ")[:5]
    (tmp_path / "games.pgn").write_text("[Event ".join(first_games))
    for script, words in [
        (lessons, "games.pgn lessons.npy --processes 1"),
        (teacher, "lessons.npy teacher.pt"),
        (train, "teacher.pt out --batch 1"),
    ]:
        monkeypatch.setattr(sys, "argv", ["script", *words.split(), "--seconds", "0.2"])
        script.main()
    report = evaluate(suite_keys({"legality": {}}, positions=5), {"new": "out"})
    assert report.get("legality").n == 5
