"""A code task's scores, and the two controls that show that its tests can pass and can fail."""

import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._core.hub import local_path
from pytest_rukh._core.results.result import Item, Result, from_items
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import CodeSettings, HumanEvalSettings, TaskFormat, Template
from pytest_rukh._tasks import aggregate
from pytest_rukh._tasks.aggregate import Score, ScoredCase
from pytest_rukh._tasks.base import Evidence, LoadedTask
from pytest_rukh._tasks.code import stages
from pytest_rukh._tasks.code.delivery import Delivery, ask, read_delivery
from pytest_rukh._tasks.code.problems import Problem, read_folders, read_humaneval
from pytest_rukh._tasks.code.sandbox import check_sandbox
from pytest_rukh._tasks.code.stages import PASSED, Verdict
from pytest_rukh._tasks.generate import Ask
from pytest_rukh._tasks.parsing.parse import Reply

Verdicts = dict[str, Verdict]
Passes = Sequence[Sequence[Sequence[Reply]]]  # for each problem and each pass, a reply a round


def read_code(path: Path, task: CodeSettings) -> list[dict[str, Any]]:
    return [problem.model_dump() for problem in read_folders(path, task.limits)]


def read_functions(path: Path, task: HumanEvalSettings) -> list[dict[str, Any]]:
    extra = local_path(task.extra) if task.extra else None
    return [problem.model_dump() for problem in read_humaneval(path, extra, task.limits)]


CODE_FORMATS = {
    "code": TaskFormat("code", CodeSettings, read_code),
    "humaneval": TaskFormat("humaneval", HumanEvalSettings, read_functions),
}


class CodeTask(LoadedTask):
    task: CodeSettings
    cases: list[Problem]

    def __init__(self, name: str, task: CodeSettings, read: Mapping[str, Any]) -> None:
        super().__init__(name, read)
        self.task, self.cases = task, [*map(Problem.model_validate, read["cases"])]

    @staticmethod
    def read(name: str, task: CodeSettings) -> dict[str, Any]:
        check_sandbox(name, task)
        declared = task.declared or CODE_FORMATS[task.format]
        problems = list(declared.read(local_path(task.path), task))
        cases = problems[: task.limit]
        later_ids = [problem["id"] for problem in problems[len(cases) :]]
        return {"cases": cases, "fingerprint": digest(cases)[:16], "later_ids": later_ids}

    def views(self) -> list[str]:
        views = ["", *aggregate.pass_views(self.task)]
        if any(problem.extended for problem in self.cases):
            views.append("extended")
        if any(len(problem.rounds) > 1 for problem in self.cases):
            views.append("followup")
        return views

    def instrument(self) -> dict[str, Any]:
        asked: list[object] = [self.task.style, self.task.max_tokens]
        if self.task.passes > 1:
            asked.append({"passes": self.task.passes})
        return {"judge": stages.JUDGE, "asked": asked}

    def asker(self, model: ModelUnderTest, sampling: Sampling, template: Template) -> Ask:
        return functools.partial(
            ask, task=self.task, template=template, sampling=sampling, seed=model.seed
        )

    def score(
        self, model: ModelUnderTest, view: str, sampling: Sampling, template: Template
    ) -> Result:
        self._trust(model.context)
        answers = self.generations(model, sampling, template).answers
        return self._result(model.context, view, answers, template, model.replica)

    def judged_again(
        self, context: RunContext, saved: Sequence[Sequence[Evidence]], template: Template
    ) -> Callable[[str], Result]:
        self._trust(context)
        answers = [[one["replies"] for one in passes] for passes in saved]
        return lambda view: self._result(context, view, answers, template)

    def references(self, context: RunContext) -> Result:
        """Each reference solution, which must pass every stage."""
        judged = self._judged(context, [[*map(Delivery, p.solutions)] for p in self.cases])
        worst = [max(one.values(), key=lambda v: v["outcome"] != PASSED) for one in judged]
        return self._control(worst, 1, "the reference solution of {id} fails: {stage}, {fault}")

    def empty_deliveries(self, context: RunContext) -> Result:
        """Empty files, and for a second request the first reference unchanged. Both must fail."""
        empty = [dict.fromkeys(problem.rounds[0].deliver, "") for problem in self.cases]
        firsts = self._judged(context, [[Delivery(e), Delivery({}, "no delivery")] for e in empty])
        seconds = self._judged(
            context, [[Delivery(p.solutions[0]), Delivery({})] for p in self.cases]
        )
        best = [
            max(first[""], second.get("followup", first[""]), key=lambda v: v["outcome"] == PASSED)
            for first, second in zip(firsts, seconds, strict=True)
        ]
        return self._control(best, 0, "an empty delivery passes {id}, so its tests are too weak")

    def _trust(self, context: RunContext) -> None:
        """A missing compiler must not read as a model that cannot write code."""
        if failure := self.references(context).failure:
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
        self, context: RunContext, deliveries: Sequence[Sequence[Delivery]], replica: int = 0
    ) -> list[Verdicts]:
        """Anew in every run, since a verdict depends on the machine's compilers."""
        jobs = [
            context.job(
                functools.partial(stages.judge, problem, given[: len(problem.rounds)], self.task),
                judged=[self.name, problem.id, given[: len(problem.rounds)], replica],
                this_run_only=True,
            )
            for problem, given in zip(self.cases, deliveries, strict=True)
        ]
        return context.store.gather(jobs)

    def _scored(
        self, context: RunContext, view: str, answers: Passes, template: Template, replica: int
    ) -> list[ScoredCase]:
        found: dict[str, list[Score]] = defaultdict(list)
        for replies in zip(*answers, strict=True):
            judged = self._judged(context, self._deliveries(replies, template), replica)
            for problem, steps, verdicts in zip(self.cases, replies, judged, strict=True):
                if verdict := verdicts.get(view):
                    shown = {**verdict} if view == "extended" else {**verdict, "replies": steps}
                    value = float(verdict["outcome"] == PASSED)
                    found[problem.id].append(
                        Score(value, verdict["outcome"], verdict["fault"], shown)
                    )
        return [ScoredCase(name, found[name], {"question": self.questions[name]}) for name in found]

    def _result(
        self, context: RunContext, view: str, answers: Passes, template: Template, replica: int = 0
    ) -> Result:
        if view in aggregate.pass_views(self.task):
            scored = self._scored(context, "", answers, template, replica)
            return aggregate.over_passes(view, scored, "problems")
        scored = self._scored(context, view, answers, template, replica)
        verdicts = [score.shown for case in scored for score in case.scores]
        if view:
            result = aggregate.rate(
                scored, [case.item(in_full=True) for case in scored], "problems"
            )
        else:
            result = aggregate.headline(self.task, scored, "problems")
        details = dict(result.details)
        details["stopped_at"] = dict(Counter(one["stage"] for one in verdicts if one["stage"]))
        if view == "followup":
            regressed = Counter(stage for one in verdicts for stage in one.get("regressed", ()))
            details["regressed"] = dict(regressed)
        if not view:
            details["sandbox"] = self.task.sandbox
        return dataclasses.replace(result, details=details)
