"""Continuations cut into tokens as lm-evaluation-harness cuts them, and weighed."""

import itertools
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pytest_rukh._core.errors import MeasurementError, TooLongError
from pytest_rukh._models.language.base import Usage, Weigher
from pytest_rukh._models.language.predictions import Branches, Continuations, Likelihood


class _Pair(NamedTuple):
    context: tuple[int, ...]
    continuation: list[int]
    was_cut: bool


class TokenWeigher(Weigher, ABC):
    def likelihoods(self, asked: Sequence[Continuations]) -> list[list[Likelihood]]:
        cut = [self._pairs(context, continuations) for context, continuations in asked]
        trees = defaultdict[tuple[int, ...], list[list[int]]](list)
        for pair in itertools.chain(*cut):
            trees[pair.context].append(pair.continuation)
        weighed = self._weigh([(list(context), branches) for context, branches in trees.items()])
        if any(math.isnan(one.log_prob) for one in itertools.chain(*weighed)):
            raise MeasurementError("the model gave NaN probabilities")
        for pairs in cut:
            contexts = sum(map(len, {pair.context for pair in pairs}))
            self._count_read(contexts + sum(len(pair.continuation) for pair in pairs))
        found = dict(zip(trees, map(iter, weighed), strict=True))
        return [[next(found[p.context])._replace(was_cut=p.was_cut) for p in one] for one in cut]

    @abstractmethod
    def _weigh(self, asked: Sequence[Branches]) -> list[list[Likelihood]]: ...

    def _count_read(self, tokens: int) -> None:
        self._usages.append(Usage(tokens, 0, 0))

    def _pairs(self, context: str, continuations: Sequence[str]) -> list[_Pair]:
        """Each continuation and its context in tokens. Trailing spaces go with the former."""
        own, pairs = self.encode(context.rstrip()) if context else [], []
        before = own or [self.start_token()]
        for continuation in continuations:
            after = self.encode(context + continuation, with_start=bool(own))[len(own) :]
            if not own and after[:1] == before:
                del after[0]
            if not after:
                raise MeasurementError(f"the continuation {continuation!r:.40} adds no token")
            if (room := self.longest_window() - len(after)) < 1:
                raise TooLongError(f"a continuation of {len(after)} tokens exceeds the context")
            pairs.append(_Pair(tuple(before[-room:]), after, was_cut=len(before) > room))
        return pairs
