"""A value model as a player: it makes the move that leaves its opponent worst off."""

import dataclasses
from collections.abc import Callable, Sequence

import chess

from pytest_rukh._chess.players.base import (
    Answer,
    Attempt,
    Player,
    Position,
    Traits,
    Turn,
    legal_moves,
)
from pytest_rukh._chess.players.batches import in_batches
from pytest_rukh._suite.sampling import Sampling

Valuer = Callable[[Sequence[Position]], list[float]]
_TURNS_AT_ONCE = 64


def after(position: Position, move: chess.Move) -> Position:
    board = position.board.copy(stack=False)
    board.push(move)
    moves = None if position.moves is None else (*position.moves, move.uci())
    return dataclasses.replace(position, board=board, moves=moves)


class LookAheadPlayer(Player):
    """Plays by a value model, but mates by the rules: it may never have seen a finished game."""

    def __init__(self, valuer: Valuer, traits: Traits) -> None:
        self._valuer = valuer
        self.traits = dataclasses.replace(traits, masked=True, legal_by_nature=True)

    @property
    def notes(self) -> list[str]:
        return ["a value model: it plays by one-ply look-ahead, whatever the sampling"]

    def values(self, positions: Sequence[Position]) -> list[float]:
        return self._valuer(positions)

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list[Answer]:  # noqa: ARG002
        batches = in_batches(turns, _TURNS_AT_ONCE)
        return [answer for batch in batches for answer in self._answer(batch)]

    def _answer(self, turns: Sequence[Turn]) -> list[Answer]:
        choices = [_choices(turn.position) for turn in turns]
        asked = [position for one in choices if len(one) > 1 for position in one.values()]
        values, answers = iter(self.values(asked)), []
        for turn, one in zip(turns, choices, strict=True):
            for_opponent = {move: next(values) if len(one) > 1 else 0.0 for move in one}
            lowest = min(for_opponent.values())
            tied = [move for move, value in for_opponent.items() if value == lowest]
            answers.append(Answer(turn, Attempt.legal(turn.rng.choice(tied))))
        return answers


def _choices(position: Position) -> dict[chess.Move, Position]:
    choices = {move: after(position, move) for move in legal_moves(position.board)}
    for move, reached in choices.items():
        if reached.board.is_checkmate():
            return {move: reached}
    return choices
