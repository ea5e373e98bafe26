"""Any ``transformers`` model that writes text, from its folder or as a live object."""

import contextlib
import copy
import functools
import math
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from pytest_rukh._core.errors import TooLongError
from pytest_rukh._core.machine.cpu import own_cores
from pytest_rukh._models.language.base import (
    NO_LIMITS,
    Completion,
    LanguageModel,
    Limits,
    Options,
    Prompt,
    Request,
)
from pytest_rukh._models.language.predictions import Branches, Likelihood, Prediction, Window
from pytest_rukh._models.language.token_weigher import TokenWeigher
from pytest_rukh._models.language.transformers import from_folder
from pytest_rukh._models.language.transformers.cache_limits import padded_batch, sharing_for
from pytest_rukh._models.language.transformers.forward import (
    Encoded,
    Runner,
    context_of,
    positions_of,
)
from pytest_rukh._models.language.transformers.prompt_cache import (
    PromptCache,
    Reader,
    by_stem,
    logits_for,
    stem_of,
)
from pytest_rukh._models.language.transformers.prompter import Prompter
from pytest_rukh._models.language.transformers.reply_writer import Draft, ReplySettings
from pytest_rukh._models.language.transformers.windows import predictions_in
from pytest_rukh._models.language.transformers.word_tree import WordTree
from pytest_rukh._models.torch_modes import in_eval_mode
from pytest_rukh._suite.sampling import ReasoningLevel, Sampling

_HEADER_TOKENS, _FIRST_STRETCH = 32, 256
_DEEPEST_TREE = 512  # tokens; a tree's size grows with the square of its depth
_PARAMETERS_A_THREAD = 20_000_000  # with less to multiply, threads mostly wait for each other


class TransformersModel(TokenWeigher, LanguageModel):
    """A ``transformers`` model and its tokenizer.

    It decodes by itself, since ``generate`` applies a checkpoint's own penalties and one shared
    seed. The model stays on its device, and is in evaluation mode only during a call.
    """

    gives_probabilities = True

    def __init__(self, model: Any, tokenizer: Any, reasoning: ReasoningLevel | None = None) -> None:
        self.model = getattr(model, "_orig_mod", model)  # compiled, each new shape would recompile
        self._lock, self._threads = threading.RLock(), 1
        with self._borrowed():
            self._prompter = Prompter(tokenizer, reasoning)
            self._runner = Runner(self.model)
            self._sharing = sharing_for(self.model, self._runner)
        self.slots = self._sharing.for_games.rows if self._sharing else None
        self._cache: PromptCache | None = None
        self.device = str(self.model.device)
        self._usages = []  # now, so that the copies of `for_slots` add to this list
        self.parameters = sum(parameter.numel() for parameter in self.model.parameters())
        if self.model.device.type == "cpu":
            self._threads = max(1, min(own_cores(), self.parameters // _PARAMETERS_A_THREAD))
        self.has_chat_template = bool(self._prompter.chat_template)
        self.notes = list(self._prompter.notes)
        config = self.model.config
        self.context: int = context_of(config)
        is_long = self._runner.switch < math.inf or self.context != positions_of(config)
        self.version = 2 if is_long or self._prompter.drops_an_end else 1
        ends = self.model.generation_config.eos_token_id
        ends = ends if isinstance(ends, list) else [ends]
        self._ends = {self._prompter.tokenizer.eos_token_id, *ends} - {None}
        self._word_ends = functools.cache(
            functools.partial(_word_ends, self.model, self._prompter, self._ends)
        )

    @classmethod
    def load(
        cls,
        folder: Path,
        adapter: Path | None = None,
        dtype: str = "float32",
        device: str = "cpu",
        reasoning: ReasoningLevel | None = None,
    ) -> "TransformersModel":
        loaded = from_folder.load(folder, adapter, dtype, device)
        model = cls(loaded.model, loaded.tokenizer, reasoning)
        model.version = 2 if loaded.was_untied else model.version
        model.notes = [*loaded.notes, *model.notes]
        return model

    @property
    def sees_images(self) -> bool:
        return self._prompter.sees_images

    def tokens(self, prompt: Prompt) -> list[tuple[int, str]]:
        with self._lock, from_folder.quietly():
            tokens = self._prompter.encode_prompt(prompt)
            return [(token, self._prompter.tokenizer.decode([token])) for token in tokens]

    def unknown_tokens(self, request: Request, limits: Limits = NO_LIMITS) -> int:
        with self._lock, from_folder.quietly():
            return self._prompter.unknown_tokens(self._prompter.written(request, limits))

    def complete(
        self, requests: Sequence[Request], sampling: Sampling, limits: Limits
    ) -> list[Completion]:
        with self._borrowed():
            settings = ReplySettings(self._prompter, self._ends, sampling, limits)
            drafts = [self._begun(settings, request) for request in requests]
            switch = self._runner.switch
            length = _FIRST_STRETCH if limits.open_ended else limits.max_tokens
            while begun := [one for one in drafts if one.begin_stretch(length, switch)]:
                shared = [one for one in begun if self._shares(one.prompt, one.room)]
                others = [one for one in begun if not self._shares(one.prompt, one.room)]
                if shared:
                    self._cache_for(shared).serve(shared, max(draft.room for draft in shared))
                for batch in self._batches(others, length):
                    self._write(batch)
                length = max(len(one.written) for one in begun)
            return self._counted([draft.completion() for draft in drafts])

    def log_probs(
        self,
        request: Request,
        words: Sequence[str],
        *,
        whole_word: bool = True,
        limits: Limits = NO_LIMITS,
    ) -> list[float]:
        with self._borrowed():
            prompt, branches = self._branches(request, words, limits)
            prompt = self._fitted(prompt, max(map(len, branches)), crop=whole_word)
            [found] = self._weighed([(prompt, branches)], math.inf, whole_word=whole_word)
        if not whole_word:  # ranking chess moves is our question, and no cost of the model's play
            self._count_read(len(prompt.tokens) + sum(map(len, branches)))
        return [one.log_prob for one in found]

    def choices(self, asked: Sequence[Options], limits: Limits) -> list[list[float] | None]:
        with self._borrowed():
            fitting = {}
            for number, (request, words) in enumerate(asked):
                prompt, branches = self._branches(request, words, limits)
                self._count_read(len(prompt.tokens) + sum(map(len, branches)))
                if len(prompt.tokens) + max(map(len, branches)) <= self.context:
                    fitting[number] = prompt, branches
            weighed = self._weighed([*fitting.values()], math.inf, whole_word=False)
        found = {n: [one.log_prob for one in own] for n, own in zip(fitting, weighed, strict=True)}
        return [found.get(number) for number in range(len(asked))]

    def likeliest(
        self, asked: Sequence[tuple[Request, Sequence[str]]], margin: float
    ) -> list[list[float]]:
        with self._borrowed():
            encoded = []
            for request, words in asked:
                prompt, branches = self._branches(request, words, NO_LIMITS)
                encoded.append((self._fitted(prompt, max(map(len, branches)), crop=True), branches))
            weighed = self._weighed(encoded, margin, whole_word=True)
        return [[one.log_prob for one in found] for found in weighed]

    def predictions(self, windows: Sequence[Window]) -> list[list[Prediction]]:
        with self._borrowed():
            return [self._predictions(window) for window in windows]

    def encode(self, text: str, *, with_start: bool = True) -> list[int]:
        with self._lock, from_folder.quietly():
            return self._prompter.raw(text) if with_start else self._prompter.bare(text)

    def decode(self, tokens: Sequence[int]) -> str:
        with self._lock:
            return self._prompter.decode([], list(tokens))

    def written(self, request: Request, limits: Limits = NO_LIMITS) -> str:
        with self._lock, from_folder.quietly():
            return self._prompter.written(request, limits)

    def start_token(self) -> int:
        return self._prompter.start_token

    def longest_window(self) -> int:
        return self.context + 1

    def width(self) -> int | None:
        return getattr(self.model.config.get_text_config(), "hidden_size", None)

    def for_slots(self, count: int) -> "TransformersModel":  # noqa: ARG002
        model = copy.copy(self)
        if self._sharing:
            model._cache = PromptCache(self.model, self._sharing.for_games)
        return model

    def continuation_lengths(
        self, request: Request, words: Sequence[str], limits: Limits = NO_LIMITS
    ) -> list[int]:
        with self._lock, from_folder.quietly():
            return [len(branch) for branch in self._branches(request, words, limits)[1]]

    @contextlib.contextmanager
    def _borrowed(self) -> Iterator[None]:
        """Not ``inference_mode``: a buffer that a model makes there can no longer be trained."""
        layers = list(self.model.modules())
        with self._lock, from_folder.quietly(), torch.no_grad(), in_eval_mode(layers):
            before = torch.get_num_threads()
            torch.set_num_threads(self._threads)
            try:
                yield
            finally:
                torch.set_num_threads(before)

    def _branches(
        self, request: Request, words: Sequence[str], limits: Limits
    ) -> tuple[Encoded, list[list[int]]]:
        request = self._prompter.before_the_answer(request, limits)
        prompt = self._prompter.encode(request, limits)
        return prompt, self._prompter.branches(request, prompt.tokens, words)

    def _shares(self, prompt: Encoded, room: int) -> bool:
        if not self._sharing or prompt.images:
            return False
        return len(prompt.tokens) + room <= self._sharing.reach

    def _cache_for(self, readers: Sequence[Reader]) -> PromptCache:
        if self._cache:
            return self._cache
        assert self._sharing
        cache = PromptCache(self.model, self._sharing.for_replies)
        if stem := stem_of([reader.tokens for reader in readers]):
            cache.begin_with(stem)
        return cache

    def _predictions(self, window: Window) -> list[Prediction]:
        tokens = list(window.tokens)
        self._fitted(Encoded(tokens[:-1]), 0, crop=False)
        self._count_read(len(tokens))
        in_strides = self.model.device.type == "cpu" and self._shares(Encoded(tokens[:-1]), 0)
        return predictions_in(window, self.model, self._runner, in_strides=in_strides)

    def _weigh(self, asked: Sequence[Branches]) -> list[list[Likelihood]]:
        with self._borrowed():
            encoded = [(Encoded(context), branches) for context, branches in asked]
            return self._weighed(encoded, math.inf, whole_word=False)

    def _weighed(
        self, asked: Sequence[tuple[Encoded, list[list[int]]]], margin: float, *, whole_word: bool
    ) -> list[list[Likelihood]]:
        ends, trees = self._word_ends() if whole_word else None, {}
        for number, (prompt, branches) in enumerate(asked):
            width = max(map(len, branches))
            if width <= _DEEPEST_TREE and self._shares(prompt, width):
                trees[number] = WordTree(prompt.tokens, branches, ends, margin)
        every = list(trees.values())
        for shared in by_stem(every) if not self._cache else filter(None, [every]):
            self._cache_for(shared).serve(shared, max(tree.likely_steps for tree in shared))
        return [
            trees[number].likelihoods if number in trees else self._weighed_apart(*one, ends)
            for number, one in enumerate(asked)
        ]

    def _weighed_apart(
        self, prompt: Encoded, branches: list[list[int]], ends: torch.Tensor | None
    ) -> list[Likelihood]:
        read = branches if ends is not None else [branch[:-1] for branch in branches]
        found = []
        for branch, logits in zip(branches, self._runner.branch_logits(prompt, read), strict=True):
            steps = logits.float().log_softmax(-1)
            total = steps[range(len(branch)), branch].sum()
            if ends is not None:
                total += steps[-1, ends].logsumexp(-1)
            is_greedy = steps[: len(branch)].argmax(-1).tolist() == branch
            found.append(Likelihood(float(total), is_greedy))
        return found

    def _begun(self, settings: ReplySettings, request: Request) -> Draft:
        limits = settings.limits
        prompt = self._prompter.encode(request, limits)
        if limits.as_the_harness:
            if (room := self.context - limits.max_tokens) < 1:
                advice = "set the task's `max_tokens` lower"
                raise TooLongError(f"a reply may fill its context of {self.context}; {advice}")
            prompt = Encoded(prompt.tokens[-room:], cropped=len(prompt.tokens) > room)
        elif limits.crop and isinstance(request.prompt, str):
            prompt = self._fitted(prompt, limits.max_tokens, crop=True)
        elif limits.crop:  # a chat cannot lose its middle
            prompt = self._fitted(prompt, 1, crop=False)
        return Draft(settings, request, prompt, self.context)

    def _batches(self, drafts: list[Draft], max_tokens: int) -> Iterator[list[Draft]]:
        """Prompts of like length together. One with images, or with little room left, alone."""
        waiting = []
        for draft in drafts:
            if draft.room == max_tokens and not draft.prompt.images:
                waiting.append(draft)
            else:
                yield [draft]
        waiting.sort(key=lambda draft: -len(draft.tokens))
        while waiting:
            longest = len(waiting[0].tokens)
            count, least_fill = padded_batch(self.model, longest, max_tokens)
            shortest = least_fill * longest if self._runner.pads else longest
            if longest > self._runner.switch:
                shortest = max(shortest, self._runner.switch + 1)
            batch = [one for one in waiting[: max(1, count)] if len(one.tokens) >= shortest]
            waiting = waiting[len(batch) :]
            yield batch

    def _write(self, batch: list[Draft]) -> None:
        rows = self._runner.continuation([draft.prompt for draft in batch])
        while True:
            delivered = logits_for(batch, rows.next_logits().float())
            for draft, logits in zip(batch, delivered, strict=True):
                if not draft.is_done:
                    draft.receive(len(draft.written), logits)
            if all(draft.is_done for draft in batch):
                return
            rows.append([draft.written[-1] for draft in batch])

    def _fitted(self, prompt: Encoded, room: int, *, crop: bool) -> Encoded:
        """As Rukh crops a game that outgrows the context: the header and the latest moves."""
        tokens = prompt.tokens
        if (excess := len(tokens) + room - self.context) <= 0:
            return prompt
        if not crop or self.context - room < 2 * _HEADER_TOKENS:
            sizes = f"{len(tokens)} tokens of prompt and {room} of reply"
            raise TooLongError(f"{sizes} do not fit a context of {self.context}")
        return Encoded(tokens[:_HEADER_TOKENS] + tokens[_HEADER_TOKENS + excess :], cropped=True)


def _word_ends(model: Any, prompter: Prompter, text_ends: set[int]) -> torch.Tensor:
    size = model.get_output_embeddings().out_features
    ends = {*prompter.word_ends(size), *(token for token in text_ends if token < size)}
    return torch.tensor(sorted(ends), dtype=torch.long)
