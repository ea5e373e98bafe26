"""Reading numbers as people and models write them: $31.00, 48,000, −6, 1.234,5, 3/4 and 5 km."""

import functools
import math
import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

_GAP = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'’_"
_SCALES = {"k": 10**3, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SCALES |= {"mil millones": 10**9, "mil": 10**3, "millón": 10**6, "millones": 10**6}
_SCALES |= {"M": 10**6, "万": 10**4, "亿": 10**8}
_NUMBER = re.compile(
    rf"""
    (?P<minus> (?<![\w)%]) [-−–] \s? (?: [A-Z]{{0,2}}[$€£¥₹] | [A-Z]{{3}}\ ? )?
        | (?<=[$€£¥₹]) (?: [-−–] | \((?=[\d.,]+\)) ) | \b[Nn]egative\  | 负 )?
    (?: (?<![.,\d]) (?P<whole> \d{{1,18}} ) \  (?=\d{{1,3}}/[1-9]) )?
    (?P<digits> \d+ (?: [.,]\d+ | [{_GAP}]\d{{3}}(?!\d) )* | (?<![\w.])\.\d+ )
    (?: [eE] (?P<exponent> [-+]?\d{{1,3}}(?!\d) ) | / (?P<divisor> [1-9]\d{{0,17}}(?!\d) ) )?
    (?P<scale> k\b | \ ?M(?=[€$£]) | [万亿](?!\d)
        | \ (?:thousand|[mb]illion|trillion|mil\ millones|mil|millón|millones)\b )?
    (?= (?P<half> (?: \ [^\W\d]+ )?
        \ (?:and\ a\ half|y\ medi[ao]|et\ demie?|e\ mezz[ao]|e\ mei[ao])\b (?!-|\ do[cz]en) )? )
    """,
    re.VERBOSE,
)
# Beside these, digits are only a part of a power, a root, a formula or a time of day.
_PART_BEFORE = re.compile(r"(?:\^[{(]?|√\(?|sqrt[{(]|\d:|(?:π|\\pi|\b[a-z]|\))/)\Z")
_PART_AFTER = re.compile(r"\^(?!\{?\\circ)|[²³]|:\d\d|\s?(?:π|\\pi|√|\\sqrt)")
_OTHER_FRACTION = re.compile(r"\\[dt]?frac(?:\{(?:[^{}]|\{[^{}]{0,99}\}){0,99}\}){2}")
_MAX_DIGITS = 400
_AS_ASCII = str.maketrans("０１２３４５６７８９．％－‐‑", "0123456789.%---")


# The spellings of each unit, without a plural's s.
_UNITS = {
    "%": "% percent pct porciento prozent pourcent",
    "$": "$ usd dollar dólar dólare dolar dolare",
    "€": "€ eur euro",
    "£": "£ gbp",
    "cent": "¢ cent céntimo centavo",
    "km": "km kilometer kilometre kilómetro kilometro kilomètre 公里 千米",
    "m": "m meter metre metro mètre 米",
    "cm": "cm centimeter centimetre centímetro",
    "mm": "mm millimeter millimetre milímetro",
    "mile": "mi mile milla",
    "foot": "ft foot feet pie",
    "inch": "inch inche pulgada",
    "kg": "kg kilo kilogram kilogramo 公斤 千克",
    "g": "g gram gramo",
    "pound": "lb pound libra",
    "l": "l liter litre litro",
    "ml": "ml milliliter millilitre mililitro",
    "s": "s sec second segundo",
    "min": "min minute minuto",
    "h": "h hr hour hora",
    "day": "day día dia",
    "week": "week semana",
    "month": "month mes mese",
    "year": "year yr año",
    "km/h": "km/h kmh kph",
    "mph": "mph",
    "°c": "°c ºc celsiu",
    "°f": "°f ºf fahrenheit",
}
_UNIT_OF = {spelling: unit for unit, spellings in _UNITS.items() for spelling in spellings.split()}
_UNIT_AFTER = re.compile(
    r"\s*(%|[€£¢]|\$(?!\S*\d)|[°º]?[^\W\d]+(?:/[^\W\d]+)?)(?P<last>\W*$|[.,;(])?"
)
_UNIT_BEFORE = re.compile(r"([$€£]|\b(?:USD|EUR|GBP)) ?\Z")
_NO_UNIT = {"total", "each", "exactly", "approximately", "aproximadamente", "only"}


class Number(NamedTuple):
    """A number in a text, with the unit or the word that goes with it.

    ``values`` are its readings with a decimal point and with a decimal comma, as for 1,200. They
    are empty for digits that make no one number, such as 1,2,3.
    """

    values: tuple[Fraction, ...]
    start: int
    end: int
    unit: str = ""


class Notation(NamedTuple):
    """How a task writes what can be read in two ways. 0 is a decimal point, and 1 a comma."""

    answers: tuple[int, ...] = (0,)
    replies: tuple[int, ...] = (0,)
    day_first: bool = True


DECIMAL_COMMA = Notation((1,), (1,))


def without_markup(text: str) -> str:
    """Respells LaTeX, ½ and 3 x 10^8, and drops a list's dash and a unit's exponent."""
    if text.isascii() and text.isdecimal():
        return text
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
    text = re.sub(r"(?i)^(\W*|.*(?:\b(?:is|es|son)|[:=]) )(?:minus|menos) (?=\D?\d)", r"\1-", text)
    text = re.sub(r"(?<=\d)\s+[-−–]\s+(?=\D?\d)", " minus ", text)
    text = re.sub(r"([={(]|\bis|^\$) ?[-–] (?=\D?\d)", r"\1 -", text)
    text = re.sub(r"[-–]\s+(?=\D?\d)", " ", text)
    if re.fullmatch(r"\D*\d{1,3}( \d{3})+([.,]\d+)?\D*", text):
        return re.sub(r"(?<=\d) (?=\d)", "", text)
    return text


def numbers_in(text: str) -> list[Number]:
    """The numbers of a text that has been through ``without_markup``."""
    return [Number(values, *found.span(), _unit(text, found)) for found, values in _found_in(text)]


def values_in(text: str) -> Iterator[Fraction]:
    """As `numbers_in`, but only each one's first reading, which is quicker."""
    return (values[0] for _, values in _found_in(text) if values)


def _found_in(text: str) -> Iterator[tuple[re.Match[str], tuple[Fraction, ...]]]:
    fractions = [range(*found.span()) for found in _OTHER_FRACTION.finditer(text)]
    for found in _NUMBER.finditer(text):
        start, end = found.span()
        is_a_part = (
            _PART_BEFORE.search(text[max(0, start - 6) : start])
            or _PART_AFTER.match(text, end)
            or any(start in fraction for fraction in fractions)
        )
        yield found, () if is_a_part else _values(found)


def _values(number: re.Match[str]) -> tuple[Fraction, ...]:
    """Its readings with a decimal point, and with a decimal comma."""
    digits = number["digits"]
    commas = ["," in digits] * 2 if number["exponent"] else (False, True)
    read = (_value(digits, decimal_comma=comma) for comma in commas)
    is_scaled = number[0] != digits or number["half"]
    return tuple(_scaled(one, number) if is_scaled else one for one in read if one is not None)


def _scaled(value: Fraction, found: re.Match[str]) -> Fraction:
    value *= Fraction(10) ** int(found["exponent"] or 0) / int(found["divisor"] or 1)
    value += int(found["whole"] or 0) + (Fraction(1, 2) if found["half"] else 0)
    value *= _SCALES[found["scale"].strip()] if found["scale"] else 1
    return -value if found["minus"] else value


def _unit(text: str, number: re.Match[str]) -> str:
    """A number's unit. Any other word counts as one only where the statement ends with it."""
    digits, following = number.start("digits"), text[number.end() : number.end() + 40]
    sign = _UNIT_BEFORE.search(text[max(0, digits - 6) : digits].rstrip("-−("))
    is_in_math = sign and sign[1] == "$" and "$" in following
    following = re.sub(r"\\(?:text|mathrm)|[*{}\\~]", "", following)
    following = following.replace("$", "") if is_in_math else following
    found = _UNIT_AFTER.match(re.sub(r"(?i)per cent|por ciento|pour cent", "%", following))
    word = found[1].casefold() if found else ""
    if unit := _UNIT_OF.get(word) or _UNIT_OF.get(word.removesuffix("s")):
        return unit
    if sign and not is_in_math:
        return _UNIT_OF[sign[1].lower()]
    is_last = found and found["last"] is not None
    return word[:4].rstrip("s") if is_last and word not in _NO_UNIT else ""


@functools.lru_cache(maxsize=1 << 16)
def one_number(text: str) -> Number | None:
    """The number of a text that holds exactly one, which it may repeat."""
    found = numbers_in(without_markup(text))
    is_one = len({number.values for number in found}) == 1 and found[0].values
    return found[0] if is_one else None


def plain_number(value: object) -> Number | None:
    """The number of a cell or a field that holds nothing else but its unit."""
    if isinstance(value, bool) or not isinstance(value, str | int | float) or len(str(value)) > 99:
        return None
    if not isinstance(value, str):
        return Number((Fraction(repr(value + 0)),) * 2, 0, 0) if math.isfinite(value) else None
    # A ledger writes (40,10) and 40,10- for a negative amount, and a dash for none.
    text = re.sub(r"^\((\D{0,4}[\d.,]+\D{0,4})\)$|^([\d.,]+)-$", r"-\1\2", value.strip())
    text = without_markup(re.sub(r"^- +([$€£])$|^([$€£]) +-$", r"0 \1\2", text))
    if re.fullmatch(r"\d{5,}[A-Z]", text) or not (number := one_number(text)):  # an id's letter
        return None
    is_alone = re.fullmatch(r"[+ ]*([$€£]|[A-Z]{3})? ?", text[: number.start])
    has_a_unit = number.unit in _UNITS and len(text[number.end :].split()) <= 2
    return number if is_alone and (has_a_unit or not text[number.end :].strip()) else None


def readings_of(cell: object) -> list[float]:
    number = plain_number(cell)
    return [float(value) for value in number.values] if number else []


def is_same(wanted: Number, given: Number, notation: Notation, tolerance: str | None) -> bool:
    """Whether they agree. A unit may be left out but not replaced, and 25% is 0.25 or 25."""
    if wanted.unit and given.unit and wanted.unit != given.unit:
        return False
    keys = [wanted.values[side] for side in notation.answers]
    if keys[1:] and (min(keys, key=abs) * 100).denominator == 1:  # nobody writes 1.200 for 1.2
        keys = [max(keys, key=abs)]
    for key in keys:
        scales = [Fraction(1)]
        if wanted.unit == "%" and not given.unit:
            scales.append(Fraction(100))
        elif given.unit == "%" and not wanted.unit:
            scales = [Fraction(1, 100), *(scales if abs(key) >= 1 else ())]
        values = (given.values[side] * scale for side in notation.replies for scale in scales)
        if any(_is_close(value, key, tolerance) for value in values):
            return True
    return False


@functools.lru_cache(maxsize=4096)
def _value(digits: str, *, decimal_comma: bool) -> Fraction | None:
    """One reading of digits. In 1,200 the comma marks thousands, unless ``decimal_comma``."""
    digits = re.sub(f"[{_GAP}]", "", digits)
    if len(digits) > _MAX_DIGITS:
        return None
    if digits.isdecimal():
        return Fraction(int(digits))
    conventions = [(",", "."), (".", ",")]
    for thousands, point in reversed(conventions) if decimal_comma else conventions:
        mark = re.escape(thousands)
        grouped = rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"
        if re.fullmatch(rf"(?:{grouped}|\d*)(?:{re.escape(point)}\d+)?", digits):
            return Fraction(digits.replace(thousands, "").replace(point, "."))
    return None


def _is_close(given: Fraction, wanted: Fraction, tolerance: str | None) -> bool:
    if not tolerance:
        return given == wanted
    allowed = Fraction(tolerance.rstrip(" %"))
    if tolerance.endswith("%"):
        allowed *= abs(wanted) / 100
    return abs(given - wanted) <= allowed
