"""Imports run one way. Those inside functions count, and so do indirect ones."""

import ast
import functools
import graphlib

import pytest
from support import ROOT

import pytest_rukh

LAYERS = "_core _user_code _suite _models _evals _chess _tasks _report _render _run".split()
LAYERS += ["_plugin", "_cli"]
LAYERS += ["hooks", "plugin", "__init__", "__main__"]
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts): file
    for file in (ROOT / "pytest_rukh").rglob("*.py")
}


ENTRY = "pytest_rukh.__init__"
MIGRATION = "pytest_rukh._report.migrate"  # it asks the evals what their metrics mean


def layer_of(module):
    return module.split(".")[1]


@functools.cache
def imports(module):
    """Our modules by their full names, and libraries by their first."""
    names = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, module
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    libraries = {name.partition(".")[0] for name in names} - {"pytest_rukh"}
    return libraries | (
        {*names, *(f"{name}.__init__" for name in names)} & FILES.keys() - {ENTRY, module}
    )


@functools.cache
def reached(module):
    direct = imports(module) if module != MIGRATION else set()
    return direct.union(*(reached(other) for other in direct if other in FILES))


def test_no_imports_lead_in_a_circle():
    order = graphlib.TopologicalSorter({module: imports(module) for module in FILES}).static_order()
    assert FILES.keys() <= set(order)


def test_imports_run_down_the_layers():
    for module in FILES:
        for other in imports(module) & FILES.keys():
            assert LAYERS.index(layer_of(other)) <= LAYERS.index(layer_of(module)), (module, other)


@pytest.mark.parametrize(
    ("layers", "unknown"),
    [
        ("_core _suite _models _tasks _report _render", {"chess", "_chess"}),
        ("_core _suite _models _chess", {"_tasks"}),
        ("_core _suite _models _chess _tasks _report _render", {"pytest"}),
        (" ".join(LAYERS), {"_pytest"}),
    ],
)
def test_what_a_layer_knows_nothing_of(layers, unknown):
    for module in FILES:
        if layer_of(module) in layers.split():
            known = {layer_of(name) if name in FILES else name for name in reached(module)}
            assert not known & unknown, module


def test_the_public_surface_is_all_there():
    assert all(getattr(pytest_rukh, name) for name in pytest_rukh.__all__)


def test_the_evals_and_examples_use_only_the_public_surface():
    for file in [*ROOT.glob("evals/*.py"), *ROOT.glob("examples/**/*.py")]:
        assert "pytest_rukh._" not in file.read_text() and "model._" not in file.read_text(), file
