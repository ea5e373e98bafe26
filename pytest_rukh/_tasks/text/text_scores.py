"""The results of a text task, with what its reader should be told about them."""

import dataclasses
import functools
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.tables import column_key
from pytest_rukh._suite.secrets import texts_in
from pytest_rukh._suite.tasks import TaskSettings, Template
from pytest_rukh._tasks.aggregate import (
    Score,
    ScoredCase,
    TaskScores,
    mean_score,
    rate,
    template_flag,
    with_remarks,
)
from pytest_rukh._tasks.followups import BROKEN, FOLLOWUP, followup_result
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.parsing.parse import ParsedPass, parse_pass
from pytest_rukh._tasks.scorers.answers_and_calls import WORDY
from pytest_rukh._tasks.scorers.labels import label_result, label_views
from pytest_rukh._tasks.scorers.matching import holds_answer
from pytest_rukh._tasks.scorers.score import Scorer
from pytest_rukh._tasks.text.chance import shuffled_targets
from pytest_rukh._tasks.text.conventions import is_a_number, names_a_check

_SHEET_ERRORS = {"#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"}
# Of all replies. Below it, an answer among other words is as likely a slip of the model's.
_OVERLOOKED_SHARE = 0.1
_LIKE_SETTINGS = {"match", "extract", "tolerance", "absent", "scorer", "system", "instruction"}
_READ_AN_ANSWER = "exact", "number", "math", "json_schema"


class TextScores(TaskScores):
    """A text task's scores. ``targets`` are its cases, and ``parsed`` holds each one's passes."""

    settings: TaskSettings

    def __init__(
        self,
        scorer: Scorer,
        cases: Sequence[ScoredCase],
        targets: Sequence[TextCase],
        parsed: Sequence[Sequence[ParsedPass]],
        template: Template,
    ) -> None:
        super().__init__(scorer.task, cases)
        self._targets, self._parsed, self._template = targets, parsed, template
        self._scorer = scorer

    def result(self, view: str = "") -> Result:
        if view in label_views(self.settings.labels):
            return label_result(view, self.cases, self.settings.labels)
        if view.startswith("field.") and view not in self.by_category:
            return self._field(view.removeprefix("field."))
        if view in (FOLLOWUP, BROKEN) and view not in self.by_category:
            return followup_result(view, self.cases)
        if view == "repaired":
            return self._after_repair
        if view == "readable":
            items = [case.item(statistics.fmean(map(_is_read, case.scores))) for case in self.cases]
            return rate(self.cases, [dataclasses.replace(item, chance=None) for item in items])
        if view == "judgement":
            read = [case._replace(scores=[*filter(_is_read, case.scores)]) for case in self.cases]
            read = [case for case in read if case.scores]
            if not read:
                raise NotApplicable("none of its replies could be read")
            return mean_score(read)
        return super().result(view)

    def control(self, shuffle_seed: int | None) -> Result:
        targets = self._targets
        if shuffle_seed is not None:
            targets = shuffled_targets(targets, shuffle_seed)
        return mean_score(
            [
                case._replace(scores=[self._scorer.score(target, one) for one in passes])
                for case, target, passes in zip(self.cases, targets, self._parsed, strict=True)
            ]
        )

    def has_votes(self) -> bool:
        """False under a rubric, and where a whole reply is searched or scored."""
        if any(case.followups for case in self._targets):
            return False
        for checks in map(self._scorer.checks_of, self._targets):
            for check in checks:
                reads_no_answer = check.scorer or check.compared_as not in _READ_AN_ANSWER
                if len(checks) > 1 or check.absent or (reads_no_answer and not check.extract):
                    return False
        return True

    def headline(self) -> Result:
        result, notes = super().headline(), list[str | None]()
        outcomes = result.details["outcomes"]
        if wordy := result.details["faults"].get(WORDY):
            notes.append(f"{wordy} failed because the right answer came with other words")
        has_a_limit = self.settings.max_tokens or self._template.max_tokens
        cut = "ran into `max_tokens`" if has_a_limit else "looped, or ran out of room"
        if truncated := outcomes.get(parse.TRUNCATED):
            notes.append(f"{truncated} earned nothing because they {cut}")
        if missed := sum(map(_misses_the_shortlist, self._targets)):
            notes.append(f"the shortlist leaves out a tool that {missed} of the cases need")
        notes += _file_notes(self.settings, self._targets)
        details: dict[str, Any] = {"rules": self.settings.rules}
        firsts = (case.scores[0].shown["replies"][0] for case in self.cases)
        if sizes := [size for reply in firsts if (size := reply.get("document_tokens"))]:
            details["document_tokens"] = {"least": min(sizes), "most": max(sizes)}
        expects_calls = any(case.steps and case.steps[0].calls for case in self._targets)
        flags = template_flag(outcomes, expects_calls=expects_calls), self._overlooked_flag()
        notes += [self._repair_note()]
        return with_remarks(result, details, notes, flags)

    @functools.cached_property
    def _repaired(self) -> list[ScoredCase]:
        repaired = []
        for target, case in zip(self._targets, self.cases, strict=True):
            scores = list(case.scores)
            for number, old in enumerate(case.scores):
                if old.outcome == parse.UNREADABLE:
                    replies = old.shown["replies"]
                    parsed = parse_pass(target, replies, self.settings, self._template, repair=True)
                    scores[number] = self._scorer.score(target, parsed)
            repaired.append(case._replace(scores=scores))
        return repaired

    @functools.cached_property
    def _after_repair(self) -> Result:
        changes = [
            new.value - old.value
            for before, after in zip(self.cases, self._repaired, strict=True)
            for old, new in zip(before.scores, after.scores, strict=True)
        ]
        rescued, lost = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
        result = with_remarks(mean_score(self._repaired), {"rescued": rescued, "regressions": lost})
        failure = "repairing the syntax made right answers wrong" if lost else None
        return dataclasses.replace(result, failure=failure)

    def _field(self, name: str) -> Result:
        """One field's score, after repair, so that a code fence does not hide what was found."""

        def of_the_field(score: Score) -> Score:
            is_right = _is_read(score) and name not in score.shown.get("wrong_fields", ())
            return score._replace(value=float(is_right), fault=None if is_right else score.fault)

        return mean_score(
            [
                case._replace(scores=[*map(of_the_field, case.scores)], chance=None)
                for target, case in zip(self._targets, self._repaired, strict=True)
                if name in target.fields
            ]
        )

    def _repair_note(self) -> str | None:
        if self._targets[0].kind not in ("fields", "tools"):
            return None
        repaired = self._after_repair
        if not (rescued := repaired.details["rescued"]):
            return None
        slip, percent = "fail only for a slip such as a code fence", 100 * (repaired.value or 0)
        return f"{rescued} right replies {slip}; the repaired score is {percent:.1f} %"

    def _overlooked_flag(self) -> str | None:
        settings = self.settings
        has_own_rule = settings.scorer or settings.checks or settings.labels
        if self._targets[0].kind != "answer" or has_own_rule:
            return None
        overlooked = replies = 0
        for target, case, passes in zip(self._targets, self.cases, self._parsed, strict=True):
            for score, parsed in zip(case.scores, passes, strict=True):
                replies += 1
                overlooked += score.value == 0 and not target.checks and self._holds(target, parsed)
        if overlooked < _OVERLOOKED_SHARE * replies:
            return None
        advice = "if those are right, set `extract` or `match` and rescore"
        return f"{overlooked} of {replies} replies fail with the right answer inside them: {advice}"

    def _holds(self, case: TextCase, parsed: ParsedPass) -> bool:
        text = parsed.extracted or parsed.text or ""
        if self.settings.match in ("number", "math") and not self.settings.extract:
            text = text.rpartition("\n")[2]  # the working may pass through the right number
        return any(holds_answer(text, answer) for answer in case.accept)


def _file_notes(task: TaskSettings, cases: Sequence[TextCase]) -> list[str]:
    """Notes on what in the file its author may have meant otherwise."""
    notes, columns = [], {name for case in cases for name in case.columns}
    unread = sorted(name for name in columns if column_key(name) in _LIKE_SETTINGS)
    if unread and not task.scorer:
        notes.append(f"these columns look like settings, but are ignored: {', '.join(unread)}")
    spellings = {case.category or "" for case in cases}
    categories = Counter(normalize("NFKC", name).casefold().rstrip(".") for name in spellings)
    if doubled := sorted(name for name, count in categories.items() if count > 1):
        notes.append(
            f"categories that differ only in case or spelling are scored separately: {doubled[0]}"
        )
    if broken := [case.id for case in cases if _SHEET_ERRORS.intersection(texts_in(case.expected))]:
        notes.append(f"{len(broken)} answers are a spreadsheet's errors, as in case {broken[0]}")
    if cases[0].kind == "answer" and not names_a_check(task):
        words = [case.id for case in cases if not all(map(is_a_number, case.accept))]
        if 0 < 2 * len(words) < len(cases):
            cause = f"as the answer of case {words[0]} is no number"
            notes.append(f"numbers are compared as text, {cause}; see `match`")
    distinct = {
        case.model_dump_json(exclude={"id", "identity", "columns", "cells", "source"})
        for case in cases
    }
    if copies := len(cases) - len(distinct):
        notes.append(f"{copies} cases are copies of others, so the interval is too narrow")
    return notes


def _is_read(score: Score) -> bool:
    return score.outcome not in parse.NOT_READ


def _misses_the_shortlist(case: TextCase) -> bool:
    needed = {call.name for step in case.steps for call in step.calls}
    return case.shortlist is not None and not needed <= set(case.shortlist)
