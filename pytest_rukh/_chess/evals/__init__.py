"""The chess evals. Each file here declares one as ``EVAL``, or several as ``EVALS``."""

import importlib
import pkgutil
from collections.abc import Iterator

from pytest_rukh._evals.declarations import Eval


def _declared() -> Iterator[Eval]:
    for file in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{file.name}")
        yield from module.EVALS if hasattr(module, "EVALS") else [module.EVAL]


# In the order of the table.
EVALS = sorted(
    _declared(), key=lambda declared: min((one.order for one in declared.metrics), default=0)
)
