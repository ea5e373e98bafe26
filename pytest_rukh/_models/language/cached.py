"""The one cache of replies. It is wrapped around any language model, for tasks and for chess."""

import contextlib
import copy
import datetime
import functools
import json
import random
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from pytest_rukh._core.errors import MeasurementError, TooLongError
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.store.replies import Lifetime, ReplyLog, Use
from pytest_rukh._models.budget import Budget
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._models.file_stamps import HOST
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
from pytest_rukh._models.language.base import NO_PROBABILITIES as NO_PROBABILITIES
from pytest_rukh._models.language.chat import SPELT_BOS
from pytest_rukh._models.language.likelihood import Continuations, Likelihood, Prediction, Window
from pytest_rukh._models.language.servers.connection import overlapped
from pytest_rukh._models.language.servers.served import ServedModel
from pytest_rukh._models.language.servers.weighing import ServerWeigher
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.served_spec import ServedSpec

# These decide what a model is asked, and each request holds all of that.
_ABOUT_THE_ASKING = {"prompt", "max_plies", "template", "wording", "on_illegal", "api"}
_ABOUT_THE_ASKING |= {"traits", "chess_remarks", "text_remarks"}
_SEVERAL_MODELS = "several models"
Entry = dict[str, Any]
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


def log_of(context: RunContext, model: str) -> ReplyLog:
    return context.remember(("replies", model), lambda: ReplyLog(context.store, model))


class CachedModel(LanguageModel):
    """The model is opened, and asked, only for what is not yet kept.

    ``timed`` replies are reused only on the machine that timed them. A ``trial`` sends one request.
    """

    def __init__(
        self,
        under_test: ModelUnderTest,
        pass_number: int = 1,
        *,
        timed: bool = False,
        trial: bool = False,
    ) -> None:
        context, facts = under_test.context, under_test.identity()
        spec = context.suite.models[under_test.name]
        self._context, self._name, self._log = (
            context,
            under_test.name,
            log_of(context, under_test.name),
        )
        self._served = spec if isinstance(spec, ServedSpec) else None
        self._pass_number, self._timed, self._trial = pass_number, timed, trial
        model = _without_the_asking({**facts, "settings": _without_the_asking(facts["settings"])})
        self._identity = digest([model, under_test.replica, timed and HOST])
        self._names_key = digest([model, "served as"])
        self._lifetime: Lifetime = "this run" if facts["volatile"] else "lasting"
        if facts["volatile"] and self._served and self._log.is_resumable:
            self._lifetime = "until finished"
        self._hearing = threading.Lock()
        self.expenses: list[Expense] = []

    @property
    def may_be_stale(self) -> bool:
        """Whether it has earlier replies, from a server that this run has not yet heard."""
        names = self._names()
        return bool(names["served_as"]) and names["run"] != self._context.store.run_id

    def complete(
        self, requests: Sequence[Request], sampling: Sampling, limits: Limits
    ) -> list[Completion]:
        requests = [self._for_this_pass(request) for request in requests]
        # A user's model may draw from its generator even when greedy. A server is sent no seed.
        draws = not (self._served and self._served.sampled(sampling).is_greedy)
        keys = [
            self._key(
                _asked(request, limits),
                sampling.model_dump(exclude={"header_elo"}),
                draws and copy.copy(request.rng).getrandbits(64),
            )
            for request in requests
        ]
        if self._served:
            requests = [_with_its_seed_spent(request) for request in requests]
        ask = functools.partial(self._completed, sampling=sampling, limits=limits)
        entries = self._entries(dict(zip(keys, requests, strict=True)), ask)
        completions = []
        for request, key in zip(requests, keys, strict=True):
            entry = entries[key]
            completion = Completion.from_json(entry["completion"])
            if completion.fault:
                advice = "it was billed, so it is kept until `pytest-rukh prune --errors`"
                raise MeasurementError(f"{completion.fault}; {advice}")
            usages = [completion.usage, *completion.further_usages]
            more = entry.get("unknown", 0), completion.may_be_cut, entry.get("peak")
            self.expenses.append(Expense(request.name, key, usages, completion.timing or {}, *more))
            completions.append(completion)
        return completions

    def log_probs(
        self,
        request: Request,
        words: Sequence[str],
        *,
        whole_word: bool = True,
        limits: Limits = NO_LIMITS,
    ) -> list[float]:
        def weigh(model: Weigher, _asked: object) -> list[Entry]:
            try:
                scores = model.log_probs(request, words, whole_word=whole_word, limits=limits)
            except TooLongError as error:
                return [{"too_long": str(error)}]
            return [self._scored(request, scores, limits)]

        key = self._key(_asked(request, limits), list(words), whole_word)
        [entry] = self._weighed([key], [request], weigh, [request.name])
        if "too_long" in entry:
            raise TooLongError(entry["too_long"])
        return [float(score) for score in entry["scores"]]

    def choices(self, asked: Sequence[Options], limits: Limits) -> list[list[float] | None]:
        def weigh(model: Weigher, some: list[Options]) -> list[Entry]:
            return [
                self._scored(request, scores, limits) if scores else {"too_long": "it does not fit"}
                for (request, _), scores in zip(some, model.choices(some, limits), strict=True)
            ]

        keys = [self._key(_asked(request, limits), list(words), False) for request, words in asked]
        entries = self._weighed(keys, asked, weigh, [request.name for request, _ in asked])
        return [[*map(float, entry.get("scores", ()))] or None for entry in entries]

    def likeliest(
        self, asked: Sequence[tuple[Request, Sequence[str]]], margin: float
    ) -> list[list[float]]:
        keys = [
            self._key("likeliest", _asked(request, NO_LIMITS), words, repr(margin))
            for request, words in asked
        ]
        return self._numbers(keys, asked, lambda model, some: model.likeliest(some, margin))

    def likelihoods(self, asked: Sequence[Continuations]) -> list[list[Likelihood]]:
        keys = [self._key("likelihoods", *one) for one in asked]
        found = self._numbers(keys, asked, lambda model, some: model.likelihoods(some))
        return [[Likelihood(*one) for one in each] for each in found]

    def predictions(self, windows: Sequence[Window]) -> list[list[Prediction]]:
        keys = [self._key("predictions", *window) for window in windows]
        found = self._numbers(keys, windows, lambda model, some: model.predictions(some))
        return [[Prediction(*one) for one in each] for each in found]

    def count_tokens(self, text: str) -> int | None:
        return self._told({"count": text}, lambda: self._model.count_tokens(text))

    def encode(self, text: str, *, with_start: bool = True) -> list[int]:
        asked = {"encode": text, "with_start": with_start}
        return self._told(asked, lambda: self._model.weigher().encode(text, with_start=with_start))

    def decode(self, tokens: Sequence[int]) -> str:
        return self._told({"decode": list(tokens)}, lambda: self._model.weigher().decode(tokens))

    def written(self, request: Request, limits: Limits = NO_LIMITS) -> str:
        asked = {"written": _asked(request, limits)}
        return self._told(asked, lambda: self._model.weigher().written(request, limits))

    def start_token(self) -> int:
        return self._told("start token", lambda: self._model.weigher().start_token())

    def longest_window(self) -> int:
        return self._told("longest window", lambda: self._model.weigher().longest_window())

    def width(self) -> int | None:
        return self._told("width", lambda: self._model.weigher().width())

    @property
    def _model(self) -> LanguageModel:
        return self._context.language_model(self._name)

    def _told(self, question: object, ask: Callable[[], T]) -> T:
        """By its tokenizer. That costs nothing, but is kept so that the model can stay closed."""
        key = self._key(question)
        if not (entry := self._log.find(key, self._lifetime)):
            self._log.put(key, self._lifetime, entry := {"count": ask()})
        answer: T = entry["count"]
        return answer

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

        entries = self._entries(dict(zip(keys, asked, strict=True)), ask)
        for key, name in zip(keys, names or [""] * len(keys), strict=True):
            if "too_long" not in (entry := entries[key]):
                usages, timing = [Usage(*entry["usage"])], {"seconds": entry["seconds"]}
                more = entry.get("unknown", 0), False, entry.get("peak")
                self.expenses.append(Expense(name, key, usages, timing, *more))
        return [entries[key] for key in keys]

    def _key(self, *request: object) -> str:
        return digest([self._identity, *request])

    def _for_this_pass(self, request: Request) -> Request:
        if self._pass_number == 1:
            return request
        seed = f"{request.rng.getrandbits(64)}/pass {self._pass_number}"
        return request._replace(rng=random.Random(seed))

    def _entries(self, requests: dict[str, T], ask: Ask[T]) -> dict[str, Entry]:
        """A new reply may show that the kept ones are another model's, so it looks again."""
        with self._log.exclusive() if self._served else contextlib.nullcontext():
            while True:
                found = self._kept(requests)
                if not (missing := {key: requests[key] for key in requests if key not in found}):
                    break
                if self._served:
                    self._ask_the_server(missing, ask)
                else:
                    self._ask_the_model(missing, ask)
        run_id = self._context.store.run_id
        earlier = {key: entry for key, entry in found.items() if entry["run"] != run_id}
        if not self._trial:
            self._log.note([_use("reused", key, entry) for key, entry in earlier.items()])
        return found

    def _kept(self, requests: dict[str, T]) -> dict[str, Entry]:
        store, names, found = self._context.store, self._names()["served_as"], {}
        for key in requests:
            if entry := self._log.find(key, self._lifetime):
                is_this_model = _served_as(entry) in ("", *names)
                lasts = is_this_model and not entry.get("completion", {}).get("timed_out")
                if entry["run"] == store.run_id or (lasts and not store.fresh):
                    found[key] = entry
        return found

    def _keep(self, key: str, entry: Entry) -> None:
        entry |= {"run": self._context.store.run_id, "date": datetime.date.today().isoformat()}
        if _served_as(entry):  # a refusal, or a plain server, names nothing
            self._hear(_served_as(entry))
        self._log.put(key, self._lifetime, entry)
        self._log.note([_use("asked", key, entry)])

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

    def _ask_the_model(self, missing: dict[str, T], ask: Ask[T]) -> None:
        model = self._model
        for keys in [[key] for key in missing] if model.answers_singly else [list(missing)]:
            for key, entry in zip(keys, ask(model, [missing[key] for key in keys]), strict=True):
                self._keep(key, entry)

    def _ask_the_server(self, missing: dict[str, T], ask_for: Ask[T]) -> None:
        """Each reply is kept as it arrives."""
        model, spec = self._model, self._served
        assert spec and isinstance(model, ServedModel)
        if spec.budget is not None and spec.price:
            model.budget = Budget(spec.budget, spec.price, self._log, self._name)

        def ask(key: str) -> None:
            [entry] = ask_for(model, [missing[key]])
            self._keep(key, entry)
            if fault := entry.get("completion", {}).get("fault"):
                raise MeasurementError(fault)

        if self._trial:
            ask(next(iter(missing)))
            raise ServerHeard
        at_once = 1 if self._timed else spec.concurrency
        overlapped([functools.partial(ask, key) for key in missing], at_once)

    def _names(self) -> Entry:
        """What the server called its model in the replies that may be reused."""
        lifetime: Lifetime = "this run" if self._lifetime == "this run" else "lasting"
        found = self._served and self._log.find(self._names_key, lifetime)
        return found or {"run": None, "served_as": [], "lifetime": lifetime}

    def _hear(self, served_as: str) -> None:
        """Within a run, one model's fingerprint may vary with the machine that answers."""
        with self._hearing:
            names, run_id = self._names(), self._context.store.run_id
            known = names["served_as"]
            if served_as in known and names["run"] == run_id:
                return
            if known and served_as not in known and names["run"] != run_id:
                self._log.note([Use("dropped", served_as=served_as)])
                known = []
            known = list(dict.fromkeys([*known, served_as]))
            if len(set(map(model_in, known))) > 1:
                known = [_SEVERAL_MODELS]
            self._log.put(
                self._names_key, names["lifetime"], names | {"run": run_id, "served_as": known}
            )


def _with_its_seed_spent(request: Request) -> Request:
    """A game's later draws must not depend on whether this reply was asked for or kept."""
    unspent = copy.copy(request.rng)
    request.rng.getrandbits(31)
    return request._replace(rng=unspent)


def _without_the_asking(facts: Any) -> dict[str, Any]:
    return {key: value for key, value in facts.items() if key not in _ABOUT_THE_ASKING}


def _asked(request: Request, limits: Limits) -> dict[str, Any]:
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


def _served_as(entry: Entry) -> str:
    return str(entry.get("completion", entry).get("served_as", ""))


def model_in(served_as: str) -> str:
    return served_as.partition(", fingerprint ")[0]


def _use(event: Any, key: str, entry: Entry) -> Use:
    return Use(event, key, entry["date"], _served_as(entry))


class Reuse(NamedTuple):
    """Of one model. ``stale`` says why none of its rows may stand."""

    notices: list[str]
    stale: str | None
    finished: set[str]  # the replies that no later run may resume from


def account_for(context: RunContext, model: str, *, failed: bool, partial: bool) -> Reuse:
    """At the end of a run. Replies of a model that can change unseen are kept only to resume."""
    log, notices, stale = log_of(context, model), [], None
    uses = log.uses()
    reused = {use.name: use for use in uses if use.event == "reused"}
    if reused:
        since = min(use.date for use in reused.values())
        asked = sum(use.event == "asked" for use in uses)
        notices.append(
            f"{model}: {len(reused):,} replies were reused from earlier runs, the oldest from "
            f"{since}, and {asked:,} are new. --rukh-fresh, or --fresh, asks for all of them again."
        )
    events = [use.event for use in uses]
    if "dropped" in events:
        now = uses[events.index("dropped")].served_as
        changed = f"its server now answers as {now}"
        notices.append(f"{model}: {changed}, so its kept replies were dropped.")
        if "reused" in events[: events.index("dropped")]:
            stale = f"{changed}, after earlier replies had been scored; run it again"
    models = {model_in(use.served_as) for use in uses if use.event == "asked"} - {""}
    if len(models) > 1:
        notices.append(
            f"{model}: its server answered as several models: {', '.join(sorted(models))}."
        )
    used = {use.name for use in uses if use.name and (use.event == "asked" or not partial)}
    return Reuse(notices, stale, set() if failed or stale else used)
