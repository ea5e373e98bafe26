"""The rows of ``make bench`` in which a model plays games."""

from trees import ROOT, Comparison

SAMPLINGS = {"greedy": {"temperature": 0}, "warm": {"temperature": 1}}


def decoder():
    return {"path": str(ROOT / "fixtures/decoder")}


def against_itself(model, games):
    match = {"a": "m@greedy", "b": "m@warm", "games": games}
    return {"models": {"m": model}, "samplings": SAMPLINGS, "evals": {"matches": [match]}}


def only_row(run):
    measured = [row for row in run.output["measurements"] if row["n"]]
    [row] = [row for row in measured if not row["metric"].startswith("elo.")]  # not a rung's
    return row


def cores(trees):
    ladder = {"models": {"m": decoder()}, "evals": {"elo": {"precision": 20}}}
    suites = {"A match of 1,200 games": against_itself(decoder(), 1200), "A rating to ±20": ladder}
    for work, keys in suites.items():
        suite = keys | {"device": "cpu"}
        one, two = trees.ours.suite(suite), trees.ours.suite(suite, "-n2", cores=2)
        assert only_row(one) == only_row(two)
        yield Comparison(f"{work}, on two cores", "one core", one.timing, two.timing, 1.8)


def default_cores(trees):
    """``run`` starts more processes by itself, which must not slow a short run."""
    model, games = f"m={decoder()['path']}", ROOT / "fixtures/synthetic-games.pgn.zst"
    runs = {
        "`run`: a match of 1,200 games": ["--set=evals.matches=[{a: m, b: m, games: 1200}]"],
        "`run`: 300 positions": [f"--games={games}", "--evals=accuracy", "--set=positions=300"],
    }
    for work, words in runs.items():
        words = ["run", model, "--set=device=cpu", *words]
        one, both = (trees.ours.command(*words, *more, cores=2) for more in (["-n1"], []))
        yield Comparison(f"{work}, on two cores", "`-n 1`", one, both)


ROWS = {"cores": cores, "default-cores": default_cores}
