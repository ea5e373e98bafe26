"""The ``models`` section of a suite."""

import shlex
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, ValidationInfo, field_validator, model_validator

from pytest_rukh._suite.fields import (
    Command,
    DataFile,
    Gates,
    ModelSource,
    Names,
    Section,
    from_suite_folder,
)
from pytest_rukh._suite.tasks import Template

_SERVED = {"model", "api", "key_env", "timeout_s", "retries", "options", "revision", "vision"}
_SERVED |= {"prompt", "max_plies"}
_OWN_KEYS = {
    "python": {"path", "options"},
    "uci": {"nodes", "depth", "move_time_s", "options", "timeout_s"},
    "serve": _SERVED | {"url", "context"},
    "url": _SERVED,
    "builtin": set(),
    "generations": set(),
    "path": {"base", "prompt", "batch_size", "dtype", "max_plies"},
}
_BOOKKEEPING = {"export_of", "twin_of", "gates", "expect_fail", "card"}
_PLUMBING = {"path", "base", "uci", "python", "generations", "serve", "key_env", "timeout_s"}
_PLUMBING |= {"retries"}
_FOR_ANY = _BOOKKEEPING | {"template"}


class ChessPrompt(Section):
    """``text`` may hold {moves}, {fen}, {side}, {white_elo}, {black_elo} and {legal_moves}."""

    text: str
    first_move: str | None = None
    notation: Literal["pgn", "compact", "uci"] = "pgn"
    answer_after: str | None = None
    max_tokens: int = Field(default=10, ge=1)


class Memory(Section):
    """What a server must leave of the memory that was free, and a lower cap if one is wanted."""

    margin_mb: float = Field(default=100, ge=0)
    cap_mb: float | None = Field(default=None, gt=0)


class TrainingData(Section):
    origin: str
    licence: str
    restriction: str | None = None


class Card(Section):
    """What a model card says that cannot be measured."""

    repo: str | None = Field(default=None, pattern=r"^[\w.-]+/[\w.-]+$")
    licence: str | None = None
    run: DataFile | None = None
    trained_on: list[TrainingData] = []


class ModelSpec(Section):
    path: ModelSource | None = None
    python: str | None = None
    uci: Command | None = None
    serve: Command = []
    url: str | None = None
    generations: DataFile | None = None
    builtin: Literal["random"] | None = None

    base: str | None = None
    batch_size: int = Field(default=1, ge=1)
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    max_plies: int = Field(default=196, ge=20)
    prompt: str | ChessPrompt | None = None
    template: str | Template | None = None
    options: dict[str, JsonValue] = {}
    nodes: int | None = Field(default=None, ge=1)
    depth: int | None = Field(default=None, ge=1)
    move_time_s: float | None = Field(default=None, ge=0.001)
    model: str | None = None
    revision: str | None = None
    context: int | None = Field(default=None, ge=1)
    vision: bool | None = None
    api: Literal["completion", "chat"] | None = None
    key_env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    timeout_s: float = Field(default=60, gt=0)
    retries: int = Field(default=4, ge=0, le=10)

    export_of: str | None = None
    twin_of: str | None = None
    card: Card = Card()
    gates: Gates = {}
    expect_fail: Names = []

    @property
    def source(self) -> str:
        return next(key for key in _OWN_KEYS if getattr(self, key))

    def settings(self) -> dict[str, JsonValue]:
        """What decides how the model answers, apart from its files."""
        return self.model_dump(mode="json", exclude=_BOOKKEEPING | _PLUMBING, exclude_defaults=True)

    @field_validator("serve", mode="before")
    @classmethod
    def _words(cls, value: object) -> object:
        return shlex.split(value) if isinstance(value, str) else value

    @field_validator("python")
    @classmethod
    def _factory(cls, text: str, info: ValidationInfo) -> str:
        module, _, function = text.rpartition(":")
        if not module or not function.isidentifier():
            raise ValueError(f"expected 'module:function' or 'file.py:function', not {text!r}")
        if module.endswith(".py"):
            if not (file := from_suite_folder(module, info)).is_file():
                raise ValueError(f"{file} does not exist")
            return f"{file}:{function}"
        return text

    @field_validator("url")
    @classmethod
    def _without_secrets(cls, text: str) -> str:
        parts = urlsplit(text)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("expected a URL such as http://127.0.0.1:8089/v1")
        if parts.username or parts.password or parts.query:
            raise ValueError("the URL goes into reports: put a key in the variable `key_env` names")
        return text.rstrip("/")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if not any(getattr(self, key) for key in _OWN_KEYS):
            raise ValueError(f"give one of {', '.join(_OWN_KEYS)}")
        stray = self.model_fields_set - _OWN_KEYS[self.source] - _FOR_ANY - {self.source}
        if stray:
            raise ValueError(f"`{min(stray)}` does not go with `{self.source}`")
        if self.uci and sum(map(bool, (self.nodes, self.depth, self.move_time_s))) != 1:
            raise ValueError("an engine needs exactly one of nodes, depth and move_time_s")
        command = " ".join(self.serve)
        if self.serve and not self.url and "{port}" not in command:
            raise ValueError("`serve` needs {port} in its command, or the `url` that it serves")
        if self.serve and bool(self.context) != ("{context}" in command):
            raise ValueError(
                "`context`, the model's full one, and {context} in `serve` go together"
            )
        if self.source == "url" and not self.model:
            raise ValueError("`url` needs `model`, the name that the server knows it by")
        return self
