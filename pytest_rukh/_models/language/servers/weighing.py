"""Log-probabilities from a server that takes tokens. No number is guessed: it is exact, or n/a."""

import contextlib
import math
import random
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pytest_rukh._core.errors import MeasurementError, NotApplicable, TooLongError
from pytest_rukh._models.language.base import (
    NO_LIMITS,
    Completion,
    Limits,
    Options,
    Request,
    Usage,
    Weigher,
)
from pytest_rukh._models.language.chat import before_the_answer
from pytest_rukh._models.language.servers.connection import Body
from pytest_rukh._models.language.token_weigher import TokenWeigher


class Link(NamedTuple):
    """A weigher's way to its server. What it ``asks`` is retried, and held within the budget."""

    body: Callable[[Request, Limits], Body]
    ask: Callable[[Body, list[Usage]], Completion]
    post: Callable[[str, Body], Any]


class WordEnd(NamedTuple):
    """The chances of the listed tokens that end a word, and of those that were not listed."""

    listed: float
    unlisted: float

    @classmethod
    def of(cls, log_probs: Sequence[tuple[float, bool]]) -> "WordEnd":
        """Sums the log-probabilities of listed tokens, each given with whether it ends a word."""
        listed = math.fsum(math.exp(log_prob) for log_prob, ends in log_probs if ends)
        return cls(listed, max(1 - math.fsum(math.exp(one[0]) for one in log_probs), 0))

    @property
    def is_settled(self) -> bool:
        """Whether its midpoint is within 0.001 nats of the truth."""
        return self.unlisted <= 0.002 * self.listed


class ServerWeigher(Weigher):
    """A weigher that counts its requests, and notes what the server called its model."""

    served_as = ""

    def __init__(self, link: Link) -> None:
        self._link = link

    def written(self, request: Request, limits: Limits = NO_LIMITS) -> str:
        if isinstance(request.prompt, str):
            return request.prompt + request.prefill
        if any(isinstance(message["content"], list) for message in request.prompt):
            raise NotApplicable("its server gives no log-probabilities after an image")
        return self._chat(self._link.body(request._replace(prefill=""), limits)) + request.prefill

    def _chat(self, body: Body) -> str:
        raise NotImplementedError

    def _choice(self, *keys: str) -> Body:
        """Those fields of its usual request that choose the weights."""
        usual = self._link.body(Request("", random.Random(0)), NO_LIMITS)
        return {key: usual[key] for key in keys if key in usual}

    def _up_to_the_answer(self, request: Request, limits: Limits) -> tuple[str, str]:
        """The prompt's text, and what follows it."""
        text = self.written(request._replace(prefill=""), limits)
        chat = "" if isinstance(request.prompt, str) else text
        return text, before_the_answer(chat, request.prefill, limits.reasoning_tags)

    def _ask(self, body: Body) -> Any:
        """The reply's ``logprobs``."""
        completion = self._link.ask(body, self._usages)
        self._usages.append(completion.usage._replace(reasoning_tokens=0))
        self.served_as = completion.served_as or self.served_as
        if not completion.fits:
            raise TooLongError("a prompt does not fit its server's context")
        return completion.logprobs


@contextlib.contextmanager
def reading_logprobs() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError):
        raise MeasurementError("the server's reply lacks the log-probabilities asked for") from None


class ServerTokenWeigher(ServerWeigher, TokenWeigher):
    def log_probs(
        self,
        request: Request,
        words: Sequence[str],
        *,
        whole_word: bool = True,
        limits: Limits = NO_LIMITS,
    ) -> list[float]:
        return self._words(request, words, limits, math.inf if whole_word else None)

    def likeliest(self, asked: Sequence[Options], margin: float) -> list[list[float]]:
        return [self._words(request, words, NO_LIMITS, margin) for request, words in asked]

    @abstractmethod
    def _word_ends(self, tokens: list[int]) -> Iterator[WordEnd]:
        """The chances that a word ends here, from ever longer lists of the next tokens."""

    @abstractmethod
    def _end_token(self) -> int: ...

    def _encode_chat(self, chat: str, prefill: str) -> list[int]:
        return self.encode(chat + prefill)

    def _count_read(self, tokens: int) -> None:
        """Counts nothing, since the server's own counts are taken."""

    def _words(
        self, request: Request, words: Sequence[str], limits: Limits, margin: float | None
    ) -> list[float]:
        """Each word's log-probability; with a ``margin``, that of its ending there too."""
        text, prefill = self._up_to_the_answer(request, limits)
        if isinstance(request.prompt, str):
            raw_text, prompt = text + prefill, self.encode(text + prefill) or [self.start_token()]
        else:
            raw_text, prompt = None, self._encode_chat(text, prefill)
        branches = [self._branch(raw_text, prompt, word) for word in words]
        [spelt] = self._weigh([(prompt, branches)])
        if margin is None:
            return [one.log_prob for one in spelt]
        totals = [-math.inf] * len(words)
        for number in sorted(range(len(words)), key=lambda number: -spelt[number].log_prob):
            if spelt[number].log_prob >= max(totals) - margin:
                end = self._word_end(prompt + branches[number], must_settle=margin == math.inf)
                totals[number] = spelt[number].log_prob + end
        return totals

    def _branch(self, raw_text: str | None, prompt: list[int], word: str) -> list[int]:
        """A word's tokens, as `Prompter.branches` cuts them."""
        if not word:
            return [self._end_token()]
        if raw_text is not None:
            joined = self.encode(raw_text + word)
            if joined[: len(prompt)] == prompt and joined[len(prompt) :]:
                return joined[len(prompt) :]
        return self.encode(word, with_start=False)

    def _word_end(self, tokens: list[int], *, must_settle: bool) -> float:
        """The log of the chance that a space, or the end of the text, comes next.

        Unlisted tokens may or may not be such. A choice of a move, unlike a number, can bear that.
        """
        end = WordEnd(0, 1)
        for end in self._word_ends(tokens):
            if end.is_settled:
                break
        if must_settle and not end.is_settled:
            raise NotApplicable(
                "the tokens that its server lists do not settle a move's chance; "
                "vLLM lists more with `--max-logprobs -1`"
            )
        chance = min(end.listed + end.unlisted / 2, 1)
        return math.log(chance) if chance else -math.inf
