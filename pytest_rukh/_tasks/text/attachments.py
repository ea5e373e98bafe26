"""A case names its document and images by their files, which lie beside it."""

import base64
import logging
import mimetypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import InputError, first_line, import_extra
from pytest_rukh._core.files import read_text
from pytest_rukh._core.hub import beside

MAX_IMAGE_BYTES = 20_000_000
MAX_PDF_BYTES = 50_000_000


class Attachments:
    """Reads each document once, however many cases ask about it."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._documents: dict[str, str] = {}

    def of(self, entry: Mapping[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if entry.get("document") is not None:
            if (name := str(entry["document"])) not in self._documents:
                self._documents[name] = _document(beside(self._file, name))
            found["document"] = self._documents[name]
        if images := entry.get("images"):
            found["images"] = [
                self._image(one if isinstance(one, dict) else {"file": one})
                for one in (images if isinstance(images, list) else [images])
            ]
        return found

    def _image(self, given: dict[str, Any]) -> dict[str, Any]:
        path = beside(self._file, str(given.get("file")))
        kind = mimetypes.guess_type(path)[0] or ""
        is_image = path.is_file() and kind.startswith("image/")
        if not is_image or path.stat().st_size > MAX_IMAGE_BYTES:
            raise InputError(f"{path}: expected an image file of up to {MAX_IMAGE_BYTES:,} bytes")
        content = base64.b64encode(path.read_bytes()).decode()
        return given | {"url": f"data:{kind};base64,{content}"}


def _document(path: Path) -> str:
    if path.suffix.lower() != ".pdf":
        return read_text(path)
    pypdf = import_extra("pypdf", "pdf")
    logging.getLogger("pypdf").addHandler(logging.NullHandler())
    try:
        if path.stat().st_size > MAX_PDF_BYTES:
            raise ValueError(f"it is over {MAX_PDF_BYTES:,} bytes")
        text = "\n\n".join(page.extract_text() for page in pypdf.PdfReader(path).pages)
    except Exception as error:  # pypdf lets many kinds through on a damaged file
        raise InputError(f"{path}: not readable as a PDF: {first_line(error)}") from None
    if not text.strip():
        raise InputError(f"{path}: holds no text; if it is a scan, give its pages as `images`")
    return text
