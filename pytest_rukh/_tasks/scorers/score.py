"""Scoring one parsed pass against a case's expected answer."""

import json
from collections.abc import Sequence
from typing import Any

from pytest_rukh._suite.checks import Check
from pytest_rukh._suite.tasks import TaskSettings
from pytest_rukh._tasks.aggregate import Score
from pytest_rukh._tasks.formats.bfcl import bfcl_fault
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.parsing.parse import ParsedPass, ParsedReply
from pytest_rukh._tasks.parsing.plain_text import bare, plain
from pytest_rukh._tasks.parsing.quantities import Notation
from pytest_rukh._tasks.scorers.answers_and_calls import answer_fault, calls_fault
from pytest_rukh._tasks.scorers.field_values import FieldScorer
from pytest_rukh._tasks.scorers.labels import NO_LABEL, label_in
from pytest_rukh._tasks.scorers.matching import (
    NOTHING_EXTRACTED,
    Checker,
    CheckResult,
    check_records,
    checks_of,
    earned,
    first_failed,
)


class Scorer:
    """Scores by a case's checks, or else by the usual rule of its kind."""

    def __init__(self, task: TaskSettings, notation: Notation) -> None:
        self.task, self._checker = task, Checker(task.timeout_s, notation)
        self._fields = FieldScorer(task, notation)
        self._task_checks = checks_of(TextCase.model_construct(), task)

    def checks_of(self, case: TextCase) -> list[Check]:
        return checks_of(case, self.task) if case.checks else self._task_checks

    def score(self, target: TextCase, parsed: ParsedPass) -> Score:
        shown: dict[str, Any] = {} if parsed.extracted is None else {"extracted": parsed.extracted}
        if checks := self.checks_of(target):
            return self._checked(checks, target, parsed, shown)
        if parsed.outcome == parse.ANSWER and target.kind == "fields":
            return self._scored_fields(target, parsed, shown)
        if parsed.outcome == parse.ANSWER and self.task.labels:
            return self._scored_label(target, parsed, shown)
        if self.task.length_norm and parsed.outcome == parse.ANSWER:
            shown["chosen"] = " or ".join(parsed.steps[0].content)
        value, fault = credit(target, parsed.steps, self.task.rules)
        if self.task.extract and parsed.text is not None and parsed.extracted is None:
            fault = NOTHING_EXTRACTED
        if fault and target.kind == "tools":
            shown["failing_step"] = _first_wrong_step(target, parsed.steps, self.task.rules)[0]
        vote = None if parsed.outcome in parse.NOT_READ else _vote(parsed.steps, value)
        return Score(value, parsed.outcome, fault, shown, vote)

    def value(self, target: TextCase, parsed: ParsedPass) -> float:
        """The credit alone, which is quicker."""
        if checks := self.checks_of(target):
            return earned(checks, self._results(checks, target, parsed)) if parsed.text else 0.0
        if target.fields or self.task.labels:
            return self.score(target, parsed).value
        return credit(target, parsed.steps, self.task.rules)[0]

    def _scored_fields(self, target: TextCase, parsed: ParsedPass, shown: dict[str, Any]) -> Score:
        verdicts = self._fields.verdicts(target.fields, parsed.steps[0].content)
        wrong = [name for name, is_right in verdicts.items() if not is_right]
        value, fault = float(not wrong), f"wrong fields: {', '.join(wrong)}" if wrong else None
        shown |= {"wrong_fields": wrong} if wrong else {}
        return Score(value, parse.ANSWER, fault, shown, _vote(parsed.steps, value))

    def _scored_label(self, target: TextCase, parsed: ParsedPass, shown: dict[str, Any]) -> Score:
        if not (label := label_in(parsed.extracted or parsed.text or "", self.task.labels)):
            return Score(0.0, parse.ANSWER, NO_LABEL, shown | {"predicted": NO_LABEL})
        fault = None if bare(label) in map(bare, target.accept) else "wrong answer"
        return Score(float(not fault), parse.ANSWER, fault, shown | {"predicted": label}, label)

    def _checked(
        self, checks: Sequence[Check], target: TextCase, parsed: ParsedPass, shown: dict[str, Any]
    ) -> Score:
        if not parsed.text:  # or a check for what must be absent would pass
            return Score(0.0, parsed.outcome, _failure(parsed.outcome))
        results = self._results(checks, target, parsed)
        value, fault = earned(checks, results), results[0].fault
        is_rubric = bool(target.checks or self.task.checks)
        if is_rubric or self.task.scorer:
            shown["checks"] = check_records(checks, results)
        if is_rubric:
            fault = first_failed(shown["checks"]) if value < 1 else None
        outcome = parsed.outcome if parsed.extracted is None and self.task.extract else parse.ANSWER
        return Score(value, outcome, fault, shown, _checked_vote(checks[0], results[0]))

    def _results(
        self, checks: Sequence[Check], target: TextCase, parsed: ParsedPass
    ) -> list[CheckResult]:
        if parsed.is_blind:
            checks = [check.model_copy(update={"extract": None}) for check in checks]
        return [self._checker.run(check, target, parsed.text or "") for check in checks]


def credit(target: TextCase, steps: Sequence[ParsedReply], rules: str) -> tuple[float, str | None]:
    """A pass's credit and its first fault. Only a tie between options earns part of a point."""
    outcome, content = steps[0]
    if target.kind == "tools":
        fault = _first_wrong_step(target, steps, rules)[1]
    elif outcome != parse.ANSWER:
        fault = _failure(outcome)
    elif target.kind == "answer":
        fault = answer_fault(target.accept, content)
    elif target.answer in content:
        return 1 / len(content), None
    else:
        fault = "wrong answer"
    return float(not fault), fault


def _failure(outcome: str) -> str:
    return "no delivery" if outcome == parse.TRUNCATED else outcome


def _first_wrong_step(
    target: TextCase, steps: Sequence[ParsedReply], rules: str
) -> tuple[int, str | None]:
    """The number, from 1, of the first step whose calls are wrong, and its fault."""
    schemas = {tool.name: tool.parameters for tool in target.tools}
    for number, (expected, (outcome, calls)) in enumerate(zip(target.steps, steps, strict=False)):
        if not expected.calls and outcome == parse.CALL:
            fault: str | None = "called a tool needlessly"
        elif outcome != parse.CALL:
            # For BFCL, whatever is no call is an abstention.
            unread = (parse.UNREADABLE, parse.TRUNCATED) if rules == "bfcl" else ()
            abstains = not expected.calls and outcome in (parse.ABSTENTION, *unread)
            fault = None if abstains else _failure(outcome)
        elif rules == "bfcl":
            fault = bfcl_fault(target.bfcl_truth or [], calls, schemas)
        else:
            fault = calls_fault(expected.calls, calls, schemas)
        if fault:
            return number + 1, fault
    return len(steps) + 1, "too few steps" if len(steps) < len(target.steps) else None


def _checked_vote(check: Check, outcome: CheckResult) -> str | None:
    if outcome.answer is None:
        return None
    if check.compared_as == "exact" and not (check.absent or check.scorer):
        return _vote([ParsedReply(parse.ANSWER, outcome.answer)], outcome.credit)
    return plain(outcome.answer)


def _vote(steps: Sequence[ParsedReply], value: float) -> str:
    """A pass's answer, for a majority. All the spellings that a case accepts are one answer."""
    if value == 1:
        return ""
    content = [step.content for step in steps]
    if isinstance(content[0], str):
        return plain(content[0]).strip("\"'`*. ") or "."
    return plain(json.dumps(content, sort_keys=True, default=str))
