"""A measurement's games, to be replayed.

The records hold the moves. The PGN beside them holds the names, the SAN and the illegal attempts.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from pytest_rukh._render.detail_shapes import shaped
from pytest_rukh._render.sources import Source

_TAG = re.compile(r'(?m)^\[(\w+) "(.*)"\]$')
_WORD = re.compile(r"\{[^}]*\}|\S+")
_NOT_A_MOVE = re.compile(r"\d+\.+|1-0|0-1|1/2-1/2|\*")
_RESULTS = {1.0: "1–0", 0.5: "½–½", 0.0: "0–1"}


class ShownAttempt(BaseModel):
    """An illegal attempt at a move, or a language model's whole reply."""

    ply: int
    text: str
    verdict: str
    reasoning: str = ""


class _Sheet(BaseModel):
    moves: str
    start: str | None
    colour: Literal["white", "black"]
    score: float
    ending: str
    rescued_plies: list[int]
    refused: list[ShownAttempt] = []
    replies: list[ShownAttempt] = []


class Replay(BaseModel):
    """A game for the arena. ``colour`` is the measured side's, and plies count from 0."""

    item: str
    colour: str
    against: str
    result: str
    outcome: str
    ending: str
    start: str | None
    moves: list[str]
    san: list[str]
    rescued: list[int]
    comments: dict[int, str]
    replies: list[ShownAttempt]


class Written(NamedTuple):
    """One game of a PGN file that a run wrote. Its ``rescues`` are comments, by the ply."""

    text: str
    tags: dict[str, str]
    san: list[str]
    rescues: dict[int, str]


def written_games(source: Source) -> list[Written]:
    if not source.measurement.games:
        return []
    text = source.measurement.texts(source.folder or Path())[1] or ""
    return [_read(game) for game in re.split(r"(?m)^(?=\[Event )", text) if game.strip()]


def _read(text: str) -> Written:
    header, _, movetext = text.partition("\n\n")
    tags = {tag: re.sub(r"\\(.)", r"\1", value) for tag, value in _TAG.findall(header)}
    san: list[str] = []
    rescues = {}
    for word in _WORD.findall(movetext):
        if word.startswith("{rescued"):
            rescues[len(san) - 1] = word.strip("{}")
        elif not word.startswith("{") and not _NOT_A_MOVE.fullmatch(word):
            san.append(word)
    return Written(text, tags, san, rescues)


def _sheets(source: Source) -> Iterator[tuple[str, _Sheet]]:
    """Each game's score sheet, with the id of its item, which may hold a pair of games."""
    for item in source.items():
        games = item.evidence.get("games", [item.evidence])
        for sheet in shaped(list[_Sheet], games) or ():
            yield item.id, sheet


def replays(source: Source) -> list[tuple[Replay, Written]]:
    written = written_games(source)
    sheets = list(_sheets(source)) if written else []
    if len(sheets) != len(written):
        return []
    return [
        (_replay(item, sheet, game), game)
        for (item, sheet), game in zip(sheets, written, strict=True)
    ]


def comments_on(
    plies: int, refused: Sequence[ShownAttempt], rescues: Mapping[int, str]
) -> dict[int, str]:
    """Every illegal attempt, by its ply. Those that forfeit the game are at a ply never played."""
    told: dict[int, list[str]] = {}
    for attempt in refused:
        outcome = "forfeit" if attempt is refused[-1] and attempt.ply == plies else "asked again"
        told.setdefault(attempt.ply, []).append(f"{outcome}, {attempt.verdict}: {attempt.text}")
    for ply, comment in rescues.items():
        told.setdefault(ply, []).append(comment)
    return {ply: "; ".join(comments) for ply, comments in told.items()}


def _replay(item: str, sheet: _Sheet, game: Written) -> Replay:
    is_white = sheet.colour == "white"
    side = "Black" if is_white else "White"
    against = game.tags.get(side, "?")
    if rating := shaped(float, game.tags.get(f"{side}Elo")):
        against += f" ({rating:.0f})"
    return Replay(
        item=item,
        colour=sheet.colour,
        against=against,
        result=_RESULTS.get(sheet.score if is_white else 1 - sheet.score, "*"),
        outcome={1.0: "won", 0.0: "lost"}.get(sheet.score, "drew"),
        ending=sheet.ending,
        start=sheet.start,
        moves=sheet.moves.split(),
        san=game.san,
        rescued=sheet.rescued_plies,
        comments=comments_on(len(game.san), sheet.refused, game.rescues),
        replies=sheet.replies,
    )
