"""A model that is a function from prompt to reply, such as a whole application."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import InputError, MeasurementError, NotApplicable
from pytest_rukh._core.store.hashing import digest, file_sha256
from pytest_rukh._models.language.base import Completion, LanguageModel, Limits, Prompt, Request
from pytest_rukh._models.loader import LoadedModel, ModelLoader
from pytest_rukh._suite.model_entries import FunctionSpec
from pytest_rukh._suite.model_spec import ModelFamily
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._user_code.loading import CodeLocation, awaited, guarded
from pytest_rukh._user_code.source_files import were_imported_by_the_caller


class FunctionModel(LanguageModel):
    repeatable, answers_singly = False, True
    notes = ("It is a function that gets the prompt alone, so no sampling or token limit applies.",)

    def __init__(self, answer: Callable[[str], Any], timeout_s: float) -> None:
        self._answer, self._timeout_s = answer, timeout_s

    def complete(
        self,
        requests: Sequence[Request],
        sampling: Sampling,  # noqa: ARG002
        limits: Limits,
    ) -> list[Completion]:
        return self._counted([limits.stopped(self._reply(one), one.prefill) for one in requests])

    def _reply(self, request: Request) -> Completion:
        if request.tools:
            raise NotApplicable("a `function` is shown tools in its prompt, not natively")
        prompt = _as_text(request.prompt) + request.prefill
        what = f"on case {request.name}, the function"
        reply = guarded(lambda: self._answer(prompt), what, self._timeout_s)
        if not isinstance(reply, str):
            raise MeasurementError(f"{what} gave a {type(reply).__name__}, and not a text")
        return Completion(reply, finished=True)


def _as_text(prompt: Prompt) -> str:
    """A prompt as one text. Only a conversation needs to say who speaks."""
    if isinstance(prompt, str):
        return prompt
    if all(turn["role"] != "assistant" for turn in prompt):
        return "\n\n".join(turn["content"] for turn in prompt)
    return "".join(f"{one['role'].title()}: {one['content']}\n\n" for one in prompt) + "Assistant:"


def _sources(spec: FunctionSpec, loader: ModelLoader) -> list[Path]:
    if callable(spec.function):
        return []
    address = CodeLocation(spec.function, loader.folder)
    if not (files := address.sources()):
        raise InputError(f"function: there is no module {address.module!r}")
    return sorted(files)


def _load(spec: FunctionSpec, loader: ModelLoader) -> LoadedModel:
    """Loads the function. Nobody can tell all that it reads, so only a ``revision`` vouches."""
    if callable(spec.function):
        model = FunctionModel(spec.function, spec.timeout_s)
        return LoadedModel(
            None, "function", volatile=True, language=model, itself=lambda: spec.function
        )
    address, files = CodeLocation(spec.function, loader.folder), set(_sources(spec, loader))
    function = guarded(address.load, f"importing {address.name}", spec.timeout_s, (InputError,))
    facts = {"source_sha256": digest([address.name, *sorted(map(file_sha256, files))])}

    def answer(prompt: str) -> Any:
        with address.siblings.first():
            return awaited(function(prompt))

    return LoadedModel(
        None,
        "function",
        lambda: facts,
        volatile=not spec.revision or were_imported_by_the_caller(files - {address.file}),
        language=FunctionModel(answer, spec.timeout_s),
        itself=lambda: function,
    )


FUNCTIONS = ModelFamily("function", _load, FunctionSpec, files=_sources)
