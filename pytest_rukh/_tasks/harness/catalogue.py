"""Finding a task or a group of lm-evaluation-harness by its name, and building it."""

import difflib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import lm_eval.tasks
from huggingface_hub import cached_assets_path
from lm_eval.tasks._factory import TaskFactory
from lm_eval.tasks._index import Entry, Kind, TaskIndex
from lm_eval.tasks._yaml_loader import load_yaml

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import write_atomically
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._suite.tasks import HarnessSettings

Index = Mapping[str, Any]
RUNS_CODE = (
    "runs the model's code with no sandbox; "
    "for code, use a task with `format: humaneval` or `format: code`"
)


def build(settings: HarnessSettings) -> Any:
    """A task, a group, or for a tag a list of tasks."""
    name, own = settings.lm_eval, [Path(settings.include)] if settings.include else []
    index = TaskIndex.build(own)
    if None in _definitions(name, index):
        index = _stock_index() | index
    if name not in index:
        for file in (file for folder in own for file in sorted(folder.rglob("*.yaml"))):
            load_yaml(file, resolve_func=False)  # the index leaves out a broken file in silence
        nearest = ", ".join(difflib.get_close_matches(name.lower(), index, n=3))
        advice = f"did you mean {nearest}?" if nearest else "`lm-eval ls tasks` lists them"
        if any(one.suffix in (".yml", ".YML", ".YAML") for at in own for one in at.rglob("*")):
            advice = "it reads only files whose names end in .yaml"
        raise InputError(f"lm-evaluation-harness has no task {name!r}; {advice}")
    # Before it is built, since such a task runs code as soon as its module is imported.
    if any(one and one.get("unsafe_code") for one in _definitions(name, index)):
        raise InputError(f"{name} {RUNS_CODE}")
    overrides = {"dataset_path": settings.path} if settings.path else None
    return TaskFactory().build(index[name], overrides=overrides, registry=index)


def _definitions(member: str | dict[str, Any], index: Index) -> Iterator[dict[str, Any] | None]:
    """Its own and its members', with no function imported. None for a name that is not there."""
    if isinstance(member, dict):
        yield member
        name = member.get("group") or member["task"]
        members = [name] if name in index or "group" not in member else member["task"]
    elif member not in index:
        yield None
        return
    elif index[member].kind is Kind.TAG:
        members = index[member].tags
    else:
        yield (definition := load_yaml(index[member].yaml_path, resolve_func=False))
        members = definition.get("task", []) if index[member].kind is Kind.GROUP else []
    for inner in [members] if isinstance(members, str) else members:
        yield from _definitions(inner, index)


def _stock_index() -> dict[str, Any]:
    """Reading its 14,000 files takes ten seconds, so that is done once for each installation."""
    folder = Path(lm_eval.tasks.__file__).parent
    stamps = sorted((str(file), file.stat().st_mtime_ns) for file in folder.rglob("*.yaml"))
    kept = cached_assets_path("pytest-rukh", "lm_eval") / f"{digest(stamps)}.json"
    if not kept.exists():
        entries = [
            (name, one.kind.name, one.yaml_path and str(one.yaml_path), sorted(one.tags))
            for name, one in TaskIndex.build([folder]).items()
        ]
        write_atomically(kept, json.dumps(entries).encode())
    return {
        name: Entry(name, Kind[kind], path and Path(path), tags=set(tags))
        for name, kind, path, tags in json.loads(kept.read_bytes())
    }
