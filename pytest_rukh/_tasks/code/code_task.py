"""A code task, and the two controls that show that its tests can pass and can fail."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_rukh._core.hub import local_path
from pytest_rukh._core.results.result import Item, Result, from_items
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.context import RunContext
from pytest_rukh._models.language.base import LanguageModel, Reply
from pytest_rukh._suite.tasks import CodeSettings, Template
from pytest_rukh._tasks.aggregate import Score, ScoredCase, TaskScores, rate, with_remarks
from pytest_rukh._tasks.base import Asking, LoadedTask
from pytest_rukh._tasks.code import stages
from pytest_rukh._tasks.code.delivery import (
    NO_DELIVERY,
    CodeConversation,
    Delivery,
    code_limits,
    read_delivery,
)
from pytest_rukh._tasks.code.problems import Problem
from pytest_rukh._tasks.code.sandbox import check_sandbox
from pytest_rukh._tasks.code.stages import PASSED, Verdict
from pytest_rukh._tasks.cost import TO_SOLVE
from pytest_rukh._tasks.formats.selection import Selection
from pytest_rukh._tasks.prompts.conversation import converse

Verdicts = dict[str, Verdict]


class CodeScores(TaskScores):
    """A code task's scores. ``by_view`` has the problems of each set of tests; "" is the first."""

    unit = "problems"
    settings: CodeSettings

    def __init__(self, settings: CodeSettings, by_view: Mapping[str, list[ScoredCase]]) -> None:
        super().__init__(settings, by_view[""])
        self._by_view = by_view

    def result(self, view: str = "") -> Result:
        if view not in self._by_view:
            tests, _, over_passes = view.rpartition(".")
            scores = TaskScores(self.settings, self._by_view[tests])
            scores.unit = self.unit
            return scores.result(over_passes)
        cases = self._by_view[view]
        verdicts = [score.shown for case in cases for score in case.scores]
        details = {"stopped_at": dict(Counter(one["stage"] for one in verdicts if one["stage"]))}
        if not view:
            return with_remarks(self.headline(), {**details, "sandbox": self.settings.sandbox})
        if view == "followup":
            regressed = (stage for one in verdicts for stage in one.get("regressed", ()))
            details["regressed"] = dict(Counter(regressed))
        items = [case.item(in_full=True) for case in cases]
        return with_remarks(rate(cases, items, self.unit), details)


class CodeTask(LoadedTask):
    version = 2
    has_references = True
    own_costs = (TO_SOLVE,)
    locate = staticmethod(local_path)
    settings: CodeSettings
    cases: list[Problem]

    def __init__(self, name: str, settings: CodeSettings, read: Mapping[str, Any]) -> None:
        super().__init__(name, settings, read)
        self.cases = [*map(Problem.model_validate, read["cases"])]
        self.test_sets = ["", *(f"{view}." for view in self.own_views())]

    @classmethod
    def read(cls, name: str, settings: CodeSettings) -> dict[str, Any]:
        check_sandbox(name, settings)
        chosen = Selection(settings, cls.locate(settings.path))
        cases = chosen.entries
        return {"cases": cases, "fingerprint": digest(cases)[:16], **chosen.summary()}

    def own_views(self) -> list[str]:
        views = ["extended"] if any(problem.extended for problem in self.cases) else []
        if any(len(problem.rounds) > 1 for problem in self.cases):
            views.append("followup")
        return views

    def instrument(self) -> dict[str, Any]:
        found = self.settings.model_dump(include={"max_tokens", "passes"}, exclude_defaults=True)
        return found | {"style": self.settings.style}

    def ask(
        self, model: LanguageModel, cases: Sequence[Problem], asking: Asking
    ) -> list[list[Reply]]:
        settings, template = self.settings, asking.template
        talks = [CodeConversation(one, settings, template, asking.model.seed) for one in cases]
        converse(model, talks, asking.sampling, code_limits(settings, template))
        return [talk.replies for talk in talks]

    def judge(
        self, context: RunContext, answers: Sequence[Any], template: Template, replica: int = 0
    ) -> CodeScores:
        found: dict[str, dict[str, list[Score]]] = {}
        for one_pass in zip(*answers, strict=True):
            pairs = list(zip(self.cases, one_pass, strict=True))
            judged = self._judged(context, [_deliveries(*one, template) for one in pairs], replica)
            for (problem, replies), verdicts in zip(pairs, judged, strict=True):
                for view, verdict in verdicts.items():
                    shown = {**verdict} if view == "extended" else {**verdict, "replies": replies}
                    value = float(verdict["outcome"] == PASSED)
                    score = Score(value, verdict["outcome"], verdict["fault"], shown)
                    found.setdefault(view, {}).setdefault(problem.id, []).append(score)
        by_view = {
            view: [ScoredCase(id, scores[id], {"question": self.questions[id]}) for id in scores]
            for view, scores in found.items()
        }
        return CodeScores(self.settings, by_view)

    def references(self, context: RunContext) -> Result:
        """Each reference solution, which must pass every stage."""
        judged = self._judged(context, [[*map(Delivery, p.solutions)] for p in self.cases])
        worst = [max(one.values(), key=lambda v: v["outcome"] != PASSED) for one in judged]
        return self._control(worst, 1, "the reference solution of {id} fails: {stage}, {fault}")

    def empty_deliveries(self, context: RunContext) -> Result:
        """Empty files, and for a second request the first reference unchanged. Both must fail."""
        empty = [dict.fromkeys(problem.rounds[0].deliver, "") for problem in self.cases]
        firsts = self._judged(context, [[Delivery(e), Delivery({}, NO_DELIVERY)] for e in empty])
        seconds = self._judged(
            context, [[Delivery(p.solutions[0]), Delivery({})] for p in self.cases]
        )
        best = [
            max(first[""], second.get("followup", first[""]), key=lambda v: v["outcome"] == PASSED)
            for first, second in zip(firsts, seconds, strict=True)
        ]
        return self._control(best, 0, "an empty delivery passes {id}, so its tests are too weak")

    def _control(self, verdicts: Sequence[Verdict], wanted: int, complaint: str) -> Result:
        items = [
            Item(problem.id, float(verdict["outcome"] == PASSED), None, verdict)
            for problem, verdict in zip(self.cases, verdicts, strict=True)
        ]
        failure = None
        if odd := next((item for item in items if item.value != wanted), None):
            failure = complaint.format(id=odd.id, **odd.evidence)
            if said := " ".join(odd.evidence["log"].split())[-300:]:
                failure += f": {said}"
        return from_items(
            items, "problems", failure=failure, higher_is_better=None, version=self.version
        )

    def _judged(
        self, context: RunContext, deliveries: Sequence[Sequence[Delivery]], replica: int = 0
    ) -> list[Verdicts]:
        """Each problem's verdicts, made anew in every run, since they depend on the machine."""
        jobs = []
        for problem, delivered in zip(self.cases, deliveries, strict=True):
            given = delivered[: len(problem.rounds)]
            judge = functools.partial(stages.judge, problem, given, self.settings)
            key = [self.name, problem.id, given, replica]
            jobs.append(context.job(judge, judged=key, this_run_only=True))
        return context.store.gather(jobs)


def _deliveries(problem: Problem, replies: Sequence[Reply], template: Template) -> list[Delivery]:
    given = [read_delivery(problem, n, reply, template) for n, reply in enumerate(replies)]
    unasked = Delivery({}, NO_DELIVERY, "it was not asked")
    return given + [unasked] * (len(problem.rounds) - len(given))
