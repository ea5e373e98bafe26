"""The engine's score of every legal move, kept once for all models."""

import functools
import random
from collections.abc import Sequence

import chess

from pytest_rukh._chess.chess_model import ChessModel
from pytest_rukh._chess.engines.suite_engine import SuiteEngine
from pytest_rukh._chess.players.batches import in_batches
from pytest_rukh._models.context import RunContext

DEFAULT_DEPTH, MAX_DEPTH = 8, 30
_SHARD_POSITIONS = 16
LIMIT_CP = 1000
Scores = dict[str, int]  # centipawns for the mover, by move


def analysed(context: RunContext, fens: Sequence[str], depth: int) -> list[Scores]:
    """Each position's scores. A search starts from a cleared hash table, so it repeats."""
    stockfish = SuiteEngine.of(context)

    def analyse(shard: Sequence[str]) -> list[Scores]:
        return [stockfish.engine.analyse(chess.Board(fen), depth) for fen in shard]

    distinct, jobs = list(dict.fromkeys(fens)), []
    for shard in in_batches(distinct, _SHARD_POSITIONS):
        work = functools.partial(analyse, shard)
        jobs.append(context.job(work, analysis=shard, depth=depth, engine=stockfish.job_key))
    found = (scores for shard in context.store.gather(jobs) for scores in shard)
    by_fen = dict(zip(distinct, found, strict=True))
    return [by_fen[fen] for fen in fens]


def scores_to_judge_by(model: ChessModel, fens: Sequence[str], depth: int) -> list[Scores]:
    """Each position's scores. The shuffled control deals them to its moves at random."""
    found = analysed(model.context, fens, depth)
    if not model.shuffled:
        return found
    rng = random.Random(f"shuffled/{model.seed}")
    return [
        dict(zip(sorted(scores), rng.sample(sorted(scores.values()), len(scores)), strict=True))
        for scores in found
    ]


def held(score: int) -> int:
    """A score held within ±1000, as Lichess holds it, so that a mate counts as 1000."""
    return max(-LIMIT_CP, min(score, LIMIT_CP))


def best_moves(scores: Scores) -> list[str]:
    highest = max(scores.values())
    return sorted(move for move, score in scores.items() if score == highest)


def judged_by(model: ChessModel, depth: int) -> str:
    """The note that names a figure's judge, since centipawns change scale between versions."""
    return f"judged by {model.stockfish.identity['name']} at depth {depth}"
