"""An agent's cases: what it is asked, the state that it starts from, and how it is judged."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, JsonValue

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._suite.fields import Names, Section
from pytest_rukh._suite.tasks import AgentSettings
from pytest_rukh._tasks.agent.environment import Environment, ToolError
from pytest_rukh._tasks.agent.rubric import OPERATORS, AgentCheck, is_there, value_at
from pytest_rukh._tasks.formats.case_file import (
    CaseEntry,
    Identities,
    as_cases,
    as_json,
    read_records,
    shortlisted,
)
from pytest_rukh._tasks.formats.text_case import Category, ExpectedCall, Prompt, Tool
from pytest_rukh._tasks.parsing.call_syntaxes import Call
from pytest_rukh._tasks.scorers.matching import check_rule, check_weights
from pytest_rukh._user_code.loading import load


class Reference(Section):
    """A run that earns full credit."""

    calls: list[ExpectedCall] = []
    reply: str = "Done."


class UserTurn(Section):
    prompt: Prompt
    checks: list[AgentCheck] = Field(min_length=1)
    reference: Reference


class WrittenCase(UserTurn):
    id: str
    category: Category | None = None
    system: str | None = None
    state: dict[str, JsonValue] = {}
    tools: Names | None = None
    followups: list[UserTurn] = []

    @property
    def turns(self) -> list[UserTurn]:
        return [self, *self.followups]

    @property
    def reference_calls(self) -> list[ExpectedCall]:
        return [call for turn in self.turns for call in turn.reference.calls]


class AgentCase(WrittenCase):
    offered: list[Tool]
    identity: str
    source: dict[str, Any]  # the case as its file has it

    def question(self) -> dict[str, Any]:
        """All that the model is shown, or can find out."""
        shown = self.model_dump(include={"prompt", "system", "state", "offered"})
        later = [turn.model_dump(include={"prompt"}) for turn in self.followups]
        return shown | {"followups": later} if later else shown


def read_agent_file(path: Path, task: AgentSettings) -> Iterator[CaseEntry]:
    """A case's ``state`` replaces parts of the file's, by their top-level keys."""
    records, shared = read_records(path, task, list(WrittenCase.model_fields), ["system", "state"])
    for record in records:
        case = {"system": shared.get("system"), **record.values}
        own, common = case.get("state", {}), shared.get("state", {})
        if not isinstance(own, dict) or not isinstance(common, dict):
            raise InputError(f"{record.place}: `state` must be keys and values")
        yield CaseEntry(case | {"state": common | own}, record)


def agent_cases(entries: Sequence[CaseEntry], task: AgentSettings, folder: Path) -> list[AgentCase]:
    environment, identities = Environment(task), Identities()

    def build(entry: CaseEntry) -> AgentCase:
        if "reference" not in entry:
            raise InputError("it needs a `reference`, a run that passes all of its checks")
        written = WrittenCase.model_validate({"id": entry.id, **entry}, context={"folder": folder})
        case = AgentCase(
            **dict(written),
            offered=_offered(written, entry, environment, task),
            identity=written.id if "id" in entry else identities.of(as_json(entry["prompt"])),
            source=as_json(entry.source.values),
        )
        states = _states_of_the_reference(case, environment)
        for turn, start in zip(case.turns, states, strict=False):
            _check_turn(turn, start, states, environment)
        return case

    return as_cases(entries, build)


def _offered(
    case: WrittenCase, entry: CaseEntry, environment: Environment, task: AgentSettings
) -> list[Tool]:
    known = {tool.name: tool for tool in environment.tools}
    checks = [check for turn in case.turns for check in turn.checks]
    watched = [name for check in checks for name in (check.called, check.not_called) if name]
    for name in (*(case.tools or ()), *watched, *(call.name for call in case.reference_calls)):
        if name not in known:
            raise InputError(f"{environment.name} has no tool {name!r}; {suggest(name, known)}")
    names = case.tools or list(known)
    if task.shortlist:
        tools = [known[name].model_dump() for name in names]
        names = shortlisted(
            load(task.shortlist), as_json(entry.source.values), tools, task.timeout_s
        )
    return [known[name] for name in names]


def _check_turn(
    turn: UserTurn, start: Any, states: Sequence[Any], environment: Environment
) -> None:
    """Refuses a misspelt name, with which a check for what must not happen would always pass."""
    check_weights(turn.checks)
    tools = {tool.name: tool for tool in environment.tools}
    for check in turn.checks:
        if not check.subject:
            check_rule(check, check.accept)
        if name := check.called or check.not_called:
            _check_arguments(check, tools[name])
        if check.state and (check.absent or check.count == 0):
            _check_fields(check, states)
        first_keys = [check.state.partition(".")[0]] if check.state and check.absent else []
        for path in (*check.paths, *first_keys):
            if not is_there(start, path):
                raise InputError(f"the starting state has no {path!r}")


def _check_arguments(check: AgentCheck, tool: Tool) -> None:
    known = tool.parameters["properties"]
    for name, pattern in check.arguments.items():
        if name not in known:
            raise InputError(f"{tool.name} has no argument {name!r}; {suggest(name, known)}")
        forms = known[name].get("anyOf", [known[name]])
        takes_an_object = any(form.get("type", "object") == "object" for form in forms)
        keys = pattern.keys() if isinstance(pattern, dict) and not takes_an_object else set()
        if key := min(keys - set(OPERATORS), default=None):
            raise InputError(f"{name}: no operator {key!r}; {suggest(key, OPERATORS)}")


def _check_fields(check: AgentCheck, states: Sequence[Any]) -> None:
    """Refuses a field that none of the list's known items has, if it has any."""
    lists = [value_at(state, str(check.state)) for state in states]
    items = [item for one in lists if isinstance(one, list) for item in one]
    known = {key for item in items if isinstance(item, dict) for key in item}
    wanted = check.has.keys() if isinstance(check.has, dict) else set()
    if known and (name := min(wanted - known - set(OPERATORS), default=None)):
        raise InputError(f"no item of {check.state} has {name!r}; {suggest(name, sorted(known))}")


def _states_of_the_reference(case: AgentCase, environment: Environment) -> list[Any]:
    """The state at the start, and after each turn of the reference run."""
    world = environment.start(case.id, case.state, [tool.name for tool in environment.tools])
    states = [world.state()]
    for turn in case.turns:
        for call in turn.reference.calls:
            with contextlib.suppress(ToolError):
                world.call(Call(call.name, dict(call.arguments)))
        states.append(world.state())
    return states
