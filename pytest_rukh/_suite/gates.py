"""Gate rules: ``>= 0.99``, ``low >= 99%``, ``no flag``, ``no regression``, joined by ``and``."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

NO_FLAG, NO_REGRESSION = "no flag", "no regression"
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
        """A result that is only a bound passes when the bound does. Unknown is no pass."""
        judged = {"value": value, "low": low, "high": high}[self.end]
        if self.end == "value" and value is None:
            judged = low if self.wants_higher else high
        return judged is not None and bool(_COMPARE[self.sign](judged, self.number))


@dataclass(frozen=True)
class Rule:
    thresholds: tuple[Threshold, ...]
    no_flag: bool

    @classmethod
    def parse(cls, text: str) -> "Rule":
        plain = " ".join(text.lower().replace("≥", ">=").replace("≤", "<=").split())
        clauses, thresholds = plain.split(" and "), []
        for clause in clauses:
            if found := _THRESHOLD.fullmatch(clause):
                number = Decimal(found[3]) / (100 if found[4] else 1)
                thresholds.append(Threshold(found[1] or "value", found[2], float(number)))
            elif clause not in (NO_FLAG, NO_REGRESSION):
                examples = f"'>= 0.99', 'low >= 99%', {NO_FLAG!r} or {NO_REGRESSION!r}"
                raise ValueError(f"cannot read the rule {text!r}; write it like {examples}")
        return cls(tuple(thresholds), NO_FLAG in clauses)


def matches(pattern: str, metric: str) -> bool:
    """``*`` stands for any text; nothing else is special."""
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), metric) is not None


def rule_for(gates: Mapping[str, str], metric: str) -> str | None:
    """The rule under the metric's own name, else under the last pattern that matches it."""
    by_pattern = [rule for pattern, rule in gates.items() if matches(pattern, metric)]
    return gates.get(metric) or (by_pattern[-1] if by_pattern else None)
