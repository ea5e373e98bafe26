"""Conversations with a model: each turn's request, and what follows from its reply."""

import itertools
import json
import math
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._models.language.base import (
    TOO_LONG,
    Completion,
    LanguageModel,
    Limits,
    Messages,
    Reply,
    Request,
)
from pytest_rukh._models.language.chat import assistant_turn, with_calls
from pytest_rukh._models.language.reasoning import answer_of
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Template
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.parsing.call_syntaxes import Call
from pytest_rukh._tasks.prompts.templates import limits_for, request_for, without_images

TRY_AGAIN = "That could not be read. Answer again, exactly in the format that was asked for."
_IMPOSSIBLE = -1e30  # JSON has no infinity


class TakesTurns(Protocol):
    def request(self) -> Request: ...

    def hear(self, reply: Reply) -> bool:
        """Takes the reply to its request, and says whether it has a further request."""


def converse(
    model: LanguageModel, talks: Sequence[TakesTurns], sampling: Sampling, limits: Limits
) -> None:
    """Runs the conversations to their ends, turn by turn, so that their requests can overlap."""
    while talks:
        requests = [talk.request() for talk in talks]
        replies = map(reply_of, requests, model.complete(requests, sampling, limits))
        talks = [talk for talk, reply in zip(talks, replies, strict=True) if talk.hear(reply)]


def weigh_options(
    model: LanguageModel, talks: Sequence["Conversation"], template: Template, *, by_letter: bool
) -> None:
    """In place of a reply, takes the log-probability of each option's text, or of its letter."""
    asked, gap = [], " " if template.raw else ""
    for talk in talks:
        names = string.ascii_uppercase[: len(talk.options)] if by_letter else talk.options
        asked.append((talk.request(), [gap + name if name else "" for name in names]))
    limits = limits_for(template, 1)._replace(max_tokens=0, stop=tuple(template.stop))
    for talk, (request, _), scores in zip(talks, asked, model.choices(asked, limits), strict=True):
        if scores is None:
            talk.replies.append(reply_of(request, TOO_LONG))
            continue
        if any(map(math.isnan, scores)):
            raise MeasurementError(f"the model gave NaN probabilities on case {talk.case.id}")
        scores = [max(score, _IMPOSSIBLE) for score in scores]
        said_nothing = reply_of(request, Completion("", finished=True))
        talk.replies.append({**said_nothing, "options": talk.options, "scores": scores})


def reply_of(request: Request, completion: Completion) -> Reply:
    prompt = without_images(request.prompt)
    return {"prompt": prompt, "prefill": request.prefill, **completion.as_reply()}


def as_shown(result: Any) -> str:
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)


@dataclass
class Conversation:
    """One pass at a case: a reply for each step or turn, after up to ``retries`` unread ones."""

    case: TextCase
    messages: Messages
    template: Template
    seed: int
    options: list[str] = field(default_factory=list)
    retries: int = 0
    followups: Sequence[Messages] = ()  # what the user says in each later turn
    replies: list[Reply] = field(default_factory=list)
    tries: list[str] = field(default_factory=list)

    def request(self) -> Request:
        """Its next request, named as in a file of generations: ``id``, then ``id#2``."""
        step = f"#{len(self.replies) + 1}" if self.replies else ""
        step += f"@retry{len(self.tries)}" if self.tries else ""
        seeded_by = (self.case.identity or self.case.id) + step
        request = request_for(self.case, self.messages, self.template, seeded_by, self.seed)
        return request._replace(name=self.case.id + step)

    def hear(self, reply: Reply) -> bool:
        if self.options:
            reply["options"] = self.options
        done = len(self.replies)
        may_retry = len(self.tries) < self.retries
        goes_on = done + 1 < len(self.case.steps) or done < len(self.followups)
        turn = self.case.turns[done] if self.followups else self.case
        outcome, calls = None, list[Call]()
        if may_retry or goes_on:
            outcome, calls = parse.parse_reply(turn, reply, self.template, repair=True)
            self.add_reply(reply)
        if may_retry and outcome == parse.UNREADABLE:
            self.tries.append(reply["text"])
            self.messages.append({"role": "user", "content": TRY_AGAIN})
            return True
        if self.tries:
            reply["earlier_tries"], self.tries = self.tries, []
        self.replies.append(reply)
        if not goes_on:
            return False
        if self.followups:
            said = (parse.answer_text(turn, reply, self.template.reasoning) or "").strip()
            self.messages[-1]["content"] = said
            self.messages += self.followups[done]
            return bool(said) and outcome not in parse.UNDELIVERED
        if outcome in parse.NOT_READ:
            return False
        self.add_results(reply, calls, [self.case.steps[done].result])
        return True

    def add_reply(self, reply: Reply) -> None:
        """Adds the model's turn. Only in a tool loop is it shown its reasoning again."""
        tags = self.template.reasoning.open, self.template.reasoning.close
        said = answer_of(reply["prefill"] + reply["text"], tags) or ""
        plain = {"role": "assistant", "content": said}
        self.messages.append(assistant_turn(reply, tags) if self.case.tools else plain)

    def add_results(self, reply: Reply, calls: Sequence[Call], results: Sequence[Any]) -> None:
        """Adds a result for each of the reply's calls, or one for them all."""
        texts, turn = [as_shown(result) for result in results], self.messages[-1]
        if given := [call for call in reply.get("tool_calls", ()) if isinstance(call, dict)]:
            turn["tool_calls"] = given
        elif calls and self.template.tools == "native":  # no server has read them for us
            named = [(parse.native_name(call.name), call.arguments) for call in calls]
            turn |= with_calls(turn, named, len(self.messages))
        else:
            shown = "\n".join(self.template.result.replace("{text}", text) for text in texts)
            self.messages.append({"role": "user", "content": shown})
        for call, text in zip(turn.get("tool_calls", ()), itertools.cycle(texts)):
            self.messages.append({"role": "tool", "tool_call_id": call.get("id"), "content": text})
