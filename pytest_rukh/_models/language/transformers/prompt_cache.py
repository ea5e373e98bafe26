"""Reading many prompts at once, without reading again what an earlier one began with."""

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

from torch import Tensor

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._models.language.transformers.attention import KeyValues, Token, our_attention

_COLUMNS_A_STEP = 64
_LONGEST_GUESS = 512  # few replies use the whole of a larger limit
R = TypeVar("R", bound="Reader")


class Sizes(NamedTuple):
    """How much is done at once. It moves logits in their last digits, so ``-n`` never sets it."""

    rows: int  # texts
    held_tokens: int  # in all rows together
    tokens_a_pass: int
    logits_a_pass: int
    idle_rows: int  # see `KeyValues`


class Step(NamedTuple):
    """A token to read. A reader's steps are numbered from 1, and 0 is the end of its prompt."""

    after: int
    token: int


class Reader(Protocol):
    """What asks for logits after a prompt, along one way or several, until it has no steps."""

    @property
    def tokens(self) -> list[int]:
        """Of the prompt."""

    def next_steps(self, advised: int) -> list[Step]: ...

    def receive(self, step: int, logits: Tensor) -> None: ...


def logits_for(readers: Sequence[Reader], logits: Tensor) -> Sequence[Any]:
    """Each one's logits on the CPU. One that ``takes_the_best`` is sent that token alone."""
    if logits.is_cpu or not all(getattr(one, "takes_the_best", False) for one in readers):
        return logits.cpu().unbind()
    if not logits.amax(-1).lt(math.inf).all():
        raise MeasurementError("the model gave NaN or infinite logits")
    return logits.argmax(-1).tolist()


@dataclass
class _Row:
    """``line`` is what its first columns hold: the prompt, and then any steps that don't branch."""

    prompt: list[int] = field(default_factory=list)
    line: list[int] = field(default_factory=list)
    steps: list[Token] = field(default_factory=list)
    logits: Tensor | None = None  # after the prompt
    used_at: int = 0


class _Asked(NamedTuple):
    token: Token
    step: int | None = None  # None where nobody needs its logits


class PromptCache:
    """The keys and values of recent prompts. They change the rounding, so it lasts one job."""

    def __init__(self, model: Any, sizes: Sizes) -> None:
        self._model, self._sizes = model, sizes
        self._table = KeyValues(model, sizes.idle_rows)
        self._rows: list[_Row] = []
        self._stem: list[int] = []
        self._calls = 0

    @property
    def bytes_a_token(self) -> int:
        return self._table.bytes // (self._table.rows * self._table.columns)

    def begin_with(self, stem: list[int]) -> None:
        """Every prompt will be this and more. For a cache that is still empty."""
        table = self._table
        table.resize([], 1, len(stem))
        with our_attention(self._model):
            for asked in self._passes([_Asked(Token(id, 0, n + 1)) for n, id in enumerate(stem)]):
                table.logits([one.token for one in asked], [])
        self._stem = stem
        self._table = KeyValues(self._model, self._sizes.idle_rows, table)

    def serve(self, readers: Sequence[Reader], likely_steps: int) -> None:
        """A reader that is done makes way for another, in an order that the prompts alone fix."""
        waiting = sorted((one.tokens[len(self._stem) :], n) for n, one in enumerate(readers))
        longest = max(len(prompt) for prompt, _ in waiting)
        self._make_room(len(readers), longest + min(likely_steps, _LONGEST_GUESS))
        self._calls += 1
        seated: dict[int, Reader] = {}
        with our_attention(self._model):
            while waiting or seated:
                advised = max(2, self._sizes.logits_a_pass // 4 // max(len(seated), 1))
                asked = {row: self._steps(row, reader, advised) for row, reader in seated.items()}
                seated = {row: reader for row, reader in seated.items() if asked[row]}
                free = [row for row in range(len(self._rows)) if row not in seated]
                for row, prompt, number in self._matched(free, waiting):
                    reader = seated[row] = readers[number]
                    asked[row] = self._begun(row, prompt, reader) + self._steps(row, reader, 2)
                self._read([one for row in sorted(asked) for one in asked[row]], seated)

    def _make_room(self, readers: int, columns: int) -> None:
        """As rows grow longer there are fewer, and those that were used last are kept."""
        columns = max(self._table.columns, _rounded_up(columns))
        fit = (self._sizes.held_tokens - len(self._stem)) // columns
        rows = max(1, min(max(readers, len(self._rows)), fit, self._sizes.rows))
        if columns == self._table.columns and rows <= len(self._rows):
            return
        kept = sorted(range(len(self._rows)), key=lambda row: -self._rows[row].used_at)[:rows]
        self._table.resize(kept, rows, columns)
        self._rows = [self._rows[row] for row in kept] + [_Row() for _ in range(rows - len(kept))]

    def _matched(
        self, free: list[int], waiting: list[tuple[list[int], int]]
    ) -> Iterator[tuple[int, list[int], int]]:
        """Takes for each row the waiting prompt that it holds most of: a neighbour, once sorted."""

        def best_for(row: int) -> tuple[int, int]:
            held = self._rows[row].prompt
            if not held:  # far apart, so that each row follows a game of its own
                return 0, len(waiting) * row // len(self._rows)
            after = bisect.bisect_left(waiting, (held, 0))
            near = range(max(after - 1, 0), min(after + 1, len(waiting)))
            return max((_shared(held, waiting[index][0]), index) for index in near)

        if not waiting:
            return
        for row in sorted(free, key=lambda row: -best_for(row)[0]):
            if waiting:
                yield row, *waiting.pop(best_for(row)[1])

    def _begun(self, row: int, prompt: list[int], reader: Reader) -> list[_Asked]:
        before, end = self._rows[row], Token(prompt[-1], row, len(prompt))
        self._rows[row] = _Row(prompt, list(prompt), [end], used_at=self._calls)
        if prompt == before.prompt and before.logits is not None:
            self._rows[row].logits = before.logits
            reader.receive(0, before.logits.clone())
            return []
        unread = range(_shared(before.line, prompt), len(prompt) - 1)
        return [*(_Asked(Token(prompt[at], row, at + 1)) for at in unread), _Asked(end, 0)]

    def _steps(self, number: int, reader: Reader, advised: int) -> list[_Asked]:
        row, asked = self._rows[number], []
        for step in reader.next_steps(advised):
            parent, column = row.steps[step.after], row.steps[-1].column + 1
            if column == parent.sees:
                token = Token(step.token, number, column + 1)
                row.line.append(step.token)
            else:
                token = Token(step.token, number, parent.sees, (*parent.branch, column))
            asked.append(_Asked(token, len(row.steps)))
            row.steps.append(token)
        return asked

    def _read(self, asked: list[_Asked], seated: dict[int, Reader]) -> None:
        table, columns = self._table, max((one.token.column + 1 for one in asked), default=0)
        if columns > table.columns:
            table.resize(range(table.rows), table.rows, _rounded_up(columns))
        for batch in self._passes(asked):
            wanted = {index: one.step for index, one in enumerate(batch) if one.step is not None}
            found = table.logits([one.token for one in batch], list(wanted))
            delivered = logits_for([seated[batch[index].token.row] for index in wanted], found)
            for (index, step), logits in zip(wanted.items(), delivered, strict=True):
                row = batch[index].token.row
                if step == 0 and isinstance(logits, Tensor):
                    self._rows[row].logits = logits.clone()
                seated[row].receive(step, logits)

    def _passes(self, asked: list[_Asked]) -> Iterator[list[_Asked]]:
        batch: list[_Asked] = []
        logits = 0
        for one in asked:
            if len(batch) == self._sizes.tokens_a_pass or logits == self._sizes.logits_a_pass:
                yield batch
                batch, logits = [], 0
            batch.append(one)
            logits += one.step is not None
        if batch:
            yield batch


def by_stem(readers: Sequence[R]) -> list[list[R]]:
    """In groups that each have a long stem, such as one subject's examples, and then the rest."""
    groups: list[list[R]] = []
    for reader in sorted(readers, key=lambda reader: reader.tokens):
        first = groups[-1][0].tokens if groups else []
        if _shared(first, reader.tokens) < max(_COLUMNS_A_STEP, len(first) // 4):
            groups.append([])
        groups[-1].append(reader)
    rest = [group[0] for group in groups if len(group) == 1]
    return [group for group in groups if len(group) > 1] + ([rest] if rest else [])


def stem_of(prompts: Sequence[list[int]]) -> list[int]:
    """What they all begin with, if that is enough of them to be worth holding apart."""
    length = _shared(min(prompts), max(prompts))
    if len(prompts) < 2 or 4 * length < max(map(len, prompts)):
        return []
    return prompts[0][: min(length, min(map(len, prompts)) - 1)]


def _shared(a: list[int], b: list[int]) -> int:
    if b[: len(a)] == a:
        return len(a)
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(b))


def _rounded_up(columns: int) -> int:
    return -(-columns // _COLUMNS_A_STEP) * _COLUMNS_A_STEP
