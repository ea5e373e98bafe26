"""Putting a card's generated parts into a README, and leaving the rest of it as it was."""

import re
from typing import Any

import yaml

from pytest_rukh._core.errors import InputError, first_line, suggest
from pytest_rukh._render.card import headline_rows, section
from pytest_rukh._render.layout import Heading, markdown
from pytest_rukh._report.folder import file_name
from pytest_rukh._report.numbers import value_text
from pytest_rukh._report.report import Report

_BEGIN, _END = "<!-- pytest-rukh: generated from here -->", "<!-- pytest-rukh: up to here -->"
_FRONT = re.compile(r"\A\s*---\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_INDEX = re.compile(r"""(?m)^["']?model-index["']?:.*\n(?:(?:[ \t-].*)?\n)*""")
_LICENCE_ID = re.compile(r"[a-z0-9][a-z0-9.+-]*")
_OURS = {"measured_by": "pytest-rukh"}


def with_card(readme: str, report: Report, model: str) -> str:
    if model not in report.models:
        raise InputError(f"the report has no model {model!r}; {suggest(model, report.models)}")
    newline = "\r\n" if "\r\n" in readme else "\n"
    readme = readme.removeprefix("\ufeff").replace("\r\n", "\n")
    found = _FRONT.match(readme)
    front, body = (found[1] or "", readme[found.end() :]) if found else ("", readme)
    body = body if body.strip() else "\n" + markdown([Heading(model)]).removeprefix("#")
    if _BEGIN not in body and _END not in body:
        body = f"{body.rstrip()}\n\n{_BEGIN}{_END}\n"
    if (body.count(_BEGIN), body.count(_END)) != (1, 1) or body.find(_END) < body.find(_BEGIN):
        raise InputError(f"the card must hold {_BEGIN} once, and after it {_END} once")
    before, after = body.partition(_BEGIN)[0], body.partition(_END)[2]
    body = f"{before}{_BEGIN}\n\n{section(report, model)}\n{_END}{after}"
    return f"---\n{_updated(front, report, model)}---\n{body}".replace("\n", newline)


def front_matter(card: str) -> dict[str, Any]:
    """Of a card that ``with_card`` made."""
    found = _FRONT.match(card.replace("\r\n", "\n"))
    return dict(yaml.safe_load(found[1] or "") or {}) if found else {}


def _updated(text: str, report: Report, model: str) -> str:
    """Edited as text, so that its comments and order survive."""
    try:
        given = dict(yaml.safe_load(text) or {})
        results = [one for entry in given.get("model-index") or () for one in entry["results"]]
        kept = [result for result in results if result["dataset"].get("args") != _OURS]
    except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"the card's front matter cannot be read: {first_line(error)}") from None
    added: dict[str, Any] = {}
    if (licence := report.about.get(model, {}).get("licence")) and "license" not in given:
        if not _LICENCE_ID.fullmatch(licence.lower()):
            examples = "such as apache-2.0, mit, cc-by-4.0 or other"
            raise InputError(
                f"the licence of {model}, {licence!r}, is no id of the Hub's, {examples}"
            )
        added["license"] = licence.lower()
    if "tags" not in given:
        added["tags"] = ["pytest-rukh"]
    if results := kept + _results(report, model):
        added["model-index"] = [{"name": model, "results": results}]
    more = yaml.safe_dump(added, sort_keys=False, allow_unicode=True, width=200) if added else ""
    return _INDEX.sub("", text) + more


def _results(report: Report, model: str) -> list[dict[str, Any]]:
    """The Hub shows these bare, so they come only from a complete, official run."""
    by_data: dict[tuple[str, str], list[dict[str, Any]]] = {}
    is_publishable = report.complete and report.kind == "official"
    rows = headline_rows(report, model) if is_publishable else []
    for row in rows:
        if row.value is not None and row.about.role != "cost":
            data = f"{report.suite} suite"
            if row.synthetic:
                data += " (synthetic data)"
            name = f"{row.metric}: {value_text(row)}"
            if row.scale == "ladder" and {"ladder", "engine"} <= row.details.keys():
                name += ", estimated against the {ladder} ladder of {engine}".format(**row.details)
            metric = {"type": row.metric, "name": name, "value": round(row.value, 6)}
            by_data.setdefault((data, row.sampling), []).append(metric)
    return [
        {
            "task": {"type": "text-generation"},
            "dataset": {"name": data, "type": file_name(report.suite), "config": sampling}
            | {"revision": report.edition, "args": dict(_OURS)},
            "metrics": metrics,
        }
        for (data, sampling), metrics in by_data.items()
    ]
