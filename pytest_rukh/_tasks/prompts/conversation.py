"""Conversations with a model: each turn's request, and what follows from its reply."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pytest_rukh._models.language.base import (
    Completion,
    LanguageModel,
    Limits,
    Messages,
    Reply,
    Request,
)
from pytest_rukh._models.language.reasoning import answer_of
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Template
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.prompts.templates import request_for, without_images

TRY_AGAIN = "That could not be read. Answer again, exactly in the format that was asked for."


class TakesTurns(Protocol):
    def request(self) -> Request: ...

    def hear(self, reply: Reply) -> bool:
        """Whether it goes on."""


def converse(
    model: LanguageModel, talks: Sequence[TakesTurns], sampling: Sampling, limits: Limits
) -> None:
    """All take each turn together, so that their requests can overlap."""
    while talks:
        requests = [talk.request() for talk in talks]
        replies = map(reply_of, requests, model.complete(requests, sampling, limits))
        talks = [talk for talk, reply in zip(talks, replies, strict=True) if talk.hear(reply)]


def reply_of(request: Request, completion: Completion) -> Reply:
    prompt = without_images(request.prompt)
    return {"prompt": prompt, "prefill": request.prefill, **completion.as_reply()}


def as_shown(result: Any) -> str:
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)


@dataclass
class Conversation:
    """One pass at a case: a reply for each step, after up to ``retries`` unreadable ones."""

    case: TextCase
    messages: Messages
    template: Template
    seed: int
    options: list[str] = field(default_factory=list)
    retries: int = 0
    replies: list[Reply] = field(default_factory=list)
    tries: list[str] = field(default_factory=list)

    def request(self) -> Request:
        """Named as a file of generations has it: ``id``, then ``id#2`` for the second step."""
        step = f"#{len(self.replies) + 1}" if self.replies else ""
        step += f"@retry{len(self.tries)}" if self.tries else ""
        seeded_by = (self.case.identity or self.case.id) + step
        request = request_for(self.case, self.messages, self.template, seeded_by, self.seed)
        return request._replace(name=self.case.id + step)

    def hear(self, reply: Reply) -> bool:
        if self.options:
            reply["options"] = self.options
        may_retry = len(self.tries) < self.retries
        has_more_steps = len(self.replies) + 1 < len(self.case.steps)
        outcome = None
        if may_retry or has_more_steps:
            outcome = parse.parse_reply(self.case, reply, self.template, repair=True).outcome
            self.add_reply(reply)
        if may_retry and outcome == parse.UNREADABLE:
            self.tries.append(reply["text"])
            self.messages.append({"role": "user", "content": TRY_AGAIN})
            return True
        if self.tries:
            reply["earlier_tries"], self.tries = self.tries, []
        self.replies.append(reply)
        if not has_more_steps or outcome in parse.NOT_READ:
            return False
        self.add_results(reply, [self.case.steps[len(self.replies) - 1].result])
        return True

    def add_reply(self, reply: Reply) -> None:
        """The model is shown what it said, without its reasoning."""
        tags = self.template.reasoning.open, self.template.reasoning.close
        said = answer_of(reply["prefill"] + reply["text"], tags) or ""
        self.messages.append({"role": "assistant", "content": said})

    def add_results(self, reply: Reply, results: Sequence[Any]) -> None:
        """A result for each of the reply's calls, or one for them all."""
        texts = [as_shown(result) for result in results]
        if not (calls := [call for call in reply.get("tool_calls", ()) if isinstance(call, dict)]):
            shown = "\n".join(self.template.result.replace("{text}", text) for text in texts)
            self.messages.append({"role": "user", "content": shown})
            return
        self.messages[-1]["tool_calls"] = calls
        for call, text in zip(calls, texts * len(calls), strict=False):
            self.messages.append({"role": "tool", "tool_call_id": call.get("id"), "content": text})
