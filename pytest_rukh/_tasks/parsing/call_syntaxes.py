"""The ways in which models write a tool call. Nothing in a model's text is ever evaluated."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_rukh._models.language.reasoning import ARGUMENT
from pytest_rukh._tasks.formats.text_case import Tool
from pytest_rukh._tasks.parsing.json_repair import (
    PYTHON_WORDS,
    Load,
    UnreadableError,
    repaired_json,
    strict_json,
)
from pytest_rukh._tasks.parsing.plain_text import Phrase

POSITIONAL = "#"
_TYPE_NAMES: dict[type, set[str]] = {
    type(None): {"null"},
    bool: {"boolean"},
    int: {"integer", "number", "float"},
    float: {"number", "float"},
    str: {"string"},
    list: {"array", "tuple"},
    dict: {"object", "dict"},
}
_MAX_NESTING = 8  # a schema may refer to itself
_PYTHON_TOKEN = re.compile(
    r"""(?s:\"\"\".*?\"\"\"|'''.*?''')|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
    r"|(?<![\w.-])(?:(?P<name>[^\W\d][\w.-]*+)(?=\s*[(=])|(?P<word>true|false|null)\b)"
)
_GEMMA_TOKEN = re.compile(
    r'(?P<quote><\|"\|>|<escape>)(?P<text>.*?)(?P=quote)|"(?:[^"\\]|\\.)*"'
    r"|(?<=[{,])\s*(?P<key>[\w.$-]+)(?=\s*:)|\b(?P<word>None|True|False)\b",
    re.DOTALL,
)
MAX_CHARS = 100_000
_FENCE = re.compile(r"```[a-z]*\s*(.*?)\s*(?:```|\Z)", re.DOTALL)
_MISTRAL_NAME = re.compile(r"([^\[{]+)(?:\[CALL_ID\][^\[]*)?\[ARGS\]|([\w.-]+)\s*(?=\{)")
_HARMONY_CALL = re.compile(r"([\w.-]++)[^{]*?(?:<\|message\|>|json(?=\{))(.*)", re.DOTALL)
_GEMMA_CALL = re.compile(r"call:([^{\s]+)\s*(\{.*)", re.DOTALL)
_MARK_OF_A_CALL = Phrase(
    r"(?i)tool_call|<function|function_call>|to=functions\.|python_tag"
    r"""|\{\s*['"“]?\w+['"”]?\s*:|\A\W*(?:\{|\[(?![^\[\]]*\]\(http))|\A\W*[\w.-]+\(""",
    openings=r"tool_call|<function|function_call|to=|python_tag|\{",
)


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]


def _typed(text: str, name: str, parameters: Mapping[str, Any]) -> Any:
    """An argument's value in a syntax without types, where the tool's schema must decide."""
    types = _types(parameters.get("properties", {}).get(name, {}), parameters)
    try:
        value, rest = strict_json(PYTHON_WORDS.get(text.strip(), text))
    except UnreadableError:
        return _as_python_prints(text) if types and not types & {"string", "any"} else text
    if rest.strip():
        return text
    if types and not types & {"string", "any"}:
        return value
    return value if types & (_TYPE_NAMES[type(value)] - {"string"}) else text


def _as_python_prints(text: str) -> Any:
    """Reads ``['a', True]``, which a chat template teaches by Jinja's ``string``."""
    if not text.lstrip().startswith(("[", "{")):
        return text
    try:
        with warnings.catch_warnings(action="ignore"):
            return strict_json(json.dumps(ast.literal_eval(text.strip())))[0]
    except (UnreadableError, SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return text


def _types(schema: Any, root: Mapping[str, Any], depth: int = 0) -> set[str]:
    if not isinstance(schema, dict) or depth > _MAX_NESTING:
        return set()
    declared = schema.get("type", [])
    types = {declared} if isinstance(declared, str) else set(map(str, declared))
    if not types:
        for value in [schema["const"]] if "const" in schema else schema.get("enum", ()):
            types |= _TYPE_NAMES[type(value)]
    inner = [one for key in ("anyOf", "oneOf", "allOf") for one in schema.get(key, ())]
    if reference := re.fullmatch(r"#/([^/]+)/([^/]+)", str(schema.get("$ref"))):
        inner.append(root.get(reference[1], {}).get(reference[2]))
    return types.union(*(_types(one, root, depth + 1) for one in inner))


def _python_calls(text: str, *, json_words: bool = False) -> list[Call]:
    """Calls written as Python. Names such as ``get-price`` and ``from`` are set aside first."""
    names: dict[str, str] = {}
    python_words = {theirs: ours for ours, theirs in PYTHON_WORDS.items()}

    def set_aside(token: re.Match[str]) -> str:
        if token["name"]:
            stand_in = f"name{len(names)}"
            names[stand_in] = token["name"]
            return stand_in
        return python_words[token["word"]] if token["word"] and json_words else token[0]

    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(_PYTHON_TOKEN.sub(set_aside, text)).body
        nodes: list[ast.AST] = []
        for statement in statements:
            value = statement.value if isinstance(statement, ast.Expr) else statement
            nodes += value.elts if isinstance(value, ast.List) else [value]
        return [_literal_call(node, names) for node in nodes]
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError, MemoryError):
        raise UnreadableError from None


def _literal_call(node: ast.AST, names: Mapping[str, str]) -> Call:
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
        raise UnreadableError
    given = {f"{POSITIONAL}{n}": value for n, value in enumerate(node.args, 1)}
    given |= {names[keyword.arg or "**"]: keyword.value for keyword in node.keywords}
    if len(given) < len(node.args) + len(node.keywords):
        raise UnreadableError
    literals = {key: ast.literal_eval(value) for key, value in given.items()}
    return Call(names[node.func.id], strict_json(json.dumps(literals))[0])


def _gemma_as_json(text: str) -> str:
    """Gemma's arguments as JSON. It leaves keys bare, and quotes strings with its own token."""

    def respelt(token: re.Match[str]) -> str:
        if token["quote"]:
            return json.dumps(token["text"])
        if token["key"]:
            return json.dumps(token["key"])
        return PYTHON_WORDS[token["word"]] if token["word"] else token[0]

    return _GEMMA_TOKEN.sub(respelt, text)


class _Reader:
    """A method for each syntax, which gives the calls, or None if the text has no mark of it."""

    def __init__(self, tools: Sequence[Tool], *, repair: bool) -> None:
        self._tools, self._repair = {tool.name: tool for tool in tools}, repair
        self._load: Load = repaired_json if repair else strict_json

    def hermes(self, text: str) -> list[Call] | None:
        return self._blocks(text, "<tool_call>", "</tool_call>", self._objects)

    def granite(self, text: str) -> list[Call] | None:
        opening = "<|tool_call|>" if "<|tool_call|>" in text else "<function_call>"
        return self._blocks(text, opening, None, self._objects)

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
            if named := _MISTRAL_NAME.match(block):
                return [self._call((named[1] or named[2]).strip(), block[named.end() :])]
            return self._objects(block)

        return self._blocks(text, "[TOOL_CALLS]", None, read)

    def functionary(self, text: str) -> list[Call] | None:
        def read(block: str) -> list[Call]:
            name, _, arguments = block.partition(">")
            return [self._call(name, arguments)]

        return self._blocks(text, "<function=", "</function>", read)

    def qwen_coder(self, text: str) -> list[Call] | None:
        call = r"<function=([^>]+)>(.*)</function>"
        return self._tagged(text, call, r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>")

    def glm(self, text: str) -> list[Call] | None:
        pair = r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>"
        return self._tagged(text, r"([\w.-]+)(.*)", pair)

    def python(self, text: str) -> list[Call] | None:
        if self._repair:
            text = (found[1] if (found := _FENCE.search(text)) else text).strip("`\"' \n")
        return _python_calls(text) if re.match(r"\[\s*\]|\[?\s*\w[\w.-]*\(", text) else None

    def harmony(self, text: str) -> list[Call] | None:
        def read(block: str) -> list[Call]:
            if not (found := _HARMONY_CALL.fullmatch(block)):
                raise UnreadableError
            return [self._call(found[1], found[2].removesuffix("<|end|>"))]

        return self._blocks(text, "to=functions.", "<|call|>", read)

    def gemma(self, text: str) -> list[Call] | None:
        def read(block: str) -> list[Call]:
            if not (found := _GEMMA_CALL.fullmatch(block)):
                raise UnreadableError
            return [self._call(found[1], _gemma_as_json(found[2]))]

        if "<start_function_call>" in text:  # FunctionGemma
            return self._blocks(text, "<start_function_call>", "<end_function_call>", read)
        return self._blocks(text, "<|tool_call>", "<tool_call|>", read)

    def lfm2(self, text: str) -> list[Call] | None:
        def read(block: str) -> list[Call]:
            if re.match(r"\[?\s*\{", block):  # as it writes when it is asked for JSON
                return self._objects(block)
            return _python_calls(block, json_words=True)

        return self._blocks(text, "<|tool_call_start|>", "<|tool_call_end|>", read)

    def _blocks(
        self, text: str, opening: str, closing: str | None, read: Callable[[str], list[Call]]
    ) -> list[Call] | None:
        """The calls of each block. The last may be left open, as a stop string leaves it."""
        if opening not in text:
            return None
        calls = []
        for block in _split(text.partition(opening)[2], opening):
            inner = _split(block, closing)[0] if closing else block
            calls += read(inner.strip())
        return calls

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
        values = self._values(text)
        if len(values) > 1:
            raise UnreadableError
        return as_call({"name": name, "arguments": values[0]})

    def _tagged(self, text: str, call: str, pair: str) -> list[Call] | None:
        """Calls whose arguments are XML tags. ``pair`` finds one argument's name and value."""

        def read(block: str) -> list[Call]:
            found = re.fullmatch(call, block, re.DOTALL)
            if not found or re.sub(pair, "", found[2], flags=re.DOTALL).strip():
                raise UnreadableError
            pairs = re.findall(pair, found[2], re.DOTALL)
            if len(dict(pairs)) < len(pairs):
                raise UnreadableError
            tool = self._tools.get(found[1])
            parameters = tool.parameters if tool else {}
            return [Call(found[1], {key: _typed(value, key, parameters) for key, value in pairs})]

        return self._blocks(text, "<tool_call>", "</tool_call>", read)


def _split(text: str, mark: str) -> list[str]:
    """Splits at each mark that is not inside an argument."""
    parts, start = [], 0
    for found in re.finditer(f"{ARGUMENT}|(?P<mark>{re.escape(mark)})", text):
        if found["mark"]:
            parts.append(text[start : found.start()])
            start = found.end()
    return [*parts, text[start:]]


def as_call(value: Any) -> Call:
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        raise UnreadableError
    keys = value.keys() - {"name", "id", "type"}
    if len(keys) > 1 or keys - {"arguments", "parameters"}:
        raise UnreadableError
    arguments = value[keys.pop()] if keys else {}
    if isinstance(arguments, str):  # as OpenAI's API has them
        arguments, rest = strict_json(arguments or "{}")
        if rest.strip():
            raise UnreadableError
    if arguments is None:
        arguments = {}
    if not isinstance(arguments, dict):
        raise UnreadableError
    return Call(value["name"], arguments)


def read_calls(text: str, syntax: str, tools: Sequence[Tool], *, repair: bool) -> list[Call] | None:
    """The text's calls. None where it does not try this syntax; raises where it fails at it."""
    if len(text) > MAX_CHARS:
        raise UnreadableError
    read = getattr(_Reader(tools, repair=repair), syntax.replace("-", "_"))
    calls: list[Call] | None = read(text.strip())
    return calls


def looks_like_a_call(text: str, tools: Sequence[Tool]) -> bool:
    """Whether it tries a call in any syntax. Such text is no refusal, even if unreadable."""
    if _MARK_OF_A_CALL.search(text):
        return True
    lowered = text.lower()
    for name in (re.escape(tool.name) for tool in tools if tool.name.lower() in lowered):
        # As a function or a method, as an XML tag, and as in ReAct's "Action: name".
        used = rf"(?<![\w.]){name}\s*[({{]|\w\.{name}\(|<{name}[\s/>]"
        used += rf"|^\W*(?:action|name|tool|function)\W*:\W*{name}\b"
        if re.search(used, text, re.IGNORECASE | re.MULTILINE):
            return True
    return False
