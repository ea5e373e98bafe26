"""The model that ``export``, ``predict``, ``uci`` and ``probe`` are pointed at."""

import contextlib
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping

from pytest_rukh._chess.players.base import Player
from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._models.loader import LoadedModel, ModelLoader
from pytest_rukh._run.registry import for_validation, open_suite, registry_for, suite_file
from pytest_rukh._suite.load import model_specs
from pytest_rukh._suite.model_sources import entry_for
from pytest_rukh._suite.model_spec import ModelSpec
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite


def add_model_arguments(parser: ArgumentParser, *, is_optional: bool = False) -> None:
    words = "a path or Hub id, or a name in --suite"
    parser.add_argument("model", metavar="MODEL", nargs="?" if is_optional else None, help=words)
    parser.add_argument("--suite", metavar="NAME_OR_FILE")


@contextlib.contextmanager
def chosen_row(
    options: Namespace, keys: Mapping[str, object] = {}
) -> Iterator[tuple[Player, Sampling]]:
    with chosen_model(options, keys) as (loaded, sampling):
        if not isinstance(loaded.player, Player):
            raise InputError(f"{options.model or options.python} gives no chess moves")
        yield loaded.player, sampling


@contextlib.contextmanager
def chosen_model(
    options: Namespace, keys: Mapping[str, object] = {}
) -> Iterator[tuple[LoadedModel, Sampling]]:
    """Opens the model that the options name, with its sampling.

    ``keys`` go into its entry, as a suite would give them.
    """
    samplings = {}
    if options.suite:
        suite = open_suite(suite_file(options.suite))
        spec, samplings = spec_in(suite, options.model), suite.samplings
        loader = ModelLoader(suite.models, suite.device, suite.folder, suite.memory)
        if stray := keys.keys() - (type(spec).model_fields.keys() & {"prompt"}):
            raise InputError(f"--{min(stray)} does not go with the suite's {options.model}")
        spec = spec.model_copy(update=keys)
    else:
        entry = (entry_for(options.model) if options.model else {}) | dict(keys)
        specs = model_specs({"model": entry}, for_validation(registry_for(None)))
        if len(specs) > 1:
            raise InputError(f"{options.model} names {len(specs)} models; choose one")
        loader, [spec] = ModelLoader(), specs.values()
    sampling = chosen_sampling(options, spec, samplings)
    with contextlib.redirect_stdout(sys.stderr):  # a model's chatter would confuse a chess GUI
        loaded = loader.open(spec)
    with contextlib.closing(loaded):
        yield loaded, spec.sampled(sampling)


def spec_in(suite: Suite, model: str) -> ModelSpec:
    if model not in suite.models:
        raise InputError(f"no model {model!r}; {suggest(model, suite.models)}")
    return suite.models[model]


def chosen_sampling(
    options: Namespace, spec: ModelSpec, of_the_suite: Mapping[str, Sampling]
) -> Sampling:
    """The sampling that ``--sampling`` names, or else the model's own, or else greedy."""
    samplings = {"greedy": Sampling(), **of_the_suite}
    if not (name := getattr(options, "sampling", None)):
        return spec.sampling or Sampling()
    if name not in samplings:
        raise InputError(f"no sampling {name!r}; {suggest(name, samplings)}")
    return samplings[name]
