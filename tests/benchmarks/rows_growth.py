"""The row ``tenfold`` of ``make bench``: ten times the work takes at most twelve times as long."""

import functools

from rows_architectures import SCRIPT, timing
from rows_games import against_itself, decoder
from rows_text import (
    choice_task,
    generation_task,
    mmlu_task,
    new_folder,
    our_run,
    pages_of,
    perplexity_task,
)
from trees import Comparison


def tenfold(trees):
    def own(form, work, count):
        return timing(trees.ours.python(SCRIPT, form, work, count))

    def task(write, count):
        return our_run(trees, write(new_folder(trees), count)).timing

    def pages(folder, count):
        return perplexity_task(folder, pages_of([5] * count))

    def match(count):
        return trees.ours.suite(against_itself(decoder(), count), "-n2", cores=2).timing

    def ladder(count):
        keys = {"models": {"m": decoder()}, "evals": {"elo": {"games_per_rung": count}}}
        return trees.ours.suite(keys, "-n2", cores=2).timing

    sized = [
        (
            "`transformers`, games' positions",
            30,
            functools.partial(own, "transformers", "positions"),
        ),
        ("`transformers`, games", 32, functools.partial(own, "transformers", "games")),
        ("`CausalModel`, games' positions", 30, functools.partial(own, "base-class", "positions")),
        ("`CausalModel`, games", 32, functools.partial(own, "base-class", "games")),
        ("MMLU questions", 10, functools.partial(task, mmlu_task)),
        ("TruthfulQA questions", 12, functools.partial(task, choice_task)),
        ("GSM8K questions", 2, functools.partial(task, generation_task)),
        ("Pages, for perplexity", 2, functools.partial(task, pages)),
        ("A match, games", 100, match),
        ("A rating, games a rung", 4, ladder),
    ]
    for work, count, timed in sized:
        small, large = timed(count), timed(10 * count)
        yield Comparison(f"{work}: {10 * count}", f"{count}", small, large, round(1 / 12, 3))


ROWS = {"tenfold": tenfold}
