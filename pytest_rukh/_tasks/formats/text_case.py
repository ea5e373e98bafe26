"""A case of a text task, in the keys that users write. Every format is read into it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from pytest_rukh._core.errors import suggest
from pytest_rukh._suite.checks import Accepted, Check, Matching
from pytest_rukh._suite.fields import Names, Section
from pytest_rukh._suite.tasks import Message
from pytest_rukh._user_code.loading import source_digest

Kind = Literal["tools", "choice", "answer", "fields"]
VIEWS = ("repaired", "readable", "judgement")


def _as_messages(value: Any) -> Any:
    is_bare = isinstance(value, str | int | float)
    return [{"role": "user", "content": value}] if is_bare else value


def _category(text: str) -> str:
    name = " ".join(text.split())
    if not re.fullmatch(r"[^\x00-\x1f]{1,200}", name):
        raise ValueError("a category has 1 to 200 characters")
    if name in VIEWS:
        raise ValueError(f"the category {name!r} is the name of a score; rename it")
    return name


Prompt = Annotated[list[Message], BeforeValidator(_as_messages), Field(min_length=1)]
Category = Annotated[str, AfterValidator(_category)]


class Tool(Section):
    name: str
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}


class ExpectedCall(Section):
    """Any value may be ``{any_of: [...]}``, with ``optional: true`` if it may be left out."""

    name: str
    arguments: dict[str, JsonValue] = {}


class ExpectedStep(Section):
    """No calls means that the model should abstain. ``result`` is what the calls return."""

    calls: list[ExpectedCall]
    result: JsonValue = None


class Image(Section):
    """``url`` holds the file itself, which is sent just before its own ``questions``."""

    file: str
    url: str
    questions: Names = []


class TextCase(Section):
    id: str
    prompt: Prompt
    category: Category | None = None
    document: str | None = None
    images: list[Image] = []
    tools: list[Tool] = []
    steps: list[ExpectedStep] = []
    options: list[str] = Field(default=[], max_length=26)
    answer: str | None = None
    accept: Accepted = []
    fields: dict[str, JsonValue] = {}
    bfcl_truth: list[dict[str, Any]] | None = None
    checks: list[Check] = []
    followups: list["TextCase"] = []  # the user's later turns
    keeps: Names = []  # of such a turn: the earlier checks that its reply must pass too, or `all`
    # The rest is filled in by the reader.
    worked: str | None = None  # the solution that ends in its answer, for use as an example
    shortlist: list[str] | None = None  # of the tools that are shown
    columns: dict[str, Any] = {}  # the file's other columns, for the records
    cells: dict[str, Any] = {}  # those that fill its keys but hold no answer, for a `wording`
    source: dict[str, Any] | None = None  # the case as its file has it, for a scorer
    as_written: dict[str, Any] = {}  # the keys that the file spells in another way than we do
    typed_number: bool = False  # its answer was a number in the file, and so has a decimal point
    # What seeds its samples where its id is only its number, which an inserted case would shift.
    identity: str | None = None

    @property
    def kind(self) -> Kind:
        if self.steps:
            return "tools"
        if self.options:
            return "choice"
        return "fields" if self.fields else "answer"

    @property
    def turns(self) -> list["TextCase"]:
        return [self, *self.followups]

    @property
    def last_question(self) -> str:
        return self.prompt[-1].content

    @property
    def has_one_answer(self) -> bool:
        """As opposed to calls, or to free text under checks."""
        return bool(self.accept or self.options or self.fields) and not self.checks

    @property
    def group(self) -> str | None:
        if self.category or self.kind != "tools":
            return self.category
        calls = self.steps[0].calls
        if len(self.steps) > 1:
            return "multi-step"
        if len(calls) != 1:
            return "parallel" if calls else "abstention"
        return "arguments" if calls[0].arguments else "selection"

    @property
    def offered(self) -> list[Tool]:
        if self.shortlist is None:
            return self.tools
        by_name = {tool.name: tool for tool in self.tools}
        return [by_name[name] for name in self.shortlist]

    @property
    def expected(self) -> Any:
        """The right answer, for the records."""
        if self.steps:
            return [[call.model_dump() for call in step.calls] for step in self.steps]
        return self.answer if self.options else self.fields or self.accept

    def question(self) -> dict[str, Any]:
        """What the model is shown, as opposed to what it is judged against."""
        shown = self.model_dump(include={"prompt", "document", "images", "options"})
        shown["tools"] = [tool.model_dump() for tool in self.offered]
        if self.followups:
            shown["followups"] = [turn.question() for turn in self.followups]
        return shown | {"fields": list(self.fields), "results": [s.result for s in self.steps]}

    def content(self) -> dict[str, Any]:
        """What an edition holds of it. Later keys count only when set, so that locks still bind."""
        unset = {
            key for key in ("checks", "shortlist", "followups", "keeps") if not getattr(self, key)
        }
        ours = {"worked", "columns", "cells", "identity", "source", "as_written", "typed_number"}
        content = self.model_dump(exclude=ours | unset) | self.as_written
        if self.source:
            content["row"] = self.source  # under the name that locks hold it by
        if self.checks:
            content["checks"] = [described(check) for check in self.checks]
        if self.followups:
            content["followups"] = [turn.content() for turn in self.followups]
        return content

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(map(bool, (self.steps, self.options, self.accept or self.checks, self.fields))) > 1:
            raise ValueError(
                "give exactly one of calls, steps, options, fields and accept or checks"
            )
        if not (self.prompt[-1].content.strip() or self.document or self.images):
            raise ValueError("its prompt is empty")
        if self.options and (len(self.options) < 2 or self.answer not in self.options):
            raise ValueError("`answer` must be the text of exactly one of two or more options")
        if self.steps and not self.tools and self.bfcl_truth is None:
            raise ValueError("a tool case needs `tools`")
        offered = {tool.name: tool for tool in self.tools}
        for call in (call for step in self.steps for call in step.calls):
            if call.name not in offered:
                raise ValueError(f"{call.name!r} is not offered; {suggest(call.name, offered)}")
            _check_alternatives(call.arguments)
        _check_alternatives(self.fields)
        return self


def described(rule: Matching) -> dict[str, Any]:
    """For an edition: what is set, with a scorer known by its source and not by its place."""
    keys = type(rule).model_fields if isinstance(rule, Check) else Matching.model_fields
    found = rule.model_dump(include=set(keys), exclude_defaults=True)
    return found | {"scorer": source_digest(rule.scorer)} if rule.scorer else found


def _check_alternatives(value: JsonValue) -> None:
    if isinstance(value, dict):
        if "any_of" in value and (
            not isinstance(value["any_of"], list) or value.keys() - {"any_of", "optional"}
        ):
            raise ValueError("write alternatives as {any_of: [...]}, perhaps with optional: true")
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            _check_alternatives(inner)
