"""Bringing a report or a lock that an earlier release wrote up to date, once, on reading."""

import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any

from pytest_rukh._core.results.about import About, Chart, about_control, about_twin

Content = dict[str, Any]
_UNSET, _BY_TEXT = {"retries": 0, "passes": 1}, "log_probability"
_EVALS_CHANGED_IN_0_2 = {"elo", "matches", "tasks", "protocols"}
_EVALS_OF_0_1 = {"legality", "accuracy", "puzzles", "entropy", "parity", "search", "elo", "matches"}


def migrated(content: Content) -> Content:
    if "faults" in content:
        return content
    _keep_its_verdict(content)
    name_the_tasks_keys(content.get("instrument", {}))
    is_from_0_1 = content.get("versions", {}).get("pytest-rukh", "0.1.").startswith("0.1.")
    is_on_the_old_scale = _set_the_old_scale_aside(content.get("instrument", {}))
    for measurement in content["measurements"]:
        measurement["about"] = measurement.get("about") or _about_in_0_1(measurement).as_dict()
        its_eval, facts = measurement["about"].get("eval"), content["models"][measurement["model"]]
        is_asked_differently = facts.get("reads_text") or facts.get("family") == "uci"
        has_changed = its_eval in _EVALS_CHANGED_IN_0_2 or is_asked_differently
        if (is_from_0_1 and has_changed) or (is_on_the_old_scale and its_eval == "elo"):
            measurement["version"] = 0
    return content


def _keep_its_verdict(content: Content) -> None:
    """Keeps the verdict that the report had.

    Before 0.3, a gate asked nothing of a measurement that was n/a, or of a run with no baseline.
    """
    content["faults"] = [{"kind": "run", "text": text} for text in content.get("problems", ())]
    content["first_run"] = not content.get("baseline")
    for measurement in content["measurements"]:
        if measurement.get("gate") and measurement["status"] == "n/a":
            measurement["exempt"] = True


def _set_the_old_scale_aside(instrument: Content) -> bool:
    """Moves an old Elo scale under other keys, so that other metrics still compare."""
    if instrument.get("calibration", "2-").startswith("2-"):
        return False
    instrument["elo_on_the_old_scale"] = {
        key: instrument.pop(key) for key in ("elo", "calibration")
    }
    return True


def name_the_tasks_keys(instrument: Content) -> None:
    """Names a task's keys. Before 0.3, how it was asked was one nameless value."""
    for task in instrument.get("tasks", {}).values():
        task.pop("judge", None)
        if isinstance(task.get("asked"), list | dict):  # a private suite's is a hash, and stays
            named = _named(task.pop("asked"))
            task |= {key: value for key, value in named.items() if value != _UNSET.get(key)}


def _named(asked: Any) -> Content:
    match asked:
        case [bool(weighs), retries, max_tokens, *more]:
            named = {"retries": retries, "max_tokens": max_tokens, **(more[0] if more else {})}
            return named | {"choose_by": named.get("choose_by", _BY_TEXT) if weighs else None}
        case [style, max_tokens, *more]:
            return {"style": style, "max_tokens": max_tokens, **(more[0] if more else {})}
    return dict(asked)


def with_asked_as_one(task: Content) -> Content:
    """A task's keys as 0.2 wrote them, since a private suite's lock holds their hash."""
    if "asked" in task:
        return task
    rest = dict(task)

    def taken(*keys: str) -> Content:
        return {key: rest.pop(key) for key in keys if key in rest}

    max_tokens = rest.pop("max_tokens", None)
    if "environment" in task:
        given = taken("max_turns", "instruction", "passes", "environment")
        return rest | {
            "asked": {"max_tokens": max_tokens, "instruction": None, "passes": 1} | given
        }
    if "style" in task:
        asked, more = [rest.pop("style"), max_tokens], taken("passes")
    else:
        asked = ["choose_by" in task, rest.pop("retries", 0), max_tokens]
        more = taken("instruction", "shuffle", "passes", "choose_by", "few_shot")
        if more.get("choose_by") == _BY_TEXT:
            del more["choose_by"]
    return rest | {"asked": [*asked, more] if more else asked}


def _about_in_0_1(measurement: Content) -> About:
    """What a measurement of 0.1 is about. A user's metric may have a bundled one's name."""
    about, details = _bundled_about(measurement["metric"]), measurement.get("details", {})
    has_the_shape = {
        "elo": "wins" in details,
        "matches": measurement.get("scale") == "match",
        "tasks": "outcomes" in details,
        "cost": "hardware" in details,
    }
    if about and (measurement["status"] != "measured" or has_the_shape.get(about.eval, True)):
        return about
    return About(measurement["metric"])


def _bundled_about(metric: str) -> About | None:
    from pytest_rukh._chess.evals import EVALS
    from pytest_rukh._tasks import evals as tasks

    patterns: dict[str, Callable[..., About]] = {
        r"task\.([^.]+)": tasks.about_task,
        r"task\.([^.]+)\.(.+)": tasks.about_view,
        rf"cost\.([^.]+)\.({'|'.join(tasks.COSTS)})": tasks.about_cost,
        r"protocol\.([^.]+)(\.net)?": tasks.about_protocol,
        r"control\.([^.]+)\.(.+)": about_control,
        r"twin\.training\.(.+)": functools.partial(about_twin, "other training"),
        r"twin\.(.+)": functools.partial(about_twin, "same seed"),
        r"noise\.(.+)": functools.partial(about_twin, "other seed"),
    }
    for pattern, describe in patterns.items():
        if found := re.fullmatch(pattern, metric):
            return describe(*found.groups())
    for declared in EVALS:
        if declared.name in _EVALS_OF_0_1 and (own := declared.metric(metric)):
            about = own.about(metric, declared.name)
            by_band = Chart("grouped", "band", "Top-1 by rating", "the mover's rating")
            return dataclasses.replace(about, chart=by_band) if metric == "top1" else about
    return None
