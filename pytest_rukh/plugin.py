"""The ``pytest11`` entry point. Without ``--rukh-suite`` it adds its options and nothing else."""

import pytest

from pytest_rukh import hooks


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("rukh", "model evaluation; write options as --option=value").addoption
    add("--rukh-suite", metavar="NAME_OR_FILE", help="a suite file, or a name in evals/suites/")
    add(
        "--rukh-model",
        metavar="[NAME=]MODEL",
        action="append",
        default=[],
        help="a file, folder, glob, Hub id or URL, in place of the suite's models; may be repeated",
    )
    add("--rukh-report", metavar="DIR", help="where the report goes (default: reports/<suite>/)")
    add("--rukh-store", metavar="DIR", help="where finished work is kept (default: .rukh-store/)")
    add("--rukh-fresh", action="store_true", help="ignore the work that the store holds")
    add("--rukh-baseline", metavar="REPORT", help="fail on a regression; `none` in a first run")
    add("--rukh-mix-editions", action="store_true", help="accept a baseline of another edition")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rukh(eval, metric): a test of an eval, and what it records")
    if config.option.rukh_suite is not None:
        from pytest_rukh._plugin.activate import activate

        activate(config)
    elif stray := [
        name for name, value in vars(config.option).items() if value and "rukh_" in name
    ]:
        raise pytest.UsageError(f"--{stray[0].replace('_', '-')} needs --rukh-suite=NAME_OR_FILE")
