"""A lock: a suite's terms, fixed before anything is measured under them."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from pytest_rukh._core.errors import InputError, first_line
from pytest_rukh._core.files import read_json_object, write_atomically
from pytest_rukh._core.store.hashing import hash_if_a_file
from pytest_rukh._report.editions import Tree, differences, listed, sealed
from pytest_rukh._report.migrate import name_the_tasks_keys
from pytest_rukh._suite.eval_settings import Match
from pytest_rukh._suite.secrets import public, texts_in
from pytest_rukh._suite.suite import Suite

FORMAT = 2


class Terms(BaseModel):
    """What a lock holds. Format 1 lacked ``evals`` and ``own_samplings``."""

    instrument: dict[str, Any]
    samplings: dict[str, Any]
    gates: dict[str, str]
    model_gates: dict[str, Any]
    expect_fail: dict[str, Any]
    matches: dict[str, dict[str, Any]]
    pass_marks: dict[str, Any]
    wide_margin: float | None
    evals: dict[str, Any] | None = None
    own_samplings: dict[str, Any] | None = None


def lock_path(suite_file: Path) -> Path:
    return suite_file.with_suffix(".lock.json")


def _portable(settings: Any) -> Any:
    if isinstance(settings, dict):
        return {key: _portable(value) for key, value in settings.items()}
    if isinstance(settings, list):
        return [_portable(value) for value in settings]
    return hash_if_a_file(settings)


def _without_secrets(evals: dict[str, Any], suite: Suite) -> dict[str, Any]:
    secrets = suite.secrets()
    return {
        name: public(settings, free_form=True)
        if secrets.intersection(texts_in(settings))
        else settings
        for name, settings in evals.items()
    }


def _match_terms(match: Match) -> dict[str, Any]:
    return match.model_dump(exclude=set() if match.openings else {"openings"})


def _terms(suite: Suite, instrument: Tree) -> Terms:
    """A suite's terms. A series goes by its own name, so that checkpoints may be added."""
    models = {spec.series or name: spec for name, spec in suite.models.items()}
    evals = suite.evals.model_dump(mode="json", exclude_defaults=True, exclude={"matches", "elo"})
    return Terms(
        instrument=sealed(instrument, private=suite.private),
        samplings={name: sampling.model_dump() for name, sampling in suite.samplings.items()},
        gates=suite.gates,
        model_gates={name: spec.gates for name, spec in models.items() if spec.gates},
        expect_fail={name: spec.expect_fail for name, spec in models.items() if spec.expect_fail},
        matches={f"{m.a} v {m.b}": _portable(_match_terms(m)) for m in suite.evals.matches},
        pass_marks={name: task.pass_mark for name, task in suite.tasks.items()},
        wide_margin=getattr(suite.evals.settings_of("parity"), "wide_margin", None),
        evals=_without_secrets(_portable(evals), suite),
        own_samplings={
            n: spec.sampling and spec.sampling.model_dump() for n, spec in models.items()
        },
    )


def write_lock(path: Path, suite: Suite, instrument: Tree) -> None:
    content = {"format": FORMAT, "terms": _terms(suite, instrument).model_dump()}
    write_atomically(path, (json.dumps(content, indent=1) + "\n").encode())


def read_lock(path: Path, suite: Suite) -> Terms | None:
    """The terms that bind this run. Only an official one is bound."""
    if suite.kind != "official" or not path.exists():
        return None
    content = read_json_object(path)
    if content.get("format") not in (1, FORMAT):
        raise InputError(f"{path}: format {content.get('format')} needs a newer pytest-rukh")
    try:
        terms = Terms.model_validate(content.get("terms"))
    except ValidationError as error:
        raise InputError(f"{path}: not readable as a lock: {first_line(error)}") from None
    name_the_tasks_keys(terms.instrument)
    return terms


def check_lock(path: Path, suite: Suite, instrument: Tree) -> bool:
    """Whether this run is under a lock. Raises if the suite has changed since."""
    if not (locked := read_lock(path, suite)):
        return False
    if changes := differences(*_binding(locked, _terms(suite, instrument), suite)):
        advice = "Undo that, run it as a diagnostic, or `pytest-rukh lock --replace` it"
        raise InputError(f"the suite has changed since {path.name}: {listed(changes)}. {advice}")
    return True


def _binding(locked: Terms, now: Terms, suite: Suite) -> tuple[Tree, Tree]:
    """The locked terms that bind this run, and today's, to set side by side.

    Models, matches and evals may be added. A model that is not run takes its terms with it.
    """
    running = {*suite.models, *(spec.series for spec in suite.models.values() if spec.series)}
    before, after = locked.model_dump(), now.model_dump()
    before["instrument"] = sealed(locked.instrument, private=suite.private)
    for key in "model_gates", "expect_fail", "own_samplings":
        before[key] = {name: term for name, term in (before[key] or {}).items() if name in running}
    before["matches"] = {n: one for n, one in locked.matches.items() if _can_run(one, running)}
    if locked.evals is None:  # format 1 did not hold a match's book
        for terms in after["matches"].values():
            terms.pop("openings", None)
    before["evals"] = {}
    for name, settings in _without_secrets(locked.evals or {}, suite).items():
        if isinstance(settings, list):
            settings = [one for one in settings if _can_run(one, running)]
        if settings != []:
            before["evals"][name] = _still_asked(settings, after["evals"].get(name), running)
    for key in "matches", "evals", "own_samplings":
        after[key] = {name: term for name, term in after[key].items() if name in before[key]}
    return before, after


def _can_run(entry: Tree, running: set[str]) -> bool:
    sides = [entry[key] for key in ("a", "b", "model", "control") if entry.get(key)]
    return all(side.partition("@")[0] in running for side in sides)


def _still_asked(locked: Any, now: Any, running: set[str]) -> Any:
    """An eval's locked settings, with today's list of models if that leaves none of them out."""
    if not (isinstance(locked, dict) and isinstance(now, dict) and "models" in locked):
        return locked
    if "models" not in now:
        return {key: value for key, value in locked.items() if key != "models"}
    covers_all = running.intersection(locked["models"]) <= set(now["models"])
    return locked | {"models": now["models"]} if covers_all else locked
