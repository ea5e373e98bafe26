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
    matches,
    move_likelihood,
    move_parity,
    move_quality,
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
    move_likelihood.EVAL,
    matches.EVAL,
    move_quality.EVAL,
    move_parity.EVAL,
    epd_positions.EVAL,
    puzzles.EVAL,
    search.EVAL,
    elo.EVAL,
    tournament.EVAL,
    value.EVAL,
    *encoder_heads.EVALS,
]
