"""The one rule for which of a model's kept replies may be reused."""

import datetime
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.store.replies import Lifetime, Use, model_in
from pytest_rukh._models.context import ModelUnderTest
from pytest_rukh._models.file_stamps import HOST
from pytest_rukh._suite.served_spec import ServedSpec

# These decide what a model is asked, and each request holds all of that.
_ABOUT_THE_ASKING = {"prompt", "max_plies", "template", "wording", "on_illegal", "api"}
_ABOUT_THE_ASKING |= {"traits", "chess_remarks", "text_remarks"}
_SEVERAL_MODELS = "several models"
Entry = dict[str, Any]  # one reply, as the store holds it
T = TypeVar("T")


class KeptReplies:
    """One model's replies. A server's are reused only while it names the model that gave them.

    ``timed`` ones are reused only on the machine that timed them.
    """

    def __init__(self, under_test: ModelUnderTest, *, timed: bool) -> None:
        context, facts = under_test.context, under_test.identity()
        self.log = context.reply_log(under_test.name)
        self._store = context.store
        self._is_served = isinstance(context.suite.models[under_test.name], ServedSpec)
        model = _without_the_asking({**facts, "settings": _without_the_asking(facts["settings"])})
        self._identity = digest([model, under_test.replica, timed and HOST])
        self._names_key = digest([model, "served as"])
        self._lifetime: Lifetime = "this run" if facts["volatile"] else "lasting"
        if facts["volatile"] and self._is_served and self.log.is_resumable:
            self._lifetime = "until finished"
        self._hearing = threading.Lock()

    @property
    def may_be_stale(self) -> bool:
        """Whether there are earlier replies, from a server that this run has not yet heard."""
        names = self._names()
        return bool(names["served_as"]) and names["run"] != self._store.run_id

    def key(self, *request: object) -> str:
        return digest([self._identity, *request])

    def reusable(self, keys: Iterable[str]) -> dict[str, Entry]:
        names, found = self._names()["served_as"], {}
        for key in keys:
            if entry := self.log.find(key, self._lifetime):
                is_this_model = _served_as(entry) in ("", *names)
                lasts = is_this_model and not entry.get("completion", {}).get("timed_out")
                if entry["run"] == self._store.run_id or (lasts and not self._store.fresh):
                    found[key] = entry
        return found

    def keep(self, key: str, entry: Entry) -> None:
        entry |= {"run": self._store.run_id, "date": datetime.date.today().isoformat()}
        if served_as := _served_as(entry):  # a refusal, or a plain server, names nothing
            self._hear(served_as)
        self.log.put(key, self._lifetime, entry)
        self.log.note([Use("asked", key, entry["date"], served_as)])

    def note_reuse(self, entries: Mapping[str, Entry]) -> None:
        """Notes those that an earlier run asked for."""
        earlier = (pair for pair in entries.items() if pair[1]["run"] != self._store.run_id)
        self.log.note([Use("reused", key, one["date"], _served_as(one)) for key, one in earlier])

    def from_its_tokenizer(self, question: object, ask: Callable[[], T]) -> T:
        """An answer that costs nothing, but is kept so that the model can stay closed."""
        key = self.key(question)
        entry = self.log.find(key, self._lifetime)
        if not entry:
            entry = {"count": ask()}
            self.log.put(key, self._lifetime, entry)
        answer: T = entry["count"]
        return answer

    def _names(self) -> Entry:
        """What the server called its model in the replies that may be reused."""
        lifetime: Lifetime = "this run" if self._lifetime == "this run" else "lasting"
        found = self._is_served and self.log.find(self._names_key, lifetime)
        return found or {"run": None, "served_as": [], "lifetime": lifetime}

    def _hear(self, served_as: str) -> None:
        """Notes a name, and drops the replies of earlier runs if they came under another.

        Within a run, one model's fingerprint may vary with the machine that answers.
        """
        with self._hearing:
            names, run_id = self._names(), self._store.run_id
            known = names["served_as"]
            if served_as in known and names["run"] == run_id:
                return
            if known and served_as not in known and names["run"] != run_id:
                self.log.note([Use("dropped", served_as=served_as)])
                known = []
            known = list(dict.fromkeys([*known, served_as]))
            if len(set(map(model_in, known))) > 1:
                known = [_SEVERAL_MODELS]
            heard = names | {"run": run_id, "served_as": known}
            self.log.put(self._names_key, names["lifetime"], heard)


def _without_the_asking(facts: Any) -> dict[str, Any]:
    return {key: value for key, value in facts.items() if key not in _ABOUT_THE_ASKING}


def _served_as(entry: Entry) -> str:
    return str(entry.get("completion", entry).get("served_as", ""))
