"""A control that an eval declares: the same test, on what its function makes of the model."""

import contextlib
import copy
import dataclasses
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pytest_rukh._core.errors import NotApplicable, first_line
from pytest_rukh._evals.declarations import Eval
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._models.torch_modes import in_eval_mode, layers_of
from pytest_rukh._run.families.python_objects import LIVE
from pytest_rukh._run.public_model import Model
from pytest_rukh._suite.model_spec import PromptedSpec


@contextlib.contextmanager
def stand_in(
    model: ModelUnderTest, evals: Mapping[str, Eval], label: str, change: Callable[[Any], Any]
) -> Iterator[Model]:
    """It takes the model's place in all that a test asks, and not only as ``loaded``."""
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
    """Of a copy, so that the real model cannot be spoilt; and with torch seeded, so it repeats."""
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
