"""Language models, whatever they are asked about."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_rukh._suite.sampling import Sampling

Messages = list[dict[str, Any]]
Prompt = str | Messages
Timing = dict[str, float]  # `seconds` by our clock, and llama.cpp's `timings`
DROPS_TOOLS = "its chat template drops `tools`: use a template that writes them into the prompt"


def text_part(text: str) -> dict[str, Any]:
    """A message that carries images is a list of parts, as in OpenAI's API."""
    return {"type": "text", "text": text}


class Request(NamedTuple):
    """Raw text to continue, or a chat to answer. Requests with one ``slot`` grow over time.

    One that ``is_long`` is worth checking for a server that cuts prompts without a word.
    """

    prompt: Prompt
    rng: random.Random
    slot: int = 0
    name: str = ""
    prefill: str = ""
    tools: Sequence[Mapping[str, Any]] = ()
    is_long: bool = False

    def with_prefill(self) -> Prompt:
        if isinstance(self.prompt, str):
            return self.prompt + self.prefill
        return self.prompt + [{"role": "assistant", "content": self.prefill}] * bool(self.prefill)


class Completion(NamedTuple):
    """``finished`` is false when the token limit cut the text, and ``fits`` when the prompt
    was too long to be read whole.
    """

    text: str
    finished: bool
    tool_calls: Sequence[Any] = ()
    fits: bool = True


TOO_LONG = Completion("", finished=False, fits=False)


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
    slots: int | None = None  # the most that `for_slots` should be asked for

    @property
    def sees_images(self) -> bool:
        return False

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

    def count_tokens(self, text: str) -> int | None:
        tokens = self.tokens(text)
        return None if tokens is None else len(tokens)

    def take_timings(self) -> list[Timing]:
        """Of the requests since it was last called."""
        return []

    def peak_memory(self) -> tuple[str, int] | None:
        """Which memory was read, and its peak in bytes."""
        return None

    def for_slots(self, count: int) -> "LanguageModel":  # noqa: ARG002
        return self

    def close(self) -> None:  # noqa: B027 - most models hold nothing open
        pass
