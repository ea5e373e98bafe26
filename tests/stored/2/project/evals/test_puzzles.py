"""Does the model find the whole line of a puzzle?"""

import pytest


@pytest.mark.rukh("puzzles", metric="puzzles.{}")
def test_puzzle_band(rukh_model, rukh_sampling, rukh_band, rukh_record):
    rukh_record(f"puzzles.{rukh_band}", rukh_model.puzzles(rukh_sampling, rukh_band))


@pytest.mark.rukh("puzzles", metric="puzzles")
def test_puzzles(rukh_model, rukh_sampling, rukh_record):
    rukh_record("puzzles", rukh_model.puzzles(rukh_sampling))


@pytest.mark.rukh("puzzles", metric="{}")
def test_puzzle_theme(rukh_model, rukh_sampling, rukh_part, rukh_record):
    rukh_record(rukh_part, rukh_model.measure(rukh_part, rukh_sampling))


@pytest.mark.rukh("puzzles", metric="puzzle_elo")
def test_puzzle_elo(rukh_model, rukh_sampling, rukh_record):
    rukh_record("puzzle_elo", rukh_model.measure("puzzle_elo", rukh_sampling))
