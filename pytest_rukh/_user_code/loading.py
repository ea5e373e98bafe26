"""Importing what a suite names as ``file.py:name`` or ``module:name``, and limiting its time."""

import asyncio
import contextlib
import functools
import importlib
import importlib.util
import inspect
import os
import signal
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pytest_rukh._core.errors import InputError, MeasurementError, TimedOut, first_line, suggest
from pytest_rukh._core.store.hashing import digest, file_sha256
from pytest_rukh._user_code.sibling_imports import FromSource, SiblingImports
from pytest_rukh._user_code.source_files import OWN_NAME, reachable_from, sources_of

T = TypeVar("T")


def import_file(file: Path) -> ModuleType:
    """Imports a file under a name of its own, so that namesakes, or two edits, do not meet."""
    name = f"{OWN_NAME}{file.stem}_{digest([str(file), file_sha256(file)])[:12]}"
    if name not in sys.modules:
        loader = FromSource(name, str(file))
        spec = importlib.util.spec_from_file_location(name, file, loader=loader)
        assert spec
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            with SiblingImports(file.parent).first():
                loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def add_to_import_path(*folders: Path) -> None:
    sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]
    importlib.invalidate_caches()


class CodeLocation:
    """A function or class. Its module is looked for in ``folder``, then in the working folder."""

    def __init__(self, text: str, folder: Path | None = None) -> None:
        self.module, _, self.name = text.rpartition(":")
        self.file = Path(self.module) if self.module.endswith(".py") else None
        home = self.file.parent if self.file else folder or Path.cwd()
        add_to_import_path(home, *([] if self.file else [Path.cwd()]))
        self.siblings = SiblingImports(home)

    def load(self) -> Any:
        """Imports it, and lets through whatever the module raises."""
        with self.siblings.first():
            module = import_file(self.file) if self.file else importlib.import_module(self.module)
        if not callable(found := getattr(module, self.name, None)):
            own = [name for name, value in vars(module).items() if callable(value)]
            advice = suggest(self.name, own)
            raise InputError(f"{self.module} has no function or class {self.name!r}; {advice}")
        return found

    def sources(self) -> set[Path]:
        """Its own files, and the user's files that they import."""
        with self.siblings.first():
            own = [self.file] if self.file else sources_of(self.module.partition(".")[0])
            return reachable_from(own)


def load(address: str) -> Any:
    """The scorer, shortlist or environment at an address."""
    try:
        return CodeLocation(address).load()
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        module = address.rpartition(":")[0]
        raise InputError(f"{module} cannot be imported: {explained(error)}") from error


def source_digest(address: str) -> str:
    """Its name and its code, imports included, which an edition holds in place of its path."""
    load(address)
    found = CodeLocation(address)
    with found.siblings.first():
        file = found.file or Path(str(importlib.import_module(found.module).__file__))
        hashes = sorted(map(file_sha256, reachable_from([file])))
    return f"{found.name} {digest(hashes)[:12]}"


def explained(error: BaseException) -> str:
    """The error, and the last line of the user's that it passed through."""
    frames = [one for one in traceback.extract_tb(error.__traceback__) if one.filename != __file__]
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{place}: {first_line(error)}"


def guarded(
    call: Callable[[], T], what: str, timeout_s: float, passing: tuple[type[Exception], ...] = ()
) -> T:
    """Calls users' code. A hang, or any error but ``passing``, is an error that names ``what``."""
    try:
        with time_limit(timeout_s):
            result: T = awaited(call())
            return result
    except BaseException as error:  # also pytest.skip, which would leave no score and no error
        if isinstance(error, (KeyboardInterrupt, *passing)):
            raise
        raise MeasurementError(f"{what} raised {explained(error)}") from error


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Interrupts a block that takes too long: only in the main thread, and not on Windows."""
    if threading.current_thread() is not threading.main_thread() or sys.platform == "win32":
        yield
        return

    def interrupt(*_signal: object) -> None:
        raise TimedOut(f"no answer within {seconds:g} s; `timeout_s` allows more")

    handler = signal.signal(signal.SIGALRM, interrupt)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds, 1)  # again, should the code catch it
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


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
