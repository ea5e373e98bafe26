"""Reading what a model said as a move, and naming the cause when it is none."""

import re

import chess

from pytest_rukh._chess.players.base import Attempt
from pytest_rukh._models.language.reasoning import BOXED, before_more_thought, undressed, withdraws

CUT_SHORT, NOT_A_MOVE, REFUSED = "cut short", "not a move", "refused by a filter"
_MOVE_NUMBER = re.compile(r"\A\s*\d+\s*\.+")
_FIGURINES = str.maketrans("♔♕♖♗♘♚♛♜♝♞", "KQRBNKQRBN", "♙♟")
_UCI = re.compile(r"[a-h][1-8][a-h][1-8][qrbn]?")


def read_uci(board: chess.Board, token: str) -> Attempt:
    """Reads a token as a UCI move. Castling may be spelt king-takes-rook, if the board agrees."""
    if not _UCI.fullmatch(token):
        return Attempt(token, None, NOT_A_MOVE)
    # Asked first, because `parse_uci` spells out the whole board in its error.
    if token[:2] == token[2:4] or not board.is_legal(chess.Move.from_uci(token)):
        return Attempt(token, None, "illegal")
    return Attempt(token, board.parse_uci(token), "legal")


def answer_has_ended(text: str) -> bool:
    return re.match(r"\s*\S+\s", _MOVE_NUMBER.sub("", text)) is not None


def read_text(board: chess.Board, text: str, *, finished: bool = True) -> Attempt:
    """The first word after any move number, as SAN or UCI. A wrong x, + or # is forgiven."""
    word = next(iter(_MOVE_NUMBER.sub("", text).split()), "")[:40]
    if not finished and not answer_has_ended(text):
        return Attempt(word, None, CUT_SHORT)  # "O-O" may have been going on to "O-O-O"
    word = word.strip("*`\"'").rstrip("!?.,")
    if _UCI.fullmatch(word):
        return read_uci(board, word)
    try:
        move = board.parse_san(word)
    except chess.AmbiguousMoveError:
        return Attempt(word, None, "ambiguous")
    except chess.IllegalMoveError:
        return Attempt(word, None, "illegal")
    except ValueError:
        move = chess.Move.null()
    return Attempt(word, move, "legal") if move else Attempt(word, None, NOT_A_MOVE)


def read_final(board: chess.Board, text: str, marker: str) -> Attempt:
    """The move after the last marker, or in a later ``\\boxed{}``, unless it is then taken back."""
    text = before_more_thought(text)
    ends = [found.end() for found in re.finditer(f"{_as_written(marker)}|{BOXED}", text)]
    if not ends:
        return Attempt(text[-40:], None, NOT_A_MOVE)
    # "That is my final answer: it develops" only looks like a marker.
    exact = text.rfind(marker.removesuffix(":"))
    with_a_move = [end for end in ends if end > exact and _opens_with_a_move(board, text[end:])]
    start = (with_a_move or ends)[-1]
    answer = bare_move(text[start:])
    said = read_text(board, answer)
    after = answer.partition(said.text)[2] if said.text else ""
    if withdraws(after) or _names_another(board, after):
        return Attempt(said.text, None, NOT_A_MOVE)
    return said


def _as_written(marker: str) -> str:
    """A pattern for a marker, as in ``**Final Answer**:``, "the final answer is" or a heading."""
    words = marker.removesuffix(":")
    if words == marker:
        return f"(?i:{re.escape(words)})"
    return rf"(?i:{re.escape(words)}[*_` ]*(?:[:：]|\n| is\b:?| [-–—] ))"


def _names_another(board: chess.Board, after: str) -> bool:
    hedge = re.match(r"[ ,]*or (.*)", after)
    return bool(hedge and _opens_with_a_move(board, hedge[1]))


def _opens_with_a_move(board: chess.Board, text: str) -> bool:
    return read_text(board, bare_move(text[:200])).verdict != NOT_A_MOVE


def bare_move(text: str) -> str:
    """The text without a chat model's dress: ``$\\boxed{Nd8}$``, ``(1...♞f6)``, ``e4</answer>``."""
    text = re.sub(r"\A\s*```[a-z]+\n", "", text)
    text = re.sub(r"…|\\l?dots", "...", undressed(text)).translate(_FIGURINES)
    text = re.sub(r"[()\[\]<>“”‘’;。]", " ", text)
    text = re.sub(r"(?i)\A\s*(?:(?:the|my) (?:\w+ )?move is|I play) ", "", text)
    return re.sub(r"\A\s*(?:\d+\s*\.)?[.\s]*", "", text)


def cause_of(board: chess.Board, attempt: Attempt) -> str:
    """The verdict, made finer for an illegal move in UCI."""
    text = attempt.text
    if attempt.verdict != "illegal" or not _UCI.fullmatch(text) or text[:2] == text[2:4]:
        return attempt.verdict
    move = chess.Move.from_uci(text)
    piece = board.piece_at(move.from_square)
    if not piece or piece.color != board.turn:
        return "no piece of the mover's there"
    if piece.piece_type == chess.KING and text in ("e1g1", "e1c1", "e8g8", "e8c8"):
        return "castling not allowed"
    if board.is_pseudo_legal(move):
        return "leaves the king in check"
    respelt = chess.Move(move.from_square, move.to_square, None if move.promotion else chess.QUEEN)
    if board.is_pseudo_legal(respelt):
        return "wrong promotion"
    alone = chess.Board.empty()
    alone.turn = board.turn
    alone.set_piece_at(move.from_square, piece)
    open_road = alone.is_pseudo_legal(move) or alone.is_pseudo_legal(respelt)
    return "blocked" if open_road else "the piece cannot go there"
