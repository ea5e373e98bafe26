"""Comparing texts whatever their letter case, spacing and typography."""

import re
import unicodedata

_AS_TYPED = str.maketrans("‘’ʼ“”„‐‑–—−", "'''\"\"\"-----")
_QUOTES = "\"'`* «»‹›「」『』¡"
# Not a date such as 3/4/2026 or 05/2026.
_FRACTION_OR_POWER = re.compile(r"(?<![\d/])\d{1,3}/\d{1,3}(?![\d/])|(?<!\d)\d+\^\d+")
# Scripts that put spaces between words, in which a word can be told from a part of one.
_SPACED = r"0-9a-z\u00c0-\u052f"


def plain(text: str) -> str:
    """One spelling for texts that differ only in case, spacing or typography."""
    folded = unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())
    return " ".join(folded.translate(_AS_TYPED).split())


def bare(text: str) -> str:
    """Without quotes or emphasis, and without a last full stop or ! inside or outside them."""
    text = plain(text)
    return re.sub("[.!。！]$", "", text.strip(_QUOTES)).rstrip(_QUOTES) or text


def contains(text: str, words: str) -> bool:
    """Whole words in any case: "no" is not in "know", nor 7 in 17, 7.5, -7, 7/8 or 2^7."""
    words = plain(words)
    before = rf"(?<![{_SPACED}])" if re.match(f"[{_SPACED}]", words) else ""
    after = rf"(?![{_SPACED}])" if re.match(f"[{_SPACED}]", words[-1:]) else ""
    before += r"(?<!\d[.,])(?<!^[-−])(?<!\s[-−])" if words[:1].isdigit() else ""
    after += r"(?![.,-]\d)" if words[-1:].isdigit() else ""
    before += r"(?<!\bnon-)"
    after += r"(?!\.[a-z])" if "@" in words else ""
    text = plain(text)
    if words not in text:
        return False
    inside_a_number: set[int] = set()
    for number in _FRACTION_OR_POWER.finditer(text):
        inside_a_number.update(range(number.start() + 1, number.end()))
    places = re.finditer(before + re.escape(words) + after, text)
    return any(inside_a_number.isdisjoint(place.span()) for place in places)
