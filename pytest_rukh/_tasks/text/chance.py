"""What the controls need of a task: chance levels, shuffled answers and blind baselines."""

import functools
import random
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction

from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.parsing.final_number import final_number
from pytest_rukh._tasks.parsing.parse import ParsedPass
from pytest_rukh._tasks.parsing.plain_text import bare
from pytest_rukh._tasks.scorers.answers_and_calls import spellings
from pytest_rukh._tasks.scorers.matching import wanted_number
from pytest_rukh._tasks.scorers.score import Scorer

# Only the mean over all cases is used, so a large task needs few targets for each.
_MOST_TARGETS, _FEWEST_TARGETS, _TARGETS_IN_ALL = 300, 10, 100_000
_Key = str | Fraction  # a spelling of an answer, or its value


def shuffled_targets(cases: Sequence[TextCase], seed: int) -> list[TextCase]:
    rng = random.Random(f"shuffled/{seed}")
    if cases[0].kind == "choice" and cases[0].source is None:
        return [case.model_copy(update={"answer": rng.choice(case.options)}) for case in cases]
    return rng.sample(cases, len(cases))


class Chance:
    """What a reply would earn against a target drawn at random."""

    def __init__(self, cases: Sequence[TextCase], scorer: Scorer) -> None:
        self._cases, self._scorer, task = cases, scorer, scorer.task
        checks = [check for case in cases for check in scorer.checks_of(case)]
        self._is_plain = not checks and not task.labels
        is_a_rubric = task.checks or any(case.checks for case in cases)
        self._is_by_number = task.match == "number" and not (task.tolerance or is_a_rubric)
        count = min(_MOST_TARGETS, max(_FEWEST_TARGETS, _TARGETS_IN_ALL // len(cases)))
        is_slow = any(check.scorer or check.match == "math" for check in checks)
        self._count = min(len(cases), _FEWEST_TARGETS if is_slow else count)
        # One rule for every case, such as a schema, has no target that could be shuffled.
        self.has_targets = self._is_plain or any(c.accept or c.checks or c.source for c in cases)

    def of(self, case: TextCase, passes: Sequence[ParsedPass]) -> float:
        return statistics.fmean(self._of_one(case, parsed) for parsed in passes)

    def _of_one(self, case: TextCase, parsed: ParsedPass) -> float:
        outcome, content = parsed.steps[0]
        if self._is_by_number:
            return self._against(_numbers_meant(case, parsed), parsed)
        if self._is_plain and case.kind in ("choice", "answer") and outcome != parse.ANSWER:
            return 0
        if self._is_plain and case.kind == "choice":
            return statistics.fmean(map(case.options.count, content)) / len(case.options)
        if self._is_plain and case.kind == "answer":
            return self._against([bare(content)], parsed)
        targets = random.Random(case.id).sample(self._cases, self._count)
        return statistics.fmean(self._scorer.value(target, parsed) for target in targets)

    def _against(self, keys: Iterable[_Key], parsed: ParsedPass) -> float:
        """The mean over all targets, of which only those with one of the keys can give credit."""
        near = {case.id: (case, count) for key in keys for case, count in self._index.get(key, ())}
        hits = sum(count * self._scorer.value(case, parsed) for case, count in near.values())
        return hits / len(self._cases)

    @functools.cached_property
    def _index(self) -> dict[_Key, list[tuple[TextCase, int]]]:
        """By each of its keys: one case for each set of answers, and how many cases share it."""
        alike, index = defaultdict(list), defaultdict(list)
        for case in self._cases:
            alike[case.typed_number, *case.accept].append(case)
        for cases in alike.values():
            for key in {key for answer in cases[0].accept for key in self._keys_of(answer)}:
                index[key].append((cases[0], len(cases)))
        return index

    def _keys_of(self, answer: str) -> Iterable[_Key]:
        if not self._is_by_number:
            return spellings(answer)
        return number.values if (number := wanted_number(answer)) else ()


def _numbers_meant(case: TextCase, parsed: ParsedPass) -> list[Fraction]:
    """Each reading of a reply's number, also as a percentage and as a share."""
    text = parsed.extracted or parsed.text or ""
    number = final_number(text, case.last_question, is_extracted=bool(parsed.extracted))
    values = () if isinstance(number, str) else set(number.values)
    return [meant for value in values for meant in (value, value * 100, value / 100)]


def commonest_answer(cases: Sequence[TextCase]) -> str:
    """The answer that most cases have, and the earliest on a tie. Empty if no two share one."""
    [(answer, count)] = Counter(case.accept[0] for case in cases).most_common(1)
    return answer if count > 1 else ""
