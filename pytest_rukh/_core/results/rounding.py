"""Whether rounding explains how an export differs from its source, for any kind of model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypedDict

import numpy as np
import scipy
from numpy.typing import ArrayLike

from pytest_rukh._core.stats.intervals import Floats, wilson

Precision = Literal[
    "float32", "float16", "bfloat16", "int8", "int6", "int5", "int4", "int3", "int2"
]  # from the finest


class _Limits(NamedTuple):
    mean_kl: float
    changed_choices: float  # their share, for models that give no probabilities


# Two to ten times the mean KL of honest exports: of chess decoders, and of language models of
# about 100M parameters whose weights were rounded in blocks of 32.
_LIMITS: dict[Precision, _Limits] = {
    "float32": _Limits(1e-7, 0.005),
    "float16": _Limits(3e-4, 0.03),
    "bfloat16": _Limits(0.008, 0.1),
    "int8": _Limits(0.08, 0.25),
    "int6": _Limits(0.1, 0.25),
    "int5": _Limits(0.25, 0.3),
    "int4": _Limits(0.6, 0.45),
    "int3": _Limits(2.5, 0.7),
    "int2": _Limits(10, 1),
}
_TIMES_ITS_OWN = 3  # an honest export is about as far from its source as from a second rounding
_MOST_OF_ITS_OWN = 1  # nats: beyond this it is another model, whatever rounded it so badly
_FEW_POSITIONS = 16  # a mean of so many may be twice the true one
_WORST_POSITION = 100  # times the mean
_SCALE_TOLERANCE, _SCALE_SHARE, _POSITIONS_FOR_A_SCALE = 0.05, 0.4, 30
LEAST_LOG = -70.0


class Drift(TypedDict):
    """How an export's distribution differs from its source's, in one position.

    ``margin`` is how much the source prefers its own choice to the export's, in logits. Under the
    source's probabilities, ``variance`` is that of its logits, and ``covariance`` is between
    those and their changes.
    """

    kl: float
    margin: float
    largest_difference: float
    variance: float
    covariance: float


def drift(source_logits: ArrayLike, export_logits: ArrayLike) -> Drift:
    """The drift between two models' logits, or log-probabilities, of the same entries."""
    source, export = (np.asarray(one, dtype=float) for one in (source_logits, export_logits))
    before, after = (
        np.maximum(scipy.special.log_softmax(one), LEAST_LOG) for one in (source, export)
    )
    finite = np.isfinite(source) & np.isfinite(export)
    found = sampled_drift(before, after, np.exp(before), before[export.argmax()])
    found["largest_difference"] = float(np.abs(source[finite] - export[finite]).max(initial=0))
    return found


def sampled_drift(before: Floats, after: Floats, weights: Floats, chosen: float) -> Drift:
    """The drift in some entries' log-probabilities, weighted by the chance that each stands for.

    ``chosen`` is the source's log-probability of the export's choice.
    """
    change, centred = after - before, before - weights @ before / weights.sum()
    return Drift(
        kl=float(weights @ (np.expm1(change) - change)),  # in this form no term is negative
        margin=float(before.max() - chosen),
        largest_difference=float(np.abs(change).max()),
        variance=float(weights @ centred**2),
        covariance=float(weights @ (centred * change)),
    )


def mean_kl(drifts: Sequence[Drift]) -> float:
    return math.fsum(one["kl"] for one in drifts) / len(drifts)


@dataclass(frozen=True)
class Rounding:
    """What an export's precision can explain.

    ``own_kl`` is the mean KL between the export and a second rounding of it, where one can be
    made. Models differ a hundredfold in that, so it is far sharper than any fixed limit.
    """

    precision: Precision
    own_kl: float | None = None

    def allowed_kl(self, positions: int) -> float:
        """The largest mean KL divergence that is allowed over so many positions."""
        allowed = _LIMITS[self.precision].mean_kl
        if self.own_kl:
            allowed = min(_TIMES_ITS_OWN * self.own_kl, _MOST_OF_ITS_OWN)
        return max(allowed, _LIMITS["float32"].mean_kl) * (1 + _FEW_POSITIONS / positions)

    def fault_in_one(self, one: Drift) -> str | None:
        """Why rounding cannot explain this single position, if it cannot."""
        allowed = _WORST_POSITION * self.allowed_kl(1000)
        if one["kl"] <= allowed:
            return None
        return f"a KL divergence of {one['kl']:.2g}, and {self._explains(f'{allowed:.2g}')}"

    def fault_in(self, drifts: Sequence[Drift]) -> str | None:
        """Why rounding cannot explain these positions, if it cannot."""
        kl, allowed, scale = mean_kl(drifts), self.allowed_kl(len(drifts)), _changed_scale(drifts)
        # Any gross fault also flattens the logits, so that is named only where it is all there is.
        if scale and (scale > 1 or kl <= allowed):
            return f"its logits are {scale:.3g} times its source's, which rounding does not cause"
        if kl > allowed:
            return f"its mean KL divergence is {kl:.2g}, and {self._explains(f'{allowed:.2g}')}"
        worst = self.fault_in_one(max(drifts, key=lambda one: one["kl"]))
        return worst and f"one position has {worst}"

    def fault_in_choices(self, changed: int, positions: int) -> str | None:
        """Why rounding cannot explain so many changed choices, if it cannot."""
        allowed = _LIMITS[self.precision].changed_choices
        if (wilson(changed / positions, positions, z=3).low or 0) <= allowed:
            return None
        share = f"{changed / positions:.1%}"
        return f"{share} of its choices changed, and {self._explains(f'{allowed:.1%}')}"

    def _explains(self, amount: str) -> str:
        return f"rounding to {self.precision} explains up to {amount}"


def _changed_scale(drifts: Sequence[Drift]) -> float | None:
    """The factor on the logits, if that is much of the difference: a temperature, or a softmax."""
    variance = math.fsum(one["variance"] for one in drifts) / len(drifts)
    if len(drifts) < _POSITIONS_FOR_A_SCALE or variance < _LIMITS["float32"].mean_kl:
        return None
    slope = math.fsum(one["covariance"] for one in drifts) / len(drifts) / variance
    kl_of_the_slope = slope**2 * variance / 2
    is_systematic = kl_of_the_slope > _SCALE_SHARE * mean_kl(drifts)
    return 1 + slope if is_systematic and abs(slope) > _SCALE_TOLERANCE else None
