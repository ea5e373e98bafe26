"""Which option a reply finally chooses, by its letter or else by its text."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from pytest_rukh._models.language.reasoning import BOXED, before_more_thought, undressed, withdraws
from pytest_rukh._tasks.parsing.final_answer import (
    ANSWER_OPENINGS,
    ANSWER_WORD,
    APOLOGISES,
    APOLOGY,
    LEADS_TO_IT,
    OR,
    short_answer,
    unlabelled,
)
from pytest_rukh._tasks.parsing.plain_text import Phrase, bare, contains

_CHOOSES = (
    r"\bI(?:['’]d|['’]ll| would| will)? (?:choose|pick|select|go with|say)"
    r"|\b(?:elijo|escojo|me quedo con)(?: la)?|(?<![不除])(?:选择|选|選)"
)
_LAST_CHARS = 1000
_LAST_WORDS = 200  # characters, for what must end its line
_LAST_LINES = 5  # the lines before them are read only if these state no answer
_OPTION = r"(?:option|letter|opción|letra|opção|opzione|alternativa|вариант|选项)"
_LETTER = rf"(?i:{_OPTION}\W*)?([A-Za-z])(?![0-9A-Za-z_\u00c0-\u052f])"
_STATES = (
    rf"(?:{ANSWER_WORD})(?:{LEADS_TO_IT})*|{_CHOOSES}|<\|begin_of_box|^(?:correct|solution)(?=:)"
    r"|\b(?:correcta|correta) (?:es|é)(?: l?a)?"
)
_STATED = Phrase(
    rf"(?i:(?:{_STATES})(?:\W{{1,9}}|(?<=[是为は选择選]))){_LETTER}",
    openings=rf"{ANSWER_OPENINGS}|i |i'|i’|elijo|escojo|me quedo|选|選|<\|begin|corre",
)
_ANNOUNCES = re.compile(rf"(?i:{_STATES})\W*$")  # that the next line is the answer
_COPULA = r"(?i:\b(?:is|be|es|sería|est|ist|é|è)(?: the| la| el)?(?: option| opción)?:? |是)"
_AFTER_THE_CHOICE = r"(?:\W*$|\. |,? (?:because|since|due|porque|ya que|debido)\b)"
_IS_WRONG = re.compile(
    r"(?i)\W*(?:选项|is |es )?(?:wrong|incorrect[ao]?|fals[eao]|错误|不对|不正确)\b"
)
# These point to an answer only where the sentence ends with them.
_CORRECTED = re.compile(
    rf"(?i:\b(?:actually|rather|second thought|en realidad|no(?=,)|{APOLOGY})\W{{1,4}}"
    rf"(?:it['’]s |it is |es (?:la )?)?){_LETTER}(?=\W*$)"
)
_CALLED_RIGHT = re.compile(r"\b([A-Z])(?= is (?:the )?(?:correct|right)(?: answer| one)?\W*$)")
_IMPLIED = re.compile(
    rf"(?i:\b(?:it['’]s|it is|so|thus|therefore|hence|final|choice"
    rf"|(?<!no )(?:es|sería) la)\W{{1,4}}){_LETTER}(?=\W*$)"
)
_OPENS_A_LINE = re.compile(rf"\W*(?i:(?:the |la )?{_OPTION}(?: is)?\W*|la (?=\w\b))?{_LETTER}")
_HEDGE = re.compile(
    rf"[\s.):,]*(?:{OR}|(?:and|y|et|und)\b|[/,、和])\W*(?:la )?[A-Z](?![A-Za-zà-ÿ'’]| [a-z])"
)
_ENDS_THE_LETTER = re.compile(
    r"(?: [^\w?]+)?$|[.):\]<。]|[,;!\"'”’]+(?:\s|\.|$)|\",|,(?=[^\x00-\u052f])|选项|です|입니다"
    r"|\s+(?:[-–—(<]|(?:because|since|as|which|Explanation|porque|ya que|pues|car|weil)\b)"
)
_IS_RIGHT = re.compile(
    r" is (?:the )?(?:correct|right|answer)\b| es (?:la )?(?:respuesta )?correcta"
)
_SUPPOSES = re.compile(r"\bif\b[^.]*\bwould be\W*$|\bwhether the answer is\W*$", re.IGNORECASE)
_DENIES = re.compile(
    r"(?i)(?:\b(?:not|no|never|wrong|incorrect[ao]?|if|si|think|creen)\b|n['’]t)[^.]*$"
)
_AND_NOT_ANOTHER = re.compile(r"([A-Z])(?<!\w[A-Z]),? (?:and |y )?(?:not|no(?: la)?) [A-Z]\W*$")
# A letter that is no part of a word, nor the "a" of "a cat". Most lines of working have none.
_MAY_BE_A_CHOICE = re.compile(r"[A-Z](?![a-z])|[a-z](?<![a-z]{2})(?![a-z]| \w)")
_Form = Literal["stated", "implied", "alone", "with its text", "with other words"]


class _Mention(NamedTuple):
    """A mention of an option. ``letter`` is None where several are named at once."""

    letter: str | None
    form: _Form
    line: int
    before: str = ""
    after: str = ""


def chosen_letter(text: str, options: Mapping[str, str]) -> str | None:
    """The last answer that stands. A list of the options is no answer."""
    texts = {letter: bare(_as_plain_text(option)) for letter, option in options.items()}
    lines = list(filter(str.strip, before_more_thought(text).splitlines()))
    answers = _answers([*map(_simplified, lines[-_LAST_LINES:])], texts)
    if lines[_LAST_LINES:] and not any(one.form == "stated" and one.line for one in answers):
        answers = _answers([*map(_simplified, lines)], texts)
    # After a plain answer, a line that spells out an option more likely opens a discussion.
    answers = [one for one in answers if one.form in ("stated", "alone")] or answers
    return answers[-1].letter if answers else _named_by_its_text(lines, texts)


def _named_by_its_text(lines: Sequence[str], texts: Mapping[str, str]) -> str | None:
    """The option whose very text is the answer. An opening answer may be followed by no other."""
    text = "\n".join(lines)
    if not (said := short_answer(text)):
        return None
    letters = [letter for letter in texts if texts[letter] == bare(_as_plain_text(said))]
    if len(letters) != 1 or not texts[letters[0]]:
        return None
    if unlabelled(lines[-1].strip()) == said:
        return letters[0]
    others = (texts[letter] for letter in texts if letter != letters[0])
    return None if any(contains(text, other) for other in others) else letters[0]


def _answers(lines: Sequence[str], texts: Mapping[str, str]) -> list[_Mention]:
    """The mentions that are not withdrawn, and are no part of a list."""
    mentions: list[_Mention] = []
    for number, line in enumerate(lines):
        mention = _mention_in(line, number, texts)
        if mention and mention.form == "with its text" and _is_announced(lines, number, texts):
            mention = mention._replace(form="stated")
        if mentions:
            comes_next = number - mentions[-1].line <= 1
            if _withdraws(mention.before if mention else line, comes_next=comes_next):
                mentions = []
        if mention:
            mentions.append(mention)
            if _withdraws(mention.after) and _words(mention.after) not in texts.values():
                mentions = []
    return _outside_lists(mentions)


def _withdraws(text: str, *, comes_next: bool = True) -> bool:
    return withdraws(text, comes_next=comes_next) or bool(APOLOGISES.search(text))


def _is_announced(lines: Sequence[str], number: int, texts: Mapping[str, str]) -> bool:
    """Whether a line comes after "The answer is:", and opens no list of the options."""
    following = _mention_in("".join(lines[number + 1 : number + 2]), number + 1, texts)
    opens_a_list = following and following.form.startswith("with")
    return bool(number and _ANNOUNCES.search(lines[number - 1]) and not opens_a_list)


def _simplified(line: str) -> str:
    """A line as plain text, with "answer:" for a box, and without a last "and not C"."""
    line = _AND_NOT_ANOTHER.sub(lambda found: found[1], line)
    if "box" in line:
        line = re.sub(rf"({OR}|\band)\W*{BOXED}", r"\1 ", line)
        line = re.sub(BOXED, " answer: ", line)
    return _as_plain_text(line)


def _as_plain_text(line: str) -> str:
    return undressed(unicodedata.normalize("NFKC", line)).strip()


def _words(after: str) -> str:
    return bare(after.lstrip(".):]- "))


def _mention_in(line: str, number: int, texts: Mapping[str, str]) -> _Mention | None:
    """The line's last mention of an option."""
    if not _MAY_BE_A_CHOICE.search(line):
        return None
    found = list(_STATED.finditer(line))
    for pattern in _CORRECTED, _CALLED_RIGHT, _IMPLIED:
        found += pattern.finditer(line, max(0, len(line) - _LAST_WORDS))
    found.sort(key=lambda match: -match.start(1))
    if opening := _OPENS_A_LINE.match(line):
        found.append(opening)
    for match in found:
        before, after = line[: match.start(1)], line[match.end() :]
        is_a_remark = match.re is _IMPLIED and not _withdraws(before) and _STATED.search(before)
        if is_a_remark or _SUPPOSES.search(before[-_LAST_CHARS:]):
            continue
        if meant := _meant(match, after, texts):
            return _Mention(*meant, number, before, after)
    return _spelt_out(line[-_LAST_CHARS:], number, texts)


def _spelt_out(line: str, number: int, texts: Mapping[str, str]) -> _Mention | None:
    """One option by its letter and its text, as in "The hottest is B. Venus." and "Venus (B)"."""
    found = []
    for letter, text in texts.items():
        if not text or letter not in line:
            continue
        words = f"(?i:{re.escape(text)})"
        spelt = rf"\(?{letter}[.):] ?{words}|{words} \((?i:{_OPTION} )?{letter}\)"
        if match := re.search(rf"(?:^|{_COPULA})(?:{spelt}){_AFTER_THE_CHOICE}", line):
            found.append((letter, line[: match.start()], line[match.end() :]))
    if len(found) != 1 or _DENIES.search(found[0][1]):
        return None
    return _Mention(found[0][0], "implied", number, *found[0][1:])


def _meant(
    match: re.Match[str], after: str, texts: Mapping[str, str]
) -> tuple[str | None, _Form] | None:
    letter, words = match[1].upper(), _words(after)
    is_stated, opens_the_line = match.re in (_STATED.pattern, _CORRECTED), match.re is _OPENS_A_LINE
    if letter not in texts:
        return (None, "stated") if is_stated and match[1].isupper() and not words else None
    is_its_text = words == texts[letter]
    if match[1].islower() and words and not (is_its_text and after.startswith((".", ")"))):
        return None  # "a cat", or "e.g."
    if not is_its_text and _IS_WRONG.match(after):
        return None
    if not is_its_text and _names_another(letter, after, texts):
        return None, "with other words" if opens_the_line else "stated"
    if _IS_RIGHT.match(after):
        return letter, "stated"
    if not is_its_text and not _ENDS_THE_LETTER.match(after):
        return None  # "A dog is ..." picks nothing
    if not opens_the_line:
        return letter, "stated" if is_stated else "implied"
    if not words:
        return letter, "alone"
    return letter, "with its text" if is_its_text else "with other words"


def _names_another(letter: str, after: str, texts: Mapping[str, str]) -> bool:
    """Whether another option follows, as in "A or B", "A) dog B) cat" and "A. cat"."""
    following, words = chr(ord(letter) + 1).lower(), _words(after)
    goes_on_listing = re.match(rf"{re.escape(texts[letter])}\W+{following}[.):]", words)
    has_anothers_text = words and words in texts.values()
    return bool(_HEDGE.match(after) or goes_on_listing or has_anothers_text)


def _outside_lists(mentions: list[_Mention]) -> list[_Mention]:
    """The mentions outside any list, which is two or more like lines whose letters rise."""
    alone = [one for one in mentions if one.form == "alone"]
    worded = [one for one in mentions if one.form in ("with its text", "with other words")]
    listed = set()
    for lines in alone, worded:
        for first, second in pairwise(lines):
            if first.letter and second.letter and first.letter < second.letter:
                listed |= {first, second}
    # Further down, a letter with other words is more likely a remark on that option.
    remarks = {one for one in worded if one.form == "with other words" and one.line}
    return [one for one in mentions if one not in listed | remarks]
