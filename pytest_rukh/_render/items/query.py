"""Choosing among a measurement's items, as the page's filters do."""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._core.results.difference import shared_items
from pytest_rukh._core.results.result import Item
from pytest_rukh._render.items.browsing import (
    IllegalAnswers,
    failed,
    field_of,
    has_verdicts,
    piece_at,
    with_their_whole,
)
from pytest_rukh._render.items.caption import Telling, tell
from pytest_rukh._render.items.compared_answer import answer_of
from pytest_rukh._render.items.passages import placed_passages, short_fields
from pytest_rukh._render.items.prompt_parts import PromptLayout
from pytest_rukh._render.sources import Source, of_metric

_AS_TYPED = str.maketrans("‘’“”‐–—−", "''\"\"----")
_MOVE = re.compile(r"([NBRQKnrqk])?([a-h])?([1-8])?[-x]?([a-h][1-8])=?([QRBNqrbn])?[+#]?")
_CASTLING = re.compile(r"[O0o]-[O0o](-[O0o])?[+#]?")


@dataclass(frozen=True)
class Query:
    row: str | None
    metric: str
    versus: str | None = None
    by: Literal["answer", "score"] | None = None
    only_failed: bool = False
    where: Sequence[tuple[str, str]] = ()
    search: str = ""
    item: str | None = None


@dataclass(frozen=True)
class QueryResult:
    """The items that a query chose. ``rivals`` has the ``rival``'s item for each, by id."""

    query: Query
    source: Source
    items: list[Item]
    total: int
    rival: Source | None
    rivals: dict[str, Item]


def select(sources: Sequence[Source], query: Query) -> QueryResult:
    source = _find_source(sources, query.row, query.metric)
    illegal = IllegalAnswers(sources)
    every = items = with_their_whole(source, illegal)
    rival, rivals = None, {}
    if query.versus:
        rival = _find_source(sources, query.versus, query.metric)
        pairs = shared_items(every, with_their_whole(rival, illegal))
        if not pairs:
            raise InputError(f"{source.label} and {rival.label} have no item in common")
        rivals = _differing(source, pairs, query.by)
        items = [item for item in items if item.id in rivals]
    if query.item is not None:
        if not any(item.id == query.item for item in every):
            raise InputError(
                f"{query.metric} has no item {query.item!r}; its first is {every[0].id}"
            )
        items = [item for item in items if item.id == query.item]
    if query.only_failed:
        if not has_verdicts(source.measurement):
            raise InputError(f"the items of {query.metric} have values, and do not pass or fail")
        items = [item for item in items if failed(source.measurement, item)]
    for key, wanted in query.where:
        field = _field_named(key, every)
        items = [item for item in items if _has(_value_of(item, field), wanted)]
    if query.search:
        search, layout = _Search(query.search), PromptLayout.of(source)
        items = [
            one for one in items if search.finds(tell(source.measurement, one), _texts(one, layout))
        ]
    return QueryResult(query, source, items, len(every), rival, rivals)


def _differing(
    source: Source, pairs: Sequence[tuple[Item, Item]], by: str | None
) -> dict[str, Item]:
    """The rival's items that differ in the answer or the score, or in the one that ``by`` names."""
    found, has_answers = {}, False
    for own, other in pairs:
        answers = [answer_of(item, tell(source.measurement, item)) for item in (own, other)]
        has_answers |= None not in answers
        differs = {
            "answer": None not in answers and answers[0] != answers[1],
            "score": own.value != other.value,
        }
        if differs[by] if by else any(differs.values()):
            found[own.id] = other
    if by == "answer" and not has_answers:
        raise InputError(f"--by answer: the records of {source.measurement.metric} hold no answers")
    return found


def _find_source(sources: Sequence[Source], row: str | None, metric: str) -> Source:
    rows = of_metric(sources, metric)
    named = [
        source
        for source in rows
        if row in (None, source.measurement.model, source.measurement.label)
    ]
    if not named:
        labels = [source.label for source in rows]
        raise InputError(f"{metric} has no row {row!r}; {suggest(row or '', labels)}")
    if len(named) > 1:
        raise InputError(f"choose a row: {', '.join(source.label for source in named)}")
    [source] = named
    if not source.measurement.records:
        why = (
            source.measurement.reason
            if source.measurement.status != "measured"
            else "it is a single value"
        )
        why = "it is a recipe, so choose one of its trainings" if source.is_recipe else why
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


def _texts(item: Item, layout: PromptLayout) -> list[object]:
    """The texts of an item that are searched: not its setting, which most items share."""
    passages = placed_passages(item.evidence, layout)
    fields = [value for value in short_fields(item.evidence).values() if value is not None]
    return [item.id, *fields, *(one.text for one in passages if one.place != "setting")]


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_AS_TYPED).split())


class _Search:
    """Finds words or a move in an item. The page's ``search.js`` follows the same rules."""

    def __init__(self, query: str) -> None:
        query = _plain(query)
        self._words = query.lower()
        self._piece: str | None = None
        self._uci: str | None = None
        if castling := _CASTLING.fullmatch(query):
            file = "c" if castling[1] else "g"
            self._piece, self._uci = "K", f"e1{file}1|e8{file}8"
        elif move := _MOVE.fullmatch(query):
            piece, file, rank, target, promotion = move.groups("")
            self._piece = piece.upper() or (None if file and rank else "P")
            file = file or ("[a-h]" if piece else target[0])
            self._uci = f"{file}{rank or '[1-8]'}{target}{promotion.lower() or '[qrbn]?'}"

    def finds(self, telling: Telling, texts: Iterable[object]) -> bool:
        text = _plain(" ".join(map(str, [telling.sentence, telling.fen or "", *texts]))).lower()
        if not (self._uci and telling.fen):
            return self._words in text
        for move in re.findall(rf"\b(?:{self._uci})\b", telling.sentence):
            if self._piece in (None, piece_at(telling.fen, move[:2])):
                return True
        # As a language model wrote it, and not as a part of a FEN or of another move.
        return bool(re.search(rf"(?<![\w/-]){re.escape(self._words)}(?![\w/-])", text))
