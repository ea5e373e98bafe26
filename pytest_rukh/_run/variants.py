"""Controls and twins: a case's own test, called again on a changed model."""

import contextlib
import copy
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pytest_rukh._chess.evals.controls import seen_ids
from pytest_rukh._core.errors import (
    MeasurementError,
    NotApplicable,
    NotApplicableByNature,
    first_line,
)
from pytest_rukh._core.results import controls_and_twins
from pytest_rukh._core.results.result import Result
from pytest_rukh._evals.cases import Case
from pytest_rukh._evals.declarations import Eval
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._models.torch_modes import in_eval_mode, layers_of
from pytest_rukh._run.families.python_objects import LIVE
from pytest_rukh._run.public_model import Model
from pytest_rukh._suite.model_spec import PromptedSpec

Outcomes = dict[str, Result | NotApplicable]


def run_variant(
    case: Case,
    model: ModelUnderTest,
    evals: Mapping[str, Eval],
    test: Callable[[Model], dict[str, Result]],
) -> Outcomes:
    """For each metric that ``test`` records, the variant's result or why there is none."""
    variant, declared = case.variant, case.test.declared

    @functools.cache
    def measured(**changes: Any) -> dict[str, Result]:
        return test(Model(dataclasses.replace(model, **changes), evals))

    def again(metric: str, **changes: Any) -> Result:
        if metric not in measured(**changes):
            raise MeasurementError(f"{metric} was not recorded when the test ran again")
        return measured(**changes)[metric]

    def derive(metric: str, first: Result) -> Result:
        if variant == "twin":
            second = again(metric, replica=1)
            return controls_and_twins.twin(first, second, repeatable=model.facts["repeatable"])
        if variant == "noise":
            return controls_and_twins.noise(first, again(metric, seed=model.seed + 1))
        if variant in ("seen", "unseen"):
            seen = seen_ids(model.context, first)
            return controls_and_twins.part(first, seen, inside=variant == "seen")
        if not controls_and_twins.has_targets(first):
            raise NotApplicableByNature("it is not scored against a target")
        if variant == "shuffled":
            return controls_and_twins.shuffled(again(metric, shuffled=True))
        if variant == "margin":
            baselines = {name: again(metric, blind=name) for name in case.baselines}
            return controls_and_twins.margin(first, baselines)
        return controls_and_twins.blind(first, variant)

    if declared and (change := declared.own_controls.get(variant)):
        real = measured()
        with _stand_in(model, evals, f"{declared.name}.{variant}", change) as changed:
            return {
                metric: controls_and_twins.own(real.get(metric), result, variant)
                for metric, result in test(changed).items()
            }
    outcomes: Outcomes = {}
    # A baseline speaks of the data, so it is measured even where the model is n/a.
    firsts = measured(blind=variant) if variant in case.baselines else measured()
    for metric, first in firsts.items():
        try:
            outcomes[metric] = derive(metric, first)
        except NotApplicable as reason:
            outcomes[metric] = reason
    return outcomes


@contextlib.contextmanager
def _stand_in(
    model: ModelUnderTest, evals: Mapping[str, Eval], label: str, change: Callable[[Any], Any]
) -> Iterator[Model]:
    """What an eval's own control makes of the model, to answer all that a test asks."""
    context, suite = model.context, model.context.suite
    changed = _changed(Model(model).loaded, change, model.seed)
    prompter = getattr(context.models.loaded(model.name).language, "_prompter", None)
    tokenizer = prompter and prompter.tokenizer  # a `transformers` model goes with its own
    spec = suite.models[model.name]
    live = LIVE.entry({"live": (changed, tokenizer) if prompter else changed})
    live = live.model_copy(update={k: v for k, v in spec if k in PromptedSpec.model_fields})
    name = f"{model.name} ({label})"  # its jobs go by this
    own_suite = suite.model_copy(update={"models": suite.models | {name: live}})
    own = RunContext(own_suite, context.store, context.handed)
    with contextlib.closing(own), in_eval_mode(layers_of(changed)):
        replaced = Model(dataclasses.replace(model, context=own, name=name), evals)
        replaced.loaded = changed
        yield replaced


def _changed(loaded: Any, change: Callable[[Any], Any], seed: int) -> Any:
    """A changed copy, which leaves the real model unspoilt. torch is seeded, so it repeats."""
    try:
        spare = copy.deepcopy(loaded)
    except TypeError as error:
        raise NotApplicable(f"the model cannot be copied: {first_line(error)}") from None
    with contextlib.ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.random.fork_rng())
            torch.manual_seed(seed)
        changed = change(spare)
    return spare if changed is None else changed
