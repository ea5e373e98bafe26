"""Is the model's first attempt, with no mask, a legal move?"""

from collections import Counter

import chess

from pytest_rukh._chess.answers import PositionAnswer, answers
from pytest_rukh._chess.chess_model import ChessModel
from pytest_rukh._core.errors import NotApplicable, NotApplicableByNature
from pytest_rukh._core.results.about import Chart
from pytest_rukh._core.results.result import Result, breakdown, from_items
from pytest_rukh._evals.declarations import Eval, Metric, bundled_tests
from pytest_rukh._models.facts import MAX_PLIES
from pytest_rukh._suite.sampling import Sampling

_MASKED = "it only chooses among the legal moves"

EVAL = Eval(
    "legality",
    bundled_tests("test_legality.py"),
    [
        Metric(
            "legality",
            "Is its first choice, unmasked, a legal move?",
            title="Legal moves",
            chart=Chart("binned", "ply", "Legal moves through the game", "ply", width=10),
            order=10,
            rescued_under=0.99,
            is_rate=True,
        ),
        Metric(
            "legality_sampled",
            "Is a move drawn under its sampling legal?",
            title="Legal, sampled",
            order=11,
            when_greedy="legality",
            is_rate=True,
        ),
    ],
    needs=["games"],
    controls=False,
    version=1,
    gates_need_it=True,
)


def legality(model: ChessModel, sampling: Sampling) -> Result:
    if model.traits.legal_by_nature:
        raise NotApplicableByNature(_MASKED)
    if model.traits.masked:
        if not model.traits.distribution and not model.facts["reads_text"]:
            answers(model, sampling)  # it only says that it is masked, and an illegal move raises
        raise NotApplicable(_MASKED)
    asked = answers(model, sampling)
    # No move can be known to be legal from a game that has lost its middle.
    if not (given := [answer for answer in asked if not _is_cropped(model, answer)]):
        raise NotApplicable("no position's prompt fits its context")
    items = [a.item(a.move is not None, verdict=a.verdict, phase=a.phase) for a in given]
    details = {
        "by_cause": dict(Counter(a.verdict for a in given if not a.move).most_common()),
        "by_phase": breakdown(items, "phase"),
        "misspelt_but_counted": sum(map(_is_misspelt, given)),
    }
    if not (cropped := len(asked) - len(given)):
        return from_items(items, "positions", details=details)
    left_out = f"{cropped} of {len(asked)} prompts do not fit its context, and are left out here"
    return from_items(
        items,
        "positions",
        details=details | {"cropped": cropped},
        flag=f"{left_out}; for its other metrics they lost their middle",
        basis="is scored only where the whole game fits its context",
        version=2,
    )


def _is_cropped(model: ChessModel, answer: PositionAnswer) -> bool:
    """A window of Rukh's own length is a part of its protocol, and of its published figures."""
    traits = model.traits
    has_a_window = model.facts["family"] in ("rukh", "onnx") and traits.needs_history
    is_short = has_a_window and traits.max_plies < MAX_PLIES
    return answer.cropped or (is_short and answer.ply > traits.max_plies + 1)


def _is_misspelt(answer: PositionAnswer) -> bool:
    if answer.move is None or answer.move == answer.said:
        return False
    return answer.said != answer.board.san(chess.Move.from_uci(answer.move))
