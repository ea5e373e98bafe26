"""One result as a file: compressed JSON behind a checksum of its name and content."""

import contextlib
import hashlib
import json
import os
import zlib
from pathlib import Path
from typing import Any

from pytest_rukh._core.files import write_atomically

_CHECKSUM_BYTES = 32


def _checksum(path: Path, body: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + body).digest()


def write_entry(path: Path, value: object) -> None:
    body = zlib.compress(json.dumps(value, allow_nan=False).encode(), 1)
    write_atomically(path, _checksum(path, body) + body)


def read_entry(path: Path, missing: object = None, *, touch: bool = False) -> Any:
    """A damaged or misplaced entry counts as missing. ``touch`` tells `prune` that it is in use."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return missing
    if touch:
        with contextlib.suppress(OSError):
            os.utime(path)
    checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return json.loads(zlib.decompress(body)) if checksum == _checksum(path, body) else missing
