"""A user's file imports the modules beside it, even where another folder has their names."""

import contextlib
import functools
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from pytest_rukh._user_code.source_files import is_users

Modules = dict[str, ModuleType]

# For each folder, its modules whose names in `sys.modules` belong to another's.
set_aside: defaultdict[Path, Modules] = defaultdict(dict)


class FromSource(SourceFileLoader):
    """A loader that runs the very text that is hashed. Cached bytecode can outlive an edit."""

    def get_code(self, fullname: str) -> CodeType:  # noqa: ARG002
        return self.source_to_code(self.get_data(self.path), self.path)


class SiblingImports:
    """A finder that prefers one folder's modules to the user's others, but not to libraries."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()

    @contextlib.contextmanager
    def first(self) -> Iterator[None]:
        taken = {name for name in self._names if self._is_anothers(sys.modules.get(name))}
        others = _take_out(taken)
        kept = set_aside[self._folder]
        sys.modules.update({name: one for name, one in kept.items() if _top(name) in taken})
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            kept.update(_take_out(taken))
            sys.modules.update(others)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, _target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if _top(name) not in self._names:
            return None
        spec = PathFinder.find_spec(name, path) if path else self._beside(name)
        if not spec or not is_users(_place(spec)):
            return None
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = FromSource(name, spec.loader.path)
        return spec

    def _beside(self, name: str) -> ModuleSpec | None:
        usual = PathFinder.find_spec(name)
        if name in sys.stdlib_module_names or (usual and not is_users(_place(usual))):
            return None
        spec = PathFinder.find_spec(name, [str(self._folder)])
        if spec and spec.submodule_search_locations:  # or a namespace would span the other folders
            spec.submodule_search_locations = [str(self._folder / name)]
        return spec

    @functools.cached_property
    def _names(self) -> set[str]:
        if (self._folder / "__init__.py").exists():
            return set()  # a package's modules go by its name
        files = {file.stem for file in self._folder.glob("*.py")}
        packages = {file.parent.name for file in self._folder.glob("*/*.py")}
        return (files | packages) - {"__main__"}

    def _is_anothers(self, module: ModuleType | None) -> bool:
        spec = getattr(module, "__spec__", None)
        if not spec or not (place := _place(spec)):
            return False
        return is_users(place) and not _same_folder(Path(place).parent, self._folder)


def _place(spec: ModuleSpec) -> str:
    """A module's file, or a package's folder. Empty for what is built in."""
    if spec.submodule_search_locations:
        return str(next(iter(spec.submodule_search_locations)))
    return spec.origin if spec.has_location and spec.origin else ""


@functools.cache
def _same_folder(one: Path, other: Path) -> bool:
    return one.resolve() == other.resolve()


def _top(name: str) -> str:
    return name.partition(".")[0]


def _take_out(names: set[str]) -> Modules:
    if not names:
        return {}
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _top(name) in names}
