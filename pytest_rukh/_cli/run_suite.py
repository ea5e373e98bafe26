"""The suite that the options of ``pytest-rukh run`` stand for, and writing it as a file."""

import os
import re
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import write_atomically
from pytest_rukh._models.declaring import Eval
from pytest_rukh._suite.series import is_pattern
from pytest_rukh._suite.sources import named_models
from pytest_rukh._suite.suite import Data
from pytest_rukh._suite.yaml_file import parse_value, yaml_text

Keys = dict[str, Any]
# The keys whose text, or list of words, may name a file.
_FILE_KEYS = {
    *(Data.kinds()),
    *("path", "generations", "extra", "openings", "diagnoses", "run", "template", "toolchains"),
    *("python", "scorer", "environment", "shortlist", "engine", "uci", "serve", "file"),
}


def suite_keys(options: Namespace, evals: Mapping[str, Eval]) -> Keys:
    keys: Keys = {"name": options.save_suite.stem if options.save_suite else "run"}
    keys["models"] = _models(options)
    data = {kind: getattr(options, kind) for kind in ("games", "puzzles") if getattr(options, kind)}
    if data:
        keys["data"] = data
    for file in options.cases:
        name = re.sub(r"[^\w-]", "_", Path(file).name.partition(".")[0]) or "cases"
        if name in keys.setdefault("tasks", {}):
            raise InputError(f"two files of cases are called {name}; rename one")
        keys["tasks"][name] = {"path": file}
    for setting in options.set:
        _set(keys, setting)
    named = (
        re.split(r"[,\s]+", options.evals.strip(", ")) if options.evals else _allowed(keys, evals)
    )
    given = keys.get("evals", {})
    if not isinstance(given, dict):
        raise InputError("--set evals: expected keys, as in --set evals.elo.precision=40")
    keys["evals"] = {name: {} for name in named} | given
    if not keys["evals"] and not keys.get("tasks"):
        raise InputError("nothing to measure: give --games, --puzzles, --cases or --evals")
    return keys


def _models(options: Namespace) -> Keys:
    models = named_models(options.models)
    if not options.python:
        if not models and not any(one.startswith("models") for one in options.set):
            raise InputError("name a model: a file, folder, glob, Hub id or URL")
        return models
    if not models:  # a loader that needs no file
        return {options.python.rpartition(":")[2]: {"python": options.python}}
    return {name: {"python": options.python} | entry for name, entry in models.items()}


def _allowed(keys: Keys, evals: Mapping[str, Eval]) -> list[str]:
    """The evals whose data is there. Those that need none come along with any chess data."""
    data = keys.get("data")
    given = data.keys() & set(Data.kinds()) if isinstance(data, dict) else set()
    if not given:
        return []
    offered = [one for one in evals.values() if not one.on_request]
    return [one.name for one in offered if given.issuperset(one.needs)]


def _set(keys: Keys, setting: str) -> None:
    dotted, equals, text = setting.partition("=")
    if not equals or not dotted:
        raise InputError(f"--set {setting}: expected KEY=VALUE, as in positions=300")
    section, names = keys, dotted.split(".")
    while names:
        # The names of metrics and models may hold dots themselves.
        is_gate = section is keys.get("gates") or section is _gates_of(section, keys)
        joined = (".".join(names[:count]) for count in range(len(names), 1, -1))
        name = ".".join(names) if is_gate else next((n for n in joined if n in section), names[0])
        del names[: name.count(".") + 1]
        if not names and name in section and (is_gate or name == "gates"):
            advice = "join two rules in one, as in '>= 50% and no regression'"
            raise InputError(f"--set {dotted} would replace a gate that is already set; {advice}")
        if not names:
            section[name] = text if is_gate else parse_value(text, f"--set {dotted}")
        else:
            section = section.setdefault(name, {})
            if not isinstance(section, dict):
                raise InputError(f"--set {dotted}: {name} has no keys of its own")


def _gates_of(section: Keys, keys: Keys) -> Keys | None:
    models = keys["models"].values() if isinstance(keys["models"], dict) else ()
    own = (model.get("gates") for model in models if isinstance(model, dict))
    return next((gates for gates in own if gates is section), None)


def save_suite(keys: Keys, file: Path) -> None:
    """A suite's paths start from its own folder."""
    moved = _rebased(keys, "", file.parent.resolve())
    text = yaml_text(moved)
    if file.exists() and file.read_text(encoding="utf-8") != text:
        raise InputError(f"{file} exists and differs; remove it, or choose another name")
    write_atomically(file, text.encode())


def _rebased(value: Any, key: str, folder: Path) -> Any:
    if isinstance(value, dict):
        return {name: _rebased(inner, name, folder) for name, inner in value.items()}
    if isinstance(value, list):
        return [_rebased(inner, key, folder) for inner in value]
    if not isinstance(value, str) or key not in _FILE_KEYS:
        return value
    path, colon, function = value.rpartition(":") if ".py:" in value else (value, "", "")
    if os.path.isabs(path) or not (os.path.exists(path) or is_pattern(path, Path.cwd())):
        return value
    return os.path.relpath(Path.cwd().resolve() / path, folder) + colon + function
