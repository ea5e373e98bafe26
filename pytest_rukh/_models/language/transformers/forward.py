"""Running a ``transformers`` model forward: with its cache where that is sound, else without."""

import copy
import inspect
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

TOKENS_A_BATCH = 2048
_NO_CONTEXT_LIMIT = 1 << 30
_CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")
_TRIAL_OFFSETS = (5, 11, 8, 14, 3, 9, 12, 6)


class Encoded(NamedTuple):
    """``images`` holds whatever else a processor made for the model to read."""

    tokens: list[int]
    images: Mapping[str, Any] = {}
    cropped: bool = False


def ropes_of(config: Any) -> list[dict[str, Any]]:
    """The settings of its rotary positions, which may differ with the kind of layer."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    return [one for one in rope.values() if isinstance(one, dict)] or [rope]


def positions_of(config: Any) -> int:
    return getattr(config.get_text_config(), "max_position_embeddings", None) or _NO_CONTEXT_LIMIT


def context_of(config: Any) -> int:
    """Qwen's way to switch YaRN on leaves ``max_position_embeddings`` as it was."""
    positions = positions_of(config)
    stretched = [
        (rope.get("factor") or 1) * rope.get("original_max_position_embeddings", positions)
        for rope in ropes_of(config)
        if rope.get("rope_type") == "yarn"
    ]
    return int(max([positions, *stretched]))


def rope_switch(config: Any) -> float:
    """LongRoPE turns every token of a batch another way once any text is longer than this."""
    ropes = (one for one in ropes_of(config) if one.get("rope_type") == "longrope")
    return min((one["original_max_position_embeddings"] for one in ropes), default=math.inf)


class Runner:
    """Forward passes of any ``transformers`` model, with the library's own cache.

    A model takes arguments that it ignores, and then answers fluently with no context. So each
    shortcut is first tried against a plain forward pass, and left out if it disagrees.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        inner = model.get_base_model() if hasattr(model, "peft_config") else model
        # Ordinary words. A vocabulary opens with special tokens, whose huge activations round so
        # badly that a sound cache would fail its trial.
        size = inner.get_input_embeddings().weight.shape[0]
        self.trial = [(size // 4 + offset) % size for offset in _TRIAL_OFFSETS]
        self.switch = rope_switch(inner.config)
        self._accepted = inspect.signature(inner.forward).parameters.keys()
        self._cache_name = next((name for name in _CACHE_NAMES if name in self._accepted), "")
        self._steps = self._forks = bool(self._cache_name)
        self._only_attends = False
        if self._steps and not self._agrees(self._trial_by_steps):
            self._steps = self._forks = False
        if self._forks and not self._agrees(self._trial_by_branch):
            self._forks = False

    @property
    def pads(self) -> bool:
        """Padding on the left needs positions from us, and would leak into a recurrent state."""
        return self._steps and self._only_attends and "position_ids" in self._accepted

    @property
    def uses_a_cache(self) -> bool:
        return self._steps

    def continuation(self, prompts: Sequence[Encoded]) -> "Continuation":
        """A prompt with images comes alone."""
        width = max(len(prompt.tokens) for prompt in prompts)
        gaps = [width - len(prompt.tokens) for prompt in prompts]
        tokens = self.tensor([[0] * gap + p.tokens for gap, p in zip(gaps, prompts, strict=True)])
        mask = self.tensor([[0] * gap + [1] * (width - gap) for gap in gaps])
        return Continuation(self, tokens, mask, prompts[0].images)

    def branch_logits(self, prompt: Encoded, branches: Sequence[list[int]]) -> Iterator[Tensor]:
        """For each way of going on from the prompt, the logits before and after each token."""
        length, width = len(prompt.tokens), max(map(len, branches))
        crosses = length <= self.switch < length + width
        if not self._forks or prompt.images or crosses:
            for branch in branches:
                whole = self.tensor([prompt.tokens + branch])
                yield self.plain(whole, len(branch) + 1, prompt.images)[0]
            return
        first, prompt_cache = self.cached(self.tensor([prompt.tokens]), None, keep=1)
        if not width:
            yield from [first[0]] * len(branches)
            return
        rows = max(1, 4 * TOKENS_A_BATCH // (length + 8 * width))
        # Some recurrent layers start afresh when they are given several tokens at once.
        stride = width if self._only_attends else 1
        for start in range(0, len(branches), rows):
            batch, cache = branches[start : start + rows], copy.deepcopy(prompt_cache)
            cache.reorder_cache(torch.zeros(len(batch), dtype=torch.long))
            padded = self.tensor([branch + [0] * (width - len(branch)) for branch in batch])
            after = []
            for at in range(0, width, stride):
                mask = self.tensor([[1] * (length + at + stride)] * len(batch))
                logits, cache = self.cached(padded[:, at : at + stride], cache, stride, mask)
                after.append(logits)
            for branch, logits in zip(batch, torch.cat(after, dim=1), strict=True):
                yield torch.cat((first[0], logits[: len(branch)]))

    def plain(self, tokens: Tensor, keep: int, images: Mapping[str, Any] = {}) -> Tensor:
        """(rows, keep, vocabulary): the logits after the last tokens."""
        given = self._hints(logits_to_keep=keep, use_cache=False) | self._placed(images, tokens)
        logits: Tensor = self._model(input_ids=tokens, **given).logits
        return logits[:, -keep:]

    def cached(
        self,
        tokens: Tensor,
        cache: Any,
        keep: int,
        mask: Tensor | None = None,
        images: Mapping[str, Any] = {},
    ) -> tuple[Tensor, Any]:
        """As ``plain``, with the cache to go on from. ``mask`` covers the cached tokens too."""
        given = self._hints(logits_to_keep=keep) | {self._cache_name: cache, "use_cache": True}
        if mask is not None and self._only_attends:
            given["attention_mask"] = mask
        if mask is not None and "position_ids" in self._accepted:
            given["position_ids"] = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        output = self._model(input_ids=tokens, **given, **self._placed(images, tokens))
        return output.logits[:, -keep:], output[self._cache_name]

    def tensor(self, rows: list[list[int]]) -> Tensor:
        return torch.tensor(rows, device=self._model.device)

    def _hints(self, **hints: object) -> dict[str, Any]:
        return {name: value for name, value in hints.items() if name in self._accepted}

    def _placed(self, images: Mapping[str, Any], tokens: Tensor) -> dict[str, Any]:
        placed = {}
        for name, value in images.items():
            if isinstance(value, Tensor):
                dtype = self._model.dtype if value.is_floating_point() else value.dtype
                value = value.to(self._model.device, dtype)
                if name.endswith("token_type_ids"):  # whatever follows the prompt is text
                    value = pad(value, (0, tokens.shape[1] - value.shape[1]))
            placed[name] = value
        return placed

    def _trial_by_steps(self) -> Tensor:
        # Two rows, since some caches work only for one.
        rows = self.continuation([Encoded(self.trial[:-2]), Encoded(self.trial[2:])])
        rows.next_logits()
        self._only_attends = _only_attends(self._model, rows.cache)
        for token in self.trial[-2:]:
            rows.append([token, self.trial[0]])
            logits = rows.next_logits()
        return logits[0]

    def _trial_by_branch(self) -> Tensor:
        branches = [self.trial[:2], self.trial[-3:]]
        return list(self.branch_logits(Encoded(self.trial[:-3]), branches))[1][-1]

    def _agrees(self, trial: Any) -> bool:
        whole = self.plain(self.tensor([self.trial]), 1)[0, -1]
        try:
            found = trial().float().log_softmax(-1)
        except Exception:  # each kind of cache fails in a way of its own
            return False
        wanted = whole.float().log_softmax(-1)
        if whole.dtype == self._model.dtype == torch.float32:
            return bool((found - wanted).abs().max() <= 1e-3 * wanted.std() + 1e-5)
        return bool((wanted.exp() * (wanted - found)).sum() < 0.02)  # half precision is coarse


class Continuation:
    """Prompts that grow by one token at a time."""

    def __init__(
        self, runner: Runner, tokens: Tensor, mask: Tensor, images: Mapping[str, Any]
    ) -> None:
        self._runner, self._tokens, self._mask, self._images = runner, tokens, mask, images
        self.cache: Any = None

    def next_logits(self) -> Tensor:
        """(rows, vocabulary)"""
        runner = self._runner
        mask = None if self._images else self._mask  # only the model knows an image's positions
        if not runner.uses_a_cache:
            logits = runner.plain(self._tokens, 1, self._images)
        elif self.cache is None:
            logits, self.cache = runner.cached(self._tokens, None, 1, mask, self._images)
        else:
            logits, self.cache = runner.cached(self._tokens[:, -1:], self.cache, 1, mask)
        return logits[:, -1]

    def append(self, tokens: list[int]) -> None:
        self._tokens = torch.cat((self._tokens, self._runner.tensor([tokens]).T), dim=1)
        self._mask = pad(self._mask, (0, 1), value=1)


def _only_attends(model: Any, cache: Any) -> bool:
    layers = getattr(cache, "layers", None)
    if getattr(model, "_is_stateful", False) or not layers:
        return False
    return not any(hasattr(layer, "conv_states") for layer in layers)
