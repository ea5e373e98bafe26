"""Test functions as evals: which eval each belongs to, and what makes it the test that it is."""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.declaring import Eval, TestFunction
from pytest_rukh._user_code.fingerprint import helpers_of, source_of, statements_of
from pytest_rukh._user_code.loading import import_file


@dataclass(frozen=True, eq=False)
class EvalTest:
    """``declared`` is None for a test of the user's own that no eval is registered for.

    ``metrics`` are those that it is known to record; ``{}`` in one stands for its part.
    """

    function: TestFunction
    name: str
    metrics: tuple[str, ...]
    declared: Eval | None
    helpers_at_collection: str

    @property
    def role(self) -> tuple[str, str]:
        """A test in the user's folder replaces the declared one that has the same role."""
        return self.name, self.metrics[0]

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)

    @functools.cached_property
    def is_edited(self) -> bool:
        """Whether it stands in for a test of an eval with a version, and does something else."""
        if not self.declared or not self.declared.version:
            return False
        originals = (test for test in declared_tests(self.declared) if test.role == self.role)
        own = statements_of(self.function)
        return not any(statements_of(test.function) == own for test in originals)

    @functools.cached_property
    def source(self) -> str | None:
        """A fingerprint of its code. The test of an eval that has a version needs none."""
        if self.declared and self.declared.version and not self.is_edited:
            return None
        return digest(source_of(self.function).split())[:12]

    @property
    def helpers(self) -> str | None:
        """A fingerprint of the functions and constants of the user's own that it refers to."""
        return self.source and self.helpers_at_collection


def _marked(function: TestFunction) -> tuple[str | None, str | None]:
    """The eval and the metric that its ``rukh`` marker names."""
    for mark in getattr(function, "pytestmark", ()):
        if mark.name == "rukh":
            return marker_names(mark.args, mark.kwargs)
    return None, None


def marker_names(
    arguments: tuple[object, ...], options: Mapping[str, object]
) -> tuple[str | None, str | None]:
    named = dict(zip(("eval", "metric"), arguments, strict=False)) | dict(options)
    name, metric = named.get("eval"), named.get("metric")
    return str(name) if name else None, str(metric) if metric else None


def eval_test(
    function: TestFunction,
    evals: Mapping[str, Eval],
    marked: tuple[str | None, str | None] | None = None,
) -> EvalTest:
    """Without a marker a test goes by its name, less ``test_``."""
    name, metric = marked or _marked(function)
    own_name = function.__name__.removeprefix("test_")
    for declared in evals.values():
        if not isinstance(declared.test, Path) and function in _functions(declared):
            name = declared.name
    found = evals.get(name or own_name)
    if found and not name and isinstance(found.test, Path):
        found = None
    metrics = [metric] if metric else _metrics_of(found, own_name)
    return EvalTest(function, name or own_name, tuple(metrics), found, helpers_of(function))


def _metrics_of(declared: Eval | None, own_name: str) -> list[str]:
    """An eval's only test records all its metrics. One of several is named after its own."""
    names = [one.name for one in declared.metrics if "*" not in one.name] if declared else []
    is_alone = declared and not isinstance(declared.test, Path) and len(_functions(declared)) <= 1
    return names if names and is_alone else [own_name]


def _functions(declared: Eval) -> list[TestFunction]:
    if not isinstance(declared.test, Path):
        return [declared.test] if callable(declared.test) else list(declared.test)
    return [one for one in functions_in(declared.test) if _marked(one)[0] == declared.name]


def functions_in(file: Path) -> list[TestFunction]:
    """Those that pytest would collect, the methods of ``Test`` classes among them."""
    members = list(vars(import_file(file)).items())
    for name, member in list(members):
        if name.startswith("Test") and inspect.isclass(member):
            members += inspect.getmembers(member)
    return [one for name, one in members if name.startswith("test") and inspect.isfunction(one)]


def declared_tests(declared: Eval) -> list[EvalTest]:
    evals = {declared.name: declared}
    return [eval_test(function, evals) for function in _functions(declared)]
