"""Comparing the fields of a reply with the expected ones, each by its type."""

import contextlib
import datetime
import re
from collections.abc import Mapping
from typing import Any

from pytest_rukh._core.tables import column_key
from pytest_rukh._suite.tasks import TaskSettings
from pytest_rukh._tasks.parsing.plain_text import bare
from pytest_rukh._tasks.parsing.quantities import Notation, is_same, plain_number
from pytest_rukh._tasks.scorers.answers_and_calls import spellings

# How each month's name begins in English, Spanish, French, German, Italian and Portuguese.
_MONTHS = (
    *("jan|ene|gen", "feb|f[eé]v", "m[aä]r", "a[pbv]r", "ma[yig]", "jun|juin|giu"),
    *("jul|juil|lug", "aug|ago|ao[uû]", "se[pt]", "o[ckut]t", "nov", "d[eéi][cz]"),
)
_MIDNIGHT = re.compile(r"[T ]00:00(:00(\.0+)?)?(Z|\+00:00)?$")
_AROUND_A_DATE = re.compile(
    r"^[^\W\d]{4,},|\b(de|del|of|the)\b|(?<=\d)(st|nd|rd|th|er|º)\b|[年月日]"
)
_NOTHING = {"", "n/a", "null", "none", "-"}
_CODE = re.compile(r"0\d[\d/]*|\d+/\d{4}|\+?\d{16,}|\+[\d ]+")  # such as a postcode
_SHEETS_DAY_0 = datetime.date(1899, 12, 30)  # a date that lost its format is the days since then
_HALF_A_CENT = "0.005"


def dates_in(value: object, *, day_first: bool) -> list[datetime.date]:
    """The ways to read a date, of which the first is the one that counts."""
    text = _AROUND_A_DATE.sub(" ", _MIDNIGHT.sub("", str(value).strip()).lower())
    parts = re.findall(r"\d+|[^\W\d]+", text)
    if len(parts) != 3 or not re.fullmatch(r"[\w\s.,/-]+", text):
        return []
    orders = ["dmy", "mdy"] if day_first else ["mdy", "dmy"]
    if words := [n for n, part in enumerate(parts) if not part.isdecimal()]:
        months = [n for n, month in enumerate(_MONTHS, 1) if re.match(month, parts[words[0]])]
        if words[1:] or not months:
            return []
        parts[words[0]], orders = str(months[0]), ["dmy" if words[0] else "mdy"]
    found = []
    for order in ["ymd"] if len(parts[0]) == 4 else orders:
        year, month, day = (parts[order.index(letter)] for letter in "ymd")
        if len(year) in (2, 4) and len(month + day) <= 4:
            with contextlib.suppress(ValueError):
                found.append(datetime.date(int(f"20{year}"[-4:]), int(month), int(day)))
    return found


class FieldScorer:
    def __init__(self, task: TaskSettings, notation: Notation) -> None:
        self._types, self._tolerance, self._notation = task.field_types, task.tolerance, notation

    def verdicts(self, expected: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, bool]:
        """Whether each expected field is right. Further keys do no harm."""
        by_key = {column_key(name): value for name, value in given.items()}
        return {
            name: self._accepts(wanted, given.get(name, by_key.get(column_key(name))), name)
            for name, wanted in expected.items()
        }

    def _accepts(self, wanted: Any, value: Any, name: str) -> bool:
        if isinstance(wanted, dict) and "any_of" in wanted:
            is_spared = value is None and wanted.get("optional") is True
            return is_spared or any(self._accepts(one, value, name) for one in wanted["any_of"])
        if isinstance(wanted, dict):
            return isinstance(value, dict) and all(self.verdicts(wanted, value).values())
        if isinstance(wanted, list):
            if not isinstance(value, list) or len(value) != len(wanted):
                return False
            return all(self._accepts(*pair, name) for pair in zip(wanted, value, strict=True))
        if wanted is None or str(wanted).lower() in ("", "n/a"):
            return value is None or str(value).strip().lower() in _NOTHING
        return isinstance(value, str | int | float) and self._is_equal(wanted, value, name)

    def _is_equal(self, wanted: Any, value: Any, name: str) -> bool:
        kind, notation = self._types.get(name), self._notation
        if kind in (None, "date") and (dates := dates_in(wanted, day_first=notation.day_first)):
            return dates[:1] == dates_in(value, day_first=notation.day_first)[:1]
        if kind in (None, "date") and re.fullmatch(r"[2-7]\d{4}", str(wanted)):
            day = _SHEETS_DAY_0 + datetime.timedelta(int(wanted))
            if dates := dates_in(value, day_first=notation.day_first):
                return dates[0] == day
        is_text = kind in ("text", "date") or (not kind and _CODE.fullmatch(str(wanted)))
        if is_text or not (number := plain_number(wanted)):
            return bare(str(value)) in spellings(str(wanted))
        if kind == "percent" and abs(number.values[0]) >= 1:
            number = number._replace(unit="%")
        is_an_amount = kind == "amount" or number.unit in ("$", "€", "£")
        tolerance = self._tolerance or (_HALF_A_CENT if is_an_amount else None)
        given = plain_number(value)
        return bool(given and is_same(number, given, notation, tolerance))
