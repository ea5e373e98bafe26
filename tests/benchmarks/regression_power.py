"""How often the regression gate fails, by simulation.

Two checkpoints score 50 % less the drop, and are right and wrong on different 12 % of the items.
"""

import tempfile
from pathlib import Path

import numpy as np

from pytest_rukh._core.results.about import About
from pytest_rukh._core.results.result import Item, Result
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._report.compare import compare_reports
from pytest_rukh._report.schema import Gate, Measurement, Report, record_lines

DISAGREE = 0.12


def written(folder, name, scores):
    rows, gate = [], Gate(rule="no regression", passed=None)
    for metric, values in enumerate(scores):
        items = [Item(str(index), value) for index, value in enumerate(values.tolist())]
        (folder / f"{name}{metric}").write_text(
            record_lines(Result(Estimate(None), 0, items=items))
        )
        where = {
            "metric": f"m{metric}",
            "model": "m",
            "sampling": "s",
            "records": f"{name}{metric}",
        }
        rows.append(
            Measurement(
                **where,
                about=About("m"),
                status="measured",
                n=len(items),
                gate=gate,
                higher_is_better=True,
            )
        )
    named = {"suite": name, "kind": "official", "edition": "", "complete": True}
    return Report(**named, models={"m": {}}, samplings={"s": {}}, measurements=rows), folder


def failure_rate(folder, n, drop, metrics, runs):
    """The drop is in the first of the gated metrics."""
    rng, failures = np.random.default_rng(0), 0
    drops = np.array([drop] + [0] * (metrics - 1))[:, None]
    for _ in range(runs):
        before = rng.random((metrics, n)) < 0.5
        flips = rng.random((metrics, n)) < np.where(before, DISAGREE + drops, DISAGREE - drops)
        reports = (
            written(folder, "before", before * 1),
            written(folder, "after", (before ^ flips) * 1),
        )
        failures += any(comparison.is_regression for comparison in compare_reports(*reports))
    return failures / runs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for size, runs in (1000, 400), (10_000, 60):
            rates = [failure_rate(Path(scratch), size, drop, 1, runs) for drop in (0, 0.01, 0.02)]
            print(
                f"n={size}, {runs} runs: no drop, 1 point, 2 points:", *(f"{r:.1%}" for r in rates)
            )
