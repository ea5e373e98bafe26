"""Fingerprints of values and files."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def path_sha256(path: Path) -> str:
    """The hash of a file, or of the names and contents of all the files in a folder."""
    if path.is_file():
        return file_sha256(path)
    return digest({str(file.relative_to(path)): file_sha256(file) for file in files_under(path)})


def files_under(path: Path) -> list[Path]:
    return sorted(walk(path)) if path.is_dir() else [path]


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Its files, also behind symbolic links, but for hidden ones and Python's bytecode."""
    if (real := folder.resolve()) in above:
        return
    for entry in folder.iterdir():
        if entry.name.startswith(".") or entry.name == "__pycache__":
            continue
        if entry.is_dir():
            yield from walk(entry, above | {real})
        elif entry.is_file():
            yield entry


def stamp(path: Path) -> list[object]:
    """A value that changes with the content, without reading it. No tool can set ctime back."""
    statuses = ((file, file.stat()) for file in files_under(path))
    return [[str(file), s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino] for file, s in statuses]


def hash_if_a_file(setting: object) -> object:
    """A setting, or the hash of the file that it names: a path is one machine's."""
    if isinstance(setting, str) and os.path.isabs(setting) and os.path.isfile(setting):
        return path_sha256(Path(setting))[:16]
    return setting
