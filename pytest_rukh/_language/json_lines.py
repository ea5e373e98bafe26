"""JSON and JSON Lines files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_rukh._errors import InputError, first_line

MAX_BYTES = 200_000_000


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: over {MAX_BYTES:,} bytes")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save the file as UTF-8") from None


def _parsed(text: str, place: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: not readable as JSON: {first_line(error)}") from None


def read_json(path: Path) -> Any:
    return _parsed(read_text(path), path)


def read_json_lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object with its place in the file."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            if not isinstance(entry := _parsed(line, place := f"{path}:{number}"), dict):
                raise InputError(f"{place}: expected one JSON object a line")
            yield place, entry
