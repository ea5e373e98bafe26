"""A model as the chess metrics see it, with the suite's chess data and its Stockfish."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from pytest_rukh._chess.engines.suite_engine import SuiteEngine
from pytest_rukh._chess.players import blind
from pytest_rukh._chess.players.base import Player
from pytest_rukh._chess.players.language import TextPlayer
from pytest_rukh._chess.suite_data import SuiteData
from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.store.jobs import Job
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._models.facts import Traits
from pytest_rukh._models.language.base import LanguageModel
from pytest_rukh._models.language.cached import CachedModel
from pytest_rukh._models.usage import with_receipt
from pytest_rukh._suite.sampling import Sampling

S = TypeVar("S")
T = TypeVar("T")
Measure = Callable[[Any, Sampling, str], Result]  # of a `Model`
_PLAYS_NO_CHESS = "it gives no chess moves"


def shards_of(things: Sequence[T], size: int) -> list[list[T]]:
    return [list(things[at : at + size]) for at in range(0, len(things), size)]


def player_of(context: RunContext, name: str) -> Player:
    player = context.models.loaded(name).player
    if not isinstance(player, Player):
        raise NotApplicable(_PLAYS_NO_CHESS)
    player.on_illegal = context.suite.models[name].on_illegal
    return player


@dataclass(frozen=True)
class ChessModel(ModelUnderTest):
    """A model under test, with its `Player` and the means to keep that player's work."""

    @classmethod
    def of(cls, model: ModelUnderTest) -> Self:
        return cls(**vars(model))

    @property
    def data(self) -> SuiteData:
        return SuiteData.of(self.context)

    @property
    def stockfish(self) -> SuiteEngine:
        return SuiteEngine.of(self.context)

    @property
    def player(self) -> Player:
        if self.blind == "frequent":
            return blind.BlindPlayer(blind.most_frequent(self.data.move_counts()))
        if self.blind == "longest":
            return blind.BlindPlayer(blind.longest_san)
        if self.blind:
            return blind.BlindPlayer()
        player = player_of(self.context, self.name)
        if isinstance(player, TextPlayer) and self.facts["family"] == "served":
            player = copy.copy(player)
            player.model = self._language_model()
        return player

    def _language_model(self) -> LanguageModel:
        """A local one plays whole batches in lockstep, so only its finished jobs are kept."""
        if self.facts["family"] != "served":
            return self.context.language_model(self.name)
        return self.context.remember(
            (CachedModel, self.name, self.replica), lambda: CachedModel(self)
        )

    @property
    def traits(self) -> Traits:
        if self.blind:
            return blind.BlindPlayer.traits
        if not (traits := self.facts["traits"]):
            raise NotApplicable(_PLAYS_NO_CHESS)
        return Traits(**traits)

    def job(
        self, compute: Callable[[], T], *, versus: ModelUnderTest | None = None, **key: object
    ) -> Job[T]:
        job = super().job(compute, versus=versus, **key)
        sides = [self, ChessModel.of(versus)] if versus else [self]
        billed = {one.name: one._language_model for one in sides if one._reads_text}
        return with_receipt(job, self.context, billed) if billed else job

    def kept(self, compute: Callable[[], T], **key: Any) -> T:
        """The result of one job. ``key`` holds all that can change it, other than the model."""
        return self.context.store.get(self.job(compute, **key))

    def kept_by_shard(
        self, name: str, compute: Callable[[S], list[T]], shards: Sequence[S], **key: Any
    ) -> list[T]:
        """The results of a job for each shard, joined. Its key has the shard under ``name``."""
        jobs = []
        for shard in shards:
            key[name] = digest(shard)
            jobs.append(self.job(functools.partial(compute, shard), **key))
        return [one for results in self.context.store.gather(jobs) for one in results]

    @property
    def _reads_text(self) -> bool:
        return not self.blind and self.facts["reads_text"]

    def identity(self) -> Mapping[str, object]:
        if self.blind == "frequent":
            return {"blind": self.blind, "counted_in": self.data.fingerprint}
        return {"blind": self.blind} if self.blind else super().identity()


def measured_by(measure: Callable[[ChessModel, Sampling], Result]) -> Measure:
    """A `Metric`'s ``measure``, from a function of a `ChessModel`."""
    return lambda model, sampling, _metric: measure(model.as_player(), sampling)


def part_measured_by(measure: Callable[[ChessModel, Sampling, str], Result]) -> Measure:
    """The same for a name such as ``top1.*``. ``measure`` is given what follows the dot."""
    return lambda model, sampling, name: measure(model.as_player(), sampling, name.split(".", 1)[1])
