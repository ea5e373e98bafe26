"""Reading what a model said to one case, and marking that against a case's answer."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from pytest_rukh._models.language.base import LOST_CALL
from pytest_rukh._suite.checks import Check
from pytest_rukh._suite.tasks import TaskSettings, Template
from pytest_rukh._tasks.aggregate import Score
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.parsing.parse import ParsedReply, Reply
from pytest_rukh._tasks.scorers.matching import (
    NOTHING_EXTRACTED,
    Checker,
    CheckResult,
    checks_of,
    extracted,
    weighed,
)
from pytest_rukh._tasks.scorers.values import plain


class ParsedPass(NamedTuple):
    """A reading of each step, and the last step's text, which is None where none was delivered."""

    readings: Sequence[ParsedReply]
    text: str | None = None
    extracted: str | None = None
    is_blind: bool = False  # a baseline gives the bare answer, with nothing to extract it from

    @property
    def outcome(self) -> str:
        unread = (one.outcome for one in self.readings if one.outcome in parse.NOT_READ)
        return next(unread, self.readings[-1].outcome)


class Scorer:
    def __init__(self, task: TaskSettings) -> None:
        self._task, self._checker = task, Checker(task.timeout_s)
        self._task_checks = checks_of(TextCase.model_construct(), task)

    def checks_of(self, case: TextCase) -> list[Check]:
        return checks_of(case, self._task) if case.checks else self._task_checks

    def read(
        self, case: TextCase, steps: Sequence[Reply], template: Template, *, repair: bool = False
    ) -> ParsedPass:
        task, last = self._task, steps[-1]
        if "scores" in last:
            return ParsedPass([self._likeliest(last)])
        # BFCL passes an irrelevance case for being unreadable; repair may not undo that.
        repair = repair and not (task.rules == "bfcl" and case.group == "abstention")
        readings = [parse.parse_reply(case, reply, template, repair=repair) for reply in steps]
        if readings[-1].outcome in parse.NOT_READ and readings[-1].outcome != parse.UNREADABLE:
            return ParsedPass(readings)
        text = (parse.delivered(last, template.reasoning) or "").strip()
        if not text and last.get("tool_calls", [LOST_CALL]) != [LOST_CALL]:
            text = json.dumps(last["tool_calls"])
        if not task.extract or case.checks:
            return ParsedPass(readings, text)
        if (part := extracted(text, task.extract)) is None:
            return ParsedPass([ParsedReply(parse.UNREADABLE)], text)
        narrowed = last.copy()
        narrowed.update({"prefill": "", "text": part})
        return ParsedPass([parse.parse_reply(case, narrowed, template, repair=repair)], text, part)

    def score(self, target: TextCase, said: ParsedPass) -> Score:
        shown: dict[str, Any] = {} if said.extracted is None else {"extracted": said.extracted}
        if checks := self.checks_of(target):
            return self._checked(checks, target, said, shown)
        value, fault = parse.score(target, said.readings, self._task.rules)
        if self._task.extract and said.text is not None and said.extracted is None:
            fault = NOTHING_EXTRACTED
        if fault and target.kind == "tools":
            shown["failing_step"] = self._failing_step(target, said.readings)
        vote = None if said.outcome in parse.NOT_READ else _vote(said.readings, value)
        return Score(value, said.outcome, fault, shown, vote)

    def value(self, target: TextCase, said: ParsedPass) -> float:
        """The credit alone, which is quicker."""
        if self.checks_of(target):
            return self.score(target, said).value
        return parse.score(target, said.readings, self._task.rules)[0]

    def _likeliest(self, reply: Reply) -> ParsedReply:
        """lm-evaluation-harness's acc_norm divides by the option's characters, as here."""
        scores: dict[str, float] = {}
        for option, score in zip(reply["options"], reply["scores"], strict=True):
            score /= max(len(option), 1) if self._task.length_norm else 1
            scores[option] = max(score, scores.get(option, score))
        best = max(scores.values())
        return ParsedReply(parse.ANSWER, [option for option in scores if scores[option] == best])

    def _checked(
        self, checks: Sequence[Check], target: TextCase, said: ParsedPass, shown: dict[str, Any]
    ) -> Score:
        fault: str | None
        if not said.text:  # or a check for what must be absent would pass
            fault = "no delivery" if said.outcome == parse.TRUNCATED else said.outcome
            return Score(0.0, said.outcome, fault)
        if said.is_blind:
            checks = [check.model_copy(update={"extract": None}) for check in checks]
        outcomes = [self._checker.run(check, target, said.text) for check in checks]
        value, records = weighed(checks, outcomes)
        is_rubric = bool(target.checks or self._task.checks)
        if is_rubric or self._task.scorer:
            shown["checks"] = records
        failed = next((record for record in records if not record["passed"]), None)
        if not failed or value == 1:
            fault = None
        else:
            fault = f"failed check: {failed['name']}" if is_rubric else failed["fault"]
        vote = _checked_vote(checks[0], outcomes[0])
        outcome = said.outcome if said.extracted is None and self._task.extract else parse.ANSWER
        return Score(value, outcome, fault, shown, vote)

    def _failing_step(self, target: TextCase, readings: Sequence[ParsedReply]) -> int:
        for count in range(1, len(target.steps)):
            so_far = target.model_copy(update={"steps": target.steps[:count]})
            if parse.score(so_far, readings, self._task.rules)[1]:
                return count
        return len(target.steps)


def _checked_vote(check: Check, outcome: CheckResult) -> str | None:
    if outcome.answer is None:
        return None
    if check.compared_as == "exact" and not (check.absent or check.scorer):
        return _vote([ParsedReply(parse.ANSWER, outcome.answer)], outcome.credit)
    return plain(outcome.answer)


def _vote(readings: Sequence[ParsedReply], value: float) -> str:
    """All the spellings that a case accepts are one answer."""
    if value == 1:
        return ""
    content = [reading.content for reading in readings]
    if isinstance(content[0], str):
        return plain(content[0]).strip("\"'`*. ") or "."
    return plain(json.dumps(content, sort_keys=True, default=str))
