"""A task of tool calls or questions, with its blind baselines."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pytest_rukh._core.errors import InputError, NotApplicable
from pytest_rukh._core.results.result import Result
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._models.language.cached import NO_PROBABILITIES
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import BfclSettings, TaskSettings, Template
from pytest_rukh._tasks import aggregate
from pytest_rukh._tasks.base import Evidence, LoadedTask
from pytest_rukh._tasks.formats.bfcl import bfcl_passed_over
from pytest_rukh._tasks.formats.case_file import read_case_file
from pytest_rukh._tasks.formats.case_tables import cases_path
from pytest_rukh._tasks.formats.text_case import VIEWS, TextCase, described
from pytest_rukh._tasks.generate import Ask, is_recorded
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.parsing.parse import ParsedReply
from pytest_rukh._tasks.prompts.conversation import Asking
from pytest_rukh._tasks.prompts.examples import Examples, read_examples
from pytest_rukh._tasks.prompts.options import shuffled_options
from pytest_rukh._tasks.scorers.score import ParsedPass
from pytest_rukh._tasks.text.chance import commonest_answer
from pytest_rukh._tasks.text.text_scores import TaskSheets, TextScores


class TextTask(LoadedTask):
    task: TaskSettings
    cases: list[TextCase]

    def __init__(self, name: str, task: TaskSettings, read: Mapping[str, Any]) -> None:
        super().__init__(name, read)
        self.task, self.cases = task, [*map(TextCase.model_validate, read["cases"])]
        self.kind = self.cases[0].kind
        self.calls_tools = self.kind == "tools"
        self._examples = Examples(task, [*map(TextCase.model_validate, read["examples"])])
        self._weighs = self.kind == "choice" and task.choose_by != "letter"
        self._groups = sorted({case.group for case in self.cases if case.group})
        if taken := set(self._groups) & set(aggregate.pass_views(task)):
            cause = f"the category {min(taken)!r} is the name of a score; rename it"
            raise InputError(f"task {name}: {cause}")

    @staticmethod
    def read(_name: str, task: TaskSettings) -> dict[str, Any]:
        path = cases_path(task.path)
        cases, later_ids, answer_is = read_case_file(task, path, task.limit)
        # A few examples may be too few to show whether their answers count from 0.
        answered_alike = task.model_copy(update={"answer_is": answer_is})
        contents = [case.content() for case in cases]
        return {
            "cases": [case.model_dump(exclude_defaults=True) for case in cases],
            "examples": [one.model_dump() for one in read_examples(answered_alike, cases)],
            "fingerprint": digest(contents)[:16],
            "later_ids": later_ids,
            "passed_over": bfcl_passed_over(path) if isinstance(task, BfclSettings) else [],
        }

    def views(self) -> list[str]:
        more = {"tools": VIEWS, "fields": VIEWS, "choice": VIEWS[1:]}.get(self.kind, ())
        return [
            "",
            *aggregate.pass_views(self.task),
            *(() if self._weighs else more),
            *self._groups,
        ]

    def baselines(self) -> Sequence[str]:
        if self.task.scorer or self.task.checks or self.kind == "fields":
            return ()
        if self.kind == "choice":
            return "random", "longest", "first"
        is_an_answer = self.task.compared_as in ("exact", "contains", "number")
        has_answers = is_an_answer and not any(case.checks for case in self.cases)
        return ("frequent",) if self.kind == "tools" or has_answers else ()

    def instrument(self) -> dict[str, Any]:
        task = self.task
        asked: list[object] = [self._weighs, task.retries, task.max_tokens]
        wording = task.model_dump(
            include={"instruction", "shuffle", "passes"}, exclude_defaults=True
        )
        if task.choose_by == "letter_probability":
            wording["choose_by"] = task.choose_by
        if task.few_shot:
            wording["few_shot"] = self._examples.described()
        checked = described(task) | task.model_dump(include={"length_norm"}, exclude_defaults=True)
        if task.checks:
            checked["checks"] = [described(check) for check in task.checks]
        asked += [wording] if wording else []
        return {"judge": parse.JUDGE, "rules": task.rules, "asked": asked, **checked}

    def sampling_for(self, sampling: Sampling) -> Sampling:
        return Sampling() if self._weighs else super().sampling_for(sampling)

    def asker(self, model: ModelUnderTest, sampling: Sampling, template: Template) -> Ask:
        if any(case.images for case in self.cases) and (
            template.raw or not model.context.facts(model.name)["sees_images"]
        ):
            raise NotApplicable("the model cannot see images, or its template is raw text")
        if self._weighs and is_recorded(model):
            raise NotApplicable(NO_PROBABILITIES)
        asking = Asking(self.task, template, self._examples, model.seed, self._shuffles(model))
        return functools.partial(asking.ask, sampling=sampling)

    def score(
        self, model: ModelUnderTest, view: str, sampling: Sampling, template: Template
    ) -> Result:
        shuffle_seed = model.seed if model.shuffled else None
        if model.blind:
            said = [[one] for one in self._blind(model.blind, model)]
            return self._sheets.against(said, shuffle_seed)

        def judged() -> TextScores:
            answers = self.generations(model, sampling, template).answers
            return TextScores(self._sheets, answers, template)

        sheet = self._once("sheet", model, (sampling, template), judged)
        if model.shuffled:
            return self._sheets.against(sheet.said, shuffle_seed)
        return sheet.result(view)

    def judged_again(
        self, _context: RunContext, saved: Sequence[Sequence[Evidence]], template: Template
    ) -> Callable[[str], Result]:
        answers = [[one["replies"] for one in passes] for passes in saved]
        return TextScores(self._sheets, answers, template).result

    @functools.cached_property
    def _sheets(self) -> TaskSheets:
        return TaskSheets(self.task, self.cases, list(self.questions.values()))

    def _shuffles(self, model: ModelUnderTest) -> bool:
        """Whoever recorded generations showed the options as the file has them."""
        return self.task.shuffle and not is_recorded(model)

    def _blind(self, baseline: str, model: ModelUnderTest) -> list[ParsedPass]:
        """A baseline shares its point among the options that it cannot tell apart."""
        if baseline not in self.baselines():
            raise NotApplicable(f"there is no {baseline} baseline for these {self.kind} cases")
        if self.kind == "tools":  # abstaining is the one answer that many cases can share
            return [ParsedPass([ParsedReply(parse.ABSTENTION, [])])] * len(self.cases)
        if self.kind == "answer":
            answer = commonest_answer(self.cases)
            said_to_all = ParsedPass(
                [ParsedReply(parse.ANSWER, answer)], answer, answer, is_blind=True
            )
            return [said_to_all] * len(self.cases)
        said, shuffles = [], self._shuffles(model)
        for case in self.cases:
            options = shuffled_options(case, model.seed) if shuffles else case.options
            if baseline == "longest":
                options = [option for option in options if len(option) == max(map(len, options))]
            chosen = options[:1] if baseline == "first" else list(dict.fromkeys(options))
            said.append(ParsedPass([ParsedReply(parse.ANSWER, chosen)]))
        return said
