"""``pytest-rukh run``: a suite made from the command line, and run at once."""

import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import write_atomically
from pytest_rukh._core.store.disk import DEFAULT_STORE
from pytest_rukh._evals.declarations import Eval
from pytest_rukh._plugin.evaluate import run_pytest
from pytest_rukh._run.progress import say_on_stderr
from pytest_rukh._run.registry import evals_of, for_validation, registry_for
from pytest_rukh._run.session import RunRequest
from pytest_rukh._suite.load import suite_from
from pytest_rukh._suite.model_sources import is_pattern, named_models
from pytest_rukh._suite.suite import Data
from pytest_rukh._suite.yaml_file import parse_value, yaml_text

Keys = dict[str, Any]
_DATA = "games", "puzzles", "text"
# The keys whose text, or list of words, may name a file.
_FILE_KEYS = {
    *Data.kinds(),
    *("path", "generations", "extra", "openings", "diagnoses", "run", "template", "toolchains"),
    *("python", "function", "scorer", "environment", "shortlist", "engine", "uci", "serve", "file"),
    "include",
}


def suite_keys(options: Namespace, evals: Mapping[str, Eval]) -> Keys:
    keys: Keys = {"name": options.save_suite.stem if options.save_suite else "run"}
    keys["models"] = _models(options)
    data = {kind: getattr(options, kind) for kind in _DATA if getattr(options, kind)}
    if data:
        keys["data"] = data
    for file in options.cases:
        titled = Path(file).parent if "*" in Path(file).name else Path(file)
        name = re.sub(r"[^\w-]", "_", titled.name.partition(".")[0]) or "cases"
        if name in keys.setdefault("tasks", {}):
            raise InputError(f"two files of cases are called {name}; rename one")
        keys["tasks"][name] = {"path": file}
    for name in re.findall(r"[^,\s]+", " ".join(options.tasks)):
        if (own := re.sub(r"[^\w-]", "_", name)) in keys.setdefault("tasks", {}):
            raise InputError(f"two tasks are called {own}")
        keys["tasks"][own] = {"lm_eval": name}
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
        if suites := [word for word in options.models if word.lower().endswith((".yaml", ".yml"))]:
            raise InputError(f"to run a suite, type `pytest --rukh-suite={suites[0]}`")
        options_named = "--games, --puzzles, --text, --cases, --tasks or --evals"
        raise InputError(f"nothing to measure: give {options_named}")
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
    offered = [one for one in evals.values() if not one.on_request]
    if given - {"text"}:
        return [one.name for one in offered if given.issuperset(one.needs)]
    has_exports = any(entry.get("export_of") for entry in _model_entries(keys))
    named = [one.name for one in offered if given & {*one.needs, *one.instead}]
    return [*named, "parity"] if has_exports else named  # without games, it plays none


def _set(keys: Keys, setting: str) -> None:
    dotted, equals, text = setting.partition("=")
    if not equals or not dotted:
        raise InputError(f"--set {setting}: expected KEY=VALUE, as in positions=300")
    section, names = keys, dotted.split(".")
    while names:
        # The names of metrics and models may hold dots themselves.
        is_gate = any(section is owner.get("gates") for owner in (keys, *_model_entries(keys)))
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


def _model_entries(keys: Keys) -> list[Keys]:
    """The models' entries that have keys. ``--set`` may have put anything there."""
    entries = keys["models"].values() if isinstance(keys["models"], dict) else ()
    return [entry for entry in entries if isinstance(entry, dict)]


def save_suite(keys: Keys, file: Path) -> None:
    """Writes the suite, with its paths made to start from its own folder."""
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


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="[NAME=] a file, folder, glob, Hub id or URL")
    add("--games", metavar="FILE", help="games to draw positions from")
    add("--puzzles", metavar="FILE")
    add("--text", metavar="FILE", help="a text to measure perplexity and parity on")
    add("--cases", metavar="FILE", action="append", default=[], help="a task; may be repeated")
    add("--tasks", metavar="A,B", action="append", default=[], help="of lm-evaluation-harness")
    add("--python", metavar="MODULE:FUNCTION", help="your own loader, called with each MODEL")
    add("--evals", metavar="A,B", help="default: all that the data allows and that play no games")
    add("--set", metavar="KEY=VALUE", action="append", default=[], help="any suite key, dotted")
    add("--report", metavar="DIR", type=Path, help="default: reports/run/")
    add(
        "--baseline",
        metavar="REPORT",
        help="fail on a regression against it; `none` in a first run",
    )
    add("-n", type=int, metavar="N", dest="workers", help="workers; default: as the work needs")
    add("--fresh", action="store_true", help="ignore the work that the store holds")
    add("--save-suite", metavar="FILE", type=Path, help="also write the suite that this is")
    add("-v", "--verbose", action="store_true", help="print the whole table")


def _command(options: Namespace) -> list[str]:
    words = list(options.models)
    for name in *_DATA, "python", "evals":
        if value := getattr(options, name):
            words.append(f"--{name}={value}")
    words += [f"--cases={file}" for file in options.cases]
    words += [f"--tasks={names}" for names in options.tasks]
    words += [f"--set={setting}" for setting in options.set]
    return ["pytest-rukh", "run", *words]


def run(options: Namespace) -> int:
    registry = registry_for(None)
    keys = suite_keys(options, evals_of(registry))
    if options.save_suite:
        suite_from(keys, None, for_validation(registry))
        save_suite(keys, options.save_suite)
    request = RunRequest(
        suite=keys,
        store=Path(DEFAULT_STORE),
        fresh=options.fresh,
        report=options.report or Path("reports", "run"),
        baseline=options.baseline,
        command=_command(options),
        spare_cores=options.workers is None,
        progress_to=2,
        say=say_on_stderr,
    )
    workers = [f"-n{options.workers}"] if (options.workers or 1) > 1 else []
    finished = run_pytest(request, [*workers, "--rukh-fresh"] if options.fresh else workers)
    for error in finished.errors:
        say_on_stderr(error)
    print(finished.builder.summary(verbose=options.verbose), end="")
    return finished.status
