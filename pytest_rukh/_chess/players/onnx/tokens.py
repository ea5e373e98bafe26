"""How a game becomes the tokens of an ONNX file: by Rukh's vocabulary, or by the user's own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._chess.players.base import Position
from pytest_rukh._chess.players.custom import as_vocabulary
from pytest_rukh._chess.players.vocabulary import TOKENS, UCI_MOVES, rating_token
from pytest_rukh._core.errors import InputError, MeasurementError, suggest
from pytest_rukh._core.files import read_json, read_text

_RUKHS_HEADER = "<bos>", "{white_elo}", "{black_elo}"
_RUKHS_HEADER_TOKENS = {token for token in TOKENS if token.startswith(("<b", "<w"))}
_UNKNOWN = "<unk>", "[UNK]", "<UNK>"


def read_vocabulary(path: Path) -> list[str]:
    """A token on each line; or in JSON a list, a mapping, Rukh's file or a ``tokenizer.json``."""
    given: Any
    if path.suffix.lower() != ".json":
        given = [line.strip() for line in read_text(path).rstrip().splitlines()]
    elif isinstance(given := read_json(path), dict):
        if isinstance(given.get("model"), dict):
            added = {one["content"]: one["id"] for one in given.get("added_tokens", ())}
            given = dict(given["model"].get("vocab", {})) | added
        elif isinstance(given.get("tokens"), list):
            given = given["tokens"]
        elif all(key.isdecimal() for key in given):
            given = {int(index): token for index, token in given.items()}
    try:
        tokens = as_vocabulary(given)
    except (InputError, TypeError) as error:
        raise InputError(f"{path}: {error}") from None
    if "e2e4" not in tokens:
        raise InputError(f"{path}: expected a token for each move in UCI, such as e2e4")
    return tokens


class Tokens:
    """A prompt is the ``header``, and then as many of the last moves as fit the ``context``."""

    def __init__(self, vocabulary: Sequence[str], header: Sequence[str] | None, context: int):
        self.vocabulary, self.is_rukhs = vocabulary, tuple(vocabulary) == TOKENS and header is None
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

    def of(self, position: Position) -> tuple[int, ...]:
        assert position.moves is not None, "only players without needs_history get bare boards"
        ratings = {
            "{white_elo}": TOKENS[rating_token("w", position.white_elo)],
            "{black_elo}": TOKENS[rating_token("b", position.black_elo)],
        }
        header = [ratings.get(token, token) for token in self._header]
        if not (tokens := [*header, *position.moves[-self.most_moves :]]):
            raise MeasurementError("without a `header` it has no prompt for a game's first move")
        return tuple(map(self._id, tokens))

    def _id(self, token: str) -> int:
        if (index := self._ids.get(token, self._unknown)) is None:
            raise MeasurementError(f"its vocabulary has neither {token} nor <unk>")
        return index
