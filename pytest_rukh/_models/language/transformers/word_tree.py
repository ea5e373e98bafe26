"""The chances of several words after one prompt, as a tree of their tokens."""

import math
from collections import defaultdict
from collections.abc import Sequence

from torch import Tensor

from pytest_rukh._models.language.predictions import Likelihood
from pytest_rukh._models.language.transformers.prompt_cache import Step

Path = tuple[int, ...]


class WordTree:
    """Words as a tree of their tokens, and a `Reader` that reads the likeliest first.

    Each token can only lower a word's chance. So a word is given up, and left at -inf, once its
    beginning is over ``margin`` nats below a whole word. With ``word_ends``, the tokens that may
    follow a word, its chance includes that of one of them coming next.
    """

    def __init__(
        self,
        prompt: list[int],
        words: Sequence[list[int]],
        word_ends: Tensor | None,
        margin: float = math.inf,
    ) -> None:
        self.tokens, self._word_ends, self._margin = prompt, word_ends, margin
        self._words = [tuple(word) for word in words]
        self._whole: dict[Path, float] = dict.fromkeys(self._words, -math.inf)
        self._next_tokens: dict[Path, set[int]] = defaultdict(set)
        for word in self._words:
            for at, token in enumerate(word):
                self._next_tokens[word[:at]].add(token)
        read_to_the_end = self._words if word_ends is not None else []
        self._unread = {*self._next_tokens, *read_to_the_end} - {()}
        self.likely_steps = len(self._unread if margin == math.inf else self._words)
        self._paths: list[Path] = [()]
        self._steps: dict[Path, int] = {(): 0}
        self._chances: dict[Path, float] = {(): 0.0}
        self._greedy: Path = ()

    @property
    def log_probs(self) -> list[float]:
        return [self._whole[word] for word in self._words]

    @property
    def likelihoods(self) -> list[Likelihood]:
        return [Likelihood(self._whole[w], self._greedy[: len(w)] == w) for w in self._words]

    def next_steps(self, advised: int) -> list[Step]:
        steps = []
        for path in sorted(self._unread) if self._margin == math.inf else self._open()[:advised]:
            steps.append(Step(self._steps[path[:-1]], path[-1]))
            self._unread.remove(path)
            self._steps[path] = len(self._paths)
            self._paths.append(path)
        return steps

    def receive(self, step: int, logits: Tensor) -> None:
        path, log_probs = self._paths[step], logits.log_softmax(-1)
        if path == self._greedy:
            self._greedy = (*path, int(logits.argmax()))
        so_far, tokens = self._chances[path], list(self._next_tokens.get(path, ()))
        for token, log_prob in zip(tokens, log_probs[tokens].tolist(), strict=True):
            longer = (*path, token)
            self._chances[longer] = so_far + log_prob
            if self._word_ends is None and longer in self._whole:
                self._whole[longer] = so_far + log_prob
        if path in self._whole and self._word_ends is None:
            self._whole[path] = so_far
        elif path in self._whole:
            self._whole[path] = so_far + float(log_probs[self._word_ends].logsumexp(-1))

    def _open(self) -> list[Path]:
        """Likeliest first. NaN is never given up, so that it reaches whoever asked."""
        least = max(self._whole.values()) - self._margin
        reached = sorted(self._unread & self._chances.keys())
        hopeful = [path for path in reached if not self._chances[path] < least]
        return sorted(hopeful, key=lambda path: -self._chances[path])
