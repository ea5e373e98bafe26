"""The suite's text in one model's tokens and windows, and what a model predicts in them."""

import dataclasses
import functools
import itertools
import math
import unicodedata
from collections.abc import Iterator, Sequence

from pytest_rukh._core.errors import InputError, NotApplicable
from pytest_rukh._core.files import read_lines
from pytest_rukh._core.hub import local_path
from pytest_rukh._core.results.result import Item
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._evals.declarations import Preparation
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._models.language.cached import CachedModel
from pytest_rukh._models.language.predictions import Prediction, Window

_LINE = 16  # tokens, which are turned back into text together
_LOSES_TEXT = "its tokenizer does not give the text back as it was, so it is scored on another"


def text_of(context: RunContext) -> str:
    """The suite's text, read once a run so that every worker has what the edition names."""
    data = context.suite.data
    if not data.text:
        raise NotApplicable("the suite has no data.text")

    def read() -> str:
        path = local_path(str(data.text))
        if not (text := "".join(read_lines(path, data.encoding))).strip():
            raise InputError(f"{path}: there is no text in it")
        return text

    return context.remember("text", lambda: context.kept(read, text=1, this_run_only=True))


def prepare_text(preparation: Preparation) -> None:
    suite = preparation.context.suite
    if not suite.data.text:
        return
    text, positions = text_of(preparation.context), suite.positions
    fingerprint, size = digest(text)[:16], len(text.encode())
    how = positions.model_dump(include={"window", "as_llama_cpp"}) | {"count": positions.tokens}
    preparation.instrument["text"] = {"fingerprint": fingerprint, **how}
    scored = "the second half of each is scored, as by llama-perplexity"
    if not positions.as_llama_cpp:
        scored = "they overlap by half, and each token is scored once"
    remarks = ["its size is in bytes", f"read in windows of {positions.window} tokens", scored]
    if positions.tokens:
        remarks.append(f"only the first {positions.tokens} positions count")
    preparation.data["text"] = {
        "file": local_path(suite.data.text).name,
        "fingerprint": fingerprint,
        "read": size,
        "used": size,
        "unusable": 0,
        "more_in_file": False,
        "remarks": remarks,
        **suite.data.model_dump(include={"synthetic", "origin", "licence"}, exclude_none=True),
    }


def _letters(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).split())


class Reading:
    """The text as one model reads it. Its first token, a BOS or not, is never scored."""

    def __init__(self, model: ModelUnderTest) -> None:
        if not model.facts["reads_text"]:
            raise NotApplicable("only a language model can read a text")
        self.model, self.cached = model, CachedModel(model)
        self.text, self._positions = text_of(model.context), model.context.suite.positions
        self.tokens = self.cached.encode(self.text)
        self.start = self.cached.encode("")
        self.window = min(self._positions.window, self.cached.longest_window())
        self.spelt = functools.cache(lambda *tokens: self.cached.decode(tokens))

    @functools.cached_property
    def spans(self) -> list[tuple[int, range]]:
        """Where each window begins in the text, and the positions that it scores."""
        found, left = [], self._positions.tokens or len(self.tokens)
        for begin, scored in self._every_span():
            if scored := scored[:left]:
                found.append((begin, scored))
                left -= len(scored)
        if not found:
            least = self.window if self._positions.as_llama_cpp else 2
            raise InputError(f"data.text has {len(self.tokens)} tokens, and needs {least} or more")
        return found

    def _every_span(self) -> Iterator[tuple[int, range]]:
        count, window, half = len(self.tokens), self.window, self.window // 2
        if self._positions.as_llama_cpp:
            for begin in range(0, count - window + 1, window):
                yield begin, range(begin + half + 1, begin + window)
            return
        yield 0, range(1, min(window, count))
        for first in range(window, count, half):
            yield first + half - window, range(first, min(first + half, count))

    @functools.cached_property
    def places(self) -> list[int]:
        return [at for _, scored in self.spans for at in scored]

    @functools.cached_property
    def positions(self) -> list[Item]:
        """An item for each place. Neighbours are alike, so n of them make √n groups."""
        size, found = math.isqrt(len(self.places)), []
        question = digest(self.tokens)[:12]  # so that only the same tokens are paired
        for number, at in enumerate(self.places):
            evidence = {"token": self.spelt(self.tokens[at]), "passage": self.line_at(at)}
            found.append(Item(str(at), 0, str(number // size), evidence | {"question": question}))
        return found

    def line_at(self, at: int) -> str:
        begin = at - at % _LINE
        return self.spelt(*self.tokens[begin : begin + _LINE])

    @property
    def is_whole(self) -> bool:
        return len(self.places) == len(self.tokens) - 1

    def bytes_scored(self) -> int:
        if self.is_whole:
            unscored = self.spelt(*self.tokens[len(self.start) : 1])
            return max(len(self.text.encode()) - len(unscored.encode()), 1)
        spelt = (self.spelt(*self.tokens[scored.start : scored.stop]) for _, scored in self.spans)
        return len("".join(spelt).encode())

    @property
    def flag(self) -> str | None:
        back = self.spelt(*self.tokens[len(self.start) :])
        return None if _letters(back) == _letters(self.text) else _LOSES_TEXT

    def predictions(
        self, by: ModelUnderTest, *, sketched: bool = False, source: Sequence[Prediction] = ()
    ) -> list[Prediction]:
        """What ``by`` predicts at each place, with its drift from any ``source`` predictions."""
        sketches, jobs = (one.sketch for one in source if one.sketch), []

        def predict(window: Window) -> list[Prediction]:
            return CachedModel(by).predictions([window])[0]

        for begin, scored in self.spans:
            tokens = self.start + self.tokens[begin + len(self.start) : scored.stop]
            own = list(itertools.islice(sketches, len(scored)))
            window = Window(tokens, scored.start - begin, sketched, own)
            job = by.job(functools.partial(predict, window), window=digest(window))
            jobs.append(dataclasses.replace(job, this_run_only=True))  # the cache keeps them
        return [Prediction(*one) for each in by.context.store.gather(jobs) for one in each]
