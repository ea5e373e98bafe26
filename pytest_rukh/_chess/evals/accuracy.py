"""Does the model name the move that was played?"""

import dataclasses
import itertools
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from pytest_rukh._chess.answers import PositionAnswer, answers, candidates
from pytest_rukh._chess.chess_model import ChessModel, part_measured_by
from pytest_rukh._chess.data.puzzle_files import band_of
from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.about import Chart
from pytest_rukh._core.results.result import Item, Result, breakdown, from_items
from pytest_rukh._evals.declarations import Eval, Metric, Part, bundled_tests
from pytest_rukh._models.context import RunContext
from pytest_rukh._models.facts import Traits
from pytest_rukh._suite.fields import Section
from pytest_rukh._suite.sampling import Sampling

_RATING_BANDS = {"<1800": 0, **{f"{r}-{r + 200}": r for r in range(1800, 2600, 200)}, "2600+": 2600}
_MASKED, _UNMASKED = "the legal moves only", "all moves, legal or not"


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, int) else value


class Accuracy(Section):
    """The settings. Each of ``bands`` is a band's lowest rating: 1100 is 1100 to 1199."""

    bands: Annotated[list[Annotated[int, Field(ge=0, le=4000)]], BeforeValidator(_one_or_many)] = []
    band_width: int = Field(default=100, ge=1)

    def band_of(self, rating: int | None) -> int | None:
        if rating is None:
            return None
        return next((low for low in self.bands if low <= rating < low + self.band_width), None)

    @field_validator("bands")
    @classmethod
    def _rising(cls, bands: list[int]) -> list[int]:
        return sorted(set(bands))

    @model_validator(mode="after")
    def _apart(self) -> Self:
        for low, high in itertools.pairwise(self.bands):
            if high - low < self.band_width:
                width = f"`band_width` is {self.band_width}"
                raise ValueError(f"the bands {low} and {high} overlap, because {width}")
        return self


def accuracy(model: ChessModel, sampling: Sampling, top: int) -> Result:
    if top not in (1, 2, 3):
        raise ValueError("top is 1, 2 or 3")
    if top > 1 and not model.traits.distribution:
        raise NotApplicable("it gives one move, and no ranking")
    items = [_ranked_item(answer, top) for answer in answers(model, sampling.greedy())]
    return _ranked_result(model, items, top, details={"by_rating": breakdown(items, "band")})


def _ranked_result(model: ChessModel, items: list[Item], top: int, **more: Any) -> Result:
    basis = _ranks(model.traits, top)
    easier = "masked: it ranks the legal moves only, which is easier than ranking all moves"
    notes = [easier] if basis == _MASKED else []
    replies = (reply for item in items for reply in item.evidence.get("replies", ()))
    if cropped := sum("cropped" in reply for reply in replies):
        notes.append(f"{cropped} of {len(items)} prompts lost their middle, to fit its context")
    return from_items(items, "positions", basis=f"ranks {basis}", notes=notes, **more)


def _ranks(traits: Traits, top: int) -> str:
    """Which moves it ranks. After its first answer, a language model ranks only legal ones."""
    return _MASKED if traits.masked or (top > 1 and not traits.ranks_all_moves) else _UNMASKED


def _ranked_item(answer: PositionAnswer, top: int, band: str | None = None) -> Item:
    named = [answer.move] if top == 1 else (answer.top or [])[:top]

    def chance() -> float:  # by counting, not by the scorer, so that the control can fault it
        legal = candidates(answer.fen)
        return len(set(named) & set(legal)) / len(legal)

    if band is None:
        band = "unrated" if answer.rating is None else band_of(answer.rating, _RATING_BANDS)
    evidence = {"target": answer.target, "band": band} | ({"top": named} if top > 1 else {})
    return dataclasses.replace(answer.item(answer.target in named, **evidence), chance=chance)


def _top1_in_band(model: ChessModel, sampling: Sampling, band: str) -> Result:
    settings = model.context.suite.evals.settings("accuracy", Accuracy)
    items = [
        _ranked_item(answer, 1, band)
        for answer in answers(model, sampling.greedy())
        if str(settings.band_of(answer.rating)) == band
    ]
    ratings = f"{band} to {int(band) + settings.band_width - 1}"
    if not items:
        raise NotApplicable(f"no position has a mover rated {ratings}")
    return _ranked_result(model, items, 1, details={"ratings": ratings}, method=ratings)


def _bands(context: RunContext, _model: str, _sampling: str) -> list[Part]:
    bands = context.suite.evals.settings("accuracy", Accuracy).bands
    return [Part(f"top1.{band}", f"top1.{band}") for band in bands]


EVAL = Eval(
    "accuracy",
    bundled_tests("test_accuracy.py"),
    [
        Metric(
            "top1",
            "Is its first choice the move that was played?",
            title="Top-1",
            chart=Chart("parts", "band", "Top-1 by rating", "the mover's rating"),
            order=20,
            is_rate=True,
        ),
        Metric(
            "top1.*",
            "Is its first choice the move that a player of this rating made?",
            title="Top-1, movers rated {}",
            order=20.5,
            role="part",
            of="top1",
            split="band",
            table="Top-1 by rating",
            column="{}",
            is_rate=True,
            measure=part_measured_by(_top1_in_band),
        ),
        Metric(
            "top3",
            "Is the move that was played among its first three?",
            title="Top-3",
            order=21,
            is_rate=True,
        ),
    ],
    settings=Accuracy,
    needs=["games"],
    version=1,
    parts={"rukh_part": _bands},
    gates_need_it=True,
    settings_in_edition=False,
)
