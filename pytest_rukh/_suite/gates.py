"""Gate rules: ``>= 0.99``, ``low >= 99%``, ``no flag``, ``no regression``, joined by ``and``.

``exempt`` stands alone: the metric is not judged, by a threshold or against a baseline.
"""

import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal

NO_FLAG, NO_REGRESSION, EXEMPT = "no flag", "no regression", "exempt"
_WORDS = (NO_FLAG, NO_REGRESSION)
_COMPARE = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_THRESHOLD = re.compile(
    r"(?:(low|high) ?)?(>=|<=|>|<) ?([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?) ?(%?)", re.ASCII
)


@dataclass(frozen=True)
class Threshold:
    end: str
    sign: str
    number: float

    @property
    def wants_higher(self) -> bool:
        return self.sign[0] == ">"

    def holds(self, value: float | None, low: float | None, high: float | None) -> bool:
        """Whether a result passes. One that is only a bound passes when the bound does."""
        judged = {"value": value, "low": low, "high": high}[self.end]
        if self.end == "value" and value is None:
            judged = low if self.wants_higher else high
        return judged is not None and bool(_COMPARE[self.sign](judged, self.number))


@dataclass(frozen=True)
class Rule:
    thresholds: tuple[Threshold, ...]
    no_flag: bool
    no_regression: bool

    @classmethod
    def parse(cls, text: str) -> "Rule":
        clauses, thresholds = _clauses(text), []
        for clause in clauses:
            if found := _THRESHOLD.fullmatch(clause):
                number = Decimal(found[3]) / (100 if found[4] else 1)
                thresholds.append(Threshold(found[1] or "value", found[2], float(number)))
            elif clause not in _WORDS and clauses != [EXEMPT]:
                examples = f"'>= 99%', 'low >= 0.99', {NO_FLAG!r}, {NO_REGRESSION!r} or {EXEMPT!r}"
                raise ValueError(f"cannot read the rule {text!r}; write it like {examples}")
        return cls(tuple(thresholds), NO_FLAG in clauses, NO_REGRESSION in clauses)


def _clauses(text: str) -> list[str]:
    plain = " ".join(text.lower().replace("≥", ">=").replace("≤", "<=").split())
    return plain.split(" and ")


def matches(pattern: str, metric: str) -> bool:
    """``*`` stands for any text; nothing else is special."""
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), metric) is not None


def is_exempt(rule: str | None) -> bool:
    return rule is not None and _clauses(rule) == [EXEMPT]


def rules_on(gates: Mapping[str, str], metric: str) -> dict[str, str]:
    """What each gate that matches the metric asks of it.

    All hold at once, except that a threshold gives way to that of a narrower name, and a whole
    rule to a narrower ``exempt``.
    """
    matching = {name: rule for name, rule in gates.items() if matches(name, metric)}
    rules = {}
    for name, rule in matching.items():
        narrower = [
            other_rule
            for other, other_rule in matching.items()
            if matches(name, other) and not matches(other, name)
        ]
        if left := _beside(narrower, rule):
            rules[name] = left
    return rules


def _beside(stronger: list[str], rule: str) -> str:
    """What the stronger rules leave of this one."""
    if any(map(is_exempt, stronger)):
        return ""
    if any(Rule.parse(one).thresholds for one in stronger):
        return " and ".join(clause for clause in _clauses(rule) if clause in _WORDS)
    return rule


def joined(rules: Iterable[str | None]) -> str | None:
    """One rule that asks all that they ask. Beside any other, ``exempt`` counts for nothing."""
    given = [rule for rule in rules if rule]
    asked = [rule for rule in given if not is_exempt(rule)]
    if given and not asked:
        return EXEMPT
    return " and ".join(dict.fromkeys(asked)) or None


def rule_for(gates: Mapping[str, str], metric: str, own: Mapping[str, str] = {}) -> str | None:
    """All that is asked of a metric, by the suite's gates and by one model's ``own``.

    A model's rule under the metric's very name replaces the suite's. One under a pattern counts
    as narrower than any of the suite's.
    """
    rules = list(rules_on(own, metric).values())
    suites = [] if metric in own else rules_on(gates, metric).values()
    return joined([*(_beside(rules, rule) for rule in suites), *rules])
