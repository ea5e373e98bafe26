"""How many workers start, and whether one on another machine measures the same thing."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

import psutil
import pytest

from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._core.machine.cpu import usable_cores
from pytest_rukh._core.machine.memory import MB, free_on_gpus, free_ram, may_use_gpu, total_on_gpus
from pytest_rukh._core.store.hashing import file_sha256, files_under
from pytest_rukh._evals.declarations import Eval, Preparation
from pytest_rukh._models.context import RunContext
from pytest_rukh._models.facts import cache_bytes_on_gpu
from pytest_rukh._report import editions
from pytest_rukh._run.instrument import prepare
from pytest_rukh._run.progress import say_on_stderr
from pytest_rukh._run.session import Session
from pytest_rukh._suite.model_entries import FileSpec
from pytest_rukh._suite.yaml_file import yaml_text

_GPU_BYTES_BESIDE_MODELS = 1000 * MB  # CUDA's context, and a batch
_GPU_BYTES_OF_ALL = 20_000 * MB
_CACHE_BY_WEIGHTS = 80  # at most, for a small decoder


class Briefing(TypedDict):
    """What the controller sends each worker. ``setup`` is for one on another machine."""

    request: dict[str, Any]
    settled: str
    helps: bool
    setup: str | None


def briefing_for(session: Session, *, helps: bool, setup: str | None) -> Briefing:
    """What a worker cannot tell from pytest's arguments. YAML keeps the spelling of 1.10."""
    request = session.request
    sent = {
        "keys": None if request.suite_file else yaml_text(request.suite),
        "models": json.dumps(request.models),
        "tests": None if request.tests is None else [*map(str, request.tests)],
    }
    return Briefing(
        request=sent, settled=json.dumps(vars(session.settled)), helps=helps, setup=setup
    )


def fit_to_machine(config: pytest.Config, context: RunContext) -> str | None:
    """Lowers ``-n`` to what can be put to work, and says so. Each worker costs its start-up."""
    wanted = getattr(config.option, "tx", [])
    if not getattr(config.option, "numprocesses", None):
        return None
    # One more than the cores, to work while another waits for a shard.
    room, why = usable_cores() + 1, f"{usable_cores()} cores"
    if (fitting := _room_on_the_gpu(context)) < room:
        room, why = int(fitting), "the GPU's memory"
    config.option.tx = wanted[:room]
    return f"{room} of {len(wanted)} workers start, for {why}" if len(wanted) > room else None


def room_for_helpers(context: RunContext, taken_on_the_gpu: int) -> int:
    """Each will be as large as this process, and all get a quarter of the free memory."""
    largest = max(_bytes(_files(context, name)) for name in context.suite.models)
    a_helper = psutil.Process().memory_info().rss + 2 * largest
    on_the_gpu = _room_on_the_gpu(context, taken_on_the_gpu) - 1
    return int(min(usable_cores() - 1, free_ram() // 4 // a_helper, on_the_gpu))


def _files(context: RunContext, name: str) -> list[Path]:
    return [file for path in context.models.files(name) for file in files_under(path)]


def _bytes(files: list[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def _room_on_the_gpu(context: RunContext, a_worker: int = 0) -> float:
    """Workers get half of what is free, since a file may be in half precision.

    They take turns on the card, so beyond `_GPU_BYTES_OF_ALL` another one gains little.
    """
    suite, card, needs = context.suite, max(total_on_gpus(), default=0), []
    for name, spec in suite.models.items() if may_use_gpu(suite.device) else ():
        if isinstance(spec, FileSpec) and not spec.path.lower().endswith(".onnx"):
            files = _files(context, name)
            cache = min(cache_bytes_on_gpu(card), _CACHE_BY_WEIGHTS * _bytes(files))
            reads_text = any(file.name.startswith("tokenizer") for file in files)
            needs.append(_bytes(files) + (card // 8 if reads_text else cache))
    if needs:  # a worker holds two models, or both sides of a match
        held = sorted(needs * 2 if suite.evals.matches else needs)[-2:]
        a_worker = max(a_worker, _GPU_BYTES_BESIDE_MODELS + sum(held))
    # CUDA may number the devices otherwise than NVML does, so the fullest one decides.
    budget = min(min(free_on_gpus(), default=0) // 2, _GPU_BYTES_OF_ALL)
    return max(1, budget // a_worker) if a_worker else math.inf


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
