"""From the harness's value for each document to its totals, each with an interval."""

import dataclasses
import functools
import json
import math
import numbers
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.result import Item, Result, from_items
from pytest_rukh._core.stats.intervals import Estimate, wilson
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._suite.tasks import Task
from pytest_rukh._tasks.aggregate import ScoredCase, TaskScores, with_remarks
from pytest_rukh._tasks.harness.views import View
from pytest_rukh._tasks.parsing.parse import ANSWER

Aggregation = Callable[[list[Any]], Any]
# Resamples, and blocks of the jackknife. A metric of texts, such as BLEU, takes far longer.
_OF_NUMBERS, _OF_TEXTS = (1000, 200), (200, 20)


class Judged(NamedTuple):
    """A document's value by metric and filter, and what each filter left of its replies."""

    values: dict[tuple[str, str], Any]
    filtered: dict[str, list[Any]]


def as_plain(value: Any) -> Any:
    def plain(other: Any) -> Any:
        return other.tolist() if isinstance(other, np.generic | np.ndarray) else str(other)

    return json.loads(json.dumps(value, default=plain), parse_constant=str)


class _Corpus:
    """One task's values of one metric. Without an ``aggregation``, their total is their mean."""

    def __init__(self, values: list[Any], aggregation: Aggregation | None, seed: str) -> None:
        self._values, self._aggregation, self._seed = values, aggregation, seed
        self.is_a_mean = aggregation is None
        has_texts = aggregation and '"' in json.dumps(as_plain(values[0]))
        self._resamples, blocks = _OF_TEXTS if has_texts else _OF_NUMBERS
        self.blocks = np.arange(len(values)) % (blocks if aggregation else len(values))
        self.total = self._over(np.arange(len(values)))

    def shares(self, scale: Callable[[Any], Any] = np.asarray) -> list[float]:
        """Values whose mean is the total: Tukey's pseudo-values, where that is no plain mean.

        So two models' totals can be tested in pairs, like any other mean of items.
        """
        # No one document moves a median, so the jackknife is blind to it. Its values are tested.
        if self.is_a_mean or getattr(self._aggregation, "__name__", "") == "median":
            return [float(value) for value in self._values]
        total, sizes = float(scale(self.total)), np.bincount(self.blocks)
        if (count := len(self._values)) == 1:
            return [total]
        pulls = ((count / sizes - 1) * (total - scale(self._without_each_block)))[self.blocks]
        shares: list[float] = (total + np.nan_to_num(pulls - np.nanmean(pulls))).tolist()
        return shares

    @functools.cached_property
    def _without_each_block(self) -> list[float]:
        return [self._over(np.flatnonzero(self.blocks != one)) for one in np.unique(self.blocks)]

    @functools.cached_property
    def resampled(self) -> NDArray[np.float64]:
        rng, count = np.random.default_rng(list(self._seed.encode())), len(self._values)
        return np.array([self._over(rng.integers(0, count, count)) for _ in range(self._resamples)])

    def _over(self, chosen: NDArray[np.int_]) -> float:
        values = [self._values[number] for number in chosen.tolist()]
        with warnings.catch_warnings(action="ignore"):
            total = self._aggregation(values) if self._aggregation else sum(values) / len(values)
        if not isinstance(total, numbers.Real):
            raise NotApplicable("the harness's total of this metric is no number")
        return float(total)


class HarnessScores(TaskScores):
    """Each case's category is the task that it belongs to."""

    unit = "documents"

    def __init__(
        self,
        metric: str,
        settings: Task,
        cases: Sequence[ScoredCase],
        judged: Sequence[Judged],
        views: Mapping[str, View],
        aggregation: Callable[[str, str], Aggregation | None],
    ) -> None:
        super().__init__(settings, cases)
        self._metric, self._views, self._aggregation = metric, views, aggregation
        self._by_task = defaultdict[str, list[tuple[ScoredCase, Judged]]](list)
        for case, one in zip(cases, judged, strict=True):
            self._by_task[case.labels["category"]].append((case, one))
        self._corpus = functools.cache(self._corpus_of)

    def result(self, view: str = "") -> Result:
        own = self._views[view]
        result = self._result(view, own)
        if view:
            return result
        scores = [case.scores[0] for case in self.cases]
        replies = [one for s in scores if s.outcome == ANSWER for one in s.shown["replies"]]
        cut = sum(one.get("cropped", False) for one in replies)
        unfinished = sum(not one["finished"] for one in replies)
        notes = (
            f"{cut} prompts lost their beginning to fit, as in the harness" if cut else None,
            f"{unfinished} replies ran into their limit of tokens" if unfinished else None,
            None if own.is_published else "the harness has no total; this is over all documents",
        )
        return with_remarks(result, {"outcomes": dict(Counter(s.outcome for s in scores))}, notes)

    def _corpus_of(self, task: str, metric: str, kept_by: str) -> tuple[list[ScoredCase], _Corpus]:
        """A task may leave a metric out for some of its documents."""
        key = metric, kept_by
        found = [(case, one.values[key]) for case, one in self._by_task[task] if key in one.values]
        aggregation = self._aggregation(task, metric)
        return [case for case, _ in found], _Corpus([v for _, v in found], aggregation, task)

    def _result(self, name: str, view: View) -> Result:
        key = view.metric, view.filter
        tasks = [t for t in view.tasks if any(key in one.values for _, one in self._by_task[t])]
        if not tasks:
            cause = "the task leaves it out, or it needs more than this server gives"
            raise NotApplicable(f"no document has a value of {view.metric}: {cause}")
        parts = [self._corpus(task, *key) for task in tasks]
        weights = np.array([len(self._by_task[t]) if view.by_size else 1 for t in tasks], float)
        weights /= weights.sum()
        sizes = np.array([len(cases) for cases, _ in parts])
        factors = (weights * sizes.sum() / sizes).round(12)  # all 1 where documents weigh alike
        is_logged = view.is_perplexity and len(tasks) == 1
        scale = np.log if is_logged else np.asarray
        items = [
            _item(case, share * factor, None if corpus.is_a_mean else f"{task}/{block}", not name)
            for task, (cases, corpus), factor in zip(tasks, parts, factors.tolist(), strict=True)
            for case, share, block in zip(cases, corpus.shares(scale), corpus.blocks, strict=True)
        ]
        result = from_items(items, self.unit, higher_is_better=view.higher_is_better)
        result = with_remarks(result, {"metric": view.metric, "filter": view.filter})
        if is_logged:
            result = with_remarks(result, {"exp_of": ".".join(filter(None, (self._metric, name)))})
        corpora = [corpus for _, corpus in parts]
        if not all(corpus.is_a_mean for corpus in corpora) or (factors != 1).any():
            # An item's value then depends on the other documents, which must be the same ones.
            method = digest([item.evidence["question"] for item in items])[:12]
            result = dataclasses.replace(result, method=method)
        if not all(corpus.is_a_mean for corpus in corpora):
            return _resampled(result, corpora, weights)
        shares = [share for corpus in corpora for share in corpus.shares()]
        if not view.higher_is_better or min(shares) < 0 or max(shares) > 1:
            return dataclasses.replace(result, scale="number")
        estimate = wilson(result.value or 0, len(items) ** 2 / float(sizes @ factors**2))  # Kish
        result = dataclasses.replace(result, estimate=estimate, scale="rate", reason=None)
        return with_remarks(result, {"passed": math.fsum(shares)})


def _item(case: ScoredCase, value: float, group: str | None, in_full: bool) -> Item:
    item = case.item(value, in_full=in_full)
    fault = "wrong answer" if not value and item.evidence["outcome"] == ANSWER else None
    return dataclasses.replace(item, group=group, evidence={**item.evidence, "fault": fault})


def _resampled(result: Result, corpora: Sequence[_Corpus], weights: NDArray[np.float64]) -> Result:
    """The middle 95 % of the totals, over documents drawn again within each task."""
    total = float(weights @ [corpus.total for corpus in corpora])
    count = min(len(corpus.resampled) for corpus in corpora)
    totals = weights @ np.array([corpus.resampled[:count] for corpus in corpora])
    low, high = np.nanquantile(totals, [0.025, 0.975]).tolist()
    if not -math.inf < low < high < math.inf:
        reason = "no spread to make an interval from"
        return dataclasses.replace(result, estimate=Estimate(total), scale="number", reason=reason)
    estimate = Estimate(total, min(low, total), max(high, total))
    return dataclasses.replace(result, estimate=estimate, scale="number", reason=None)
