"""Language models, whatever they are asked about."""

# ruff: noqa: ARG002 - a model need not use all that its interface is given

import functools
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

from pytest_rukh._core.errors import NotApplicable, TooLongError
from pytest_rukh._models.language.predictions import Continuations, Likelihood, Prediction, Window
from pytest_rukh._models.language.reasoning import THINK, Tags, answer_start
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.served_spec import Price

Messages = list[dict[str, Any]]
Prompt = str | Messages
Timing = dict[str, float]  # `seconds` by our clock, and the server's own under llama.cpp's names
MAX_REPLY_CHARS = 1_000_000
OPEN_LIMIT = 8192  # tokens, for a reply that nobody has set a limit on
_LOOP_TOKENS, _LOOP_REPEATS = 512, 4
LOST_CALL = "a call that the server could not read"  # stands for it in `tool_calls`
NO_PROBABILITIES = "the model gives no log-probabilities; set `choose_by: letter` to ask it"
_NO_TOKENS = "the model does not give its tokens and their log-probabilities"
DROPS_TOOLS = "its chat template drops `tools`: use a template that writes them into the prompt"


def text_part(text: str) -> dict[str, Any]:
    """The text in a message that carries images, which is a list of parts as in OpenAI's API."""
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
        if not self.prefill:
            return list(self.prompt)
        return [*self.prompt, {"role": "assistant", "content": self.prefill}]


Options = tuple[Request, Sequence[str]]  # a request, and the texts that may answer it


class Usage(NamedTuple):
    """A request's tokens, or None where the model does not say. Output includes the reasoning."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None

    def plus(self, other: "Usage") -> "Usage":
        pairs = zip(self, other, strict=True)
        return Usage(*(None if a is None or b is None else a + b for a, b in pairs))

    def cost(self, price: Price) -> float | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return (self.input_tokens * price.input + self.output_tokens * price.output) / 1e6


class Reply(TypedDict):
    """A completion as records hold it. A task's also has what was asked, from ``prompt`` on."""

    text: str
    finished: bool
    tool_calls: NotRequired[list[Any]]
    fits: NotRequired[bool]
    reasoning: NotRequired[str]
    refused: NotRequired[bool]
    syntax: NotRequired[str]
    timed_out: NotRequired[bool]
    cropped: NotRequired[bool]
    sent_back: NotRequired[dict[str, Any]]
    prompt: NotRequired[Any]
    prefill: NotRequired[str]  # which the text follows
    options: NotRequired[list[str]]
    scores: NotRequired[list[float]]  # of the options, where those were weighed
    earlier_tries: NotRequired[list[str]]
    document_tokens: NotRequired[int | None]


class Completion(NamedTuple):
    """What a model said to one request."""

    text: str
    finished: bool  # false where the token limit, or a loop, cut the text
    tool_calls: Sequence[Any] = ()
    fits: bool = True  # false where the prompt was too long to be read whole
    reasoning: str = ""  # as a server sent it apart; a <think> block stays in the text
    usage: Usage = Usage()
    refused: bool = False  # by a content filter
    timing: Timing | None = None
    syntax: str | None = None  # of calls, where the model's own chat template wrote the tools
    may_be_cut: bool = False  # a long prompt, on a server whose token counts cannot tell
    further_usages: Sequence[Usage] = ()  # of its other requests: checks and lost tries
    served_as: str = ""  # the model, and any fingerprint, that the server named
    fault: str | None = None  # why a reply that was billed cannot be scored
    timed_out: bool = False  # its server did not finish it in time
    cropped: bool = False  # a part of the prompt was left out, to fit the context
    sent_back: dict[str, Any] | None = None  # its reasoning, as its server wants it in a tool loop
    logprobs: Any = None  # as a server sent them; never stored

    def within_the_limit(self) -> "Completion":
        """The completion, truncated if it is over `MAX_REPLY_CHARS`."""
        if len(self.text) + len(self.reasoning) <= MAX_REPLY_CHARS:
            return self
        text, reasoning = self.text[:1000], self.reasoning[:1000]
        return self._replace(text=text, reasoning=reasoning, finished=False, sent_back=None)

    def as_reply(self) -> Reply:
        """The completion for a record: without its costs, or what is left at its default."""
        values = self.as_json()
        more = {
            key: value
            for key, value in values.items()
            if key in Reply.__optional_keys__ and bool(value) != bool(self._field_defaults[key])
        }
        return cast(Reply, {"text": self.text, "finished": self.finished, **more})

    def as_json(self) -> dict[str, Any]:
        lists = {"tool_calls": list(self.tool_calls), "usage": list(self.usage)}
        return self._asdict() | lists | {"logprobs": None}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Completion":
        further = [Usage(*usage) for usage in stored.get("further_usages", ())]
        return cls(**{**stored, "usage": Usage(*stored["usage"]), "further_usages": further})


TOO_LONG = Completion("", finished=False, fits=False, usage=Usage(0, 0, 0))


class Limits(NamedTuple):
    """How long a reply may be, what ends it, and how its prompt is treated.

    ``enough`` lets a model stop early; it must not change how the text is read. An ``open_ended``
    limit is only a backstop: the reply may have less room, and ends if it loops. Only with ``crop``
    may a prompt that outgrows the context lose its middle.
    """

    max_tokens: int
    enough: Callable[[str], bool] = lambda _text: False
    crop: bool = False
    stop: tuple[str, ...] = ()
    presence_penalty: float = 0
    frequency_penalty: float = 0
    chat_options: Mapping[str, Any] = {}
    reasoning_tags: Tags = THINK
    open_ended: bool = False
    # As lm-evaluation-harness: a long prompt loses its start, and a reply its special tokens.
    as_the_harness: bool = False

    def has_looped(self, tokens: Sequence[object]) -> bool:
        """Whether its last 512 tokens or more are one run of them, said four times or more."""
        count = len(tokens)
        if not self.open_ended or count % 64:  # now and then is enough
            return False
        for period in range(1, count // _LOOP_REPEATS + 1):
            start = count - max(_LOOP_TOKENS, _LOOP_REPEATS * period)
            repeats = start >= 0 and tokens[-1] == tokens[-1 - period]
            if repeats and tokens[start:-period] == tokens[start + period :]:
                return True
        return False

    def stopped(self, completion: Completion, prefill: str = "") -> Completion:
        """The completion up to the first stop string in its answer, not in its reasoning."""
        text = prefill + completion.text
        if not any(stop in text for stop in self.stop):
            return completion
        if (start := answer_start(text, self.reasoning_tags)) is None:
            return completion
        # The blank line between the reasoning and the answer is part of neither.
        first_word = len(text) - len(text[start:].lstrip()) if start else 0
        ends = [
            text.find(stop, max(len(prefill), first_word if stop.isspace() else start))
            for stop in self.stop
        ]
        if (end := min((at for at in ends if at >= 0), default=None)) is None:
            return completion
        return completion._replace(text=text[len(prefill) : end], finished=True)


NO_LIMITS = Limits(max_tokens=0)  # for a prompt that is only weighed or counted


class Weigher:
    """What gives the probabilities of given text. What it cannot give raises `NotApplicable`."""

    def log_probs(
        self,
        request: Request,
        words: Sequence[str],
        *,
        whole_word: bool = True,
        limits: Limits = NO_LIMITS,
    ) -> list[float]:
        """Each word's log-probability; with ``whole_word``, that of its ending there too."""
        raise NotApplicable(NO_PROBABILITIES)

    def choices(self, asked: Sequence[Options], limits: Limits) -> list[list[float] | None]:
        """``log_probs`` of each one's options, which may run on. None where it does not fit."""
        found: list[list[float] | None] = []
        for request, words in asked:
            try:
                found.append(self.log_probs(request, words, whole_word=False, limits=limits))
            except TooLongError:
                found.append(None)
        return found

    def likeliest(self, asked: Sequence[Options], margin: float) -> list[list[float]]:
        """``log_probs`` of each, but a word over ``margin`` below the best may be given -inf."""
        return [self.log_probs(request, words) for request, words in asked]

    def likelihoods(self, asked: Sequence[Continuations]) -> list[list[Likelihood]]:
        """Each continuation's likelihood. Without tokens, nothing tells the greedy one."""
        found = []
        for context, continuations in asked:
            text = context.rstrip()
            words = [context[len(text) :] + one for one in continuations]
            log_probs = self.log_probs(Request(text, random.Random(0)), words, whole_word=False)
            found.append([Likelihood(log_prob, None) for log_prob in log_probs])
        return found

    def predictions(self, windows: Sequence[Window]) -> list[list[Prediction]]:
        raise NotApplicable(_NO_TOKENS)

    def encode(self, text: str, *, with_start: bool = True) -> list[int]:
        """A text's tokens, without EOS. ``with_start`` puts any BOS first, once."""
        raise NotApplicable(_NO_TOKENS)

    def decode(self, tokens: Sequence[int]) -> str:
        raise NotApplicable(_NO_TOKENS)

    def written(self, request: Request, limits: Limits = NO_LIMITS) -> str:
        """The text that the model goes on from: a chat, as its template writes it."""
        raise NotApplicable(_NO_TOKENS)

    def start_token(self) -> int:
        """What stands before a text that has no context: BOS, or else EOS."""
        raise NotApplicable(_NO_TOKENS)

    def longest_window(self) -> int:
        """The most tokens in a window, with the last, which is predicted and not read."""
        raise NotApplicable(_NO_TOKENS)

    def width(self) -> int | None:
        """The size of its hidden state, which no export changes."""
        return None

    def take_usage(self) -> list[Usage]:
        """The usage of each reply, set of texts weighed and window, since the last call."""
        taken = list(self._usages)
        del self._usages[: len(taken)]
        return taken

    @functools.cached_property
    def _usages(self) -> list[Usage]:
        return []


class LanguageModel(Weigher, ABC):
    gives_probabilities = False  # of any continuation
    version = 1  # raised where a release changes what this very model says
    repeatable = True
    prefers_chat = False
    has_chat_template = False
    is_local = True
    answers_singly = False  # it gains nothing from a batch, so each reply is timed and kept alone
    parameters: int | None = None
    slots: int | None = None  # the most that `for_slots` should be asked for
    notes: Sequence[str] = ()  # what a reader of any of its numbers should know
    flag: str | None = None

    @property
    def sees_images(self) -> bool:
        return False

    @abstractmethod
    def complete(
        self, requests: Sequence[Request], sampling: Sampling, limits: Limits
    ) -> list[Completion]: ...

    def continuation_lengths(
        self, request: Request, words: Sequence[str], limits: Limits = NO_LIMITS
    ) -> list[int] | None:
        """Each word's number of tokens, cut as ``log_probs`` cuts them."""
        return None

    def unknown_tokens(self, request: Request, limits: Limits = NO_LIMITS) -> int:
        """How often its tokenizer writes <unk> for a part of the prompt."""
        return 0

    def tokens(self, prompt: Prompt) -> list[tuple[int, str]] | None:
        return None

    def count_tokens(self, text: str) -> int | None:
        tokens = self.tokens(text)
        return None if tokens is None else len(tokens)

    def weigher(self) -> Weigher:
        """What weighs texts: the model, or for a served one a new object each time."""
        return self

    def peak_memory(self) -> tuple[str, int] | None:
        """Which memory was read, and its peak in bytes."""
        return None

    def for_slots(self, count: int) -> "LanguageModel":
        return self

    def close(self) -> None:
        pass

    def _counted(self, completions: list[Completion]) -> list[Completion]:
        self._usages.extend(completion.usage for completion in completions)
        return completions
