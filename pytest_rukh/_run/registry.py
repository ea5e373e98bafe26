"""Every eval, family and task format that a suite may name, and opening a suite with them."""

import contextlib
import functools
import importlib
import importlib.util
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

from pytest_rukh._chess import evals as chess_evals
from pytest_rukh._core.errors import InputError, first_line
from pytest_rukh._core.store.disk import DEFAULT_STORE, Store
from pytest_rukh._evals.declarations import Eval, bundle
from pytest_rukh._models.context import RunContext
from pytest_rukh._run import games_or_text
from pytest_rukh._run.families import FAMILIES
from pytest_rukh._suite.load import find_suite, load_suite
from pytest_rukh._suite.model_sources import Entry
from pytest_rukh._suite.model_spec import ModelFamily
from pytest_rukh._suite.suite import Suite
from pytest_rukh._suite.tasks import TaskFormat
from pytest_rukh._tasks import evals as task_evals
from pytest_rukh._user_code.loading import add_to_import_path, import_file

HOOK = "pytest_rukh_register"
_RUN_OPTIONS = ("twins", "sweeps")  # keys under `evals` that name no eval
T = TypeVar("T", Eval, ModelFamily, TaskFormat)


class Registry:
    """What ``pytest_rukh_register`` is given."""

    def __init__(self) -> None:
        self._evals: dict[str, Eval] = {}
        self._families: dict[str, ModelFamily] = {}
        self._task_formats: dict[str, TaskFormat] = {}
        bundled = *chess_evals.EVALS, *task_evals.EVALS, *games_or_text.EVALS
        # Those that also take a text replace the chess evals that they are made from.
        for declared in {one.name: one for one in bundled}.values():
            self.add_eval(declared)
        for family in FAMILIES:
            self.add_family(family)
        for task_format in task_evals.FORMATS:
            self.add_task_format(task_format)

    def add_eval(self, declared: Eval) -> None:
        if declared.name in _RUN_OPTIONS:
            raise InputError(f"{declared.name!r} is a key of its own under `evals`")
        _add(self._evals, declared, "eval")

    def add_family(self, family: ModelFamily) -> None:
        _add(self._families, family, "family")

    def add_task_format(self, task_format: TaskFormat) -> None:
        _add(self._task_formats, task_format, "task format")


def _add(known: dict[str, T], declared: T, kind: str) -> None:
    if known.setdefault(declared.name, declared) != declared:
        raise InputError(f"the {kind} {declared.name!r} is registered twice; rename one")


def evals_of(registry: Registry) -> dict[str, Eval]:
    return registry._evals


def for_validation(registry: Registry) -> dict[str, Any]:
    return {
        "evals": registry._evals,
        "families": registry._families,
        "task_formats": registry._task_formats,
    }


def registry_with(hooks: Iterable[Callable[..., object]]) -> Registry:
    registry = Registry()
    for hook in hooks:
        try:
            hook(registry)
        except InputError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise InputError(f"{HOOK} in {hook.__code__.co_filename} raised {cause}") from error
    return registry


@functools.cache
def installed_hooks() -> list[Callable[..., None]]:
    """The hooks of pytest's installed plugins. Those that have none are not imported."""
    hooks = []
    for entry in entry_points(group="pytest11"):
        spec = importlib.util.find_spec(entry.module)
        if spec and spec.origin and _mentions_the_hook(Path(spec.origin)):
            hooks.append(getattr(entry.load(), HOOK, None))
    return list(dict.fromkeys(filter(None, hooks)))


def conftest_hooks(
    suite_file: Path | None, loaded: Collection[Path] = ()
) -> Iterator[Callable[..., None]]:
    """The hooks of ``conftest.py`` here, in ``evals/``, and in or above the suite's folder."""
    folders = [Path.cwd(), Path.cwd() / "evals", *(suite_file.parents[:2] if suite_file else ())]
    for file in dict.fromkeys((folder / "conftest.py").resolve() for folder in folders):
        if file not in loaded and _mentions_the_hook(file):
            add_to_import_path(file.parent)  # as pytest does
            if hook := getattr(import_file(file), HOOK, None):
                yield hook


def _mentions_the_hook(file: Path) -> bool:
    return file.is_file() and HOOK.encode() in file.read_bytes()


def suite_file(name_or_file: str) -> Path:
    """A suite's file. A name is looked for in ``evals/suites/``, then among the bundled ones."""
    return find_suite(name_or_file, [Path("evals", "suites"), bundle() / "evals" / "suites"])


def evals_folder(suite_file: Path | None) -> Path | None:
    """The folder of the user's tests, which is the one above their ``suites/``."""
    if not suite_file or suite_file.parent.name != "suites":
        return None
    folder = suite_file.parents[1]
    return folder if folder.name == "evals" or any(folder.glob("test_*.py")) else None


def registry_for(file: Path | None) -> Registry:
    return registry_with([*installed_hooks(), *conftest_hooks(file)])


def open_suite(file: Path, models: Mapping[str, Entry] | None = None, **options: Any) -> Suite:
    return load_suite(file, models, for_validation(registry_for(file)), **options)


@contextlib.contextmanager
def scratch_context(suite: Suite) -> Iterator[RunContext]:
    """A context for a command that works on a suite's models and data, and writes no report."""
    store = Store(Path(DEFAULT_STORE), uuid.uuid4().hex)
    with contextlib.closing(store), contextlib.closing(RunContext(suite, store)) as context:
        yield context
