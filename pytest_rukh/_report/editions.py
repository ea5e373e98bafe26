"""Editions, locks and diagnostics: what must be equal before two numbers may be compared."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_rukh._errors import InputError, first_line
from pytest_rukh._files import write_atomically
from pytest_rukh._report.report import Report
from pytest_rukh._store.hashing import digest
from pytest_rukh._suite.suite import Suite

LOCK_FORMAT = 1
Tree = Mapping[str, Any]


def edition_of(instrument: Tree) -> str:
    return digest(instrument)[:12]


def differences(before: Tree, after: Tree) -> dict[str, str]:
    """Each leaf that differs, by its dotted name."""
    found: dict[str, str] = {}
    for key in sorted(before.keys() | after.keys()):
        old, new = before.get(key), after.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            found |= {f"{key}.{leaf}": change for leaf, change in differences(old, new).items()}
        elif old != new:
            found[key] = f"{json.dumps(old)} -> {json.dumps(new)}"
    return found


def listed(changes: Mapping[str, str]) -> str:
    return "; ".join(f"{name}: {change}" for name, change in changes.items())


def check_editions(before: Tree, after: Tree, *, allowed: bool, flag: str) -> str | None:
    """A sentence for the table when the user has allowed two instruments to be mixed."""
    if not (changes := differences(before, after)):
        return None
    editions = f"editions {edition_of(before)} and {edition_of(after)} differ in {listed(changes)}"
    if not allowed:
        raise InputError(f"{editions}. Their numbers do not compare; {flag} does it all the same")
    return f"Mixed on request: {editions}."


def lock_path(suite_file: Path) -> Path:
    return suite_file.with_suffix(".lock.json")


def _terms(suite: Suite, instrument: Tree) -> dict[str, Any]:
    models = suite.models.items()
    return {
        "instrument": instrument,
        "samplings": {name: sampling.model_dump() for name, sampling in suite.samplings.items()},
        "gates": suite.gates,
        "model_gates": {name: spec.gates for name, spec in models if spec.gates},
        "expect_fail": {name: spec.expect_fail for name, spec in models if spec.expect_fail},
        "matches": {
            f"{m.a} v {m.b}": m.model_dump(exclude={"openings"}) for m in suite.evals.matches
        },
        "pass_marks": {name: task.pass_mark for name, task in suite.tasks.items()},
        "wide_margin": suite.evals.parity and suite.evals.parity.wide_margin,
    }


def write_lock(path: Path, suite: Suite, instrument: Tree) -> None:
    content = {"format": LOCK_FORMAT, "terms": _terms(suite, instrument)}
    write_atomically(path, (json.dumps(content, indent=1) + "\n").encode())


def check_lock(path: Path, suite: Suite, instrument: Tree) -> bool:
    """Whether this run is under a lock. Only an official one is bound by it."""
    if suite.kind != "official" or not path.exists():
        return False
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != LOCK_FORMAT:
            raise InputError(f"{path}: format {content['format']} needs a newer pytest-rukh")
        locked, now = dict(content["terms"]), _terms(suite, instrument)
        for key in "model_gates", "expect_fail":  # a model that is not run takes its gates with it
            locked[key] = {name: v for name, v in locked[key].items() if name in suite.models}
        locked["matches"] = {
            name: match
            for name, match in locked["matches"].items()
            if all(match[side].partition("@")[0] in suite.models for side in "ab")
        }
        now["matches"] = {
            name: m for name, m in now["matches"].items() if name in locked["matches"]
        }
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: not readable as a lock: {first_line(error)}") from None
    if changes := differences(locked, now):
        advice = "Undo that, run it as a diagnostic, or `pytest-rukh lock --replace` it"
        raise InputError(f"the suite has changed since {path.name}: {listed(changes)}. {advice}")
    return True


def diagnosed_variable(official: Report, suite: Suite, instrument: Tree, models: Tree) -> str:
    """The one thing that a diagnostic run changes."""
    if official.kind != "official":
        raise InputError(f"`diagnoses` names a {official.kind} run, not an official one")
    changes = differences(official.instrument, instrument)
    if "engine.name" in changes:
        changes.pop("engine.network", None)
    if changes.keys() & {"engine.name", "engine.network", "elo.ladder"}:
        changes.pop("calibration", None)  # it follows from them
    for name, sampling in suite.samplings.items():
        changes |= _nearest("sampling", official.samplings, name, sampling.model_dump())
    known = {name: _variables(facts) for name, facts in official.models.items()}
    for name, facts in models.items():
        changes |= _nearest("model", known, name, _variables(facts))
    if len(changes) != 1:
        found = f"{len(changes)} differ: {listed(changes)}" if changes else "none differs"
        raise InputError(f"a diagnostic changes exactly one variable of its official run; {found}")
    return listed(changes)


def _nearest(kind: str, known: Mapping[str, Tree], name: str, now: Tree) -> dict[str, str]:
    """The changes from its namesake or, without one, from whichever is most like it."""
    candidates = [known[name]] if name in known else known.values()
    changes = min((differences(old, now) for old in candidates), key=len)
    return {f"{kind}.{key}": change for key, change in changes.items()}


def _variables(facts: Tree) -> Tree:
    own = facts.get("weights_sha256") or facts.get("file_sha256") or facts.get("probe_sha256")
    return {
        "weights": digest([own, facts.get("base"), facts.get("source_sha256")])[:12],
        "device": facts.get("runtime", {}).get("device", "cpu"),
        **{key: json.dumps(value) for key, value in facts.get("settings", {}).items()},
    }
