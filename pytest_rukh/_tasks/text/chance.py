"""What the controls need of a task: chance levels, shuffled answers and blind baselines."""

import functools
import random
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.parsing.parse import ParsedPass, ParsedReply
from pytest_rukh._tasks.parsing.plain_text import bare
from pytest_rukh._tasks.scorers.answers_and_calls import spellings
from pytest_rukh._tasks.scorers.score import Scorer, credit

# Only the mean over all cases is used, so a large task needs few targets for each.
_MOST_TARGETS, _FEWEST_TARGETS, _TARGETS_IN_ALL = 300, 10, 100_000


def shuffled_targets(cases: Sequence[TextCase], seed: int) -> list[TextCase]:
    rng = random.Random(f"shuffled/{seed}")
    if cases[0].kind == "choice" and cases[0].source is None:
        return [case.model_copy(update={"answer": rng.choice(case.options)}) for case in cases]
    return rng.sample(cases, len(cases))


class Chance:
    """What a reply would earn against a target drawn at random."""

    def __init__(self, cases: Sequence[TextCase], scorer: Scorer, *, has_labels: bool) -> None:
        self._cases, self._scorer = cases, scorer
        self._by_line: dict[str, float] = {}
        checks = [check for case in cases for check in scorer.checks_of(case)]
        self._is_plain = not checks and not has_labels
        count = min(_MOST_TARGETS, max(_FEWEST_TARGETS, _TARGETS_IN_ALL // len(cases)))
        is_slow = any(check.scorer or check.match == "math" for check in checks)
        self._count = min(len(cases), _FEWEST_TARGETS if is_slow else count)
        # One rule for every case, such as a schema, has no target that could be shuffled.
        self.has_targets = self._is_plain or any(c.accept or c.checks or c.source for c in cases)

    def of(self, case: TextCase, passes: Sequence[ParsedPass]) -> float:
        return statistics.fmean(self._of_one(case, parsed) for parsed in passes)

    def _of_one(self, case: TextCase, parsed: ParsedPass) -> float:
        reply = parsed.steps[0]
        if self._is_plain and case.kind == "choice":
            if reply.outcome != parse.ANSWER:
                return 0
            return statistics.fmean(map(case.options.count, reply.content)) / len(case.options)
        if self._is_plain and case.kind == "answer":
            return self._of_line(reply) if reply.outcome == parse.ANSWER else 0
        targets = random.Random(case.id).sample(self._cases, self._count)
        return statistics.fmean(self._scorer.value(target, parsed) for target in targets)

    def _of_line(self, reply: ParsedReply) -> float:
        if (line := reply.content) not in self._by_line:
            near = {case.id: (case, n) for case, n in self._answers.get(bare(line), ())}
            hits = sum(n * credit(case, [reply], "strict")[0] for case, n in near.values())
            self._by_line[line] = hits / len(self._cases)
        return self._by_line[line]

    @functools.cached_property
    def _answers(self) -> dict[str, list[tuple[TextCase, int]]]:
        """One case for each set of accepted answers, and how many share it, by each spelling."""
        counts = Counter(tuple(case.accept) for case in self._cases)
        index = defaultdict(list)
        for accept, case in {tuple(case.accept): case for case in self._cases}.items():
            for spelling in set().union(*map(spellings, accept)):
                index[spelling].append((case, counts[accept]))
        return index


def commonest_answer(cases: Sequence[TextCase]) -> str:
    """Of those that tie, the earliest. An answer that only one case has is no shortcut."""
    [(answer, count)] = Counter(case.accept[0] for case in cases).most_common(1)
    return answer if count > 1 else ""
