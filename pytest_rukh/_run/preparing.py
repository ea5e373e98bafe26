"""Before any work: find whatever is missing, read the data, and describe the instrument."""

from collections.abc import Callable, Mapping
from typing import Any

from pytest_rukh._chess.prepare import prepare_data
from pytest_rukh._chess.suite_engine import SuiteEngine
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.store.hashing import hash_if_a_file
from pytest_rukh._models.bench import RunContext
from pytest_rukh._models.declaring import Eval, Preparation
from pytest_rukh._suite.fields import Section
from pytest_rukh._suite.secrets import muted

_FORMAT = 1  # of the instrument


def needs_engine(context: RunContext, evals: Mapping[str, Eval]) -> bool:
    return any("engine" in one.needs and one.is_in(context.suite) for one in evals.values())


def settings_values(settings: Section) -> dict[str, Any]:
    return {key: hash_if_a_file(value) for key, value in settings.model_dump(mode="json").items()}


def prepare(
    context: RunContext,
    evals: Mapping[str, Eval],
    say: Callable[[str], None],
) -> Preparation:
    """No choice of models affects the instrument."""
    suite = context.suite
    for name in suite.models:
        try:
            context.models.check(name)
        except InputError as error:
            raise InputError(f"models.{name}: {error}") from None
    preparation = Preparation(context, say, {"method": _FORMAT, "seed": suite.seed})
    if needs_engine(context, evals):
        preparation.handed["engine"] = str(SuiteEngine.of(context).identity)
    with muted(suite.private):
        prepare_data(preparation)
        for declared in (one for one in evals.values() if one.is_in(suite)):
            declared.prepare(preparation)
            if declared.settings_in_edition:
                _add_settings(preparation, declared)
    return preparation


def _add_settings(preparation: Preparation, declared: Eval) -> None:
    context = preparation.context
    values = settings_values(context.suite.evals.settings(declared.name, declared.settings))
    if values:
        preparation.instrument.setdefault("evals", {})[declared.name] = values
    if "engine" in declared.needs:
        preparation.instrument["engine"] = SuiteEngine.of(context).identity
