"""Checking a reply's text: extracting its answer, matching that, and weighing several checks."""

import difflib
import functools
import json
import logging
import numbers
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypedDict

from pytest_rukh._core.errors import InputError, MeasurementError, first_line, import_extra
from pytest_rukh._models.language.reasoning import last_box
from pytest_rukh._suite.checks import Check, Matching
from pytest_rukh._suite.tasks import TaskSettings
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing.final_answer import short_answer, takes_back
from pytest_rukh._tasks.parsing.final_number import WITHDRAWN, final_number
from pytest_rukh._tasks.parsing.parse import extracted
from pytest_rukh._tasks.parsing.plain_text import bare, contains, plain
from pytest_rukh._tasks.parsing.quantities import (
    DECIMAL_COMMA,
    Notation,
    Number,
    is_same,
    one_number,
    plain_number,
    values_in,
    without_markup,
)
from pytest_rukh._tasks.scorers.answers_and_calls import answer_fault
from pytest_rukh._user_code.loading import guarded, load
from pytest_rukh._user_code.patterns import checked_pattern, matches_of

NOTHING_EXTRACTED = "nothing to extract"
_RIGHT = ""  # all the spellings of the right answer vote together


class CheckResult(NamedTuple):
    """One check's credit. ``answer`` is what it read, in a form that equal answers share."""

    credit: float
    fault: str | None = None
    answer: str | None = None


_DECIMAL_COMMA = re.compile(r"(?<![\d.,])(\d+(?:\.\d{3})*)(?:,|\{,\})(\d\d?)(?!\d|[.,]\d)")


class CheckRecord(TypedDict):
    name: str
    weight: float
    passed: bool
    fault: str | None
    credit: float
    required: bool
    rule: dict[str, Any]


def checks_of(case: TextCase, task: TaskSettings) -> list[Check]:
    """The checks that judge a case. Empty where the usual rule of its kind decides."""
    if case.checks or task.checks:
        return [*case.checks, *task.checks]
    if task.scorer or task.compared_as != "exact":
        return [Check.model_construct(**{key: getattr(task, key) for key in Matching.model_fields})]
    return []


def check_usable(case: TextCase, task: TaskSettings) -> None:
    """Refuses a case that the task cannot judge. A ValueError is a fault in its columns."""
    if case.kind != "answer" and (task.match or task.checks or task.json_schema is not None):
        raise InputError(f"`match` and `checks` are for short answers, not for {case.kind} cases")
    is_weighed = case.kind == "choice" and task.choose_by != "letter"
    if (case.kind == "tools" and task.extract) or (is_weighed and (task.extract or task.scorer)):
        raise InputError("`extract` and `scorer` read text, and this task's replies have none")
    if task.labels and case.kind != "answer":
        raise InputError(f"`labels` are for short answers, not for {case.kind} cases")
    if task.labels and case.accept and bare(case.accept[0]) not in map(bare, task.labels):
        raise ValueError(f"its answer {case.accept[0][:60]!r} is none of the task's `labels`")
    checks = checks_of(case, task)
    if case.kind == "answer" and not checks and not case.accept:
        named = "`accept: NAME`, or `fields: [NAME, NAME]`"
        kinds = "calls, steps, options, accept, fields and checks"
        raise ValueError(
            f"it has no answer: add {named} to `columns`, or give exactly one of {kinds}"
        )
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
        elif check.match == "number" and wanted_number(answer) is None:
            raise ValueError(f"the answer {answer[:60]!r} is not one plain number")
        elif check.match == "math" and not _as_math(f"${answer.strip('$ ')}$"):
            raise ValueError(f"the answer {answer[:60]!r} cannot be read as mathematics")


def holds_answer(text: str, answer: str) -> bool:
    """Whether it has the answer as words or as a number: 1503 is in "That is $1,503.00"."""
    if answer.strip() and contains(text, answer):
        return True
    if re.search(r"[^\W\d]", answer) or (wanted := wanted_number(answer)) is None:
        return False
    return wanted.values[0] in values_in(without_markup(text[-2000:]))


def earned(checks: Sequence[Check], results: Sequence[CheckResult]) -> float:
    """The weighted mean of the checks' credit, or nothing if a required one fails."""
    pairs = list(zip(checks, results, strict=True))
    if any(check.required and result.credit < 1 for check, result in pairs):
        return 0.0
    total = sum(check.weight * result.credit for check, result in pairs)
    return total / sum(check.weight for check in checks)


def check_records(checks: Sequence[Check], results: Sequence[CheckResult]) -> list[CheckRecord]:
    return [
        CheckRecord(
            name=check.name or f"check {number}",
            weight=check.weight,
            passed=result.credit == 1,
            fault=result.fault,
            credit=result.credit,
            required=check.required,
            rule=_rule_of(check),
        )
        for number, (check, result) in enumerate(zip(checks, results, strict=True), 1)
    ]


def first_failed(records: Sequence[CheckRecord]) -> str:
    """The fault of a reply that did not pass all of its checks."""
    return next(f"failed check: {record['name']}" for record in records if not record["passed"])


def _rule_of(check: Check) -> dict[str, Any]:
    """A check as it was written, with a scorer's name and not its place."""
    rule = check.model_dump(exclude_defaults=True, exclude={"name", "weight", "required"})
    if "equals" in check.model_fields_set:  # null is its default, and also a value to ask for
        rule.setdefault("equals", None)
    return rule | {"scorer": check.scorer.rpartition(":")[2]} if check.scorer else rule


def negated(outcome: CheckResult) -> CheckResult:
    return CheckResult(1 - outcome.credit, "holds what must be absent" if outcome.credit else None)


class Checker:
    """Runs a check on a reply. It loads each of the user's scorers once."""

    def __init__(self, timeout_s: float, notation: Notation | None = None) -> None:
        self._timeout_s, self._notation = timeout_s, notation or Notation()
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
        elif check.match == "number":
            notation = DECIMAL_COMMA if check.decimal_comma else self._notation
            outcome = _number_outcome(check, case, text, notation)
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
    if check.match == "math":
        return _math_outcome(accept, f"${text.strip('$ ')}$" if check.extract else text)
    if check.compared_as == "json_schema":
        schemas = accept if check.json_schema is None else [json.dumps(check.json_schema)]
        return _schema_outcome(schemas, text)
    if check.compared_as == "exact":
        if (line := short_answer(text)) is None:
            return CheckResult(0, WITHDRAWN)
        fault = answer_fault(accept, line)
        return CheckResult(float(not fault), fault, line)
    if check.compared_as == "contains":
        found = any(contains(text, answer) for answer in accept)
    elif check.compared_as == "regex":
        found = any(matches_of(pattern, text) for pattern in accept)
    else:
        raise NotImplementedError(f"`match: {check.match}` has no rule")
    answer = plain(text) if check.extract else None
    return CheckResult(float(found), None if found else "wrong answer", answer)


@functools.lru_cache(maxsize=1 << 16)
def wanted_number(answer: str) -> Number | None:
    """An answer's number. None for a sheet's (6) and 6-, which may be negative, and #DIV/0!."""
    answer = answer.rpartition("####")[2].strip()
    if re.search(r"[.,]\d\d\D*[)-]$", answer):  # with cents, it is a ledger's negative amount
        return plain_number(answer)
    if re.match(r"#|\D*\(\W*\d", answer) or answer.endswith("-"):
        return None
    return one_number(answer)


def _number_outcome(check: Check, case: TextCase, text: str, notation: Notation) -> CheckResult:
    given = final_number(text, case.last_question, is_extracted=bool(check.extract))
    if isinstance(given, str):
        return CheckResult(0, given)
    vote = str(given.values[notation.replies[0]])
    if case.typed_number and not check.accept:
        notation = notation._replace(answers=(0,))
    for wanted in filter(None, map(wanted_number, check.accept or case.accept)):
        if is_same(wanted, given, notation, check.tolerance):
            return CheckResult(1.0, None, vote if check.tolerance else _RIGHT)
    return CheckResult(0.0, "wrong answer", vote)


def _seconds_for_math() -> int | None:
    """math-verify limits its time with an alarm, which only the main thread can set."""
    return 5 if threading.current_thread() is threading.main_thread() else None


@functools.lru_cache(maxsize=4096)
def _as_math(text: str) -> list[Any]:
    math_verify = import_extra("math_verify", "math")
    logging.getLogger("math_verify").setLevel(logging.CRITICAL)  # its warnings quote the text
    return list(math_verify.parse(text, parsing_timeout=_seconds_for_math()))


def _math_outcome(accept: Sequence[str], text: str) -> CheckResult:
    box = last_box(text)
    if box and takes_back(text[box.end() :], box[1]):
        text = text[box.end() :]
    # In plain words math-verify takes the last number, even from "5 or 6" and "It is not 5".
    is_plain = re.search(r"\d", text) and not re.search(r"[\\$]", text)
    if is_plain and all(map(plain_number, accept)) and isinstance(fault := final_number(text), str):
        return CheckResult(0, fault)
    if all(re.fullmatch(r"-?\d+\.\d+", answer) for answer in accept):
        text = _DECIMAL_COMMA.sub(lambda found: f"{found[1].replace('.', '')}.{found[2]}", text)
    if not (given := _as_math(text) or _as_math(f"${text.strip('$. ')}$")):
        return CheckResult(0, "no answer")
    verify = import_extra("math_verify", "math").verify
    for answer in accept:
        wanted = _as_math(f"${answer.strip('$ ')}$")
        if verify(wanted, given, timeout_seconds=_seconds_for_math()):
            return CheckResult(1.0, None, _RIGHT)
    return CheckResult(0.0, "wrong answer", str(given[-1]))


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
