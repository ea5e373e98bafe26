"""What a task's answers show of how it is written: as numbers, with a decimal comma, day first."""

import re
from collections.abc import Sequence

from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._suite.secrets import texts_in
from pytest_rukh._suite.tasks import TaskSettings
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing.quantities import DECIMAL_COMMA, Notation, one_number, plain_number
from pytest_rukh._tasks.scorers.field_values import dates_in
from pytest_rukh._tasks.scorers.matching import wanted_number

_HAS_A_COMMA = re.compile(r"\d,(\d\d?|\d{4,})\D*$")
_HAS_A_POINT = re.compile(r"\d\.(\d\d?|\d{4,})\D*$")


def with_its_match(task: TaskSettings, cases: Sequence[TextCase]) -> TaskSettings:
    """The task with `match: number`, if it names no check and every answer is a number."""
    is_open = not names_a_check(task) and cases[0].kind == "answer"
    if is_open and all(is_a_number(one) for case in cases for one in case.accept or [""]):
        return task.model_copy(update={"match": "number"})
    return task


def names_a_check(task: TaskSettings) -> bool:
    return any((task.match, task.scorer, task.checks, task.labels, task.json_schema is not None))


def is_a_number(answer: str) -> bool:
    """Whether it is a number, and no month such as 3/2026, code such as 1E5, or ledger's (6)."""
    is_a_code = re.search(r"^\d+[eE]\d|\d[_k]\b|\d{16}|^\+|/\d{4}", answer)
    return bool(plain_number(answer) and wanted_number(answer)) and not is_a_code


def check_conventions(task: TaskSettings, cases: Sequence[TextCase], place: object) -> None:
    """Refuses settings that do not fit the answers. ``task`` is as the user gave it."""
    names = {name for case in cases for name in case.fields}
    if unknown := min(task.field_types.keys() - names, default=None):
        raise InputError(f"{place}: `field_types` names {unknown!r}; {suggest(unknown, names)}")
    needs_numbers = (task.tolerance or task.decimal_comma) and not names
    if needs_numbers and with_its_match(task, cases).match != "number":
        advice = "every answer must be a number, or the task needs `match: number`"
        raise InputError(f"{place}: for `tolerance` and `decimal_comma`, {advice}")
    if task.match != "number" or "decimal_comma" in task.model_fields_set:
        return
    answers = [(case.id, one) for case in cases if not case.typed_number for one in case.accept]
    if any(_HAS_A_COMMA.search(answer) for _, answer in answers):
        for name, answer in answers:
            if (number := one_number(answer)) and len(set(number.values)) > 1:
                advice = "since others have a decimal comma; set `decimal_comma` to true or false"
                raise InputError(f"{place}: case {name}'s answer {answer!r} is ambiguous, {advice}")


def notation_of(task: TaskSettings, cases: Sequence[TextCase], *, may_use_commas: bool) -> Notation:
    """How to read 1.200: as the other answers show, or either way in a language like Spanish."""
    texts = [one for case in cases if not case.typed_number for one in case.accept]
    texts += [text for case in cases for text in texts_in(case.fields)]
    commas = any(_HAS_A_COMMA.search(text) and plain_number(text) for text in texts)
    points = any(_HAS_A_POINT.search(text) and plain_number(text) for text in texts)
    either = (1, 0) if commas or may_use_commas else (0,)
    notation = Notation((int(commas),) if commas != points else either, either)
    if "decimal_comma" in task.model_fields_set:
        notation = DECIMAL_COMMA if task.decimal_comma else Notation()
    is_month_first = task.day_first is None and any(map(_is_month_first, texts))
    return notation._replace(day_first=task.day_first is not False and not is_month_first)


def _is_month_first(text: str) -> bool:
    """Whether it is a date that can only have its month first, such as 12/25/2026."""
    found = re.match(r"\d\d?[./-](\d\d)[./-]", text)
    return bool(found and int(found[1]) > 12 and dates_in(text, day_first=False))
