"""What a ``transformers`` model predicts at each place of a text."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._models.language.predictions import Prediction, Window, predicted
from pytest_rukh._models.language.transformers.attention import KeyValues, Token, our_attention
from pytest_rukh._models.language.transformers.forward import Runner

_STRIDE = 512
_ROWS_A_SOFTMAX = 32  # few enough to stay in the processor's cache


def predictions_in(
    window: Window, model: Any, runner: Runner, *, in_strides: bool
) -> list[Prediction]:
    """Only a model that may use a `PromptCache` can be read ``in_strides``."""
    tokens, positions = list(window.tokens), window.positions
    if in_strides:
        strides = _logits_in_strides(model, tokens[:-1], window.first - 1)
    else:
        strides = iter(runner.plain(runner.tensor([tokens[:-1]]), len(positions)))
    found: list[Prediction] = []
    highest = max(tokens)
    for logits in (rows for stride in strides for rows in torch.split(stride, _ROWS_A_SOFTMAX)):
        rows, own = logits.float().log_softmax(-1), positions[len(found) :][: len(logits)]
        if window.sketched or window.source or highest >= rows.shape[1]:
            every_token = torch.arange(rows.shape[1])
            pairs = zip(own, rows.cpu().numpy(), strict=True)
            found += [predicted(window, at, every_token, row) for at, row in pairs]
        elif (chances := rows[range(len(own)), tokens[own.start : own.stop]]).isnan().any():
            raise MeasurementError("the model gave NaN probabilities")
        else:
            found += map(Prediction, chances.tolist(), rows.argmax(-1).tolist())
    return found


def _logits_in_strides(model: Any, tokens: Sequence[int], first: int) -> Iterator[Tensor]:
    """After each token from ``first`` on. Those of a whole window may take gigabytes."""
    table = KeyValues(model, idle_rows=0)
    table.resize([], 1, len(tokens))
    for start in range(0, len(tokens), _STRIDE):
        own = range(start, min(start + _STRIDE, len(tokens)))
        wanted = [at - start for at in own if at >= first]
        with our_attention(model):
            logits = table.logits([Token(tokens[at], 0, at + 1) for at in own], wanted)
        if wanted:
            yield logits
