"""A task's scores, from one model's replies. Each reply is judged once, whatever the scores."""

import dataclasses
import functools
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any
from unicodedata import normalize

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.result import Result
from pytest_rukh._suite.tasks import TaskSettings, Template
from pytest_rukh._tasks import aggregate
from pytest_rukh._tasks.aggregate import Score, ScoredCase
from pytest_rukh._tasks.formats.case_tables import column_key
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.parsing.parse import Reply
from pytest_rukh._tasks.prompts.templates import native_tools
from pytest_rukh._tasks.scorers.matching import holds_answer
from pytest_rukh._tasks.scorers.score import ParsedPass, Scorer
from pytest_rukh._tasks.text.chance import Chance, shuffled_targets

Steps = Sequence[Reply]
_SHEET_ERRORS = {"#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"}
# Of all replies. Below it, an answer among other words is as likely a slip of the model's.
_OVERLOOKED_SHARE = 0.1
_LIKE_SETTINGS = {"match", "extract", "tolerance", "absent", "scorer", "system", "instruction"}


class TaskSheets:
    """What the sheets of all models share."""

    def __init__(
        self, task: TaskSettings, cases: Sequence[TextCase], questions: Sequence[str]
    ) -> None:
        self.task, self.cases, self.scorer = task, cases, Scorer(task)
        self.chance = Chance(cases, self.scorer)
        self.labels = [
            {"category": case.group, "question": question}
            for case, question in zip(cases, questions, strict=True)
        ]

    def scored(self, number: int, said: Sequence[ParsedPass], found: Sequence[Score]) -> ScoredCase:
        case = self.cases[number]
        chance = functools.partial(self.chance.of, case, said) if self.chance.has_targets else None
        return ScoredCase(case.id, found, self.labels[number], chance=chance)

    def against(self, said: Sequence[Sequence[ParsedPass]], shuffle_seed: int | None) -> Result:
        """The bare score, for a control. ``said`` holds each case's passes."""
        targets = self.cases if shuffle_seed is None else shuffled_targets(self.cases, shuffle_seed)
        return aggregate.mean_score(
            [
                self.scored(n, said[n], [self.scorer.score(target, one) for one in said[n]])
                for n, target in enumerate(targets)
            ]
        )


class TextScores:
    """One model's replies to one task: for each case, for each pass, a reply for each step."""

    def __init__(
        self, shared: TaskSheets, replies: Sequence[Sequence[Steps]], template: Template
    ) -> None:
        self._shared, self._replies, self._template = shared, replies, template
        self._task, self._cases, self._scorer = shared.task, shared.cases, shared.scorer
        self.said = [
            [self._scorer.read(case, steps, template) for steps in passes]
            for case, passes in zip(self._cases, replies, strict=True)
        ]
        self._scored = [self._score(number) for number in range(len(self._cases))]

    def result(self, view: str = "") -> Result:
        if not view:
            return self._headline
        if view in aggregate.pass_views(self._task):
            return aggregate.over_passes(view, self._scored, by_vote=self._has_votes())
        if view == "repaired":
            return self._repaired()
        if view == "readable":
            items = [
                case.item(statistics.fmean(map(_is_read, case.scores))) for case in self._scored
            ]
            return aggregate.rate(
                self._scored, [dataclasses.replace(i, chance=None) for i in items]
            )
        if view == "judgement":
            read = [c._replace(scores=list(filter(_is_read, c.scores))) for c in self._scored]
            if not (read := [case for case in read if case.scores]):
                raise NotApplicable("none of its replies could be read")
            return aggregate.mean_score(read)
        return aggregate.mean_score(self._by_category[view])

    def _score(self, number: int) -> ScoredCase:
        case, found = self._cases[number], []
        for said, steps in zip(self.said[number], self._replies[number], strict=True):
            score = self._scorer.score(case, said)
            found.append(score._replace(shown={"replies": steps, **score.shown}))
        posed = self._posed(case, self._replies[number][0][0])
        return self._shared.scored(number, self.said[number], found)._replace(posed=posed)

    def _posed(self, case: TextCase, first: Reply) -> dict[str, Any]:
        prompt = first["prompt"]
        has_system = isinstance(prompt, list) and prompt[0]["role"] == "system"
        posed = {
            "expected": case.expected,
            "system": has_system and prompt[0]["content"],
            "tools": [tool["function"] for tool in native_tools(case, self._template)],
            "images": [image.file for image in case.images],
            "columns": case.columns,
        }
        return {key: value for key, value in posed.items() if value}

    @functools.cached_property
    def _by_category(self) -> Mapping[str, list[ScoredCase]]:
        groups = defaultdict(list)
        for case in self._scored:
            groups[case.labels["category"]].append(case)
        return groups

    def _has_votes(self) -> bool:
        """Not under a rubric, nor where a whole reply is searched or scored."""
        for case in self._cases:
            checks = self._scorer.checks_of(case)
            if len(checks) > 1:
                return False
            for check in checks:
                reads_no_answer = check.scorer or check.compared_as in ("contains", "regex")
                if check.absent or (reads_no_answer and not check.extract):
                    return False
        return True

    def _repaired(self) -> Result:
        repaired, changes = [], []
        for case, scored, passes in zip(self._cases, self._scored, self._replies, strict=True):
            found = list(scored.scores)
            for number, old in enumerate(scored.scores):
                if old.outcome == parse.UNREADABLE:
                    said = self._scorer.read(case, passes[number], self._template, repair=True)
                    found[number] = self._scorer.score(case, said)
                    changes.append(found[number].value - old.value)
            repaired.append(scored._replace(scores=found))
        result = aggregate.mean_score(repaired)
        rescued, lost = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
        return dataclasses.replace(
            result,
            details={**result.details, "rescued": rescued, "regressions": lost},
            failure="repairing the syntax made right answers wrong" if lost else None,
        )

    @functools.cached_property
    def _headline(self) -> Result:
        result = aggregate.headline(self._task, self._scored)
        details, notes = {**result.details, "rules": self._task.rules}, list(result.notes)
        if wordy := details["faults"].get(parse.WORDY):
            notes.append(f"{wordy} failed because the right answer came with other words")
        if truncated := details["outcomes"].get(parse.TRUNCATED):
            notes.append(f"{truncated} earned nothing because they ran into `max_tokens`")
        if missed := sum(map(_misses_the_shortlist, self._cases)):
            notes.append(f"the shortlist leaves out a tool that {missed} of the cases need")
        notes += _file_notes(self._task, self._cases)
        first_replies = (passes[0][0] for passes in self._replies)
        if sizes := [size for reply in first_replies if (size := reply.get("document_tokens"))]:
            details["document_tokens"] = {"least": min(sizes), "most": max(sizes)}
        result = dataclasses.replace(result, details=details, notes=notes)
        expects_calls = any(case.steps and case.steps[0].calls for case in self._cases)
        return aggregate.flagged(
            result,
            template_flag(details["outcomes"], expects_calls=expects_calls),
            self._overlooked_flag(),
        )

    def _overlooked_flag(self) -> str | None:
        if self._cases[0].kind != "answer" or self._task.scorer or self._task.checks:
            return None
        overlooked = replies = 0
        for case, scored, passes in zip(self._cases, self._scored, self.said, strict=True):
            for score, said in zip(scored.scores, passes, strict=True):
                replies += 1
                overlooked += score.value == 0 and not case.checks and self._holds(case, said)
        if overlooked < _OVERLOOKED_SHARE * replies:
            return None
        advice = "if those are right, set `extract` or `match` and rescore"
        return f"{overlooked} of {replies} replies fail with the right answer inside them: {advice}"

    def _holds(self, case: TextCase, said: ParsedPass) -> bool:
        text = said.extracted or said.text or ""
        if self._task.match == "number" and not self._task.extract:
            text = text.rpartition("\n")[2]  # the working may pass through the right number
        return any(holds_answer(text, answer) for answer in case.accept)


def _file_notes(task: TaskSettings, cases: Sequence[TextCase]) -> list[str]:
    """What the author of the file may have meant otherwise."""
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
    if broken := [case.id for case in cases if _SHEET_ERRORS.intersection(map(str, case.accept))]:
        notes.append(f"{len(broken)} answers are a spreadsheet's errors, as in case {broken[0]}")
    distinct = {
        case.model_dump_json(exclude={"id", "identity", "columns", "row"}) for case in cases
    }
    if copies := len(cases) - len(distinct):
        notes.append(f"{copies} cases are copies of others, so the interval is too narrow")
    return notes


def template_flag(outcomes: Mapping[str, int], *, expects_calls: bool) -> str | None:
    unread = outcomes.get(parse.UNREADABLE, 0) + outcomes.get(parse.TRUNCATED, 0)
    if 2 * unread > sum(outcomes.values()):
        cause = "most replies are unreadable or truncated"
    elif expects_calls and parse.CALL not in outcomes:
        cause = "the model never made a readable call"
    else:
        return None
    return f"{cause}, so the `template` or `max_tokens` may not suit this model"


def _is_read(score: Score) -> bool:
    return score.outcome not in parse.NOT_READ


def _misses_the_shortlist(case: TextCase) -> bool:
    needed = {call.name for step in case.steps for call in step.calls}
    return case.shortlist is not None and not needed <= set(case.shortlist)
