"""Checking a reply's text: extracting its answer, matching that, and weighing several checks."""

import difflib
import functools
import json
import numbers
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypedDict

from pytest_rukh._core.errors import InputError, MeasurementError, first_line
from pytest_rukh._models.language.reasoning import last_box, withdraws
from pytest_rukh._suite.checks import Check, Matching
from pytest_rukh._suite.tasks import TaskSettings
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing.parse import extracted
from pytest_rukh._tasks.parsing.plain_text import contains, plain
from pytest_rukh._tasks.parsing.quantities import is_close, numbers_in, the_number, without_markup
from pytest_rukh._tasks.scorers.values import answer_fault
from pytest_rukh._user_code.loading import guarded, load
from pytest_rukh._user_code.patterns import checked_pattern, matches_of

NOTHING_EXTRACTED = "nothing to extract"
_HEDGE = re.compile(r"\W*(or|to)\W*|\s*[-–]\s*")
_RANGE = re.compile(r"\bbetween \W*\Z", re.IGNORECASE)
_DENIED = re.compile(r"(?:\bnot|n['’]t) [$€£¥₹*]*\Z")
_REMARK = re.compile(r"\d[^\d\n(]*?( \((?!or\b)[^()\n]*\)\W*)\Z")


class CheckResult(NamedTuple):
    """One check's credit. ``answer`` is what it read, in a form that equal answers share."""

    credit: float
    fault: str | None = None
    answer: str | None = None


class CheckRecord(TypedDict):
    name: str
    weight: float
    passed: bool
    fault: str | None
    credit: float


def checks_of(case: TextCase, task: TaskSettings) -> list[Check]:
    """No checks, where the usual rule of the case's kind decides."""
    if case.checks or task.checks:
        return [*case.checks, *task.checks]
    if task.scorer or task.compared_as != "exact":
        return [Check.model_construct(**{key: getattr(task, key) for key in Matching.model_fields})]
    return []


def check_usable(case: TextCase, task: TaskSettings) -> None:
    """Before anything is asked. A ValueError is a fault in the case's columns."""
    if case.kind != "answer" and (task.match or task.checks or task.json_schema is not None):
        raise InputError(f"`match` and `checks` are for short answers, not for {case.kind} cases")
    is_weighed = case.kind == "choice" and task.choose_by != "letter"
    if (case.kind == "tools" and task.extract) or (is_weighed and (task.extract or task.scorer)):
        raise InputError("`extract` and `scorer` read text, and this task's replies have none")
    checks = checks_of(case, task)
    if case.kind == "answer" and not checks and not case.accept:
        kinds = "calls, steps, options, accept, fields and checks"
        raise ValueError(f"it has no answer: give exactly one of {kinds}, or name it in `columns`")
    if case.accept and checks and all(check.accept and not check.scorer for check in checks):
        advice = "add one without its own `accept`, such as `{match: exact}`"
        raise InputError(f"no check compares the reply with this case's answer; {advice}")
    check_weights(checks)
    for check in checks:
        check_rule(check, check.accept or case.accept)


def check_weights(checks: Sequence[Check]) -> None:
    if checks and not sum(check.weight for check in checks):
        raise InputError("all of its checks have the weight 0")


def check_rule(check: Check, accept: Sequence[str]) -> None:
    if check.scorer:
        return
    if check.json_schema is None and not accept:
        raise ValueError(f"it has nothing to `accept` for `match: {check.compared_as}`")
    if check.json_schema is not None:
        _validator(json.dumps(check.json_schema))
        return
    for answer in accept:
        if check.compared_as == "regex":
            checked_pattern(answer)
        elif check.compared_as == "json_schema":
            _validator(answer)
        elif check.compared_as == "contains" and not answer.strip():
            raise ValueError("every reply contains the empty answer")
        elif check.match == "number" and _wanted_number(answer, check.decimal_comma) is None:
            raise ValueError(f"the answer {answer[:60]!r} is not one plain number")


def holds_answer(text: str, answer: str) -> bool:
    """As words, or as the same number: 1503 is in "That is $1,503.00"."""
    if answer.strip() and contains(text, answer):
        return True
    if re.search(r"[^\W\d]", answer) or (wanted := _wanted_number(answer, False)) is None:
        return False
    return any(number.value == wanted for number in numbers_in(without_markup(text)))


def weighed(
    checks: Sequence[Check], outcomes: Sequence[CheckResult]
) -> tuple[float, list[CheckRecord]]:
    records = [
        CheckRecord(
            name=check.name or f"check {number}",
            weight=check.weight,
            passed=outcome.credit == 1,
            fault=outcome.fault,
            credit=outcome.credit,
        )
        for number, (check, outcome) in enumerate(zip(checks, outcomes, strict=True), 1)
    ]
    pairs = list(zip(checks, records, strict=True))
    if any(check.required and not record["passed"] for check, record in pairs):
        return 0.0, records
    earned = sum(record["weight"] * record["credit"] for record in records)
    return earned / sum(check.weight for check in checks), records


def negated(outcome: CheckResult) -> CheckResult:
    return CheckResult(1 - outcome.credit, "holds what must be absent" if outcome.credit else None)


class Checker:
    """Loads each scorer once."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._load: Callable[[str], Any] = functools.cache(load)

    def run(self, check: Check, case: TextCase, reply: str) -> CheckResult:
        if (text := extracted(reply, check.extract)) is None:
            outcome = CheckResult(0, NOTHING_EXTRACTED)
        elif check.scorer:
            outcome = self.scored(check.scorer, case.id, case.source, text)
            outcome = outcome._replace(answer=plain(text) if check.extract else None)
        elif check.compared_as == "json_schema":  # whose patterns are a library's to match
            what = f"on case {case.id}, the JSON schema"
            match = functools.partial(_matched, check, case, text)
            outcome = guarded(match, what, self._timeout_s, passing=(MeasurementError,))
        else:
            outcome = _matched(check, case, text)
        return negated(outcome) if check.absent else outcome

    def scored(self, scorer: str, case_id: str, source: Any, reply: Any) -> CheckResult:
        grade, name = self._load(scorer), scorer.rpartition(":")[2]
        copy = json.loads(json.dumps(source))  # which it may change
        what = f"on case {case_id}, the scorer {name}"
        credit = guarded(lambda: grade(copy, reply), what, self._timeout_s)
        credit = credit.item() if hasattr(credit, "item") else credit  # NumPy's and torch's
        if not isinstance(credit, numbers.Real) or not 0 <= float(credit) <= 1:
            raise MeasurementError(
                f"on case {case_id}, the scorer {name} gave {credit!r:.60}, and not 0 to 1"
            )
        return CheckResult(float(credit), None if credit == 1 else f"scorer: {float(credit):g}")


def _matched(check: Check, case: TextCase, text: str) -> CheckResult:
    accept = check.accept or case.accept
    if check.compared_as == "number":
        return _number_outcome(check, accept, text)
    if check.compared_as == "json_schema":
        schemas = accept if check.json_schema is None else [json.dumps(check.json_schema)]
        return _schema_outcome(schemas, text)
    if check.compared_as == "exact":
        line = text.strip().partition("\n")[0].strip()
        fault = answer_fault(accept, line)
        return CheckResult(float(not fault), fault, line)
    if check.compared_as == "contains":
        found = any(contains(text, answer) for answer in accept)
    else:
        found = any(matches_of(pattern, text) for pattern in accept)
    answer = plain(text) if check.extract else None
    return CheckResult(float(found), None if found else "wrong answer", answer)


@functools.lru_cache(maxsize=1 << 16)
def _wanted_number(answer: str, decimal_comma: bool) -> Fraction | None:
    """None also for a spreadsheet's (6) and 6-, which may be negative, and for its #DIV/0!."""
    answer = answer.rpartition("####")[2].strip()
    if re.match(r"#|\D*\(\W*\d", answer) or answer.endswith("-"):
        return None
    return the_number(answer, decimal_comma=decimal_comma)


def _final_part(text: str) -> str:
    """A boxed answer outranks the working that follows it, and any answer its bracketed remark."""
    if (box := last_box(text)) and not withdraws(text[box.end() :], comes_next=False):
        return box[1]
    remark = _REMARK.search(text[-200:])
    return text.removesuffix(remark[1]) if remark else text


def _number_outcome(check: Check, accept: Sequence[str], text: str) -> CheckResult:
    """What was extracted must be one number. Of a whole reply, the last one counts."""
    text = without_markup(_final_part(text))
    found = numbers_in(text, decimal_comma=check.decimal_comma)
    found = [one for one in found if not _DENIED.search(text, max(0, one.start - 8), one.start)]
    if not found or (given := found[-1].value) is None:
        return CheckResult(0, "no number")
    if withdraws(text[found[-1].end :], comes_next=False):
        return CheckResult(0, "withdrawn")
    if others := [number for number in found if number.value != given]:
        between = text[others[-1].end : found[-1].start]
        is_a_range = "and" in between.split()[:2] and _RANGE.search(text[: others[-1].start])
        if check.extract or is_a_range or _HEDGE.fullmatch(between):
            return CheckResult(0, "several numbers")
    wanted = (_wanted_number(answer, check.decimal_comma) for answer in accept)
    right = any(one is not None and is_close(given, one, check.tolerance) for one in wanted)
    return CheckResult(float(right), None if right else "wrong answer", str(given))


@functools.lru_cache(maxsize=1024)
def _validator(schema_text: str) -> Any:
    import jsonschema
    import referencing

    try:
        schema = json.loads(schema_text)
        kind = jsonschema.validators.validator_for(schema)
        kind.check_schema(schema)
    except (ValueError, TypeError, jsonschema.SchemaError) as error:
        raise InputError(f"not a JSON schema: {first_line(error)}") from None
    _refuse_misspelt_keywords(schema, list(kind.VALIDATORS))
    return kind(schema, registry=referencing.Registry())  # an empty registry fetches no $ref


def _refuse_misspelt_keywords(schema: Any, known: list[str]) -> None:
    """JSON Schema ignores a keyword that it does not know, so ``requried`` would pass anything."""
    if not isinstance(schema, dict):
        return
    for key in schema.keys() - {*known, "minContains", "maxContains"}:
        if near := difflib.get_close_matches(key, known, n=1, cutoff=0.8):
            raise InputError(f"a JSON schema has no keyword {key!r}; did you mean {near[0]!r}?")
    for inner in (schema.get("items"), *schema.get("properties", {}).values()):
        _refuse_misspelt_keywords(inner, known)


def _schema_outcome(schemas: Sequence[str], text: str) -> CheckResult:
    import referencing.exceptions

    fenced = re.fullmatch(r"```(?:json)?(.*)```", text.strip(), re.DOTALL)
    try:
        value = json.loads(fenced[1] if fenced else text, parse_constant=int)  # NaN is no JSON
        errors = [next(_validator(schema).iter_errors(value), None) for schema in schemas]
    except (ValueError, RecursionError):
        return CheckResult(0, "not JSON")
    except referencing.exceptions.Unresolvable as error:
        raise MeasurementError(f"a JSON schema refers outside itself: {error}") from None
    answer = json.dumps(value, sort_keys=True)
    if errors[0] is None or None in errors:
        return CheckResult(1, None, answer)
    return CheckResult(0, f"against the schema: {errors[0].message[:200]}", answer)
