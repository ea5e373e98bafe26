"""Before any work: find what is missing, describe the instrument, and open the report."""

import datetime
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pytest_rukh._chess.data_account import prepare_data
from pytest_rukh._chess.engines.suite_engine import SuiteEngine
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import read_json_object
from pytest_rukh._core.hub import HUB_SCHEME, Address, local_path
from pytest_rukh._core.store.hashing import hash_if_a_file
from pytest_rukh._evals.declarations import Eval, Preparation
from pytest_rukh._models.context import RunContext
from pytest_rukh._report import editions
from pytest_rukh._report.schema import Report, read_report
from pytest_rukh._suite.fields import Section
from pytest_rukh._suite.secrets import muted
from pytest_rukh._suite.suite import Suite
from pytest_rukh._tasks.corpus.reading import prepare_text

_FORMAT = 1  # of the instrument
_UNKNOWN = {"file_sha256": None, "weights_sha256": None}


def needs_engine(context: RunContext, evals: Mapping[str, Eval]) -> bool:
    return any("engine" in one.needs and one.is_in(context.suite) for one in evals.values())


def settings_values(settings: Section) -> dict[str, Any]:
    return {key: hash_if_a_file(value) for key, value in settings.model_dump(mode="json").items()}


def prepare(
    context: RunContext,
    evals: Mapping[str, Eval],
    say: Callable[[str], None],
) -> Preparation:
    """Checks the models, reads the data and describes the instrument, which no model affects."""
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
        prepare_text(preparation)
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


def opening_report(preparation: Preparation) -> Report:
    context, instrument, data = preparation.context, preparation.instrument, preparation.data
    suite = context.suite
    if suite.private:
        for account in data.values():
            account |= {"file": "a private file", "unusable_named": ["withheld"]}
    in_use = {name for model in suite.models for name in suite.samplings_of(model)}
    samplings = suite.all_samplings().items()
    report = Report(
        suite=suite.name,
        kind=suite.kind,
        edition=editions.edition_of(instrument),
        complete=False,
        date=datetime.datetime.now(datetime.UTC).date().isoformat(),
        versions={name: version(name) for name in ("pytest-rukh", "chess")},
        private=suite.private,
        instrument=editions.sealed(instrument, private=suite.private),
        data=data,
        samplings={name: sampling.model_dump() for name, sampling in samplings if name in in_use},
        models={name: dict(_UNKNOWN) for name in (*suite.models, *suite.recipes)},
        about={name: _about(suite, name) for name in suite.models},
        recipes=suite.recipes,
        measurements=[],
        notices=preparation.notices,
        collection=suite.collection,
    )
    if suite.diagnoses:
        official, _ = read_report(Path(suite.diagnoses))
        facts = {name: context.facts(name) for name in suite.models}
        variable = editions.diagnosed_variable(official, suite, instrument, facts)
        report.diagnosed_variable = variable.partition(":")[0] if suite.private else variable
    return report


def _about(suite: Suite, name: str) -> dict[str, Any]:
    """What a card says of a model. An adapter or an export inherits its training data."""
    spec, lineage = suite.models[name], [name]
    for known in lineage:
        parents = suite.models[known].base_model, suite.models[known].export_of
        lineage += [parent for parent in parents if parent and parent not in lineage]
    trained_on = dict.fromkeys(d for one in lineage for d in suite.models[one].card.trained_on)
    on_hub = (
        Address.of(spec.weights) if spec.weights and spec.weights.startswith(HUB_SCHEME) else None
    )
    about = {
        "repo": spec.card.repo or (on_hub and on_hub.repo),
        "licence": spec.card.licence,
        "export_of": spec.export_of,
        "trained_on": [data.model_dump() for data in trained_on],
        "run": None if suite.private else _training_facts(spec.card.run, spec.weights),
        "series": spec.series,
        "step": spec.step,
    }
    if _is_a_series_of_seeds(suite, spec.series):
        del about["series"], about["step"]
    return {key: value for key, value in about.items() if value not in (None, [], {})}


def _is_a_series_of_seeds(suite: Suite, series: str | None) -> bool:
    """Whether a recipe holds the whole series, whose numbers are then seeds and not steps."""
    own = {name for name, spec in suite.models.items() if spec.series == series}
    return any(own <= set(models) for models in suite.recipes.values())


def _training_facts(named: str | None, weights: str | None) -> object:
    if not (source := named or weights):
        return None
    path = local_path(source)
    file = path if named else (path if path.is_dir() else path.parent) / "run.json"
    return read_json_object(file) if file.exists() else None
