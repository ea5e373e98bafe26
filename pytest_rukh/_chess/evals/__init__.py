"""The chess evals, one a file."""

from pytest_rukh._chess.evals import (
    accuracy,
    controls,
    diversity,
    elo,
    encoder_heads,
    entropy,
    epd_positions,
    legality,
    likelihood,
    matches,
    move_quality,
    parity,
    puzzles,
    search,
    tournament,
    value,
)

EVALS = [
    accuracy.EVAL,
    controls.EVAL,
    entropy.EVAL,
    diversity.EVAL,
    legality.EVAL,
    likelihood.EVAL,
    matches.EVAL,
    move_quality.EVAL,
    parity.EVAL,
    epd_positions.EVAL,
    puzzles.EVAL,
    search.EVAL,
    elo.EVAL,
    tournament.EVAL,
    value.EVAL,
    *encoder_heads.EVALS,
]
