"""From ``--rukh-suite`` and ``--rukh-model``, or from Python, to a validated suite."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from pytest_rukh._core.errors import InputError, first_line, suggest
from pytest_rukh._core.files import read_json, write_atomically
from pytest_rukh._suite.fields import Gates
from pytest_rukh._suite.gates import is_exempt, joined, rule_for
from pytest_rukh._suite.model_entries import ModelEntry
from pytest_rukh._suite.model_sources import Entry, expanded
from pytest_rukh._suite.secrets import muted
from pytest_rukh._suite.suite import Suite, models_named
from pytest_rukh._suite.yaml_file import YamlFile

_PINS_FORMAT = 1
_MODELS = TypeAdapter(dict[str, ModelEntry], config=ConfigDict(defer_build=True))
_GATES = TypeAdapter[dict[str, str]](Gates)
_GATE_KEYS = {"gates", "expect_fail"}
_LOADER_KEYS = {"python", "options", "timeout_s", "template", "revision"}


def _pins_file(suite_file: Path) -> Path:
    return suite_file.with_suffix(".hub.json")


def read_pins(suite_file: Path) -> dict[str, str]:
    if not (path := _pins_file(suite_file)).exists():
        return {}
    try:
        content = read_json(path)
        if content["format"] != _PINS_FORMAT:
            raise InputError(f"{path}: format {content['format']} needs a newer pytest-rukh")
        return {source: str(pin) for source, pin in content["sources"].items()}
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: not a list of revisions: {first_line(error)}") from None


def write_pins(suite_file: Path, pins: dict[str, str]) -> None:
    if pins or _pins_file(suite_file).exists():
        text = json.dumps({"format": _PINS_FORMAT, "sources": pins}, indent=1) + "\n"
        write_atomically(_pins_file(suite_file), text.encode())


def find_suite(name_or_file: str, folders: Sequence[Path] = (Path("evals", "suites"),)) -> Path:
    if (path := Path(name_or_file).expanduser()).is_file():
        return path.resolve()
    known = {file.stem: file for folder in reversed(folders) for file in folder.glob("*.y*ml")}
    if name_or_file not in known:
        advice = suggest(name_or_file, known) if known else "`pytest-rukh init` writes some"
        raise InputError(f"no suite file or name {name_or_file!r}; {advice}")
    return known[name_or_file].resolve()


def load_suite(
    path: Path,
    models: Mapping[str, Entry] | None = None,
    registered: Mapping[str, Any] = {},
    *,
    stand_ins: Mapping[str, str | None] | None = None,
    pinned: bool = True,
) -> Suite:
    """The suite in a file. It may name the ``registered`` evals, families and task formats.

    ``stand_ins`` are the models of a report, each with its series. Their files may be long gone,
    so they have only the gates that the suite gives them.
    """
    file = YamlFile.read(path)
    if not isinstance(file.data, dict):
        raise InputError(f"{path}: expected keys such as `models` and `evals`")
    data = {"name": path.stem, **file.data}
    context = {**registered, "folder": path.parent, "pins": read_pins(path) if pinned else {}}
    if stand_ins:
        listed = _listed(data)
        data.pop("recipes", None)  # the report has its own
        models = {
            name: _only_its_gates(listed.get(its_series or name, {}))
            for name, its_series in stand_ins.items()
        }
        data["models"] = {
            name: one for name, one in listed.items() if name not in stand_ins.values()
        }
    with muted(data.get("private") is True):
        try:
            return _validated(data, models, context)
        except ValidationError as error:
            raise file.explain(error) from None


def suite_from(
    data: Mapping[str, Any], models: Mapping[str, Entry] | None, registered: Mapping[str, Any]
) -> Suite:
    """The suite with these keys, whose paths start from the working folder."""
    with muted(data.get("private") is True):
        try:
            return _validated({"name": "suite", **_plain(data)}, models, {**registered})
        except ValidationError as error:
            raise _explained(error) from None


def _plain(value: Any) -> Any:
    """The value with paths as text and tuples as lists, as YAML would have them."""
    if isinstance(value, Mapping):
        return {key: inner if key == "live" else _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _explained(error: ValidationError) -> InputError:
    problem = max(error.errors(), key=lambda problem: len(problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    keys = [str(key) for key in problem["loc"] if "[" not in str(key)]  # not pydantic's own
    return InputError(f"{'.'.join(keys)}: {message}" if keys else message)


def _validated(
    data: dict[str, Any], models: Mapping[str, Entry] | None, context: dict[str, Any]
) -> Suite:
    folder = context.get("folder", Path.cwd())
    if models:
        entries = {name: _like_the_suites(name, one, data, folder) for name, one in models.items()}
        context["notices"] = list(_hand_down_gates(data, entries))
        data = _with_models(data, model_specs(entries, context))
    elif isinstance(data.get("models"), dict):
        data = data | {"models": expanded(data["models"], folder, context.get("globs"))}
    return Suite.model_validate(data, context=context)


def model_specs(entries: Mapping[str, Entry], registered: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of models named outside a suite, whose paths start from the working folder."""
    named = expanded(_plain(entries), Path.cwd(), registered.get("globs"))
    try:
        return _MODELS.validate_python(named, context={**registered, "folder": Path.cwd()})
    except ValidationError as error:
        raise _explained(error) from None


def _listed(data: dict[str, Any]) -> dict[str, Entry]:
    listed = data["models"] if isinstance(data.get("models"), dict) else {}
    return {name: entry for name, entry in listed.items() if isinstance(entry, dict)}


def _only_its_gates(entry: Entry) -> Entry:
    return {"builtin": "random"} | {key: entry[key] for key in entry.keys() & _GATE_KEYS}


def _hand_down_gates(data: dict[str, Any], entries: dict[str, Entry]) -> Iterator[str]:
    """Gives a model under a new name the gates of those that it replaces, and says so.

    An export's gates are about its source, so they are not handed down.
    """
    listed = _listed(data)
    heirs = [name for name, one in entries.items() if name not in listed and "gates" not in one]
    for name in [name for name in listed if name not in entries]:
        try:
            own, common = (_GATES.validate_python(one.get("gates")) for one in (listed[name], data))
        except ValidationError as error:
            raise _explained(error) from None
        asked = {metric: rule for metric, rule in own.items() if not is_exempt(rule)}
        if asked and heirs and not listed[name].get("export_of"):
            for heir in heirs:
                gates = dict(entries[heir].get("gates", {}))
                for metric, rule in asked.items():
                    gates[metric] = joined([rule_for(common, metric), gates.get(metric), rule])
                entries[heir] = entries[heir] | {"gates": gates}
            yield f"The gates of {name} also hold for {', '.join(heirs)}, which replaces it."
        elif asked:
            yield f"{name} is not in this run, so its gates on {', '.join(asked)} judge nothing."


def _like_the_suites(name: str, entry: Entry, data: dict[str, Any], folder: Path) -> Entry:
    """The entry with its namesake's gates and, if it is a bare path, a ``python:`` loader.

    That is its namesake's, or else the one that all the suite's models share.
    """
    entries = _listed(data)
    if "gates" in entries.get(name, {}):
        entry = {"gates": entries[name]["gates"]} | entry
    models = [entries[name]] if name in entries else list(entries.values())
    loaders = [{key: one[key] for key in one.keys() & _LOADER_KEYS} for one in models]
    all_take_a_file = all("python" in one and "path" in one for one in models)
    is_bare = "path" in entry and entry.keys() <= {"path", "series", "step", "gates"}
    if not (is_bare and models and all_take_a_file and loaders.count(loaders[0]) == len(loaders)):
        return entry
    module, _, function = str(loaders[0]["python"]).rpartition(":")
    home = folder / os.path.expanduser(module) if module.endswith(".py") else module
    return loaders[0] | {"python": f"{home}:{function}"} | entry


def _with_models(data: dict[str, Any], models: dict[str, Any]) -> dict[str, Any]:
    """Drops what speaks of the replaced models, and leaves anything malformed to validation."""

    def names_a_replaced_model(entry: object) -> bool:
        if not isinstance(entry, dict):
            return False
        sides = [entry[key] for key in ("a", "b", "model", "control") if entry.get(key)]
        return any(str(side).partition("@")[0] not in models for side in sides)

    def without_models(section: object) -> object:
        if not isinstance(section, dict):
            return section
        return {name: value for name, value in section.items() if name != "models"}

    def has_its_trainings(words: object) -> bool:
        listed = words if isinstance(words, list) else [words]
        each = [models_named(str(word), models) for word in listed]
        return all(each) and sum(map(len, each)) > 1

    had_models = bool(data.get("models"))
    if had_models and isinstance(recipes := data.get("recipes"), dict):
        data = data | {"recipes": {n: one for n, one in recipes.items() if has_its_trainings(one)}}
    if not isinstance(data.get("evals"), dict):
        return data | {"models": models}
    evals = {}
    for key, section in data["evals"].items():
        if isinstance(section, list):
            section = [without_models(one) for one in section if not names_a_replaced_model(one)]
        evals[key] = without_models(section)
    return data | {"models": models, "evals": evals if had_models else data["evals"]}
