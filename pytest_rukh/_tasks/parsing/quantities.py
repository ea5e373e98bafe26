"""Reading numbers as people and models write them: $31.00, 48,000, −6, 1.234,5 and 3/4."""

import re
import unicodedata
from fractions import Fraction
from typing import NamedTuple

_GAP = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'’_"
_SCALES = {"k": 10**3, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_NUMBER = re.compile(
    rf"""
    (?P<minus> (?<![\w)%]) [-−–] \s? (?: [A-Z]{{0,2}}[$€£¥₹] | [A-Z]{{3}}\ ? )?
        | (?<=[$€£¥₹]) (?: [-−–] | \((?=[\d.,]+\)) ) | \b[Nn]egative\  )?
    (?: (?<![.,\d]) (?P<whole> \d{{1,18}} ) \  (?=\d{{1,3}}/[1-9]) )?
    (?P<digits> \d+ (?: [.,]\d+ | [{_GAP}]\d{{3}}(?!\d) )* | (?<![\w.])\.\d+ )
    (?: [eE] (?P<exponent> [-+]?\d{{1,3}}(?!\d) ) | / (?P<divisor> [1-9]\d{{0,17}}(?!\d) ) )?
    (?P<scale> k\b | \ (?:thousand|million|billion|trillion)\b )?
    """,
    re.VERBOSE,
)
# Beside these, digits are only a part of a power, a root, a formula or a time of day.
_PART_BEFORE = re.compile(r"(?:\^[{(]?|√\(?|sqrt[{(]|\d:|(?:π|\\pi|\b[a-z]|\))/)\Z")
_PART_AFTER = re.compile(r"\^(?!\{?\\circ)|[²³]|:\d\d|\s?(?:π|\\pi|√|\\sqrt)")
_OTHER_FRACTION = re.compile(r"\\[dt]?frac(?:\{(?:[^{}]|\{[^{}]{0,99}\}){0,99}\}){2}")
_MAX_DIGITS = 400
_AS_ASCII = str.maketrans("０１２３４５６７８９．－‐‑", "0123456789.---")


class Number(NamedTuple):
    """``value`` is None for digits that make no one number, such as 1,2,3."""

    value: Fraction | None
    start: int
    end: int


def without_markup(text: str) -> str:
    """Respells LaTeX, ½ and 3 x 10^8, and drops a list's dash and a unit's exponent."""
    text = (
        text.translate(_AS_ASCII)
        .replace("{,}", ",")
        .replace("\\,", "")
        .replace(",\\!", ",")
        .replace("\\$", "$")
    )
    text = re.sub(r"(?<=\d)(?=\\[dt]?frac|[¼-¾⅐-⅞])", " ", text)
    text = re.sub(r"[-−]\s+(?=\\[dt]?frac)", "-", text)
    text = re.sub(r"\\[dt]?frac\{(\d+(?:\.\d+)?)\}\{(\d+)\}", r"\1/\2", text)
    text = re.sub(r"(?<![-−])\\[dt]?frac\{[-−] ?(\d+(?:\.\d+)?)\}\{(\d+)\}", r"-\1/\2", text)
    text = re.sub(r"\\[dt]?frac(\d)(\d)", r"\1/\2", text)
    text = re.sub("[¼-¾⅐-⅞]", lambda found: unicodedata.normalize("NFKC", found[0]), text)
    text = text.replace("\N{FRACTION SLASH}", "/")
    text = re.sub(r"(?<=\d) ?(?:[x×*·]|\\times|\\cdot) ?10\^\{?(-?\d+)\}?", r"e\1", text)
    text = re.sub(r"(?<=[a-z])\}?\^\{?[23]\b\}?|(?<![a-zA-Z])([ckm]?m)[23]\b", r"\1", text)
    text = re.sub(r"(?i)^(\W*|.*(?:\bis|[:=]) )minus (?=\D?\d)", r"\1-", text)
    text = re.sub(r"(?<=\d)\s+[-−–]\s+(?=\D?\d)", " minus ", text)
    text = re.sub(r"([={(]|\bis|^\$) ?[-–] (?=\D?\d)", r"\1 -", text)
    text = re.sub(r"[-–]\s+(?=\D?\d)", " ", text)
    if re.fullmatch(r"\D*\d{1,3}( \d{3})+([.,]\d+)?\D*", text):
        return re.sub(r"(?<=\d) (?=\d)", "", text)
    return text


def numbers_in(text: str, *, decimal_comma: bool = False) -> list[Number]:
    """Of text that has been through ``without_markup``."""
    numbers = []
    fractions = [range(*found.span()) for found in _OTHER_FRACTION.finditer(text)]
    for found in _NUMBER.finditer(text):
        start, end = found.span()
        value = _value(found["digits"], decimal_comma=decimal_comma)
        if _PART_BEFORE.search(text[max(0, start - 6) : start]) or _PART_AFTER.match(text, end):
            value = None
        if any(start in fraction for fraction in fractions):
            value = None
        if value is not None:
            value *= Fraction(10) ** int(found["exponent"] or 0) / int(found["divisor"] or 1)
            value += int(found["whole"] or 0)
            value *= _SCALES[found["scale"].strip()] if found["scale"] else 1
            value = -value if found["minus"] else value
        numbers.append(Number(value, start, end))
    return numbers


def the_number(text: str, *, decimal_comma: bool = False) -> Fraction | None:
    """None unless the text holds exactly one, which it may repeat."""
    found = numbers_in(without_markup(text), decimal_comma=decimal_comma)
    values = {number.value for number in found}
    return values.pop() if len(values) == 1 else None


def _value(digits: str, *, decimal_comma: bool) -> Fraction | None:
    """Where 1,200 could be either, the comma marks thousands, unless ``decimal_comma``."""
    digits = re.sub(f"[{_GAP}]", "", digits)
    if len(digits) > _MAX_DIGITS:
        return None
    conventions = [(",", "."), (".", ",")]
    for thousands, point in reversed(conventions) if decimal_comma else conventions:
        mark = re.escape(thousands)
        grouped = rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"
        if re.fullmatch(rf"(?:{grouped}|\d*)(?:{re.escape(point)}\d+)?", digits):
            return Fraction(digits.replace(thousands, "").replace(point, "."))
    return None


def is_close(given: Fraction, wanted: Fraction, tolerance: str | None) -> bool:
    allowed = Fraction((tolerance or "0").rstrip(" %"))
    if tolerance and tolerance.endswith("%"):
        allowed *= abs(wanted) / 100
    return abs(given - wanted) <= allowed
