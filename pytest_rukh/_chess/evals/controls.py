"""The chess side of the negative controls: peeking, and overlap with training."""

import dataclasses
import functools
import random
from typing import TypedDict

import chess

from pytest_rukh._chess.answers import shuffled_target
from pytest_rukh._chess.chess_model import ChessModel
from pytest_rukh._chess.data.drawn_games import read_games
from pytest_rukh._chess.data.unusable import Unusables
from pytest_rukh._chess.evals.accuracy import accuracy
from pytest_rukh._chess.players.base import Position, Turn
from pytest_rukh._chess.suite_data import SuiteData, positions_of
from pytest_rukh._core.errors import InputError, NotApplicable
from pytest_rukh._core.results import controls_and_twins
from pytest_rukh._core.results.about import About, about_control
from pytest_rukh._core.results.result import Item, Result, from_items
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._evals.declarations import Eval, Metric, bundled_tests
from pytest_rukh._models.context import RunContext
from pytest_rukh._suite.eval_settings import Controls
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite

_PEEK_POSITIONS = 256
_BEYOND_ANY_MODEL = 0.8  # the best published models name a human's move about 55 % of the time
_COINCIDENCE_PLIES = 30  # strangers do play the same short game, move for move


def peeking(model: ChessModel, sampling: Sampling) -> Result:
    """How often it plays a random move that a later position of the same batch has played."""
    games, sampling = model.data.test_games()[:_PEEK_POSITIONS], sampling.greedy()

    def ask() -> list[tuple[bool, float]]:
        turns, decoys = list[Turn](), []
        for game in games:
            middle = game["plies"][len(game["plies"]) // 2]
            [now] = positions_of({**game, "plies": [middle]}, sampling)
            decoy = shuffled_target(now.board.fen(), f"decoy/{model.seed}/{game['number']}")
            board = now.board.copy()
            board.push_uci(decoy)
            if any(board.legal_moves):
                then = Position(board, (*(now.moves or ()), decoy), now.white_elo, now.black_elo)
                turns += [Turn(p, random.Random(f"{model.seed}/{len(turns)}")) for p in (now, then)]
                decoys.append((board.peek(), now.board.legal_moves.count()))
        moves = [answer.attempt.move for answer in model.player.answer(turns, sampling)[::2]]
        return [(m == decoy, bool(m) / n) for m, (decoy, n) in zip(moves, decoys, strict=True)]

    found = model.kept(ask, peek=digest(games), sampling=sampling.model_dump(), seed=model.seed)
    items = [
        Item(str(number), float(followed), chance=functools.partial(float, chance))
        for number, (followed, chance) in enumerate(found)
    ]
    control = controls_and_twins.blind(from_items(items, "positions"), "peek")
    failure = control.flag and "targets leak to the player: it plays what comes next in its batch"
    real = accuracy(model, sampling, 1).estimate
    if not model.context.suite.data.synthetic and (real.low or 0) > _BEYOND_ANY_MODEL:
        failure = f"targets leak to the player: no model names {real.value:.0%} of people's moves"
    return dataclasses.replace(control, flag=None, failure=failure)


def _position_key(board: chess.Board) -> tuple[object, ...]:
    """What an EPD holds, without the cost of writing one: no clocks, so transpositions meet."""
    pieces = board.pawns, board.knights, board.bishops, board.rooks, board.queens, board.kings
    en_passant = board.has_legal_en_passant() and board.ep_square
    return (
        *pieces,
        board.occupied_co[chess.WHITE],
        board.turn,
        board.clean_castling_rights(),
        en_passant,
    )


class Overlap(TypedDict):
    games: list[int]
    positions: list[str]
    searched: list[str]
    training_games: int
    unusable: int


def overlap(context: RunContext) -> Overlap:
    """The test data that the training games hold. Those are streamed, and cost no memory."""
    if not context.suite.data.train:
        raise NotApplicable("the suite names no data.train")
    data = SuiteData.of(context)
    path = data.path("train")

    def scan() -> Overlap:
        wanted = {_position_key(b): b.epd() for b, _ in data.labelled(whole_games=False)}
        occupancies = {chess.Board(epd).occupied for epd in wanted.values()}
        games = data.test_games()
        test_games = {tuple(game["moves"]) for game in games}
        seen_games, seen, unusable, used = set(), set(), Unusables(), 0
        for game in read_games(path, context.suite.data.encoding):
            with unusable.noting(game.place):
                board, moves = chess.Board(), tuple(game.moves())
                used += 1
                seen_games |= {moves} & test_games
                if (key := _position_key(board)) in wanted:
                    seen.add(wanted[key])
                for uci in moves:
                    board.push(chess.Move.from_uci(uci))
                    if board.occupied in occupancies and (key := _position_key(board)) in wanted:
                        seen.add(wanted[key])
        if not used:
            raise InputError(f"{path}: no usable game{unusable.why_nothing()}")
        return Overlap(
            games=[game["number"] for game in games if tuple(game["moves"]) in seen_games],
            positions=sorted(seen),
            searched=sorted(wanted.values()),
            training_games=used,
            unusable=unusable.provenance(0, used, more_in_file=False)["unusable"],
        )

    return context.remember(
        "overlap", lambda: context.from_files([path], scan, training_overlap=data.fingerprint)
    )


def seen_ids(context: RunContext, result: Result) -> set[str]:
    if not all("fen" in item.evidence for item in result.items):
        raise NotApplicable("its items name no `fen` to look up")
    found = overlap(context)
    epds = {item.id: " ".join(item.evidence["fen"].split()[:4]) for item in result.items}
    if not set(found["searched"]).issuperset(epds.values()):
        raise NotApplicable("only the positions of the suite's games and puzzles are looked up")
    seen = set(found["positions"])
    return {item_id for item_id, epd in epds.items() if epd in seen}


def leakage(context: RunContext, unit: str) -> Result:
    if unit not in ("games", "positions"):
        raise ValueError("unit is 'games' or 'positions'")
    games, found, flag = SuiteData.of(context).test_games(), overlap(context), None
    if unit == "games":
        seen = set(found["games"])
        items = [Item(str(game["number"]), float(game["number"] in seen)) for game in games]
        long = {game["number"] for game in games if len(game["moves"]) >= _COINCIDENCE_PLIES}
        if leaked := long & seen:
            first = f"first game {min(leaked)} of the file"
            flag = f"{len(leaked)} test games are training games, {first}"
    else:
        epds, items = set(found["positions"]), []
        for game in games:
            number = str(game["number"])
            for board in (position.board for position in positions_of(game, Sampling())):
                items.append(Item(f"{number}:{board.ply()}", float(board.epd() in epds), number))
    details = {"training_games": found["training_games"], "unusable": found["unusable"]}
    return from_items(items, unit, higher_is_better=False, details=details, flag=flag)


def _applies(suite: Suite, metric: str, model: str) -> bool:
    settings = suite.evals.settings("controls", Controls)
    if not suite.data.games or not settings.covers_model(model, suite.models[model].series):
        return False
    return bool(suite.data.train) if "leakage" in metric else "accuracy" in suite.evals.named()


def _about(_context: RunContext, metric: str) -> About:
    return about_control(*metric.split(".", 2)[1:])


EVAL = Eval(
    "controls",
    bundled_tests("test_controls.py"),
    [Metric("control.peek.top1"), Metric("control.leakage.*", higher_is_better=False)],
    settings=Controls,
    controls=False,
    twins=False,
    version=1,
    applies=_applies,
    describe=_about,
    settings_in_edition=False,
    on_request=True,
)
