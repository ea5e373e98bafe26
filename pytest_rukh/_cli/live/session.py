"""What the page may ask for: a new game, a move, a reply, a take-back, or how things stand."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from pytest_rukh._cli.live.game import GameState, LiveGame, Seat, state_of
from pytest_rukh._cli.live.roster import Roster
from pytest_rukh._core.errors import InputError
from pytest_rukh._suite.sampling import Sampling


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Choice(_Message):
    kind: str
    name: str
    sampling: Sampling = Sampling()


class _NewGame(_Message):
    action: Literal["new"]
    white: _Choice
    black: _Choice


class _Look(_Message):
    action: Literal["look"]


class _Step(_Message):
    """``turn`` is that of the state which the page shows, so that a stale page changes nothing."""

    action: Literal["move", "reply", "take back"]
    turn: str
    move: str = ""


_REQUEST: TypeAdapter[_NewGame | _Look | _Step] = TypeAdapter(
    Annotated[_NewGame | _Look | _Step, Field(discriminator="action")]
)


class Session:
    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self._game: LiveGame | None = None
        self._games = self._steps = 0

    @property
    def _turn(self) -> str:
        return f"{self._games}.{self._steps}"

    def answer(self, body: bytes) -> GameState | None:
        try:
            request = _REQUEST.validate_json(body)
        except ValidationError as error:
            problem = error.errors()[0]
            place = " ".join(map(str, problem["loc"][1:])) or "the request"
            raise InputError(f"{place}: {problem['msg']}") from None
        if isinstance(request, _NewGame):
            self._start(request)
        elif isinstance(request, _Step):
            self._step(request)
        return state_of(self._game, self._turn) if self._game else None

    def _start(self, request: _NewGame) -> None:
        choices = request.white, request.black
        entrants = [self.roster.entrant(choice.kind, choice.name) for choice in choices]
        needed = {name for entrant in entrants for name in (entrant.name, entrant.export_of)}
        with self.roster.changing_players(needed):
            white, black = (
                Seat.taken_by(entrant, choice.sampling, self.roster)
                for entrant, choice in zip(entrants, choices, strict=True)
            )
        self._games += 1
        seed = f"{self.roster.suite.seed}/live/{self._games}"
        self._game = LiveGame(seed, white, black, self.roster)

    def _step(self, request: _Step) -> None:
        if not self._game or request.turn != self._turn:
            raise InputError("the game has moved on, perhaps in another tab; reload this page")
        if request.action == "move":
            self._game.move(request.move)
        elif request.action == "reply":
            self._game.reply()
        else:
            self._game.take_back()
        self._steps += 1
