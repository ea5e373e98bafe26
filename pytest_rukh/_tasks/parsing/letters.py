"""Which option a reply finally chooses, by its letter."""

import re
import unicodedata
from collections.abc import Mapping
from itertools import pairwise
from typing import Literal, NamedTuple

from pytest_rukh._models.language.reasoning import BOXED, before_more_thought, undressed, withdraws
from pytest_rukh._tasks.parsing.plain_text import bare

_ANSWER = (
    r"(?<!wrong )(?<!incorrect )\b(?:answer|(?:correct|best|right|my|final) (?:option|choice|pick)"
    r"|respuesta|resposta|risposta|réponse|antwort|antwoord|ответ)|答案|答え|정답"
)
_BETWEEN = (
    r" (?:to|for) (?:the|this|that|your) question| (?:would|should|must|has to) be"
    r"| is| es| est| ist| é| è| la| correcta| correta| correcte| corretta|是|为|は"
    r"| clearly| therefore| thus| then| actually| probably| most likely"
)
_CHOOSES = r"\bI(?:['’]d|['’]ll| would| will)? (?:choose|pick|select|go with|say)"
_LETTER = r"(?i:(?:option|letter|opción|letra)\W+)?([A-Za-z])\b"
_STATES = rf"(?:{_ANSWER})(?:{_BETWEEN})*|{_CHOOSES}|<\|begin_of_box|^(?:correct|solution)(?=:)"
_STATED = re.compile(rf"(?i:(?:{_STATES})(?:\W{{1,9}}|(?<=[是为は]))){_LETTER}")
# These point to an answer only where the sentence ends with them.
_CORRECTED = re.compile(
    r"(?i:\b(?:actually|wait|rather|second thought|correction|no(?=,))\W{1,4}"
    rf"(?:it['’]s |it is )?){_LETTER}(?=\W*$)"
)
_CALLED_RIGHT = re.compile(r"\b([A-Z])(?= is (?:the )?(?:correct|right)(?: answer| one)?\W*$)")
_IMPLIED = re.compile(
    rf"(?i:\b(?:it['’]s|it is|so|thus|therefore|hence|final|choice)\W{{1,4}}){_LETTER}(?=\W*$)"
)
_OPENS_A_LINE = re.compile(r"\W*(?i:(?:the )?option(?: is)?\W+)?([A-Za-z])\b")
_HEDGE = re.compile(r"[\s.):,]*(?:(?:or|and)\b|/|,)\W*[A-Z]\b(?!['’]| [a-z])")
_ENDS_THE_LETTER = re.compile(
    r"(?: [^\w?]+)?$|[.):\]<。]|[,;!\"'”’]+(?:\s|\.|$)|\","
    r"|\s+(?:[-–—(<]|(?:because|since|as|which|Explanation)\b)"
)
_IS_RIGHT = re.compile(r" is (?:the )?(?:correct|right|answer)\b")
_SUPPOSES = re.compile(r"\bif\b[^.]*\bwould be\W*$|\bwhether the answer is\W*$", re.IGNORECASE)
_NEXT_QUESTION = re.compile(r"\W*(?:Q|Question|User|Human)(?: ?\d+)?:")

_Form = Literal["stated", "implied", "alone", "with its text", "with other words"]


class _Mention(NamedTuple):
    """Of an option. ``letter`` is None where several are named at once."""

    letter: str | None
    form: _Form
    line: int
    before: str = ""
    after: str = ""


def chosen_letter(text: str, options: Mapping[str, str]) -> str | None:
    """The last answer that stands. A list of the options is no answer."""
    texts = {letter: bare(_as_plain_text(option)) for letter, option in options.items()}
    mentions: list[_Mention] = []
    for number, line in enumerate(filter(str.strip, before_more_thought(text).splitlines())):
        if mentions and _NEXT_QUESTION.match(line):
            break  # a base model goes on to a question of its own
        line = re.sub(rf"\b(or|and)\W*{BOXED}", r"\1 ", line)
        line = _as_plain_text(re.sub(BOXED, " answer: ", line))
        mention = _mention_in(line, number, texts)
        comes_next = bool(mentions) and number - mentions[-1].line <= 1
        if withdraws(mention.before if mention else line, comes_next=comes_next):
            mentions = []
        if mention:
            mentions.append(mention)
            if withdraws(mention.after) and _words(mention.after) not in texts.values():
                mentions = []
    answers = _outside_lists(mentions)
    # After a plain answer, a line that spells out an option more likely opens a discussion.
    answers = [one for one in answers if one.form in ("stated", "alone")] or answers
    return answers[-1].letter if answers else None


def _as_plain_text(line: str) -> str:
    return undressed(unicodedata.normalize("NFKC", line)).strip()


def _words(after: str) -> str:
    return bare(after.lstrip(".):]- "))


def _mention_in(line: str, number: int, texts: Mapping[str, str]) -> _Mention | None:
    """The line's last mention of an option."""
    patterns = _STATED, _CORRECTED, _CALLED_RIGHT, _IMPLIED
    found = [match for pattern in patterns for match in pattern.finditer(line)]
    found.sort(key=lambda match: -match.start(1))
    if opening := _OPENS_A_LINE.match(line):
        found.append(opening)
    for match in found:
        before, after = line[: match.start(1)], line[match.end() :]
        is_a_remark = match.re is _IMPLIED and not withdraws(before) and _STATED.search(before)
        if is_a_remark or _SUPPOSES.search(before):
            continue
        if meant := _meant(match, after, texts):
            return _Mention(*meant, number, before, after)
    return None


def _meant(
    match: re.Match[str], after: str, texts: Mapping[str, str]
) -> tuple[str | None, _Form] | None:
    letter, words = match[1].upper(), _words(after)
    is_stated, opens_the_line = match.re in (_STATED, _CORRECTED), match.re is _OPENS_A_LINE
    if letter not in texts:
        return (None, "stated") if is_stated and match[1].isupper() and not words else None
    is_its_text = words == texts[letter]
    if match[1].islower() and words and not (is_its_text and after.startswith((".", ")"))):
        return None  # "a cat", or "e.g."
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
    """As in "A or B", "A) dog B) cat", and a letter with the text of another option."""
    following, words = chr(ord(letter) + 1).lower(), _words(after)
    goes_on_listing = re.match(rf"{re.escape(texts[letter])}\W+{following}[.):]", words)
    has_anothers_text = words and words in texts.values()
    return bool(_HEDGE.match(after) or goes_on_listing or has_anothers_text)


def _outside_lists(mentions: list[_Mention]) -> list[_Mention]:
    """A list is two or more lines of one kind whose letters rise."""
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
