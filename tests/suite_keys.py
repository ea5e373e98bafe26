"""Every key that a suite may hold, by the heading under which the manual lists it."""

import pytest_rukh
from pytest_rukh._run.registry import Registry, evals_of
from pytest_rukh._suite import eval_settings, model_entries, model_spec, served_spec, suite, tasks


def keys(*classes, beyond=None):
    inherited = beyond.model_fields.keys() if beyond else set()
    return {key for kind in classes for key in kind.model_fields} - inherited


OTHER_MODELS = (
    model_entries.PythonSpec,
    model_entries.FunctionSpec,
    model_entries.EngineSpec,
    model_entries.BuiltinSpec,
    model_entries.RecordedSpec,
)
SUITE_KEYS = {
    "The top level": keys(suite.Suite),
    "A sampling": keys(pytest_rukh.Sampling),
    "data": keys(suite.Data),
    "positions": keys(suite.Positions),
    "memory": keys(served_spec.Memory),
    "Any model": keys(model_spec.ModelSpec),
    "A file or Hub id": keys(model_entries.FileSpec, beyond=model_spec.ModelSpec),
    "A served model": keys(served_spec.LocalSpec, beyond=model_spec.ModelSpec),
    "Other kinds of model": keys(*OTHER_MODELS, beyond=model_spec.ModelSpec) | {"family"},
    "A chess prompt": keys(model_spec.ChessPrompt),
    "on_illegal": keys(model_spec.OnIllegal),
    "card": keys(model_spec.Card),
    "Evals": (keys(eval_settings.Evals) | evals_of(Registry()).keys()) - {"tasks"},
    "sprt": keys(eval_settings.Sprt),
    "Any task": keys(tasks.Task),
    "Questions and tool calls": keys(tasks.CasesSettings, beyond=tasks.Task),
    "An agent task": keys(tasks.AgentSettings, beyond=tasks.Task),
    "A code task": keys(tasks.HumanEvalSettings, beyond=tasks.Task),
    "A template": keys(tasks.Template),
}
EVAL_SETTINGS = {name: keys(declared.settings) for name, declared in evals_of(Registry()).items()}
EVAL_SETTINGS |= {"matches": keys(eval_settings.Match), "twins": keys(eval_settings.Twins)}
EVAL_SETTINGS |= {"sweeps": keys(eval_settings.Sweep), "protocols": keys(tasks.Protocol)}
