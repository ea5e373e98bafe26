"""Kinds of value that several parts of a suite share."""

import codecs
import glob
import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from pytest_rukh._core.errors import suggest
from pytest_rukh._core.hub import HUB_SCHEME
from pytest_rukh._suite.gates import Rule

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@(refs/\w+/)?[\w.-]+)?")
_FILE_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".onnx", ".safetensors", ".gguf")


class UnknownKeyError(ValueError):
    def __init__(self, key: object, known: list[str]) -> None:
        super().__init__(f"unknown key {key!r}; {suggest(str(key), known)}")
        self.key = key


class Section(BaseModel):
    """A part of a suite: frozen, and with no key that we do not know."""

    # A run uses few of the subclasses, so each one's validator is built when it is first needed.
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    raise UnknownKeyError(key, list(cls.model_fields))
        return {} if data is None else data


class Settings(Section):
    """The base of an eval's or a family's settings: a frozen pydantic model with no stray keys."""

    model_config = ConfigDict(defer_build=False)  # a mistake in it shows where it is written


def from_suite_folder(text: str, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return (folder / Path(text).expanduser()).resolve()


def _file(text: str, info: ValidationInfo) -> str:
    if text.startswith(HUB_SCHEME):
        return str((info.context or {}).get("pins", {}).get(text, text))
    if not (path := from_suite_folder(text, info)).exists():
        raise ValueError(f"{path} does not exist")
    return str(path)


def _files(text: str, info: ValidationInfo) -> str:
    """A file, a folder, or a pattern such as ``test/*.csv`` that matches some."""
    pattern = str(from_suite_folder(text, info))
    is_pattern = not text.startswith(HUB_SCHEME) and next(glob.iglob(pattern, recursive=True), None)
    return pattern if is_pattern else _file(text, info)


def encoding_name(text: str) -> str:
    try:
        b" ".decode(text, "ignore")
    except LookupError:
        raise ValueError(f"no encoding {text!r}; examples are cp1251 and shift_jis") from None
    return codecs.lookup(text).name


def _model_source(text: str, info: ValidationInfo) -> str:
    # Under a folder that exists, "runs/best" is a mistyped path and no Hub id.
    local = from_suite_folder(text.split("/")[0], info).exists() or text.endswith(_FILE_SUFFIXES)
    return _file(HUB_SCHEME + text if _HUB_ID.fullmatch(text) and not local else text, info)


def _command(words: list[str], info: ValidationInfo) -> list[str]:
    """A command with full paths for files beside the suite. A bare program is found on PATH."""
    if not words:
        raise ValueError("the command is empty")
    return [_word_of_a_command(word, info) for word in words]


def _word_of_a_command(word: str, info: ValidationInfo) -> str:
    option, equals, value = word.partition("=")
    for before, name in ("", word), (option + equals, value):
        # The last link is kept: through its own name, .venv/bin/python finds its packages.
        path = from_suite_folder(os.path.dirname(name), info) / os.path.basename(name)
        if os.path.isfile(path):
            return f"{before}{path}"
    return word


def _code_address(text: str, info: ValidationInfo) -> str:
    module, _, name = text.rpartition(":")
    if not module or not name.isidentifier():
        raise ValueError(f"expected 'file.py:name' or 'module:name', not {text!r}")
    if not module.endswith(".py"):
        return text
    if not (file := from_suite_folder(module, info)).is_file():
        raise ValueError(f"{file} does not exist")
    return f"{file}:{name}"


def _rule(text: str) -> str:
    Rule.parse(text)
    return text


def _name(text: str) -> str:
    if not re.fullmatch(r"[^@\x00-\x1f]{1,80}", text):
        raise ValueError(f"{text!r}: a name has 1 to 80 characters, on one line and without '@'")
    return text


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


Name = Annotated[str, AfterValidator(_name)]
EvenGames = Annotated[int, Field(ge=2, multiple_of=2)]
Names = Annotated[list[str], BeforeValidator(_as_list)]
DataFile = Annotated[str, AfterValidator(_file)]
DataFiles = Annotated[str, AfterValidator(_files)]
Encoding = Annotated[str, AfterValidator(encoding_name)]
ModelSource = Annotated[str, AfterValidator(_model_source)]
CodeAddress = Annotated[str, AfterValidator(_code_address)]
Command = Annotated[Names, AfterValidator(_command)]
Gates = Annotated[
    dict[str, Annotated[str, AfterValidator(_rule)]], BeforeValidator(lambda v: v or {})
]
