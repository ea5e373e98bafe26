"""Reading text and JSON whole, with errors that name the place, and writing all or nothing."""

import json
import os
import re
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import InputError, first_line

MAX_BYTES = 200_000_000
ParseFloat = Callable[[str], object]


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


def _parsed(text: str, path: Path, parse_float: ParseFloat, line: int = 1) -> Any:
    try:
        return json.loads(text, parse_float=parse_float)
    except json.JSONDecodeError as error:
        cause, line = f"{error.msg} at column {error.colno}", line + error.lineno - 1
    except (ValueError, RecursionError) as error:
        cause = first_line(error)
    raise InputError(f"{path}:{line}: not readable as JSON: {cause}")


def read_json(path: Path, parse_float: ParseFloat = float) -> Any:
    return _parsed(read_text(path), path, parse_float)


def read_json_object(path: Path) -> dict[str, Any]:
    content = read_json(path)
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected one JSON object")
    return content


def read_json_lines(
    path: Path, parse_float: ParseFloat = float
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object with its place in the file, which may also be one JSON list of them."""
    for place, entry in _entries(path, parse_float):
        if not isinstance(entry, dict):
            raise InputError(f"{place}: expected a JSON object")
        yield place, entry


def _entries(path: Path, parse_float: ParseFloat) -> Iterator[tuple[str, Any]]:
    text = read_text(path)
    if text.lstrip().startswith("["):
        for number, entry in enumerate(_parsed(text, path, parse_float), 1):
            yield f"{path}: item {number}", entry
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield f"{path}:{number}", _parsed(line, path, parse_float, number)


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        aside.write_bytes(content)
        os.replace(aside, path)
    finally:
        aside.unlink(missing_ok=True)


def refuse_to_replace(path: Path, ours: bytes) -> None:
    """For a file whose name the user did not choose. Our own files match the pattern ``ours``."""
    if path.exists() and not (path.is_file() and re.search(ours, path.read_bytes())):
        advice = "choose another folder, or move it away"
        raise InputError(f"{path} would be overwritten, and pytest-rukh did not write it; {advice}")
