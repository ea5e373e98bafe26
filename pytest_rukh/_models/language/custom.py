"""The ``python:`` protocol for language models."""

# ruff: noqa: ARG002 - a model need not use all that its interface is given

import math
from collections.abc import Sequence
from typing import Any

from pytest_rukh._core.errors import MeasurementError, NotApplicable, users_code
from pytest_rukh._models.language.base import (
    NO_LIMITS,
    NO_PROBABILITIES,
    Completion,
    LanguageModel,
    Limits,
    Prompt,
    Request,
    Usage,
)
from pytest_rukh._models.language.reasoning import reasoning_in
from pytest_rukh._suite.sampling import Sampling


class CustomModel(LanguageModel):
    def __init__(self, model: Any) -> None:
        self._model, self.gives_probabilities = model, hasattr(model, "log_probs")
        self.repeatable = bool(getattr(model, "repeatable", True))

    @property
    def sees_images(self) -> bool:
        return bool(getattr(self._model, "vision", False))

    def complete(
        self, requests: Sequence[Request], sampling: Sampling, limits: Limits
    ) -> list[Completion]:
        if any(request.tools for request in requests):
            raise NotApplicable("a `python:` model is shown tools in its prompt, not natively")
        prompts = [_without_reasoning(request.with_prefill()) for request in requests]
        rngs = [request.rng for request in requests]
        options = {"max_tokens": limits.max_tokens, "stop": list(limits.stop)}
        replies = list(users_code(self._model.generate, prompts, sampling, rngs, **options))
        pairs = [(reply, True) if isinstance(reply, str) else reply for reply in replies]
        if len(pairs) != len(requests) or not all(map(_is_a_reply, pairs)):
            raise MeasurementError(
                "`generate` must give a text, or (text, finished), for each prompt"
            )
        completions = []
        for request, (text, finished) in zip(requests, pairs, strict=True):
            completion = Completion(text, bool(finished), usage=self._usage(request, text, limits))
            completions.append(limits.stopped(completion, request.prefill))
        return self._counted(completions)

    def log_probs(
        self,
        request: Request,
        words: Sequence[str],
        *,
        whole_word: bool = True,
        limits: Limits = NO_LIMITS,
    ) -> list[float]:
        if not self.gives_probabilities:
            raise NotApplicable(NO_PROBABILITIES)
        given = users_code(self._model.log_probs, request.with_prefill(), list(words))
        values = [float(value) for value in given]
        if len(values) != len(words) or any(map(math.isnan, values)):
            raise MeasurementError("`log_probs` must give a number for each continuation")
        return values

    def count_tokens(self, text: Prompt) -> int | None:
        if not hasattr(self._model, "count_tokens"):
            return None
        count = users_code(self._model.count_tokens, text)
        if not isinstance(count, int) or count < 0:
            raise MeasurementError(f"`count_tokens` must give a whole number, not {count!r:.40}")
        return count

    def continuation_lengths(
        self, request: Request, words: Sequence[str], limits: Limits = NO_LIMITS
    ) -> list[int] | None:
        if not hasattr(self._model, "count_tokens"):
            return None
        return [self.count_tokens(word) or 1 for word in words]

    def _usage(self, request: Request, text: str, limits: Limits) -> Usage:
        if not hasattr(self._model, "count_tokens"):
            return Usage()
        reasoning = reasoning_in(text, request.prefill, limits.reasoning_tags)
        return Usage(
            self.count_tokens(request.with_prefill()),
            self.count_tokens(text),
            self.count_tokens(reasoning) if reasoning else 0,
        )


def _without_reasoning(prompt: Prompt) -> Prompt:
    """The prompt as users' code is promised it, in turns of a role and a content."""
    if isinstance(prompt, str):
        return prompt
    return [{k: v for k, v in turn.items() if k != "reasoning_content"} for turn in prompt]


def _is_a_reply(pair: object) -> bool:
    return isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str)
