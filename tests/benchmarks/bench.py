"""``make bench``: each kind of work beside its baseline, in one run and one table. Linux only.

A row is a function in a ``rows_*.py`` beside this file, listed by name in that file's ``ROWS``. It
is given the `Trees`, and yields a `Comparison` for each line of the table.
"""

import argparse
import importlib
import tempfile
from pathlib import Path

from trees import CannotRun, check_out

from pytest_rukh._core.machine.memory import hardware

COLUMNS = "Work", "Against", "Theirs, s", "Ours, s", "Faster", "In CPU time", "Target", "Peak MB"


def every_row():
    files = sorted(Path(__file__).parent.glob("rows_*.py"))
    modules = [importlib.import_module(file.stem) for file in files]
    return {name: row for module in modules for name, row in module.ROWS.items()}


def cells(line):
    theirs, ours = line.theirs, line.ours
    faster, target = theirs.seconds / ours.seconds, ""
    if line.target:
        target = f"{line.target:g}×" if faster >= line.target else f"{line.target:g}×, missed"
    return [
        line.work,
        line.against,
        f"{theirs.seconds:.1f}",
        f"{ours.seconds:.1f}",
        f"{faster:.2f}×",
        f"{theirs.cpu_seconds / ours.cpu_seconds:.2f}×",
        target,
        "; ".join(f"{side.peak_mb:.0f}" for side in (theirs, ours) if side.peak_mb),
    ]


def print_line(words):
    print(f"| {' | '.join(words)} |", flush=True)


def main():
    rows = every_row()
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", help=f"among {', '.join(rows)} (default: all)")
    chosen = parser.parse_args().rows or list(rows)
    if unknown := set(chosen) - rows.keys():
        parser.error(f"no row {min(unknown)!r}; there are {', '.join(rows)}")
    print("{cores} cores of {cpu}\n".format(**hardware()))
    print_line(COLUMNS)
    print_line(["---", "---", *["---:"] * (len(COLUMNS) - 2)])
    notes = []
    with tempfile.TemporaryDirectory() as scratch:
        trees = check_out(Path(scratch))
        for name in chosen:
            try:
                for line in rows[name](trees):
                    print_line(cells(line))
                    if line.note:
                        notes.append(f"- {line.work}: {line.note}")
            except CannotRun as reason:
                notes.append(f"- `{name}` was not run: {reason}")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
