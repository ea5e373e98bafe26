"""``pytest-rukh prune``: shrinks the store."""

import contextlib
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.store.disk import DEFAULT_STORE, FORMAT, read_entry

_FOLDERS = (f"v{FORMAT}", "unfinished")
_A_NAME = "[0-9a-f]" * 64
_DAY_S = 86_400
_NOT_OURS = object()


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--store", type=Path, default=Path(DEFAULT_STORE), metavar="DIR")
    add("--older-than", type=float, default=30, metavar="DAYS", help="since it was last used")
    add("--errors", action="store_true", help="only the kept replies that could not be scored")


def run(options: Namespace) -> None:
    if not options.store.is_dir():
        raise InputError(f"{options.store}: there is no store here; name one with --store")
    since, sizes = time.time() - options.older_than * _DAY_S, []
    for file in _files(options.store, _A_NAME):
        status = file.stat()
        if not options.errors and status.st_mtime > since:
            continue
        entry = read_entry(file, _NOT_OURS)  # its checksum shows that a run wrote it
        is_an_error = isinstance(entry, dict) and entry.get("completion", {}).get("fault")
        if entry is not _NOT_OURS and (is_an_error or not options.errors):
            file.unlink()
            sizes.append(status.st_size)
    for lock in _files(options.store, f"{_A_NAME}.lock"):
        if not lock.stat().st_size and not lock.with_suffix("").exists():
            with contextlib.suppress(Timeout), FileLock(lock, blocking=False):
                lock.unlink()
    print(f"Removed {len(sizes):,} entries, {sum(sizes) / 1e6:,.1f} MB.")


def _files(store: Path, name: str) -> Iterator[Path]:
    return (file for folder in _FOLDERS for file in list((store / folder).rglob(name)))
