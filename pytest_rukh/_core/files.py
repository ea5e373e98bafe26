"""Reading text and JSON, compressed or not, with errors that name the place; writing safely."""

import contextlib
import functools
import gzip
import itertools
import json
import os
import re
import uuid
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import zstandard

from pytest_rukh._core.errors import InputError, first_line
from pytest_rukh._core.store.hashing import digest, stamp

MAX_BYTES, _HEAD_BYTES = 200_000_000, 1_000_000
UTF_8, WESTERN, _BOM = "utf-8", "sloppy-windows-1252", "\ufeff"
OPENERS: dict[str, Any] = {".gz": gzip.open, ".zst": zstandard.open}
ParseFloat = Callable[[str], object]
_HIGH_SURROGATE = range(0xD8, 0xDC)  # its first byte, in big-endian UTF-16
_UNDECODED = re.compile("[\udc80-\udcff]")


class Located(NamedTuple):
    """One object or table line of a file. ``place`` is as in ``a.csv:3`` or ``a.json: item 3``."""

    place: str
    values: dict[str, Any]


def format_of(path: Path) -> str:
    """The suffix under any compression: ``.pgn`` for ``Games.PGN.zst``."""
    return (Path(path.stem) if path.suffix.lower() in OPENERS else path).suffix.lower()


def encoding_of(path: Path) -> str:
    """A file's encoding: UTF-8, UTF-16, or Excel's Western one. Users must name any other."""
    return _encoding_of(path, os.path.isfile(path) and digest(stamp(path)))


@functools.lru_cache
def _encoding_of(path: Path, _stamp: object) -> str:
    import ftfy

    with _opened(path, "rb") as stream:
        head = stream.read(_HEAD_BYTES)
        whole_characters = head[: _last_boundary(head)] if stream.read(1) else head
        return ftfy.guess_bytes(whole_characters)[1].removesuffix("-variants")


def _last_boundary(head: bytes) -> int:
    """Where a cut splits no character: after an ASCII byte, and after a whole unit of UTF-16."""
    for end in range(len(head), 0, -2):
        if head[end - 1] < 0x80 and head[end - 2] not in _HIGH_SURROGATE:
            return end
    return 0


@contextlib.contextmanager
def _opened(path: Path, mode: str, **how: str | None) -> Iterator[Any]:
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, mode, **how) as stream:
            yield stream
    except (OSError, EOFError, UnicodeError, zlib.error, zstandard.ZstdError) as error:
        cause = getattr(error, "strerror", None) or f"cannot be read: {error}"
        raise InputError(f"{path}: {cause}") from None


def _not_text(path: Path, line: int, encoding: str) -> InputError:
    advice = "save it as UTF-8, or give a file of data its `encoding`"
    return InputError(f"{path}:{line}: not {encoding.upper()} text; {advice}")


def read_text(
    path: Path,
    encoding: str | None = UTF_8,
    *,
    max_bytes: int = MAX_BYTES,
    newline: str | None = None,
) -> str:
    """A file's text. An ``encoding`` of None stands for `encoding_of`, here and below."""
    encoding = encoding or encoding_of(path)
    with _opened(path, "rt", encoding=encoding, errors="surrogateescape", newline=newline) as file:
        if path.stat().st_size > max_bytes or len(text := file.read(max_bytes + 1)) > max_bytes:
            raise InputError(f"{path}: over {max_bytes:,} bytes")
    if not text.isascii() and (found := _UNDECODED.search(text)):
        raise _not_text(path, text.count("\n", 0, found.start()) + 1, encoding)
    return str(text.removeprefix(_BOM))


def read_lines(
    path: Path,
    encoding: str | None = None,
    *,
    errors: str = "surrogateescape",
    max_line: int = MAX_BYTES,
    max_chars: float = MAX_BYTES,
) -> Iterator[str]:
    """A file's lines, read as they are asked for. By default, a byte that is no text is refused."""
    encoding, number, chars = encoding or encoding_of(path), 0, 0
    with _opened(path, "rt", encoding=encoding, errors=errors) as stream:
        while line := stream.readline(max_line + 1):
            number, chars = number + 1, chars + len(line)
            if len(line) > max_line:
                raise InputError(f"{path}:{number}: line over {max_line:,} characters")
            if chars > max_chars:
                raise InputError(f"{path}: over {max_chars:,} characters")
            if "\0" in line:  # old programs pad the end of a file with these
                line = line.rstrip("\0\x1a\n") + "\n"
            if "\0" in line:
                raise InputError(f"{path}:{number}: a NUL, as in UTF-16; save the file as UTF-8")
            if not line.isascii() and _UNDECODED.search(line):
                raise _not_text(path, number, encoding)
            yield line if number > 1 else line.removeprefix(_BOM)


def _parsed(text: str, path: Path, parse_float: ParseFloat, line: int = 1) -> Any:
    try:
        return json.loads(text, parse_float=parse_float)
    except json.JSONDecodeError as error:
        cause, line = f"{error.msg} at column {error.colno}", line + error.lineno - 1
    except (ValueError, RecursionError) as error:
        cause = first_line(error)
    raise InputError(f"{path}:{line}: not readable as JSON: {cause}")


def read_json(path: Path, parse_float: ParseFloat = float, encoding: str | None = UTF_8) -> Any:
    return _parsed(read_text(path, encoding), path, parse_float)


def read_json_object(path: Path) -> dict[str, Any]:
    content = read_json(path)
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected one JSON object")
    return content


def read_json_lines(
    path: Path, parse_float: ParseFloat = float, encoding: str | None = None
) -> Iterator[Located]:
    """Each object of a file of JSON Lines, or of one JSON list."""
    for place, entry in _entries(path, parse_float, encoding):
        if not isinstance(entry, dict):
            raise InputError(f"{place}: expected a JSON object")
        yield Located(place, entry)


def _entries(
    path: Path, parse_float: ParseFloat, encoding: str | None
) -> Iterator[tuple[str, Any]]:
    lines = (one for one in enumerate(read_lines(path, encoding), 1) if one[1].strip())
    first = list(itertools.islice(lines, 1))
    if first and first[0][1].lstrip().startswith("["):
        for number, entry in enumerate(read_json(path, parse_float, encoding), 1):
            yield f"{path}: item {number}", entry
        return
    for number, line in itertools.chain(first, lines):
        yield f"{path}:{number}", _parsed(line.rstrip(), path, parse_float, number)


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        aside.write_bytes(content)
        os.replace(aside, path)
    finally:
        aside.unlink(missing_ok=True)


def refuse_to_replace(path: Path, ours: bytes) -> None:
    """Raises if there is a file at the path that does not match the pattern ``ours``."""
    if path.exists() and not (path.is_file() and re.search(ours, path.read_bytes())):
        advice = "choose another place, or move it away"
        raise InputError(f"{path} would be overwritten, and pytest-rukh did not write it; {advice}")
