"""A sign of life, since one test can last minutes."""

import os
import threading
import time
from collections.abc import Callable

_EVERY_S = 30


class Progress:
    def __init__(self, describe: Callable[[], str]) -> None:
        self._describe, self._stopped = describe, threading.Event()
        # A copy made now, because pytest points the real one at a file while a test runs.
        self._terminal = os.dup(1)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        os.close(self._terminal)

    def _run(self) -> None:
        started = time.monotonic()
        while not self._stopped.wait(_EVERY_S):
            minutes, seconds = divmod(round(time.monotonic() - started), 60)
            os.write(
                self._terminal, f"\nrukh {minutes}:{seconds:02}: {self._describe()}\n".encode()
            )
