"""The user's own Python files: which they are, and which of them a module can import."""

import ast
import functools
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Collection, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from pytest_rukh._core.store.hashing import digest, files_under

_LIBRARY_FOLDERS = {"site-packages", "dist-packages", "__pycache__"}
_NOT_THE_USERS = (
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib")),
    str(next(p for p in Path(__file__).parents if p.name == "pytest_rukh")) + os.sep,
)
OWN_NAME = "_rukh_"  # how the name of a module that we import from a file begins

# What the program that called `evaluate` had imported. Its files may have been edited since.
callers_modules: set[str] = set()


def is_users(path: str) -> bool:
    """Whether the file belongs neither to the system nor to an installed library."""
    return not path.startswith(_NOT_THE_USERS) and _LIBRARY_FOLDERS.isdisjoint(path.split(os.sep))


def were_imported_by_the_caller(files: Collection[Path]) -> bool:
    modules = (sys.modules.get(name) for name in callers_modules if not name.startswith(OWN_NAME))
    imported = {vars(module).get("__file__") for module in modules if type(module) is ModuleType}
    return any(str(file) in imported and is_users(str(file)) for file in files)


def _find(module: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(module)
    except ValueError:  # made by hand, as __main__ is
        return None


def sources_of(module: str) -> list[Path]:
    """The file of a top-level module, or all those of a package, found without importing it."""
    spec = _find(module)
    if spec and spec.submodule_search_locations:
        roots = map(Path, spec.submodule_search_locations)
        return [file for root in roots for file in files_under(root) if file.suffix == ".py"]
    return [Path(spec.origin)] if spec and spec.origin and spec.has_location else []


def is_users_module(module: str) -> bool:
    if not (spec := _find(module)):
        return False
    places = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    return any(is_users(f"{place}{os.sep}") for place in places)


def reachable_from(files: list[Path]) -> set[Path]:
    """These, and the user's files that they import, also inside a function that is not yet run."""
    found, waiting, seen_modules = set[Path](), list(files), set[str]()
    while waiting:
        file = waiting.pop().absolute()
        if file in found:
            continue
        found.add(file)
        for module in set(_imported_by(file)) - seen_modules:
            seen_modules.add(module)
            if is_users_module(module):
                waiting += sources_of(module)
    return found


def _imported_by(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # a broken file, or a compiled extension
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.Call) and _called(node) in ("import_module", "__import__"):
            names = (one.value for one in node.args[:1] if isinstance(one, ast.Constant))
            yield from filter(None, (str(name).partition(".")[0] for name in names))


def _called(call: ast.Call) -> str | None:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)


@functools.cache
def installed_libraries() -> str:
    """A hash of the name and version of each."""
    folders = {Path(sysconfig.get_path(name)) for name in ("purelib", "platlib")}
    return digest(sorted(entry.name for folder in folders for entry in folder.glob("*-info")))
