"""The ways in which models write a tool call. Nothing in a model's text is ever evaluated."""

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_rukh._text.cases import Tool
from pytest_rukh._text.repair import Load, UnreadableError, mended, strict

MAX_CHARS = 100_000
POSITIONAL = "#"
_FENCE = re.compile(r"```[a-z]*\s*(.*?)\s*(?:```|\Z)", re.DOTALL)


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]


class _Reader:
    """Each method gives the calls, or None where the text has none of the syntax's marks."""

    def __init__(self, tools: Sequence[Tool], *, repair: bool) -> None:
        self._tools, self._repair = {tool.name: tool for tool in tools}, repair
        self._load: Load = mended if repair else strict

    def hermes(self, text: str) -> list[Call] | None:
        return self._blocks(text, "<tool_call>", "</tool_call>", self._objects)

    def granite(self, text: str) -> list[Call] | None:
        return self._blocks(text, "<function_call>", None, self._objects)

    def json(self, text: str) -> list[Call] | None:
        text = text.removeprefix("<|python_tag|>")
        marked = re.search(r"[\[{]", text) if self._repair else text.startswith(("{", "["))
        return self._objects(text) if marked else None

    def fenced(self, text: str) -> list[Call] | None:
        if self._repair or not (found := _FENCE.fullmatch(text)):
            return self.json(text)
        return self._objects(found[1])

    def mistral(self, text: str) -> list[Call] | None:
        def read(block: str) -> list[Call]:
            name, newer, arguments = block.partition("[ARGS]")
            return [self._call(name.strip(), arguments)] if newer else self._objects(block)

        return self._blocks(text, "[TOOL_CALLS]", None, read)

    def functionary(self, text: str) -> list[Call] | None:
        def read(block: str) -> list[Call]:
            name, _, arguments = block.partition(">")
            return [self._call(name, arguments)]

        return self._blocks(text, "<function=", "</function>", read)

    def qwen_coder(self, text: str) -> list[Call] | None:
        call, pair = (
            r"<function=([^>]+)>(.*)</function>",
            r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>",
        )
        return self._blocks(
            text, "<tool_call>", "</tool_call>", lambda b: self._tagged(b, call, pair)
        )

    def glm(self, text: str) -> list[Call] | None:
        call, pair = r"([\w.-]+)(.*)", r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>"
        return self._blocks(
            text, "<tool_call>", "</tool_call>", lambda b: self._tagged(b, call, pair)
        )

    def python(self, text: str) -> list[Call] | None:
        if self._repair:
            text = (found[1] if (found := _FENCE.search(text)) else text).strip("`\"' \n")
        if not re.match(r"\[\s*\]|\[?\s*[\w.]+\(", text):
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                statements = ast.parse(text).body
            values = [s.value if isinstance(s, ast.Expr) else s for s in statements]
            nodes = [node for v in values for node in (v.elts if isinstance(v, ast.List) else [v])]
            return [_literal_call(node) for node in nodes]
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            raise UnreadableError from None

    def _blocks(
        self, text: str, opening: str, closing: str | None, read: Callable[[str], list[Call]]
    ) -> list[Call] | None:
        """The last block may be left open, as a stop string leaves it."""
        _, *blocks = text.split(opening)
        inner = (block.partition(closing)[0] if closing else block for block in blocks)
        return [call for block in inner for call in read(block.strip())] if blocks else None

    def _values(self, text: str) -> list[Any]:
        value, rest = self._load(text)
        values = [value]
        while re.search(r"[\[{]", rest) if self._repair else rest.strip():
            value, rest = self._load(rest.lstrip("; \n"))
            values.append(value)
        return values

    def _objects(self, text: str) -> list[Call]:
        calls: list[Call] = []
        for value in self._values(text):
            listed = value.get("tool_calls", value) if isinstance(value, dict) else value
            calls += map(as_call, listed if isinstance(listed, list) else [listed])
        return calls

    def _call(self, name: str, text: str) -> Call:
        if len(values := self._values(text)) > 1:
            raise UnreadableError
        return as_call({"name": name, "arguments": values[0]})

    def _tagged(self, block: str, call: str, pair: str) -> list[Call]:
        found = re.fullmatch(call, block, re.DOTALL)
        if not found or re.sub(pair, "", found[2], flags=re.DOTALL).strip():
            raise UnreadableError
        pairs = re.findall(pair, found[2], re.DOTALL)
        if len(dict(pairs)) < len(pairs):
            raise UnreadableError
        tool = self._tools.get(found[1])
        schemas = tool.parameters.get("properties", {}) if tool else {}
        return [Call(found[1], {key: _typed(value, schemas.get(key, {})) for key, value in pairs})]


def as_call(value: Any) -> Call:
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        raise UnreadableError
    keys = value.keys() - {"name", "id", "type"}
    if len(keys) > 1 or keys - {"arguments", "parameters"}:
        raise UnreadableError
    arguments = value[keys.pop()] if keys else {}
    if isinstance(arguments, str):  # as OpenAI's API has them
        arguments, rest = strict(arguments or "{}")
        arguments = None if rest.strip() else arguments
    if not isinstance(arguments, dict):
        raise UnreadableError
    return Call(value["name"], arguments)


def _typed(text: str, schema: Mapping[str, Any]) -> Any:
    """These syntaxes carry no types, so the tool's schema decides."""
    if schema.get("type", "string") not in ("string", "any"):
        with contextlib.suppress(UnreadableError):
            value, rest = strict({"True": "true", "False": "false"}.get(text.strip(), text))
            if not rest.strip():
                return value
    return text


def _literal_call(node: ast.AST) -> Call:
    if not isinstance(node, ast.Call) or not re.fullmatch(r"[\w.]+", ast.unparse(node.func)):
        raise UnreadableError
    given = {f"{POSITIONAL}{n}": value for n, value in enumerate(node.args, 1)}
    given |= {keyword.arg or "": keyword.value for keyword in node.keywords}
    if "" in given or len(given) < len(node.args) + len(node.keywords):
        raise UnreadableError
    literals = {key: ast.literal_eval(value) for key, value in given.items()}
    return Call(ast.unparse(node.func), strict(json.dumps(literals))[0])


def read_calls(text: str, syntax: str, tools: Sequence[Tool], *, repair: bool) -> list[Call] | None:
    """None where the text does not try this syntax. Raises where it tries and fails."""
    if len(text) > MAX_CHARS:
        raise UnreadableError
    read = getattr(_Reader(tools, repair=repair), syntax.replace("-", "_"))
    calls: list[Call] | None = read(text.strip())
    return calls


def looks_like_a_call(text: str, tools: Sequence[Tool]) -> bool:
    """In any syntax. Such text is no refusal, however little of it can be read."""
    marks = (
        r"""tool_calls?\b|<function|python_tag|\{\s*['"“]?\w+['"”]?\s*:|\A\W*[\[{]|\A\W*[\w.]+\("""
    )
    names = "".join(rf"|(?<![\w.]){re.escape(tool.name)}\s*[({{]" for tool in tools)
    return bool(re.search(marks + names, text, re.IGNORECASE))
