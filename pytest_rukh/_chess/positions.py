"""A model's answers on single positions, and the metrics that are read off them."""

import functools
import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import chess

from pytest_rukh._bench.bench import Subject
from pytest_rukh._data.games import DrawnGame
from pytest_rukh._data.puzzles import band_of
from pytest_rukh._errors import NotApplicable
from pytest_rukh._measure.result import Item, Result, breakdown, from_items
from pytest_rukh._players.base import Answer, Position, Turn, legal_moves
from pytest_rukh._players.reading import cause_of
from pytest_rukh._stats.intervals import Estimate
from pytest_rukh._store.hashing import digest
from pytest_rukh._suite.sampling import Sampling

_SHARD_GAMES, _OPENING_PLIES, _ENDGAME_PIECES = 64, 20, 6
_RATING_BANDS = {"<1800": 0, **{f"{r}-{r + 200}": r for r in range(1800, 2600, 200)}, "2600+": 2600}


@dataclass(frozen=True, slots=True)
class PositionAnswer:
    """What a model said in one position of a game, and the ``target`` that was played there.

    ``move`` is its first attempt in UCI, or None if that was not legal; ``said`` is the attempt.
    """

    game: int
    ply: int
    fen: str
    phase: str
    said: str
    move: str | None
    verdict: str
    top: list[str] | None
    rating: int | None
    target: str
    _controlled: bool = field(default=False, repr=False)

    @property
    def board(self) -> chess.Board:
        return chess.Board(self.fen)

    def item(self, value: float, **evidence: Any) -> Item:
        """A score that does not depend on the target."""
        return self._item(value, evidence, None)

    def judged(self, accepts: Callable[[str], bool], **evidence: Any) -> Item:
        """Scored by ``accepts(target)``. Under controls it is tried on every legal move too."""
        chance = None
        if self._controlled:  # now and not later: a lambda in a loop would see the last answer
            candidates = _candidates(self.fen)
            share = sum(bool(accepts(move)) for move in candidates) / len(candidates)
            chance = functools.partial(float, share)
        return self._item(bool(accepts(self.target)), {"target": self.target, **evidence}, chance)

    def _item(self, value: float, evidence: dict[str, Any], chance: Any) -> Item:
        shown = {"fen": self.fen, "said": self.said, **evidence}
        return Item(f"{self.game}:{self.ply}", float(value), str(self.game), shown, chance)


@functools.lru_cache(maxsize=1 << 14)
def _candidates(fen: str) -> list[str]:
    return [move.uci() for move in legal_moves(chess.Board(fen))]


def shuffled_target(fen: str, seed: str) -> str:
    """The label is permuted among the position's own moves; another position's is seldom legal."""
    candidates = _candidates(fen)
    return candidates[int(random.Random(f"shuffled/{seed}").random() * len(candidates))]


def positions_of(game: DrawnGame, sampling: Sampling) -> Iterator[Position]:
    board, moves = chess.Board(), game["moves"]
    header = sampling.header(game["white_elo"]), sampling.header(game["black_elo"])
    for ply in game["plies"]:
        for uci in moves[board.ply() : ply]:
            board.push(chess.Move.from_uci(uci))
        yield Position(board.copy(stack=False), tuple(moves[:ply]), *header)


def turns_of(games: Sequence[DrawnGame], sampling: Sampling, seed: int) -> list[Turn]:
    return [
        Turn(position, random.Random(f"{seed}/{game['number']}:{position.board.ply()}"))
        for game in games
        for position in positions_of(game, sampling)
    ]


def game_shards(subject: Subject) -> list[list[DrawnGame]]:
    games = subject.bench.draw(subject.seed)["games"]
    return [games[at : at + _SHARD_GAMES] for at in range(0, len(games), _SHARD_GAMES)]


def _phase(board: chess.Board) -> str:
    if (board.occupied & ~board.pawns & ~board.kings).bit_count() <= _ENDGAME_PIECES:
        return "endgame"
    return "opening" if board.ply() < _OPENING_PLIES else "middlegame"


def _stored(answer: Answer, *, ranked: bool) -> list[Any]:
    board, attempt = answer.turn.position.board, answer.attempt
    move, top = attempt.move.uci() if attempt.move else None, answer.top(3) if ranked else None
    return [board.fen(), _phase(board), attempt.text, move, cause_of(board, attempt), top]


def answers(subject: Subject, sampling: Sampling) -> list[PositionAnswer]:
    sampling = sampling.canonical()

    def ask(games: list[DrawnGame]) -> list[list[Any]]:
        given = subject.player.answer(turns_of(games, sampling, subject.seed), sampling)
        return [_stored(answer, ranked=sampling.is_greedy) for answer in given]

    shards = game_shards(subject)
    key: dict[str, Any] = {"sampling": sampling.model_dump(), "seed": subject.seed}
    jobs = [subject.job(functools.partial(ask, s), answers=digest(s), **key) for s in shards]
    rows = (row for shard in subject.bench.store.gather(jobs) for row in shard)
    places = ((game, ply) for shard in shards for game in shard for ply in game["plies"])
    found, controlled = [], bool(subject.bench.suite.evals.controls)
    for (game, ply), row in zip(places, rows, strict=True):
        fen, phase, said, move, verdict, top = row
        number, target = game["number"], game["moves"][ply]
        if subject.shuffled:
            target = shuffled_target(fen, f"{subject.seed}/{number}:{ply}")
        rating = game["black_elo"] if ply % 2 else game["white_elo"]
        spoken = said, move, verdict, top
        found.append(PositionAnswer(number, ply, fen, phase, *spoken, rating, target, controlled))
    return found


def legality(subject: Subject, sampling: Sampling) -> Result:
    if subject.traits.masked:
        raise NotApplicable("it only chooses among the legal moves")
    given = answers(subject, sampling)
    items = [a.item(a.move is not None, verdict=a.verdict, phase=a.phase) for a in given]
    details = {
        "by_cause": dict(Counter(a.verdict for a in given if not a.move).most_common()),
        "by_phase": breakdown(items, "phase"),
        "misspelt_but_counted": sum(map(_is_misspelt, given)),
    }
    return from_items(items, "positions", details=details)


def _is_misspelt(answer: PositionAnswer) -> bool:
    if answer.move in (None, answer.said):
        return False
    return answer.said != answer.board.san(chess.Move.from_uci(answer.move or ""))


def accuracy(subject: Subject, sampling: Sampling, top: int) -> Result:
    if top not in (1, 2, 3):
        raise ValueError("top is 1, 2 or 3")
    if top > 1 and not subject.traits.distribution:
        raise NotApplicable("it gives one move, and no ranking")
    items = [_ranked_item(answer, top) for answer in answers(subject, sampling.greedy())]
    return from_items(items, "positions", details={"by_rating": breakdown(items, "band")})


def _ranked_item(answer: PositionAnswer, top: int) -> Item:
    named = [answer.move] if top == 1 else (answer.top or [])[:top]

    def chance() -> float:  # by counting, not by the scorer, so that the control can fault it
        candidates = _candidates(answer.fen)
        return len(set(named) & set(candidates)) / len(candidates)

    band = "unrated" if answer.rating is None else band_of(answer.rating, _RATING_BANDS)
    evidence = {"target": answer.target, "band": band} | ({"top": named} if top > 1 else {})
    return answer._item(answer.target in named, evidence, chance)


def first_move_entropy(subject: Subject, sampling: Sampling) -> Result:
    if not subject.traits.distribution:
        raise NotApplicable("it gives no probabilities")

    def ask() -> dict[str, float]:
        start = Position(chess.Board(), (), sampling.header(), sampling.header())
        answer = subject.player.answer([Turn(start, random.Random(0))], Sampling())[0]
        return {move.uci(): chance for move, chance in answer.legal_chances().items()}

    chances = subject.bench.store.get(subject.job(ask, first_move=sampling.header()))
    bits = abs(math.fsum(p * math.log2(p) for p in chances.values() if p))
    details = {"exact": True, "first_moves": chances}
    return Result(Estimate(bits, bits, bits), 1, "position", higher_is_better=None, details=details)
