"""The ``models`` section of a suite: one class for each family, and choosing among them."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    SerializeAsAny,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from pytest_rukh._core.errors import suggest
from pytest_rukh._suite.fields import (
    CodeAddress,
    Command,
    DataFile,
    ModelSource,
    Names,
    UnknownKeyError,
)
from pytest_rukh._suite.model_spec import ModelFamily, ModelSpec, PromptedSpec
from pytest_rukh._suite.sampling import ReasoningLevel

_PYTHON_TIMEOUT_S = 600
_LLAMA_SERVER = ("llama-server", "--port", "{port}", "-np", "1", "--offline")
_ADDRESS = TypeAdapter[str](CodeAddress)


class FileSpec(PromptedSpec):
    """A checkpoint, whose files tell its format."""

    plumbing = {"path", "base", "vocabulary"}

    path: ModelSource
    base: str | None = None
    batch_size: int = Field(default=1, ge=1)
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    reasoning: ReasoningLevel | None = None
    # Of an ONNX file that does not have Rukh's interface.
    vocabulary: DataFile | None = None
    header: Names | None = None
    context: int | None = Field(default=None, ge=8, le=1_000_000)
    input: str | None = None
    output: str | None = None

    @property
    def weights(self) -> str:
        return self.path

    @property
    def base_model(self) -> str | None:
        return self.base


class _UsersCodeSpec(ModelSpec):
    """A model that the user's own code loads, from a file if it has one."""

    path: ModelSource | None = None
    options: dict[str, JsonValue] = {}
    revision: str | None = None
    timeout_s: float = Field(default=_PYTHON_TIMEOUT_S, gt=0)

    @property
    def weights(self) -> str | None:
        return self.path


class PythonSpec(_UsersCodeSpec):
    plumbing = {"python", "path", "timeout_s"}

    python: CodeAddress


class RegisteredSpec(_UsersCodeSpec):
    plumbing = {"family", "path", "timeout_s"}

    family: str
    declared: Any = Field(exclude=True)
    own_settings: Any = Field(exclude=True)


class FunctionSpec(ModelSpec):
    """A function from prompt to reply: its address or, from ``evaluate``, the function itself."""

    plumbing = {"function", "timeout_s"}

    function: Any = Field(exclude=True)
    revision: str | None = None
    timeout_s: float = Field(default=_PYTHON_TIMEOUT_S, gt=0)

    @field_validator("function")
    @classmethod
    def _itself_or_its_address(cls, given: object, info: ValidationInfo) -> object:
        if callable(given):
            return given
        return _ADDRESS.validate_python(given, context=info.context)


class EngineSpec(ModelSpec):
    plumbing = {"uci", "timeout_s"}

    uci: Command
    options: dict[str, JsonValue] = {}
    nodes: int | None = Field(default=None, ge=1)
    depth: int | None = Field(default=None, ge=1)
    move_time_s: float | None = Field(default=None, ge=0.001)
    timeout_s: float = Field(default=60, gt=0)

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        if [self.nodes, self.depth, self.move_time_s].count(None) != 2:
            raise ValueError("an engine needs exactly one of nodes, depth and move_time_s")
        return self


class BuiltinSpec(ModelSpec):
    builtin: Literal["random"]


class RecordedSpec(ModelSpec):
    plumbing = {"generations"}

    generations: DataFile

    @property
    def weights(self) -> str:
        return self.generations


class LiveSpec(PromptedSpec):
    """An object that was handed to ``evaluate``."""

    live: Any = Field(exclude=True)


def _named_family(entry: dict[str, Any], known: dict[str, ModelFamily]) -> ModelFamily | None:
    if (name := entry.get("family")) is not None:
        if str(name) not in known:
            raise ValueError(f"no family {name!r} is registered; {suggest(str(name), known)}")
        return known[str(name)]
    path = "" if "python" in entry else str(entry.get("path", "")).lower()
    return next((one for one in known.values() if path.endswith(tuple(one.suffixes))), None)


def _with_its_settings(
    family: ModelFamily, entry: dict[str, Any], info: ValidationInfo
) -> dict[str, Any]:
    shared = {"family", "path", "revision", "timeout_s", *ModelSpec.model_fields}
    own = {key: value for key, value in entry.items() if key not in shared}
    settings = family.settings.model_validate(own, context=info.context)
    given = {key: value for key, value in entry.items() if key in shared}
    given |= {"family": family.name, "declared": family, "own_settings": settings}
    return given | {"options": settings.model_dump(mode="json")}


def _on_llama_cpp(entry: dict[str, Any]) -> dict[str, Any]:
    """A GGUF file's entry, as one that llama.cpp's server runs."""
    command = [*_LLAMA_SERVER, "-m", entry["path"]]
    command += ["-c", "{context}"] if "context" in entry else []
    return {key: value for key, value in entry.items() if key != "path"} | {"serve": command}


def _of_its_family(entry: object, info: ValidationInfo) -> object:
    if not isinstance(entry, dict):
        return entry
    families: dict[str, ModelFamily] = (info.context or {})["families"]
    by_key = {name: one for name, one in families.items() if issubclass(one.settings, ModelSpec)}
    by_name = {name: one for name, one in families.items() if name not in by_key}
    if named := _named_family(entry, by_name):
        return by_key["family"].entry(_with_its_settings(named, entry, info), info)
    every_key = sorted({key for one in by_key.values() for key in one.settings.model_fields})
    if unknown := [key for key in entry if key not in every_key]:
        raise UnknownKeyError(unknown[0], every_key)
    # `python` may come with a `path`, and `serve` with a `url`, so the later family wins.
    key = next((key for key in reversed(by_key) if entry.get(key) is not None), None)
    if not key:
        raise ValueError(f"give one of {', '.join(key for key in by_key if key != 'live')}")
    if key == "path" and str(entry["path"]).lower().endswith(".gguf"):
        file = FileSpec.model_validate({"path": entry["path"]}, context=info.context).path
        return _of_its_family(_on_llama_cpp(entry | {"path": file}), info)
    if stray := entry.keys() - by_key[key].settings.model_fields.keys():
        raise ValueError(f"`{min(stray)}` does not go with `{key}`")
    return by_key[key].entry(entry, info)


ModelEntry = Annotated[SerializeAsAny[ModelSpec], BeforeValidator(_of_its_family)]
