"""The rows of ``make bench`` in which a model plays games."""

from trees import RELEASED, ROOT, Comparison, Timing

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


def described(run):
    row = only_row(run)
    return f"{row['value']:.0f} ± {(row['high'] - row['low']) / 2:.0f} from {row['n']} games"


def both_described(theirs, ours):
    return f"theirs {described(theirs)}; ours {described(ours)}"


def a_thousand_moves(run):
    share = 1000 / run.output["moves"]
    found = run.output
    return Timing(share * found["seconds"], share * found["cpu_seconds"], run.timing.peak_mb)


def transformers(trees):
    script, sample = ROOT / "tests/benchmarks/text_games.py", trees.ours.scratch / "turns.json"
    ours = trees.ours.python(script, "play", sample)
    theirs = trees.released.python(script, "replay", sample)
    note = "ours played {moves:,} moves".format(**ours.output)
    note += "; theirs answered {moves} of them, {same} with the same move".format(**theirs.output)
    work = "1,000 moves by distilgpt2"
    yield Comparison(work, RELEASED, a_thousand_moves(theirs), a_thousand_moves(ours), 10, note)


def onnx(trees):
    folder = trees.ours.scratch / "exported"
    trees.ours.command("export", decoder()["path"], "--out", folder)
    exports = {
        "3.9M": (folder / "model.onnx", 100),
        "0.4M": (ROOT / "tests/exports/model.onnx", 400),
    }
    for size, (file, games) in exports.items():
        suite = against_itself({"path": str(file)}, games)
        theirs, ours = trees.released.suite(suite), trees.ours.suite(suite)
        work, note = f"{games} games by a {size} float export", both_described(theirs, ours)
        yield Comparison(work, RELEASED, theirs.timing, ours.timing, 3, note)


def rating(trees):
    suite = {"models": {"m": decoder()}, "evals": {"elo": {"precision": 30}}}
    theirs, ours = trees.released.suite(suite), trees.ours.suite(suite)
    note = both_described(theirs, ours)
    yield Comparison("A rating to ±30", RELEASED, theirs.timing, ours.timing, 1.5, note)


def cores(trees):
    ladder = {"models": {"m": decoder()}, "evals": {"elo": {"precision": 20}}}
    suites = {"A match of 1,200 games": against_itself(decoder(), 1200), "A rating to ±20": ladder}
    for work, suite in suites.items():
        one, two = trees.ours.suite(suite), trees.ours.suite(suite, "-n2", cores=2)
        assert only_row(one) == only_row(two)
        yield Comparison(f"{work}, on two cores", "one core", one.timing, two.timing, 1.8)


ROWS = {"transformers": transformers, "onnx": onnx, "rating": rating, "cores": cores}
