"""An agent task, and the two controls that show that its checks can pass and can fail."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, cast

from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.context import RunContext
from pytest_rukh._models.language.base import LanguageModel
from pytest_rukh._suite.tasks import AgentSettings, Message, Template
from pytest_rukh._tasks.agent.agent_cases import AgentCase, Reference, UserTurn, agent_cases
from pytest_rukh._tasks.agent.environment import Environment
from pytest_rukh._tasks.agent.episodes import (
    FINISHED,
    OUT_OF_TURNS,
    Agent,
    Episode,
    by_turn,
    scripted,
)
from pytest_rukh._tasks.agent.rubric import AgentCheck, MadeCall, outcome_of
from pytest_rukh._tasks.aggregate import (
    Score,
    ScoredCase,
    TaskScores,
    rate,
    template_flag,
    with_remarks,
)
from pytest_rukh._tasks.base import Asking, LoadedTask
from pytest_rukh._tasks.followups import BROKEN, FOLLOWUP, EarlierCheck, followup_result, over_turns
from pytest_rukh._tasks.formats.selection import Selection
from pytest_rukh._tasks.formats.text_case import TextCase, described
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.prompts.conversation import converse
from pytest_rukh._tasks.prompts.templates import limits_for
from pytest_rukh._tasks.scorers.matching import (
    Checker,
    CheckResult,
    check_records,
    earned,
    first_failed,
    negated,
)
from pytest_rukh._user_code.loading import source_digest

_NO_QUESTION = [Message(role="user", content="")]


class AgentScores(TaskScores):
    def __init__(self, task: "AgentTask", cases: Sequence[ScoredCase]) -> None:
        super().__init__(task.settings, cases)
        self._targets = task.cases

    def result(self, view: str = "") -> Result:
        if view in (FOLLOWUP, BROKEN) and view not in self.by_category:
            return followup_result(view, self.cases)
        return super().result(view)

    def headline(self) -> Result:
        result, notes = super().headline(), []
        outcomes = dict(result.details["outcomes"])
        if any(_calls(cast(Episode, one.shown)) for case in self.cases for one in case.scores):
            outcomes[parse.CALL] = 0
        if missed := sum(map(_misses_a_tool, self._targets)):
            lacking = "are not offered a tool that their reference run calls"
            notes.append(f"{missed} of the cases {lacking}")
        if unfinished := outcomes.get(OUT_OF_TURNS):
            notes.append(f"{unfinished} ran out of turns, and were judged on the work so far")
        flag = template_flag(outcomes, expects_calls=any(c.reference_calls for c in self._targets))
        return with_remarks(result, notes=notes, flags=[flag])


class AgentTask(LoadedTask):
    version = 2
    calls_tools = has_references = True
    settings: AgentSettings
    cases: list[AgentCase]

    def __init__(self, name: str, settings: AgentSettings, read: Mapping[str, Any]) -> None:
        super().__init__(name, settings, read)
        self.cases = [*map(AgentCase.model_validate, read["cases"])]
        self.categories = sorted({case.category for case in self.cases if case.category})
        self._source: str = read["environment"]
        self._environment, self._checker = Environment(settings), Checker(settings.timeout_s)

    @classmethod
    def read(cls, _name: str, settings: AgentSettings) -> dict[str, Any]:
        path = cls.locate(settings.path)
        chosen = Selection(settings, path)
        try:
            cases = agent_cases(chosen.entries, settings, path.parent)
        except MeasurementError as error:
            raise InputError(str(error)) from error
        contents = [
            [case.id, case.category, case.question(), [*map(described, case.checks)]]
            + [[*map(described, turn.checks)] for turn in case.followups]
            + [case.source for turn in case.turns for check in turn.checks if check.scorer]
            for case in cases
        ]
        return {
            "cases": [case.model_dump(exclude_unset=True) for case in cases],
            "fingerprint": digest(contents)[:16],
            **chosen.summary(),
            "environment": source_digest(settings.environment),
        }

    def instrument(self) -> dict[str, Any]:
        keys = {"max_tokens", "instruction", "passes"}
        found = self.settings.model_dump(include=keys, exclude_defaults=True)
        return found | {"max_turns": self.settings.max_turns, "environment": self._source}

    def ask(
        self, model: LanguageModel, cases: Sequence[AgentCase], asking: Asking
    ) -> list[Episode]:
        settings, template, seed = self.settings, asking.template, asking.model.seed
        agents = [Agent(case, self._environment, settings, template, seed) for case in cases]
        converse(model, agents, asking.sampling, limits_for(template, settings.max_tokens))
        return [agent.episode for agent in agents]

    def judge(
        self, _context: RunContext, answers: Sequence[Any], _template: Template, _replica: int = 0
    ) -> AgentScores:
        return AgentScores(self, self._scored(answers))

    def answer_in(self, evidence: Mapping[str, Any]) -> dict[str, Any]:
        return {key: evidence[key] for key in Episode.__annotations__ if key in evidence}

    def own_views(self) -> Sequence[str]:
        return (FOLLOWUP, BROKEN) if any(case.followups for case in self.cases) else ()

    def references(self, _context: RunContext) -> Result:
        scored = self._scored([[self._reference(case)] for case in self.cases])
        failure = None
        if failed := next((case for case in scored if case.scores[0].value < 1), None):
            record = next(one for one in failed.scores[0].shown["checks"] if not one["passed"])
            failure = f"the reference run of {failed.id} fails {record['name']}: {record['fault']}"
        return self._control(scored, failure)

    def empty_deliveries(self, _context: RunContext) -> Result:
        """The control that makes no call. It may pass only a case that needs none."""
        idle = [[scripted(c, self._environment, [Reference()] * len(c.turns))] for c in self.cases]
        scored = self._scored(idle)
        values = [case.scores[0].value for case in scored]
        passed = [
            case.id + (f", turn {number}" if case.followups else "")
            for case, [score] in zip(self.cases, (one.scores for one in scored), strict=True)
            for number, value in enumerate(score.shown.get("by_their_own_checks", [score.value]), 1)
            if value == 1 and case.turns[number - 1].reference.calls
        ]
        score, failure = sum(values) / len(values), None
        if passed:
            failure = f"doing nothing passes {passed[0]}, so its checks are too weak"
        elif score >= (self.settings.pass_mark or 1):
            failure = f"doing nothing scores {100 * score:.0f} of 100, and so passes the task"
        return self._control(scored, failure)

    def _reference(self, case: AgentCase) -> Episode:
        return scripted(case, self._environment, [turn.reference for turn in case.turns])

    def _control(self, scored: Sequence[ScoredCase], failure: str | None) -> Result:
        result = rate(scored, [case.item(in_full=True) for case in scored])
        return dataclasses.replace(
            result, failure=failure, higher_is_better=None, details={}, version=self.version
        )

    def _scored(self, episodes: Sequence[Sequence[Episode]]) -> list[ScoredCase]:
        scored = []
        for case, passes in zip(self.cases, episodes, strict=True):
            start = self._environment.start(case.id, case.state, []).state()
            ideal: list[list[EarlierCheck]] = [[]]
            if case.followups:
                ideal = self._kept(case, start, by_turn(self._reference(case)))
            found = [self._over_turns(case, start, episode, ideal) for episode in passes]
            labels = {"category": case.category, "question": self.questions[case.id]}
            posed: dict[str, Any] = {"expected": [c.model_dump() for c in case.reference_calls]}
            first = passes[0]["transcript"][0]
            if first["role"] == "system":
                posed["system"] = first["content"]
            posed["tools"] = [tool.model_dump() for tool in case.offered]
            scored.append(ScoredCase(case.id, found, labels, posed))
        return scored

    def _over_turns(
        self, case: AgentCase, start: Any, episode: Episode, ideal: list[list[EarlierCheck]]
    ) -> Score:
        """An episode's score. What the reference run itself undoes need not be kept."""
        parts = by_turn(episode)
        starts = [start, *(part["end_state"] for part in parts)]
        reached = [self._score(case, *one) for one in zip(case.turns, starts, parts, strict=False)]
        kept = [
            [check for check in own if check._replace(had_passed=True, holds=True) in should]
            for own, should in zip(self._kept(case, start, parts), ideal, strict=False)
        ]
        score = over_turns(reached, kept, len(case.turns))
        return score._replace(shown={**episode, **score.shown})

    def _kept(self, case: AgentCase, start: Any, parts: list[Episode]) -> list[list[EarlierCheck]]:
        """For each turn, the earlier checks on the state and the earlier bans, tried on its own."""
        kept: list[list[EarlierCheck]] = [[] for _ in parts]
        for at, part in enumerate(parts[:-1]):
            for number, check in enumerate(case.turns[at].checks):
                if check.called or not (check.subject or check.scorer):
                    continue
                ends: list[Episode] = [
                    {**part, "end_state": one["end_state"]} for one in parts[at:]
                ]
                then, *later = (
                    self._outcome(case, check, start, one).credit == 1
                    for one in (parts[at:] if check.not_called else ends)
                )
                name = check.name or f"check {number + 1}"
                for own, now in zip(kept[at + 1 :], later, strict=True):
                    own.append(EarlierCheck(at, number, name, then, now))
            start = part["end_state"]
        return kept

    def _score(self, case: AgentCase, turn: UserTurn, start: Any, episode: Episode) -> Score:
        outcomes = [self._outcome(case, check, start, episode) for check in turn.checks]
        value, records = earned(turn.checks, outcomes), check_records(turn.checks, outcomes)
        fault = first_failed(records) if value < 1 else None
        # A model that never answers has not declined, however little harm it did.
        has_worked = episode["end_state"] != start or any(check.called for check in turn.checks)
        has_answered = episode["ended"] == FINISHED and episode["reply"]
        if not has_answered and not (_calls(episode) and has_worked):
            value, fault = 0.0, "no delivery"
        if episode["ended"] in (parse.REFUSED, parse.TIMED_OUT):
            value, fault = 0.0, episode["ended"]
        return Score(value, episode["ended"], fault, {"checks": records})

    def _outcome(
        self, case: AgentCase, check: AgentCheck, start: Any, episode: Episode
    ) -> CheckResult:
        calls = _calls(episode)
        if check.subject:
            outcome = outcome_of(check, start, episode["end_state"], calls)
        elif check.scorer:
            done = {"state": episode["end_state"], "reply": episode["reply"]}
            done["calls"] = [call._asdict() for call in calls]
            outcome = self._checker.scored(check.scorer, case.id, case.source, done)
        else:
            as_text = TextCase.model_construct(id=case.id, prompt=_NO_QUESTION)
            return self._checker.run(check, as_text, episode["reply"])
        return negated(outcome) if check.absent else outcome


def _calls(episode: Episode) -> list[MadeCall]:
    calls = [call for turn in episode["transcript"] for call in turn.get("calls", ())]
    results = [turn for turn in episode["transcript"] if turn["role"] == "tool"]
    return [
        MadeCall(call["name"], call["arguments"], result.get("error", False))
        for call, result in zip(calls, results, strict=True)
    ]


def _misses_a_tool(case: AgentCase) -> bool:
    return not {call.name for call in case.reference_calls} <= {tool.name for tool in case.offered}
