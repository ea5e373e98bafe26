"""A language model's replies to a test's own prompts."""

import random
from collections.abc import Sequence

from pydantic import TypeAdapter, ValidationError

from pytest_rukh._core.errors import InputError, MeasurementError, NotApplicable
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.context import ModelUnderTest
from pytest_rukh._models.language.base import LanguageModel, Prompt, Request
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.served_spec import ServedSpec
from pytest_rukh._tasks import generate as generations
from pytest_rukh._tasks.formats.case_file import Identities
from pytest_rukh._tasks.prompts.templates import chat_request, limits_for
from pytest_rukh._tasks.suite_tasks import own_template

_PROMPTS = TypeAdapter[list[Prompt]](list[Prompt])


def generate(
    under_test: ModelUnderTest,
    prompts: Sequence[Prompt],
    sampling: Sampling,
    max_tokens: int | None = None,
) -> list[str]:
    """A list of messages is a chat. So is a text, where the model has a way of being asked one."""
    generations.need_a_language_model(under_test)
    if generations.is_recorded(under_test):
        raise NotApplicable("recorded generations answer only the cases of a task")
    try:
        prompts = _PROMPTS.validate_python(prompts)
    except ValidationError:
        raise InputError(
            "`generate` takes a list of prompts: texts, or lists of messages"
        ) from None
    template, identities = own_template(under_test), Identities()
    sampling = Sampling() if sampling.is_greedy else sampling
    chats = bool(template.raw) or _takes_chat(under_test)

    def request(prompt: Prompt, name: str) -> Request:
        if isinstance(prompt, str) and not chats:
            return Request(prompt, random.Random(f"{under_test.seed}/{name}"), name=name)
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return chat_request(messages, template, name, under_test.seed)

    def ask(model: LanguageModel, shard: Sequence[tuple[Prompt, str]]) -> list[str]:
        requests = [request(prompt, name) for prompt, name in shard]
        completions = model.complete(requests, sampling, limits_for(template, max_tokens))
        for (prompt, _), completion in zip(shard, completions, strict=True):
            if completion.refused or not completion.fits:
                cause = "was refused by a filter" if completion.refused else "does not fit"
                raise MeasurementError(f"the prompt {prompt!r:.80} {cause}")
        return [completion.text for completion in completions]

    named = [(prompt, identities.of(prompt)) for prompt in prompts]
    key = digest([prompts, sampling.model_dump(), max_tokens])
    return [text for [text] in generations.generate(under_test, named, ask, 1, prompts=key).answers]


def _takes_chat(model: ModelUnderTest) -> bool:
    context = model.context
    spec = context.suite.models[model.name]
    if isinstance(spec, ServedSpec):
        return spec.api != "completion"
    job = model.job(lambda: context.language_model(model.name).has_chat_template, chats=True)
    return context.store.get(job)
