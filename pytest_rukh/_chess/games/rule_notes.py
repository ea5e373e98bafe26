"""Saying, on a result of games, which rule for illegal moves they were played under."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pytest_rukh._chess.chess_model import ChessModel
from pytest_rukh._core.results.result import Result
from pytest_rukh._suite.model_spec import OnIllegal


def with_the_rule(result: Result, model: ChessModel, chosen: Mapping[str, Any]) -> Result:
    """The result with the model's rule. ``chosen`` is its side's `scoresheet.proposals`."""
    rule = model.context.suite.models[model.name].on_illegal
    return dataclasses.replace(
        result,
        details={**result.details, "on_illegal": rule.model_dump()},
        notes=[*result.notes, *rule_notes(model, chosen)],
        basis=rule.describe(),
    )


def rule_notes(model: ChessModel, chosen: Mapping[str, Any]) -> list[str]:
    """A note on the rule, for a language model and for any that has a rule of its own."""
    rule = model.context.suite.models[model.name].on_illegal
    if rule == OnIllegal() and not model.facts["reads_text"]:
        return []
    games = chosen["games_without_illegal"]
    share = f"{games['value']:.0%} ({games['low']:.0%} to {games['high']:.0%})"
    note = f"{model.name} {rule.describe()}; {share} of its games had no illegal move"
    if rule.then == "forfeit":
        note += f", and it forfeited {chosen['forfeits']} of {games['n']}"
    return [note]
