"""Holding a model's faster ways of answering to what it says of each position alone."""

import random

import chess
import numpy as np

from pytest_rukh._chess.players.base import Position, Turn, random_move
from pytest_rukh._chess.players.logits import LogitPlayer, Logits
from pytest_rukh._core.errors import MeasurementError

_LONGEST_TRIAL = 300  # plies
_NEVER_PLAYED = 30  # nats below the best
# In standard deviations of the logits. A pass of another shape rounds differently.
_SAME_SHAPE, _OTHER_SHAPE, _OTHER_SHAPE_IN_HALF = 1e-3, 0.02, 0.3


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
    game = random_game(min(player.traits.max_plies, _LONGEST_TRIAL))
    turns = [*game[:3], *game[4:6], game[len(game) // 2], *game[-3:]]
    alone = np.concatenate([player.checked_logits([turn]) for turn in turns])
    is_half = not (alone.view(np.uint32) % (1 << 13)).any()  # its last 13 bits are unused
    limit = _OTHER_SHAPE_IN_HALF if is_half else _OTHER_SHAPE

    fork = turns[4]
    futures = [
        random_game(min(12, len(game)), seed, fork.position.moves or ())[-1] for seed in (1, 3)
    ]
    one, other = (player.checked_logits([fork, future])[:1] for future in futures)
    _compare(one, other, [fork], _SAME_SHAPE, "it reads ahead: later moves change its logits")
    together = player.checked_logits(turns)
    _compare(alone, together, turns, limit, "one pass over a game gives other logits")

    # Two games, which change places in the batch.
    in_games, rows = player.for_games(2), []
    assert isinstance(in_games, LogitPlayer)
    for ply, turn in enumerate(turns):
        pair = [turn._replace(game=1), random_game(2 + ply, seed=1)[-1]]
        rows.append(in_games.checked_logits(pair[::-1] if ply % 2 else pair)[ply % 2])
    _compare(alone, np.array(rows), turns, limit, "the state kept in a game gives other logits")


def _compare(wanted: Logits, found: Logits, turns: list[Turn], limit: float, fault: str) -> None:
    wanted, found = (np.maximum(x - x.max(1)[:, None], -_NEVER_PLAYED) for x in (wanted, found))
    gaps = np.abs(found - wanted).max(axis=1)
    if gaps.max() > limit * wanted.std() + 1e-4:
        moves = turns[int(gaps.argmax())].position.moves or ()
        raise MeasurementError(f"{fault}, by {gaps.max():.2g} after {len(moves)} plies")
