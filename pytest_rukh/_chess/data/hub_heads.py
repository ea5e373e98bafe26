"""Fetching only the head of a large file of games or puzzles from the Hub."""

import io
from pathlib import Path
from typing import IO, Any

from pytest_rukh._core import hub
from pytest_rukh._core.files import OPENERS, format_of, write_atomically
from pytest_rukh._core.hub import HUB_SCHEME
from pytest_rukh._core.store.disk import cache_folder
from pytest_rukh._core.store.hashing import digest

_BLOCK_BYTES = 1 << 20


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
