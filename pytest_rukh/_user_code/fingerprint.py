"""What makes a user's test the test that it is: its code, and the user's code that it uses."""

import ast
import contextlib
import dataclasses
import dis
import functools
import inspect
import numbers
import pprint
import re
import textwrap
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from pytest_rukh._core.store.hashing import digest, file_sha256
from pytest_rukh._user_code.source_files import is_users, is_users_module, sources_of

_PLAIN_VALUES = (numbers.Number, str, bytes, type(None), tuple, list, dict, set, frozenset, range)
_GENERATED = ("<string>", "<frozen ")  # as the methods of a dataclass are


def source_of(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except OSError:  # typed at a prompt
        return repr((function.__code__.co_code, function.__code__.co_consts))


def statements_of(function: Any) -> list[str]:
    """A function's statements, without their layout, comments and docstring."""
    definition = ast.parse(textwrap.dedent(source_of(function))).body[0]
    assert isinstance(definition, ast.FunctionDef)
    start = 1 if ast.get_docstring(definition) else 0
    return [ast.dump(statement) for statement in definition.body[start:]]


@functools.cache
def helpers_of(function: Any) -> str:
    """A hash of a function and the user's code that it uses, before a run fills any cache there."""
    return digest([_lines_of(function), sorted(set(_used_by(function, seen=set())))])[:12]


def _lines_of(function: Any) -> str:
    """A function's lines with their indentation, which is part of what they mean."""
    lines = textwrap.dedent(source_of(function)).splitlines()
    return "\n".join(line.rstrip() for line in lines if line.strip())


def _used_by(function: FunctionType, seen: set[object]) -> Iterator[str]:
    names = set(_names_in(function.__code__))
    yield from _among(names, function.__globals__, seen)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet bound
            yield from _described(name, cell.cell_contents, names, seen)
    for step in dis.get_instructions(function):
        if step.opname == "IMPORT_NAME" and step.argval:
            package = step.argval.partition(".")[0]
            if is_users_module(package):
                yield from map(file_sha256, sources_of(package))


def _among(names: set[str], known: Mapping[str, Any], seen: set[object]) -> Iterator[str]:
    for name in sorted(names & known.keys()):
        yield from _described(name, known[name], names, seen)


def _described(name: str, value: Any, names: set[str], seen: set[object]) -> Iterator[str]:
    """The texts that stand for a value. ``names`` are all that the function at hand spells."""
    text = _as_a_constant(value)
    if text and " at 0x" not in text and not name.startswith("__"):
        yield f"{name} = {text}"
    if isinstance(value, ModuleType):
        visit = value, frozenset(names)
        if visit not in seen and _is_the_users(value):
            seen.add(visit)
            yield from _among(names, vars(value), seen)
    else:
        for function in _functions_of(value):
            file = function.__code__.co_filename
            if function not in seen and is_users(file) and not file.startswith(_GENERATED):
                seen.add(function)
                yield _lines_of(function)
                yield from _used_by(function, seen)


def _as_a_constant(value: Any) -> str | None:
    if isinstance(value, re.Pattern):  # its repr is cut short
        return repr((value.pattern, value.flags))
    if isinstance(value, np.ndarray | np.generic):
        return repr(value.tolist())
    is_a_record = dataclasses.is_dataclass(value) and not isinstance(value, type)
    if is_a_record or isinstance(value, _PLAIN_VALUES):
        return pprint.pformat(value, width=1)  # so narrow that every set is sorted
    return None


def _is_the_users(module: ModuleType) -> bool:
    file = vars(module).get("__file__")
    return is_users(file) if file else "__path__" in vars(module)


def _functions_of(value: Any) -> list[FunctionType]:
    """A function under its decorators, or the methods of a class or of an object's class."""
    if isinstance(value, functools.partial):
        return _functions_of(value.func)
    if isinstance(value, FunctionType) or "__wrapped__" in getattr(value, "__dict__", {}):
        found = [inspect.unwrap(value)]
    else:
        kind = value if isinstance(value, type) else type(value)
        members = [member for base in kind.__mro__ for member in vars(base).values()]
        found = [getattr(one, "fget", None) or getattr(one, "__func__", one) for one in members]
    return [one for one in found if isinstance(one, FunctionType)]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
