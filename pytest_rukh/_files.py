"""Reading text and JSON whole, with errors that name the place, and writing all or nothing."""

import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_rukh._errors import InputError, first_line

MAX_BYTES = 200_000_000


def read_text(path: Path, *, max_bytes: int = MAX_BYTES, newline: str | None = None) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: over {max_bytes:,} bytes")
        with path.open(encoding="utf-8-sig", newline=newline) as file:
            return file.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


def _parsed(text: str, path: Path, line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause, line = f"{error.msg} at column {error.colno}", line + error.lineno - 1
    except (ValueError, RecursionError) as error:
        cause = first_line(error)
    raise InputError(f"{path}:{line}: not readable as JSON: {cause}")


def read_json(path: Path) -> Any:
    return _parsed(read_text(path), path)


def read_json_object(path: Path) -> dict[str, Any]:
    if not isinstance(content := read_json(path), dict):
        raise InputError(f"{path}: expected one JSON object")
    return content


def read_json_lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object with its place in the file, which may also be one JSON list of them."""
    entries: Iterator[tuple[str, Any]]
    if (text := read_text(path)).lstrip().startswith("["):
        entries = ((f"{path}: item {n}", one) for n, one in enumerate(_parsed(text, path), 1))
    else:
        lines = ((n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip())
        entries = ((f"{path}:{n}", _parsed(line, path, n)) for n, line in lines)
    for place, entry in entries:
        if not isinstance(entry, dict):
            raise InputError(f"{place}: expected a JSON object")
        yield place, entry


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        aside.write_bytes(content)
        os.replace(aside, path)
    finally:
        aside.unlink(missing_ok=True)
