"""Bringing a report that an earlier release wrote up to date, once, on reading."""

import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any

from pytest_rukh._core.results.about import About, Chart, about_control, about_twin

Content = dict[str, Any]
_EVALS_CHANGED_IN_0_2 = {"elo", "matches", "tasks", "protocols"}
_EVALS_OF_0_1 = {"legality", "accuracy", "puzzles", "entropy", "parity", "search", "elo", "matches"}


def migrated(content: Content) -> Content:
    if "faults" in content:
        return content
    _keep_its_verdict(content)
    is_from_0_1 = content.get("versions", {}).get("pytest-rukh", "0.1.").startswith("0.1.")
    is_on_the_old_scale = _set_the_old_scale_aside(content.get("instrument", {}))
    for row in content["measurements"]:
        row["about"] = row.get("about") or _about_in_0_1(row).as_dict()
        row_eval, facts = row["about"].get("eval"), content["models"][row["model"]]
        is_asked_differently = facts.get("reads_text") or facts.get("family") == "uci"
        has_changed = row_eval in _EVALS_CHANGED_IN_0_2 or is_asked_differently
        if (is_from_0_1 and has_changed) or (is_on_the_old_scale and row_eval == "elo"):
            row["version"] = 0
    return content


def _keep_its_verdict(content: Content) -> None:
    """Before 0.3, a gate asked nothing of a row that was n/a, or of a run with no baseline."""
    content["faults"] = [{"kind": "run", "text": text} for text in content.get("problems", ())]
    content["first_run"] = not content.get("baseline")
    for row in content["measurements"]:
        if row.get("gate") and row["status"] == "n/a":
            row["exempt"] = True


def _set_the_old_scale_aside(instrument: Content) -> bool:
    """Under other keys, so that the report's other metrics still compare with today's."""
    if instrument.get("calibration", "2-").startswith("2-"):
        return False
    instrument["elo_on_the_old_scale"] = {
        key: instrument.pop(key) for key in ("elo", "calibration")
    }
    return True


def _about_in_0_1(row: Content) -> About:
    """Its rows said nothing of themselves. A user's metric may have a bundled one's name."""
    about, details = _bundled_about(row["metric"]), row.get("details", {})
    has_the_shape = {
        "elo": "wins" in details,
        "matches": row.get("scale") == "match",
        "tasks": "outcomes" in details,
        "cost": "hardware" in details,
    }
    if about and (row["status"] != "measured" or has_the_shape.get(about.eval, True)):
        return about
    return About(row["metric"])


def _bundled_about(metric: str) -> About | None:
    from pytest_rukh._chess.evals import EVALS
    from pytest_rukh._tasks import about as tasks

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
