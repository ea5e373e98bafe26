"""``few_shot``: solved cases that are shown before each question."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._suite.tasks import TaskSettings
from pytest_rukh._tasks.formats.case_file import read_case_file
from pytest_rukh._tasks.formats.case_tables import cases_path
from pytest_rukh._tasks.formats.text_case import TextCase


class Examples:
    def __init__(self, task: TaskSettings, solved: Sequence[TextCase]) -> None:
        self._few_shot, self._solved = task.few_shot, solved
        self._pools: dict[str | None, list[TextCase]] = defaultdict(list)
        for example in solved:
            self._pools[self._pool_of(example)].append(example)

    def before(self, case: TextCase) -> list[TextCase]:
        """Never the case itself, which would give its answer away."""
        if not self._few_shot:
            return []
        asked = case.prompt, case.document, sorted(case.options)
        pool = self._pools[self._pool_of(case)]
        others = (one for one in pool if (one.prompt, one.document, sorted(one.options)) != asked)
        return list(itertools.islice(others, self._few_shot.count))

    def described(self) -> dict[str, Any]:
        assert self._few_shot
        shown = [[one.question(), one.expected, one.worked] for one in self._solved]
        settings = self._few_shot.model_dump(include={"count", "by_category"})
        return settings | {"examples": digest(shown)[:16]}

    def _pool_of(self, case: TextCase) -> str | None:
        return case.category if self._few_shot and self._few_shot.by_category else None


def read_examples(task: TaskSettings, cases: Sequence[TextCase]) -> list[TextCase]:
    """Those of the file that some case is shown."""
    if not task.few_shot:
        return []
    path, kind = cases_path(task.few_shot.path), cases[0].kind
    if kind == "tools":
        raise InputError("worked examples of tool calls go in the model's template, as `examples`")
    solved = read_case_file(task, path, None).cases
    examples, used = Examples(task, solved), set[str]()
    for case in cases:
        shown = examples.before(case)
        if len(shown) < task.few_shot.count:
            wanted = f"{task.few_shot.count} examples for case {case.id}"
            raise InputError(f"{path}: few_shot needs {wanted}, but the file has {len(shown)}")
        used.update(example.id for example in shown)
    for example in solved:
        if example.id in used and (example.kind != kind or not example.expected):
            raise InputError(f"{path}: example {example.id} must be a {kind} case with an answer")
    return [example for example in solved if example.id in used]
