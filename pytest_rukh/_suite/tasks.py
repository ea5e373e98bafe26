"""The ``tasks`` section of a suite, and the templates in which models are asked."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from pytest_rukh._core.errors import suggest
from pytest_rukh._suite.checks import Check, Matching
from pytest_rukh._suite.fields import CodeAddress, DataFile, DataFiles, Encoding, Names, Section
from pytest_rukh._suite.sampling import Sampling

Syntax = Literal[
    "hermes",
    "json",
    "fenced",
    "mistral",
    "python",
    "granite",
    "functionary",
    "qwen-coder",
    "glm",
    "harmony",
    "gemma",
    "lfm2",
]

ChooseBy = Literal["letter", "log_probability", "letter_probability"]


class Message(Section):
    role: Literal["system", "user", "assistant"]
    content: str


class RawTurns(Section):
    """A chat's turns as raw text. Each holds {text}; ``opening`` starts the model's answer."""

    system: str = "System: {text}\n\n"
    user: str = "User: {text}\n\n"
    assistant: str = "Assistant: {text}\n\n"
    opening: str = "Assistant:"
    collapse_blank_lines: bool = False


class Reasoning(Section):
    """A model's block of reasoning. ``prefill`` can open it, or close it to switch it off."""

    open: str = Field(default="<think>", min_length=1)
    close: str = Field(default="</think>", min_length=1)
    prefill: str = ""
    chat_options: dict[str, JsonValue] = {}


class Template(Section):
    """How a model is asked.

    ``tools``, ``result``, ``prefill``, ``parser`` and ``refusal`` concern tool calls only.
    """

    extends: str | None = None
    raw: RawTurns | None = None
    tools: Literal["schemas", "lines", "names", "native"] = "schemas"
    system: str = "{tools}"
    examples: list[Message] = []
    result: str = "Result: {text}"
    prefill: str = ""
    parser: Syntax = "json"
    refusal: str | None = Field(default=None, min_length=1)
    stop: Names = []
    max_tokens: PositiveInt | None = None
    presence_penalty: float = 0
    frequency_penalty: float = 0
    reasoning: Reasoning = Reasoning()


class CodeLimits(Section):
    """The limits on each stage. ``seconds`` is processor time; ``processes`` counts threads too."""

    seconds: float = Field(default=20, gt=0)
    memory_mb: PositiveInt = 1000
    processes: PositiveInt = 128
    output_kb: PositiveInt = 1000
    disk_mb: PositiveInt = 500


class Task(Section):
    """What a task of any format may say. Validating one gives its format's subclass."""

    path: DataFiles
    format: str = "cases"
    encoding: Encoding | None = None
    limit: PositiveInt | None = None
    sample: PositiveInt | None = None
    passes: int = Field(default=1, ge=1, le=1000)
    max_tokens: PositiveInt | None = None
    pass_mark: float | None = Field(default=None, ge=0, le=1)
    retries: int = Field(default=0, ge=0, le=0)
    timeout_s: float = Field(default=30, gt=0)  # for one call of a scorer, a tool or a shortlist
    origin: str | None = None
    licence: str | None = None
    _declared: "TaskFormat" = PrivateAttr()
    _seed: int = PrivateAttr(default=0)

    @property
    def declared(self) -> "TaskFormat":
        return self._declared

    @property
    def seed(self) -> int:
        """The suite's seed, by which its ``sample`` is drawn."""
        return self._seed

    def seeded(self, seed: int) -> Self:
        copy = self.model_copy()
        copy._seed = seed
        return copy

    @property
    def files(self) -> list[str]:
        """All the files that it names, for ``pull``."""
        return [self.path]

    @model_validator(mode="wrap")
    @classmethod
    def _as_its_format(cls, data: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        if cls is not Task or not isinstance(data, dict):
            return validate(data)
        formats: Mapping[str, TaskFormat] = (info.context or {}).get("task_formats", {})
        known = {name: one.settings for name, one in formats.items()}
        usual = "lm_eval" if "lm_eval" in data else "cases"
        if (name := str(data.get("format", usual))) not in known:
            raise ValueError(f"no format {name!r}; {suggest(name, known)}")
        for key in data:
            elsewhere = any(key in settings.model_fields for settings in known.values())
            if elsewhere and key not in known[name].model_fields:
                advice = "; use `num_fewshot`" if (name, key) == ("lm_eval", "few_shot") else ""
                raise ValueError(f"`{key}` does not go with `format: {name}`{advice}")
        task = known[name].model_validate(data, context=info.context)
        task._declared = replace(formats[name], kind=formats[name].kind or formats["cases"].kind)
        return task

    @model_validator(mode="after")
    def _one_way_to_choose_cases(self) -> Self:
        if self.limit and self.sample:
            raise ValueError("give `limit` for the first cases or `sample` for a draw, not both")
        return self

    @field_validator("pass_mark", mode="before")
    @classmethod
    def _as_a_fraction(cls, value: Any) -> Any:
        found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:%|(?:of|/) ?([1-9]\d*))", str(value).strip())
        return float(found[1]) / int(found[2] or 100) if found else value


class FewShot(Section):
    """The first ``count`` cases of a file, or the first of each case's own category."""

    path: DataFiles
    count: PositiveInt = 5
    by_category: bool = False


class TaskSettings(Task, Matching):
    """The keys of a task of questions or tool calls. Subclass it to add a format's own."""

    rules: Literal["strict", "bfcl"] = "strict"
    retries: int = Field(default=0, ge=0, le=5)
    checks: list[Check] = []
    wording: str | None = None
    instruction: str | None = None
    few_shot: FewShot | None = None
    shortlist: CodeAddress | None = None
    answer_is: Literal["text", "letter", "index", "number"] | None = None
    shuffle: bool = True
    choose_by: ChooseBy = "letter"
    length_norm: bool = False
    labels: list[str] = []
    field_types: dict[str, Literal["number", "amount", "percent", "date", "text"]] = {}
    day_first: bool | None = None

    @property
    def files(self) -> list[str]:
        return [self.path, self.few_shot.path] if self.few_shot else [self.path]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.rules == "bfcl" and self.format != "bfcl":
            raise ValueError("`rules: bfcl` needs `format: bfcl`")
        if self.length_norm and self.choose_by != "log_probability":
            raise ValueError("`length_norm` needs `choose_by: log_probability`")
        if self.labels and (self.match or self.scorer or self.checks or self.json_schema):
            raise ValueError("`labels` are matched in their own way; leave out the other check")
        distinct = {label.casefold() for label in self.labels}
        if len(distinct) == 1 or len(distinct) < len(self.labels):
            raise ValueError("`labels` lists two or more, each once")
        if self.checks and (stray := self.model_fields_set & Matching.model_fields.keys()):
            raise ValueError(f"beside `checks`, `{min(stray)}` goes inside a check")
        return self


class CasesSettings(TaskSettings):
    """A file of cases. ``columns`` gives its own name, or names, for any of a case's keys."""

    columns: dict[str, Names] = {}
    sheet: str | None = None


class BfclSettings(TaskSettings):
    format: str = "bfcl"


class TruthfulQaSettings(TaskSettings):
    format: str = "truthfulqa"
    answer_is: Literal["text"] = "text"
    choose_by: ChooseBy = "log_probability"


class AgentSettings(Task):
    """A task for an agent. ``max_tokens`` caps each turn."""

    format: str = "agent"
    environment: CodeAddress
    max_turns: int = Field(default=12, ge=1, le=200)
    instruction: str | None = None
    shortlist: CodeAddress | None = None


class CodeSettings(Task):
    format: str = "code"
    rules: Literal["strict"] = "strict"
    style: Literal["chat", "completion"] = "chat"
    sandbox: Literal["bubblewrap", "none"] = "bubblewrap"
    toolchains: list[DataFile] = []
    limits: CodeLimits = CodeLimits()

    @model_validator(mode="after")
    def _only_a_stub_can_be_completed(self) -> Self:
        if "style" in self.model_fields_set and self.format == "code":
            raise ValueError(f"`style` does not go with `format: {self.format}`")
        return self


class HumanEvalSettings(CodeSettings):
    format: str = "humaneval"
    extra: DataFile | None = None

    @property
    def files(self) -> list[str]:
        return [self.path, self.extra] if self.extra else [self.path]


class HarnessSettings(Task):
    """A task of lm-evaluation-harness, whose options keep their names. ``path`` is its data set."""

    format: str = "lm_eval"
    lm_eval: str = Field(min_length=1)
    path: DataFile = ""
    include: DataFile | None = None
    num_fewshot: NonNegativeInt | None = None
    apply_chat_template: bool = False
    fewshot_as_multiturn: bool = True
    system_instruction: str | None = None

    @model_validator(mode="after")
    def _as_published(self) -> Self:
        if stray := self.model_fields_set & {"passes", "pass_mark", "encoding"}:
            raise ValueError(f"`{min(stray)}` does not go with `lm_eval`")
        for key, folder in ("include", self.include), ("path", self.path):
            if folder and not Path(folder).is_dir():
                raise ValueError(f"`{key}` names a folder on this machine, and {folder} is none")
        return self


Reader = Callable[[Path, Any], Iterable[Mapping[str, Any]]]


@dataclass(frozen=True)
class TaskFormat:
    """A kind of file that a task can name with ``format``.

    ``read(path, settings)`` gives each case as a dict, in the keys of a cases file.
    """

    name: str
    settings: type[Task]
    read: Reader
    _: KW_ONLY
    # A quicker ``read``, where only each case's id and category are needed.
    outline: Reader | None = None
    # The class that asks and judges its cases. By default, that of `format: cases`.
    kind: type[Any] | None = None

    def __post_init__(self) -> None:
        if not self.kind and not issubclass(self.settings, TaskSettings):
            raise TypeError(f"the settings of format {self.name!r} must subclass TaskSettings")


class ProtocolSide(Section):
    """One way to ask. What it leaves out is the model's own; ``models`` names stand-ins."""

    template: str | Template | None = None
    sampling: str | Sampling | None = None
    models: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _a_bare_template(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {"template": data}
        template = {key: data[key] for key in data if key not in cls.model_fields}
        if not template or "template" in data:
            return data
        return {key: data[key] for key in data if key not in template} | {"template": template}


class Protocol(Section):
    """A change of protocol: every model as ``before`` says, and then as ``after`` says."""

    task: str
    before: ProtocolSide
    after: ProtocolSide = ProtocolSide()
    control: str | None = None
    models: Names | None = None
