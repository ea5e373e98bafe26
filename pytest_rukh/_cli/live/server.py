"""The web server of live play. It listens on loopback, and obeys only its own page."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from pytest_rukh._cli.live.game import LiveGame, Seat, ShownGame, state_of
from pytest_rukh._cli.live.roster import Roster
from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._render.page import assembled
from pytest_rukh._suite.sampling import Sampling

_STYLES = ["base", "board", "live"]
_SCRIPTS = ["dom", "position", "board", "movelist", "seats", "handling", "thoughts", "live"]
_MOST_BYTES = 10_000
_OPEN_THE_ADDRESS = "open the address that `pytest-rukh play` printed"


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
    """A change to the game. ``turn`` is what the page shows, so a stale page changes nothing."""

    action: Literal["move", "reply", "take back"]
    turn: str
    move: str = ""


_REQUEST: TypeAdapter[_NewGame | _Look | _Step] = TypeAdapter(
    Annotated[_NewGame | _Look | _Step, Field(discriminator="action")]
)


class LiveSession:
    """The one game, and the requests of the page that start it and change it."""

    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self._game: LiveGame | None = None
        self._games = self._steps = 0

    @property
    def _turn(self) -> str:
        return f"{self._games}.{self._steps}"

    def answer(self, body: bytes) -> ShownGame | None:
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


class LiveServer(ThreadingHTTPServer):
    def __init__(self, session: LiveSession, port: int) -> None:
        self.session, self.token = session, secrets.token_urlsafe()
        # Models and engines are used by one thread, which outlives the requests.
        self.worker = ThreadPoolExecutor(1)
        super().__init__(("127.0.0.1", port), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/?token={self.token}"
        suffix = "" if self.server_port == 80 else f":{self.server_port}"
        self.hosts = {f"127.0.0.1{suffix}", f"localhost{suffix}"}
        roster = session.roster
        self.page = assembled(
            "live.html",
            _STYLES,
            _SCRIPTS,
            suite=roster.suite.name,
            remarks=roster.remarks,
            data={"token": self.token, "entrants": [one.model_dump() for one in roster.entrants]},
        )

    def server_close(self) -> None:
        super().server_close()
        self.worker.shutdown(wait=False, cancel_futures=True)


class _Handler(BaseHTTPRequestHandler):
    server: LiveServer
    timeout = 30

    def do_GET(self) -> None:
        # Another site's name can be pointed at this machine, but it stays in the Host header.
        if self.headers["Host"] not in self.server.hosts:
            self._refuse(HTTPStatus.FORBIDDEN, _OPEN_THE_ADDRESS)
        elif self.path.partition("?")[0] != "/":
            self._refuse(HTTPStatus.NOT_FOUND, "there is only one page")
        elif not secrets.compare_digest(
            self.path.encode(), f"/?token={self.server.token}".encode()
        ):
            self._refuse(HTTPStatus.FORBIDDEN, _OPEN_THE_ADDRESS)
        else:
            self._send(HTTPStatus.OK, "text/html", self.server.page)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not self._is_from_its_own_page():
            self._refuse(HTTPStatus.FORBIDDEN, "this server obeys only its own page; reload it")
        elif self.path != "/game":
            self._refuse(HTTPStatus.NOT_FOUND, "there is no such address")
        elif not length.isdecimal() or int(length) > _MOST_BYTES:
            self._refuse(HTTPStatus.BAD_REQUEST, f"a request has at most {_MOST_BYTES} bytes")
        else:
            self._answer(self.rfile.read(int(length)))

    def _is_from_its_own_page(self) -> bool:
        host, token = self.headers["Host"], self.headers.get("X-Token", "")
        is_own_origin = host in self.server.hosts and self.headers["Origin"] == f"http://{host}"
        return is_own_origin and secrets.compare_digest(token.encode(), self.server.token.encode())

    def _answer(self, body: bytes) -> None:
        try:
            state = self.server.worker.submit(self.server.session.answer, body).result()
        except (InputError, MeasurementError) as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except Exception as error:  # loading a model runs its user's code
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, f"{type(error).__name__}: {error}")
        else:
            content = json.dumps(state.model_dump() if state else None)
            self._send(HTTPStatus.OK, "application/json", content)

    def _refuse(self, status: HTTPStatus, why: str) -> None:
        self._send(status, "application/json", json.dumps({"error": why}))

    def _send(self, status: HTTPStatus, kind: str, text: str) -> None:
        body = text.encode(errors="replace")
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Referrer-Policy", "same-origin")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Content-Security-Policy", "frame-ancestors 'none'")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Logs nothing: a line for every move would bury the address."""
