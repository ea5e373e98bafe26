"""How varied is the model's first move?"""

import math
import random

import chess

from pytest_rukh._chess.chess_model import ChessModel
from pytest_rukh._chess.players.base import Position, Turn
from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.about import Chart
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._evals.declarations import Eval, Metric, bundled_tests
from pytest_rukh._suite.sampling import Sampling

EVAL = Eval(
    "entropy",
    bundled_tests("test_entropy.py"),
    [
        Metric(
            "first_move_entropy",
            "How varied is its first move, in bits (at most 4.32)?",
            title="Opening variety",
            unit="bits",
            higher_is_better=None,
            chart=Chart("shares", "first_moves", "Likeliest first moves"),
            order=50,
        )
    ],
    controls=False,
    version=1,
    gates_need_it=True,
)


def first_move_entropy(model: ChessModel, sampling: Sampling) -> Result:
    if not model.traits.distribution:
        raise NotApplicable("it gives no probabilities")

    def ask() -> dict[str, float]:
        start = Position(chess.Board(), (), sampling.header(), sampling.header())
        answer = model.player.answer([Turn(start, random.Random(0))], Sampling())[0]
        return {move.uci(): chance for move, chance in answer.legal_chances().items()}

    chances = model.kept(ask, first_move=sampling.header())
    bits = abs(math.fsum(p * math.log2(p) for p in chances.values() if p))
    details = {"exact": True, "first_moves": chances}
    return Result(Estimate(bits, bits, bits), 1, "position", details=details)
