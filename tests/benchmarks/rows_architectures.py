"""The rows of ``make bench`` in which the demo's decoder comes in a form that users bring."""

import functools
import operator

from trees import ROOT, Comparison, Timing, shared

SCRIPT = ROOT / "tests/benchmarks/own_architectures.py"
FORMS = {
    "transformers": "as a `transformers` model",
    "base-class": "as a `CausalModel`",
    "game-logits": "with `game_logits`",
}


def timing(run):
    return Timing(run.output["seconds"], run.output["cpu_seconds"], run.timing.peak_mb)


def against_the_built_in(title, work, most, trees):
    """``most`` is, for each form, how many times the built-in decoder's time it may take."""
    shared("data/games-valid.pgn.zst")
    theirs = trees.ours.python(SCRIPT, "built-in", work)
    for form, ratio in most.items():
        ours = trees.ours.python(SCRIPT, form, work)
        moves = ours.output["moves"]
        same = sum(map(operator.eq, moves, theirs.output["moves"]))
        note = f"{len(moves):,} moves"
        note += f", {same:,} the same as the built-in's" if work == "positions" else ""
        line = f"{title}, {FORMS[form]}", "the built-in decoder", timing(theirs), timing(ours)
        yield Comparison(*line, round(1 / ratio, 2), note)


ROWS = {
    "own-positions": functools.partial(
        against_the_built_in,
        "Every position of 60 games",
        "positions",
        {"transformers": 2, "base-class": 1.5, "game-logits": 1.5},
    ),
    "own-games": functools.partial(
        against_the_built_in, "64 games", "games", {"transformers": 2, "base-class": 2}
    ),
}
