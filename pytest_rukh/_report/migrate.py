"""Bringing a report that an earlier release wrote up to date, once, on reading."""

from typing import Any


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    if "faults" not in content:
        _keep_its_verdict(content)
    return content


def _keep_its_verdict(content: dict[str, Any]) -> None:
    """Before 0.3, a gate asked nothing of a row that was n/a, or of a run with no baseline."""
    content["faults"] = [{"kind": "run", "text": text} for text in content.get("problems", ())]
    content["first_run"] = not content.get("baseline")
    for row in content["measurements"]:
        if row.get("gate") and row["status"] == "n/a":
            row["exempt"] = True
