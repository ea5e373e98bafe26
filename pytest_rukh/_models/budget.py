"""Holding what a run spends on a served model within its ``budget``."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.store.replies import ReplyLog
from pytest_rukh._models.language.base import LOST_CALL, Completion, Usage
from pytest_rukh._suite.served_spec import Price


@dataclass
class _Ledger:
    """What a run has spent. ``unanswered`` requests, under way or lost, may each cost ``guess``."""

    spent: float = 0
    dearest: float = 0
    unanswered: int = 0
    guess: float = 0
    is_blind: bool = False

    @property
    def total(self) -> float:
        return self.spent + self.unanswered * (self.dearest or self.guess)


class Budget:
    """A limit on what one run spends on one model.

    A request counts from the moment that it is sent, at the dearest price so far. The ledger is in
    the store, so a worker that dies leaves its requests counted.
    """

    def __init__(self, limit: float, price: Price, log: ReplyLog, model: str) -> None:
        self._limit, self._price, self._log = limit, price, log
        self._name = digest(["spent on", model])
        self._in_flight, self._changed = 0, threading.Condition()

    def send(self, at_most: Usage) -> None:
        """Waits for room, or raises. ``at_most`` prices a lost request while no price is known."""
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight or self._has_room(self._read()))
            with self._ledger() as ledger:
                if ledger.is_blind:
                    raise MeasurementError(
                        "the server reports no usage, so `budget` cannot be kept"
                    )
                if not self._has_room(ledger):
                    raise MeasurementError(
                        f"stopped at its budget of {self._limit:g}, with {ledger.total:.4g} spent. "
                        "What was paid for is kept: run again to spend as much again, "
                        "or raise `budget`"
                    )
                ledger.unanswered += 1
                ledger.guess = max(ledger.guess, at_most.cost(self._price) or 0)
            self._in_flight += 1

    def settle(self, completion: Completion | None, *, lost: bool = False) -> None:
        """Books a reply's cost. A request without one was free, unless it was ``lost``."""
        with self._changed, self._ledger() as ledger:
            self._in_flight -= 1
            self._changed.notify_all()
            ledger.unanswered -= not lost
            if completion:
                money = completion.usage.cost(self._price)
                if money is None and completion.fits and not completion.refused:
                    # A server gives no counts with a reply that it broke off or could not read.
                    is_whole = completion.finished and completion.tool_calls != [LOST_CALL]
                    ledger.is_blind |= is_whole
                    ledger.unanswered += not is_whole
                ledger.spent += money or 0
                ledger.dearest = max(ledger.dearest, money or 0)

    def _has_room(self, ledger: _Ledger) -> bool:
        if not ledger.dearest:  # nothing is known yet of what a reply costs
            return not self._in_flight and ledger.total < self._limit
        return ledger.total + ledger.dearest <= self._limit * (1 + 1e-9)

    def _read(self) -> _Ledger:
        return _Ledger(**self._log.find(self._name, "this run") or {})

    @contextlib.contextmanager
    def _ledger(self) -> Iterator[_Ledger]:
        ledger = self._read()
        yield ledger
        self._log.put(self._name, "this run", dataclasses.asdict(ledger))
