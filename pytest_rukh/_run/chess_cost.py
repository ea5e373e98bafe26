"""What a row's chess cost: its tests are called again, and the bills of their jobs added up.

The jobs are in the store, so calling a test again asks no model anything new.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._core.results.result import Result
from pytest_rukh._evals.cases import Case, cases_for, tests_in_suite
from pytest_rukh._evals.declarations import Eval
from pytest_rukh._models.context import RunContext
from pytest_rukh._models.language.base import Usage
from pytest_rukh._models.usage import billed, price_of, usage_cost
from pytest_rukh._suite.eval_settings import Match
from pytest_rukh._tasks.cost import NOT_CHESS


def chess_cost(
    context: RunContext,
    evals: Mapping[str, Eval],
    fixture: Callable[[str, Case], object],
    costed: Case,
    quantity: str,
) -> Result:
    if not context.facts(costed.model)["reads_text"] or not context.facts(costed.model)["traits"]:
        raise NotApplicable("it is no language model that plays chess")

    def usages() -> list[Usage]:
        with context.store.watching() as jobs:
            for case in _played_in(context, evals, costed):
                arguments = {name: fixture(name, case) for name in case.test.parameters}
                with contextlib.suppress(NotApplicable, AssertionError):
                    case.test.function(**arguments)
        return billed(context, costed.model, jobs)

    used = context.remember(("chess cost", costed.model, costed.sampling), usages)
    return usage_cost(quantity, used, price_of(context.suite.models[costed.model]))


def _played_in(context: RunContext, evals: Mapping[str, Eval], costed: Case) -> Iterator[Case]:
    for test in tests_in_suite(context, evals):
        if test.name in NOT_CHESS:
            continue
        for case in cases_for(context, evals, test, test.parameters):
            is_own = (case.model, case.sampling) == (costed.model, costed.sampling)
            if not case.variant and (is_own or _is_the_rival(context, costed, case)):
                yield case


def _is_the_rival(context: RunContext, costed: Case, case: Case) -> bool:
    suite, match = context.suite, case.part.value
    if not isinstance(match, Match) or match.b.partition("@")[0] != costed.model:
        return False
    sampling = suite.samplings_of(case.model)[case.sampling]
    rivals = suite.rival_sampling(case.model, sampling, match.b)
    return rivals == suite.samplings_of(costed.model)[costed.sampling]
