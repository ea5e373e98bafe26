"""Fingerprints of values and files."""

import hashlib
import json
from pathlib import Path


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def files_under(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file() and not any(p[0] == "." or p == "__pycache__" for p in _parts(file, path))
    )


def _parts(file: Path, root: Path) -> tuple[str, ...]:
    return file.relative_to(root).parts


def stamp(path: Path) -> list[object]:
    """Changes whenever the content does, without reading it. No tool can set ctime back."""
    statuses = ((file, file.stat()) for file in files_under(path))
    return [[str(file), s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino] for file, s in statuses]
