"""The openings of a match: from a book, or generated and checked to be balanced."""

import functools
import itertools
import math
import random
from pathlib import Path

import chess

from pytest_rukh._chess.data.books import Book, Opening
from pytest_rukh._chess.engines.players import SeededPlayer, Weakening
from pytest_rukh._chess.engines.stockfish import Engine
from pytest_rukh._chess.engines.suite_engine import SuiteEngine
from pytest_rukh._chess.games.loop import ending_of
from pytest_rukh._chess.players.base import Position, Turn
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.hub import local_path
from pytest_rukh._models.context import RunContext
from pytest_rukh._suite.eval_settings import Match
from pytest_rukh._suite.sampling import Sampling

_PLIES, _BALANCED_CP = 8, 70
_SHARD_OPENINGS = 8
_SPARE = 0.7  # about three candidates in five are balanced
_STYLE = Weakening(depth=1, temperature_cp=100)  # sensible moves, such as a model has seen


def openings_for(
    context: RunContext, match: Match, seed: int, *, needs_history: bool
) -> tuple[list[Opening], list[str]]:
    """A distinct opening for each pair of games, and the book's entries that were unusable."""
    count = match.games // 2
    if not match.openings:
        return _generated(context, count, seed), []
    path = local_path(match.openings)
    return context.from_files(
        [path],
        lambda: _from_book(path, count, seed, needs_history=needs_history),
        book=[count, seed, needs_history],
    )


def _final_board(opening: Opening) -> chess.Board:
    board = chess.Board(opening["fen"] or chess.STARTING_FEN)
    for uci in opening["moves"]:
        board.push_uci(uci)
    return board


def _generated(context: RunContext, count: int, seed: int) -> list[Opening]:
    """The first candidates that are balanced. Judging is the slow part, and is cut into shards."""
    stockfish = SuiteEngine.of(context)
    found: list[Opening] = []
    candidates: list[Opening] = []
    judged = 0
    while (lacking := count - len(found)) > 0:
        wanted = judged + _SHARD_OPENINGS * math.ceil(lacking / _SHARD_OPENINGS)
        if len(candidates) < wanted:
            drawn = wanted + math.ceil(_SPARE * wanted) + _SHARD_OPENINGS
            draw = functools.partial(_candidates, stockfish.engine, drawn, seed)
            candidates = context.kept(draw, candidates=[drawn, seed], engine=stockfish.job_key)
        jobs = []
        for start in range(judged, wanted, _SHARD_OPENINGS):
            shard = candidates[start : start + _SHARD_OPENINGS]
            judge = functools.partial(_balanced, stockfish.engine, shard)
            jobs.append(context.job(judge, balanced=shard, engine=stockfish.job_key))
        found += itertools.chain(*context.store.gather(jobs))
        judged = wanted
    return found[:count]


def _candidates(engine: Engine, count: int, seed: int) -> list[Opening]:
    """Distinct openings, drawn so that a longer list begins with a shorter one."""
    rng, found = random.Random(f"openings/{seed}"), dict[str, Opening]()
    with engine.lend() as process:
        player = SeededPlayer(process, _STYLE)
        while len(found) < count:
            board, moves = chess.Board(), list[str]()
            while len(moves) < _PLIES and not ending_of(board):
                turn = Turn(Position(board, tuple(moves)), rng)
                board.push(player.answer([turn], Sampling())[0].playable(Sampling()))
                moves.append(board.peek().uci())
            if not ending_of(board):
                found.setdefault(board.epd(), Opening(fen=None, moves=moves))
    return list(found.values())


def _balanced(engine: Engine, openings: list[Opening]) -> list[Opening]:
    scores = engine.map(engine.evaluate, map(_final_board, openings))
    return [one for one, cp in zip(openings, scores, strict=True) if abs(cp) <= _BALANCED_CP]


def _from_book(
    path: Path, count: int, seed: int, *, needs_history: bool
) -> tuple[list[Opening], list[str]]:
    book, found = Book(path), dict[str, Opening]()
    order = list(range(len(book.entries)))
    random.Random(f"openings/{seed}").shuffle(order)
    for index in order:
        opening = book.opening(index, needs_history=needs_history)
        if not opening:
            continue
        board = _final_board(opening)
        if not ending_of(board):
            found.setdefault(board.epd(), opening)
        if len(found) == count:
            return list(found.values()), book.unusable.named
    raise InputError(
        f"{path}: {len(found)} distinct usable openings, and {2 * count} games need {count}"
        f"{book.unusable.why_nothing()}"
    )
