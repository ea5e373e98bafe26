"""Opening a suite outside pytest, with all that the user's code has registered."""

import contextlib
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pytest_rukh._core.store.store import DEFAULT_STORE, Store
from pytest_rukh._models.bench import RunContext
from pytest_rukh._models.declaring import bundle
from pytest_rukh._run.registry import (
    Registry,
    conftest_hooks,
    for_validation,
    installed_hooks,
    registry_with,
)
from pytest_rukh._suite.load import find_suite, load_suite
from pytest_rukh._suite.sources import Entry
from pytest_rukh._suite.suite import Suite


def suite_file(name_or_file: str) -> Path:
    """A name is looked for in ``evals/suites/``, and then among the bundled suites."""
    return find_suite(name_or_file, [Path("evals", "suites"), bundle() / "evals" / "suites"])


def evals_folder(suite_file: Path | None) -> Path | None:
    """The user's tests lie one folder above their ``suites/``."""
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
    """For a command that works on a suite's models and data, and writes no report."""
    store = Store(Path(DEFAULT_STORE), uuid.uuid4().hex)
    with contextlib.closing(store), contextlib.closing(RunContext(suite, store)) as context:
        yield context
