"""A code task's scores, and the two controls that show that its tests can pass and can fail."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pytest_rukh._bench.bench import Bench, Subject
from pytest_rukh._code import stages
from pytest_rukh._code.delivery import Delivery, ask, read_delivery
from pytest_rukh._code.humaneval import read_humaneval
from pytest_rukh._code.problems import Problem, read_folders
from pytest_rukh._code.sandbox import check_sandbox
from pytest_rukh._code.stages import PASSED, Verdict
from pytest_rukh._data.hub import local_path
from pytest_rukh._errors import MeasurementError
from pytest_rukh._measure.result import Item, Result, from_items
from pytest_rukh._store.hashing import digest
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Task, Template
from pytest_rukh._text.generations import Generations, generate
from pytest_rukh._text.judge import Reply
from pytest_rukh._text.scoring import pass_mark_details

Verdicts = dict[str, Verdict]


class CodeTask:
    def __init__(self, name: str, task: Task, cases: Sequence[dict[str, Any]]) -> None:
        self.name, self.task, self.cases = name, task, [*map(Problem.model_validate, cases)]

    @staticmethod
    def read(name: str, task: Task) -> list[Problem]:
        check_sandbox(name, task)
        if task.format == "code":
            return read_folders(local_path(task.path), task.limits)
        extra = local_path(task.extra) if task.extra else None
        return read_humaneval(local_path(task.path), extra, task.limits)

    def views(self) -> list[str]:
        extended = any(problem.extended for problem in self.cases)
        followed = any(len(problem.rounds) > 1 for problem in self.cases)
        return ["", *["extended"] * extended, *["followup"] * followed]

    def baselines(self) -> None:
        return None

    def instrument(self) -> dict[str, Any]:
        task = self.task
        return {"judge": stages.JUDGE, "asked": [task.style, task.max_tokens]}

    def generations(self, subject: Subject, sampling: Sampling, template: Template) -> Generations:
        sampling = Sampling() if sampling.is_greedy else sampling
        return generate(
            subject,
            self.cases,
            lambda model, shard: ask(model, shard, self.task, template, sampling, subject.seed),
            template=template.model_dump(),
            sampling=sampling.model_dump(),
            task=self.instrument(),
        )

    def score(self, subject: Subject, view: str, sampling: Sampling, template: Template) -> Result:
        self._trust(subject.bench)
        replies = self.generations(subject, sampling, template).replies
        deliveries = self._deliveries(replies, template)
        return self._result(view, replies, self._judged(subject.bench, deliveries, subject.replica))

    def judged_again(
        self, bench: Bench, view: str, replies: Sequence[Sequence[Reply]], template: Template
    ) -> Result:
        self._trust(bench)
        return self._result(view, replies, self._judged(bench, self._deliveries(replies, template)))

    def references(self, bench: Bench) -> Result:
        """Each reference solution, which must pass every stage."""
        judged = self._judged(bench, [[*map(Delivery, p.solutions)] for p in self.cases])
        worst = [max(one.values(), key=lambda v: v["outcome"] != PASSED) for one in judged]
        return self._control(worst, 1, "the reference solution of {id} fails: {stage}, {fault}")

    def empty_deliveries(self, bench: Bench) -> Result:
        """Empty files, and for a second request the first reference unchanged. Both must fail."""
        empty = [dict.fromkeys(problem.rounds[0].deliver, "") for problem in self.cases]
        firsts = self._judged(bench, [[Delivery(e), Delivery({}, "no delivery")] for e in empty])
        seconds = self._judged(
            bench, [[Delivery(p.solutions[0]), Delivery({})] for p in self.cases]
        )
        best = [
            max(first[""], second.get("followup", first[""]), key=lambda v: v["outcome"] == PASSED)
            for first, second in zip(firsts, seconds, strict=True)
        ]
        return self._control(best, 0, "an empty delivery passes {id}")

    def _trust(self, bench: Bench) -> None:
        """A missing compiler must not read as a model that cannot write code."""
        if failure := self.references(bench).failure:
            raise MeasurementError(f"no model is judged, because {failure}")

    def _control(self, verdicts: Sequence[Verdict], wanted: int, complaint: str) -> Result:
        items = [
            Item(problem.id, float(verdict["outcome"] == PASSED), None, verdict)
            for problem, verdict in zip(self.cases, verdicts, strict=True)
        ]
        failure = None
        if odd := next((item for item in items if item.value != wanted), None):
            failure = complaint.format(id=odd.id, **odd.evidence)
            failure += f": {said}" if (said := " ".join(odd.evidence["log"].split())[-300:]) else ""
        return from_items(items, "problems", failure=failure, higher_is_better=None)

    def _deliveries(
        self, replies: Sequence[Sequence[Reply]], template: Template
    ) -> list[list[Delivery]]:
        unasked = Delivery({}, "no delivery", "it was not asked")
        return [
            [read_delivery(problem, n, reply, template) for n, reply in enumerate(steps)]
            + [unasked] * (len(problem.rounds) - len(steps))
            for problem, steps in zip(self.cases, replies, strict=True)
        ]

    def _judged(
        self, bench: Bench, deliveries: Sequence[Sequence[Delivery]], replica: int = 0
    ) -> list[Verdicts]:
        """Anew in every run, since a verdict depends on the machine's compilers."""
        jobs = [
            bench.job(
                functools.partial(stages.judge, problem, given[: len(problem.rounds)], self.task),
                judged=[self.name, problem.id, given[: len(problem.rounds)], replica],
                this_run_only=True,
            )
            for problem, given in zip(self.cases, deliveries, strict=True)
        ]
        return bench.store.gather(jobs)

    def _result(
        self, view: str, replies: Sequence[Sequence[Reply]], judged: Sequence[Verdicts]
    ) -> Result:
        items = []
        for problem, steps, verdicts in zip(self.cases, replies, judged, strict=True):
            if verdict := verdicts.get(view):
                evidence = {**verdict, "question": digest(problem.question())[:12]}
                evidence |= {"replies": steps} if view != "extended" else {}
                items.append(Item(problem.id, float(verdict["outcome"] == PASSED), None, evidence))
        result, found = from_items(items, "problems"), [item.evidence for item in items]
        details: dict[str, Any] = {
            "outcomes": dict(Counter(one["outcome"] for one in found)),
            "stopped_at": dict(Counter(one["stage"] for one in found if one["stage"])),
            "faults": dict(Counter(f["fault"].partition(":")[0] for f in found if f["fault"])),
        }
        if view == "followup":
            details["regressed"] = dict(Counter(s for f in found for s in f.get("regressed", ())))
        if not view:
            details |= {"sandbox": self.task.sandbox} | pass_mark_details(self.task, result)
        return dataclasses.replace(result, details=details)
