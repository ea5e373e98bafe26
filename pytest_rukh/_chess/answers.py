"""A model's answers on single positions, which several metrics are read off."""

import base64
import dataclasses
import functools
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import chess
import numpy as np

from pytest_rukh._chess.chess_model import ChessModel, shards_of
from pytest_rukh._chess.data.drawn_games import DrawnGame, clock_before, mover_rating
from pytest_rukh._chess.players.base import Answer, Position, Reply, Traits, Turn, legal_moves
from pytest_rukh._chess.players.parse_move import cause_of
from pytest_rukh._chess.suite_data import positions_of
from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.result import Item
from pytest_rukh._suite.sampling import Sampling

T = TypeVar("T")
_SHARD_GAMES = 64
_OPENING_PLIES = 20
_ENDGAME_PIECES = 6


@dataclass(frozen=True, slots=True, kw_only=True)
class GamePosition:
    """One of the suite's positions, and the ``target`` that was played there."""

    game: int
    ply: int
    fen: str
    phase: str
    rating: int | None
    target: str
    _drawn: DrawnGame | None = field(default=None, repr=False, compare=False)
    _header_elo: int | None = field(default=None, repr=False, compare=False)

    @property
    def moves(self) -> tuple[str, ...]:
        """The game so far, in UCI."""
        return tuple(self._drawn["moves"][: self.ply]) if self._drawn else ()

    @property
    def tags(self) -> dict[str, str]:
        """The game's PGN tags, spelt as in its file."""
        return dict(self._drawn["tags"]) if self._drawn else {}

    @property
    def clock_s(self) -> float | None:
        """The mover's clock before the move, where the game records it."""
        return clock_before(self._drawn, self.ply) if self._drawn else None

    @property
    def board(self) -> chess.Board:
        return chess.Board(self.fen)

    @property
    def position(self) -> Position:
        """The position as a model is given it."""
        if not self._drawn:
            return Position(self.board)
        header = Sampling(header_elo=self._header_elo).header
        ratings = header(self._drawn["white_elo"]), header(self._drawn["black_elo"])
        return Position(self.board, self.moves, *ratings)

    def item(self, value: float, **evidence: Any) -> Item:
        """An item with this value, for a score that does not depend on the target."""
        return self._item(value, evidence, None)

    def _item(self, value: float, evidence: dict[str, Any], chance: Any) -> Item:
        shown = {"fen": self.fen, **evidence}
        return Item(f"{self.game}:{self.ply}", float(value), str(self.game), shown, chance)


@dataclass(frozen=True, slots=True, kw_only=True)
class PositionAnswer(GamePosition):
    """What a model said in one position of a game.

    ``move`` is its first attempt in UCI, or None if that was not legal; ``said`` is the attempt.
    """

    said: str
    move: str | None
    verdict: str
    _controlled: bool = field(default=False, repr=False)
    _top: Callable[[], list[str] | None] = field(default=lambda: None, repr=False, compare=False)
    _packed: Callable[[], str | None] = field(default=lambda: None, repr=False, compare=False)
    _reply: Reply | None = field(default=None, repr=False, compare=False)

    @property
    def top(self) -> list[str] | None:
        """Its three likeliest moves, under a greedy sampling."""
        return self._top()

    @property
    def cropped(self) -> bool:
        """Whether its prompt lost its middle, to fit the model's context."""
        return bool(self._reply and self._reply.get("cropped"))

    @property
    def probabilities(self) -> dict[str, float] | None:
        """Each legal move's probability at temperature 1. Unmasked, they may sum to under 1."""
        if (packed := self._packed()) is None:
            return None
        logs = np.frombuffer(base64.b64decode(packed), "<f4").astype(float)
        return dict(zip(candidates(self.fen), np.exp(logs).tolist(), strict=True))

    def judged(self, accepts: Callable[[str], bool], **evidence: Any) -> Item:
        """An item scored by ``accepts(target)``, which the controls try on every legal move."""
        chance = None
        if self._controlled:  # now and not later: a lambda in a loop would see the last answer
            legal = candidates(self.fen)
            share = sum(bool(accepts(move)) for move in legal) / len(legal)
            chance = functools.partial(float, share)
        return self._item(bool(accepts(self.target)), {"target": self.target, **evidence}, chance)

    def _item(self, value: float, evidence: dict[str, Any], chance: Any) -> Item:
        shown = {"said": self.said, **evidence}
        if self.move is None and "verdict" not in shown:
            shown["illegal"] = self.verdict
        elif self.move and self.move != self.said:
            shown.setdefault("move", self.move)
        if self._reply:
            shown.setdefault("replies", [self._reply])
        return GamePosition._item(self, value, shown, chance)


@functools.lru_cache(maxsize=1 << 14)
def candidates(fen: str) -> list[str]:
    return [move.uci() for move in legal_moves(chess.Board(fen))]


def shuffled_target(fen: str, seed: str) -> str:
    """A random one of the position's own moves, since another position's is seldom legal."""
    legal = candidates(fen)
    return legal[int(random.Random(f"shuffled/{seed}").random() * len(legal))]


def turns_of(games: Sequence[DrawnGame], sampling: Sampling, seed: int) -> list[Turn]:
    return [
        Turn(position, random.Random(f"{seed}/{game['number']}:{position.board.ply()}"))
        for game in games
        for position in positions_of(game, sampling)
    ]


def game_shards(model: ChessModel) -> list[list[DrawnGame]]:
    return shards_of(model.data.draw(model.seed)["games"], _SHARD_GAMES)


def _phase(board: chess.Board) -> str:
    if (board.occupied & ~board.pawns & ~board.kings).bit_count() <= _ENDGAME_PIECES:
        return "endgame"
    return "opening" if board.ply() < _OPENING_PLIES else "middlegame"


class _Stored(NamedTuple):
    """An answer as it is kept. ``log_probabilities`` are float32 in base 64, by `legal_moves`."""

    fen: str
    phase: str
    said: str
    move: str | None
    verdict: str
    top: list[str] | None
    log_probabilities: str | None
    reply: Reply | None = None


def _stored(answer: Answer, traits: Traits, *, ranked: bool) -> _Stored:
    board, attempt = answer.turn.position.board, answer.attempt
    move = attempt.move.uci() if attempt.move else None
    top = packed = None
    if ranked:
        top = answer.top(3)
        if logs := answer.log_probabilities(masked=traits.masked):
            packed = base64.b64encode(np.array(list(logs.values()), "<f4").tobytes()).decode()
    verdict = cause_of(board, attempt)
    return _Stored(
        board.fen(), _phase(board), attempt.text, move, verdict, top, packed, answer.reply
    )


def _ask(model: ChessModel, sampling: Sampling, *, ranked: bool) -> list[_Stored]:
    def ask(games: list[DrawnGame]) -> list[_Stored]:
        given = model.player.answer(turns_of(games, sampling, model.seed), sampling)
        return [_stored(answer, model.traits, ranked=ranked) for answer in given]

    key: dict[str, Any] = {"sampling": sampling.model_dump(), "seed": model.seed}
    if sampling.is_greedy and not ranked:
        key["ranked"] = False
    return [_Stored(*one) for one in model.kept_by_shard("answers", ask, game_shards(model), **key)]


def answers(model: ChessModel, sampling: Sampling) -> list[PositionAnswer]:
    games, sampling = model.data.draw(model.seed)["games"], sampling.canonical()
    # A server takes dozens of requests to rank one position's moves, so that waits for a need.
    ranked = sampling.is_greedy and (bool(model.blind) or model.facts["family"] != "served")
    stored = _ask(model, sampling, ranked=ranked)

    @functools.cache
    def under_argmax() -> list[_Stored]:
        return stored if ranked else _ask(model, sampling.greedy(), ranked=True)

    def top(index: int) -> list[str] | None:
        return under_argmax()[index].top if sampling.is_greedy else None

    def packed(index: int) -> str | None:
        return under_argmax()[index].log_probabilities

    places = [(game, ply) for game in games for ply in game["plies"]]
    found = []
    for index, ((game, ply), one) in enumerate(zip(places, stored, strict=True)):
        target = game["moves"][ply]
        if model.shuffled:
            target = shuffled_target(one.fen, f"{model.seed}/{game['number']}:{ply}")
        answer = PositionAnswer(
            game=game["number"],
            ply=ply,
            fen=one.fen,
            phase=one.phase,
            said=one.said,
            move=one.move,
            verdict=one.verdict,
            rating=mover_rating(game, ply),
            target=target,
            _controlled=bool(model.context.suite.evals.controls),
            _drawn=game,
            _header_elo=sampling.header_elo,
            _top=functools.partial(top, index),
            _packed=functools.partial(packed, index),
            _reply=one.reply,
        )
        found.append(answer)
    return found


def game_positions(model: ChessModel, sampling: Sampling) -> list[GamePosition]:
    return [
        GamePosition(
            game=game["number"],
            ply=ply,
            fen=position.board.fen(),
            phase=_phase(position.board),
            rating=mover_rating(game, ply),
            target=game["moves"][ply],
            _drawn=game,
            _header_elo=sampling.header_elo,
        )
        for game in model.data.draw(model.seed)["games"]
        for ply, position in zip(game["plies"], positions_of(game, sampling), strict=True)
    ]


def evaluations(model: ChessModel, boards: Sequence[chess.Board], depth: int) -> list[int]:
    """Stockfish's centipawns for White in each, kept once for all models."""
    stockfish, fens = model.stockfish, [board.fen() for board in boards]

    def evaluate(shard: list[str]) -> list[int]:
        return [stockfish.engine.evaluate(chess.Board(fen), depth) for fen in shard]

    key: dict[str, Any] = {"depth": depth, "engine": stockfish.job_key}
    shards = shards_of(fens, _SHARD_GAMES)
    jobs = [model.context.job(functools.partial(evaluate, s), evaluations=s, **key) for s in shards]
    return [score for shard in model.context.store.gather(jobs) for score in shard]


def ask_own_positions(
    model: ChessModel,
    asked: Sequence[Position],
    sampling: Sampling,
    read: Callable[[Answer], T],
    **key: Any,
) -> list[T]:
    if model.traits.needs_history and any(position.moves is None for position in asked):
        raise NotApplicable("it needs the game's history, and these positions come without one")
    if (elo := sampling.header_elo) is not None:
        asked = [dataclasses.replace(one, white_elo=elo, black_elo=elo) for one in asked]

    def ask() -> list[T]:
        turns = [Turn(one, random.Random(f"{model.seed}/{n}")) for n, one in enumerate(asked)]
        return [read(answer) for answer in model.player.answer(turns, sampling)] if turns else []

    key["positions"] = [[p.board.fen(), p.moves, p.white_elo, p.black_elo] for p in asked]
    return model.kept(ask, sampling=sampling.model_dump(), **key)


def moves(model: ChessModel, asked: Sequence[Position], sampling: Sampling) -> list[str | None]:
    def read(answer: Answer) -> str | None:
        return answer.attempt.move.uci() if answer.attempt.move else None

    return ask_own_positions(model, asked, sampling.canonical(), read, moves=model.seed)


def policy(model: ChessModel, asked: Sequence[Position]) -> list[dict[str, float] | None]:
    def read(answer: Answer) -> dict[str, float] | None:
        logs = answer.log_probabilities(masked=model.traits.masked)
        return None if logs is None else {move.uci(): math.exp(x) for move, x in logs.items()}

    if not model.traits.distribution:
        return [None] * len(asked)
    return ask_own_positions(model, asked, Sampling(), read, probabilities=True)
