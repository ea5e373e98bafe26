"""A whole suite, and the checks that cross its sections."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from pytest_rukh._core.errors import suggest
from pytest_rukh._suite.eval_settings import Evals, Needs
from pytest_rukh._suite.fields import Command, DataFile, Encoding, Gates, Name, Names, Section
from pytest_rukh._suite.gates import rule_for
from pytest_rukh._suite.model_entries import ModelEntry
from pytest_rukh._suite.model_spec import ModelSpec
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.secrets import possible_secrets
from pytest_rukh._suite.served_spec import Memory
from pytest_rukh._suite.tasks import Task


class Data(Section):
    games: DataFile | None = None
    puzzles: DataFile | None = None
    positions: DataFile | None = None
    train: DataFile | None = None
    text: DataFile | None = None
    synthetic: bool = False
    origin: str | None = None
    licence: str | None = None
    encoding: Encoding | None = None

    @classmethod
    def kinds(cls) -> list[str]:
        """The keys that name a file."""
        others = "synthetic", "origin", "licence", "encoding"
        return [key for key in cls.model_fields if key not in others]


class Positions(Section):
    """Which moves are scored: those after ``min_ply`` plies, with over ``min_clock_s`` left.

    A text is read in windows of ``window`` tokens.
    """

    count: PositiveInt | Literal["all"] = 1000
    pool: PositiveInt = 20_000
    min_ply: int = Field(default=1, ge=0)
    min_clock_s: float | None = Field(default=None, ge=0)
    equal_bands: bool = False
    window: int = Field(default=512, ge=4)
    as_llama_cpp: bool = False

    @property
    def tokens(self) -> int | None:
        """How many tokens of a text are scored. None is all, as without a ``count``."""
        return self.count if "count" in self.model_fields_set and self.count != "all" else None

    def filters(self) -> dict[str, Any]:
        """The filters on moves that are set."""
        others = {"count", "pool", "window", "as_llama_cpp"}
        return self.model_dump(exclude=others, exclude_defaults=True)


def models_named(word: str, models: Mapping[str, ModelSpec]) -> list[str]:
    """The models that a word names: by a model's name, a series' name, or a glob."""
    if word in models:
        return [word]
    return [name for name, one in models.items() if one.series == word or fnmatchcase(name, word)]


class Suite(Section):
    name: Name
    seed: int = Field(default=42, ge=0)
    kind: Literal["official", "probe", "diagnostic"] = "official"
    diagnoses: DataFile | None = None
    models: dict[Name, ModelEntry] = Field(min_length=1)
    recipes: dict[Name, Names] = {}
    samplings: dict[Name, Sampling] = Field(default={"greedy": Sampling()}, min_length=1)
    data: Data = Data()
    positions: Positions = Positions()
    engine: Command | None = None
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    evals: Evals = Evals()
    tasks: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], Task] = {}
    gates: Gates = {}
    memory: Memory = Memory()
    private: bool = False
    collection: str | None = Field(default=None, pattern=r"^[\w.-]+/.+$")
    _folder: Path = PrivateAttr(default_factory=Path.cwd)
    _notices: list[str] = PrivateAttr(default_factory=list)

    @property
    def notices(self) -> list[str]:
        """What became of the gates of models that others replace."""
        return self._notices

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def one_test_at_a_time(self) -> bool:
        """Whether a local server, or a model that is timed, needs the machine to itself."""
        return self.evals.cost is not None or any(
            spec.starts_a_server for spec in self.models.values()
        )

    def secrets(self) -> set[str]:
        """What a message must not quote: free-form options, and the settings of users' evals."""
        extra = self.evals.model_extra or {}
        users = {name for name in extra if not extra[name].__module__.startswith("pytest_rukh.")}
        own = self.evals.model_dump(include=users)
        return possible_secrets(own).union(*(spec.secrets() for spec in self.models.values()))

    def sides(self, side: str) -> list[tuple[str, str]]:
        """The (model, sampling) rows that ``model`` or ``model@sampling`` stands for."""
        model, _, sampling = side.partition("@")
        names = [sampling] if sampling else self.sampling_names(model)
        return list(dict.fromkeys((model, self.sampling_for(model, name)[0]) for name in names))

    def sampling_for(self, model: str, name: str) -> tuple[str, Sampling]:
        """The row that one of the suite's samplings gives this model: its name, and what it is."""
        spec, asked = self.models[model], self.samplings[name]
        if spec.sampling:
            return f"own-{model}", spec.sampled(spec.sampling)
        sampled = spec.sampled(asked)
        if sampled.canonical() == asked.canonical():
            return name, asked
        return f"own-{model}" + (f"-{name}" if len(self.samplings) > 1 else ""), sampled

    def samplings_of(self, model: str) -> dict[str, Sampling]:
        return dict(self.sampling_for(model, name) for name in self.sampling_names(model))

    def sampling_names(self, model: str) -> list[str]:
        """Those of the suite's samplings that this model is measured under."""
        chosen = self.models[model].samplings
        return [name for name in self.samplings if chosen is None or name in chosen]

    def all_samplings(self) -> dict[str, Sampling]:
        own = (self.samplings_of(model) for model in self.models)
        return self.samplings | {name: one for rows in own for name, one in rows.items()}

    def rival_sampling(self, model: str, sampling: Sampling, rival: str) -> Sampling:
        """What ``model@sampling`` or a bare ``model`` samples against a row of another model."""
        rival, _, name = rival.partition("@")
        if name:
            return self.sampling_for(rival, name)[1]
        for name in self.samplings:
            if self.sampling_for(model, name)[1] == sampling:
                return self.sampling_for(rival, name)[1]
        return self.models[rival].sampled(self.models[rival].sampling or sampling)

    def rule(self, model: str, metric: str) -> str | None:
        return rule_for(self.gates, metric, self.models[model].gates)

    def named_gates(self) -> Iterator[tuple[str | None, str, str]]:
        """Each gate's model (None for the suite's own), its metric or pattern, and its rule."""
        for name, rule in self.gates.items():
            yield None, name, rule
        for model, spec in self.models.items():
            for name, rule in spec.gates.items():
                yield model, name, rule

    def names_in_a_gate(self, model: str, metric: str) -> bool:
        """Whether a gate has this metric's very name, and not only a pattern that matches it."""
        return metric in self.gates or metric in self.models[model].gates

    @field_validator("positions", mode="before")
    @classmethod
    def _a_bare_count(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"count": value}

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        self._folder = (info.context or {}).get("folder", self._folder)
        self._notices = (info.context or {}).get("notices", [])
        if "evals" not in self.model_fields_set and not self.tasks:
            raise ValueError(
                "name something to measure under `evals` or `tasks`; "
                "write `evals: {}` if only your own tests ask the models"
            )
        self._check_data((info.context or {}).get("evals", {}))
        for place, named, known in self._references():
            if named is not None and named not in known:
                raise ValueError(f"{place}: there is no {named!r}; {suggest(named, known)}")
        for name in self.models:
            self._check_ancestry(name)
        for name in self.recipes:
            self._settle_recipe(name)
        if (self.kind == "diagnostic") != bool(self.diagnoses):
            raise ValueError("`kind: diagnostic` and `diagnoses: REPORT.json` go together")
        own_gates = any(spec.gates for spec in self.models.values())
        marks = any(task.pass_mark for task in self.tasks.values())
        if self.kind == "probe" and (self.gates or own_gates or marks):
            raise ValueError("a probe yields no verdict on any model: no gates, no pass marks")
        if self.kind != "diagnostic" and any(task.retries for task in self.tasks.values()):
            raise ValueError("a task's `retries` ask the model again, which only a diagnostic may")
        return self

    def _references(self) -> Iterator[tuple[str, str | None, Iterable[str]]]:
        for name, spec in self.models.items():
            others = self.models.keys() - {name}
            yield f"models.{name}.base", spec.base_model, others
            yield f"models.{name}.export_of", spec.export_of, others
            yield f"models.{name}.twin_of", spec.twin_of, others
            for sampling in spec.samplings or ():
                yield f"models.{name}.samplings", sampling, self.samplings
        sides = [("matches", side) for match in self.evals.matches for side in (match.a, match.b)]
        sides += [("sweeps", f"{s.model}@{n}") for s in self.evals.sweeps for n in s.samplings]
        series = {spec.series for spec in self.models.values() if spec.series}
        for key in "controls", "twins":
            section = getattr(self.evals, key)
            for model in (section and section.models) or ():
                yield f"evals.{key}", model, [*self.models, *series]
        for protocol in self.evals.protocols:
            yield "evals.protocols", protocol.task, self.tasks
            named = [*(protocol.models or ()), *filter(None, [protocol.control])]
            sides += [("protocols", model) for model in named]
        for key, side in sides:
            model, _, sampling = side.partition("@")
            yield f"evals.{key}", model, self.models
            yield f"evals.{key}", sampling or None, self.sampling_names(model)

    def _check_data(self, registered: Mapping[str, Needs]) -> None:
        given = {kind for kind in Data.kinds() if getattr(self.data, kind)}
        for name in sorted(registered.keys() & self.evals.named()):
            needs, instead = set(Data.kinds()) & {*registered[name].needs}, registered[name].instead
            if both := needs <= given and given.intersection(instead):
                choice = f"data.{min(needs)} or data.{min(both)}"
                raise ValueError(f"evals.{name} takes {choice}, not both; make a suite for each")
            others = [one if one == "tasks" else f"data.{one}" for one in instead]
            has_another = given.intersection(instead) or (self.tasks and "tasks" in instead)
            if needs - given and not has_another:
                choice = " or ".join([f"data.{min(needs - given)}", *others])
                raise ValueError(f"evals.{name} needs {choice}")

    def _settle_recipe(self, name: str) -> None:
        """Replaces its patterns by the models that they name."""
        if name in self.models:
            raise ValueError(f"recipes.{name}: a model has that name; give the recipe another")
        found: list[str] = []
        for word in self.recipes[name]:
            if not (named := models_named(word, self.models)):
                advice = suggest(word, self.models)
                raise ValueError(f"recipes.{name}: {word!r} names none of the `models`; {advice}")
            found += named
        self.recipes[name] = trainings = list(dict.fromkeys(found))
        if len(trainings) < 2:
            raise ValueError(f"recipes.{name}: a spread needs two trainings or more")
        for other in itertools.takewhile(name.__ne__, self.recipes):
            if both := set(trainings).intersection(self.recipes[other]):
                raise ValueError(f"recipes.{name}: {min(both)} is a training of {other} too")
        if len({repr(list(self.samplings_of(model).values())) for model in trainings}) > 1:
            raise ValueError(f"recipes.{name}: its trainings must have the same samplings")

    def _check_ancestry(self, name: str) -> None:
        seen = [name]
        while base := self.models[seen[-1]].base_model:
            if base in seen:
                raise ValueError(f"models.{name}.base leads in a circle")
            seen.append(base)
