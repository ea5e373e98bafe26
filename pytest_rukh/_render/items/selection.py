"""Choosing among a measurement's items, as the page's filters do."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._core.results.difference import shared_items
from pytest_rukh._core.results.result import Item
from pytest_rukh._render.items.browsing import (
    browsable,
    failed,
    field_of,
    has_verdicts,
    with_their_whole,
)
from pytest_rukh._render.items.caption import tell
from pytest_rukh._render.items.passages import passages, short_fields
from pytest_rukh._render.sources import Source


@dataclass(frozen=True)
class Query:
    row: str | None
    metric: str
    versus: str | None = None
    only_failed: bool = False
    where: Sequence[tuple[str, str]] = ()
    search: str = ""
    item: str | None = None


@dataclass(frozen=True)
class Selection:
    """With a ``rival``, ``rivals`` has its item for each of the ``items``, by id."""

    query: Query
    source: Source
    items: list[Item]
    total: int
    rival: Source | None
    rivals: dict[str, Item]


def select(sources: Sequence[Source], query: Query) -> Selection:
    source = find_source(sources, query.row, query.metric)
    every = items = with_their_whole(source, browsable(source))
    rival, rivals = None, {}
    if query.versus:
        rival = find_source(sources, query.versus, query.metric)
        pairs = shared_items(every, with_their_whole(rival, browsable(rival)))
        if not pairs:
            raise InputError(f"{source.label} and {rival.label} have no item in common")
        rivals = {own.id: other for own, other in pairs if own.value != other.value}
        items = [item for item in items if item.id in rivals]
    if query.item is not None:
        if not any(item.id == query.item for item in every):
            raise InputError(
                f"{query.metric} has no item {query.item!r}; its first is {every[0].id}"
            )
        items = [item for item in items if item.id == query.item]
    if query.only_failed:
        if not has_verdicts(source.row):
            raise InputError(f"the items of {query.metric} have values, and do not pass or fail")
        items = [item for item in items if failed(source.row, item)]
    for key, wanted in query.where:
        field = _field_named(key, every)
        items = [item for item in items if _has(_value_of(item, field), wanted)]
    if query.search:
        items = [item for item in items if query.search.casefold() in _words_of(source, item)]
    return Selection(query, source, items, len(every), rival, rivals)


def find_source(sources: Sequence[Source], row: str | None, metric: str) -> Source:
    metrics = dict.fromkeys(source.row.metric for source in sources)
    if metric not in metrics:
        raise InputError(f"the report has no metric {metric!r}; {suggest(metric, metrics)}")
    rows = [source for source in sources if source.row.metric == metric]
    named = [
        source
        for source in rows
        if row in (None, source.row.model, f"{source.row.model}@{source.row.sampling}")
    ]
    if not named:
        labels = [source.label for source in rows]
        raise InputError(f"{metric} has no row {row!r}; {suggest(row or '', labels)}")
    if len(named) > 1:
        raise InputError(f"choose a row: {', '.join(source.label for source in named)}")
    [source] = named
    if not source.row.records:
        why = source.row.reason if source.row.status != "measured" else "it is a single value"
        raise InputError(f"{metric} of {source.label} has no items: {why}")
    return source


def _field_named(key: str, items: Sequence[Item]) -> str:
    fields = {"id", "value", "group"}
    for item in items:
        fields.update(item.evidence, short_fields(item.evidence))
    if "fen" in fields:
        fields.add("ply")
    for name in key, f"{key}s", key.removesuffix("s"):  # theme=fork looks among the themes
        if name in fields:
            return name
    raise InputError(f"--where: the items have no {key!r}; they have {', '.join(sorted(fields))}")


def _value_of(item: Item, field: str) -> Any:
    if field in ("id", "value", "group"):
        return getattr(item, field)
    value = field_of(item, field)
    return short_fields(item.evidence).get(field) if value is None else value


def _has(value: Any, wanted: str) -> bool:
    if isinstance(value, list):
        return any(_has(one, wanted) for one in value)
    if isinstance(value, str):
        return value.casefold() == wanted.casefold()
    try:
        return bool(json.loads(wanted.lower()) == value)
    except ValueError:
        return False


def _words_of(source: Source, item: Item) -> str:
    words = [item.id, tell(source.row, item).sentence, *short_fields(item.evidence).values()]
    words += [passage.text for passage in passages(item.evidence)]
    return "\n".join(map(str, words)).casefold()
