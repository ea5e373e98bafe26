"""Which tests an eval becomes: one for each row, part and variant."""

import inspect
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pytest

from pytest_rukh._bench.bench import Bench
from pytest_rukh._chess.ladder import ladder_rungs
from pytest_rukh._data.puzzles import BANDS
from pytest_rukh._store.hashing import digest
from pytest_rukh._suite.suite import Suite
from pytest_rukh._tasks.rows import View, cost_views, score_views, task_named

_PART_FIXTURES = (
    "rukh_band",
    "rukh_rung",
    "rukh_match",
    "rukh_task",
    "rukh_protocol",
    "rukh_cost",
    "rukh_code_task",
)
_CHESS_BASELINES = ("random", "frequent", "longest")
_CONTROLLED = ("accuracy", "puzzles", "tasks")
_TWINNED = ("tasks", "legality", "accuracy", "puzzles", "entropy", "elo", "matches", "parity")
ON_FILE_DATA = ("legality", "accuracy", "puzzles", "parity", "controls")


@dataclass(frozen=True)
class Eval:
    """A test function. A user's own has no marker, and goes by its name without ``test_``."""

    name: str
    metric: str
    bundled: bool
    method: str | None

    @classmethod
    def of(cls, function: Callable[..., Any], mark: pytest.Mark | None) -> "Eval":
        if mark:
            return cls(mark.args[0], mark.kwargs["metric"], bundled=True, method=None)
        name = function.__name__.removeprefix("test_")
        return cls(
            name, name, bundled=False, method=digest(inspect.getsource(function).split())[:12]
        )

    def is_among(self, bundled: Collection[str]) -> bool:
        """A user's own test always is."""
        return not self.bundled or self.name in bundled


@dataclass(frozen=True)
class Case:
    """``variant`` is a twin or a control: the same function, called on a changed model."""

    eval: Eval
    model: str
    sampling: str
    part_name: str = ""
    part: Any = None
    variant: str = ""
    baselines: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        part = self.part_name.replace("<", "under").replace("@", "-")  # -k reads neither sign
        return "-".join(filter(None, (self.model, self.sampling, part, self.variant)))

    @property
    def metric(self) -> str:
        """What to file a failure under when the test never came to record anything."""
        return self.named(self.eval.metric.format(self.part_name))

    def named(self, metric: str) -> str:
        prefix = {"": "", "twin": "twin.", "noise": "noise."}.get(self.variant)
        return (f"control.{self.variant}." if prefix is None else prefix) + metric


def cases_for(bench: Bench, test: Eval, metafunc: pytest.Metafunc) -> Iterator[Case]:
    suite = bench.suite
    kind = next((name for name in _PART_FIXTURES if name in metafunc.fixturenames), None)
    # A variant swaps the function's own arguments, so it needs these two among them.
    swappable = {"rukh_model", "rukh_record"} <= inspect.signature(
        metafunc.function
    ).parameters.keys()
    for model in suite.models:
        if test.bundled and not _applies(suite, test, model):
            continue
        for sampling in suite.samplings:
            for name, part in _parts(bench, kind, model, sampling):
                yield (case := Case(test, model, sampling, name, part))
                headline = isinstance(part, View) and not part.name
                if swappable and (headline or kind in (None, "rukh_match")):
                    yield from _variants(bench, case)


def _applies(suite: Suite, test: Eval, model: str) -> bool:
    evals = suite.evals
    if test.name in ("matches", "tasks"):
        return True
    if test.name not in evals.named():
        return False
    if test.metric in ("parity", "search.export"):
        return bool(suite.models[model].export_of)
    if test.name == "controls":
        assert evals.controls
        on_games = bool(suite.data.games) and model in (evals.controls.models or [model])
        return on_games and bool(suite.data.train if "leakage" in test.metric else evals.accuracy)
    return True


def _parts(bench: Bench, kind: str | None, model: str, sampling: str) -> list[tuple[str, Any]]:
    if kind == "rukh_band":
        return [(band, band) for band in BANDS]
    if kind == "rukh_rung":
        return [(rung.name, rung) for rung in ladder_rungs(bench)]
    if kind == "rukh_match":
        suite = bench.suite
        return [(m.b, m) for m in suite.matches() if (model, sampling) in suite.sides(m.a)]
    if kind == "rukh_task":
        return [(view.metric.removeprefix("task."), view) for view in score_views(bench)]
    if kind == "rukh_cost":
        return [(view.metric.removeprefix("cost."), view) for view in cost_views(bench)]
    if kind == "rukh_code_task":
        return [(name, name) for name, task in bench.suite.tasks.items() if task.is_code]
    if kind == "rukh_protocol":
        protocols = bench.suite.evals.protocols
        return [(p.task, p) for p in protocols if model in (*(p.models or [model]), p.control)]
    return [("", None)]


def _variants(bench: Bench, case: Case) -> Iterator[Case]:
    suite, test, variants = bench.suite, case.eval, []
    controls, twins = suite.evals.controls, suite.evals.twins
    on_text = isinstance(case.part, View)
    # Code has no labels to shuffle, and two controls of its own.
    possible = task_named(bench, case.part.task).baselines() if on_text else _CHESS_BASELINES
    controlled = possible is not None and test.is_among(_CONTROLLED)
    if controls and controls.covers(test.name, case.model) and controlled:
        assert possible is not None
        case = replace(case, baselines=tuple(b for b in controls.baselines if b in possible))
        variants += ["shuffled", *case.baselines] + ["margin"] * bool(case.baselines)
        variants += ["seen", "unseen"] if suite.data.train and not on_text else []
    if twins and twins.covers(test.name, case.model) and test.is_among(_TWINNED):
        variants += ["twin", "noise"] if twins.reseed else ["twin"]
    return (replace(case, variant=variant) for variant in variants)
