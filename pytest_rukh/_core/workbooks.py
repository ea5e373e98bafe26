"""The cells of an Excel workbook, as the values that its author sees."""

import datetime
import re
import warnings
import zipfile
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import InputError, first_line, suggest

MAX_UNPACKED_BYTES, MAX_CELLS = 100_000_000, 5_000_000
NOT_COMPUTED = "#NOT COMPUTED"  # a formula that a program wrote, and no spreadsheet has opened


def read_sheets(path: Path, only: str | None = None) -> dict[str, list[list[Any]]]:
    """Each visible sheet, or the one that is named. An empty cell is ""."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as packed:
            if sum(part.file_size for part in packed.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
        with warnings.catch_warnings(action="ignore"):  # about styles that it does not know
            sheets = {one.title: one for one in openpyxl.load_workbook(path, data_only=True)}
            formulas = openpyxl.load_workbook(path)
    except Exception as error:  # openpyxl lets many kinds through on a damaged file
        raise InputError(f"{path}: not readable as a workbook: {first_line(error)}") from None
    if only and only not in sheets:
        raise InputError(f"{path}: no sheet {only!r}; {suggest(only, sheets)}")
    names = [only] if only else [name for name in sheets if sheets[name].sheet_state == "visible"]
    return {name: _cells(sheets[name], formulas[name], path) for name in names}


def _cells(sheet: Any, formulas: Any, path: Path) -> list[list[Any]]:
    if sheet.max_row * sheet.max_column > MAX_CELLS:
        raise InputError(f"{path}: the sheet {sheet.title} spans over {MAX_CELLS:,} cells")
    lines = [
        [_value(cell, formulas.cell(cell.row, cell.column)) for cell in line]
        for line in sheet.iter_rows(min_row=1, min_col=1)
    ]
    for merged in sheet.merged_cells.ranges:  # a cell that spans several lines belongs to each
        for line in lines[merged.min_row : merged.max_row]:
            line[merged.min_col - 1] = lines[merged.min_row - 1][merged.min_col - 1]
    return lines


def _value(cell: Any, as_typed: Any) -> Any:
    value = cell.value
    if value is None and (cell.data_type, as_typed.data_type) == ("n", "f"):
        return NOT_COMPUTED
    if isinstance(value, datetime.datetime | datetime.time):
        return re.sub(r" 00:00:00$|:00$", "", str(value))
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, int | float):
        return "" if value is None else str(value)
    shown = cell.number_format
    if "%" in re.sub(r'"[^"]*"|\\.', "", shown):
        return f"{100 * value:.12g}%"
    if re.fullmatch("00+", shown):  # a code with leading zeros
        return f"{value:0{len(shown)}.0f}"
    digits = Decimal(f"{value:.15g}")  # Excel shows no more
    if re.search(r"[$€£]|#,##0", shown) and (cents := re.search(r"\.(00+)", shown)):
        places = len(cents[1])
        digits = digits.scaleb(places).to_integral_value(ROUND_HALF_UP).scaleb(-places)
    value = float(digits)
    return int(value) if value.is_integer() else value
