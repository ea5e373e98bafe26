"""``evaluate``: runs a suite in this process and returns its report."""

import contextlib
import os
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.machine.cores import usable_cores
from pytest_rukh._models.torch_modes import in_eval_mode, layers_of
from pytest_rukh._plugin.in_process import run_pytest
from pytest_rukh._run.results import Report
from pytest_rukh._run.session import RunRequest
from pytest_rukh._run.suites import suite_file
from pytest_rukh._suite.sources import Entry, entry_for

PathLike = str | os.PathLike[str]


def evaluate(
    suite: PathLike | Mapping[str, Any],
    models: Mapping[str, object] | None = None,
    *,
    baseline: PathLike | Report | None = None,
    store: PathLike | None = None,
) -> Report:
    """Runs a suite: a file, a suite's name, or a dictionary of its keys.

    ``models`` replaces the suite's own. Each is a path, a dictionary as in a suite, or a live
    object. ``baseline`` is a report or its folder, or "none" in a first run. Nothing is printed,
    and nothing is written unless ``store`` names a folder in which to keep finished work.
    """
    entries = _entries(models) if models is not None else None
    if isinstance(suite, Mapping) and entries is None and "models" in suite:
        suite = {**suite, "models": _entries(suite["models"])}
    every = entries or (suite.get("models", {}) if isinstance(suite, Mapping) else {})
    request = RunRequest(
        suite=suite if isinstance(suite, Mapping) else suite_file(os.fspath(suite)),
        models=entries,
        store=Path(store) if store else None,
        baseline=baseline._report if isinstance(baseline, Report) else baseline,
    )
    with _preserve_process_state([entry["live"] for entry in every.values() if "live" in entry]):
        finished = run_pytest(request, ["--capture=sys"])
    return Report(finished.builder.report)


@contextlib.contextmanager
def _preserve_process_state(live: Sequence[object]) -> Iterator[None]:
    """The caller may be a training loop. Its networks are asked in eval mode, without gradients."""
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(setattr, sys, "dont_write_bytecode", sys.dont_write_bytecode)
        sys.dont_write_bytecode = True
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
            undo.enter_context(in_eval_mode(layers_of(list(live))))
            undo.enter_context(torch.random.fork_rng(gpus))
            undo.enter_context(torch.no_grad())
            torch.set_num_threads(1)
        else:
            undo.callback(_give_torch_its_defaults)
        yield


def _give_torch_its_defaults() -> None:
    """For a torch that the run itself imported."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS") or usable_cores()))
        torch.set_deterministic_debug_mode("default")


def _entries(models: object) -> dict[str, Entry]:
    if not isinstance(models, Mapping) or not models:
        raise InputError("`models` maps each name to a path, a dictionary or a live object")
    return {str(name): _entry(model) for name, model in models.items()}


def _entry(model: object) -> Entry:
    if isinstance(model, str | os.PathLike):
        return entry_for(os.fspath(model))
    if not isinstance(model, Mapping):
        return {"live": model}
    entry = dict(model)
    if "tokenizer" in entry and "model" in entry:
        entry["live"] = entry.pop("model"), entry.pop("tokenizer")
    return entry
