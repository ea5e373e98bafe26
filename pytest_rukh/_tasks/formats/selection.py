"""Which of a file's cases a task uses, and what its reader must be told of the others."""

import contextlib
import functools
import itertools
import random
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pytest_rukh._core.errors import InputError
from pytest_rukh._suite.tasks import Task
from pytest_rukh._tasks.formats.case_file import CaseEntry, as_cases, entries_of, outline_of

C = TypeVar("C")
_MOST_UNUSABLE, _MOST_NAMED = 0.1, 1000
_LOOK_AHEAD = 200  # entries beyond those that are used


class Selection:
    """The ``entries`` that a task uses: all, the first ``limit``, or a ``sample``.

    Under a limit, the rest of the file is read only as far as it must be.
    """

    def __init__(self, settings: Task, path: Path) -> None:
        self._settings, self._path = settings, path
        self._account: dict[str, Any] = {}
        self.notes: list[str] = []
        self.flags: list[str] = []
        self._later = entries_of(settings, path)
        if settings.sample:
            drawn = self._drawn(settings.sample)
            every = itertools.islice(entries_of(settings, path), max(drawn))
            self.entries = [entry for entry in every if entry.number in drawn]
            self._has_more = len(drawn) < self._account["read"]
            return
        self.entries = list(itertools.islice(self._later, settings.limit))
        following = list(itertools.islice(self._later, 1))
        self._has_more, self._later = bool(following), itertools.chain(following, self._later)
        if self._has_more and any("category" in entry for entry in self.entries):
            with contextlib.suppress(InputError):  # a fault in the rest of the file is not ours
                self._flag_what_is_left_out()

    @functools.cached_property
    def ahead(self) -> list[dict[str, Any]]:
        """The options and answers of some further entries, which show how the file is written."""
        found: list[dict[str, Any]] = []
        with contextlib.suppress(InputError):
            for entry in itertools.islice(self._later, _LOOK_AHEAD):
                found.append({key: entry.get(key) for key in ("options", "answer")})
        return found

    def usable(self, build: Callable[[CaseEntry], C]) -> list[C]:
        """As `as_cases`, but a few unusable entries are counted and named, and passed over."""
        faults_by_number: dict[int, str] = {}
        cases = as_cases(self.entries, build, faults_by_number)
        if not (faults := list(faults_by_number.values())):
            return cases
        count = len(self.entries)
        if not cases or len(faults) > _MOST_UNUSABLE * (count + len(self.ahead)):
            more = f" ({len(faults) - 1:,} more cases are unusable)" if faults[1:] else ""
            raise InputError(faults[0] + more)
        named = [fault.removeprefix(f"{self._path.parent}/") for fault in faults[:_MOST_NAMED]]
        self._account = {"read": count, **self._account, "unusable": len(faults)}
        self._account |= {"unusable_by_cause": {"faulty": len(faults)}, "unusable_named": named}
        left_out = f"unusable cases are left out ({len(faults):,}), and the report names them"
        self.flags.append(f"{left_out}; the first is case {min(faults_by_number)}")
        return cases

    def summary(self) -> dict[str, Any]:
        """Its part of what `LoadedTask.read` gives."""
        remarks = {"notes": self.notes, "flags": self.flags}
        return {"has_more": self._has_more, "account": self._account, **remarks}

    def _drawn(self, size: int) -> set[int]:
        """The sample's case numbers. Categories take turns, so a larger sample holds a smaller."""
        seed, groups = self._settings.seed, defaultdict(list)
        for number, case in enumerate(outline_of(self._settings, self._path), 1):
            groups[case.category].append(number)
        for category, numbers in groups.items():
            random.Random(f"sample/{seed}/{category}").shuffle(numbers)
        pools = list(groups.values())
        random.Random(f"sample/{seed}").shuffle(pools)
        in_turn = (number for turn in itertools.zip_longest(*pools) for number in turn if number)
        total = sum(map(len, pools))
        self._account = {"read": total, "more_in_file": False, "remarks": ["a seeded sample"]}
        if size < len(pools):
            self.flags.append(f"`sample` leaves out {len(pools) - size} of {len(pools)} categories")
        elif size < total and len(set(map(len, pools))) > 1:
            self.notes.append(
                "its sample weighs the categories evenly, which the whole file does not"
            )
        return set(itertools.islice(in_turn, size))

    def _flag_what_is_left_out(self) -> None:
        categories = [case.category for case in outline_of(self._settings, self._path)]
        used = {None, *categories[: len(self.entries)]}
        if missing := [name for name in dict.fromkeys(categories) if name not in used]:
            names = ", ".join(map(str, missing[:5])) + (", ..." if missing[5:] else "")
            left_out = f"{len(missing)} of {len(set(categories) - {None})} categories ({names})"
            self.flags.append(f"`limit` leaves out {left_out}; `sample` draws from them all")
