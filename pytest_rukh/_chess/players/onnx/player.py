"""ONNX files that take a game's tokens and give logits, of the last step or of every step."""

import copy
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from pytest_rukh._chess.players.base import Position, Traits, Turn
from pytest_rukh._chess.players.batches import in_batches, indices_by
from pytest_rukh._chess.players.logits import LogitPlayer, Logits
from pytest_rukh._chess.players.onnx.cached_games import OnnxCache, caching_session
from pytest_rukh._chess.players.vocabulary import (
    TOKENS,
    UCI_MOVES,
    VOCAB_HASH,
    rating_token,
    read_vocabulary,
)
from pytest_rukh._core.errors import InputError, MeasurementError, first_line, suggest
from pytest_rukh._core.hub import local_path
from pytest_rukh._models.facts import GAMES_AT_ONCE
from pytest_rukh._suite.model_entries import FileSpec

_RUKHS_CONTEXT = 200
_RUKHS_HEADER = "<bos>", "{white_elo}", "{black_elo}"
_RUKHS_HEADER_TOKENS = {token for token in TOKENS if token.startswith(("<b", "<w"))}
_UNKNOWN = "<unk>", "[UNK]", "<UNK>"
_HELPERS = "attention_mask", "position_ids", "token_type_ids"  # as `transformers` names them
_ADAPTER = "lora_a", "lora_b"
_CACHED_GAMES = 18  # more are hardly faster, and each holds its keys and values


class _Prompter:
    """Makes prompts: the ``header``, and then as many of the last moves as fit the ``context``."""

    def __init__(self, vocabulary: Sequence[str], header: Sequence[str] | None, context: int):
        self.is_rukhs = tuple(vocabulary) == TOKENS and header is None
        self._ids = {token: index for index, token in enumerate(vocabulary)}
        others = sorted(set(vocabulary).difference(UCI_MOVES), key=self._ids.__getitem__)[:12]
        if header is None and not self._ids.keys() >= _RUKHS_HEADER_TOKENS:
            advice = f"[] for none, or some of its other tokens: {', '.join(others)}"
            raise InputError(f"give `header`, the tokens before a game's moves: {advice}")
        self._header = _RUKHS_HEADER if header is None else header
        self._unknown = next((self._ids[name] for name in _UNKNOWN if name in self._ids), None)
        for token in header or ():
            if token not in self._ids:
                raise InputError(f"header: there is no token {token!r}; {suggest(token, others)}")
        self.most_moves = context - len(self._header)
        if self.most_moves < 2:
            raise InputError(f"a context of {context} has no room for moves after the header")

    def prompt(self, position: Position) -> tuple[int, ...]:
        assert position.moves is not None, "only players without needs_history get bare boards"
        ratings = {
            "{white_elo}": TOKENS[rating_token("w", position.white_elo)],
            "{black_elo}": TOKENS[rating_token("b", position.black_elo)],
        }
        header = [ratings.get(token, token) for token in self._header]
        if not (tokens := [*header, *position.moves[-self.most_moves :]]):
            raise MeasurementError("without a `header` it has no prompt for a game's first move")
        ids: list[Any] = [self._ids.get(token, self._unknown) for token in tokens]
        if None in ids:
            lacking = tokens[ids.index(None)]
            raise MeasurementError(f"its vocabulary has neither {lacking} nor <unk>")
        return tuple(ids)


class OnnxPlayer(LogitPlayer):
    """An ONNX file, run at its deployed batch size, since dynamic int8 scales over a batch."""

    def __init__(self, path: Path, spec: FileSpec) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._path, self._options = path, options
        self._cache: OnnxCache | None = None
        try:
            self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no other base
            cause = first_line(error).rpartition("failed:")[2].strip()[:200]
            raise InputError(f"{path}: truncated, damaged or not ONNX ({cause})") from None
        self.metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map
        if self.metadata.get("rukh_kind") == "encoder":
            raise InputError(f"{path}: is one of Rukh's encoders; give the folder of its weights")
        if self.metadata.get("rukh_vocab_hash", VOCAB_HASH) != VOCAB_HASH and not spec.vocabulary:
            raise InputError(f"{path}: its vocab_hash is not that of Rukh's 2,030 tokens")
        self._inputs = {given.name: given for given in self.session.get_inputs()}
        self._input, self._output = self._input_of_tokens(spec.input), self._logits(spec.output)
        length = self._inputs[self._input].shape[-1]
        self._fixed_length = length if isinstance(length, int) else 0
        context = self._fixed_length or int(self.metadata.get("rukh_block", _RUKHS_CONTEXT))
        self.block, self._batch_size = spec.context or context, spec.batch_size
        if spec.vocabulary:
            self.vocabulary = read_vocabulary(local_path(spec.vocabulary))
        try:
            self._prompter = _Prompter(self.vocabulary, spec.header, self.block)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        self._no_adapter = {  # zeros give the base model
            name: np.zeros(self._adapter_shape(name), dtype=np.float32)
            for name in self._inputs.keys() & _ADAPTER
        }
        self.traits = Traits(
            needs_history=True,
            distribution=True,
            ranks_all_moves=True,
            max_plies=self._prompter.most_moves - 1,
            games_at_once=_CACHED_GAMES if spec.batch_size == 1 else GAMES_AT_ONCE,
        )
        self._try_out()

    def _input_of_tokens(self, named: str | None) -> str:
        if named and named not in self._inputs:
            raise InputError(
                f"{self._path}: has no input {named!r}; {suggest(named, self._inputs)}"
            )
        others = [name for name in self._inputs if name not in (*_HELPERS, *_ADAPTER, named)]
        found = [self._inputs[name] for name in ([named] if named else []) + others]
        if len(found) != 1 or "int" not in found[0].type or len(found[0].shape) != 2:
            takes = ", ".join(f"{one.name} {one.type}" for one in self._inputs.values())
            advice = "open any other with `python:`"
            raise InputError(f"{self._path}: takes {takes}, and not only a game's tokens; {advice}")
        return str(found[0].name)

    def _logits(self, named: str | None) -> str:
        names = [str(given.name) for given in self.session.get_outputs()]
        name = named or (names[0] if len(names) == 1 else "logits")
        if name not in names:
            raise InputError(f"{self._path}: say which `output` has the logits: {', '.join(names)}")
        return name

    def logits(self, turns: Sequence[Turn]) -> Logits:
        prompts = [self._prompter.prompt(turn.position) for turn in turns]
        if self._cache:
            return self._cache.next_logits([turn.game for turn in turns], prompts)
        logits = np.empty((len(turns), len(self.vocabulary)), dtype=np.float32)
        # The graph reads the last column, so nothing may be padded.
        for indices in indices_by(map(len, prompts)).values():
            for batch in in_batches(indices, self._batch_size):
                logits[batch] = self._run([prompts[index] for index in batch])
        return logits

    def for_games(self, count: int) -> LogitPlayer:
        if not self._caching_session:
            return self
        player = copy.copy(self)
        player._cache = OnnxCache(self._caching_session, count, self.block)
        return player

    @cached_property
    def _caching_session(self) -> onnxruntime.InferenceSession | None:
        if not self._prompter.is_rukhs or [*self._inputs, self._output] != ["idx", "logits"]:
            return None
        return caching_session(self._path, self._options, self.block, self._run)

    def _run(self, prompts: Sequence[Sequence[int]]) -> Logits:
        """The logits after equally long prompts. A graph of fixed length gets them padded."""
        length = len(prompts[0])
        tokens = np.pad(prompts, ((0, 0), (0, max(self._fixed_length - length, 0))))
        places = np.indices(tokens.shape)[1]
        given = dict(zip(_HELPERS, (places < length, places, 0 * places), strict=True))
        feed = {
            name: array.astype(_numpy_type(self._inputs[name].type))
            for name, array in (given | {self._input: tokens}).items()
            if name in self._inputs
        }
        try:
            logits: Logits = self.session.run([self._output], feed | self._no_adapter)[0]
        except Exception as error:
            raise MeasurementError(f"onnxruntime: {first_line(error)[:200]}") from error
        if logits.ndim == 3 and logits.shape[1] == tokens.shape[1]:
            logits = logits[:, length - 1]
        elif tokens.shape[1] > length:
            raise MeasurementError("its length is fixed, so it must give logits at every step")
        elif logits.ndim == 3 and logits.shape[1] == 1:
            logits = logits[:, 0]
        if logits.shape != (expected := (len(prompts), len(self.vocabulary))):
            advice = "; give its own tokens as `vocabulary`" if logits.ndim == 2 else ""
            raise MeasurementError(f"its logits have shape {logits.shape}, not {expected}{advice}")
        return logits

    def _adapter_shape(self, name: str) -> list[int]:
        listed = self.metadata.get(f"rukh_adapter_shape_{name[-1]}")
        return [int(size) for size in listed.split(",")] if listed else self._inputs[name].shape

    def _try_out(self) -> None:
        trials = [
            (1, 5, ""),
            (self._batch_size, 5, "; it takes only batch_size: 1"),
            (1, self.block, "; give the most that it takes as `context`"),
        ]
        for rows, length, fix in trials:
            try:
                self._run([[1] * length] * rows)
            except MeasurementError as error:
                cause = f"fails on {rows} x {length} tokens ({error}){fix}"
                raise InputError(f"{self._path}: {cause}") from None


def _numpy_type(declared: str) -> str:
    """numpy's name for a type of onnxruntime's, such as ``tensor(int32)``."""
    name = declared.removeprefix("tensor(").removesuffix(")")
    return "float32" if name == "float" else name
