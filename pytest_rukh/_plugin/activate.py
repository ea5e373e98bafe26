"""Setting a run up. Whatever is wrong with it is one usage error, before any worker starts."""

import contextlib
import dataclasses
import json
import os
import uuid
from pathlib import Path

import pytest

from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._core.machine.garbage import collecting_seldom
from pytest_rukh._core.store.disk import DEFAULT_STORE
from pytest_rukh._evals.declarations import bundle
from pytest_rukh._plugin.collect import Collecting
from pytest_rukh._plugin.controller import Controller
from pytest_rukh._plugin.distributed import spare_cores, worker_setup
from pytest_rukh._plugin.distributed.shard_stealing import (
    ShardStealer,
    SpareCoreStealer,
    can_share_tests,
)
from pytest_rukh._plugin.fixtures import Fixtures
from pytest_rukh._plugin.worker import Worker
from pytest_rukh._run.case_runner import CaseRunner
from pytest_rukh._run.progress import say_on_stderr
from pytest_rukh._run.registry import Registry, conftest_hooks, evals_folder, registry_with
from pytest_rukh._run.session import RunRequest, Session, Settled
from pytest_rukh._suite.load import find_suite
from pytest_rukh._suite.model_sources import named_models
from pytest_rukh._suite.yaml_file import from_yaml_text

REQUEST = pytest.StashKey[RunRequest]()  # of `run` or `evaluate`, in place of pytest's options
CONTROLLER = pytest.StashKey[Controller]()
REFUSAL = pytest.StashKey[Exception]()


def activate(config: pytest.Config) -> None:
    until_the_end = contextlib.ExitStack()
    config.add_cleanup(until_the_end.close)
    until_the_end.enter_context(collecting_seldom())
    from_controller = getattr(config, "workerinput", {})
    briefing: worker_setup.Briefing | None = from_controller.get("rukh")
    if sent := os.environ.pop(spare_cores.BRIEFING, None):
        briefing = json.loads(sent)
    if from_controller.get("rukh_arguments_moved"):
        os.environ.pop("PYTEST_ADDOPTS", None)  # or any pytest that a test starts would take them
    try:
        request = config.stash.get(REQUEST, None) or _from_options(config, briefing)
        settled = (
            Settled(**json.loads(briefing["settled"])) if briefing else Settled(uuid.uuid4().hex)
        )
        session = Session(request, _registry(config, request.suite_file), settled)
        until_the_end.callback(session.close)
        if not briefing:
            _control(config, session)
    except (InputError, MeasurementError, OSError) as error:
        config.stash[REFUSAL] = error
        raise pytest.UsageError(f"pytest-rukh: {error}") from None
    _work(config, session, briefing)


def _control(config: pytest.Config, session: Session) -> None:
    config.stash[CONTROLLER] = Controller(config, session)
    config.pluginmanager.register(config.stash[CONTROLLER], "rukh-controller")
    if worker_setup.has_other_machines(config):
        from pytest_rukh._plugin.distributed.machines import Machines

        config.pluginmanager.register(Machines(config), "rukh-machines")


def _work(config: pytest.Config, session: Session, briefing: worker_setup.Briefing | None) -> None:
    request, register, refusal = session.request, config.pluginmanager.register, None
    if briefing and briefing["setup"]:
        theirs = json.loads(briefing["setup"])
        refusal = worker_setup.unlike_the_controller(
            session.context, session.evals, request.suite_file, theirs
        )
    folder = evals_folder(request.suite_file)
    if request.tests is None:
        _look_beside_the_suite(config, folder)
    else:
        config.args = [str(path if path.is_dir() else path.parent) for path in request.tests[:1]]
    runner = CaseRunner(session.context, session.evals)
    collecting = Collecting(runner, folder, request.tests)
    register(Fixtures(runner), "rukh-fixtures")
    register(collecting, "rukh-collecting")
    register(Worker(runner, collecting, refusal), "rukh-worker")
    if refusal or not can_share_tests(session.suite):
        return
    if briefing:
        kind = ShardStealer if hasattr(config, "workerinput") else SpareCoreStealer
        register(kind(runner, helps=briefing["helps"]), "rukh-helping")
    elif request.spare_cores:
        register(ShardStealer(runner, helps=False), "rukh-helping")
        register(spare_cores.SpareCores(config, session), "rukh-spare-cores")


def _from_options(config: pytest.Config, briefing: worker_setup.Briefing | None) -> RunRequest:
    option, here = config.option, config.invocation_params.dir
    sent = briefing["request"] if briefing else {}
    words = [f"--rukh-suite={option.rukh_suite}"]
    words += [f"--rukh-model={model}" for model in option.rukh_model]
    request = RunRequest(
        suite=from_yaml_text(sent["keys"]) if sent.get("keys") else _suite_file(config),
        models=json.loads(sent["models"]) if sent else named_models(option.rukh_model),
        store=here / (option.rukh_store or DEFAULT_STORE),
        fresh=option.rukh_fresh,
        reports=here / "reports",
        report=here / option.rukh_report if option.rukh_report else None,
        baseline=option.rukh_baseline,
        mix_editions=option.rukh_mix_editions,
        command=["pytest", *(["evals"] if (here / "evals").is_dir() else []), *words],
        progress_to=1,
        say=say_on_stderr,
    )
    if sent.get("tests") is None:
        return request
    return dataclasses.replace(request, tests=[*map(Path, sent["tests"])])


def _suite_file(config: pytest.Config) -> Path:
    here = config.invocation_params.dir
    arguments = [here / argument.partition("::")[0] for argument in config.args]
    folders = [(path if path.is_dir() else path.parent) / "suites" for path in arguments]
    folders += [root / "evals" / "suites" for root in (here, config.rootpath)]
    return find_suite(config.option.rukh_suite, [*folders, bundle() / "evals" / "suites"])


def _registry(config: pytest.Config, suite_file: Path | None) -> Registry:
    """pytest has not yet read a ``conftest.py`` that lies outside its arguments."""
    plugins = config.pluginmanager.get_plugins()
    loaded = {Path(file).resolve() for one in plugins if (file := getattr(one, "__file__", None))}
    hooks = [one.function for one in config.hook.pytest_rukh_register.get_hookimpls()]
    return registry_with([*hooks, *conftest_hooks(suite_file, loaded)])


def _look_beside_the_suite(config: pytest.Config, folder: Path | None) -> None:
    """With no path among its arguments, pytest would look in ``testpaths`` alone."""
    if not folder or config.args_source != pytest.Config.ArgsSource.TESTPATHS:
        return
    named = [(config.invocation_params.dir / argument).resolve() for argument in config.args]
    is_the_projects = folder.is_relative_to(config.rootpath) and "_bundle" not in folder.parts
    if is_the_projects and not any(folder.is_relative_to(path) for path in named):
        config.args = [*config.args, str(folder)]
