"""One live game, played a move at a time under the evals' rules, and shown as its page needs it."""

import datetime
import random
import re
from dataclasses import dataclass

import chess
from pydantic import BaseModel

from pytest_rukh._chess.games.loop import GameInPlay, Pairing, finished, seated
from pytest_rukh._chess.games.scoresheet import movetext, pgn_text, termination
from pytest_rukh._chess.players.base import MAX_PLIES, Answer, Player, Turn
from pytest_rukh._chess.players.parse_move import cause_of, read_text
from pytest_rukh._cli.live.roster import Entrant, Roster
from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._render.items.replays import ShownAttempt, comments_on
from pytest_rukh._render.table.cells import sampling_text
from pytest_rukh._suite.sampling import Sampling

_LIKELIEST = 5
_RESULTS = {1.0: "1-0", 0.5: "1/2-1/2", 0.0: "0-1"}


@dataclass(frozen=True)
class Seat:
    """One side of the game.

    A person has no ``player``. An export has its ``source``, to be compared with.
    """

    entrant: Entrant
    sampling: Sampling
    player: Player | None = None
    source: Player | None = None

    @classmethod
    def taken_by(cls, entrant: Entrant, sampling: Sampling, roster: Roster) -> "Seat":
        if entrant.kind == "person":
            return cls(entrant, Sampling())
        if entrant.kind == "rung":
            return cls(entrant, Sampling(), roster.rung(entrant.name))
        source = roster.model(entrant.export_of) if entrant.export_of else None
        return cls(entrant, sampling.canonical(), seated(roster.model(entrant.name), 1), source)


class Candidate(BaseModel):
    san: str
    share: float


class Thought(BaseModel):
    """What lay behind one move. A ``share`` is among the legal moves."""

    likeliest: list[Candidate]
    illegal: str | None
    unlike_its_source: str | None


class LiveGame:
    def __init__(self, seed: str, white: Seat, black: Seat, roster: Roster) -> None:
        self.seats = {chess.WHITE: white, chess.BLACK: black}
        self._roster = roster
        limits = [seat.player.traits.max_plies for seat in (white, black) if seat.player]
        self.rules = GameInPlay(Pairing(seed, white=True), min(limits, default=MAX_PLIES))
        self.thoughts: dict[int, Thought] = {}
        self.result = "*"
        self.failure: str | None = None

    @property
    def mover(self) -> Seat:
        return self.seats[self.rules.board.turn]

    @property
    def is_over(self) -> bool:
        return bool(self.rules.ending or self.failure)

    @property
    def last_move_of_a_person(self) -> int | None:
        """The ply, from 0, at which a person last moved."""
        people = [colour for colour, seat in self.seats.items() if not seat.player]
        plies = reversed(range(len(self.rules.moves)))
        return next((ply for ply in plies if (ply % 2 == 0) in people), None)

    def move(self, text: str) -> None:
        """Plays a person's move, typed in SAN or UCI, with or without its capitals."""
        if self.is_over or self.mover.player:
            raise InputError("it is not your move")
        attempt = read_text(self.rules.board, text)
        if not attempt.move and attempt.verdict != "ambiguous":  # as typed first: bxc3 is a pawn's
            attempt = read_text(self.rules.board, _with_its_capitals(text))
        if not attempt.move:
            fault = (
                "could be two moves" if attempt.verdict == "ambiguous" else "is not a legal move"
            )
            raise InputError(f"{text[:20]!r} {fault} here")
        self.rules.push(attempt.move)
        self._settle()

    def reply(self) -> None:
        """Plays a model's or a rung's move. If it fails, the game ends with no result."""
        seat = self.mover
        if self.is_over or not seat.player:
            raise InputError("no model is to move")
        turn = self.rules.turn(0, seat.sampling)
        try:
            [answer] = seat.player.answer([turn], seat.sampling)
            thought = _thought(seat, _first_try(answer))
            ply = len(self.rules.moves)
            self.rules.take(answer, seat.sampling)
        except Exception as error:  # a model is anyone's code, and must not stop the server
            self._fail(f"{seat.entrant.label} failed", error)
            return
        self.thoughts[ply] = thought
        self._settle()

    def take_back(self) -> None:
        """Goes back to just before a person's last move."""
        ply = self.last_move_of_a_person
        if ply is None or self.failure:
            raise InputError("there is no move of yours to take back")
        before = self.rules
        self.rules = GameInPlay(before.pairing, before.max_plies)
        self.rules.rngs = before.rngs
        self.rules.rescues = [rescue for rescue in before.rescues if rescue["ply"] < ply]
        self.rules.refused = [attempt for attempt in before.refused if attempt["ply"] < ply]
        for uci in before.moves[:ply]:
            self.rules.push(chess.Move.from_uci(uci))
        self.thoughts = {at: thought for at, thought in self.thoughts.items() if at < ply}
        self.result = "*"

    def _settle(self) -> None:
        if not self.rules.ending:
            return
        try:
            self.result = _RESULTS[finished(self.rules, self._roster.engine)["score"]]
        except (InputError, MeasurementError) as error:
            self._fail("The game could not be adjudicated", error)

    def _fail(self, what: str, error: Exception) -> None:
        self.failure = f"{what}, which ends the game: {str(error) or type(error).__name__}"
        self._roster.release()  # a dead engine must not answer the next game too


def _with_its_capitals(typed: str) -> str:
    """``nf3`` as ``Nf3``, ``E4`` as ``e4``, and ``o-o`` as ``O-O``."""
    return re.sub(r"\b(?:[nrqko]|b(?![1-8]))", lambda piece: piece[0].upper(), typed.lower())


def _first_try(answer: Answer) -> Answer:
    return answer.earlier[0] if answer.earlier else answer


def _thought(seat: Seat, answer: Answer) -> Thought:
    board, attempt = answer.turn.position.board, answer.attempt
    chances = answer.legal_chances()
    likeliest = sorted(chances, key=lambda move: -chances[move])[:_LIKELIEST]
    return Thought(
        likeliest=[Candidate(san=board.san(move), share=chances[move]) for move in likeliest],
        illegal=None if attempt.move else f"{attempt.text} ({cause_of(board, attempt)})",
        unlike_its_source=_unlike_its_source(seat, answer),
    )


def _unlike_its_source(seat: Seat, answer: Answer) -> str | None:
    """How an export's first choice differs from its source's. Both are asked greedily."""
    if not seat.player or not seat.source:
        return None
    turn, greedy = Turn(answer.turn.position, random.Random(0)), seat.sampling.greedy()
    if not seat.sampling.is_greedy:
        [answer] = seat.player.answer([turn], greedy)
    [original] = seat.source.answer([turn], greedy)
    own, theirs = (_first_choice(_first_try(one)) for one in (answer, original))
    if own == theirs:
        return None
    return f"its first choice was {own}, where its source {seat.entrant.export_of} has {theirs}"


def _first_choice(answer: Answer) -> str:
    move = answer.attempt.move
    return answer.turn.position.board.san(move) if move else answer.attempt.text


class SeatState(BaseModel):
    """One side, for the page. Only a model has a ``sampling`` and a rule ``on_illegal``."""

    label: str
    sampling: str | None
    on_illegal: str | None
    is_person: bool
    export_of: str | None


class ShownGame(BaseModel):
    """The game, for the page.

    ``legal`` is empty unless a person is to move. ``turn`` changes with every change.
    """

    turn: str
    white: SeatState
    black: SeatState
    fen: str
    moves: list[str]
    san: list[str]
    rescued: list[int]
    comments: dict[int, str]
    thoughts: dict[int, Thought]
    legal: list[str]
    awaits_reply: bool
    can_take_back: bool
    result: str
    ending: str | None
    failure: str | None
    pgn: str


def state_of(game: LiveGame, turn: str) -> ShownGame:
    rules, board = game.rules, chess.Board()
    awaits_person = not game.is_over and not game.mover.player
    rescues = {one["ply"]: f"rescued, {one['verdict']}: {one['text']}" for one in rules.rescues}
    comments = comments_on(
        len(rules.moves), [ShownAttempt(**one) for one in rules.refused], rescues
    )
    return ShownGame(
        turn=turn,
        white=_seat_state(game.seats[chess.WHITE]),
        black=_seat_state(game.seats[chess.BLACK]),
        fen=rules.board.fen(),
        moves=rules.moves,
        san=[board.san_and_push(move) for move in rules.board.move_stack],
        rescued=list(rescues),
        comments=comments,
        thoughts=game.thoughts,
        legal=[move.uci() for move in rules.board.legal_moves] if awaits_person else [],
        awaits_reply=not game.is_over and not awaits_person,
        can_take_back=game.last_move_of_a_person is not None and not game.failure,
        result=game.result,
        ending=rules.ending,
        failure=game.failure,
        pgn=_pgn(game, comments),
    )


def _seat_state(seat: Seat) -> SeatState:
    entrant, sampling, on_illegal = seat.entrant, None, None
    if seat.player and entrant.kind == "model":
        names = (
            name for name, own in entrant.samplings.items() if own.canonical() == seat.sampling
        )
        sampling = f"{next(names, 'your own sampling')}: {seat.sampling.describe()}"
        if seat.sampling.header_elo is not None:
            sampling += f", header rating {seat.sampling.header_elo}"
        on_illegal = seat.player.on_illegal.describe()
    return SeatState(
        label=entrant.label,
        sampling=sampling,
        on_illegal=on_illegal,
        is_person=not seat.player,
        export_of=entrant.export_of,
    )


def _pgn(game: LiveGame, comments: dict[int, str]) -> str:
    seats = {"White": game.seats[chess.WHITE], "Black": game.seats[chess.BLACK]}
    tags = {"Event": "live play", "Date": f"{datetime.date.today():%Y.%m.%d}"}
    tags |= {"Round": "-", **{side: seat.entrant.label for side, seat in seats.items()}}
    ending = game.rules.ending if game.result != "*" else None
    tags |= {
        "Result": game.result,
        "Termination": termination(ending) if ending else "unterminated",
    }
    for side, seat in seats.items():
        if seat.entrant.kind == "model":
            tags[f"{side}Sampling"] = sampling_text(seat.sampling.model_dump())
    return pgn_text(tags, movetext(game.rules.moves, None, comments))
