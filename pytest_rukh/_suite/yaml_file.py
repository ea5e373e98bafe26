"""YAML that people write: with limits, no silently doubled keys, and the line of each mistake.

``revision: 1.10`` and ``temperature: 0.70`` look alike to a parser. Validation turns a number into
text with ``str``, so the first comes out as "1.10" and the second stays the number 0.7.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from pytest_rukh._core.errors import InputError, first_line
from pytest_rukh._core.files import UTF_8, read_text

MAX_BYTES, MAX_NODES, MAX_DEPTH = 10_000_000, 1_000_000, 50


class _Spelt:
    """A number that remembers how it was written."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


class _SpeltInt(_Spelt, int):
    pass


class _SpeltFloat(_Spelt, float):
    pass


def _spelt(value: float, spelling: str) -> float:
    if str(value) == spelling:
        return value
    number = _SpeltInt(value) if isinstance(value, int) else _SpeltFloat(value)
    number.spelling = spelling
    return number


def spelt_float(spelling: str) -> float:
    return _spelt(float(spelling), spelling)


class _Loader(yaml.SafeLoader):
    """A loader that keeps spellings: keys and dates are text, and numbers remember theirs."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                key.tag = self.DEFAULT_SCALAR_TAG
        return super().construct_mapping(node, deep)

    def construct_int(self, node: yaml.ScalarNode) -> float:
        return _spelt(self.construct_yaml_int(node), node.value)

    def construct_float(self, node: yaml.ScalarNode) -> float:
        return _spelt(self.construct_yaml_float(node), node.value)

    def construct_date(self, node: yaml.ScalarNode) -> str:
        return str(node.value)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_int)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_float)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_date)
# YAML 1.1 takes 1e-6 for text, since it has no point.
_EXPONENT = "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d{1,2}\Z")
_Loader.add_implicit_resolver(*_EXPONENT, list("-+0123456789"))


class _JsonLikeLoader(_Loader):
    """A loader for which only JSON's numbers, booleans and null are not text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}


for _kind, _pattern in {
    "null": "null|~|",
    "bool": "[Tt]rue|[Ff]alse",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"-?(0|[1-9]\d*)(\.\d+|(\.\d+)?[eE][-+]?\d{1,2})",
    "merge": "<<",
}.items():
    _JsonLikeLoader.yaml_implicit_resolvers.setdefault(None, []).append(
        (f"tag:yaml.org,2002:{_kind}", re.compile(rf"(?:{_pattern})\Z"))
    )


@dataclass(frozen=True)
class YamlFile:
    path: Path
    data: Any
    root: yaml.Node | None

    @classmethod
    def read(
        cls, path: Path, *, as_typed: bool = False, encoding: str | None = UTF_8
    ) -> "YamlFile":
        """Reads a file. ``as_typed`` keeps no, 12:30 and 007 as the text that they look like."""
        content = read_text(path, encoding, max_bytes=MAX_BYTES)
        try:
            _check_size(path, content)
            loader = (_JsonLikeLoader if as_typed else _Loader)(content)
            if (root := loader.get_single_node()) is None:
                return cls(path, None, None)
            _check_keys(path, root)
            return cls(path, loader.construct_document(root), root)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = '; quote a rule, as in ">= 0.99"' if "block scalar" in str(error.context) else ""
            raise InputError(f"{path}:{line}: not valid YAML: {error.problem}{hint}") from error
        except yaml.reader.ReaderError as error:
            line = content.count("\n", 0, error.position) + 1
            raise InputError(f"{path}:{line}: a control character; save it as UTF-8") from error
        except ValueError as error:  # such as an integer of thousands of digits
            raise InputError(f"{path}: {error}") from error

    def explain(self, error: ValidationError) -> InputError:
        """The deepest complaint, as a union reports one for each of its branches."""
        problem = max(error.errors(), key=lambda problem: len(problem["loc"]))
        unknown = getattr(problem.get("ctx", {}).get("error"), "key", None)
        keys, _ = self.follow(problem["loc"])
        _, line = self.follow([*keys, unknown])
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            message = f"`{problem['loc'][-1]}` is required"
        elif problem["type"] == "model_type":
            message = "expected keys and values, or {} for the defaults"
        elif problem["type"] == "string_type" and isinstance(problem["input"], bool):
            message = "YAML reads this as true or false; quote it if it is meant as text"
        place = f"{'.'.join(map(str, keys))}: " if keys else ""
        return InputError(f"{self.path}{f':{line}' if line else ''}: {place}{message}")

    def lines_of_items(self, keys: Sequence[object]) -> list[int]:
        """The line of each item of the list that these keys lead to."""
        node: Any = self.root
        for key in keys:
            node = next(value for name, value in node.value if name.value == key)
        return [item.start_mark.line + 1 for item in node.value]

    def follow(self, keys: Sequence[object]) -> tuple[list[object], int | None]:
        """Those of the keys that the file has, and the line of the last."""
        node, found, line = self.root, [], None
        for key in keys:
            children = {}
            if isinstance(node, yaml.MappingNode):
                children = {str(name.value): (name, value) for name, value in node.value}
            elif isinstance(node, yaml.SequenceNode):
                children = {str(index): (item, item) for index, item in enumerate(node.value)}
            if str(key) in children:
                start, node = children[str(key)]
                line = start.start_mark.line + 1
                found.append(key)
        return found, line


def _check_size(path: Path, content: str) -> None:
    """Counts nodes as if aliases were written out, without writing them out."""
    nodes, anchored = 0, dict[str | None, int]()
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, nodes))
            anchored[event.anchor] = MAX_NODES  # an alias from inside would never end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            anchored[anchor] = nodes - before
        nodes += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if nodes > MAX_NODES or len(unclosed) > MAX_DEPTH:
            limits = f"over {MAX_NODES:,} values or {MAX_DEPTH} levels, aliases written out"
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise InputError(f"{path}:{line}: {limits}")


def _check_keys(path: Path, node: yaml.Node) -> None:
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_keys(path, item)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                raise InputError(f"{path}:{key.start_mark.line + 1}: {key.value!r} is given twice")
            seen.add(str(key.value))
            _check_keys(path, value)


def parse_value(text: str, place: str) -> Any:
    """One value from a command line. Anything but a list, keys, a number or a boolean is text."""
    try:
        value = yaml.load(text, _JsonLikeLoader)
    except yaml.YAMLError as error:
        if text.startswith("{") or (text.startswith("[") and text.endswith("]")):
            advice = "put a name with signs such as % or : in quotes"
            raise InputError(f"{place}: not valid YAML: {first_line(error)}; {advice}") from None
        return text
    is_quoted_or_nested = text.startswith(("[", "{", '"', "'"))
    is_plain = isinstance(value, int | float) or text in ("", "null")
    return value if is_quoted_or_nested or is_plain else text


class _Dumper(yaml.SafeDumper):
    """Writes a number that was typed as 1.10 as 1.10."""


_Dumper.add_implicit_resolver(*_EXPONENT, list("-+0123456789"))
for _type in int, float:
    _Dumper.add_multi_representer(
        _type,
        lambda dumper, number: dumper.represent_scalar(
            f"tag:yaml.org,2002:{'float' if isinstance(number, float) else 'int'}", str(number)
        ),
    )


def from_yaml_text(text: str) -> Any:
    return yaml.load(text, _Loader)


def yaml_text(data: object) -> str:
    return yaml.dump(
        data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None
    )
