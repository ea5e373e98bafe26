"""An agent task's scores, and the two controls that show that its checks can pass and can fail."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import AgentSettings, Template
from pytest_rukh._tasks import aggregate
from pytest_rukh._tasks.agent.agent_cases import AgentCase, read_agent_cases
from pytest_rukh._tasks.agent.environment import Environment
from pytest_rukh._tasks.agent.episodes import FINISHED, OUT_OF_TURNS, Episode, run_agents, scripted
from pytest_rukh._tasks.agent.rubric import AgentCheck, MadeCall, outcome_of
from pytest_rukh._tasks.aggregate import Score, ScoredCase
from pytest_rukh._tasks.base import Evidence, LoadedTask
from pytest_rukh._tasks.formats.text_case import TextCase, described
from pytest_rukh._tasks.generate import Ask
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.parsing.call_syntaxes import Call
from pytest_rukh._tasks.scorers.matching import Checker, CheckResult, negated, weighed
from pytest_rukh._tasks.text.text_scores import template_flag
from pytest_rukh._user_code.loading import source_digest

_IDLE_REPLY = "Done."


class AgentTask(LoadedTask):
    task: AgentSettings
    cases: list[AgentCase]
    calls_tools = True

    def __init__(self, name: str, task: AgentSettings, read: Mapping[str, Any]) -> None:
        super().__init__(name, read)
        self.task, self.cases = task, [*map(AgentCase.model_validate, read["cases"])]
        self._source: str = read["environment"]
        self._environment, self._checker = Environment(task), Checker(task.timeout_s)
        self._groups = sorted({case.category for case in self.cases if case.category})
        if taken := set(self._groups) & set(aggregate.pass_views(task)):
            cause = f"the category {min(taken)!r} is the name of a score; rename it"
            raise InputError(f"task {name}: {cause}")

    @staticmethod
    def read(_name: str, task: AgentSettings) -> dict[str, Any]:
        try:
            every = read_agent_cases(task)
        except MeasurementError as error:
            raise InputError(str(error)) from error
        cases = every[: task.limit]
        contents = [
            [case.id, case.category, case.question(), [*map(described, case.checks)]]
            + [case.row for check in case.checks if check.scorer]
            for case in cases
        ]
        return {
            "cases": [case.model_dump(exclude_unset=True) for case in cases],
            "fingerprint": digest(contents)[:16],
            "later_ids": [case.id for case in every[len(cases) :]],
            "environment": source_digest(task.environment),
        }

    def views(self) -> list[str]:
        return ["", *aggregate.pass_views(self.task), *self._groups]

    def instrument(self) -> dict[str, Any]:
        asked = self.task.model_dump(include={"max_turns", "max_tokens", "instruction", "passes"})
        return {"judge": parse.JUDGE, "asked": asked | {"environment": self._source}}

    def asker(self, model: ModelUnderTest, sampling: Sampling, template: Template) -> Ask:
        return functools.partial(
            run_agents,
            sampling=sampling,
            environment=self._environment,
            task=self.task,
            template=template,
            seed=model.seed,
        )

    def score(
        self, model: ModelUnderTest, view: str, sampling: Sampling, template: Template
    ) -> Result:
        def judged() -> list[ScoredCase]:
            self._trust(model.context)
            return self._scored(self.generations(model, sampling, template).answers)

        return self._result(view, self._once("marks", model, (sampling, template), judged))

    def judged_again(
        self, context: RunContext, saved: Sequence[Sequence[Evidence]], _template: Template
    ) -> Callable[[str], Result]:
        self._trust(context)
        keys = Episode.__annotations__
        episodes = [
            [cast(Episode, {k: one[k] for k in keys}) for one in passes] for passes in saved
        ]
        scored = self._scored(episodes)
        return lambda view: self._result(view, scored)

    def references(self, _context: RunContext) -> Result:
        episodes = []
        for case in self.cases:
            calls = [Call(call.name, dict(call.arguments)) for call in case.reference.calls]
            episodes.append([scripted(case, self._environment, calls, case.reference.reply)])
        scored = self._scored(episodes)
        failure = None
        if failed := next((case for case in scored if case.scores[0].value < 1), None):
            record = next(one for one in failed.scores[0].shown["checks"] if not one["passed"])
            failure = f"the reference run of {failed.id} fails {record['name']}: {record['fault']}"
        return _control(scored, failure)

    def empty_deliveries(self, _context: RunContext) -> Result:
        """It makes no call and says that it is done. That may suit only a case that needs none."""
        idle = [[scripted(case, self._environment, [], _IDLE_REPLY)] for case in self.cases]
        scored = self._scored(idle)
        values = [case.scores[0].value for case in scored]
        passed = [
            c.id for c, v in zip(self.cases, values, strict=True) if v == 1 and c.reference.calls
        ]
        score, failure = sum(values) / len(values), None
        if passed:
            failure = f"doing nothing passes {passed[0]}, so its checks are too weak"
        elif score >= (self.task.pass_mark or 1):
            failure = f"doing nothing scores {100 * score:.0f} of 100, and so passes the task"
        return _control(scored, failure)

    def _trust(self, context: RunContext) -> None:
        """A check that nothing can pass must not read as a model that cannot do the work."""
        if failure := self.references(context).failure:
            raise MeasurementError(f"no model is judged, because {failure}")

    def _result(self, view: str, scored: Sequence[ScoredCase]) -> Result:
        if view in aggregate.pass_views(self.task):
            return aggregate.over_passes(view, scored)
        if view:
            return aggregate.mean_score(
                [case for case in scored if case.labels["category"] == view]
            )
        result = aggregate.headline(self.task, scored)
        outcomes = dict(result.details["outcomes"])
        if any(_calls(cast(Episode, score.shown)) for case in scored for score in case.scores):
            outcomes[parse.CALL] = 0
        expects_calls = any(case.reference.calls for case in self.cases)
        if missed := sum(map(_misses_a_tool, self.cases)):
            note = f"{missed} of the cases are not offered a tool that their reference run calls"
            result = dataclasses.replace(result, notes=[*result.notes, note])
        if unfinished := outcomes.get(OUT_OF_TURNS):
            note = f"{unfinished} ran out of turns, and were judged on the work so far"
            result = dataclasses.replace(result, notes=[*result.notes, note])
        return aggregate.flagged(result, template_flag(outcomes, expects_calls=expects_calls))

    def _scored(self, episodes: Sequence[Sequence[Episode]]) -> list[ScoredCase]:
        scored = []
        for case, passes in zip(self.cases, episodes, strict=True):
            start = self._environment.start(case.id, case.state, []).state()
            found = [self._score(case, start, episode) for episode in passes]
            labels = {"category": case.category, "question": self.questions[case.id]}
            posed: dict[str, Any] = {"expected": [c.model_dump() for c in case.reference.calls]}
            if (first := passes[0]["transcript"][0])["role"] == "system":
                posed["system"] = first["content"]
            posed["tools"] = [tool.model_dump() for tool in case.offered]
            scored.append(ScoredCase(case.id, found, labels, posed))
        return scored

    def _score(self, case: AgentCase, start: Any, episode: Episode) -> Score:
        outcomes = [self._outcome(case, check, start, episode) for check in case.checks]
        value, records = weighed(case.checks, outcomes)
        failed = (f"failed check: {one['name']}" for one in records if not one["passed"])
        fault = next(failed, None) if value < 1 else None
        # A model that never answers has not declined, however little harm it did.
        has_worked = episode["end_state"] != start or any(check.called for check in case.checks)
        has_answered = episode["ended"] == FINISHED and episode["reply"]
        if not has_answered and not (_calls(episode) and has_worked):
            value, fault = 0.0, "no delivery"
        if episode["ended"] == parse.REFUSED:
            value, fault = 0.0, parse.REFUSED
        return Score(value, episode["ended"], fault, {**episode, "checks": records})

    def _outcome(
        self, case: AgentCase, check: AgentCheck, start: Any, episode: Episode
    ) -> CheckResult:
        calls = _calls(episode)
        if check.subject:
            outcome = outcome_of(check, start, episode["end_state"], calls)
        elif check.scorer:
            done = {"state": episode["end_state"], "reply": episode["reply"]}
            done["calls"] = [call._asdict() for call in calls]
            outcome = self._checker.scored(check.scorer, case.id, case.row, done)
        else:
            return self._checker.run(check, TextCase.model_construct(id=case.id), episode["reply"])
        return negated(outcome) if check.absent else outcome


def _calls(episode: Episode) -> list[MadeCall]:
    calls = [call for turn in episode["transcript"] for call in turn.get("calls", ())]
    results = [turn for turn in episode["transcript"] if turn["role"] == "tool"]
    return [
        MadeCall(call["name"], call["arguments"], result.get("error", False))
        for call, result in zip(calls, results, strict=True)
    ]


def _misses_a_tool(case: AgentCase) -> bool:
    return not {call.name for call in case.reference.calls} <= {tool.name for tool in case.offered}


def _control(scored: Sequence[ScoredCase], failure: str | None) -> Result:
    result = aggregate.rate(scored, [case.item(in_full=True) for case in scored])
    return dataclasses.replace(result, failure=failure, higher_is_better=None, details={})
