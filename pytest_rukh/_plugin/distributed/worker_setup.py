"""How many workers start, and whether one on another machine measures the same thing."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

import pytest

from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._core.machine.cpu import usable_cores
from pytest_rukh._core.machine.memory import MB, free_on_gpus, total_on_gpus
from pytest_rukh._core.store.hashing import file_sha256, files_under
from pytest_rukh._evals.declarations import Eval, Preparation
from pytest_rukh._models.context import RunContext
from pytest_rukh._models.facts import cache_bytes_on_gpu
from pytest_rukh._report import editions
from pytest_rukh._run.instrument import prepare
from pytest_rukh._run.progress import say_on_stderr
from pytest_rukh._run.session import RunRequest
from pytest_rukh._suite.yaml_file import yaml_text

_GPU_BYTES_BESIDE_MODELS = 1200 * MB  # CUDA's context, and a batch


class Briefing(TypedDict):
    """What the controller sends each worker. ``setup`` is for one on another machine."""

    request: dict[str, Any]
    settled: str
    helps: bool
    setup: str | None


def for_workers(request: RunRequest) -> dict[str, Any]:
    """What a worker cannot tell from pytest's arguments. YAML keeps the spelling of 1.10."""
    return {
        "keys": None if request.suite_file else yaml_text(request.suite),
        "models": json.dumps(request.models),
        "tests": None if request.tests is None else [*map(str, request.tests)],
    }


def fit_to_machine(config: pytest.Config, context: RunContext) -> str | None:
    """Lowers ``-n`` to what can be put to work, and says so. Each worker costs its start-up."""
    wanted = getattr(config.option, "tx", [])
    if not getattr(config.option, "numprocesses", None):
        return None
    # One more than the cores, to work while another waits for a shard.
    room, why = usable_cores() + 1, f"{usable_cores()} cores"
    if context.suite.device != "cpu" and (fitting := _room_on_the_gpu(context)) < room:
        room, why = fitting, "the GPU's free memory"
    config.option.tx = wanted[:room]
    return f"{room} of {len(wanted)} workers start, for {why}" if len(wanted) > room else None


def _room_on_the_gpu(context: RunContext) -> int:
    """A worker holds two models, whose files may be in half precision, and a cache for each."""
    sizes = (
        sum(
            file.stat().st_size for path in context.models.files(name) for file in files_under(path)
        )
        for name in context.suite.models
    )
    cache = cache_bytes_on_gpu(max(total_on_gpus(), default=0))
    a_worker = _GPU_BYTES_BESIDE_MODELS + 2 * cache + 2 * sum(sorted(sizes)[-2:])
    # CUDA may number the devices otherwise than NVML does, so the fullest one decides.
    return max(1, min(free_on_gpus(), default=0) // a_worker)


def has_other_machines(config: pytest.Config) -> bool:
    """Or folders that stand for them."""
    for gateway in getattr(config.option, "tx", []):
        keys = [part.partition("=")[0] for part in re.sub(r"^\d+\*", "", gateway).split("//")]
        if "popen" not in keys or "chdir" in keys:
            return True
    return False


def setup_of(preparation: Preparation, suite_file: Path | None) -> dict[str, Any]:
    """All that a worker on another machine must find the same."""
    files = {
        "engine": preparation.handed.get("engine"),
        "suite": suite_file and file_sha256(suite_file)[:12],
    }
    return {"instrument": preparation.instrument, "files": files}


def unlike_the_controller(
    context: RunContext, evals: Mapping[str, Eval], suite_file: Path | None, theirs: dict[str, Any]
) -> str | None:
    """The report names the controller's data and engine, so no other may be measured with."""
    try:
        ours = setup_of(prepare(context, evals, say_on_stderr), suite_file)
    except (InputError, MeasurementError) as error:
        return f"on a worker's machine, {error}"
    changes = editions.differences(
        theirs["instrument"] | theirs["files"], ours["instrument"] | ours["files"]
    )
    return f"a worker's machine differs in {editions.listed(changes)}" if changes else None
