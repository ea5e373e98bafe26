"""Finding a model's template, and writing a case's prompt in it."""

import functools
import json
import random
import re
import string
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.tables import trimmed
from pytest_rukh._models.language.base import OPEN_LIMIT, Limits, Messages, Request, text_part
from pytest_rukh._suite.tasks import Template
from pytest_rukh._suite.yaml_file import YamlFile
from pytest_rukh._tasks.formats.text_case import TextCase, Tool
from pytest_rukh._tasks.parsing.parse import native_name

LONG_CHARS = 4000  # where the smallest contexts that servers default to can end
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


@functools.cache
def shipped() -> dict[str, Template]:
    entries = YamlFile.read(Path(__file__).with_name("templates.yaml")).data
    return {name: Template.model_validate(entry) for name, entry in entries.items()}


def find_template(given: str | Template | None, folder: Path) -> Template:
    """A shipped one's name, a YAML file beside the suite, or the template itself."""
    if isinstance(given, str) and given.lower().endswith((".yaml", ".yml")):
        file = YamlFile.read(folder / given)
        try:
            given = Template.model_validate(file.data)
        except ValidationError as error:
            raise file.explain(error) from None
    if not isinstance(given, Template):
        if (name := given or "json") not in shipped():
            raise InputError(f"no template {name!r}; {suggest(name, shipped())}")
        return shipped()[name]
    own = {key: getattr(given, key) for key in given.model_fields_set - {"extends"}}
    template = given
    if given.extends:
        template = find_template(given.extends, folder).model_copy(update=own)
    if template.tools == "native" and template.raw:
        raise InputError("`tools: native` needs a chat, so a raw template cannot use it")
    return template


def check_shows_tools(template: Template) -> None:
    if template.tools != "native" and "{tools}" not in template.system:
        raise InputError("a template's `system` must hold {tools}, or the model never sees them")


def _json_schema(schema: Any) -> Any:
    """A schema with JSON's names for types, where BFCL has Python's."""
    if not isinstance(schema, dict):
        return schema
    return {
        key: _JSON_TYPES.get(value, value)
        if key == "type" and isinstance(value, str)
        else _json_schema(value)
        for key, value in schema.items()
    }


def _show_tool(tool: Tool, style: str) -> str:
    schema = _json_schema(tool.parameters)
    if style == "schemas":
        return json.dumps(tool.model_dump() | {"parameters": schema}, ensure_ascii=False)
    if style == "names":
        return tool.name
    arguments = [
        f"{name}{'' if name in schema.get('required', ()) else '?'}: "
        + ("|".join(map(str, spec["enum"])) if "enum" in spec else str(spec.get("type", "string")))
        for name, spec in schema.get("properties", {}).items()
    ]
    return f"{tool.name}({', '.join(arguments)}) - {' '.join(tool.description.split())}"


def _plain_opening(template: Template) -> Messages:
    """The user's own system prompt and examples. Those that we ship speak only of tools."""
    ours = shipped().values()
    is_ours = template.system in (one.system for one in ours)
    system = "" if is_ours else template.system.replace("{tools}", "").strip()
    opening: Messages = [{"role": "system", "content": system}] if system else []
    if template.examples not in (one.examples for one in ours):
        opening += [example.model_dump() for example in template.examples]
    return opening


def _after(opening: Messages, messages: Messages) -> Messages:
    """The messages after an opening, with one system turn that has the opening's words first."""
    if not opening or messages[0]["role"] != "system":
        return [*opening, *messages]
    if opening[0]["role"] != "system":
        return [messages[0], *opening, *messages[1:]]
    system = f"{opening[0]['content']}\n\n{messages[0]['content']}".strip()
    return [{"role": "system", "content": system}, *opening[1:], *messages[1:]]


def opening_messages(
    case: TextCase,
    template: Template,
    options: Sequence[str],
    instruction: Callable[[TextCase], str] = lambda _case: "",
    solved: Sequence[tuple[TextCase, Sequence[str]]] = (),
) -> Messages:
    """A case's first prompt. ``solved`` holds examples, each with the options that it lists."""
    examples: Messages = []
    for example, listed in solved:
        asked = question_messages(example, listed, instruction(example))
        examples += [message for message in asked if message["role"] != "system"]
        examples.append({"role": "assistant", "content": solution(example, listed)})
    messages = _after(examples, question_messages(case, options, instruction(case)))
    if case.kind != "tools":
        return messages
    check_shows_tools(template)
    tools = "\n".join(_show_tool(tool, template.tools) for tool in case.offered)
    own = [messages.pop(0)["content"]] if messages[0]["role"] == "system" else []
    system = "\n\n".join([template.system.replace("{tools}", tools), *own]).strip()
    opening = [{"role": "system", "content": system}] if system else []
    return [*opening, *(example.model_dump() for example in template.examples), *messages]


def question_messages(case: TextCase, options: Sequence[str], instruction: str) -> Messages:
    messages: Messages = [{"role": one.role, "content": one.content} for one in case.prompt]
    last = messages[-1]
    text = f"{trimmed(case.document)}\n\n{last['content']}" if case.document else last["content"]
    lettered = zip(string.ascii_uppercase, options, strict=False)
    ending = "".join(f"\n{letter}. {option}" for letter, option in lettered)
    if instruction:
        ending += f"\n{instruction}"
    last["content"] = text + ending
    if case.images:
        last["content"] = [text_part(text)]
        for image in case.images:
            last["content"].append({"type": "image_url", "image_url": {"url": image.url}})
            last["content"] += map(text_part, image.questions)
        last["content"] += [text_part(ending.strip())] if ending else []
    return messages


def solution(example: TextCase, options: Sequence[str]) -> str:
    if example.answer is not None and example.options:
        return string.ascii_uppercase[options.index(example.answer)] if options else example.answer
    if example.fields:
        return json.dumps(_first_alternatives(example.fields), ensure_ascii=False)
    return example.worked or example.accept[0]


def _first_alternatives(value: Any) -> Any:
    if isinstance(value, list):
        return [_first_alternatives(inner) for inner in value]
    if not isinstance(value, dict):
        return value
    if "any_of" in value:
        return _first_alternatives(next(iter(value["any_of"]), None))
    return {key: _first_alternatives(inner) for key, inner in value.items()}


def native_tools(case: TextCase, template: Template) -> list[dict[str, Any]]:
    functions = [
        tool.model_dump()
        | {"name": native_name(tool.name), "parameters": _json_schema(tool.parameters)}
        for tool in (case.offered if template.tools == "native" else ())
    ]
    return [{"type": "function", "function": function} for function in functions]


def request_for(
    case: TextCase, messages: Messages, template: Template, name: str, seed: int
) -> Request:
    if case.kind != "tools":
        subject = (case.category or "").replace("_", " ")
        opening = [
            turn | {"content": turn["content"].replace("{category}", subject)}
            for turn in _plain_opening(template)
        ]
        return _written(_after(opening, messages), template, name, seed, "")
    request = _written(messages, template, name, seed, template.prefill)
    return request._replace(tools=native_tools(case, template))


def chat_request(messages: Messages, template: Template, name: str, seed: int) -> Request:
    """A request for messages that are no text case's."""
    return _written(_after(_plain_opening(template), messages), template, name, seed, "")


def _written(messages: Messages, template: Template, name: str, seed: int, prefill: str) -> Request:
    prefill, rng = template.reasoning.prefill + prefill, random.Random(f"{seed}/{name}")
    is_long = len(str(without_images(messages))) > LONG_CHARS
    request = Request(list(messages), rng, name=name, prefill=prefill, is_long=is_long)
    if not (raw := template.raw):
        return request
    text = ""
    for message in messages:
        content = trimmed(message["content"])
        content = re.sub(r"\n\s*\n", "\n", content) if raw.collapse_blank_lines else content
        text += getattr(raw, message["role"]).replace("{text}", content)
    # A last space would become a token of its own.
    return request._replace(prompt=(text + raw.opening).rstrip(" "), prefill=prefill.rstrip(" "))


def without_images(prompt: Any) -> Any:
    """A prompt for the records, where an image stands as its hash."""
    if isinstance(prompt, list):
        return [without_images(inner) for inner in prompt]
    if not isinstance(prompt, dict):
        return prompt
    return {k: digest(v)[:16] if k == "image_url" else without_images(v) for k, v in prompt.items()}


def limits_for(template: Template, max_tokens: int | None) -> Limits:
    """A task's ``max_tokens`` replaces the template's. Raw text ends where a user's turn begins."""
    limit, stop = max_tokens or template.max_tokens, tuple(template.stop)
    if template.raw and "stop" not in template.model_fields_set:
        next_turn = template.raw.user.partition("{text}")[0].strip()
        stop = (f"\n{next_turn}",) if next_turn else ()
    return Limits(
        limit or OPEN_LIMIT,
        open_ended=not limit,
        stop=stop,
        presence_penalty=template.presence_penalty,
        frequency_penalty=template.frequency_penalty,
        chat_options=template.reasoning.chat_options,
        reasoning_tags=(template.reasoning.open, template.reasoning.close),
    )
