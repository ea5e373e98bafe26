"""Holding a model's faster ways of answering to what it says of each position alone."""

import math
import random
from collections.abc import Sequence

import chess
import numpy as np

from pytest_rukh._chess.players.base import Position, Turn, random_move
from pytest_rukh._chess.players.logits import LogitAnswer, LogitPlayer, Logits
from pytest_rukh._core.errors import MeasurementError

_LONGEST_TRIAL = 300  # plies
# Random moves seldom repeat or castle, and a network may have a feature for either.
_TRIAL_OPENING = "e2e4 e7e5 g1f3 g8f6 f3g1 f6g8 g1f3 g8f6 f1c4 f8c5 e1g1 e8g8"
_NEVER_PLAYED = 30  # nats below the best
# In standard deviations of the logits. A pass of another shape rounds differently.
_SAME_SHAPE, _OTHER_SHAPE, _OTHER_SHAPE_IN_HALF = 1e-3, 0.02, 0.3
IN_ONE_PASS = "one pass over a game gives other logits than the position alone"
IN_GAMES = (
    "the state kept in a game gives other logits than the position alone (to keep none, remove "
    "`next_logits`, or the `position_ids` of a `CausalModel`'s network)"
)


def random_game(plies: int, seed: int = 0, opening: tuple[str, ...] = ()) -> list[Turn]:
    """A random game, as the turn before each ply. No move ends it."""
    board, rng, turns = chess.Board(), random.Random(seed), list[Turn]()
    while len(turns) < plies:
        history = tuple(move.uci() for move in board.move_stack)
        turns.append(Turn(Position(board.copy(stack=False), history), rng))
        is_set = len(history) < len(opening)
        board.push(board.parse_uci(opening[len(history)]) if is_set else random_move(turns[-1]))
        if not any(board.legal_moves):
            return random_game(plies, seed + 2, opening)
    return turns


def check_causal(player: LogitPlayer) -> None:
    """Raises if a faster way gives other logits, early, midway or late in a long game."""
    plies = min(player.traits.max_plies, _LONGEST_TRIAL)
    game = random_game(plies, opening=tuple(_TRIAL_OPENING.split()))
    turns = [*game[:3], *game[4:6], *game[7:9], game[len(game) // 2], *game[-3:]]
    alone = _alone(player, turns)
    limit = _rounding_of(alone)

    fork = turns[4]
    futures = [
        random_game(min(12, len(game)), seed, fork.position.moves or ())[-1] for seed in (1, 3)
    ]
    one, other = (player.checked_logits([fork, future])[:1] for future in futures)
    _compare(one, other, [fork], _SAME_SHAPE, "it reads ahead: later moves change its logits")
    together = player.checked_logits(turns)
    _compare(alone, together, turns, limit, IN_ONE_PASS)

    # Two games, which change places in the batch.
    in_games, rows = player.for_games(2), []
    assert isinstance(in_games, LogitPlayer)
    for ply, turn in enumerate(turns):
        pair = [turn._replace(game=1), random_game(2 + ply, seed=1)[-1]]
        rows.append(in_games.checked_logits(pair[::-1] if ply % 2 else pair)[ply % 2])
    _compare(alone, np.array(rows), turns, limit, IN_GAMES)


def spot_check(player: LogitPlayer, answers: Sequence[LogitAnswer], fault: str) -> None:
    """Raises if some of a run's own answers are not what ``player`` says of the position alone.

    A trial game cannot hold all that real ones do. The sample grows with the root of their number.
    """
    sample = random.Random(len(answers)).sample(answers, math.ceil(len(answers) ** 0.5 / 2))
    if turns := [answer.turn for answer in sample]:
        alone, found = _alone(player, turns), np.array([answer.logits for answer in sample])
        _compare(alone, found, turns, _rounding_of(alone), fault)


def _alone(player: LogitPlayer, turns: Sequence[Turn]) -> Logits:
    return np.concatenate([player.checked_logits([turn]) for turn in turns])


def _rounding_of(logits: Logits) -> float:
    is_half = not (logits.view(np.uint32) % (1 << 13)).any()  # its last 13 bits are unused
    return _OTHER_SHAPE_IN_HALF if is_half else _OTHER_SHAPE


def _compare(wanted: Logits, found: Logits, turns: list[Turn], limit: float, fault: str) -> None:
    wanted, found = (np.maximum(x - x.max(1)[:, None], -_NEVER_PLAYED) for x in (wanted, found))
    gaps = np.abs(found - wanted).max(axis=1)
    if gaps.max() > limit * wanted.std() + 1e-4:
        moves = turns[int(gaps.argmax())].position.moves or ()
        raise MeasurementError(f"{fault}, by {gaps.max():.2g} after {len(moves)} plies")
