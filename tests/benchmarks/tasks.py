"""Text tasks at scale, as whole runs: ``python tests/benchmarks/tasks.py [NAME...]``.

Exits with 1 if a target is missed.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from stand_in_api import api, chat_reply
from support import ROOT

CATEGORIES, LATENCY_S, REQUESTS = 57, 0.2, 320


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def run(folder, suite):
    """The seconds of a run on an empty store, by the clock and of the processor."""
    (folder / "suite.yaml").write_text(json.dumps(suite))
    words = [sys.executable, "-m", "pytest", ROOT / "evals", "--rukh-suite=suite.yaml"]
    words += ["--rukh-report=out", "--rukh-fresh", "-p", "no:cacheprovider"]
    started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(words, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    processor = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.perf_counter() - started, processor


def recorded_run(folder, count, *, with_both, categories=CATEGORIES):
    cases = [{"prompt": f"What is {n} + 1?", "accept": n % 997} for n in range(count)]
    for number, case in enumerate(cases if with_both else ()):
        case["category"] = f"subject {number % categories}"
    write_lines(folder / "cases.jsonl", cases)
    said = ({"id": n + 1, "text": str(n % 997 if n % 3 else n)} for n in range(count))
    write_lines(folder / "said.jsonl", said)
    suite = {
        "models": {"m": {"generations": "said.jsonl"}},
        "tasks": {"t": {"path": "cases.jsonl"}},
    }
    if with_both:
        suite["evals"] = {"controls": {"baselines": ["frequent"]}}
    seconds, processor = run(folder, suite)
    kind = f"{categories} categories and the controls" if with_both else "neither"
    print(f"{count:,} recorded cases, {kind}: {seconds:.1f} s ({processor:.1f} s of processor)")
    return seconds


def linear(folder):
    small = recorded_run(folder, 2_000, with_both=True)
    large = recorded_run(folder, 20_000, with_both=True)
    plain = recorded_run(folder, 20_000, with_both=False)
    print(f"ten times the cases: {large / small:.1f} times as long (at most 12)")
    print(f"with both: {large / plain:.2f} times as long as with neither (at most 2)")
    return large <= 12 * small and large <= 2 * plain


def many_categories(folder):
    few, many = (recorded_run(folder, 2 * n, with_both=True, categories=n) for n in (300, 3000))
    print(f"ten times the categories: {many / few:.1f} times as long (at most 12)")
    return many <= 12 * few


def long_replies(folder):
    working = "".join(
        f"On day {n} she reads {n} * 3 = {3 * n} pages, as planned.\n" for n in range(195)
    )
    seconds = {}
    for count in 1_000, 10_000:
        cases = ({"prompt": f"What is {n}?", "accept": n} for n in range(count))
        said = ({"id": n + 1, "text": f"{working}So the answer is {n}."} for n in range(count))
        write_lines(folder / "cases.jsonl", cases)
        write_lines(folder / "said.jsonl", said)
        models = {"m": {"generations": "said.jsonl"}}
        seconds[count], _ = run(folder, {"models": models, "tasks": {"t": {"path": "cases.jsonl"}}})
        print(f"{count:,} recorded replies of {len(working):,} bytes: {seconds[count]:.1f} s")
    return seconds[10_000] <= 12 * seconds[1_000]


def concurrency(folder):
    """From the first request's arrival to the last reply, which leaves out pytest's start."""
    moments, spans = [], {}

    def respond(_body):
        moments.append(time.perf_counter())
        time.sleep(LATENCY_S)
        moments.append(time.perf_counter())
        return chat_reply("yes")

    write_lines(
        folder / "cases.jsonl", ({"prompt": f"Q{n}", "accept": "yes"} for n in range(REQUESTS))
    )
    with api(respond) as (url, _):
        for width in 1, 16:
            moments.clear()
            model = {"url": url, "model": "m", "concurrency": width}
            whole, _ = run(
                folder, {"models": {"m": model}, "tasks": {"t": {"path": "cases.jsonl"}}}
            )
            spans[width] = max(moments) - min(moments)
            asking = f"{REQUESTS} requests in {spans[width]:.1f} s"
            print(f"concurrency {width}: {asking}, the whole run in {whole:.1f} s")
    print(f"16 is {spans[1] / spans[16]:.1f} times as fast as 1 (at least 12)")
    return spans[1] >= 12 * spans[16]


if __name__ == "__main__":
    benchmarks = {one.__name__: one for one in (linear, many_categories, long_replies, concurrency)}
    with tempfile.TemporaryDirectory() as scratch:
        met = [benchmarks[name](Path(scratch)) for name in sys.argv[1:] or benchmarks]
    sys.exit(not all(met))
