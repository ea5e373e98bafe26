"""``pytest-rukh uci``: a row as an engine, choosing and rescuing moves as it does on the ladder."""

import contextlib
import functools
import random
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator

import chess

from pytest_rukh._chess.data.drawn_games import replay
from pytest_rukh._chess.data.pgn import UnusableError
from pytest_rukh._chess.data.puzzle_files import board_from
from pytest_rukh._chess.players.base import Answer, Player, Position, Turn, legal_moves
from pytest_rukh._chess.players.parse_move import read_uci
from pytest_rukh._cli.chosen_model import add_model_arguments, chosen_row
from pytest_rukh._models.language.token_choice import draw
from pytest_rukh._render.layout import printable
from pytest_rukh._suite.sampling import Sampling

_NO_MOVE = "bestmove 0000"
_CENTIPAWNS = {chess.PAWN: 100, chess.KNIGHT: 300, chess.BISHOP: 300}
_CENTIPAWNS |= {chess.ROOK: 500, chess.QUEEN: 900, chess.KING: 0}


class _Dialogue:
    """The engine's side of UCI. The model loads after ``uciok``, which must come quickly."""

    def __init__(self, name: str, load: Callable[[], tuple[Player, Sampling]]) -> None:
        self._name, self._row = name, functools.cache(load)
        self._board: chess.Board | None = chess.Board()
        self._history: tuple[str, ...] | None = ()
        self._rng = random.Random(0)
        self._held: list[str] = []

    def replies(self, command: str, words: list[str]) -> Iterator[str]:
        if command == "uci":
            yield from (f"id name {self._name}", "id author pytest-rukh")
            yield from ("option name Seed type spin default 0 min 0 max 2147483647", "uciok")
        elif command == "isready":
            self._row()
            yield "readyok"
        elif command == "setoption" and " ".join(words[:3]).lower() == "name seed value":
            self._rng.seed(" ".join(words[3:]))
        elif command == "position":
            try:
                self._set_position(words)
            except UnusableError as error:
                self._board = None
                yield f"info string {error}"
        elif command == "go":
            self._held = list(self._move(words))
        # Under `infinite` and `ponder` the move is owed only once it is called for.
        goes_at_once = command == "go" and not {"infinite", "ponder"} & {*words}
        if goes_at_once or command in ("stop", "ponderhit"):
            yield from self._held
            self._held = []

    def _set_position(self, words: list[str]) -> None:
        start, _, moves = " ".join(words).partition("moves")
        board = board_from(start[4:].strip()) if start.startswith("fen") else chess.Board()
        from_start = board.epd() == chess.Board().epd()
        played = tuple(replay(board, moves.split()))
        self._board, self._history = board, played if from_start else None

    def _move(self, words: list[str]) -> Iterator[str]:
        board = self._board
        if not board or not (allowed := _allowed_moves(board, words)):
            yield _NO_MOVE
            return
        player, sampling = self._row()
        if self._history is None and player.traits.needs_history:
            yield "info string this model needs the moves from the initial position"
            yield _NO_MOVE
            return
        position = Position(board, self._history, sampling.header(), sampling.header())
        with contextlib.redirect_stdout(sys.stderr):
            [answer] = player.answer([Turn(position, self._rng)], sampling)
            move = answer.playable(sampling)
            if move not in allowed:
                move = _choice_among(allowed, answer, sampling)
        if not answer.attempt.move:
            yield f"info string rescued, {answer.attempt.verdict}: {answer.attempt.text}"
        yield f"info depth 1 nodes 1 score {_score_after(board, move)} pv {move.uci()}"
        yield f"bestmove {move.uci()}"


def _allowed_moves(board: chess.Board, words: list[str]) -> list[chess.Move]:
    """The moves of ``searchmoves``. As in Stockfish, a list with no legal one allows all."""
    listed = words[words.index("searchmoves") :] if "searchmoves" in words else []
    named = {read_uci(board, word).move for word in listed}
    moves = legal_moves(board)
    return [move for move in moves if move in named] or moves


def _choice_among(moves: list[chess.Move], answer: Answer, sampling: Sampling) -> chess.Move:
    if logits := answer.legal_logits():
        return moves[draw([logits[move] for move in moves], sampling, answer.turn.rng)]
    return answer.turn.rng.choice(moves)


def _score_after(board: chess.Board, move: chess.Move) -> str:
    """The material after a move, from the mover's side, since a model judges nothing."""
    after = board.copy(stack=False)
    after.push(move)
    if after.is_checkmate():
        return "mate 1"
    if after.is_stalemate() or after.is_insufficient_material():
        return "cp 0"
    balance = sum(
        _CENTIPAWNS[piece.piece_type] * (1 if piece.color == board.turn else -1)
        for piece in after.piece_map().values()
    )
    return f"cp {balance}"


def add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--sampling", metavar="NAME", help="of the suite (default: greedy)")


def run(options: Namespace) -> None:
    with contextlib.ExitStack() as opened:

        def load() -> tuple[Player, Sampling]:
            player, sampling = opened.enter_context(chosen_row(options))
            return player.for_games(1), sampling

        dialogue = _Dialogue(options.model, load)
        for line in sys.stdin:
            command, *words = line.split() or [""]
            if command == "quit":
                break
            for reply in dialogue.replies(command, words):
                print(printable(reply), flush=True)
