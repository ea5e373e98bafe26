"""The chess evals, one a file."""

from pytest_rukh._chess.metrics import (
    accuracy,
    controls,
    entropy,
    legality,
    likelihood,
    matches,
    move_quality,
    parity,
    posed_positions,
    puzzles,
    search,
    strength,
    tournament,
    value,
)

EVALS = [
    accuracy.EVAL,
    controls.EVAL,
    entropy.EVAL,
    legality.EVAL,
    likelihood.EVAL,
    matches.EVAL,
    move_quality.EVAL,
    parity.EVAL,
    posed_positions.EVAL,
    puzzles.EVAL,
    search.EVAL,
    strength.EVAL,
    tournament.EVAL,
    value.EVAL,
]
