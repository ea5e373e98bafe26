"""Every item and game of a report, packed small enough to travel inside the page.

Each field of a measurement is a column, compressed by itself and stored once. So the positions,
which all rows and metrics share, cost their space once, and the page unpacks only what is opened.
"""

import base64
import gzip
import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_rukh._core.stats.intervals import is_binary
from pytest_rukh._render.items.browsing import IllegalAnswers, browsable, failed, has_verdicts
from pytest_rukh._render.items.caption import NO_DELIVERY, Telling, cause_of_failure, tell
from pytest_rukh._render.items.compared_answer import answer_of
from pytest_rukh._render.items.passages import placed_passages, short_fields
from pytest_rukh._render.items.prompt_parts import PromptLayout
from pytest_rukh._render.items.replays import replays
from pytest_rukh._render.sources import Source

MOST_BYTES = 50_000_000
ITEMS_IN_A_CHUNK = 500


@dataclass
class Entry:
    """One measurement, as the page's script finds it. Its columns are keys of `Packed.blobs`."""

    row: str
    metric: str
    title: str
    question: str
    unit: str
    n: int
    has_verdicts: bool
    private: bool
    whole: str | None
    left_out: bool = False
    counts_items: bool = False  # each is 0 or 1
    games: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)
    passages: list[str] = field(default_factory=list)


class Packed:
    def __init__(self, sources: Sequence[Source]) -> None:
        self.blobs: dict[str, str] = {}
        self.entries: dict[Source, Entry] = {}
        self._size = 0
        self._illegal = IllegalAnswers(sources)
        recorded = [source for source in sources if source.measurement.records]
        for source in sorted(recorded, key=lambda source: source.about.role != "score"):
            self._add(source)

    def _add(self, source: Source) -> None:
        """Packs a measurement whole, or past the limit not at all: no list is silently short."""
        entry = self.entries[source] = _entry(source)
        blobs_before, size_before = len(self.blobs), self._size
        if self._size < MOST_BYTES:
            self._fill(entry, source)
        if self._size >= MOST_BYTES:
            self.blobs = dict(list(self.blobs.items())[:blobs_before])
            self._size = size_before
            self.entries[source] = _entry(source, left_out=True)

    def _fill(self, entry: Entry, source: Source) -> None:
        if games := replays(source):
            entry.games = self._keep([replay.model_dump() for replay, _ in games])
            return
        items = browsable(source, self._illegal)
        columns: dict[str, Sequence[Any]] = {
            "id": [str(item.id) for item in items],
            "value": [item.value for item in items],
            "failed": [failed(source.measurement, item) for item in items],
        }
        tellings = [tell(source.measurement, item) for item in items]
        for name in Telling._fields:
            columns[name] = [getattr(telling, name) for telling in tellings]
        columns["answer"] = list(map(answer_of, items, tellings))
        entry.n, entry.counts_items = len(items), is_binary(columns["value"])
        entry.columns = {name: self._keep(column) for name, column in columns.items()}

        fields = [short_fields(item.evidence) for item in items]
        for item, own in zip(items, fields, strict=True):
            if own.get("fault") == NO_DELIVERY:  # the filter tells its causes apart, as cards do
                own["fault"] = cause_of_failure(item.evidence)
        for name in dict.fromkeys(name for own in fields for name in own):
            entry.fields[name] = self._keep([_plain(own.get(name)) for own in fields])

        layout = PromptLayout.of(source)
        texts = [placed_passages(item.evidence, layout) for item in items]
        if any(texts):
            starts = range(0, len(texts), ITEMS_IN_A_CHUNK)
            entry.passages = [self._keep(texts[at : at + ITEMS_IN_A_CHUNK]) for at in starts]

    def _keep(self, content: Sequence[Any]) -> str:
        text = json.dumps(content, separators=(",", ":")).encode()
        key = hashlib.sha256(text).hexdigest()[:16]
        if key not in self.blobs:
            self.blobs[key] = base64.b64encode(gzip.compress(text, 4, mtime=0)).decode()
            self._size += len(self.blobs[key])
        return key


def _plain(value: Any) -> Any:
    """A value for a browser, whose JSON has no NaN, and without a float's last digits."""
    if not isinstance(value, float):
        return value
    return float(f"{value:.6g}") if math.isfinite(value) else str(value)


def _entry(source: Source, *, left_out: bool = False) -> Entry:
    measurement, whole = source.measurement, source.whole()
    return Entry(
        row=source.label,
        metric=measurement.metric,
        title=source.about.title,
        question=source.about.question,
        unit=measurement.unit or "items",
        n=measurement.n or 0,
        has_verdicts=has_verdicts(measurement),
        private=source.report.private,
        whole=whole.measurement.metric if whole else None,
        left_out=left_out,
    )
