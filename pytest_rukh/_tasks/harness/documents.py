"""A document's requests as plain data, and asking any language model for them."""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._models.language.base import (
    NO_LIMITS,
    Completion,
    LanguageModel,
    Limits,
    Messages,
    Request,
)
from pytest_rukh._models.language.predictions import Window
from pytest_rukh._models.language.reasoning import answer_of
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Reasoning
from pytest_rukh._tasks.prompts.templates import LONG_CHARS

# A reply as the records hold it. One that was weighed has `scores`, and one for each option.
HarnessReply = dict[str, Any]
UNLISTED = -1e30  # for -inf, which JSON lacks


class Chat(BaseModel):
    """Left for each model to write in its own chat template."""

    messages: Messages
    prefill: str = ""


class Decoding(BaseModel):
    model_config = ConfigDict(frozen=True)

    until: tuple[str, ...]
    max_tokens: int
    sampling: Sampling


class Document(BaseModel):
    """``text`` is its own question, without the examples. ``content`` is a hash of all of it."""

    id: str
    task: str
    content: str
    text: str
    expected: Any
    generated: list[tuple[str | Chat, Decoding]] = []
    weighed: list[tuple[str | Chat, list[str]]] = []
    options: list[str] = []  # what the records call the texts that are weighed
    rolled: list[str] = []  # texts that are weighed whole

    def question(self) -> dict[str, Any]:
        return self.model_dump(include={"generated", "weighed", "rolled"})


def ask(
    model: LanguageModel, documents: Sequence[Document], seed: int, reasoning: Reasoning
) -> list[list[HarnessReply]]:
    """For each document: what it generated, then what it weighed, then each whole text."""
    tags = reasoning.open, reasoning.close
    limits = NO_LIMITS._replace(chat_options=reasoning.chat_options, reasoning_tags=tags)
    replies: dict[str, list[HarnessReply]] = {document.id: [] for document in documents}
    for document, reply in itertools.chain(
        _generated(model, documents, seed, limits),
        _weighed(model, documents, limits),
        _rolled(model, documents),
    ):
        replies[document.id].append({"prompt": document.text, "text": "", "finished": True} | reply)
    return list(replies.values())


def _request(context: str | Chat, name: str, seed: str = "") -> Request:
    request = Request("", random.Random(seed), name=name, is_long=len(str(context)) > LONG_CHARS)
    if isinstance(context, str):
        return request._replace(prompt=context)
    return request._replace(prompt=context.messages, prefill=context.prefill)


def _generated(
    model: LanguageModel, documents: Sequence[Document], seed: int, limits: Limits
) -> Iterator[tuple[Document, HarnessReply]]:
    requests = defaultdict[Decoding, list[Request]](list)
    for document in documents:
        for number, (context, decoding) in enumerate(document.generated):
            name = f"{document.id}#{number + 1}" if number else document.id
            requests[decoding].append(_request(context, name, f"{seed}/{name}"))
    completions: dict[Decoding, Iterator[Completion]] = {}
    for decoding, asked in requests.items():
        own = limits._replace(
            max_tokens=decoding.max_tokens, stop=decoding.until, as_the_harness=True
        )
        completions[decoding] = iter(model.complete(asked, decoding.sampling, own))
    for document in documents:
        for context, decoding in document.generated:
            completion = next(completions[decoding])
            text = completion.text
            if isinstance(context, Chat):  # as most servers do, and the harness when it is told to
                answer = answer_of(text, limits.reasoning_tags) or ""
                if answer != text:
                    completion = completion._replace(reasoning=text.removesuffix(answer))
                text = answer.lstrip() if completion.reasoning else answer
            for stop in decoding.until:
                text = text.partition(stop)[0]
            yield document, dict(completion._replace(text=text, sent_back=None).as_reply())


def _weighed(
    model: LanguageModel, documents: Sequence[Document], limits: Limits
) -> Iterator[tuple[Document, HarnessReply]]:
    def written(context: str | Chat) -> str:
        return context if isinstance(context, str) else model.written(_request(context, ""), limits)

    asked = [(written(context), texts) for one in documents for context, texts in one.weighed]
    try:
        found = iter(model.likelihoods(asked))
    except NotApplicable as reason:  # whose advice is for a file of cases
        raise NotApplicable(str(reason).partition("; set `choose_by")[0]) from None
    for document in documents:
        if own := [one for _ in document.weighed for one in next(found)]:
            scores = [max(one.log_prob, UNLISTED) for one in own]
            reply = {"options": document.options, "scores": scores}
            cropped = {"cropped": True} if any(one.was_cut for one in own) else {}
            yield document, {**reply, "is_greedy": [one.is_greedy for one in own], **cropped}


def _rolled(
    model: LanguageModel, documents: Sequence[Document]
) -> Iterator[tuple[Document, HarnessReply]]:
    texts = [(one, _windows(model, text)) for one in documents for text in one.rolled]
    windows = [window for _, own in texts for window in own]
    found = iter(model.predictions(windows) if windows else ())
    for document, own in texts:
        total = math.fsum(token.log_prob for _ in own for token in next(found))
        yield document, {"options": ["the whole text"], "scores": [max(total, UNLISTED)]}


def _windows(model: LanguageModel, text: str) -> list[Window]:
    """Each token is predicted once. The last window reaches back to fill the context."""
    tokens, longest = [model.start_token(), *model.encode(text)], model.longest_window()
    windows = []
    for first in range(1, len(tokens), longest - 1):
        end = min(first + longest - 1, len(tokens))
        start = max(end - longest, 0)
        windows.append(Window(tokens[start:end], first - start))
    return windows
