"""Vocabularies of moves: Rukh's 2,030 tokens with its prompt, and those that users give."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence, Set
from numbers import Integral
from pathlib import Path
from typing import Any

import chess

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import read_json, read_text

_FILES = "abcdefgh"
_RATING_BINS = range(600, 3300, 100)
_SPECIALS = ("<pad>", "<bos>", "<eos>", "<mask>", "<unk>", "<1-0>", "<0-1>", "<1/2>")
HEADER_TOKENS = 3


def _plain_moves() -> Iterator[str]:
    squares = [(file, rank) for file in range(8) for rank in range(1, 9)]
    for from_file, from_rank in squares:
        for to_file, to_rank in squares:
            short, long = sorted((abs(from_file - to_file), abs(from_rank - to_rank)))
            if long and (short in (0, long) or (short, long) == (1, 2)):
                yield f"{_FILES[from_file]}{from_rank}{_FILES[to_file]}{to_rank}"


def _promotions(from_rank: int, to_rank: int) -> Iterator[str]:
    for index, from_file in enumerate(_FILES):
        for to_file in _FILES[max(index - 1, 0) : index + 2]:
            for piece in "qrbn":
                yield f"{from_file}{from_rank}{to_file}{to_rank}{piece}"


UCI_MOVES = (*_plain_moves(), *_promotions(7, 8), *_promotions(2, 1))
TOKENS = (
    *_SPECIALS,
    *(f"<{side}{rating:04}>" for side in "wb" for rating in _RATING_BINS),
    *UCI_MOVES,
)
TOKEN_IDS = {token: index for index, token in enumerate(TOKENS)}
VOCAB_HASH = hashlib.sha256(json.dumps(TOKENS).encode()).hexdigest()


def rating_token(side: str, rating: int) -> int:
    return TOKEN_IDS[f"<{side}{min(max(rating, 600), 3299) // 100 * 100:04}>"]


def encode_prompt(
    moves: Sequence[str], white_elo: int, black_elo: int, block: int
) -> tuple[int, ...]:
    """The header and as many of the last moves as fit in ``block`` tokens."""
    header = TOKEN_IDS["<bos>"], rating_token("w", white_elo), rating_token("b", black_elo)
    return (*header, *map(TOKEN_IDS.__getitem__, moves[HEADER_TOKENS - block :]))


def max_plies(block: int) -> int:
    """Where Rukh stops a game, so that no prompt is ever cropped."""
    return block - HEADER_TOKENS - 1


def as_vocabulary(given: Any) -> list[str]:
    """The tokens in order, from a list or a mapping between them and indices either way."""
    if isinstance(given, Set):
        raise InputError("`vocabulary` is a set, which has no order; give a list")
    if isinstance(given, Mapping):
        is_by_index = all(isinstance(key, Integral) for key in given)
        by_index = given if is_by_index else {index: move for move, index in given.items()}
        if set(by_index) != set(range(len(given))):
            raise InputError(f"`vocabulary` must number its moves from 0 to {len(given) - 1}")
        given = [by_index[index] for index in range(len(given))]
    moves = [move.uci() if isinstance(move, chess.Move) else move for move in given]
    if not all(isinstance(move, str) for move in moves):
        raise InputError("`vocabulary` must hold moves as UCI text, such as 'e2e4'")
    return moves


def read_vocabulary(path: Path) -> list[str]:
    """Reads a token a line; or JSON: a list, a mapping, Rukh's file or a ``tokenizer.json``."""
    given: Any
    if path.suffix.lower() != ".json":
        given = [line.strip() for line in read_text(path).rstrip().splitlines()]
    elif isinstance(given := read_json(path), dict):
        if isinstance(given.get("model"), dict):
            added = {one["content"]: one["id"] for one in given.get("added_tokens", ())}
            given = dict(given["model"].get("vocab", {})) | added
        elif isinstance(given.get("tokens"), list):
            given = given["tokens"]
        elif all(key.isdecimal() for key in given):
            given = {int(index): token for index, token in given.items()}
    try:
        tokens = as_vocabulary(given)
    except (InputError, TypeError) as error:
        raise InputError(f"{path}: {error}") from None
    if "e2e4" not in tokens:
        raise InputError(f"{path}: expected a token for each move in UCI, such as e2e4")
    return tokens
