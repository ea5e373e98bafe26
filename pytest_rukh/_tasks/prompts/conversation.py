"""Putting cases to a model, and keeping each raw reply with its prompt."""

import json
import math
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_rukh._core.errors import MeasurementError, TooLongError
from pytest_rukh._models.language.base import TOO_LONG, Completion, LanguageModel, Messages, Request
from pytest_rukh._models.language.reasoning import answer_of
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import TaskSettings, Template
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.parsing.parse import Reply
from pytest_rukh._tasks.prompts.examples import Examples
from pytest_rukh._tasks.prompts.options import shuffled_options
from pytest_rukh._tasks.prompts.templates import limits_for, opening_messages, request_for

TRY_AGAIN = "That could not be read. Answer again, exactly in the format that was asked for."
_IMPOSSIBLE = -1e30  # JSON has no infinity


def as_shown(result: Any) -> str:
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)


@dataclass
class Conversation:
    case: TextCase
    messages: Messages
    options: list[str] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    tries: list[str] = field(default_factory=list)

    def request(self, template: Template, seed: int) -> Request:
        """Named as a file of generations has it: ``id``, then ``id#2`` for the second step."""
        step = f"#{len(self.replies) + 1}" if self.replies else ""
        step += f"@retry{len(self.tries)}" if self.tries else ""
        seeded_by = (self.case.identity or self.case.id) + step
        request = request_for(self.case, self.messages, template, seeded_by, seed)
        return request._replace(name=self.case.id + step)

    def note(self, reply: Reply, template: Template) -> None:
        """The model is shown what it said, without its reasoning."""
        tags = template.reasoning.open, template.reasoning.close
        said = answer_of(reply["prefill"] + reply["text"], tags) or ""
        self.messages.append({"role": "assistant", "content": said})

    def answer_calls(self, reply: Reply, results: Sequence[Any], template: Template) -> None:
        """With a result for each call, or one for them all."""
        texts = [as_shown(result) for result in results]
        if not (calls := [call for call in reply.get("tool_calls", ()) if isinstance(call, dict)]):
            shown = "\n".join(template.result.replace("{text}", text) for text in texts)
            self.messages.append({"role": "user", "content": shown})
            return
        self.messages[-1]["tool_calls"] = calls
        for call, text in zip(calls, texts * len(calls), strict=False):
            self.messages.append({"role": "tool", "tool_call_id": call.get("id"), "content": text})


@dataclass(frozen=True)
class Asking:
    task: TaskSettings
    template: Template
    examples: Examples
    seed: int
    shuffles: bool

    def ask(
        self, model: LanguageModel, cases: Sequence[TextCase], sampling: Sampling
    ) -> list[list[Reply]]:
        """Each case's replies, one for each step that it reached."""
        talks = [self._opened(case) for case in cases]
        if cases[0].kind == "choice" and self.task.choose_by != "letter":
            for talk in talks:
                talk.replies.append(self._weigh_options(model, talk))
        else:
            self._converse(model, talks, sampling)
        for talk in talks:
            if talk.case.document:
                talk.replies[0]["document_tokens"] = model.count_tokens(talk.case.document)
        return [talk.replies for talk in talks]

    def _order(self, case: TextCase) -> list[str]:
        return shuffled_options(case, self.seed) if self.shuffles and case.options else case.options

    def _opened(self, case: TextCase) -> Conversation:
        # Options that are weighed are not shown, so their order cannot matter.
        lists_options = self.task.choose_by != "log_probability"
        solved = [
            (example, self._order(example) if lists_options else [])
            for example in self.examples.before(case)
        ]
        options = self._order(case)
        shown = options if lists_options else []
        messages = opening_messages(case, self.template, shown, self.task.instruction, solved)
        return Conversation(case, messages, options)

    def _converse(
        self, model: LanguageModel, talks: list[Conversation], sampling: Sampling
    ) -> None:
        limits = limits_for(self.template, self.task.max_tokens)
        while talks:
            requests = [talk.request(self.template, self.seed) for talk in talks]
            completions = model.complete(requests, sampling, limits)
            replies = map(parse.reply_of, requests, completions)
            talks = [
                talk for talk, reply in zip(talks, replies, strict=True) if self._hear(talk, reply)
            ]

    def _hear(self, talk: Conversation, reply: Reply) -> bool:
        """Whether the conversation goes on."""
        if talk.options:
            reply["options"] = talk.options
        may_retry = len(talk.tries) < self.task.retries
        has_more_steps = len(talk.replies) + 1 < len(talk.case.steps)
        outcome = None
        if may_retry or has_more_steps:
            outcome = parse.parse_reply(talk.case, reply, self.template, repair=True).outcome
            talk.note(reply, self.template)
        if may_retry and outcome == parse.UNREADABLE:
            talk.tries.append(reply["text"])
            talk.messages.append({"role": "user", "content": TRY_AGAIN})
            return True
        if talk.tries:
            reply["earlier_tries"], talk.tries = talk.tries, []
        talk.replies.append(reply)
        if not has_more_steps or outcome in parse.NOT_READ:
            return False
        talk.answer_calls(reply, [talk.case.steps[len(talk.replies) - 1].result], self.template)
        return True

    def _weigh_options(self, model: LanguageModel, talk: Conversation) -> Reply:
        request, gap = talk.request(self.template, self.seed), " " if self.template.raw else ""
        words = [gap + option if option else "" for option in talk.options]
        if self.task.choose_by == "letter_probability":
            words = [gap + letter for letter in string.ascii_uppercase[: len(talk.options)]]
        limits = limits_for(self.template, None)._replace(max_tokens=0)
        try:
            scores = model.log_probs(request, words, whole_word=False, limits=limits)
        except TooLongError:
            return parse.reply_of(request, TOO_LONG)
        if any(map(math.isnan, scores)):
            raise MeasurementError(f"the model gave NaN probabilities on case {talk.case.id}")
        scores = [max(score, _IMPOSSIBLE) for score in scores]
        said_nothing = parse.reply_of(request, Completion("", finished=True))
        return {**said_nothing, "options": talk.options, "scores": scores}
