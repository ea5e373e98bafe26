"""The ``python:`` protocol, by which any model becomes a player."""

import dataclasses
import importlib
import importlib.util
import inspect
import random
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import chess
import numpy as np

from pytest_rukh._errors import InputError, MeasurementError, first_line, users_code
from pytest_rukh._players.base import MAX_PLIES, Answer, Player, Position, Traits, Turn, random_move
from pytest_rukh._players.logits import LogitPlayer, Logits
from pytest_rukh._players.reading import read_text
from pytest_rukh._store.hashing import digest, file_sha256, files_under
from pytest_rukh._suite.sampling import Sampling

_MAX_BATCH, _PROBE_PLIES = 256, 24


def _traits(model: object, *, distribution: bool) -> Traits:
    return Traits(
        needs_history=bool(getattr(model, "needs_history", True)),
        masked=bool(getattr(model, "masked", False)),
        repeatable=bool(getattr(model, "repeatable", True)),
        max_plies=int(getattr(model, "max_plies", MAX_PLIES)),
        distribution=distribution,
    )


def _copies(turns: Sequence[Turn]) -> list[Position]:
    """The model may do as it likes with its boards."""
    return [dataclasses.replace(p, board=p.board.copy(stack=False)) for p, _, _ in turns]


class _CustomLogits(LogitPlayer):
    def __init__(self, model: Any) -> None:
        self._model, self.vocabulary = model, list(model.vocabulary)
        self.traits = _traits(model, distribution=True)

    def logits(self, turns: Sequence[Turn]) -> Logits:
        batches = []
        for at in range(0, len(turns), _MAX_BATCH):
            logits = users_code(self._model.logits, _copies(turns[at : at + _MAX_BATCH]))
            if hasattr(logits, "detach"):
                logits = logits.detach().float().cpu().numpy()
            batches.append(np.array(logits, dtype=np.float32))
        return np.concatenate(batches)


class _CustomMoves(Player):
    def __init__(self, model: Any) -> None:
        self._model = model
        self.traits = _traits(model, distribution=False)

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list[Answer]:
        rngs = [turn.rng for turn in turns]
        texts = list(users_code(self._model.moves, _copies(turns), sampling, rngs))
        if len(texts) != len(turns):
            raise MeasurementError(f"the model gave {len(texts)} moves for {len(turns)} positions")
        return [
            Answer(turn, read_text(turn.position.board, "" if text is None else str(text)))
            for turn, text in zip(turns, texts, strict=True)
        ]


def build_custom(
    address: str, path: Path | None, options: dict[str, Any], folder: Path
) -> tuple[Any, str]:
    """The user's object, and a hash of the source of its module or package."""
    module_name, _, function = address.rpartition(":")
    homes = [Path(module_name).parent] if module_name.endswith(".py") else [folder, Path.cwd()]
    sys.path += [str(home) for home in homes if str(home) not in sys.path]
    try:
        module = _import(module_name)
        factory = getattr(module, function)
    except Exception as error:
        raise InputError(
            f"python: {address}: {type(error).__name__}: {first_line(error)}"
        ) from error
    _hold_torch_to_one_thread()
    model = users_code(factory, *([path] if path else []), **options)
    _hold_torch_to_one_thread()
    top = sys.modules[module.__name__.partition(".")[0]]
    roots = [Path(root) for root in getattr(top, "__path__", None) or [inspect.getfile(top)]]
    sources = [file for root in roots for file in files_under(root) if file.suffix == ".py"]
    return model, digest([function, *map(file_sha256, sources)])


def _import(name: str) -> Any:
    if not name.endswith(".py"):
        return importlib.import_module(name)
    if (alias := f"_rukh_model_{digest(name)[:12]}") not in sys.modules:
        spec = importlib.util.spec_from_file_location(alias, name)
        assert spec and spec.loader
        sys.modules[alias] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[alias])
        except BaseException:
            del sys.modules[alias]
            raise
    return sys.modules[alias]


def _hold_torch_to_one_thread() -> None:
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


def as_player(model: Any, address: str) -> tuple[Player | None, str | None]:
    """The player and, if it gives logits, a hash of them on fixed positions.

    That hash notices weights and code that the suite never named.
    """
    if hasattr(model, "logits") and hasattr(model, "vocabulary"):
        player, turns = _CustomLogits(model), _probe()
        logits = player.checked_logits(turns)
        legal = sum(turn.position.board.legal_moves.count() for turn in turns)
        # No model gives nothing at all to every other move unless it was shown the rules.
        if all(a.attempt.move for a in player.answer(turns, Sampling())):
            masks_itself = (logits > logits.max(axis=1, keepdims=True) - 1000).sum() == legal
            masked = player.traits.masked or bool(masks_itself)
            player.traits = dataclasses.replace(player.traits, masked=masked)
        return player, digest(logits.tolist())
    if hasattr(model, "moves"):
        return _CustomMoves(model), None
    if hasattr(model, "generate"):
        return None, None
    raise InputError(f"python: {address} gave no `vocabulary` and `logits`, `moves` or `generate`")


def _probe() -> list[Turn]:
    board, rng, turns = chess.Board(), random.Random(0), []
    for _ in range(_PROBE_PLIES):
        history = tuple(move.uci() for move in board.move_stack)
        turns.append(Turn(Position(board.copy(), history), rng))
        board.push(random_move(turns[-1]))
    return turns
