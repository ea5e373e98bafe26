"""Asking a model through the reply cache, in shards that workers share."""

import contextlib
import dataclasses
import functools
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from pytest_rukh._core.errors import InputError, MeasurementError, NotApplicable
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._models.language.base import LanguageModel, Prompt, Request
from pytest_rukh._models.language.cached import CachedModel, Expense, ServerHeard
from pytest_rukh._models.language.recorded import RecordedModel
from pytest_rukh._suite.model_entries import FunctionSpec, RecordedSpec
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.served_spec import ServedSpec
from pytest_rukh._tasks.base import SHARD_CASES, Asking, LoadedTask, task_named
from pytest_rukh._tasks.formats.case_file import Identities
from pytest_rukh._tasks.parsing.parse import unanswered
from pytest_rukh._tasks.prompts.templates import chat_request, limits_for

_SHARD_CASES_ON_A_GPU = 512
_PROMPTS = TypeAdapter[list[Prompt]](list[Prompt])


class Generations(NamedTuple):
    """For each case, what each pass gave; and for each pass, what its requests took."""

    answers: list[list[Any]]
    expenses: list[list[Expense]]

    @property
    def requests(self) -> list[Expense]:
        return [expense for one_pass in self.expenses for expense in one_pass]


def generations(task: LoadedTask, asking: Asking) -> Generations:
    """What a model answers to each of a task's cases, in each pass."""
    _need_a_language_model(asking.model)
    asking = _with_canonical_sampling(asking, weighs=task.weighs)

    def make() -> Generations:
        if asking.is_recorded:
            return _recorded(task, asking)
        _hear_the_server_first(asking)
        ask, passes = functools.partial(task.ask, asking=asking), _distinct_passes(task, asking)
        return _in_shards(asking, task.cases, ask, passes, task.shard_cases, task=task.name)

    return task.once("replies", asking, make)


def reply_to_prompts(
    model: ModelUnderTest,
    prompts: Sequence[Prompt],
    sampling: Sampling,
    max_tokens: int | None = None,
) -> list[str]:
    """The replies to a test's own prompts. A text is asked as a chat, if the model takes one."""
    _need_a_language_model(model)
    asking = _with_canonical_sampling(Asking.of(model, sampling))
    if asking.is_recorded:
        raise NotApplicable("recorded generations answer only the cases of a task")
    try:
        prompts = _PROMPTS.validate_python(prompts)
    except ValidationError:
        raise InputError(
            "`generate` takes a list of prompts: texts, or lists of messages"
        ) from None
    template, identities = asking.template, Identities()
    chats = bool(template.raw) or _takes_chat(asking)

    def request(prompt: Prompt, name: str) -> Request:
        if isinstance(prompt, str) and not chats:
            return Request(prompt, random.Random(f"{model.seed}/{name}"), name=name)
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return chat_request(messages, template, name, model.seed)

    def ask(cached: LanguageModel, shard: Sequence[tuple[Prompt, str]]) -> list[str]:
        requests = [request(prompt, name) for prompt, name in shard]
        completions = cached.complete(requests, asking.sampling, limits_for(template, max_tokens))
        for (prompt, _), completion in zip(shard, completions, strict=True):
            if outcome := unanswered(completion.as_reply()):
                raise MeasurementError(f"the prompt {prompt!r:.80} got no reply: {outcome}")
        return [completion.text for completion in completions]

    named = [(prompt, identities.of(prompt)) for prompt in prompts]
    found = _in_shards(asking, named, ask, 1, prompts=digest([prompts, max_tokens]))
    return [text for [text] in found.answers]


def _need_a_language_model(model: ModelUnderTest) -> None:
    if not model.facts["reads_text"]:
        raise NotApplicable("only a language model can answer a task")


def _takes_chat(asking: Asking) -> bool:
    model, context, spec = asking.model, asking.model.context, asking.spec
    if isinstance(spec, ServedSpec):
        return spec.api != "completion"
    job = model.job(lambda: context.language_model(model.name).has_chat_template, chats=True)
    return context.store.get(job)


def _with_canonical_sampling(asking: Asking, *, weighs: bool = False) -> Asking:
    """All samplings that give the same replies become one, so that they share their work."""
    return asking._replace(sampling=Sampling()) if weighs or asking.sampling.is_greedy else asking


def _distinct_passes(task: LoadedTask, asking: Asking) -> int:
    """The task's passes, or one where every pass would be the very same request."""
    spec, is_fixed = asking.spec, asking.sampling.is_greedy
    if isinstance(spec, ServedSpec):
        is_fixed = spec.sampled(asking.sampling).is_greedy or spec.options.get("seed") is not None
    return 1 if is_fixed and not isinstance(spec, FunctionSpec) else task.settings.passes


def recorded_samples(task: LoadedTask, context: RunContext, name: str) -> list[int]:
    """How many passes a file of generations holds for each case. Empty for any other model."""
    if not isinstance(context.suite.models[name], RecordedSpec):
        return []
    model = context.language_model(name)
    assert isinstance(model, RecordedModel)
    return model.samples(task.name, task.questions)


def passes_of(task: LoadedTask, context: RunContext, name: str) -> int:
    """Without ``passes``, a file of generations gives as many as it has for every case."""
    if "passes" in task.settings.model_fields_set:
        return task.settings.passes
    return min(recorded_samples(task, context, name), default=1)


def _recorded(task: LoadedTask, asking: Asking) -> Generations:
    context, name = asking.model.context, asking.model.name
    model = context.language_model(name)
    assert isinstance(model, RecordedModel)
    by_pass = [
        task.ask(model.answering(task.name, task.questions, number + 1), task.cases, asking)
        for number in range(passes_of(task, context, name))
    ]
    return Generations([list(answers) for answers in zip(*by_pass, strict=True)], [])


def _in_shards(
    asking: Asking,
    cases: Sequence[Any],
    ask: Callable[[LanguageModel, Sequence[Any]], list[Any]],
    passes: int,
    size: int = SHARD_CASES,
    **key: Any,
) -> Generations:
    """Asks the cases in jobs that last for one run. ``key`` tells these jobs from others."""
    model, spec = asking.model, asking.spec
    size *= spec.concurrency if isinstance(spec, ServedSpec) else 1
    if model.facts["runtime"].get("device", "cpu") != "cpu":
        size = max(size, _SHARD_CASES_ON_A_GPU)
    key |= {"template": asking.template.model_dump(), "sampling": asking.sampling.model_dump()}

    def compute(start: int, pass_number: int) -> dict[str, Any]:
        cached = CachedModel(model, pass_number, timed=_is_timed(asking))
        return {"answers": ask(cached, cases[start : start + size]), "expenses": cached.expenses}

    shards = [(start, n + 1) for n in range(passes) for start in range(0, len(cases), size)]
    jobs = [
        model.job(functools.partial(compute, *shard), shard=shard, seed=model.seed, **key)
        for shard in shards
    ]
    done = model.context.store.gather([dataclasses.replace(j, this_run_only=True) for j in jobs])
    found = Generations([[] for _ in cases], [[] for _ in range(passes)])
    for (start, pass_number), shard in zip(shards, done, strict=True):
        for number, answer in enumerate(shard["answers"], start):
            found.answers[number].append(answer)
        found.expenses[pass_number - 1] += (Expense(*one) for one in shard["expenses"])
    return found


def _is_timed(asking: Asking) -> bool:
    """Whether its requests must be timed. A paid service is never asked again for that."""
    context, spec = asking.model.context, asking.spec
    if context.suite.evals.cost is None:
        return False
    if not isinstance(spec, ServedSpec) or spec.starts_a_server:
        return True
    return context.language_model(asking.model.name).is_local and not spec.price


def _hear_the_server_first(asking: Asking) -> None:
    """Before any kept reply is scored, sends one request that is due anyway, if there is one.

    Its reply shows whether the server still has the model that gave the kept ones.
    """
    model, context, timed = asking.model, asking.model.context, _is_timed(asking)

    def trial() -> None:
        with contextlib.suppress(ServerHeard):
            for task in (task_named(context, name) for name in context.suite.tasks):
                with contextlib.suppress(NotApplicable, MeasurementError):  # its own test says so
                    for number in range(_distinct_passes(task, asking)):
                        cached = CachedModel(model, number + 1, timed=timed, trial=True)
                        task.ask(cached, task.cases, asking)

    if CachedModel(model).may_be_stale:
        context.kept(trial, heard=model.name, this_run_only=True)
