"""A measurement's items as they are browsed: which failed, and what they can be filtered by."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

from pytest_rukh._core.results.result import Item
from pytest_rukh._render.detail_shapes import shaped
from pytest_rukh._render.sources import Source
from pytest_rukh._report.schema import Measurement

_FEN = re.compile(r"([pnbrqk1-8]{1,8}/){7}[pnbrqk1-8]{1,8} [wb] \S+ \S+( \d+ \d+)?", re.IGNORECASE)
_OPENING_PLIES, _ENDGAME_PIECES = 20, 6
_WITHOUT_PIECES = str.maketrans("", "", "nbrqNBRQ")


def is_fen(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and _FEN.fullmatch(value) is not None


def ply_of(fen: str) -> int:
    fields = fen.split(" ")
    move_number = int(fields[5]) if len(fields) == 6 else 1
    return 2 * (move_number - 1) + (fields[1] == "b")


def phase_of(fen: str) -> str:
    """The phase of the game, by the rule that legality's records follow."""
    placement = fen.partition(" ")[0]
    if len(placement) - len(placement.translate(_WITHOUT_PIECES)) <= _ENDGAME_PIECES:
        return "endgame"
    return "opening" if ply_of(fen) < _OPENING_PLIES else "middlegame"


def piece_at(fen: str, square: str) -> str:
    """The capital letter of the piece on a square, or a space."""
    rank = fen.partition(" ")[0].split("/")[8 - int(square[1])]
    spelt_out = re.sub(r"\d", lambda digit: " " * int(digit[0]), rank).ljust(8)
    return spelt_out["abcdefgh".index(square[0])].upper()


# Fields that the records leave out, because the position tells them.
_FROM_THE_POSITION = {"ply": ply_of, "phase": phase_of}


def has_verdicts(measurement: Measurement) -> bool:
    """Whether its items pass or fail, and are not just larger or smaller."""
    return measurement.scale != "number" and measurement.higher_is_better is not None


def failed(measurement: Measurement, item: Item) -> bool | None:
    """Whether an item failed: a case by missing any credit, and a game by being lost."""
    if not has_verdicts(measurement):
        return None
    if measurement.scale != "rate":
        return item.value < 0.5
    return item.value < 1 if measurement.higher_is_better else item.value > 0


def field_of(item: Item, field: str) -> Any:
    if field in item.evidence:
        return item.evidence[field]
    fen = item.evidence.get("fen")
    if field in _FROM_THE_POSITION and is_fen(fen):
        return _FROM_THE_POSITION[field](fen)
    return None


class IllegalAnswers:
    """Which answers the ``legality`` of a row found illegal. Other metrics' records do not say."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._legality = {
            (id(source.report), source.measurement.model): source
            for source in sources
            if source.measurement.metric == "legality"
            and source.measurement.records
            and source.measurement.value != 1
        }
        self._of = functools.cache(self._read)

    def _read(self, report: int, model: str) -> dict[tuple[object, object], object]:
        source = self._legality.get((report, model))
        illegal = (item.evidence for item in source.items() if not item.value) if source else ()
        return {(one.get("fen"), one.get("said")): one.get("verdict") for one in illegal}

    def in_item(self, source: Source, evidence: Mapping[str, Any]) -> dict[str, object]:
        """Why an item's answers are illegal, as evidence to add to it."""
        if not self._legality or "verdict" in evidence or not isinstance(evidence.get("fen"), str):
            return {}
        answers = {
            "illegal": (source.measurement.model, evidence.get("export", evidence.get("said"))),
            "source_illegal": (source.measurement.details.get("source"), evidence.get("source")),
        }
        causes = {
            name: self._of(id(source.report), model).get((evidence["fen"], said))
            for name, (model, said) in answers.items()
            if isinstance(model, str) and isinstance(said, str)
        }
        return {name: cause for name, cause in causes.items() if cause}


def browsable(source: Source, illegal: IllegalAnswers) -> list[Item]:
    """A row's items, with their phases, illegal answers and parts, such as themes."""
    items = source.items()
    memberships = _memberships(source, items) | _labels(source)
    found = []
    for item in items:
        more: dict[str, Any] = {split: ids.get(item.id, []) for split, ids in memberships.items()}
        if phase := field_of(item, "phase"):
            more["phase"] = phase
        more |= illegal.in_item(source, item.evidence)
        found.append(Item(item.id, item.value, item.group, {**item.evidence, **more}))
    return found


def _labels(source: Source) -> dict[str, dict[str, list[str]]]:
    """The items' labels that only the details give, as in ``{"theme": {id: "fork pin"}}``."""
    labels = shaped(dict[str, dict[str, str]], source.measurement.details.get("labels")) or {}
    return {
        field: {item: words.split() for item, words in by_item.items()}
        for field, by_item in labels.items()
    }


def _memberships(source: Source, items: Sequence[Item]) -> dict[str, dict[str, list[str]]]:
    """For each way of splitting that the evidence does not give: each item's parts, by its id."""
    by_split: dict[str, list[Source]] = {}
    for part in source.parts():
        if part.about.split and part.measurement.records:
            by_split.setdefault(part.about.split, []).append(part)
    memberships: dict[str, dict[str, list[str]]] = {}
    for split, parts in by_split.items():
        told = {str(item.evidence.get(split)) for item in items}
        if all(part.about.heading in told for part in parts):
            continue
        for part in parts:
            for item in part.items():
                memberships.setdefault(split, {}).setdefault(item.id, []).append(part.about.heading)
    return memberships


def with_their_whole(source: Source, illegal: IllegalAnswers) -> list[Item]:
    """A row's items, with what only the whole's records hold, such as a task's replies."""
    whole = source.whole()
    evidence = {item.id: item.evidence for item in browsable(whole, illegal)} if whole else {}
    return [
        dataclasses.replace(item, evidence={**evidence.get(item.id, {}), **item.evidence})
        for item in browsable(source, illegal)
    ]
