"""A user's `vocabulary` and `logits` in the forms that training code has them."""

import chess
import numpy as np
import pytest
from support import suite_keys
from toys import INDEX, Grabber, SelfMasking

from pytest_rukh import UCI_MOVES, InputError, evaluate

SUITE = suite_keys({"legality": {}, "accuracy": {}, "likelihood": {}})


def changed(kind=Grabber, **attributes):
    model = kind(illegal=0.3)
    vars(model).update(attributes)
    return model


def measured(model, **more):
    return evaluate(SUITE, {"m": model}, **more)


def complaint(model):
    try:
        return " ".join(measured(model).problems)
    except InputError as error:
        return str(error)


@pytest.mark.parametrize(
    "vocabulary",
    [
        dict(reversed(INDEX.items())),
        {index: move for move, index in reversed(INDEX.items())},
        [chess.Move.from_uci(move) for move in UCI_MOVES],
    ],
    ids=["by move", "by index", "moves"],
)
@pytest.mark.slow
def test_any_form_of_a_vocabulary_gives_the_same_numbers(vocabulary):
    assert measured(changed(vocabulary=vocabulary)).flat() == measured(changed()).flat()


def test_what_cannot_be_read_is_named():
    assert "is a set" in complaint(changed(vocabulary=set(UCI_MOVES)))
    assert "from 0 to 0" in complaint(changed(vocabulary={"e2e4": 1}))
    with_a_value = changed(logits=lambda asked: (Grabber().logits(asked), [0] * len(asked)))
    assert "`logits` must give one array" in complaint(with_a_value)


def test_a_model_that_says_it_is_masked_is_masked_in_every_metric():
    assert measured(changed(masked=True)).flat() == measured(SelfMasking()).flat()


def test_probabilities_in_place_of_logits_are_flagged():
    def softmax(positions):
        weights = np.exp(Grabber().logits(positions))
        return weights / weights.sum(axis=1, keepdims=True)

    assert "look like probabilities" in measured(changed(logits=softmax)).get("log_loss").flag
    assert not measured(changed()).get("log_loss").flag


@pytest.mark.slow
def test_perplexity_gets_the_verdict_of_the_log_loss():
    """The change is the same in every position, and far smaller than the intervals."""

    def leaking(positions):
        rows = Grabber().logits(positions)
        return np.where(rows < 0, -6.0, rows)

    before = measured(Grabber())
    suite = SUITE | {"gates": {"perplexity": "no regression"}}
    after = evaluate(suite, {"m": changed(logits=leaking)}, baseline=before)
    old, new = before.get("perplexity"), after.get("perplexity")
    assert old.value < new.value < old.high
    assert "perplexity of m@greedy regressed" in " ".join(after.problems)
    [change] = [one for one in after._report.comparisons if one.metric == "perplexity"]
    assert change.difference == pytest.approx(new.value - old.value)
