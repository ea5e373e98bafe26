"""Each reply under its own request, so that none is paid for twice."""

import contextlib
import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

from filelock import FileLock

from pytest_rukh._core.store.disk import FORMAT, read_entry, write_entry
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.store.jobs import JobStore

# A served model that could change unseen is believed only until a run has finished with its reply.
Lifetime = Literal["lasting", "until finished", "this run"]
_WILL_FINISH = "controller"


class Use(NamedTuple):
    """A reply that this run asked for or reused, or the dropping of all earlier ones."""

    event: Literal["asked", "reused", "dropped"]
    name: str = ""
    date: str = ""
    served_as: str = ""


class Reuse(NamedTuple):
    """What a run did with one model's replies. ``stale`` says why none of its rows may stand."""

    notices: list[str]
    stale: str | None
    finished: set[str]  # the replies that no later run may resume from


def model_in(served_as: str) -> str:
    return served_as.partition(", fingerprint ")[0]


class ReplyLog:
    """One model's replies, and what this run did with them. Any thread or worker may use it."""

    def __init__(self, store: JobStore, model: str) -> None:
        self._scratch, self._model, self._file_stem = store.scratch, model, digest(model)[:16]
        self._in_memory, self._uses = dict[str, Any](), list[Use]()
        self._folders: dict[Lifetime, Path] = {}
        if store.root and store.scratch:
            self._folders = {
                "lasting": store.root / f"v{FORMAT}" / "replies",
                "until finished": store.root / "unfinished",
                "this run": store.scratch / "replies",
            }

    def find(self, name: str, lifetime: Lifetime) -> Any:
        if not self._folders:
            return self._in_memory.get(name)
        return read_entry(self._path(name, lifetime), touch=True)

    def put(self, name: str, lifetime: Lifetime, entry: Any) -> None:
        if self._folders:
            write_entry(self._path(name, lifetime), entry)
        else:
            self._in_memory[name] = entry

    def exclusive(self) -> contextlib.AbstractContextManager[object]:
        """Keeps other workers from asking this model."""
        if not self._scratch:
            return contextlib.nullcontext()
        return FileLock(self._scratch / f"{self._file_stem}.asking")

    def note(self, uses: list[Use]) -> None:
        if not self._scratch:
            self._uses += uses
        elif uses:
            with (self._scratch / f"{self._file_stem}.uses").open("ab", buffering=0) as file:
                file.write("".join(json.dumps(use) + "\n" for use in uses).encode())

    def account(self, *, failed: bool, partial: bool) -> Reuse:
        """What was reused, asked for and dropped, at the end of a run."""
        uses, notices, stale = self._all_uses(), [], None
        reused = {use.name: use for use in uses if use.event == "reused"}
        asked = [use for use in uses if use.event == "asked"]
        if reused:
            since = min(use.date for use in reused.values())
            notices.append(
                f"{len(reused):,} replies were reused from earlier runs, the oldest from {since}, "
                f"and {len(asked):,} are new. --rukh-fresh, or --fresh, asks for all of them again."
            )
        events = [use.event for use in uses]
        if "dropped" in events:
            dropped_at = events.index("dropped")
            changed = f"its server now answers as {uses[dropped_at].served_as}"
            notices.append(f"{changed}, so its kept replies were dropped.")
            if "reused" in events[:dropped_at]:
                stale = f"{changed}, after earlier replies had been scored; run it again"
        models = {model_in(use.served_as) for use in asked} - {""}
        if len(models) > 1:
            notices.append(f"its server answered as several models: {', '.join(sorted(models))}.")
        finished = {use.name for use in asked} | (set() if partial else reused.keys())
        notices = [f"{self._model}: {notice}" for notice in notices]
        return Reuse(notices, stale, set() if failed or stale else finished)

    def begin(self) -> None:
        if self._scratch:
            (self._scratch / _WILL_FINISH).touch()

    @property
    def is_resumable(self) -> bool:
        """Whether this store will hear that the run has finished. A remote worker's will not."""
        return bool(self._scratch and (self._scratch / _WILL_FINISH).exists())

    def finish(self, names: set[str]) -> None:
        for name in names if self._folders else ():
            self._path(name, "until finished").unlink(missing_ok=True)

    def _all_uses(self) -> list[Use]:
        if not self._scratch or not (file := self._scratch / f"{self._file_stem}.uses").exists():
            return self._uses
        return [Use(*json.loads(line)) for line in file.read_text().split("\n")[:-1]]

    def _path(self, name: str, lifetime: Lifetime) -> Path:
        return self._folders[lifetime] / name[:2] / name
