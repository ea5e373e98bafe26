"""ONNX files with Rukh's interface: ``idx`` in, the last position's ``logits`` out."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime

from pytest_rukh._chess.players.base import Traits, Turn
from pytest_rukh._chess.players.logits import LogitPlayer, Logits, prompts_of
from pytest_rukh._chess.players.onnx.cached_games import CachingGraph, OnnxCache, caching_graph
from pytest_rukh._chess.players.vocabulary import TOKENS, VOCAB_HASH, max_plies
from pytest_rukh._core.errors import InputError, MeasurementError, first_line
from pytest_rukh._models.facts import GAMES_AT_ONCE

_CACHED_GAMES = 18  # more are hardly faster, and each holds its keys and values


class OnnxPlayer(LogitPlayer):
    """Runs at the deployed batch size, because dynamic int8 scales over the whole batch."""

    def __init__(self, path: Path, batch_size: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._path, self._options = path, options
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no other base
            cause = first_line(error).rpartition("failed:")[2].strip()[:200]
            raise InputError(f"{path}: truncated, damaged or not ONNX ({cause})") from None
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        inputs = {given.name: given.shape for given in self._session.get_inputs()}
        if self.metadata.get("rukh_kind") == "encoder":
            raise InputError(
                f"{path}: is one of Rukh's position encoders, which do not propose moves"
            )
        if "idx" not in inputs or inputs.keys() - {"idx", "lora_a", "lora_b"}:
            raise InputError(f"{path}: takes {', '.join(inputs)}; Rukh's interface takes idx")
        if self.metadata.get("rukh_vocab_hash", VOCAB_HASH) != VOCAB_HASH:
            raise InputError(f"{path}: its vocab_hash is not that of Rukh's 2,030 tokens")
        self.block, self._batch_size = int(self.metadata.get("rukh_block", 200)), batch_size
        self._no_adapter = {  # zeros give the base model
            name: np.zeros(self._adapter_shape(name, shape), dtype=np.float32)
            for name, shape in inputs.items()
            if name != "idx"
        }
        self.traits = Traits(
            needs_history=True,
            distribution=True,
            ranks_all_moves=True,
            max_plies=max_plies(self.block),
            games_at_once=_CACHED_GAMES if batch_size == 1 else GAMES_AT_ONCE,
        )
        self._try_out(path)

    def logits(self, turns: Sequence[Turn]) -> Logits:
        prompts = prompts_of(turns, self.block)
        by_length = defaultdict(list)  # the graph reads the last column, so nothing may be padded
        for index, prompt in enumerate(prompts):
            by_length[len(prompt)].append(index)
        logits = np.empty((len(turns), len(TOKENS)), dtype=np.float32)
        for indices in by_length.values():
            for at in range(0, len(indices), self._batch_size):
                batch = indices[at : at + self._batch_size]
                logits[batch] = self._run([prompts[index] for index in batch])
        return logits

    def for_games(self, count: int) -> LogitPlayer:
        if not self._caching_graph:
            return self
        return _InGames(self, OnnxCache(self._caching_graph, count, self.block))

    @cached_property
    def _caching_graph(self) -> CachingGraph | None:
        if self._no_adapter:
            return None
        return caching_graph(self._path, self._options, self.block, self._run)

    def _run(self, prompts: Sequence[Sequence[int]]) -> Logits:
        feed = {"idx": np.array(prompts, dtype=np.int64), **self._no_adapter}
        try:
            logits: Logits = self._session.run(["logits"], feed)[0]
        except Exception as error:
            raise MeasurementError(f"onnxruntime: {first_line(error)[:200]}") from error
        if logits.shape != (expected := (len(prompts), len(TOKENS))):
            raise MeasurementError(f"its logits have shape {logits.shape}, not {expected}")
        return logits

    def _adapter_shape(self, name: str, declared: list[int]) -> list[int]:
        listed = self.metadata.get(f"rukh_adapter_shape_{name[-1]}")
        return [int(size) for size in listed.split(",")] if listed else declared

    def _try_out(self, path: Path) -> None:
        for rows in sorted({1, self._batch_size}):
            try:
                self._run([[1] * 5] * rows)
            except MeasurementError as error:
                fix = "; it takes only batch_size: 1" if rows > 1 else ""
                raise InputError(f"{path}: fails on {rows} x 5 tokens ({error}){fix}") from None


class _InGames(LogitPlayer):
    def __init__(self, player: OnnxPlayer, cache: OnnxCache) -> None:
        self.block, self.traits, self._cache = player.block, player.traits, cache

    def logits(self, turns: Sequence[Turn]) -> Logits:
        prompts = prompts_of(turns, self.block)
        return self._cache.next_logits([turn.game for turn in turns], prompts)
