"""The number that a reply gives as its answer, among those of its working."""

import functools
import re
from typing import NamedTuple

import regex

from pytest_rukh._models.language.reasoning import BOXED, last_box
from pytest_rukh._tasks.parsing.final_answer import OR, after_label, label_in, takes_back
from pytest_rukh._tasks.parsing.quantities import Number, numbers_in, without_markup

_LAST_CHARS, _LAST_LINES = 1000, 200  # of a statement, and of a reply, in which an answer is sought
NO_NUMBER, SEVERAL, WITHDRAWN = "no number", "several numbers", "withdrawn"
# A number and at most its unit.
_BARE = re.compile(r"(?:\W*[a-z] ?=)?\W*+\d(?:\d|[.,/ ](?=\d))*+\W*+(?:[^\W\d]++\W*+){0,2}")
# Markdown's, which begins as GSM8K's mark does.
_HEADING = re.compile(r"#+ \**(?:\d+[.)] [^\W\d]|Step|Paso)")
_BOLD = re.compile(r"\*\*([^*\n]+)\*\*")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^\d\s])|(?<=[。！？])|\n")
_SENTENCE_END_BACKWARDS = regex.compile(_SENTENCE_END.pattern, regex.REVERSE)
_REMARK = re.compile(r"\d[^\d\n(]*?( \((?!or\b|o\b)[^()\n]*\)\W*)\Z")
_DENIED = re.compile(
    r"(?i)(?:\b(?:not|no|nicht|pas|não|(?:no|si) (?:es|son)|\w+ than|(?:más|menos) de|instead of"
    r"|en (?:lugar|vez) de|at least|at most|al menos) |n['’]t |不是|\s[<>≠] ?|^[<>])[$€£¥₹*]*\Z"
)
_DOUBTED = re.compile(r"(?i)[*$ ]*(?:[?？]|is (?:wrong|incorrect|not)\b|no es\b|es incorrect)")
_HEDGE = re.compile(
    rf"(?i)\W*(?:[^\W\d]+\W+)?(?:{OR})\W*(?:[^\W\d]+\W+){{0,2}}"
    r"|\W*(?:and|to|y|e|a|à|et|und|bis|到|至)\W*|\s*[-–~]\s*"
)
_PREPOSITION = re.compile(
    r"(?i)\b(?:in|for|over|after|per|across|during|on|at|of|from|with|among|en|por|durante|para"
    r"|de|tras|con|entre)(?: (?:the|all|those|los|las))? [$€£]?\Z"
)


class _Statement(NamedTuple):
    """Where a reply gives its answer. One that ``is_marked`` may hold no other number."""

    text: str
    after: str
    is_marked: bool


def final_number(reply: str, question: str = "", *, is_extracted: bool = False) -> Number | str:
    """The number, or the fault for which there is none."""
    statement = _Statement(reply, "", True) if is_extracted else _statement(reply)
    text, found = _numbers(statement.text[-_LAST_CHARS:])
    if not found:
        return NO_NUMBER
    candidates = _candidates(text, found, question)
    if not (chosen := candidates[-1]).values:
        return NO_NUMBER
    after = text[chosen.end :]
    if chosen.unit:
        after = re.sub(r"^ ?(?:[^\W\d]+(?=\W)|[%€£])", "", after)
    digits = text[chosen.start : chosen.end]
    if _DOUBTED.match(after) or takes_back(f"{after} {statement.after}", digits):
        return WITHDRAWN
    others = [one for one in found if not _is_restated(chosen, one)]
    if is_extracted and others:
        return SEVERAL
    is_a_list = not re.search(r"[^\W\d]|=", text) or re.search(r"\d, \S+, \Z", text[: chosen.start])
    for other in others:
        between = text[min(chosen.end, other.end) : max(chosen.start, other.start)]
        is_a_hedge = len(between) < 40 and _HEDGE.fullmatch(between)
        if is_a_list or is_a_hedge or (statement.is_marked and other in candidates):
            return SEVERAL
    return chosen


def _candidates(text: str, found: list[Number], question: str) -> list[Number]:
    """The numbers after the last "=", and those in bold if any is. The last is the answer."""
    candidates = [one for one in found if one.start > text.rfind("=")] or found
    bold = [one for span in _BOLD.finditer(text) for one in candidates if _is_in(one, span)]
    candidates = list(bold or candidates)
    # "84 pages in 7 days": the question gave the 7.
    while candidates[1:] and _PREPOSITION.search(text[: candidates[-1].start][-30:]):
        _, given = _numbers(question[-_LAST_CHARS:])
        if candidates[-1].values not in {one.values for one in given}:
            break
        candidates.pop()
    return candidates


def _is_in(number: Number, bold: re.Match[str]) -> bool:
    is_a_heading = bold[1].endswith(":") or (bold.start() == 0 and bold[1][0].isalpha())
    return bold.start() <= number.start < bold.end() and not is_a_heading


def _is_restated(one: Number, other: Number) -> bool:
    """The same number again, as in "0.5 or 50%"."""
    if not one.values or not other.values or one.values == other.values:
        return bool(other.values)
    low, high = sorted((one, other), key=lambda number: number.unit == "%")
    return high.unit == "%" and high.values[-1] == 100 * low.values[-1]


@functools.lru_cache(maxsize=256)
def _numbers(text: str) -> tuple[str, list[Number]]:
    """The text as its numbers' places refer to it, and those that it does not deny."""
    text = without_markup(text)

    def is_affirmed(number: Number) -> bool:
        return not _DENIED.search(text[max(0, number.start - 20) : number.start])

    return text, list(filter(is_affirmed, numbers_in(text)))


@functools.lru_cache(maxsize=256)
def _statement(reply: str) -> _Statement:
    """The last marked answer that stands, or else the last sentence with a number."""
    marked = filter(None, (_boxed(reply), _labelled(reply)))
    if last := min(marked, key=lambda one: len(one.after), default=None) or _emphasised(reply):
        digits = re.search(r"\d[\d.,]*\d|\d", last.text)
        if digits and not takes_back(last.after, digits[0]):
            return last
    return _last_sentence_with_a_number(reply)


def _last_sentence_with_a_number(reply: str) -> _Statement:
    if remark := _REMARK.search(reply[-200:]):
        reply = reply.removesuffix(remark[1])
    from_the_end, later = _SENTENCE_END_BACKWARDS.splititer(reply), list[str]()
    for sentence in from_the_end:
        if _numbers(sentence[-_LAST_CHARS:])[1]:
            is_a_hedge = re.match(rf"(?i)\W*(?:{OR})", sentence)  # as in "It is 96. Or 84."
            text = f"{next(from_the_end, '')} {sentence}" if is_a_hedge else sentence
            return _Statement(text, "\n".join(reversed(later)), False)
        later.append(sentence)
    return _Statement("", "", False)


def _boxed(reply: str) -> _Statement | None:
    if not (box := last_box(reply)):
        return None
    before, after = reply[: box.start()], reply[box.end() :]
    if other := re.search(rf"{BOXED}([^{{}}]*)\}}\W*(?:{OR})\W*\Z", before[-100:]):
        return _Statement(f"{other[1]} or {box[1]}", after, True)
    unit = re.match(r"(?:\\?[$)\]*])* ?([^\W\d]*)", after)
    assert unit
    ends_with_it = not after[unit.end() :].strip(". \n")
    return _Statement(f"{box[1]} {unit[1]}" if ends_with_it else box[1], after, True)


def _labelled(reply: str) -> _Statement | None:
    """What follows the last label. That may be working, so a sentence counts only as the last."""
    lines = list(filter(str.strip, reply.splitlines()))[-_LAST_LINES:]
    for number in reversed(range(len(lines))):
        if not label_in(lines[number]) or _HEADING.match(lines[number]):
            continue
        rest = "\n".join([after_label(lines[number]) or "", *lines[number + 1 :]]).strip()
        sentence, *later = _SENTENCE_END.split(rest, maxsplit=1)
        after = "".join(later)
        opens_a_list = re.fullmatch(r"\W*1[.)]", sentence) and re.search(r"(?m)^\W*2[.)] ", after)
        opening = re.split(r",\s|\s\(|\s(?:because|since|porque|ya que)\s", sentence, maxsplit=1)[0]
        if opens_a_list or not re.search(r"\d", sentence):
            continue
        remark = sentence.removeprefix(opening)
        if _BARE.fullmatch(opening) and not re.match(rf"(?i)\W*(?:{OR}|\d)", remark):
            return _Statement(opening, f"{remark} {after}", True)
        has_one_in_bold = any(re.search(r"\d", bold) for bold in _BOLD.findall(sentence))
        if has_one_in_bold or not re.search(r"\d", after):
            return None if _REMARK.search(sentence) else _Statement(sentence, after, False)
    return None


def _emphasised(reply: str) -> _Statement | None:
    """A first line that is only a number, or else the one number in bold, if no sum follows."""
    first, _, after = reply.strip().partition("\n")
    if _BARE.fullmatch(first) and after and not re.fullmatch(r"\W*1[.)].*", first):
        return _Statement(first, after, True)
    bold = [span for span in _BOLD.finditer(reply) if _BARE.fullmatch(span[1])]
    if len(bold) != 1 or "=" in reply[bold[0].end() :]:
        return None
    start = reply.rfind("\n", 0, bold[0].start()) + 1
    sentence, *later = _SENTENCE_END.split(reply[bold[0].end() :], maxsplit=1)
    return _Statement(reply[start : bold[0].end()] + sentence, "".join(later), False)
