"""From raw replies to a verdict. No model is needed, so old replies can be judged again."""

import contextlib
import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict

from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.language.base import LOST_CALL, Completion, Request
from pytest_rukh._models.language.reasoning import answer_of, unboxed, withdraws
from pytest_rukh._suite.tasks import Reasoning, Template
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing.call_syntaxes import Call, as_call, looks_like_a_call, read_calls
from pytest_rukh._tasks.parsing.json_repair import UnreadableError, repaired_json, strict_json
from pytest_rukh._tasks.parsing.letters import chosen_letter
from pytest_rukh._tasks.scorers import bfcl_rules, values

# Raise it with any change to how replies are parsed, repaired or judged.
JUDGE = 1
CALL, ABSTENTION, ANSWER = "call", "abstention", "answer"
UNREADABLE, TRUNCATED, DOES_NOT_FIT = "unreadable", "truncated", "does not fit"
REFUSED = "refused by a filter"
NOT_READ = (UNREADABLE, TRUNCATED, DOES_NOT_FIT, REFUSED)
WORDY = "more than the answer"
_AROUND_A_WORD = ".,;:!?()\"'`*"


class Reply(TypedDict):
    """``text`` follows ``prefill``. A choice by log-probability has ``scores`` instead."""

    prompt: Any
    prefill: str
    text: str
    finished: bool
    tool_calls: NotRequired[list[Any]]
    options: NotRequired[list[str]]
    scores: NotRequired[list[float]]
    earlier_tries: NotRequired[list[str]]
    fits: NotRequired[bool]
    document_tokens: NotRequired[int | None]
    reasoning: NotRequired[str]
    refused: NotRequired[bool]
    syntax: NotRequired[str]


def reply_of(request: Request, completion: Completion) -> Reply:
    reply = Reply(
        prompt=without_images(request.prompt),
        prefill=request.prefill,
        text=completion.text,
        finished=completion.finished,
    )
    if completion.tool_calls:
        reply["tool_calls"] = list(completion.tool_calls)
    if not completion.fits:
        reply["fits"] = False
    if completion.reasoning:
        reply["reasoning"] = completion.reasoning
    if completion.refused:
        reply["refused"] = True
    if completion.syntax:
        reply["syntax"] = completion.syntax
    return reply


def without_images(prompt: Any) -> Any:
    """For the records, where an image stands as its hash."""
    if isinstance(prompt, list):
        return [without_images(inner) for inner in prompt]
    if not isinstance(prompt, dict):
        return prompt
    return {k: digest(v)[:16] if k == "image_url" else without_images(v) for k, v in prompt.items()}


class ParsedReply(NamedTuple):
    """What was delivered: calls, a line, an object, or the options chosen (several on a tie)."""

    outcome: str
    content: Any = None


def delivered(reply: Reply, reasoning: Reasoning) -> str | None:
    """The text after any reasoning. None where the limit cut it, or reasoning was all there was."""
    if not reply["finished"]:
        return None
    return answer_of(reply["prefill"] + reply["text"], (reasoning.open, reasoning.close))


def parse_reply(case: TextCase, reply: Reply, template: Template, *, repair: bool) -> ParsedReply:
    if not reply.get("fits", True):
        return ParsedReply(DOES_NOT_FIT)
    if reply.get("refused"):
        return ParsedReply(REFUSED)
    text = delivered(reply, template.reasoning)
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
        said = values.plain(text)
        refuses = values.plain(template.refusal) in said if template.refusal else True
        if (
            not refuses
            or not re.search(r"[^\W\d_]{2}", said)
            or looks_like_a_call(text, case.tools)
        ):
            raise UnreadableError
    elif repair and not re.fullmatch(r"\W*(json)?\W*", text):
        raise UnreadableError  # a "[]" somewhere in prose or code is no refusal
    return ParsedReply(ABSTENTION, [])


def _syntax(reply: Reply, template: Template) -> str:
    """Under ``native`` the model's own chat template decides, unless another parser was named."""
    if template.tools == "native" and template.parser == "hermes":
        return reply.get("syntax", template.parser)
    return template.parser


def native_name(name: str) -> str:
    """OpenAI's API allows no dots."""
    return name.replace(".", "_")


def _read_answer(case: TextCase, reply: Reply, text: str, *, repair: bool) -> Any:
    if case.kind == "fields":
        value, rest = (repaired_json if repair else strict_json)(text)
        if not isinstance(value, dict) or (re.search(r"[\[{]", rest) if repair else rest.strip()):
            raise UnreadableError
        return value
    if not (line := text.partition("\n")[0].strip()):
        raise UnreadableError
    if case.kind == "answer":
        next_line = text.partition("\n")[2].lstrip().partition("\n")[0]
        if withdraws(next_line, comes_next=False):
            raise UnreadableError
        return line
    options = dict(zip(string.ascii_uppercase, reply["options"], strict=False))
    if not (letter := chosen_letter(text, options)):
        raise UnreadableError
    return [options[letter]]


def score(
    target: TextCase, readings: Sequence[ParsedReply], rules: str
) -> tuple[float, str | None]:
    """The credit, and the first fault. Only a tie between options earns part of a point."""
    fault = None
    if target.kind == "tools":
        faults = (
            _step_fault(target, n, r, rules) for n, r in enumerate(readings[: len(target.steps)])
        )
        too_few = "too few steps" if len(readings) < len(target.steps) else None
        fault = next(filter(None, faults), too_few)
    elif (reading := readings[0]).outcome != ANSWER:
        fault = _failure(reading)
    elif target.kind == "fields":
        fault = values.fields_fault(target.fields, reading.content)
        fault = fault and fault.replace("argument", "field", 1)
    elif target.kind == "answer":
        fault = _answer_fault(target.accept, reading.content)
    elif target.answer in reading.content:
        return 1 / len(reading.content), None
    else:
        fault = "wrong answer"
    return float(not fault), fault


def _answer_fault(accept: Sequence[str], line: str) -> str | None:
    """A sentence earns no credit, since "It is not Paris" holds the answer too."""
    said = {values.bare(line), values.bare(unboxed(line))}
    if not said.isdisjoint(map(values.bare, accept)):
        return None
    return WORDY if any(_words(answer) in _words(line) for answer in accept) else "wrong answer"


def _words(text: str) -> str:
    return "".join(f" {word.strip(_AROUND_A_WORD)} " for word in values.bare(text).split())


def _failure(reading: ParsedReply) -> str:
    return "no delivery" if reading.outcome == TRUNCATED else reading.outcome


def _step_fault(target: TextCase, step: int, reading: ParsedReply, rules: str) -> str | None:
    expected, schemas = target.steps[step].calls, {t.name: t.parameters for t in target.tools}
    if not expected and reading.outcome not in (DOES_NOT_FIT, REFUSED):
        if reading.outcome == CALL:
            return "called a tool needlessly"
        return None if reading.outcome == ABSTENTION or rules == "bfcl" else _failure(reading)
    if reading.outcome != CALL:
        return _failure(reading)
    if rules == "bfcl":
        return bfcl_rules.calls_fault(target.bfcl_truth or [], reading.content, schemas)
    return values.calls_fault(expected, reading.content, schemas)
