"""The ``python:`` protocol, by which any model becomes a player."""

import copy
import dataclasses
import functools
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import chess
import numpy as np

from pytest_rukh._chess.players.base import (
    GAMES_AT_ONCE,
    MAX_PLIES,
    Answer,
    Player,
    Position,
    Traits,
    Turn,
)
from pytest_rukh._chess.players.batches import in_batches, prefix_groups
from pytest_rukh._chess.players.causal_check import (
    IN_GAMES,
    IN_ONE_PASS,
    check_causal,
    random_game,
    spot_check,
)
from pytest_rukh._chess.players.logits import KING_TAKES_ROOK, LogitAnswer, LogitPlayer, Logits
from pytest_rukh._chess.players.look_ahead import LookAheadPlayer
from pytest_rukh._chess.players.parse_move import read_text
from pytest_rukh._chess.players.vocabulary import as_vocabulary
from pytest_rukh._core.errors import (
    InputError,
    MeasurementError,
    TimedOut,
    UsersCodeError,
    users_code,
)
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._suite.sampling import Sampling

_MAX_BATCH, _MAX_GAMES, _PROBE_PLIES = 256, 16, 24
_CALLS_A_SPOT_CHECK = 8  # in games


class GameState(dict[Any, Any]):
    """What a model keeps between a game's moves: a dictionary, which is empty at first.

    The game has one of ``slots`` places among those that advance together, and ``shared`` is a
    dictionary for them all.
    """

    def __init__(self, slot: int, slots: int, shared: dict[Any, Any]) -> None:
        self.slot, self.slots, self.shared = slot, slots, shared


def _off_the_device(given: Any) -> Any:
    """A tensor as an array, also in a list, since numpy takes none that is on a GPU."""
    if isinstance(given, list | tuple) and given and hasattr(given[0], "detach"):
        return [_off_the_device(one) for one in given]
    if not hasattr(given, "detach"):
        return given
    tensor = given.detach().cpu()
    return (tensor if tensor.element_size() >= 4 else tensor.float()).numpy()  # no bfloat16 there


def _as_logits(given: Any, method: str = "logits") -> Logits:
    try:
        return np.array(_off_the_device(given), dtype=np.float32)
    except (TypeError, ValueError):
        wanted = "one array of (positions, vocabulary), and nothing beside it"
        raise MeasurementError(f"`{method}` must give {wanted}, not {given!r:.60}") from None


def _are_probabilities(logits: Logits) -> bool:
    is_spread = np.count_nonzero(logits) > len(logits)  # a lone 1 among zeros is only a choice
    return bool(is_spread and logits.min() >= 0 and np.allclose(logits.sum(axis=1), 1, atol=0.01))


def _masked(logits: Logits, boards: Sequence[chess.Board], ids: Mapping[str, int]) -> Logits:
    """The logits with -inf for illegal moves, except where the vocabulary has no legal one."""
    kept = np.full_like(logits, -np.inf)
    for row, board in enumerate(boards):
        names = [move.uci() for move in board.legal_moves]
        names += [KING_TAKES_ROOK[move.uci()] for move in board.generate_castling_moves()]
        legal = [ids[name] for name in names if name in ids]
        if legal and np.isfinite(logits[row, legal].max()):
            kept[row, legal] = logits[row, legal]
        else:
            kept[row] = logits[row]
    return kept


def _traits(model: object, *, distribution: bool) -> Traits:
    return Traits(
        needs_history=bool(getattr(model, "needs_history", True)),
        masked=bool(getattr(model, "masked", False)),
        repeatable=bool(getattr(model, "repeatable", True)),
        max_plies=int(getattr(model, "max_plies", MAX_PLIES)),
        games_at_once=getattr(model, "_games_at_once", GAMES_AT_ONCE),
        distribution=distribution,
        ranks_all_moves=distribution,
    )


def _copies(turns: Sequence[Turn]) -> list[Position]:
    """The positions with copied boards, with which the model may do as it likes."""
    return [dataclasses.replace(p, board=p.board.copy(stack=False)) for p, _, _ in turns]


def _ask(call: Callable[[Sequence[Turn]], Any], turns: Sequence[Turn]) -> Any:
    try:
        return users_code(call, turns)
    except UsersCodeError as failure:
        raise UsersCodeError(failure.error, _place_of(failure, call, turns)) from failure.error


def _place_of(
    failure: UsersCodeError, call: Callable[[Sequence[Turn]], Any], turns: Sequence[Turn]
) -> str:
    """The first position that fails by itself in the same way, if one does."""
    suspects = () if isinstance(failure.error, TimedOut) else turns
    for turn in suspects:
        try:
            users_code(call, [turn])
        except UsersCodeError as alone:
            if type(alone.error) is type(failure.error):
                return f"in the position {turn.position.board.fen()}"
            break
    return f"in a batch of {len(turns)} that starts with {turns[0].position.board.fen()}"


def _values(model: Any, positions: Sequence[Position]) -> list[float]:
    """Each position's value for its mover, also if the model says ``value_for = "white"``."""
    side = getattr(model, "value_for", "mover")
    if side not in ("mover", "white"):
        raise MeasurementError(f"`value_for` is 'mover' or 'white', not {side!r:.40}")
    rng, values = random.Random(0), []
    for turns in in_batches([Turn(position, rng) for position in positions], _MAX_BATCH):
        given = _ask(lambda asked: model.value(_copies(asked)), turns)
        for turn, value in zip(turns, _one_number_each(given, turns), strict=True):
            is_opponents = side == "white" and turn.position.board.turn == chess.BLACK
            values.append(-value if is_opponents else value)
    return values


def _one_number_each(given: Any, turns: Sequence[Turn]) -> list[float]:
    try:
        numbers = np.array(_off_the_device(given), dtype=float)
    except (TypeError, ValueError):
        raise MeasurementError(f"`value` must give numbers, not {given!r:.60}") from None
    if numbers.size != len(turns):
        shape = f"the shape {numbers.shape} for {len(turns)} positions"
        raise MeasurementError(f"`value` must give one number a position, and gave {shape}")
    if not (sound := np.isfinite(numbers.ravel())).all():
        fen = turns[int(sound.argmin())].position.board.fen()
        raise MeasurementError(f"the model gave a NaN or infinite value in {fen}")
    return [*map(float, numbers.ravel())]


def _has_values(model: object) -> bool:
    return callable(getattr(model, "value", None))


class _Custom(Player):
    _model: Any

    def values(self, positions: Sequence[Position]) -> list[float] | None:
        return _values(self._model, positions) if _has_values(self._model) else None


class _CustomLogits(_Custom, LogitPlayer):
    _states: Sequence[GameState] = ()
    _histories: dict[int, tuple[object, ...]]
    _without_states: "_CustomLogits"
    _calls = 0

    def __init__(self, model: Any) -> None:
        self._model, self.vocabulary = model, as_vocabulary(model.vocabulary)
        self.traits = _traits(model, distribution=True)
        self.needs_a_mask = self.gives_probabilities = False

    @property
    def flag(self) -> str | None:
        if not self.gives_probabilities:
            return None
        return "its `logits` look like probabilities, which spoils sampling and likelihood"

    @property
    def has_faster_ways(self) -> bool:
        return self.has("game_logits") or self.has("next_logits")

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list[LogitAnswer]:
        answers = super().answer(turns, sampling)
        if self._states:
            self._calls += 1
            if answers and self._calls % _CALLS_A_SPOT_CHECK == 0:
                in_turn = answers[self._calls // _CALLS_A_SPOT_CHECK % len(answers)]
                spot_check(self._without_states, [in_turn], IN_GAMES)
        elif self.has_faster_ways:
            games = prefix_groups([_history(turn.position) for turn in turns]).values()
            spot_check(
                self, [answers[n] for _last, *earlier in games for n in earlier], IN_ONE_PASS
            )
        return answers

    def logits(self, turns: Sequence[Turn]) -> Logits:
        if self._states and all(turn.position.moves is not None for turn in turns):
            return _as_logits(_ask(self._next_logits_of, turns), "next_logits")
        if not self.has("game_logits") or not (rows := self._by_game(turns)):
            return self._one_by_one(turns)
        if rest := [number for number in range(len(turns)) if number not in rows]:
            rows.update(zip(rest, self._one_by_one([turns[n] for n in rest]), strict=False))
        return np.array([rows[number] for number in sorted(rows)])

    def for_games(self, count: int) -> "_CustomLogits":
        if not self.has("next_logits"):
            return self
        player, shared = copy.copy(self), dict[Any, Any]()
        player._states = [GameState(slot, count, shared) for slot in range(count)]
        player._histories, player._without_states = {}, self
        return player

    def has(self, method: str) -> bool:
        """Whether a faster method may be used. That of a model that does not repeat cannot."""
        return self.traits.repeatable and callable(getattr(self._model, method, None))

    def checked_logits(self, turns: Sequence[Turn]) -> Logits:
        logits = super().checked_logits(turns)
        if not self.needs_a_mask:
            return logits
        return _masked(logits, [turn.position.board for turn in turns], self.ids)

    def _one_by_one(self, turns: Sequence[Turn]) -> Logits:
        def logits_of(asked: Sequence[Turn]) -> Any:
            return self._model.logits(_copies(asked))

        size = getattr(self._model, "_positions_at_once", _MAX_BATCH)
        return np.concatenate([_as_logits(_ask(logits_of, one)) for one in in_batches(turns, size)])

    def _by_game(self, turns: Sequence[Turn]) -> dict[int, Logits]:
        """The logits of the turns that share a game, by number, from `game_logits`."""

        def logits_of(asked: Sequence[Turn]) -> list[Any]:
            return list(self._model.game_logits(_copies(asked)))

        histories = [_history(turn.position) for turn in turns]
        known = [n for n, one in enumerate(histories) if 0 <= len(one) - 2 <= self.traits.max_plies]
        groups = prefix_groups([histories[n] for n in known])
        games = [[known[n] for n in groups[one]] for one in sorted(groups, key=len)]
        rows: dict[int, Logits] = {}
        for batch in in_batches([game for game in games if len(game) > 1], _MAX_GAMES):
            given = _ask(logits_of, [turns[game[0]] for game in batch])
            wanted = [(len(histories[game[0]]) - 1, len(self.vocabulary)) for game in batch]
            if (shapes := [tuple(np.shape(one)) for one in given]) != wanted:
                rule = "an array of (moves + 1, vocabulary) for each game"
                raise MeasurementError(f"`game_logits` must give {rule}: {wanted}, not {shapes}")
            for game, whole in zip(batch, given, strict=True):
                logits = _as_logits(whole, "game_logits")
                rows |= {number: logits[len(histories[number]) - 2].copy() for number in game}
        return rows

    def _next_logits_of(self, turns: Sequence[Turn]) -> Any:
        """Calls `next_logits`, first emptying the state of any game that has not gone on."""
        for position, _, game in turns:
            before, now = self._histories.get(game, ()), _history(position)
            if len(now) <= len(before) or now[: len(before)] != before:
                self._states[game].clear()
            self._histories[game] = now
        return self._model.next_logits(_copies(turns), [self._states[turn.game] for turn in turns])


def _history(position: Position) -> tuple[object, ...]:
    """The two ratings and the moves, or nothing where the game is unknown."""
    if position.moves is None:
        return ()
    return position.white_elo, position.black_elo, *position.moves


class _CustomMoves(_Custom):
    def __init__(self, model: Any) -> None:
        self._model = model
        self.traits = _traits(model, distribution=False)

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list[Answer]:
        def moves_of(asked: Sequence[Turn]) -> list[object]:
            return list(self._model.moves(_copies(asked), sampling, [turn.rng for turn in asked]))

        texts = _ask(moves_of, turns)
        if len(texts) != len(turns):
            raise MeasurementError(f"the model gave {len(texts)} moves for {len(turns)} positions")
        answers = []
        for turn, text in zip(turns, texts, strict=True):
            attempt = read_text(turn.position.board, "" if text is None else str(text))
            if self.traits.masked and not attempt.move:
                move = f"{text!r:.40} is not legal in {turn.position.board.fen()}"
                raise MeasurementError(f"the model says that it is `masked`, but {move}")
            answers.append(Answer(turn, attempt))
        return answers


def as_player(model: Any, address: str) -> tuple[Player | None, str | None]:
    """The player and, if it gives logits, a hash of them on fixed positions.

    That hash notices weights and code that the suite never named.
    """
    if hasattr(model, "logits") and hasattr(model, "vocabulary"):
        player, turns = _CustomLogits(model), random_game(_PROBE_PLIES)
        if player.has_faster_ways:
            check_causal(player)
        logits = player.checked_logits(turns)
        legal = sum(turn.position.board.legal_moves.count() for turn in turns)
        # No model gives nothing at all to every other move unless it was shown the rules.
        is_all_legal = all(a.attempt.move for a in player.answer(turns, Sampling()))
        if is_all_legal and (logits > logits.max(axis=1, keepdims=True) - 1000).sum() == legal:
            player.traits = dataclasses.replace(player.traits, masked=True)
        else:
            player.needs_a_mask = player.traits.masked
        player.gives_probabilities = _are_probabilities(logits)
        return player, digest(logits.tolist())
    if hasattr(model, "moves"):
        return _CustomMoves(model), None
    if _has_values(model):
        traits = _traits(model, distribution=False)
        return LookAheadPlayer(functools.partial(_values, model), traits), None
    if hasattr(model, "generate"):
        return None, None
    raise InputError(f"{address} has no `vocabulary` and `logits`, `moves`, `value` or `generate`")
