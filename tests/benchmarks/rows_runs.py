"""The rows of ``make bench`` that time whole suites: a second run, with everything stored."""

from trees import ROOT, Comparison


def demo(trees):
    store = f"--rukh-store={trees.ours.scratch / 'demo-store'}"
    trees.ours.suite("final", "-n8", store, cores=2)
    collecting = trees.ours.suite("final", "--collect-only", store, cores=2)
    for options in [], ["-n8"]:
        stored = trees.ours.suite("final", *options, store, cores=2)
        work = " ".join(["The demo with everything stored", *options])
        yield Comparison(work, "`--collect-only`", collecting.timing, stored.timing, 0.5)


def stored(trees):
    """Without a ``python:`` model or a twin, so that the second run loads no model."""
    fixtures, store = ROOT / "fixtures", f"--rukh-store={trees.ours.scratch / 'second-store'}"
    suite = {
        "models": {name: {"path": str(fixtures / name)} for name in ("decoder", "decoder-late")},
        "data": {
            "games": str(fixtures / "synthetic-games.pgn.zst"),
            "puzzles": str(fixtures / "synthetic-puzzles.csv.zst"),
        },
        "evals": {"legality": {}, "accuracy": {}, "puzzles": {}, "elo": {"precision": 100}},
    }
    trees.ours.suite(suite, "-n2", store, cores=2)
    collecting = trees.ours.suite(suite, "--collect-only", store)
    second = trees.ours.suite(suite, store)
    work = "Two checkpoints with everything stored"
    yield Comparison(work, "`--collect-only`", collecting.timing, second.timing, 0.5)


ROWS = {"demo": demo, "stored": stored}
