"""``pytest-rukh play``: serves live play to a browser."""

import contextlib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from pytest_rukh._cli.live.roster import Roster
from pytest_rukh._cli.live.server import LiveServer, LiveSession
from pytest_rukh._core.errors import InputError

_HIGHEST_PORT = 65535


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("suite", metavar="NAME_OR_FILE")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="default: any free one")


def run(options: Namespace) -> None:
    with live_server(options.suite, options.port) as server:
        print(f"Play at {server.url} (Ctrl-C stops the server)", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()


@contextlib.contextmanager
def live_server(suite: str, port: int) -> Iterator[LiveServer]:
    if not 0 <= port <= _HIGHEST_PORT:
        raise InputError(f"--port {port}: a port is at most {_HIGHEST_PORT}, and 0 is any free one")
    with contextlib.closing(Roster(suite)) as roster:
        try:
            server = LiveServer(LiveSession(roster), port)
        except OSError as error:
            raise InputError(f"--port {port}: {error.strerror}; choose another") from None
        with server:
            yield server
