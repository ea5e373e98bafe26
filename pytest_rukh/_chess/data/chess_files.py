"""The lines and tables of chess files, which may be of any length."""

import functools
import math
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import Located, read_lines
from pytest_rukh._core.tables import BareLayout, read_table

MAX_LINE_CHARS = 1_000_000


def chess_lines(path: Path) -> Iterator[str]:
    """Moves are ASCII, so a name in another encoding can be garbled but a move cannot."""
    return read_lines(path, errors="replace", max_line=MAX_LINE_CHARS, max_chars=math.inf)


def bare_layout(columns: list[str], fits: Callable[[list[str]], bool]) -> BareLayout:
    """A table without a header, which starts at the first line that ``fits``."""
    return BareLayout(columns, lambda head: next((n for n, c in enumerate(head) if fits(c)), None))


@functools.lru_cache(maxsize=1024)
def _column(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def chess_table(
    path: Path, required: Collection[str], bare: BareLayout | None = None
) -> Iterator[Located]:
    """Each line, as ``line 3`` or ``row 3``, under names of lower-case letters and digits."""
    for place, given in read_table(path, required, bare, key=_column, lines=chess_lines):
        values = {_column(name): value for name, value in given.items()}
        if missing := sorted(set(required) - values.keys()):
            raise InputError(f"{path}: no column {', '.join(missing)} in its header")
        within = place.removeprefix(f"{path}:").strip()
        yield Located(f"line {within}" if within.isdecimal() else within, values)
