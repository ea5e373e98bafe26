"""The one cache of replies. It is wrapped around any language model, for tasks and for chess."""

import contextlib
import copy
import functools
import json
import random
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._models.budget import Budget
from pytest_rukh._models.context import ModelUnderTest
from pytest_rukh._models.language.base import (
    NO_LIMITS,
    Completion,
    LanguageModel,
    Limits,
    Options,
    Request,
    Timing,
    Usage,
    Weigher,
)
from pytest_rukh._models.language.chat import SPELT_BOS
from pytest_rukh._models.language.kept_replies import Entry, KeptReplies
from pytest_rukh._models.language.predictions import Continuations, Likelihood, Prediction, Window
from pytest_rukh._models.language.servers.connection import overlapped
from pytest_rukh._models.language.servers.served_model import ServedModel
from pytest_rukh._models.language.servers.weighing import ServerWeigher
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.served_spec import ServedSpec

T = TypeVar("T")
Ask = Callable[[LanguageModel, list[T]], list[Entry]]


class Expense(NamedTuple):
    """What one request took, whenever it was really made. ``key`` is the same for equal ones."""

    name: str
    key: str
    usages: Sequence[Usage]  # of its own reply, and then of each further request that it needed
    timing: Timing
    unknown_tokens: int = 0
    may_be_cut: bool = False
    peak_memory: tuple[str, int] | None = None


class ServerHeard(Exception):  # noqa: N818 - no fault
    """Ends a trial run, as soon as the server has answered one request."""


class CachedModel(LanguageModel):
    """A model that is opened, and asked, only for what is not yet kept.

    ``timed`` requests are sent one at a time. A ``trial`` sends only one.
    """

    def __init__(
        self,
        under_test: ModelUnderTest,
        pass_number: int = 1,
        *,
        timed: bool = False,
        trial: bool = False,
    ) -> None:
        self._context, self._name = under_test.context, under_test.name
        spec = self._context.suite.models[self._name]
        self._served = spec if isinstance(spec, ServedSpec) else None
        self._pass_number, self._timed, self._trial = pass_number, timed, trial
        self._kept = KeptReplies(under_test, timed=timed)
        self.expenses: list[Expense] = []

    @property
    def may_be_stale(self) -> bool:
        return self._kept.may_be_stale

    def complete(
        self, requests: Sequence[Request], sampling: Sampling, limits: Limits
    ) -> list[Completion]:
        requests = [self._for_this_pass(request) for request in requests]
        # A user's model may draw from its generator even when greedy. A server is sent no seed.
        draws = not (self._served and self._served.sampled(sampling).is_greedy)
        keys = [
            self._kept.key(
                _asked(request, limits),
                sampling.model_dump(exclude={"header_elo"}),
                draws and copy.copy(request.rng).getrandbits(64),
            )
            for request in requests
        ]
        if self._served:
            requests = [_with_its_seed_spent(request) for request in requests]
        ask = functools.partial(self._completed, sampling=sampling, limits=limits)
        entries, completions = self._entries(keys, requests, ask), []
        for request, key, entry in zip(requests, keys, entries, strict=True):
            completion = Completion.from_json(entry["completion"])
            if completion.fault:
                advice = "it was billed, so it is kept until `pytest-rukh prune --errors`"
                raise MeasurementError(f"{completion.fault}; {advice}")
            usages = [completion.usage, *completion.further_usages]
            self._spend(request.name, key, entry, usages, completion.timing or {})
            completions.append(completion)
        return completions

    def choices(self, asked: Sequence[Options], limits: Limits) -> list[list[float] | None]:
        def weigh(model: Weigher, some: list[Options]) -> list[Entry]:
            return [
                self._scored(request, scores, limits) if scores else {"too_long": "it does not fit"}
                for (request, _), scores in zip(some, model.choices(some, limits), strict=True)
            ]

        keys = [
            self._kept.key(_asked(request, limits), list(words), False) for request, words in asked
        ]
        entries = self._weighed(keys, asked, weigh, [request.name for request, _ in asked])
        return [[*map(float, entry.get("scores", ()))] or None for entry in entries]

    def likeliest(self, asked: Sequence[Options], margin: float) -> list[list[float]]:
        keys = [
            self._kept.key("likeliest", _asked(request, NO_LIMITS), words, repr(margin))
            for request, words in asked
        ]
        return self._numbers(keys, asked, lambda model, some: model.likeliest(some, margin))

    def likelihoods(self, asked: Sequence[Continuations]) -> list[list[Likelihood]]:
        keys = [self._kept.key("likelihoods", *one) for one in asked]
        found = self._numbers(keys, asked, lambda model, some: model.likelihoods(some))
        return [[Likelihood(*one) for one in each] for each in found]

    def predictions(self, windows: Sequence[Window]) -> list[list[Prediction]]:
        keys = [self._kept.key("predictions", *window) for window in windows]
        found = self._numbers(keys, windows, lambda model, some: model.predictions(some))
        return [[Prediction(*one) for one in each] for each in found]

    def count_tokens(self, text: str) -> int | None:
        question = {"count": text}
        return self._kept.from_its_tokenizer(question, lambda: self._model.count_tokens(text))

    def encode(self, text: str, *, with_start: bool = True) -> list[int]:
        question = {"encode": text, "with_start": with_start}
        return self._told(question, lambda model: model.encode(text, with_start=with_start))

    def decode(self, tokens: Sequence[int]) -> str:
        return self._told({"decode": list(tokens)}, lambda model: model.decode(tokens))

    def written(self, request: Request, limits: Limits = NO_LIMITS) -> str:
        question = {"written": _asked(request, limits)}
        return self._told(question, lambda model: model.written(request, limits))

    def start_token(self) -> int:
        return self._told("start token", lambda model: model.start_token())

    def longest_window(self) -> int:
        return self._told("longest window", lambda model: model.longest_window())

    def width(self) -> int | None:
        return self._told("width", lambda model: model.width())

    @property
    def _model(self) -> LanguageModel:
        return self._context.language_model(self._name)

    def _told(self, question: object, ask: Callable[[Weigher], T]) -> T:
        return self._kept.from_its_tokenizer(question, lambda: ask(self._model.weigher()))

    def _scored(self, request: Request, scores: list[float], limits: Limits) -> Entry:
        unknown = 0 if self._served else self._model.unknown_tokens(request, limits)
        return {"scores": [*map(repr, scores)], "unknown": unknown}  # JSON has no infinity

    def _numbers(
        self, keys: list[str], asked: Sequence[T], weigh: Callable[[Weigher, list[T]], list[Any]]
    ) -> list[Any]:
        def entries(model: Weigher, some: list[T]) -> list[Entry]:  # as text, which has infinity
            return [{"numbers": json.dumps(one)} for one in weigh(model, some)]

        return [json.loads(entry["numbers"]) for entry in self._weighed(keys, asked, entries)]

    def _weighed(
        self,
        keys: list[str],
        asked: Sequence[T],
        weigh: Callable[[Weigher, list[T]], list[Entry]],
        names: Sequence[str] = (),
    ) -> list[Entry]:
        def ask(model: LanguageModel, some: list[T]) -> list[Entry]:
            weigher, started = model.weigher(), time.perf_counter()
            weigher.take_usage()
            entries, usages = weigh(weigher, some), weigher.take_usage()
            more: Entry = {"seconds": (time.perf_counter() - started) / len(some)}
            if isinstance(weigher, ServerWeigher):
                usages = [functools.reduce(Usage.plus, usages, Usage(0, 0, 0))]
                more |= {"served_as": weigher.served_as, "peak": model.peak_memory()}
            pairs = zip(entries, usages or [Usage()] * len(some), strict=True)
            return [entry | more | {"usage": usage} for entry, usage in pairs]

        entries = self._entries(keys, asked, ask)
        for name, key, entry in zip(names or [""] * len(keys), keys, entries, strict=True):
            if "too_long" not in entry:
                usages = [Usage(*entry["usage"])]
                self._spend(name, key, entry, usages, {"seconds": entry["seconds"]})
        return entries

    def _spend(
        self, name: str, key: str, entry: Entry, usages: list[Usage], timing: Timing
    ) -> None:
        expense = Expense(
            name,
            key,
            usages,
            timing,
            unknown_tokens=entry.get("unknown", 0),
            may_be_cut=entry.get("completion", {}).get("may_be_cut", False),
            peak_memory=entry.get("peak"),
        )
        self.expenses.append(expense)

    def _for_this_pass(self, request: Request) -> Request:
        if self._pass_number == 1:
            return request
        seed = f"{request.rng.getrandbits(64)}/pass {self._pass_number}"
        return request._replace(rng=random.Random(seed))

    def _entries(self, keys: list[str], asked: Sequence[T], ask: Ask[T]) -> list[Entry]:
        """The kept reply to each request, asked for where there is none."""
        requests = dict(zip(keys, asked, strict=True))
        with self._kept.log.exclusive() if self._served else contextlib.nullcontext():
            found = self._kept.reusable(requests)
            while missing := {key: requests[key] for key in requests if key not in found}:
                self._ask(missing, ask)
                # A new reply may show that the kept ones are another model's.
                found = self._kept.reusable(requests)
        if not self._trial:
            self._kept.note_reuse(found)
        return [found[key] for key in keys]

    def _ask(self, missing: dict[str, T], ask: Ask[T]) -> None:
        """Asks the model, and keeps each reply as it arrives."""
        model, spec = self._model, self._served

        def ask_and_keep(keys: list[str]) -> None:
            for key, entry in zip(keys, ask(model, [missing[key] for key in keys]), strict=True):
                self._kept.keep(key, entry)
                if fault := entry.get("completion", {}).get("fault"):
                    raise MeasurementError(fault)

        if spec and spec.budget is not None and spec.price:
            assert isinstance(model, ServedModel)
            model.budget = Budget(spec.budget, spec.price, self._kept.log, self._name)
        batches = [[key] for key in missing] if spec or model.answers_singly else [list(missing)]
        if self._trial:
            ask_and_keep(batches[0])
            raise ServerHeard
        at_once = spec.concurrency if spec and not self._timed else 1
        overlapped([functools.partial(ask_and_keep, keys) for keys in batches], at_once)

    def _completed(
        self, model: LanguageModel, requests: list[Request], sampling: Sampling, limits: Limits
    ) -> list[Entry]:
        started = time.perf_counter()
        completions = [one.within_the_limit() for one in model.complete(requests, sampling, limits)]
        if self._served:
            return [
                {"completion": one.as_json(), "peak": model.peak_memory()} for one in completions
            ]
        timing = {"seconds": (time.perf_counter() - started) / len(requests)}
        return [
            {
                "completion": completion._replace(timing=timing).as_json(),
                "unknown": model.unknown_tokens(request, limits),
            }
            for request, completion in zip(requests, completions, strict=True)
        ]


def _with_its_seed_spent(request: Request) -> Request:
    """A copy that has the seed, so that a game draws alike after a kept reply and a new one."""
    unspent = copy.copy(request.rng)
    request.rng.getrandbits(31)
    return request._replace(rng=unspent)


def _asked(request: Request, limits: Limits) -> dict[str, Any]:
    """All of a request that can change its reply, for its key."""
    unset = (key for key in ("open_ended", "as_the_harness") if not getattr(limits, key))
    unkeyed = {"enough", *unset}  # as 0.2 kept them
    spells_bos = isinstance(request.prompt, str) and SPELT_BOS.match(request.prompt)
    return {
        **({"one BOS": True} if spells_bos else {}),  # 0.2 may have given it two
        "prompt": request.prompt,
        "prefill": request.prefill,
        "tools": list(request.tools),
        "limits": {key: value for key, value in limits._asdict().items() if key not in unkeyed},
    }
