"""Waiting for users' ``async`` code."""

import asyncio
import functools
import inspect
import os
import threading
from collections.abc import Awaitable
from typing import Any


@functools.cache
def _loop(_process: int) -> asyncio.AbstractEventLoop:
    """One loop for all calls, as clients cling to theirs. A notebook already runs one here."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


async def _waiting_for(result: Awaitable[Any]) -> Any:
    try:
        return await result
    except SystemExit as error:  # it would end the loop
        raise RuntimeError(f"it called exit({error.code!r})") from error


def awaited(result: Any) -> Any:
    """What a plain or an ``async`` function returned, once it is there."""
    if not inspect.isawaitable(result):
        return result
    future = asyncio.run_coroutine_threadsafe(_waiting_for(result), _loop(os.getpid()))
    try:
        return future.result()
    finally:
        future.cancel()
