"""The two evals that take games or a text: chess's declarations, with the text's added."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pytest_rukh._chess.evals import move_likelihood, move_parity
from pytest_rukh._core.results.about import About
from pytest_rukh._core.results.result import Result, perplexity_of
from pytest_rukh._evals.declarations import Eval, Metric
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._run import reply_parity
from pytest_rukh._run.public_model import Model
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite
from pytest_rukh._tasks.corpus import token_likelihood, token_parity


class _OnText(NamedTuple):
    """How a metric is measured on a text, and what it asks there if that differs."""

    measure: Callable[[ModelUnderTest], Result]
    question: str = ""


_ON_TEXT = {
    "log_loss": _OnText(
        token_likelihood.log_loss, "How surprised is it by the next token: the mean of -ln p?"
    ),
    "perplexity": _OnText(
        lambda model: perplexity_of(token_likelihood.log_loss(model)),
        "Among how many equally likely tokens would it be as unsure?",
    ),
    "bits_per_byte": _OnText(
        token_likelihood.bits_per_byte,
        "How many bits does it need for a byte of the text? This compares across tokenizers.",
    ),
    "parity": _OnText(token_parity.parity, "Is the export's likeliest next token its source's?"),
    "parity.kl": _OnText(token_parity.divergence),
}
_BITS_PER_BYTE = Metric(
    "bits_per_byte", title="Bits per byte", higher_is_better=False, order=22.3, table="Likelihood"
)
_OF_A_TASK = "{}"  # the metric that the test of a task's parity is marked with


def _measured_on_either(metric: Metric) -> Metric:
    def measure(model: Model, sampling: Sampling, name: str) -> Result:
        if metric.measure and not model.context.suite.data.text:
            return metric.measure(model, sampling, name)
        return _ON_TEXT[name].measure(model.as_language_model())

    return dataclasses.replace(metric, measure=measure) if metric.name in _ON_TEXT else metric


def _for_text_too(chess: Eval, more: Sequence[Metric], **changes: Any) -> Eval:
    metrics = {one.name: _measured_on_either(one) for one in (*chess.metrics, *more)}

    def applies(suite: Suite, metric: str, model: str) -> bool:
        if suite.data.text:
            has_its_data = metric in _ON_TEXT
        else:
            has_its_data = bool(suite.data.games) and metric != _BITS_PER_BYTE.name
        return (has_its_data or metric == _OF_A_TASK) and chess.applies(suite, metric, model)

    def describe(context: RunContext, name: str) -> About | None:
        if not (context.suite.data.text and name in _ON_TEXT and name in metrics):
            return None
        about = metrics[name].about(name, chess.name)
        question = _ON_TEXT[name].question or about.question
        title = about.title.replace("move", "token")
        return dataclasses.replace(about, question=question, title=title, chart=None)

    return dataclasses.replace(
        chess, metrics=list(metrics.values()), applies=applies, describe=describe, **changes
    )


EVALS = [
    _for_text_too(move_likelihood.EVAL, [_BITS_PER_BYTE], instead=["text"]),
    _for_text_too(
        move_parity.EVAL,
        reply_parity.METRICS,
        instead=["text", "tasks"],
        parts={"rukh_part": reply_parity.parts},
    ),
]
