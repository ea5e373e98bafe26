"""Where a reply gives its final answer, and whether what follows takes it back."""

import functools
import itertools
import re

from pytest_rukh._models.language.reasoning import last_box, unboxed, withdraws
from pytest_rukh._tasks.parsing.plain_text import Phrase, bare, contains

ANSWER_WORD = (
    r"(?<!wrong )(?<!incorrect )\b(?:answer|(?:correct|best|right|my|final) (?:option|choice|pick)"
    r"|respuesta|opción correcta|resposta|risposta|réponse|antwort|antwoord|ответ)"
    r"|答案|答え|正解|정답"
)
ANSWER_OPENINGS = (
    "answer|correct |best |right |my |final |resp|risp|répon|opción|antw|ответ|答|正解|정답"
)
# The words between that one and the answer itself.
LEADS_TO_IT = (
    r" (?:to|for) (?:the|this|that|your) question| (?:would|should|must|has to) be"
    r"| is| es| est| ist| é| è| sería| lautet| la| finale?| correct[ae]| correta| corretta"
    r"|是|为|は|은"
    r"| clearly| therefore| thus| then| actually| probably| most likely"
)
OR = r"\b(?:or|o|u|ó|ou|oder|oppure|или)\b|或者?|または"
_COLON = r'[*_" ]*[:：=]'
_IS = r"(?:\b(?:is|es|est|ist|é|è|be|sería|lautet)\b|是|为|は)"
# What stands before an answer, as in "**Final answer:**", "La respuesta es" and GSM8K's "####".
_LABEL = Phrase(
    rf"(?i:{ANSWER_WORD})(?i:{LEADS_TO_IT})*?(?:(?P<colon>{_COLON})| ?{_IS}(?:{_COLON})?)"
    r"(?:[*_]+(?=\s|$))?|(?P<mark>####|^\W*[AR]:|<answer>|<\|begin_of_box\|>)",
    openings=rf"{ANSWER_OPENINGS}|####|<answer|<\|begin",
)
_MOST_RESTATEMENTS = 10
_BLANK_OR_FENCE = re.compile(r"(```\w*)?")
# What may stand before a label that states the answer, unlike "Some say the" or "If the".
_LEADS_IN = re.compile(
    r"(?i)(?:.*[.!] )?\W*(?:(?:so|thus|therefore|hence|entonces|por (?:lo )?tanto|the|my|la|mi|a"
    r"|die|final|correct|right|short|bonne|richtige|正确|最终)\W{0,3})*"
)
# A list's dash, a heading's mark, Markdown's underscores, an object's braces and a last emoji.
_DRESS = re.compile(
    r"^(?:[-•]|#+) |^_+|_+$|(?<=\")\s*\}$|(?<=\w) [\U0001f000-\U0001faff✅✔\ufe0f]+$"
)
_NEXT_QUESTION = re.compile(
    r"\n[#*_ \[]{0,9}(?:Q|Question|Problem|User|Human|Pregunta|Problema|Usuario|Pergunta|Frage"
    r"|Domanda|问题)(?: ?\d+)?[*_\] ]*[:：]"
)
APOLOGY = (
    r"(?:sorry|oops|wait|hmm+|edit|I meant?|I apologi[sz]e|just kidding|my (?:mistake|bad)"
    r"|correction|perd[oó]n|perdon[ae]|disculp[ae]|espera|un momento|ups|lo siento|es broma"
    r"|me equivoqué|me he equivocado|corrijo|corrección|rectifico|mejor dicho|qu\w+ decir"
    r"|pardon|desculpe|entschuldigung|korrektur|scusa|anzi|извините|抱歉|不对|更正)"
)
APOLOGISES = re.compile(rf"(?im)(?:^|[.!?…;—(])\W{{0,9}}{APOLOGY}\s?[,.:!…，。—]")
# These count only straight after the answer.
_CONTRADICTS = re.compile(
    r"(?i)\W{0,9}(?:(?:no|nope|non|nein|não|нет)(?:[,.:!…—]|\s*$)|(?:actually|en realidad)\b"
    rf"|(?:{OR}),? (?:maybe|perhaps|rather|quizás?|tal vez|más bien|\W?\d|\S+\s*$))"
)


def before_the_next_question(text: str, asked: str | None = None) -> str | None:
    """The reply so far, if it has answered and gone on to a question of its own making.

    Without the question that was ``asked``, which a reply may repeat, only a plain answer counts.
    """
    for found in itertools.islice(_NEXT_QUESTION.finditer(text), _MOST_RESTATEMENTS):
        if not (said := text[: found.start()].strip()):
            continue
        last_line = said.rpartition("\n")[2]
        is_brief = len(said.split()) <= 3 and not said.endswith(("!", ":", "*"))
        is_marked = after_label(last_line) or last_box(last_line) or said.endswith(("}", "```"))
        if is_brief or is_marked:
            return said
        words = _words_of(text[found.end() :].strip().partition("\n")[0])
        if asked is not None and len(words & _words_of(asked)) < len(words) / 2:
            return said
    return None


def _words_of(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def label_in(line: str) -> re.Match[str] | None:
    """A line's last label, since "the answer is" may come before "Answer:"."""
    return next(reversed([*_LABEL.finditer(line)]), None)


def after_label(line: str) -> str | None:
    if not (label := label_in(line)):
        return None
    return re.sub(r"</answer>|<\|end_of_box\|>", "", line[label.end() :]).strip()


def takes_back(after: str, answer: str) -> bool:
    """Whether the words ``after`` an answer withdraw it, and do not come back to it."""
    doubts = withdraws(after, comes_next=False) or APOLOGISES.search(after)
    if not (doubts or _CONTRADICTS.match(after)):
        return False
    last_sentence = re.split(r"[.!?]\s|\n", after.strip())[-1]
    is_denied = re.search(r"(?i)\b(not|no|wrong)\b(?![,.])|n['’]t\b", last_sentence)
    return bool(is_denied) or not contains(last_sentence, bare(answer))


def unlabelled(line: str) -> str:
    """``Paris``, from a line such as ``**Answer:** Paris`` or ``The answer is \\boxed{Paris}``."""
    label = label_in(line)
    states_it = label and _LEADS_IN.fullmatch(line[: label.start()][-200:])
    return unboxed(_DRESS.sub("", (states_it and after_label(line)) or line))


@functools.lru_cache(maxsize=256)
def short_answer(text: str) -> str | None:
    """The last line that is marked as the answer, or else the first. None if it is taken back."""
    lines = [line.strip() for line in text.splitlines()]
    if not (lines := [line for line in lines if not _BLANK_OR_FENCE.fullmatch(line)]):
        return None
    from_the_end = reversed(range(1, len(lines)))
    at = next((number for number in from_the_end if _outranks_the_first(lines, number)), 0)
    is_announced = after_label(lines[at]) == "" or (lines[at].endswith(":") and len(lines) == 2)
    if is_announced and at + 1 < len(lines):
        at += 1
    answer = unlabelled(lines[at])
    return None if takes_back("\n".join(lines[at + 1 :]), answer) else answer


def _outranks_the_first(lines: list[str], number: int) -> bool:
    """Whether a later line is the answer. A remark on a brief first line does not replace it."""
    line, label = lines[number], label_in(lines[number])
    if not label and unboxed(line) == line:
        return False
    if label and label["mark"] and number < len(lines) - 1:  # a heading, or one of the options
        return False
    if len(lines[0]) > 40 or len(lines[0].split()) > 4 or lines[0].endswith(":"):
        return True
    is_a_remark = label and not label["colon"] and len(line[label.end() :].split()) > 2
    return not is_a_remark and not contains(line, bare(lines[0]))
