"""Language models, whatever they are asked about."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_rukh._suite.sampling import Sampling

Messages = list[dict[str, str]]
Prompt = str | Messages


class Request(NamedTuple):
    """Raw text to continue, or a chat to answer. Requests with one ``slot`` grow over time."""

    prompt: Prompt
    rng: random.Random
    slot: int = 0


class Limits(NamedTuple):
    """``enough`` lets a local model stop early; it must not change how the text is read."""

    max_tokens: int
    enough: Callable[[str], bool] = lambda _text: False


class Completion(NamedTuple):
    """``finished`` is false when the token limit cut the text."""

    text: str
    finished: bool


class LanguageModel(ABC):
    gives_probabilities = False
    repeatable = True
    prefers_chat = False
    parameters: int | None = None

    @abstractmethod
    def complete(
        self, requests: Sequence[Request], sampling: Sampling, limits: Limits
    ) -> list[Completion]: ...

    def log_probs(self, request: Request, words: Sequence[str]) -> list[float]:
        """Of each continuation as a whole word, with nothing joined on after it."""
        raise NotImplementedError

    def tokens(self, prompt: Prompt) -> list[tuple[int, str]] | None:  # noqa: ARG002
        return None

    def for_slots(self, count: int) -> "LanguageModel":  # noqa: ARG002
        return self

    def close(self) -> None:  # noqa: B027 - most models hold nothing open
        pass
