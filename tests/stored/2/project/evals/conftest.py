"""The evals mean nothing without a suite, so a plain ``pytest`` passes them by."""

from pathlib import Path

import pytest


def pytest_ignore_collect(config: pytest.Config) -> bool | None:
    return None if config.getoption("rukh_suite") else True


def pytest_sessionstart(session: pytest.Session) -> None:
    config, here = session.config, Path(__file__).parent
    named = (Path(argument).resolve().is_relative_to(here) for argument in config.args)
    if any(named) and not config.getoption("rukh_suite"):
        suites = ", ".join(sorted(file.stem for file in here.glob("suites/*.yaml")))
        raise pytest.UsageError(f"choose a suite with --rukh-suite=NAME: {suites}")
