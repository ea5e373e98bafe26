"""Does a model notice blunders, and foresee results? Written with the public API alone."""

import zlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import chess
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pytest_rukh import Eval, InputError, Metric, NotApplicable, Settings

if TYPE_CHECKING:
    from pytest_rukh import GamePosition, Model, Recorder, Sampling

_TABLE = "Blunders and results"
_WORTH = {chess.PAWN: 1, chess.KNIGHT: 3, chess.BISHOP: 3, chess.ROOK: 5, chess.QUEEN: 9}
_RESULTS = "1-0", "1/2-1/2", "0-1"
_RESAMPLES, _AT_ONCE = 400, 256
Array = NDArray[Any]


class BlunderDetection(Settings):
    depth: int = Field(default=8, ge=1, le=30)
    min_loss_cp: int = Field(default=100, ge=1)


def _head(model: "Model", name: str) -> Callable[[Sequence["GamePosition"]], Array]:
    if not callable(head := getattr(model.loaded, name, None)):
        raise NotApplicable(f"it has no `{name}(positions)`")

    def ask(asked: Sequence["GamePosition"]) -> Array:
        positions = [one.position for one in asked]
        batches = [head(positions[at : at + _AT_ONCE]) for at in range(0, len(asked), _AT_ONCE)]
        given = np.concatenate([one.tolist() if hasattr(one, "tolist") else one for one in batches])
        size = len(asked) * (len(_RESULTS) if name == "result" else 1)
        if given.size != size or not np.isfinite(given).all():
            raise InputError(f"`{name}` must give {size} finite numbers for {len(asked)} positions")
        return given.reshape(len(asked), -1)

    return ask


def _material(board: chess.Board, side: chess.Color) -> int:
    pieces = board.piece_map().values()
    return sum(_WORTH.get(p.piece_type, 0) * (1 if p.color == side else -1) for p in pieces)


def loses_material(before: chess.Board, after: chess.Board) -> bool:
    """The baseline: whether the opponent's best capture or promotion leaves the mover worse off."""
    left = [_material(after, before.turn)]
    for move in list(after.legal_moves):
        if move.promotion or after.is_capture(move):
            after.push(move)
            left.append(_material(after, before.turn))
            after.pop()
    return min(left) < _material(before, before.turn)


def _before_the_last_move(one: "GamePosition") -> chess.Board:
    board = chess.Board()
    for uci in one.moves[:-1]:
        board.push(chess.Move.from_uci(uci))
    return board


def _counts(scores: Array, labels: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Each distinct score from the highest, and the blunders and others that reach it."""
    distinct, place = np.unique(-scores, return_inverse=True)
    hits, alarms = (np.bincount(place, weights * kind).cumsum() for kind in (labels, ~labels))
    return -distinct, hits, alarms


def best_threshold(scores: Array, labels: Array) -> float:
    """As Rukh chooses it: among the scores and 0.5, and the lowest of those that tie."""
    weights = np.append(np.ones(len(scores)), 0)
    distinct, hits, alarms = _counts(np.append(scores, 0.5), np.append(labels, False), weights)
    f1s = 2 * hits / (hits + alarms + hits[-1])
    return float(distinct[f1s == f1s.max()].min())


def f1(flagged: Array, labels: Array, weights: Array) -> float:
    return float(2 * weights[flagged & labels].sum() / (weights @ flagged + weights @ labels))


def roc_auc(scores: Array, labels: Array, weights: Array) -> float:
    _, hits, alarms = _counts(scores, labels, weights)
    heights = (hits + np.append(0, hits[:-1])) / 2  # a tie counts half
    return float(heights @ np.diff(alarms, prepend=0) / (hits[-1] * alarms[-1]))


def average_precision(scores: Array, labels: Array, weights: Array) -> float:
    _, hits, alarms = _counts(scores, labels, weights)
    return float(np.diff(hits, prepend=0) @ (hits / np.maximum(hits + alarms, 1)) / hits[-1])


def _resampled(games: Array, labels: Array) -> list[Array]:
    """How often each position counts, when whole games are drawn again."""
    _, place = np.unique(games, return_inverse=True)
    count, rng = place.max() + 1, np.random.default_rng(0)
    drawn = rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES).astype(np.int16)
    return [one for one in drawn[:, place] if one[labels].any() and one[~labels].any()]


def test_blunder_detection(
    rukh_model: "Model",
    rukh_sampling: "Sampling",
    rukh_settings: BlunderDetection,
    rukh_record: "Recorder",
) -> None:
    ask = _head(rukh_model, "blunder")
    asked = [one for one in rukh_model.positions(rukh_sampling) if one.ply]
    befores, afters = list(map(_before_the_last_move, asked)), [one.board for one in asked]
    was, now = (rukh_model.engine_scores(one, rukh_settings.depth) for one in (befores, afters))
    losses = np.subtract(was, now) * [1 if board.turn else -1 for board in befores]
    labels, games = losses >= rukh_settings.min_loss_cp, np.array([one.game for one in asked])
    chooses = np.array([zlib.crc32(f"42:threshold:{game}".encode()) % 2 == 0 for game in games])
    if any(len(set(labels[half])) < 2 for half in (chooses, ~chooses)):
        raise NotApplicable("each half of the games needs a blunder and a sound move; give more")
    chances = ask(asked)[:, 0]
    threshold = best_threshold(chances[chooses], labels[chooses])
    by_material = np.array(list(map(loses_material, befores, afters)))
    figures = {
        "blunder.f1": (f1, chances >= threshold),
        "blunder.material_f1": (f1, by_material),
        "blunder.auc": (roc_auc, chances),
        "blunder.average_precision": (average_precision, chances),
    }
    labels = labels[~chooses]
    details = {"threshold": threshold, "blunders": int(labels.sum())}
    resamples = _resampled(games[~chooses], labels)
    for metric, (figure, given) in figures.items():
        value = figure(given[~chooses], labels, np.ones(len(labels)))
        again = [figure(given[~chooses], labels, one.astype(float)) for one in resamples]
        low, high = np.percentile(again, [2.5, 97.5])
        ends = {"low": min(low, value), "high": max(high, value)} if low < high else {}
        rukh_record(metric, value, **ends, n=len(labels), details=details)


def _result_of(one: "GamePosition") -> str:
    result = next((tag for name, tag in one.tags.items() if name.lower() == "result"), "")
    return result.strip().replace("½", "1/2").replace("–", "-")


def test_result_accuracy(
    rukh_model: "Model", rukh_sampling: "Sampling", rukh_record: "Recorder"
) -> None:
    ask, positions = _head(rukh_model, "result"), rukh_model.positions(rukh_sampling)
    ended = [(one, result) for one in positions if (result := _result_of(one)) in _RESULTS]
    if not ended:
        raise NotApplicable("no game has a result")
    foreseen = [_RESULTS[index] for index in ask([one for one, _ in ended]).argmax(axis=1)]
    items = [
        one.item(guess == result, result=result, foreseen=guess)
        for (one, result), guess in zip(ended, foreseen, strict=True)
    ]
    rukh_record("result_accuracy", items)


def _metric(order: int, name: str, title: str, question: str, **more: Any) -> Metric:
    return Metric(name, question, title=title, order=27 + order / 10, table=_TABLE, **more)


EVALS = [
    Eval(
        "blunder_detection",
        test_blunder_detection,
        [
            _metric(
                0,
                "blunder.f1",
                "Blunders: F1",
                "Does it flag the blunders, at a threshold chosen on other games?",
            ),
            _metric(
                1,
                "blunder.material_f1",
                "F1 of material",
                "What F1 does flagging each move that can lose material get?",
                role="part",
                of="blunder.f1",
                higher_is_better=None,
            ),
            _metric(2, "blunder.auc", "ROC AUC", "Does it rank a blunder above a sound move?"),
            _metric(
                3,
                "blunder.average_precision",
                "Average precision",
                "What share of the moves that it flags are blunders, over all thresholds?",
            ),
        ],
        settings=BlunderDetection,
        needs=["games", "engine"],
        controls=False,
        version=1,
    ),
    Eval(
        "result_accuracy",
        test_result_accuracy,
        [
            _metric(
                4, "result_accuracy", "Result", "Does it foresee how the game ended?", is_rate=True
            )
        ],
        needs=["games"],
        controls=False,
        version=1,
        on_request=True,
    ),
]
