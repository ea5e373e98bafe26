"""Setting a run up. Whatever is wrong with it is one usage error, before any worker starts."""

import contextlib
import json
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest

from pytest_rukh._bench.bench import Bench
from pytest_rukh._engine.calibration import Calibration
from pytest_rukh._errors import InputError, MeasurementError
from pytest_rukh._plugin.measuring import Measuring
from pytest_rukh._store.store import DEFAULT_STORE, Store
from pytest_rukh._suite.load import find_suite, load_suite


@contextlib.contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except (InputError, MeasurementError, OSError) as error:
        raise pytest.UsageError(f"pytest-rukh: {error}") from None


def _suite_file(config: pytest.Config) -> Path:
    here = config.invocation_params.dir
    arguments = [here / argument.partition("::")[0] for argument in config.args]
    folders = [(path if path.is_dir() else path.parent) / "suites" for path in arguments]
    folders += [root / "evals" / "suites" for root in (here, config.rootpath)]
    return find_suite(config.option.rukh_suite, folders)


def activate(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rukh(eval, metric): a bundled eval, and what it records")
    option, handed = config.option, getattr(config, "workerinput", {}).get("rukh")
    run_id, unlike = handed["run_id"] if handed else uuid.uuid4().hex, None
    with _as_usage_error():
        suite_file = _suite_file(config)
        suite = load_suite(suite_file, option.rukh_model)
        root = config.invocation_params.dir / Path(option.rukh_store or DEFAULT_STORE)
        bench = Bench(suite, Store(root, run_id, fresh=option.rukh_fresh))
        config.add_cleanup(bench.store.close)
        config.add_cleanup(bench.close)
        if not handed:
            from pytest_rukh._plugin.reporting import Reporting

            reporting = Reporting(config, bench, suite_file, run_id)
            config.pluginmanager.register(reporting, "rukh-reporting")
        elif handed["calibration"]:
            bench.calibration = Calibration.model_validate_json(handed["calibration"])
    if handed and handed["setup"]:
        from pytest_rukh._plugin.workers import unlike_the_controller

        unlike = unlike_the_controller(bench, suite_file, json.loads(handed["setup"]))
    config.pluginmanager.register(Measuring(bench, unlike), "rukh-measuring")
