"""What the tests of one process share, and a model as one test measures it."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.store.jobs import Job, JobStore
from pytest_rukh._core.store.replies import ReplyLog
from pytest_rukh._models.facts import ModelFacts
from pytest_rukh._models.file_stamps import SteadyFiles
from pytest_rukh._models.language.base import LanguageModel
from pytest_rukh._models.loader import ModelLoader
from pytest_rukh._models.model_cache import ModelCache
from pytest_rukh._suite.model_entries import FunctionSpec, LiveSpec
from pytest_rukh._suite.suite import Suite

# Raising it has all stored work done again. It has no bearing on which reports compare.
_JOBS_VERSION = 3
T = TypeVar("T")


class RunContext:
    """A suite, its models and its store.

    ``handed`` is what the controller of a parallel run has settled for its workers.
    """

    cores = 1  # for reading data, before any worker starts

    def __init__(
        self,
        suite: Suite,
        store: JobStore,
        handed: Mapping[str, str] | None = None,
    ) -> None:
        self.suite, self.store, self.handed = suite, store, handed or {}
        self._files = SteadyFiles(store)
        loader = ModelLoader(suite.models, suite.device, suite.folder, suite.memory, self.kept)
        self.models = ModelCache(loader, self._files)
        self._remembered: dict[object, Any] = {}
        self._closers: list[Callable[[], None]] = [self.models.close]

    def job(
        self, compute: Callable[[], T], *, this_run_only: bool = False, **key: object
    ) -> Job[T]:
        return Job({"version": _JOBS_VERSION, **key}, compute, this_run_only)

    def kept(self, compute: Callable[[], T], **key: Any) -> T:
        return self.store.get(self.job(compute, **key))

    def from_files(self, paths: Sequence[Path], read: Callable[[], T], **key: Any) -> T:
        """What ``read`` makes of some files, kept for as long as they are not touched."""
        stamps = self._files.stamps(paths)
        job = self.job(lambda: self._files.reading(paths, read), files=stamps, **key)
        return self.store.get(dataclasses.replace(job, reads_files=not job.this_run_only))

    def remember(self, key: object, compute: Callable[[], T]) -> T:
        """Computed once in this process."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        value: T = self._remembered[key]
        return value

    def facts(self, name: str) -> ModelFacts:
        return self.models.facts(name)

    def language_model(self, name: str) -> LanguageModel:
        model = self.models.loaded(name).language
        assert model, "asked only where the model's facts say reads_text"
        return model

    def reply_log(self, name: str) -> ReplyLog:
        return self.remember(("replies", name), lambda: ReplyLog(self.store, name))

    def on_close(self, close: Callable[[], None]) -> None:
        self._closers.append(close)

    def close(self) -> None:
        """Ends its models and engines. They start again if they are asked for."""
        for close in self._closers:
            close()


@dataclass(frozen=True)
class ModelUnderTest:
    """A model as one test measures it. Controls and twins are the same test on a changed copy.

    ``blind`` names the baseline that takes the model's place. ``selected`` holds the metrics
    that this run's tests will ask for.
    """

    context: RunContext
    name: str
    seed: int
    replica: int = 0
    shuffled: bool = False
    blind: str | None = None
    selected: frozenset[str] = frozenset()

    @property
    def facts(self) -> ModelFacts:
        return self.context.facts(self.name)

    def other(self, name: str) -> Self:
        return dataclasses.replace(self, name=name)

    def identity(self) -> Mapping[str, object]:
        """Everything about the model that can change an answer."""
        identity = {**self.facts, "observed": None}
        if isinstance(self.context.suite.models[self.name], LiveSpec | FunctionSpec):
            identity["name"] = self.name  # no file or setting tells two live objects apart
        return identity

    def job(
        self, compute: Callable[[], T], *, versus: "ModelUnderTest | None" = None, **key: object
    ) -> Job[T]:
        sides = [self, versus] if versus else [self]
        identities = [model.identity() for model in sides]
        names = [model.name for model in sides if not model.blind]
        models = self.context.models

        def guarded() -> T:
            try:
                return compute()
            except MeasurementError:  # a dead engine must not answer the next job too
                for name in names:
                    models.unload(name)
                raise

        # A server's work lasts as its replies, which are dropped when it names another model.
        lasts = not any(one.get("volatile") or one.get("family") == "served" for one in identities)
        return self.context.job(
            guarded, this_run_only=not lasts, models=digest(identities), replica=self.replica, **key
        )
