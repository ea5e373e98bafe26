"""Cutting work into shards, in a way that depends on nothing but its size."""

import itertools
import math


def even_shards(count: int, largest: int, start: int = 0) -> list[range]:
    """As few as will do, and alike, so that no batch is needlessly small."""
    shards = math.ceil(count / largest)
    edges = (start + count * number // shards for number in range(1, shards + 1))
    return [range(*pair) for pair in itertools.pairwise([start, *edges])]
