"""Language models, whatever they are asked about."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_rukh._suite.sampling import Sampling

Messages = list[dict[str, Any]]
Prompt = str | Messages
DROPS_TOOLS = "its chat template drops `tools`: use a template that writes them into the prompt"


class Request(NamedTuple):
    """Raw text to continue, or a chat to answer. Requests with one ``slot`` grow over time."""

    prompt: Prompt
    rng: random.Random
    slot: int = 0
    name: str = ""
    prefill: str = ""
    tools: Sequence[Mapping[str, Any]] = ()

    def with_prefill(self) -> Prompt:
        if isinstance(self.prompt, str):
            return self.prompt + self.prefill
        return self.prompt + [{"role": "assistant", "content": self.prefill}] * bool(self.prefill)


class Completion(NamedTuple):
    """``finished`` is false when the token limit cut the text."""

    text: str
    finished: bool
    tool_calls: Sequence[Any] = ()


class Limits(NamedTuple):
    """``enough`` lets a local model stop early; it must not change how the text is read.

    Only with ``crop`` may a prompt that outgrows the context lose its middle.
    """

    max_tokens: int
    enough: Callable[[str], bool] = lambda _text: False
    crop: bool = False
    stop: tuple[str, ...] = ()
    presence_penalty: float = 0
    frequency_penalty: float = 0
    chat_options: Mapping[str, Any] = {}

    def stopped(self, completion: Completion) -> Completion:
        """Up to its first stop string, if it has one."""
        ends = [at for stop in self.stop if (at := completion.text.find(stop)) >= 0]
        return Completion(completion.text[: min(ends)], finished=True) if ends else completion


class LanguageModel(ABC):
    gives_probabilities = False
    repeatable = True
    prefers_chat = False
    parameters: int | None = None

    @abstractmethod
    def complete(
        self, requests: Sequence[Request], sampling: Sampling, limits: Limits
    ) -> list[Completion]: ...

    def log_probs(
        self, request: Request, words: Sequence[str], *, whole_word: bool = True
    ) -> list[float]:
        """Of each continuation; with ``whole_word``, of nothing being joined on after it too."""
        raise NotImplementedError

    def tokens(self, prompt: Prompt) -> list[tuple[int, str]] | None:  # noqa: ARG002
        return None

    def for_slots(self, count: int) -> "LanguageModel":  # noqa: ARG002
        return self

    def close(self) -> None:  # noqa: B027 - most models hold nothing open
        pass
