"""Reading JSON from a model's text: strictly, or through the one fixed chain of repairs.

Repair works on tokens, so the inside of a string or a number cannot change, and it adds no bracket.
"""

import ast
import contextlib
import json
import math
import re
import warnings
from collections.abc import Callable
from typing import Any

MAX_DEPTH = 100
Load = Callable[[str], tuple[Any, str]]
_TOKEN = re.compile(
    r"""(?P<gap>[\s\x00-\x1f\ufeff\u200b]+)|(?P<mark>[\[\]{}:,])|(?P<bare>[\w.+-]+)"""
    r"""|(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|“[^“”]*”)""",
    re.DOTALL,
)
PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}


class UnreadableError(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise UnreadableError
    return found


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise UnreadableError
    return number


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_finite, parse_float=_finite)


def strict_json(text: str) -> tuple[Any, str]:
    """The JSON value that the text starts with, and the rest of the text."""
    try:
        text = text.lstrip()
        value, end = _DECODER.raw_decode(text)
    except (ValueError, RecursionError):
        raise UnreadableError from None
    if _depth(value) > MAX_DEPTH:
        raise UnreadableError
    return value, text[end:]


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [one for one in level if isinstance(one, list | dict)]:
        level = [x for one in level for x in (one.values() if isinstance(one, dict) else one)]
        depth += 1
    return depth


def repaired_json(text: str) -> tuple[Any, str]:
    """As `strict_json`, past fences, prose, odd quotes, bare keys and trailing commas."""
    if not (start := re.search(r"[\[{]", text)):
        raise UnreadableError
    at, depth, tokens = start.start(), 0, list[str]()
    while depth or not tokens:
        if not (token := _TOKEN.match(text, at)):
            raise UnreadableError
        at, word = token.end(), token[0]
        if token["mark"]:
            depth += (word in "[{") - (word in "]}")
            if word in "]}" and tokens[-1] == "," and tokens[-2] not in ("[", "{", ","):
                tokens.pop()
            elif word == ":" and tokens[-1].isidentifier():
                tokens[-1] = json.dumps(tokens[-1])
        if not token["gap"]:
            tokens.append(_requoted(word) if token["text"] else word)
    value, _ = strict_json(" ".join(PYTHON_WORDS.get(word, word) for word in tokens))
    return value, text[at:]


def _requoted(token: str) -> str:
    """A string in JSON's quotes, read by JSON's escapes or else by Python's."""
    if token[0] != "'":
        with contextlib.suppress(ValueError):
            return json.dumps(json.loads(f'"{token[1:-1]}"', strict=False))
    try:
        with warnings.catch_warnings(action="error"):  # an escape that means nothing
            return json.dumps(ast.literal_eval(token.replace("\n", "\\n").replace("\r", "\\r")))
    except (ValueError, SyntaxError):
        raise UnreadableError from None
