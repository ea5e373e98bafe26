"""The lines and tables of chess files, which may be of any length, and their heads on the Hub."""

import functools
import io
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO, Any

from pytest_rukh._core import hub
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import OPENERS, Located, format_of, read_lines, write_atomically
from pytest_rukh._core.hub import HUB_SCHEME
from pytest_rukh._core.store.disk import cache_folder
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.tables import TABLES, BareLayout, read_table

MAX_LINE_CHARS = 1_000_000
_KEPT = "backslashreplace"  # so that two garbled names stay two
_BLOCK_BYTES = 1 << 20


def chess_lines(path: Path, encoding: str | None = None, errors: str = _KEPT) -> Iterator[str]:
    """A file's lines. Moves are ASCII, so a stray byte can garble a name but not a move."""
    return read_lines(path, encoding, errors=errors, max_line=MAX_LINE_CHARS, max_chars=math.inf)


def is_table(path: Path, headings: Collection[str], encoding: str | None = None) -> bool:
    """Whether a file is a table. A ``.txt`` is if it has one of the ``headings`` between tabs."""
    if format_of(path) != ".txt":
        return format_of(path) in (*TABLES, ".parquet")
    head = itertools.islice(chess_lines(path, encoding), 20)
    return any(_column(cell[:40]) in headings for line in head for cell in line.split("\t"))


def bare_layout(columns: list[str], fits: Callable[[list[str]], bool]) -> BareLayout:
    """A table without a header, which starts at the first line that ``fits``."""
    return BareLayout(columns, lambda head: next((n for n, c in enumerate(head) if fits(c)), None))


@functools.lru_cache(maxsize=1024)
def _column(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def chess_table(
    path: Path,
    required: Collection[str],
    bare: BareLayout | None = None,
    encoding: str | None = None,
    optional: Collection[str] = (),
) -> Iterator[Located]:
    """Each line, as ``line 3`` or ``row 3``, under names of lower-case letters and digits."""
    lines = functools.partial(chess_lines, encoding=encoding)
    for place, given in read_table(path, [*required, *optional], bare, key=_column, lines=lines):
        values = {_column(name): value for name, value in given.items()}
        if len(values) < len(given):  # Lichess has a puzzle's `Moves` beside its game's `moves`
            values |= {_column(name): given[name] for name in given if name != name.lower()}
        if missing := sorted(set(required) - values.keys()):
            raise InputError(f"{path}: no column {', '.join(missing)} in its header")
        within = place.removeprefix(f"{path}:").strip()
        yield Located(f"line {within}" if within.isdecimal() else within, values)


def data_file(source: str, pool: int) -> Path:
    """A local file of the data. It has one record past the pool, to show that there were more."""
    if not source.startswith(HUB_SCHEME) or format_of(Path(source)) not in (".pgn", ".parquet"):
        return hub.local_path(source)
    source = hub.pinned(source)
    name = Path(source)
    unpacked = name.stem if name.suffix.lower() in OPENERS else name.name
    path = cache_folder() / "heads" / digest([source, pool])[:16] / unpacked
    if not path.exists():
        from huggingface_hub import HfFileSystem

        with (
            hub.hub_errors(f"fetching {source}"),
            HfFileSystem().open(source, block_size=_BLOCK_BYTES) as remote,
        ):
            is_pgn = format_of(name) == ".pgn"
            head = _pgn(remote, name, pool + 1) if is_pgn else _parquet(remote, pool + 1)
        write_atomically(path, head)
    return path


def _pgn(remote: IO[bytes], name: Path, games: int) -> bytes:
    opener, lines = OPENERS.get(name.suffix.lower()), []
    for line in io.BufferedReader(opener(remote, "rb")) if opener else remote:
        if line.startswith(b"[Event "):
            games -= 1
        if games < 0:
            break
        lines.append(line)
    return b"".join(lines)


def _parquet(remote: IO[bytes], rows: int) -> bytes:
    from pyarrow import parquet

    file = parquet.ParquetFile(remote, buffer_size=_BLOCK_BYTES, pre_buffer=False)
    head = io.BytesIO()
    with parquet.ParquetWriter(head, file.schema_arrow) as writer:
        for batch in file.iter_batches(2000):
            writer.write_batch(batch)
            splits: list[Any] = batch["split"].to_pylist() if "split" in batch.schema.names else []
            rows -= len(batch) - splits.count("train")
            if rows <= 0:
                break
    return head.getvalue()
