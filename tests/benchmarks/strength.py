"""Does the seeded ladder predict real matches? docs/strength.md has the outcome.

    python tests/benchmarks/strength.py FOLDER [STEP...] [--other-engine WORD...]

The players took no part in any calibration. They need ../shared, and Debian's gnuchess and
ethereal-chess. Reports and finished games stay in FOLDER, so a run can be cut off and resumed, and
the tables show whichever steps have been run. All the steps take under an hour of two cores.
"""

import argparse
import json
import math
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import scipy
import yaml

from pytest_rukh._render.layout import Grid, markdown

ROOT = Path(__file__).parents[2]
STEPS = ("default", "matches", "fixed", "version", "clock")
PAIRED_WITHIN, CLOCK_RANGE, TWO_VERSIONS = 300, (1200, 2200), "maia-1900"


def held_out(shared):
    def maia(rating, temperature):
        path = shared / f"data/maia/maia-{rating}.pb.gz"
        return {"path": str(path), "sampling": {"temperature": temperature}}

    def engine(command, depth, **options):
        return {"uci": command, "depth": depth, "options": {"Hash": 4, **options}}

    gnuchess, ethereal = ["/usr/games/gnuchess", "--uci"], ["/usr/games/ethereal-chess"]
    return {
        "decoder": {"path": str(ROOT / "fixtures/decoder")},
        "maia-1100-t1": maia(1100, 1),
        "maia-1900-t1": maia(1900, 1),
        "maia-1100": maia(1100, 0),
        "maia-1900": maia(1900, 0),
        "gnuchess-d2": engine(gnuchess, 2, OwnBook=False),
        "gnuchess-d4": engine(gnuchess, 4, OwnBook=False),
        "ethereal-d3": engine(ethereal, 3),
        "ethereal-d5": engine(ethereal, 5),
    }


def rows_of(folder, step):
    """By (model, metric)."""
    file = folder / step / "report.json"
    rows = json.loads(file.read_text())["measurements"] if file.exists() else []
    return {(row["model"], row["metric"]): row for row in rows if row["n"]}


def ratings_of(folder, step):
    return {model: row for (model, metric), row in rows_of(folder, step).items() if metric == "elo"}


def pairs_of(ratings):
    ranked = sorted(ratings, key=lambda name: -ratings[name]["value"])
    return [
        (a, b)
        for a, b in combinations(ranked, 2)
        if ratings[a]["value"] - ratings[b]["value"] <= PAIRED_WITHIN
    ]


def suite_of(step, options):
    models, ratings = held_out(options.shared), ratings_of(options.folder, "default")
    if options.players and step in ("fixed", "clock"):
        models = {name: models[name] for name in options.players}
    if step == "default":
        return {"models": models, "evals": {"elo": {}}}
    if step == "fixed":
        return {"models": models, "evals": {"elo": {"games_per_rung": 40}}}
    if step == "matches":
        matches = [{"a": a, "b": b, "games": options.match_games} for a, b in pairs_of(ratings)]
        return {"models": models, "evals": {"matches": matches}}
    if not options.other_engine:
        sys.exit(f"the {step} step needs --other-engine, the command of Stockfish 19")
    if step == "version":
        chosen, elo = [TWO_VERSIONS], {}
    else:
        chosen = [n for n in models if CLOCK_RANGE[0] <= ratings[n]["value"] <= CLOCK_RANGE[1]]
        elo = {"ladder": "clock", "nodes": options.nodes, "games_per_rung": options.clock_games}
    return {
        "engine": options.other_engine,
        "models": {name: models[name] for name in chosen},
        "evals": {"elo": elo},
    }


def play(step, options):
    suite = options.folder / f"{step}.yaml"
    suite.write_text(yaml.safe_dump(suite_of(step, options), sort_keys=False))
    words = [sys.executable, "-m", "pytest", "-q", ROOT / "evals", f"--rukh-suite={suite}"]
    words += [f"--rukh-report={options.folder / step}", f"--rukh-store={options.folder / 'store'}"]
    # Status 1 is a row with an error, such as an engine that hangs. The tables name it.
    status = subprocess.call([*words, f"-n{options.workers}"], stdout=sys.stderr)
    if status > 1:
        sys.exit(status)


def arm(row):
    return (row["high"] - row["low"]) / 2


def shown(row):
    if not row:
        return ""
    if None in (row["value"], row["low"], row["high"]):
        return row["reason"]
    flag = ", flagged" if row.get("flag") else ""
    return f"{row['value']:.0f} ({row['low']:.0f} to {row['high']:.0f}), {row['n']} games{flag}"


def difference(first, second):
    """Of two independent rows, with its 95 % margin."""
    return first["value"] - second["value"], math.hypot(arm(first), arm(second))


def players_table(folder):
    default, fixed = ratings_of(folder, "default"), ratings_of(folder, "fixed")
    lines = []
    for name in sorted(default, key=lambda name: default[name]["value"]):
        unconverted = default[name]["details"]["unconverted"]["value"]
        lines.append([name, shown(default[name]), shown(fixed.get(name)), f"{unconverted:.0%}"])
    return Grid(["Player", "Default", "`games_per_rung: 40`", "Failed to convert"], lines)


def pairs_table(folder):
    ratings, matches = ratings_of(folder, "default"), rows_of(folder, "matches")
    lines, gaps, found = [], [], []
    for a, b in pairs_of(ratings):
        gap, margin = difference(ratings[a], ratings[b])
        played = ["no result", ""]
        if match := matches.get((a, f"match.{b}")):
            beyond = max(abs(match["value"] - gap) - math.hypot(margin, arm(match)), 0)
            played = [shown(match), f"{beyond:.0f}"]
            gaps.append(gap)
            found.append(match["value"])
        lines.append([a, b, f"{gap:.0f} ± {margin:.0f}", *played])
    if len(gaps) < 3:
        return []
    gaps, found = np.array(gaps), np.array(found)
    slope = gaps @ found / (gaps @ gaps)  # through zero: which of two comes first is arbitrary
    error = math.sqrt(np.square(found - slope * gaps).sum() / (len(gaps) - 1) / (gaps @ gaps))
    margin = scipy.stats.t.ppf(0.975, len(gaps) - 1) * error
    return [
        Grid(["A", "B", "Gap on the ladder", "Match", "Off beyond the intervals"], lines),
        f"Slope of the matches on the gaps: {slope:.2f} ± {margin:.2f}, {len(gaps)} pairs.",
    ]


def offset_table(folder, step, title):
    default, other, lines = ratings_of(folder, "default"), ratings_of(folder, step), []
    for name in sorted(other, key=lambda name: default[name]["value"]):
        offset = ""
        if None not in (other[name]["low"], other[name]["high"]):
            offset = "{:+.0f} ± {:.0f}".format(*difference(default[name], other[name]))
        lines.append([name, f"{default[name]['value']:.0f}", shown(other[name]), offset])
    return [Grid(["Player", "Default", title, "Default is higher by"], lines)] if lines else []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("steps", nargs="*", help=f"of {', '.join(STEPS)}; none only prints")
    parser.add_argument("--other-engine", nargs="+", metavar="WORD")
    parser.add_argument("--players", nargs="+", metavar="NAME", help="of fixed and clock")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--match-games", type=int, default=400)
    parser.add_argument("--clock-games", type=int, default=12, help="a rung")
    parser.add_argument("--nodes", type=int, default=20_000, help="of the clock ladder")
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_intermixed_args()
    if unknown := set(options.steps) - set(STEPS):
        parser.error(f"unknown step {min(unknown)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    for step in options.steps:
        play(step, options)
    tables = [players_table(options.folder), *pairs_table(options.folder)]
    tables += offset_table(options.folder, "version", "On the other Stockfish")
    tables += offset_table(options.folder, "clock", "On the clock ladder")
    print(markdown(tables))


if __name__ == "__main__":
    main()
