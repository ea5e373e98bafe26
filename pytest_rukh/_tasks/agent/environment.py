"""An environment is a class: its public methods are the tools, and its ``state`` is judged."""

import copy
import functools
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any, get_type_hints

import pydantic
import pydantic_core

from pytest_rukh._core.errors import InputError, first_line, suggest
from pytest_rukh._suite.tasks import AgentSettings
from pytest_rukh._tasks.formats.text_case import Tool
from pytest_rukh._tasks.parsing.call_syntaxes import Call
from pytest_rukh._user_code.loading import awaited, guarded, load


class ToolError(Exception):
    """Raise it in a tool to tell the model what was wrong. Any other exception is a fault."""


class Environment:
    def __init__(self, task: AgentSettings) -> None:
        self._make, self.name = load(task.environment), task.environment.rpartition(":")[2]
        self.timeout_s = task.timeout_s
        classes = reversed(getattr(self._make, "__mro__", ()))
        members = {name: value for one in classes for name, value in vars(one).items()}
        methods = {
            name: method
            for name, method in members.items()
            if inspect.isfunction(method) and not name.startswith("_") and name != "state"
        }
        if not methods:
            raise InputError(f"{self.name} must be a class with a public method for each tool")
        try:
            self.arguments = {name: _arguments_of(method) for name, method in methods.items()}
            self.tools = [_tool(name, methods[name], self.arguments[name]) for name in methods]
        except (NameError, TypeError, pydantic.PydanticUserError) as error:
            cause = f"a tool's arguments cannot be described in JSON: {first_line(error)}"
            raise InputError(f"{self.name}: {cause}") from None

    def start(self, case_id: str, state: Mapping[str, Any], offered: list[str]) -> "World":
        return World(self, functools.partial(self._make, copy.deepcopy(state)), case_id, offered)


class World:
    """The environment for one pass at one case."""

    def __init__(
        self, environment: Environment, make: Callable[[], Any], case_id: str, offered: list[str]
    ) -> None:
        self._environment, self._case_id, self._offered = environment, case_id, offered
        self._instance = self._guarded("making it", make)

    def state(self) -> Any:
        def read() -> Any:
            state = self._instance.state
            return _as_json(state() if callable(state) else state)

        return self._guarded("reading its `state`", read)

    def call(self, call: Call) -> Any:
        """What the tool gives. A ``ToolError`` is for the model to hear."""
        if call.name not in self._offered:
            raise ToolError(f"there is no tool {call.name!r}; {suggest(call.name, self._offered)}")
        try:
            given = json.dumps(call.arguments, default=str)
            arguments = self._environment.arguments[call.name].model_validate_json(given)
        except pydantic.ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
            raise ToolError(f"bad arguments for {call.name}: {'; '.join(faults)}") from None
        fields = type(arguments).model_fields
        named = {str(field.alias): getattr(arguments, name) for name, field in fields.items()}
        tool = getattr(self._instance, call.name)
        return self._guarded(call.name, lambda: _as_json(tool(**named)), passing=(ToolError,))

    def _guarded(
        self, doing: str, work: Callable[[], Any], passing: tuple[type[Exception], ...] = ()
    ) -> Any:
        what = f"on case {self._case_id}, the environment {self._environment.name}, in {doing},"
        return guarded(work, what, self._environment.timeout_s, passing)


def _as_json(value: Any) -> Any:
    return json.loads(pydantic_core.to_json(awaited(value), inf_nan_mode="null"))


def _arguments_of(method: Callable[..., Any]) -> type[pydantic.BaseModel]:
    """A model of a tool's arguments, under aliases, since pydantic reserves some names."""
    hints, fields = get_type_hints(method, include_extras=True), dict[str, Any]()
    for number, parameter in enumerate(list(inspect.signature(method).parameters.values())[1:]):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{method.__name__} must take each argument by its name")
        default = ... if parameter.default is parameter.empty else parameter.default
        field = pydantic.Field(default, alias=parameter.name)
        fields[f"argument_{number}"] = hints.get(parameter.name, Any), field
    config = pydantic.ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)
    return pydantic.create_model(method.__name__, __config__=config, **fields)


def _tool(name: str, method: Callable[..., Any], arguments: type[pydantic.BaseModel]) -> Tool:
    schema = arguments.model_json_schema()
    del schema["title"], schema["additionalProperties"]
    for argument in schema["properties"].values():
        argument.pop("title", None)
    return Tool(name=name, description=inspect.getdoc(method) or "", parameters=schema)
