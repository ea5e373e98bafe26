"""The two evals that take games or a text: chess's declarations, with the text's added."""

import dataclasses
from collections.abc import Callable
from typing import Any

from pytest_rukh._chess.evals import move_likelihood, move_parity
from pytest_rukh._core.results.about import About
from pytest_rukh._core.results.result import Result, perplexity_of
from pytest_rukh._evals.declarations import Eval, Metric
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._run import reply_parity
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite
from pytest_rukh._tasks.corpus import token_likelihood, token_parity

# How each metric is measured on a text, and what it asks there.
_ON_TEXT: dict[str, tuple[Callable[[ModelUnderTest], Result], str]] = {
    "log_loss": (
        token_likelihood.log_loss,
        "How surprised is it by the next token: the mean of -ln p?",
    ),
    "perplexity": (
        lambda model: perplexity_of(token_likelihood.log_loss(model)),
        "Among how many equally likely tokens would it be as unsure?",
    ),
    "bits_per_byte": (
        token_likelihood.bits_per_byte,
        "How many bits does it need for a byte of the text? This compares across tokenizers.",
    ),
    "parity": (token_parity.parity, "Is the export's likeliest next token its source's?"),
    "parity.kl": (token_parity.divergence, ""),
}
_BITS_PER_BYTE = Metric(
    "bits_per_byte", title="Bits per byte", higher_is_better=False, order=22.3, table="Likelihood"
)
_ON_TASKS = Metric(
    f"{reply_parity.PREFIX}*",
    is_rate=True,
    measure=lambda model, sampling, name: reply_parity.task_parity(model._text(), sampling, name),
)


def _on_either(metric: Metric) -> Metric:
    def measure(model: Any, sampling: Sampling, name: str) -> Result:
        if metric.measure and not model._under_test.context.suite.data.text:
            return metric.measure(model, sampling, name)
        return _ON_TEXT[name][0](model._text())

    return dataclasses.replace(metric, measure=measure) if metric.name in _ON_TEXT else metric


def _for_text_too(chess: Eval, own: Metric, **changes: Any) -> Eval:
    def applies(suite: Suite, metric: str, model: str) -> bool:
        if suite.data.text:
            has_its_data = metric in _ON_TEXT
        else:
            has_its_data = bool(suite.data.games) and metric != own.name
        return (has_its_data or metric == "{}") and chess.applies(suite, metric, model)

    def describe(context: RunContext, name: str) -> About | None:
        if not (context.suite.data.text and name in _ON_TEXT):
            return reply_parity.describe(context, name)
        about = (chess.metric(name) or own).about(name, chess.name)
        return dataclasses.replace(
            about,
            question=_ON_TEXT[name][1] or about.question,
            title=about.title.replace("move", "token"),
            chart=None,
        )

    metrics = [_on_either(metric) for metric in (*chess.metrics, own)]
    return dataclasses.replace(
        chess, metrics=metrics, applies=applies, describe=describe, **changes
    )


EVALS = [
    _for_text_too(move_likelihood.EVAL, _BITS_PER_BYTE, instead=["text"]),
    _for_text_too(
        move_parity.EVAL,
        _ON_TASKS,
        instead=["text", "tasks"],
        parts={"rukh_part": reply_parity.parts},
    ),
]
