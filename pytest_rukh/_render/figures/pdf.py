"""Figures as PDF, with their fonts embedded, for a paper."""

import io
from collections.abc import Sequence

from pytest_rukh._core.errors import InputError, import_extra
from pytest_rukh._render.figures.of_report import Figure


def as_pdf(figures: Sequence[Figure]) -> bytes:
    """A page for each, of the figure's own size."""
    if not figures:
        raise InputError("these rows and metrics give no figure")
    converter, writer = import_extra("vl_convert", "pdf"), import_extra("pypdf", "pdf").PdfWriter()
    for figure in figures:
        writer.append(io.BytesIO(converter.svg_to_pdf(figure.svg)), " ".join(figure.name))
    whole = io.BytesIO()
    writer.write(whole)
    return whole.getvalue()
