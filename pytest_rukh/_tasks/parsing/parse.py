"""Parsing a reply into calls, a line, an object or a chosen option. No model is needed."""

import contextlib
import json
import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from pytest_rukh._models.language.base import LOST_CALL, Reply
from pytest_rukh._models.language.reasoning import answer_of
from pytest_rukh._suite.tasks import Reasoning, TaskSettings, Template
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing.call_syntaxes import Call, as_call, looks_like_a_call, read_calls
from pytest_rukh._tasks.parsing.final_answer import before_the_next_question, short_answer
from pytest_rukh._tasks.parsing.json_repair import UnreadableError, repaired_json, strict_json
from pytest_rukh._tasks.parsing.letters import chosen_letter
from pytest_rukh._tasks.parsing.plain_text import plain
from pytest_rukh._user_code.patterns import matches_of

CALL, ABSTENTION, ANSWER = "call", "abstention", "answer"
UNREADABLE, TRUNCATED, DOES_NOT_FIT = "unreadable", "truncated", "does not fit"
REFUSED, TIMED_OUT = "refused by a filter", "timed out"
UNDELIVERED = (TRUNCATED, DOES_NOT_FIT, REFUSED, TIMED_OUT)
NOT_READ = (UNREADABLE, *UNDELIVERED)


class ParsedReply(NamedTuple):
    """What was delivered: calls, a line, an object, or the options chosen (several on a tie)."""

    outcome: str
    content: Any = None


class ParsedPass(NamedTuple):
    """One pass at a case: each step's reply, and the last one's text, if any was delivered."""

    steps: Sequence[ParsedReply]
    text: str | None = None
    extracted: str | None = None
    is_blind: bool = False  # a baseline gives the bare answer, with nothing to extract it from

    @property
    def outcome(self) -> str:
        unread = (one.outcome for one in self.steps if one.outcome in NOT_READ)
        return next(unread, self.steps[-1].outcome)


def parse_pass(
    case: TextCase,
    replies: Sequence[Reply],
    task: TaskSettings,
    template: Template,
    *,
    repair: bool = False,
) -> ParsedPass:
    last = replies[-1]
    if "scores" in last:
        return ParsedPass([ParsedReply(ANSWER, _likeliest(last, length_norm=task.length_norm))])
    text = _text_to_check(case, last, task, template.reasoning)
    has_checks = task.checks or task.scorer or task.compared_as != "exact"
    if text and has_checks and case.kind == "answer" and not task.extract:
        return ParsedPass([ParsedReply(ANSWER, text)], text)  # each check finds its own answer
    # BFCL passes an irrelevance case for being unreadable; repair may not undo that.
    repair = repair and not (task.rules == "bfcl" and case.group == "abstention")
    steps = [parse_reply(case, reply, template, repair=repair) for reply in replies]
    if steps[-1].outcome in UNDELIVERED:
        return ParsedPass(steps)
    if not text and last.get("tool_calls", [LOST_CALL]) != [LOST_CALL]:
        text = json.dumps(last["tool_calls"])
    if not task.extract or case.checks:
        return ParsedPass(steps, text)
    if (part := extracted(text, task.extract)) is None:
        return ParsedPass([ParsedReply(UNREADABLE)], text)
    narrowed: Reply = {**last, "prefill": "", "text": part, "finished": True}
    return ParsedPass([parse_reply(case, narrowed, template, repair=repair)], text, part)


def _text_to_check(case: TextCase, reply: Reply, task: TaskSettings, reasoning: Reasoning) -> str:
    if unanswered(reply):
        return ""
    whole = delivered(reply, reasoning) if task.checks else None
    return (whole or answer_text(case, reply, reasoning) or "").strip()


def _likeliest(reply: Reply, *, length_norm: bool) -> list[str]:
    """The likeliest options. ``length_norm`` divides by characters, as the harness's acc_norm."""
    scores: dict[str, float] = {}
    for option, score in zip(reply["options"], reply["scores"], strict=True):
        score /= max(len(option), 1) if length_norm else 1
        scores[option] = max(score, scores.get(option, score))
    return [option for option in scores if scores[option] == max(scores.values())]


def extracted(text: str, pattern: str | None) -> str | None:
    """The last match: the first of its groups that took part, or else all of it."""
    if pattern is None:
        return text
    if not (matches := matches_of(pattern, text)):
        return None
    groups = [group for group in matches[-1].groups() if group is not None]
    return (groups[0] if groups else matches[-1][0]).strip()


def unanswered(reply: Reply) -> str | None:
    """The outcome of a request that got no reply at all."""
    if not reply.get("fits", True):
        return DOES_NOT_FIT
    if reply.get("refused"):
        return REFUSED
    return TIMED_OUT if reply.get("timed_out") else None


def delivered(reply: Reply, reasoning: Reasoning) -> str | None:
    """The text after any reasoning. None where the limit cut it, or reasoning was all there was."""
    if not reply["finished"]:
        return None
    return answer_of(reply["prefill"] + reply["text"], (reasoning.open, reasoning.close))


def answer_text(case: TextCase, reply: Reply, reasoning: Reasoning) -> str | None:
    """As `delivered`, but a reply that went on to a question of its own ended there."""
    text = answer_of(reply["prefill"] + reply["text"], (reasoning.open, reasoning.close))
    if text and case.has_one_answer and not case.source:  # a scorer is given all of it
        answered = before_the_next_question(text, case.last_question)
        if answered is not None:
            return answered
    return text if reply["finished"] else None


def has_answered(reasoning: Reasoning, text: str) -> bool:
    """Whether a reply that is being written has just gone on to a question of its own."""
    if ":" not in text[-3:]:
        return False
    answer = answer_of(reasoning.prefill + text, (reasoning.open, reasoning.close))
    return before_the_next_question(answer or "") is not None


def parse_reply(case: TextCase, reply: Reply, template: Template, *, repair: bool) -> ParsedReply:
    if outcome := unanswered(reply):
        return ParsedReply(outcome)
    text = answer_text(case, reply, template.reasoning)
    if text is None and not (reply["finished"] and reply.get("tool_calls")):
        return ParsedReply(TRUNCATED)
    text = (text or "").strip()
    # Repair is tried only on what cannot be read without it.
    for mending in (False, True) if repair else (False,):
        with contextlib.suppress(UnreadableError):
            if case.kind == "tools":
                return _read_calls(case, reply, text, template, repair=mending)
            return ParsedReply(ANSWER, _read_answer(case, reply, text, repair=mending))
    return ParsedReply(UNREADABLE)


def _read_calls(
    case: TextCase, reply: Reply, text: str, template: Template, *, repair: bool
) -> ParsedReply:
    calls: list[Call] | None
    native = reply.get("tool_calls")
    if native and native != [LOST_CALL]:
        calls = [as_call(one.get("function") if isinstance(one, dict) else None) for one in native]
    else:
        calls = read_calls(text, _syntax(reply, template), case.tools, repair=repair)
    if calls and template.tools == "native":
        names = {native_name(tool.name): tool.name for tool in case.tools}
        calls = [call._replace(name=names.get(call.name, call.name)) for call in calls]
    if calls:
        return ParsedReply(CALL, calls)
    if native:
        raise UnreadableError
    if calls is None:
        has_words = re.search(r"[^\W\d_]{2}", text)
        refuses = not template.refusal or plain(template.refusal) in plain(text)
        if not (has_words and refuses) or looks_like_a_call(text, case.tools):
            raise UnreadableError
    elif repair and not re.fullmatch(r"\W*(json)?\W*", text):
        raise UnreadableError  # a "[]" somewhere in prose or code is no refusal
    return ParsedReply(ABSTENTION, [])


def _syntax(reply: Reply, template: Template) -> str:
    """The syntax of its calls. Under ``native`` the model says, unless a parser was named."""
    if template.tools == "native" and template.parser == "hermes":
        return reply.get("syntax", template.parser)
    return template.parser


def native_name(name: str) -> str:
    """A tool's name in OpenAI's API, which allows no dots."""
    return name.replace(".", "_")


def _read_answer(case: TextCase, reply: Reply, text: str, *, repair: bool) -> Any:
    if case.kind == "fields":
        value, rest = (repaired_json if repair else strict_json)(text)
        if not isinstance(value, dict) or (re.search(r"[\[{]", rest) if repair else rest.strip()):
            raise UnreadableError
        return value
    if case.kind == "answer":
        if not (line := short_answer(text)):
            raise UnreadableError
        return line
    options = dict(zip(string.ascii_uppercase, reply["options"], strict=False))
    if not (letter := chosen_letter(text, options)):
        raise UnreadableError
    return [options[letter]]
