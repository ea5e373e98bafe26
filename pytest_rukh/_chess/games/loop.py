"""The one game loop: many games in lockstep, so that each player always answers a batch."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NotRequired, TypedDict

import chess

from pytest_rukh._chess.engines.stockfish import ADJUDICATION_CP, Engine
from pytest_rukh._chess.players.base import Answer, Player, Position, Reply, Turn
from pytest_rukh._suite.model_spec import OnIllegal
from pytest_rukh._suite.sampling import Sampling


def seated(player: Player, games: int) -> Player:
    """The player for so many games in lockstep, under its rule for illegal moves."""
    in_games = player.for_games(games)
    return in_games if player.on_illegal == OnIllegal() else _Retrying(in_games, player.on_illegal)


class _Retrying(Player):
    def __init__(self, player: Player, rule: OnIllegal) -> None:
        self._player, self.on_illegal, self.traits = player, rule, player.traits

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list[Answer]:
        tries = [[answer] for answer in self._player.answer(turns, sampling)]
        for _ in range(self.on_illegal.retries):
            if not (failed := [answers for answers in tries if not answers[-1].attempt.move]):
                break
            for answers, again in zip(failed, self._player.retry(failed, sampling), strict=True):
                answers.append(again)
        for *earlier, last in tries:
            last.earlier = earlier
            last.forfeits = self.on_illegal.then == "forfeit" and not last.attempt.move
        return [answers[-1] for answers in tries]


class Side(NamedTuple):
    player: Player
    sampling: Sampling = Sampling()


class Pairing(NamedTuple):
    """One game to play. ``white`` is the colour of the side being measured."""

    seed: str
    white: bool
    opening: tuple[str, ...] = ()
    fen: str | None = None


class Rescue(TypedDict):
    ply: int
    text: str
    verdict: str


class ReplyInGame(Reply):
    ply: int
    verdict: str


class Game(TypedDict):
    """A finished game. ``white`` and ``score`` are the measured side's.

    ``refused`` holds the illegal tries that were not rescued, but asked again or forfeited.
    """

    white: bool
    score: float
    ending: str
    fen: str | None
    opening_plies: int
    moves: list[str]
    rescues: list[Rescue]
    refused: NotRequired[list[Rescue]]
    replies: NotRequired[list[ReplyInGame]]


@dataclass
class GameInPlay:
    """The rules of one game, for the loop below and for live play."""

    pairing: Pairing
    max_plies: int
    moves: list[str] = field(default_factory=list)
    rescues: list[Rescue] = field(default_factory=list)
    refused: list[Rescue] = field(default_factory=list)
    replies: list[ReplyInGame] = field(default_factory=list)
    ending: str | None = None

    def __post_init__(self) -> None:
        self.board = chess.Board(self.pairing.fen or chess.STARTING_FEN)
        self.rngs = [random.Random(f"{self.pairing.seed}/{colour}") for colour in "bw"]

    def push(self, move: chess.Move) -> None:
        self.board.push(move)
        self.moves.append(move.uci())
        cut = "adjudicated" if len(self.moves) >= self.max_plies else None
        self.ending = ending_of(self.board) or cut

    def turn(self, game: int, sampling: Sampling) -> Turn:
        history = None if self.pairing.fen else tuple(self.moves)
        position = Position(self.board, history, sampling.header(), sampling.header())
        return Turn(position, self.rngs[self.board.turn], game)

    def take(self, answer: Answer, sampling: Sampling) -> None:
        """Plays a player's answer. One that is not legal is replaced, or loses the game."""
        ply, tries = len(self.moves), [*answer.earlier, answer]
        for one in tries:
            text, move, verdict = one.attempt
            if one.reply:
                self.replies.append({**one.reply, "ply": ply, "verdict": verdict})
            if not move:
                kept_in = self.rescues if one is answer and not answer.forfeits else self.refused
                kept_in.append(Rescue(ply=ply, text=text, verdict=verdict))
        if answer.forfeits:
            self.ending = "forfeit"
        else:  # a rescue ranks the moves under the first prompt, which holds no feedback
            self.push(answer.attempt.move or tries[0].playable(sampling))


def ending_of(board: chess.Board) -> str | None:
    """How the game has ended. A draw that could only be claimed next move may hide a mate."""
    if not any(board.generate_legal_moves()):
        return "checkmate" if board.is_check() else "stalemate"
    if not board.pawns and board.is_insufficient_material():
        return "insufficient material"
    if board.halfmove_clock >= 100:
        return "fifty moves"
    if board.halfmove_clock >= 8 and board.is_repetition(3):
        return "repetition"
    return None


def play(pairings: Sequence[Pairing], measured: Side, opponent: Side, judge: Engine) -> list[Game]:
    max_plies = min(side.player.traits.max_plies for side in (measured, opponent))
    tables = [GameInPlay(pairing, max_plies) for pairing in pairings]
    for table in tables:
        for uci in table.pairing.opening:
            table.push(chess.Move.from_uci(uci))
    seats = [
        (seated(side.player, len(tables)), side.sampling, is_measured)
        for side, is_measured in ((opponent, False), (measured, True))
    ]
    while not all(table.ending for table in tables):
        for player, sampling, is_measured in seats:
            turns = [
                table.turn(game, sampling)
                for game, table in enumerate(tables)
                if not table.ending and (table.board.turn == table.pairing.white) == is_measured
            ]
            if not turns:
                continue
            for turn, answer in zip(turns, player.answer(turns, sampling), strict=True):
                tables[turn.game].take(answer, sampling)
    return list(judge.map(lambda table: finished(table, judge), tables))


def finished(table: GameInPlay, judge: Engine) -> Game:
    """The record of a game that has ended. The ``judge`` scores one that was cut off."""
    assert table.ending
    white_score = 0.5
    if table.ending in ("checkmate", "forfeit"):
        white_score = float(table.board.turn == chess.BLACK)
    elif table.ending == "adjudicated":
        centipawns = judge.evaluate(table.board)
        if abs(centipawns) >= ADJUDICATION_CP:
            white_score = float(centipawns > 0)
    game = Game(
        white=table.pairing.white,
        score=white_score if table.pairing.white else 1 - white_score,
        ending=table.ending,
        fen=table.pairing.fen,
        opening_plies=len(table.pairing.opening),
        moves=table.moves,
        rescues=table.rescues,
    )
    if table.refused:
        game["refused"] = table.refused
    if table.replies:
        game["replies"] = table.replies
    return game
