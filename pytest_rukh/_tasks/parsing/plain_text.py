"""Comparing and searching texts, whatever their letter case, spacing and typography."""

import functools
import re
import unicodedata
from collections.abc import Iterator

_AS_TYPED = dict(zip("‘’ʼ“”„‐‑–—−", "'''\"\"\"-----", strict=True))
_FULL_WIDTH = re.compile("[０-９ａ-ｚ]")
_QUOTES = "\"'`* «»‹›「」『』¡"
# Not a date such as 3/4/2026 or 05/2026.
_FRACTION_OR_POWER = re.compile(r"(?<![\d/])\d{1,3}/\d{1,3}(?![\d/])|(?<!\d)\d+\^\d+")
_LONGEST_FRACTION = 40
# Scripts that put spaces between words, in which a word can be told from a part of one.
_SPACED = r"[0-9a-z\u00c0-\u052f]"
_STARTS_MIDWAY = re.compile(
    rf"(?<={_SPACED}){_SPACED}|(?<=\bnon-)|(?:(?<=\d[.,])|(?<=^-)|(?<=\s-))\d"
)
_ENDS_MIDWAY = re.compile(rf"(?<={_SPACED}){_SPACED}|(?<=\d)[.,-]\d")
_DOMAIN_GOES_ON = re.compile(r"\.[a-z]")


class Phrase:
    """A pattern that is tried only at the start of a text, and where one of its openings stands.

    `re` tries most patterns at every character, but finds plain lower-case words ten times as fast.
    """

    def __init__(self, pattern: str, *, openings: str) -> None:
        self.pattern, self._openings = re.compile(pattern), re.compile(openings)

    def finditer(self, text: str) -> Iterator[re.Match[str]]:
        lowered = text.replace("İ", "i").lower()  # İ alone would become two characters
        at = 0
        while True:
            if found := self.pattern.match(text, at):
                yield found
            if not (opening := self._openings.search(lowered, found.end() if found else at + 1)):
                return
            at = opening.start()

    def search(self, text: str) -> re.Match[str] | None:
        return next(self.finditer(text), None)


@functools.lru_cache(maxsize=256)
def plain(text: str) -> str:
    """One spelling for texts that differ only in case, spacing or typography."""
    text = unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())
    for typeset, typed in _AS_TYPED.items():
        text = text.replace(typeset, typed)
    text = _FULL_WIDTH.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return " ".join(text.split())


def bare(text: str) -> str:
    """Plain text without its quotes or emphasis, and without a last full stop or !."""
    text = plain(text)
    inner = text.strip(_QUOTES)
    if inner.endswith((".", "!", "。", "！")):
        inner = inner[:-1].rstrip(_QUOTES)
    return inner or text


def contains(text: str, words: str) -> bool:
    """Whether it has the whole words: "no" is not in "know", nor 7 in 17, 7.5, -7, 7/8 or 2^7."""
    text, words = plain(text), plain(words)
    start = text.find(words)
    while start >= 0:
        end = start + len(words)
        is_a_part = (
            _STARTS_MIDWAY.match(text, start)
            or _ENDS_MIDWAY.match(text, end)
            or ("@" in words and _DOMAIN_GOES_ON.match(text, end))
            or _is_inside_a_fraction(text, start)
            or _is_inside_a_fraction(text, end)
        )
        if not is_a_part:
            return True
        start = text.find(words, start + 1)
    return False


def _is_inside_a_fraction(text: str, at: int) -> bool:
    near = _FRACTION_OR_POWER.finditer(text, max(0, at - _LONGEST_FRACTION), at + _LONGEST_FRACTION)
    return any(found.start() < at < found.end() for found in near)
