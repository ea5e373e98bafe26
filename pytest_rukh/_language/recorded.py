"""Generations that were made elsewhere, looked up by the id of their case."""

from collections.abc import Sequence
from pathlib import Path

from pytest_rukh._errors import InputError, MeasurementError, NotApplicable
from pytest_rukh._files import read_json_lines
from pytest_rukh._language.base import Completion, LanguageModel, Limits, Request
from pytest_rukh._suite.sampling import Sampling

_FINISHED = {None: True, "stop": True, "tool_calls": True, "eos": True, "length": False}


class RecordedModel(LanguageModel):
    def __init__(self, path: Path) -> None:
        self._path, self._completions = path, dict[str, Completion]()
        for place, line in read_json_lines(path):
            if "task_id" in line and "id" not in line:  # HumanEval's own samples
                line |= {
                    "id": line["task_id"],
                    "text": line.get("completion", line.get("solution")),
                }
            name, reason = str(line.get("id")), line.get("finish_reason")
            if "id" not in line or not isinstance(line.get("text"), str):
                raise InputError(f"{place}: expected `id` and `text`")
            if name in self._completions:
                raise InputError(f"{place}: the id {name!r} is used twice")
            if not isinstance(reason, str | None) or reason not in _FINISHED:
                raise InputError(f"{place}: finish_reason is `stop` or `length`, not {reason!r}")
            self._completions[name] = Completion(line["text"], _FINISHED[reason])
        if not self._completions:
            raise InputError(f"{path}: no generations found")

    @property
    def sees_images(self) -> bool:
        return True

    def check_covers(self, names: Sequence[str]) -> None:
        if not self._completions.keys() & names:
            raise NotApplicable("it has no generation for this task")

    def complete(
        self,
        requests: Sequence[Request],
        sampling: Sampling,  # noqa: ARG002
        limits: Limits,  # noqa: ARG002
    ) -> list[Completion]:
        for request in requests:
            if request.name not in self._completions:
                raise MeasurementError(f"{self._path.name} has no generation for {request.name!r}")
        return [self._completions[request.name] for request in requests]
