"""Editions and diagnostics: what must be equal before two numbers may be compared."""

import json
from collections.abc import Mapping
from typing import Any

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._report.migrate import with_asked_as_one
from pytest_rukh._report.schema import Report
from pytest_rukh._suite.secrets import hashed, public
from pytest_rukh._suite.suite import Suite

Tree = Mapping[str, Any]


def edition_of(instrument: Tree) -> str:
    return digest(instrument)[:12]


def sealed(instrument: Tree, *, private: bool) -> dict[str, Any]:
    """An instrument as it may be written out. Sealing it again changes nothing.

    The text in users' own settings might be a key, and a private task's gives its answers away.
    """
    written = dict(instrument)
    if "evals" in written:
        written["evals"] = public(written["evals"], free_form=True)
    if private and "tasks" in written:
        written["tasks"] = {
            name: {
                key: one if key == "cases" else hashed(one)
                for key, one in with_asked_as_one(task).items()
            }
            for name, task in written["tasks"].items()
        }
    return written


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


def shared_differences(before: Report, after: Report) -> dict[str, str]:
    """What both reports measure with, and not alike."""
    private = before.private or after.private
    old, new = (sealed(one.instrument, private=private) for one in (before, after))
    return differences(*_in_common(old, new))


def check_editions(before: Report, after: Report, *, allowed: bool, flag: str) -> str | None:
    """Refuses unlike editions or, if the user has allowed them, gives a sentence for the table."""
    if not (changes := shared_differences(before, after)):
        return None
    editions = f"editions {before.edition} and {after.edition} differ in {listed(changes)}"
    if not allowed:
        raise InputError(f"{editions}. Their numbers do not compare; {flag} does it all the same")
    return f"Mixed on request: {editions}."


def _in_common(before: Tree, after: Tree) -> tuple[Tree, Tree]:
    """The parts of two instruments that both have. An added eval or task changes no other."""
    ours, theirs = dict[str, Any](), dict[str, Any]()
    for key in before.keys() & after.keys():
        ours[key], theirs[key] = before[key], after[key]
        if key in ("tasks", "evals"):
            both = before[key].keys() & after[key].keys()
            ours[key] = {name: before[key][name] for name in both}
            theirs[key] = {name: after[key][name] for name in both}
    return ours, theirs


def diagnosed_variable(official: Report, suite: Suite, instrument: Tree, models: Tree) -> str:
    """The one thing that a diagnostic run changes."""
    if official.kind != "official":
        raise InputError(f"`diagnoses` names a {official.kind} run, not an official one")
    private = official.private or suite.private
    changes = differences(
        *(sealed(one, private=private) for one in (official.instrument, instrument))
    )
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
        **{key: json.dumps(value) for key, value in public(facts.get("settings", {})).items()},
    }
