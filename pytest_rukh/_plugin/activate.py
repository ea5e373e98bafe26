"""Setting a run up. Whatever is wrong with it is one usage error, before any worker starts."""

import contextlib
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest

from pytest_rukh._chess.bench import Bench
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


def activate(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rukh(eval, metric): a bundled eval, and what it records")
    here, option = config.invocation_params.dir, config.option
    handed = getattr(config, "workerinput", {}).get("rukh")
    run_id = handed["run_id"] if handed else uuid.uuid4().hex
    with _as_usage_error():
        arguments = [here / argument.partition("::")[0] for argument in config.args]
        folders = [(path if path.is_dir() else path.parent) / "suites" for path in arguments]
        folders += [root / "evals" / "suites" for root in (here, config.rootpath)]
        suite_file = find_suite(option.rukh_suite, folders)
        suite = load_suite(suite_file, option.rukh_model)
        store = Store(
            here / Path(option.rukh_store or DEFAULT_STORE), run_id, fresh=option.rukh_fresh
        )
        bench = Bench(suite, store)
        config.add_cleanup(bench.close)
        if handed:
            if handed["calibration"]:
                bench.calibration = Calibration.model_validate_json(handed["calibration"])
        else:
            from pytest_rukh._plugin.reporting import Reporting

            config.add_cleanup(store.end_run)
            reporting = Reporting(
                config, bench, suite_file, run_id, lambda s: print(s, file=sys.stderr)
            )
            config.pluginmanager.register(reporting, "rukh-reporting")
    config.pluginmanager.register(Measuring(bench), "rukh-measuring")
