"""A task of questions or tool calls.

`read` gives its cases, `ask` puts them to a model, and `judge` parses and scores each reply.
"""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import InputError, NotApplicable
from pytest_rukh._core.files import WESTERN, encoding_of, format_of
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.context import RunContext
from pytest_rukh._models.language.base import NO_PROBABILITIES, LanguageModel, Limits, Reply
from pytest_rukh._suite.model_entries import RecordedSpec
from pytest_rukh._suite.model_spec import ModelSpec
from pytest_rukh._suite.tasks import TaskSettings, Template
from pytest_rukh._tasks.aggregate import Score, ScoredCase
from pytest_rukh._tasks.base import Asking, LoadedTask
from pytest_rukh._tasks.followups import BROKEN, FOLLOWUP, EarlierCheck, over_turns
from pytest_rukh._tasks.formats.bfcl import bfcl_notes
from pytest_rukh._tasks.formats.selection import Selection
from pytest_rukh._tasks.formats.text_case import VIEWS, TextCase, described
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.parsing.parse import ParsedPass, ParsedReply, has_answered, parse_pass
from pytest_rukh._tasks.parsing.plain_text import bare
from pytest_rukh._tasks.prompts.conversation import Conversation, converse, weigh_options
from pytest_rukh._tasks.prompts.instructions import Instructions
from pytest_rukh._tasks.prompts.options import shuffled_options
from pytest_rukh._tasks.prompts.templates import (
    limits_for,
    native_tools,
    opening_messages,
    question_messages,
    solution,
)
from pytest_rukh._tasks.prompts.wording import check_wording, worded
from pytest_rukh._tasks.scorers.labels import label_views
from pytest_rukh._tasks.scorers.score import Scorer
from pytest_rukh._tasks.text.case_reader import (
    CaseReader,
    Examples,
    read_examples,
    stand_in_prompts,
    with_answer_is,
)
from pytest_rukh._tasks.text.chance import Chance, commonest_answer
from pytest_rukh._tasks.text.conventions import check_conventions, notation_of, with_its_match
from pytest_rukh._tasks.text.text_scores import TextScores

# Each is raised with any change to how its cases are asked, parsed or scored.
QUESTIONS_VERSION = 2
TOOLS_VERSION = 2


class TextTask(LoadedTask):
    takes_a_wording = True
    settings: TaskSettings
    cases: list[TextCase]

    def __init__(self, name: str, settings: TaskSettings, read: Mapping[str, Any]) -> None:
        super().__init__(name, settings, read)
        self.cases = [*map(TextCase.model_validate, read["cases"])]
        self.categories = sorted({case.group for case in self.cases if case.group})
        self.kind = self.cases[0].kind
        self.calls_tools = self.kind == "tools"
        self.weighs = self.kind == "choice" and settings.choose_by != "letter"
        self.shard_cases *= 8 if self.weighs else 1  # each is quick, and they share their examples
        self.version = TOOLS_VERSION if self.calls_tools else QUESTIONS_VERSION
        self._examples = Examples(settings, [*map(TextCase.model_validate, read["examples"])])
        self._unworded: str | None = read["unworded"]
        turns = [turn for case in self.cases for turn in case.turns]
        self._has_followups = len(turns) > len(self.cases)
        self._rules = with_its_match(settings, turns)
        self._instructions = Instructions(self._rules, self.cases)
        commas = self._instructions.may_write_decimal_commas
        self._scorer = Scorer(self._rules, notation_of(settings, turns, may_use_commas=commas))
        self._ends_with_its_answer = all(turn.has_one_answer for turn in turns)
        self._has_images = any(case.images for case in self.cases)

    @classmethod
    def read(cls, name: str, settings: TaskSettings) -> dict[str, Any]:
        path = cls.locate(settings.path)
        chosen = Selection(settings, path)
        if "options" in chosen.entries[0]:
            settings = with_answer_is(settings, [*chosen.entries, *chosen.ahead])
        unworded = stand_in_prompts(chosen.entries)
        cases = chosen.usable(CaseReader(settings, path).case)
        if settings.wording is not None:
            check_wording(settings.wording, cases, f"tasks.{name}.wording")
            cases = [worded(case, settings.wording) for case in cases]
        check_conventions(settings, [turn for case in cases for turn in case.turns], path)
        is_bfcl = settings.format == "bfcl"
        chosen.notes += bfcl_notes(path) if is_bfcl else _encoding_notes(settings, path)
        examples = read_examples(settings, cases, has_prompts=not unworded)
        return {
            "cases": [case.model_dump(exclude_defaults=True) for case in cases],
            "examples": [one.model_dump() for one in examples],
            "fingerprint": digest([case.content() for case in cases])[:16],
            "unworded": None if settings.wording else unworded,
            **chosen.summary(),
        }

    def check_models(self, models: Mapping[str, ModelSpec]) -> None:
        for name, spec in models.items():
            if (wording := spec.wording_for(self.name)) is not None:
                place = f"the wording of {name} for task {self.name}"
                check_wording(wording, self.cases, place)
            elif self._unworded and not (isinstance(spec, RecordedSpec) and len(models) > 1):
                raise InputError(self._unworded)

    def ask(
        self, model: LanguageModel, cases: Sequence[TextCase], asking: Asking
    ) -> list[list[Reply]]:
        """Each case's replies, one for each step that it reached."""
        if self._has_images and (asking.template.raw or not asking.model.facts["sees_images"]):
            raise NotApplicable("the model cannot see images, or its template is raw text")
        if self.weighs and asking.is_recorded:
            raise NotApplicable(NO_PROBABILITIES)
        talks = [self._conversation(case, asking) for case in cases]
        if self.weighs:
            by_letter = self.settings.choose_by == "letter_probability"
            weigh_options(model, talks, asking.template, by_letter=by_letter)
        else:
            converse(model, talks, asking.sampling, self._limits(asking.template))
        for talk in talks:
            if talk.case.document:
                talk.replies[0]["document_tokens"] = model.count_tokens(talk.case.document)
        return [talk.replies for talk in talks]

    def judge(
        self, _context: RunContext, answers: Sequence[Any], template: Template, _replica: int = 0
    ) -> TextScores:
        parsed_cases, scored_cases = [], []
        for case, passes in zip(self.cases, answers, strict=True):
            parsed, scores = [], []
            for replies in passes:
                first_turn = replies[:1] if case.followups else replies
                parsed.append(parse_pass(case, first_turn, self._rules, template))
                score = self._scorer.score(case, parsed[-1])
                if case.followups:
                    score = self._with_later_turns(case, score, replies, template)
                scores.append(score._replace(shown={"replies": replies, **score.shown}))
            posed = _posed(case, passes[0][0], template, self.settings.labels)
            parsed_cases.append(parsed)
            scored_cases.append(self._unscored(case, parsed)._replace(scores=scores, posed=posed))
        return TextScores(self._scorer, scored_cases, self.cases, parsed_cases, template)

    def instrument(self) -> dict[str, Any]:
        settings = self.settings
        keys = {"retries", "max_tokens", "instruction", "shuffle", "passes", "length_norm"}
        keys |= {"labels", "field_types", "day_first", "wording"}
        found = {"rules": settings.rules} | described(settings)
        found |= settings.model_dump(include=keys, exclude_defaults=True)
        if self.weighs:
            found["choose_by"] = settings.choose_by
        if settings.few_shot:
            found["few_shot"] = self._examples.described()
        if settings.checks:
            found["checks"] = [described(check) for check in settings.checks]
        return found

    def own_views(self) -> Sequence[str]:
        usual = {"tools": VIEWS, "fields": VIEWS, "choice": () if self.weighs else VIEWS[1:]}
        names = () if self._rules.scorer else (name for case in self.cases for name in case.fields)
        fields = [f"field.{name}" for name in dict.fromkeys(names)]
        later = [FOLLOWUP] if self._has_followups else []
        later += [BROKEN] if any(one.keeps for c in self.cases for one in c.followups) else []
        return [*usual.get(self.kind, ()), *fields, *label_views(self.settings.labels), *later]

    def baselines(self) -> Sequence[str] | None:
        settings = self.settings
        if self._has_followups:
            return None
        if settings.scorer or settings.checks or self.kind == "fields":
            return ()
        if self.kind == "choice":
            return "random", "longest", "first"
        is_an_answer = settings.compared_as not in ("regex", "json_schema")
        has_answers = is_an_answer and not any(case.checks for case in self.cases)
        return ("frequent",) if self.kind == "tools" or has_answers else ()

    def blind(self, asking: Asking) -> TextScores:
        if (baseline := str(asking.model.blind)) not in (self.baselines() or ()):
            raise NotApplicable(f"there is no {baseline} baseline for these {self.kind} cases")
        if self.kind == "choice":
            parsed = [[_blind_choice(baseline, self._order(case, asking))] for case in self.cases]
        elif self.kind == "tools":  # abstaining is the one answer that many cases can share
            parsed = [[ParsedPass([ParsedReply(parse.ABSTENTION, [])])]] * len(self.cases)
        else:
            answer = commonest_answer(self.cases)
            given = ParsedPass([ParsedReply(parse.ANSWER, answer)], answer, answer, is_blind=True)
            parsed = [[given]] * len(self.cases)
        unscored = list(map(self._unscored, self.cases, parsed))
        return TextScores(self._scorer, unscored, self.cases, parsed, asking.template)

    def _with_later_turns(
        self, case: TextCase, first: Score, replies: Sequence[Reply], template: Template
    ) -> Score:
        def score(turn: TextCase, reply: Reply) -> Score:
            return self._scorer.score(turn, parse_pass(turn, [reply], self._rules, template))

        reached, kept = [first], [list[EarlierCheck]()]
        for turn, reply in zip(case.followups, replies[1:], strict=False):
            own, earlier = score(turn, reply), []
            if turn.keeps and own.outcome not in parse.UNDELIVERED:
                for at, then in enumerate(reached):
                    earlier += _kept_checks(at, then, score(case.turns[at], reply), turn.keeps)
            reached.append(own)
            kept.append(earlier)
        return over_turns(reached, kept, len(case.turns))

    def _order(self, case: TextCase, asking: Asking) -> list[str]:
        """The options as they are shown. Recorded generations saw them in the file's order."""
        shuffles = case.options and self.settings.shuffle and not asking.is_recorded
        return shuffled_options(case, asking.model.seed) if shuffles else case.options

    def _conversation(self, case: TextCase, asking: Asking) -> Conversation:
        settings, template = self.settings, asking.template
        wording = asking.spec.wording_for(self.name)
        # Options that are weighed by their text are not shown.
        lists_options = settings.choose_by != "log_probability"
        solved = [
            (worded(example, wording), self._order(example, asking) if lists_options else [])
            for example in self._examples.before(case)
        ]
        options = self._order(case, asking)
        shown = options if lists_options else []
        limit = settings.max_tokens or template.max_tokens

        usual = functools.partial(
            self._instructions.after, max_tokens=limit, lists_options=lists_options
        )
        # A wording is the whole prompt, and gets no sentence of ours.
        is_worded = settings.wording or wording
        instruction = (lambda _case: settings.instruction or "") if is_worded else usual
        messages = opening_messages(worded(case, wording), template, shown, instruction, solved)
        later = [question_messages(turn, [], usual(turn)) for turn in case.followups]
        seed = asking.model.seed
        return Conversation(case, messages, template, seed, options, settings.retries, later)

    def _limits(self, template: Template) -> Limits:
        limits = limits_for(template, self.settings.max_tokens)
        if template.raw and "stop" not in template.model_fields_set and self._examples.solved:
            # What ends each example's answer ends this one too.
            ending = template.raw.assistant.partition("{text}")[2]
            answers = (solution(example, []) for example in self._examples.solved)
            if "\n" in ending and not any(ending in answer for answer in answers):
                limits = limits._replace(stop=(*limits.stop, ending))
        if limits.open_ended and self._ends_with_its_answer:
            return limits._replace(enough=functools.partial(has_answered, template.reasoning))
        return limits

    def _unscored(self, case: TextCase, parsed: Sequence[ParsedPass]) -> ScoredCase:
        labels = {"category": case.group, "question": self.questions[case.id]}
        chance = functools.partial(self._chance.of, case, parsed)
        return ScoredCase(case.id, [], labels, chance=chance if self._chance.has_targets else None)

    @functools.cached_property
    def _chance(self) -> Chance:
        return Chance(self.cases, self._scorer)


def _kept_checks(turn: int, then: Score, now: Score, keeps: Sequence[str]) -> list[EarlierCheck]:
    """An earlier turn's checks that a later one ``keeps``, as they were then and are now."""

    def checks_in(score: Score) -> Any:
        return score.shown.get("checks", [{"name": "the answer", "passed": score.value == 1}])

    holding = {number for number, check in enumerate(checks_in(now)) if check["passed"]}
    return [
        EarlierCheck(turn, number, check["name"], check["passed"], number in holding)
        for number, check in enumerate(checks_in(then))
        if check["name"] in keeps or "all" in keeps
    ]


def _encoding_notes(settings: TaskSettings, path: Path) -> list[str]:
    is_text = path.is_file() and format_of(path) not in (".xlsx", ".xlsm", ".parquet")
    if settings.encoding or not is_text or encoding_of(path) != WESTERN:
        return []
    return ["its file is not UTF-8, and was read as Western European; `encoding` names another"]


def _posed(case: TextCase, first: Reply, template: Template, labels: list[str]) -> dict[str, Any]:
    """What a case's record says of how it was asked, and of its right answer."""
    prompt = first["prompt"]
    has_system = isinstance(prompt, list) and prompt[0]["role"] == "system"
    posed = {
        "expected": case.expected if not case.followups else _expected_by_turn(case),
        "system": has_system and prompt[0]["content"],
        "tools": [tool["function"] for tool in native_tools(case, template)],
        "images": [image.file for image in case.images],
        "columns": case.columns,
        "label": next((one for one in labels if bare(one) == bare(case.accept[0])), None),
    }
    return {key: value for key, value in posed.items() if value}


def _expected_by_turn(case: TextCase) -> dict[str, Any]:
    return {f"turn {n}": turn.expected for n, turn in enumerate(case.turns, 1) if turn.expected}


def _blind_choice(baseline: str, options: list[str]) -> ParsedPass:
    """A blind baseline's choice. It shares its point among options that it cannot tell apart."""
    if baseline == "longest":
        options = [option for option in options if len(option) == max(map(len, options))]
    chosen = options[:1] if baseline == "first" else list(dict.fromkeys(options))
    return ParsedPass([ParsedReply(parse.ANSWER, chosen)])
