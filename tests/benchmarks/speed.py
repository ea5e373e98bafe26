"""Our path beside a plain one, on the same weights, positions and core: ``make bench``.

The weights are random, so that any machine can run this. Random weights lose in a few moves, so
the games are first played by a player of about 1600; in the timed run the decoder computes all its
logits, and the recorded move is then raised above them.
"""

import argparse
import contextlib
import cProfile
import itertools
import os
import pstats
import random
import statistics
import tempfile
import time
from pathlib import Path

import torch

from pytest_rukh._chess.chess_model import ChessModel
from pytest_rukh._chess.elo import rungs
from pytest_rukh._chess.engines.players import SeededPlayer
from pytest_rukh._chess.engines.suite_engine import SuiteEngine
from pytest_rukh._chess.evals import accuracy, elo, legality, matches, puzzles
from pytest_rukh._chess.players.base import Answer, Player
from pytest_rukh._chess.players.decoder.network import Network, Shape
from pytest_rukh._chess.players.decoder.rukh import Decoder
from pytest_rukh._chess.players.decoder.tensors import build_network
from pytest_rukh._chess.players.logits import prompt_of
from pytest_rukh._chess.players.parse_move import read_uci
from pytest_rukh._chess.players.vocabulary import TOKEN_IDS, TOKENS
from pytest_rukh._core.machine.memory import hardware
from pytest_rukh._core.store.disk import Store
from pytest_rukh._models.context import RunContext
from pytest_rukh._run.instrument import prepare
from pytest_rukh._run.registry import Registry, evals_of, for_validation
from pytest_rukh._suite.load import suite_from
from pytest_rukh._suite.sampling import Sampling

FIXTURES = Path(__file__).parents[2] / "fixtures"
SHAPES = {
    "tiny": Shape(n_layer=3, n_head=4, d_model=96),
    "small": Shape(),
    "medium": Shape(n_layer=16, n_head=12, d_model=768),
}
GREEDY = Sampling()
PLAIN_SAMPLE = 100


def random_weights(shape, seed=0):
    draws = torch.Generator().manual_seed(seed)
    return {
        name: 0.02 * torch.randn(size, generator=draws) + ("ln" in name and "weight" in name)
        for name, size in shape.tensors().items()
    }


class Teacher(Player):
    def __init__(self, player, traits):
        self.player, self.traits, self.script = player, traits, {}

    def answer(self, turns, sampling):
        for turn in turns:
            if turn.position.moves not in self.script:
                self.script[turn.position.moves] = self.player.answer([turn], sampling)[0].attempt
        return [Answer(turn, self.script[turn.position.moves]) for turn in turns]


class Watched(Decoder):
    """Notes what it was asked and what it said, and follows a script if it has one."""

    def __init__(self, decoder, script, log):
        super().__init__(decoder.network, decoder._cache)
        self.script, self.log = script, log

    def for_games(self, count):
        return Watched(super().for_games(count), self.script, self.log)

    def logits(self, turns):
        logits = super().logits(turns).copy()
        for turn, row in zip(turns, logits, strict=True):
            self.log.append((turn.position, int(row.argmax())))
            if self.script:
                row[TOKEN_IDS[self.script[turn.position.moves].text]] += 100
        return logits


def position_metrics(subject):
    legality.legality(subject, GREEDY)
    accuracy.accuracy(subject, GREEDY, 1)
    accuracy.accuracy(subject, GREEDY, 3)


def a_match(subject):
    matches.match(subject, GREEDY, subject.context.suite.evals.matches[0])


# The name, the suite's positions, what is run, and the plain way's passes and engine moves.
WORK = [
    ("Ladder, per model move", 1, lambda subject: elo.elo(subject, GREEDY), 1, 1),
    ("Match, per move", 1, a_match, 1, 0),
    ("Legality and top-k, Rukh's draw", 500, position_metrics, 3, 0),
    ("The same, `positions: all`", {"count": "all", "pool": 128}, position_metrics, 3, 0),
    ("Puzzles, per solver move", 1, lambda subject: puzzles.puzzles(subject, GREEDY), 1, 0),
]


@contextlib.contextmanager
def context_for(drawn, data):
    keys = {
        "name": "speed",
        "models": {"m": {"builtin": "random"}},
        "data": data,
        "positions": drawn,
        "evals": {
            "elo": {},
            "matches": [{"a": "m", "b": "m", "games": 128}],
            "puzzles": {"pool": 200},
        },
    }
    suite = suite_from(keys, None, for_validation(Registry()))
    with tempfile.TemporaryDirectory() as folder:
        context = RunContext(suite, Store(Path(folder), "speed"))
        prepare(context, evals_of(Registry()), print)  # the plain way is given its positions too
        with contextlib.closing(context):
            yield context


def subject_for(context, stand_in):
    class StandIn(ChessModel):
        player, traits = stand_in, stand_in.traits

    return StandIn(context, "m", 42)


@torch.inference_mode()
def plain_ms(network, log, passes, engine_moves, engine):
    """One position a pass, with no cache. It must name the same moves as we did."""
    sample, started = random.Random(0).sample(log, PLAIN_SAMPLE), time.perf_counter()
    with engine.lend() as process:
        for position, ours in sample:
            prompt = [prompt_of(position, network.shape.block)]
            for _ in range(passes):
                logits = network.head(network.hidden(torch.tensor(prompt))[0, -1])
                read_uci(position.board, TOKENS[int(logits.argmax())])
            assert logits.max() - logits[ours] < 1e-4, position.moves
            for _ in range(engine_moves):
                process.search(f"startpos moves {' '.join(position.moves)}", "movetime 100")
    return 1000 * (time.perf_counter() - started) / len(sample)


def flops_a_second(network):
    """Of the network's own products, at a batch that keeps the core busy."""
    shapes = {
        name.removesuffix(".weight"): size
        for name, size in network.shape.tensors().items()
        if "blocks" in name and len(size) == 2
    }
    inputs, rates = {columns: torch.randn(1024, columns) for _, columns in shapes.values()}, []
    flops = 2 * 1024 * sum(rows * columns for rows, columns in shapes.values())
    for _ in range(5):
        started = time.perf_counter()
        for name, (_, columns) in shapes.items():
            network._linear(inputs[columns], name)
        rates.append(flops / (time.perf_counter() - started))
    return max(rates)


def floor_ms(network, log, rate, *, in_games):
    """The products alone: two new tokens a move in games, and otherwise each line read once."""
    shape, prompts = network.shape, sorted(prompt_of(position, 200) for position, _ in log)
    lines = [a for a, b in itertools.pairwise([*prompts, ()]) if b[: len(a)] != a]
    tokens = 2 if in_games else sum(map(len, lines)) / len(log)
    a_token, a_head = 12 * shape.n_layer * shape.d_model**2, shape.d_model * shape.vocab_size
    return 1000 * 2 * (tokens * a_token + a_head) / rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="small")
    parser.add_argument("--only", default="", help="a word of the rows to run")
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--games", default=str(FIXTURES / "synthetic-games.pgn.zst"))
    parser.add_argument("--puzzles", default=str(FIXTURES / "synthetic-puzzles.csv.zst"))
    options = parser.parse_args()
    data = {"games": options.games, "puzzles": options.puzzles}
    if hasattr(os, "sched_setaffinity"):  # the engines inherit it
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    weights = random_weights(shape := SHAPES[options.shape])
    decoder, plain = Decoder(build_network(shape, weights, "cpu")), Network(shape, weights)
    rate = max(flops_a_second(decoder.network), flops_a_second(plain))
    size = f"{decoder.traits.parameters / 1e6:.3g}M parameters in float32"
    print(f"{size}; one core of {hardware()['cpu']}, {rate / 1e9:.0f} GFLOP/s\n")
    print("| Work | n | Mean ply | Plain, ms | Ours, ms | Faster | Floor, ms | Floor / ours |")
    print("| --- |" + " ---: |" * 7)
    for name, drawn, work, passes, engine_moves in WORK:
        if options.only not in name:
            continue
        script, log, profile = None, [], cProfile.Profile()
        if in_games := name.startswith(("Ladder", "Match")):
            with (
                context_for(drawn, data) as context,
                SuiteEngine.of(context).engine.lend() as process,
            ):
                player = SeededPlayer(process, rungs.SEEDED_BY_NAME["d1"])
                teacher = Teacher(player, decoder.traits)
                work(subject_for(context, teacher))
            script = teacher.script
        with context_for(drawn, data) as context:
            subject = subject_for(context, Watched(decoder, script, log))
            started = time.perf_counter()
            profile.runcall(work, subject) if options.profile else work(subject)
            ours = 1000 * (time.perf_counter() - started) / len(log)
            theirs = plain_ms(plain, log, passes, engine_moves, SuiteEngine.of(context).engine)
        floor = floor_ms(plain, log, rate, in_games=in_games)
        plies = statistics.mean(len(position.moves) for position, _ in log)
        times = f"{theirs:.1f} | {ours:.2f} | {theirs / ours:.1f}× | {floor:.2f}"
        print(f"| {name} | {len(log)} | {plies:.0f} | {times} | {floor / ours:.0%} |", flush=True)
        if options.profile:
            pstats.Stats(profile).sort_stats("tottime").print_stats(18)


if __name__ == "__main__":
    main()
