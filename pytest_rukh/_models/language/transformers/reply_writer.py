"""One reply of a ``transformers`` model, as it is written token by token."""

import bisect
from collections import Counter
from typing import NamedTuple

from torch import Tensor

from pytest_rukh._models.language.base import (
    NO_LIMITS,
    TOO_LONG,
    Completion,
    Limits,
    Request,
    Usage,
)
from pytest_rukh._models.language.reasoning import answer_start
from pytest_rukh._models.language.token_choice import draw
from pytest_rukh._models.language.transformers.forward import Encoded
from pytest_rukh._models.language.transformers.prompt_cache import Step
from pytest_rukh._models.language.transformers.prompter import Prompter
from pytest_rukh._suite.sampling import Sampling


class ReplySettings(NamedTuple):
    """What the replies of one call have in common. ``ends`` are the tokens that end one."""

    prompter: Prompter
    ends: set[int]
    sampling: Sampling
    limits: Limits


class Draft:
    """A reply so far, and a `Reader`. ``room`` is how many tokens it may write in this stretch.

    An open-ended reply is written in stretches that double, each after a prompt that holds what
    came before. So a batch neither waits for its longest reply, nor grows to that one's size.
    """

    def __init__(
        self, settings: ReplySettings, request: Request, prompt: Encoded, context: int
    ) -> None:
        self._settings, self._request, self._first_prompt = settings, request, prompt
        self._most = min(settings.limits.max_tokens, context - len(prompt.tokens))
        self.written: list[int] = []
        self._opening = settings.prompter.opened_reasoning(request, settings.limits)
        self._completion, self._has_looped = TOO_LONG, False
        has_penalties = settings.limits.presence_penalty or settings.limits.frequency_penalty
        self.takes_the_best = settings.sampling.is_greedy and not has_penalties

    def begin_stretch(self, length: int, switch: float) -> bool:
        """Whether it has any more to write. Past LongRoPE's ``switch``, all is read again."""
        self._start, first = len(self.written), self._first_prompt
        self.prompt = first._replace(tokens=first.tokens + self.written)
        self.tokens = self.prompt.tokens
        if len(self.tokens) <= switch < len(self.tokens) + length:
            length = int(switch) + 1 - len(self.tokens)
        self.room = self._most if first.images else min(length, self._most - self._start)
        return len(self.written) < self._most and not self.is_done

    @property
    def is_done(self) -> bool:
        is_full = len(self.written) - self._start >= self.room
        return self._completion.finished or self._has_looped or is_full

    def next_steps(self, advised: int) -> list[Step]:  # noqa: ARG002
        if self.is_done or len(self.written) == self._start:
            return []
        return [Step(len(self.written) - self._start - 1, self.written[-1])]

    def receive(self, step: int, logits: Tensor | int) -> None:  # noqa: ARG002
        limits = self._settings.limits
        token = logits if isinstance(logits, int) else self._drawn(logits)
        self.written.append(token)
        has_ended = token in self._settings.ends
        self._has_looped = limits.has_looped(self.written)
        if not (has_ended or self.is_done or limits.stop or limits.enough is not NO_LIMITS.enough):
            return  # nothing reads its text yet
        text = self._text_of(len(self.written) - has_ended)
        completion = Completion(text, finished=has_ended or limits.enough(text))
        self._completion = limits.stopped(completion, self._request.prefill)

    def _drawn(self, logits: Tensor) -> int:
        limits, row = self._settings.limits, logits.numpy()
        if limits.presence_penalty or limits.frequency_penalty:
            for seen, count in Counter(self.written).items():
                row[seen] -= limits.presence_penalty + count * limits.frequency_penalty
        return draw(row, self._settings.sampling, self._request.rng)

    def completion(self) -> Completion:
        if not self._completion.fits:
            return self._completion
        prefill, written = self._request.prefill, len(self.written)
        start = answer_start(prefill + self._completion.text, self._settings.limits.reasoning_tags)
        if start is None:
            reasoning = written
        elif start <= len(prefill):
            reasoning = 0
        else:
            reasoning = bisect.bisect_left(
                range(written), start, key=lambda count: len(prefill + self._text_of(count))
            )
        return self._completion._replace(
            usage=Usage(len(self._first_prompt.tokens), written, reasoning),
            cropped=self._first_prompt.cropped,
            syntax=self._settings.prompter.syntax if self._request.tools else None,
        )

    def _text_of(self, count: int) -> str:
        prompter, written = self._settings.prompter, self.written[:count]
        if self._settings.limits.as_the_harness:
            return self._opening + str(prompter.tokenizer.decode(written, skip_special_tokens=True))
        return self._opening + prompter.decode(self._first_prompt.tokens, written)
